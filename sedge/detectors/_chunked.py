"""Take an array larger than memory through a local detector, with Dask."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._checks._parameters import check_number
from sedge._imaging import _thinning
from sedge._imaging._preparation import FADE_REACH, known_weights
from sedge._runtime._dask._arrays import Chunked, map_windows
from sedge._runtime._windows import Footprint, Window, relative, shape_of, split, whole
from sedge.detectors._base import TILE_SIDE, BaseEdgeDetector, EdgeMap
from sedge.detectors._chunked_input import prepare_chunks
from sedge.detectors._wrappers import check_detector

# Pixels of context from which thinning tells crests from flanks, with room to spare.
_CREST_REACH = 12


def detect_chunked(
    detector: BaseEdgeDetector,
    image: Any,
    *,
    nms: bool = False,
    chunks: Any = None,
    max_plateau: int = 64,
) -> Chunked:
    """Find the edges of an image larger than memory, chunk by chunk.

    The result equals that of ``detector.detect``, byte for byte, whatever the chunks.
    This needs Dask: the ``dask`` extra.

    Parameters
    ----------
    detector : edge detector
        A fitted local detector: Structured Edges, Sketch Tokens, Pb with fixed
        textons, second moment or gradient, alone or in `Multiscale` or `Prefit`.
    image : array of shape (H, W) or (H, W, C)
        A Dask or Zarr array, a memory map, or any other array that can be sliced,
        with values as ``detect`` takes them. Put it in a `Raster` to declare its range
        or its no-data value.
    nms : bool, default=False
        Thin the edges by non-maximum suppression.
    chunks : int or tuple, optional
        Height and width of the result's chunks, in any form that Dask takes. By
        default those of a Dask array, and otherwise about 2048 x 2048.
    max_plateau : int, default=64
        Thinning peels a flat crest from its rim, so it needs context as wide as the
        crest. Chunks get this many pixels, and raise an error if that is too few.

    Returns
    -------
    dask.array.Array of shape (H, W), float32
        Edge strength in [0, 1], to be stored with ``to_zarr``, or sliced and computed.

    Notes
    -----
    A few things depend on the whole image, and are computed before this returns: a
    sample for its exposure, whether any pixel is missing, coarse maps to fill those
    from, and with ``nms`` the map's minimum, for which the first chunk suffices if it
    holds a zero. Bad pixel values are reported when their chunk is computed.

    Examples
    --------
    >>> import sedge
    >>> from skimage import data
    >>> model = sedge.load_pretrained()
    >>> edges = sedge.detect_chunked(model, data.chelsea(), chunks=200)
    >>> bool((edges.compute() == model.detect(data.chelsea())).all())
    True
    """
    detector = check_detector(detector)
    traits = detector.traits
    check_number(max_plateau, "max_plateau", integer=True, at_least=4)
    # The result is lazy, so a later set_params must not reach it.
    detector = deepcopy(detector)
    footprint = traits.footprint
    if footprint is None:
        raise ValueError(
            f"The map of this {type(detector).__name__} depends on the whole image, so "
            "chunks would leave seams. Use a local detector, such as "
            "sedge.load_pretrained(), or call detect on a crop or a smaller copy."
        )
    prepared = prepare_chunks(detector, image, chunks)
    pixels, read = prepared.pixels, prepared.read
    detect = partial(_detect_part, detector)
    edges = map_windows(detect, pixels, footprint, np.float32, read=read)
    if nms and not traits.thin:
        thin = partial(_thin_part, detect, pixels.shape, _floor(edges), max_plateau)
        wider = footprint._replace(reach=footprint.reach + _CREST_REACH + max_plateau)
        edges = map_windows(thin, pixels, wider, np.float32, read=read)
    if prepared.missing is not None:
        fade = Footprint(FADE_REACH, 1)
        edges = edges * map_windows(_weigh_part, prepared.missing, fade, np.float32)
    return edges.rechunk(prepared.chunks)


def _weigh_part(missing: NDArray[np.bool_], window: Window, context: Window) -> EdgeMap:
    return known_weights(missing)[relative(window, context)]


def _detect_part(
    detector: BaseEdgeDetector, crop: NDArray[Any], window: Window, context: Window
) -> EdgeMap:
    edges = np.empty(shape_of(window), np.float32)
    window = relative(window, context)
    for tile in split(window, TILE_SIDE):
        detector._detect_window(crop, tile, edges[relative(tile, window)])
    return edges


def _floor(edges: Chunked) -> float:
    """Return the level that thinning takes for the background."""
    if edges.blocks[0, 0].min().compute() <= _thinning.NEGLIGIBLE:
        return 0
    return float(edges.min().compute())


def _thin_part(
    detect: Callable[[NDArray[Any], Window, Window], EdgeMap],
    shape: tuple[int, ...],
    floor: float,
    max_plateau: int,
    crop: NDArray[Any],
    window: Window,
    context: Window,
) -> EdgeMap:
    # A round of peeling looks 1 px further. If every chunk comes to rest within its
    # margin, so does the whole map, and in the same state.
    around = Footprint(_CREST_REACH + max_plateau, 1).around(window, shape)
    edges = detect(crop, around, context)
    thinned, n_rounds = _thinning.suppress(edges, floor, in_place=True)
    if n_rounds > max_plateau and window != whole(shape):
        raise ValueError(
            f"The edge map has a flat crest near row {window[0].start}, column "
            f"{window[1].start} that is too wide to thin in chunks. Raise max_plateau "
            f"from {max_plateau} to {2 * n_rounds} or more, or pass nms=False."
        )
    return thinned[relative(window, around)]
