"""Images as Dask arrays, and functions applied to their chunks with context."""

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any, TypeAlias
from uuid import uuid4

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sedge._windows import Footprint, Window, relative

#: A Dask array. Dask is optional, so it is imported only when used.
Chunked: TypeAlias = Any

_CHUNK_PIXELS = 2048 * 2048


class _Sliced:
    """An array that Dask can only slice. It would copy a memory map whole."""

    def __init__(self, array: Any) -> None:
        self._array = array
        self.shape, self.dtype, self.ndim = array.shape, array.dtype, len(array.shape)

    def __getitem__(self, key: Any) -> NDArray[Any]:
        return np.asarray(self._array[key])


def as_chunked(image: Any, chunks: Any) -> Chunked:
    """Return an image as a Dask array with all bands in each chunk, reading none."""
    try:
        import dask.array as da
    except ImportError as error:
        raise ImportError(
            'Working in chunks needs Dask: pip install "scikit-sedge[dask]"'
        ) from error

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


def map_pixels(
    function: Callable[..., NDArray[Any]], image: Chunked, *args: Any, **kwargs: Any
) -> Chunked:
    """Apply a check or conversion that treats each pixel alone, giving (H, W, C).

    It is tried at once on a white pixel, so a wrong dtype or number of bands is
    refused before any work.
    """
    white = np.iinfo(image.dtype).max if image.dtype.kind in "iu" else 1
    pixel = np.full((1, 1, *image.shape[2:]), white, image.dtype)
    converted = function(pixel, *args, **kwargs)
    return np.atleast_3d(image).map_blocks(
        lambda chunk: function(chunk, *args, **kwargs),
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
    keep_bands: bool = False,
) -> Chunked:
    """Compute each chunk as ``function(image[context], window, context)``.

    ``window`` is the chunk's place in the image, and ``context`` is what the footprint
    adds to it. Chunks narrower than that margin are merged.
    """
    from dask import delayed
    from dask.array.overlap import ensure_minimum_chunksize, overlap

    margin, shape = footprint.reach + footprint.period - 1, image.shape[:2]
    sides = [
        ensure_minimum_chunksize(min(margin, size), axis)
        for size, axis in zip(shape, image.chunks, strict=False)
    ]
    spans = [[slice(*ends) for ends in pairwise([0, *accumulate(s)])] for s in sides]
    depths = {axis: margin * (len(sides[axis]) > 1) for axis in range(2)}
    padded = overlap(image.rechunk(dict(enumerate(sides))), depths, "none")

    def compute(block: NDArray[Any], function: Any, block_id: Any) -> NDArray[Any]:
        window = spans[0][block_id[0]], spans[1][block_id[1]]
        held = _widened(window, Footprint(margin, 1), shape)
        context = _widened(window, footprint, shape)
        return function(block[relative(context, held)], window, context)

    bands = image.chunks[2:] if keep_bands else ()
    return padded.map_blocks(
        compute,
        # A task of its own, so a model goes to each worker once.
        delayed(function, name=_unique("function"), traverse=False),
        chunks=(*sides, *bands),
        drop_axis=[*range(2 + len(bands), image.ndim)],
        meta=np.empty((0,) * (2 + len(bands)), dtype),
        name=_unique("windows"),
    )


def _widened(window: Window, footprint: Footprint, shape: tuple[int, ...]) -> Window:
    rows, columns = map(footprint.context, window, shape)
    return rows, columns


def _unique(title: str) -> str:
    """Name a step, which spares Dask hashing the model."""
    return f"sedge-{title}-{uuid4().hex}"
