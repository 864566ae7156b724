"""Take an array larger than memory through a local detector, with Dask."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from sedge._checks._parameters import check_number
from sedge._imaging import _holes, _thinning
from sedge._runtime._dask import Chunked, as_chunked, is_lazy, map_pixels, map_windows
from sedge._runtime._windows import Footprint, Window, relative, shape_of, split, whole
from sedge.detectors._banded import BandedDetector
from sedge.detectors._base import TILE_SIDE, BaseEdgeDetector, EdgeMap
from sedge.detectors._baselines import GradientDetector
from sedge.detectors._wrappers import DetectorWrapper, Prefit, check_detector

_Step = Callable[[NDArray[Any]], NDArray[Any]]

# The coarse depth map that guides the filling of holes is held whole.
_MAX_COARSE_PIXELS = 2**22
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
        with values as ``detect`` takes them.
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
    coarse map of a depth band, a sample of the values for a model fitted on a narrow
    range, and with ``nms`` the map's minimum, for which the first chunk suffices if
    it holds a zero. Bad pixel values are reported when their chunk is computed.

    Examples
    --------
    >>> import sedge
    >>> from skimage import data
    >>> model = sedge.load_pretrained()
    >>> edges = sedge.detect_chunked(model, data.chelsea(), chunks=200)
    >>> bool((edges.compute() == model.detect(data.chelsea())).all())
    True
    """
    check_is_fitted(check_detector(detector))
    check_number(max_plateau, "max_plateau", integer=True, at_least=4)
    # The result is lazy, so a later set_params must not reach it.
    detector = deepcopy(detector)
    footprint = detector._footprint()
    if footprint is None:
        raise ValueError(
            f"The map of this {type(detector).__name__} depends on the whole image, so "
            "chunks would leave seams. Use a local detector, such as "
            "sedge.load_pretrained(), or call detect on a crop or a smaller copy."
        )
    array = as_chunked(image, chunks)
    pixels, steps = _check_chunks(detector, array)
    read = None if steps is None or is_lazy(image) else partial(_read, image, steps)
    detect = partial(_detect_part, detector)
    edges = map_windows(detect, pixels, footprint, np.float32, read=read)
    if nms and not _is_thin(detector):
        thin = partial(_thin_part, detect, array.shape, _floor(edges), max_plateau)
        wider = footprint._replace(reach=footprint.reach + _CREST_REACH + max_plateau)
        edges = map_windows(thin, pixels, wider, np.float32, read=read)
    return edges.rechunk(array.chunks[:2])


def _check_chunks(
    detector: BaseEdgeDetector, array: Chunked
) -> tuple[Chunked, list[_Step] | None]:
    """Do lazily what ``_check_image`` does, deciding nothing chunk by chunk.

    Also return the steps that do the same to any crop, unless holes are filled.
    """
    steps: list[_Step] = []

    def apply(function: Any, image: Chunked, *args: Any, **kwargs: Any) -> Chunked:
        steps.append(lambda crop: function(crop, *args, **kwargs))
        return map_pixels(steps[-1], image)

    while isinstance(detector, DetectorWrapper):
        detector = detector._inner()
    if not isinstance(detector, BandedDetector):
        return apply(detector._check_image, array, "image"), steps
    bands = detector._bands()
    pixels = bands.check_image(array, "image", apply=apply, fill=_fill)
    return pixels, steps if bands.depth is None else None


def _read(image: Any, steps: list[_Step], context: Window) -> NDArray[Any]:
    crop = np.asarray(image[context])
    for step in steps:
        crop = step(crop)
    return crop


def _detect_part(
    detector: BaseEdgeDetector, crop: NDArray[Any], window: Window, context: Window
) -> EdgeMap:
    edges = np.empty(shape_of(window), np.float32)
    window = relative(window, context)
    for tile in split(window, TILE_SIDE):
        detector._detect_window(crop, tile, edges[relative(tile, window)])
    return edges


def _is_thin(detector: BaseEdgeDetector) -> bool:
    while isinstance(detector, Prefit):
        detector = detector._inner()
    return isinstance(detector, GradientDetector) and detector.operator == "laplacian"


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


def _fill(image: Chunked, band: int) -> Chunked:
    """Fill a band's holes from a coarse map of the whole image."""
    level = 1
    while (image.shape[0] * image.shape[1]) >> 2 * level > _MAX_COARSE_PIXELS:
        level += 1
    step = 1 << level
    sides = [-(-side // step) * step for side in image.chunksize[:2]]
    depth = image[..., band].rechunk(sides)
    shrunk = [tuple(-(-side // step) for side in axis) for axis in depth.chunks]
    values, holes = depth.map_blocks(
        _holes.shrink,
        level,
        chunks=(2, *shrunk),
        new_axis=0,
        meta=np.empty((0, 0, 0), "f4"),
    ).compute()
    coarse = _holes.fill_holes(values, holes > 0)
    fill = partial(_holes.fill_window, band, coarse, level)
    footprint = _holes.fill_footprint(level)
    return map_windows(fill, image, footprint, image.dtype, keep_bands=True)
