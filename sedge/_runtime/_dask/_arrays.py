"""Images as Dask arrays, and functions applied to their chunks with context."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any, TypeAlias
from uuid import uuid4

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sedge._checks._declared import has_masked_chunks
from sedge._runtime._extras import import_extra
from sedge._runtime._windows import Footprint, Window, relative

#: A Dask array. Dask is optional, so it is imported only when used.
Chunked: TypeAlias = Any

# Large enough that the margin of a chunk is a few percent of its work.
_CHUNK_PIXELS = 2048 * 2048


class _Sliced:
    """An array that Dask can only slice. It would copy a memory map whole."""

    def __init__(self, array: Any) -> None:
        self._array = array
        self.shape, self.dtype, self.ndim = array.shape, array.dtype, len(array.shape)

    def __getitem__(self, key: Any) -> NDArray[Any]:
        return np.asarray(self._array[key])


def is_lazy(image: Any) -> bool:
    """Tell whether slicing an image gives a Dask collection, not its pixels."""
    from dask import is_dask_collection

    return bool(is_dask_collection(image))


def mask_of(image: Any) -> Any:
    """Return the mask of a masked array, or of a Dask array made of them, or None."""
    if isinstance(image, np.ma.MaskedArray):
        return np.ma.getmaskarray(image)
    if has_masked_chunks(image):
        import dask.array as da

        return da.ma.getmaskarray(image)
    return None


def as_chunked(image: Any, chunks: Any) -> Chunked:
    """Return an image as a Dask array with all bands in each chunk, reading none."""
    da = import_extra("dask.array", "dask")
    shape = getattr(image, "shape", None)
    if shape is None:
        raise ValueError(
            f"image must be a Dask, Zarr or NumPy array, got {type(image).__name__}. "
            "Open a Zarr store with zarr.open_array, and take one array of a group."
        )
    if len(shape) not in (2, 3) or not all(size > 0 for size in shape):
        raise ValueError(
            "image must have shape (H, W) or (H, W, C) with no empty or unknown axis, "
            f"got {shape}. Pass a stack one page at a time; if a size is nan, call "
            "image.compute_chunk_sizes()."
        )
    is_dask = isinstance(image, da.Array)
    if chunks is None:
        chunks = image.chunks[:2] if is_dask else "auto"
    elif isinstance(chunks, tuple | list):
        chunks = tuple(chunks[:2])
    stored = getattr(image, "chunks", None)
    plane = da.core.normalize_chunks(
        chunks, shape[:2], _CHUNK_PIXELS, np.uint8, stored and stored[:2]
    )
    chunks = (*(tuple(filter(None, axis)) for axis in plane), *shape[2:])
    if is_dask:
        return image.rechunk(chunks)
    meta = np.empty((0,) * len(shape), image.dtype)
    return da.from_array(_Sliced(image), chunks, name=False, meta=meta)


def plan_chunks(array: Any, chunks: Any, sides: Sequence[int]) -> list[list[slice]]:
    """Return the spans of the chunks along each of the first ``len(sides)`` axes.

    Unless ``chunks`` says otherwise, they are about ``sides`` long, and hold whole
    chunks of the array's own where those are shorter.
    """
    da = import_extra("dask.array", "dask")
    shape = tuple(array.shape[: len(sides)])
    if not all(size > 0 for size in array.shape):
        raise ValueError(
            f"image has an empty or unknown axis: its shape is {array.shape}. If a "
            "size is nan, call image.compute_chunk_sizes()."
        )
    if chunks is None or (isinstance(chunks, str) and chunks == "auto"):
        stored = getattr(array, "chunksize", None) or getattr(array, "chunks", None)
        chunks = tuple(
            side // unit * unit or side
            for side, unit in zip(sides, stored or sides, strict=False)
        )
    elif isinstance(chunks, tuple | list):
        chunks = tuple(chunks[: len(sides)])
    lengths = da.core.normalize_chunks(chunks, shape, dtype=np.int32)
    return [_spans([length for length in axis if length]) for axis in lengths]


def as_dask(array: Any, n_axes: int) -> Chunked:
    """Return an array as Dask's, with all that follows ``n_axes`` in each chunk."""
    da = import_extra("dask.array", "dask")
    if isinstance(array, da.Array):
        return array
    stored = getattr(array, "chunks", None)
    chunks = (*(stored or ["auto"] * n_axes)[:n_axes], *array.shape[n_axes:])
    if isinstance(array, np.ma.MaskedArray):
        return da.from_array(array, chunks, name=False, asarray=False)
    meta = np.empty((0,) * len(array.shape), array.dtype)
    return da.from_array(_Sliced(array), chunks, name=False, meta=meta)


def map_pixels(function: Callable[..., NDArray[Any]], image: Chunked) -> Chunked:
    """Apply a check or conversion that treats each pixel alone, giving (H, W, C).

    It is tried at once on a white pixel, so a wrong dtype or number of bands is
    refused before any work.
    """
    white = np.iinfo(image.dtype).max if image.dtype.kind in "iu" else 1
    pixel = np.full((1, 1, *image.shape[2:]), white, image.dtype)
    converted = function(pixel)
    banded = image if image.ndim == 3 else image[..., None]
    return banded.map_blocks(
        function,
        chunks=(*image.chunks[:2], converted.shape[2]),
        meta=converted[:0, :0, :0],
        name=_unique("check"),
    )


def map_windows(
    function: Callable[[NDArray[Any], Window, Window], NDArray[Any]],
    image: Chunked,
    footprint: Footprint,
    dtype: DTypeLike,
    *,
    read: Callable[[Window], NDArray[Any]] | None = None,
    keep_bands: bool = False,
) -> Chunked:
    """Compute each chunk as ``function(image[context], window, context)``.

    ``window`` is the chunk's place in the image, and ``context`` is what the footprint
    adds to it. Chunks narrower than that margin are merged. Dask keeps a chunk until
    its neighbours are done, which ``read(context)``, if there is one, spares it.
    """
    import dask.array as da
    from dask import delayed
    from dask.array.overlap import ensure_minimum_chunksize

    margin, shape = footprint.reach + footprint.period - 1, image.shape[:2]
    sides = [
        ensure_minimum_chunksize(min(margin, size), axis)
        for size, axis in zip(shape, image.chunks, strict=False)
    ]
    row_spans, column_spans = map(_spans, sides)

    def compute(place: tuple[int, ...], block: Any = None) -> NDArray[Any]:
        window = row_spans[place[0]], column_spans[place[1]]
        context = footprint.around(window, shape)
        if read is not None:
            return function(read(context), window, context)
        held = Footprint(margin, 1).around(window, shape)
        return function(block[relative(context, held)], window, context)

    bands = image.chunks[2:] if keep_bands else ()
    blocks, dropped = [], []
    if read is None:
        depths = {axis: margin * (len(sides[axis]) > 1) for axis in range(2)}
        rechunked = image.rechunk(dict(enumerate(sides)))
        blocks = [da.overlap.overlap(rechunked, depths, "none")]
        dropped = [*range(2 + len(bands), image.ndim)]
    return da.map_blocks(
        _compute_block,
        # A task of its own, so a model goes to each worker once.
        delayed(compute, name=_unique("function"), traverse=False),
        *blocks,
        chunks=(*sides, *bands),
        drop_axis=dropped,
        meta=np.empty((0,) * (2 + len(bands)), dtype),
        name=_unique("windows"),
    )


def _spans(lengths: Sequence[int]) -> list[slice]:
    """Turn the lengths of an axis's chunks into their places."""
    return [slice(start, stop) for start, stop in pairwise([0, *accumulate(lengths)])]


def _compute_block(compute: Any, *blocks: Any, block_id: Any = None) -> NDArray[Any]:
    return compute(block_id, *blocks)


def _unique(title: str) -> str:
    """Name a step, which spares Dask hashing the model."""
    return f"sedge-{title}-{uuid4().hex}"
