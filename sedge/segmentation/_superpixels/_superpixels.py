"""Superpixels: an edge map's basins, merged to a number and fitted to the colours."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._checks._declared import as_raster, declared_missing
from sedge._checks._edge_maps import check_edge_map
from sedge._checks._limits import SizeLimit
from sedge._checks._parameters import check_number
from sedge._checks._raster import Raster
from sedge._checks._transparency import last_band_as_alpha, without_opaque_alpha
from sedge._checks._types import EdgeMap, ImageLike
from sedge._imaging._levelling import level_exposure
from sedge._merging._watershed import catchment_basins
from sedge._runtime._parallel import count_threads
from sedge._storage._model_file import load_pretrained
from sedge.features._lab import lab_planes
from sedge.segmentation._superpixels._regions import (
    Labels,
    mark_cracks,
    merge_regions,
    move_borders,
)

# It takes about 50 bytes a pixel.
_SIZE_LIMIT = SizeLimit("superpixels", 100_000_000)
# From here on, colour and edges count for nothing.
_MAX_COMPACTNESS = 10_000

# Costs are in squared steps of a byte of lightness. They were chosen on BSDS500 val.
#
# The weights of L, a and b. Shadows and texture change hue less than a new object does.
_LAB_WEIGHTS = (1, 4, 4)
# While merging, the root of the edge strength is a channel too. Fragments that lie on a
# ridge, where the boundary is uncertain, then stay apart from those on either side.
_STRENGTH_WEIGHT = 0.6
# The difference that a distance of one superpixel's side is worth. Merging always has
# some, which keeps the sizes even.
_PULL_PER_COMPACTNESS, _LEAST_MERGING_PULL = 1.25, 60
# One pixel of border costs this times the compactness to this power.
_TENSION, _TENSION_POWER = 10, 1.5
# What an edge of strength 1 takes off that cost: anywhere on its ridge, and further on
# its crest. The second is large enough that a border gains nothing by weaving across.
_RIDGE_REWARD, _CREST_REWARD = 400, 800
# The grid that divides large basins has this many cells along a superpixel's side.
_CELLS_PER_SIDE = 1.5


def superpixels(
    image: ImageLike,
    n_segments: int = 400,
    *,
    edges: ImageLike | None = None,
    compactness: float = 1,
    n_jobs: int | None = None,
) -> NDArray[np.int32]:
    """Divide an image into small connected regions that follow its edges.

    Parameters
    ----------
    image : array-like of shape (H, W) or (H, W, C), or Raster
        Grey or RGB, of any dtype. With `edges`, it may have any bands.
    n_segments : int, default=400
        The number of superpixels. It is met exactly, unless the image has fewer pixels,
        or missing pixels cut it into more parts.
    edges : array-like of shape (H, W), optional
        The image's edge map from any detector, best not thinned. By default that of the
        shipped model "se".
    compactness : float, default=1
        How much shape counts against colour and edges. At 1, borders are ragged and
        miss the fewest boundaries. 10 gives smooth borders, and 100 round cells.
    n_jobs : int, optional
        Number of threads that find the edges. The result does not depend on it.

    Returns
    -------
    ndarray of shape (H, W), int32
        Labels from 1 without gaps, as `skimage.measure.regionprops` takes them. Each
        superpixel is 4-connected. Missing pixels, of `image` or `edges`, get 0.

    See Also
    --------
    cut : Regions of any size, from a hierarchy.
    sedge.metrics.superpixel_scores : Score the result.

    Examples
    --------
    >>> from skimage import data
    >>> from sedge.segmentation import superpixels
    >>> labels = superpixels(data.astronaut()[:128, :256], 50)
    >>> labels.shape, int(labels.min()), int(labels.max())
    ((128, 256), 1, 50)
    """
    n_segments = check_number(n_segments, "n_segments", integer=True, at_least=1)
    compactness = check_number(
        compactness, "compactness", at_least=0, at_most=_MAX_COMPACTNESS
    )
    raster = without_opaque_alpha(as_raster(last_band_as_alpha(as_raster(image))))
    _SIZE_LIMIT.check(raster.shape, "image")
    strengths, missing = _find_edges(raster, edges, n_jobs)
    colours, weights = _measure_colours(raster)
    n_known = strengths.size - (0 if missing is None else np.count_nonzero(missing))
    if n_known == 0:
        return np.zeros(strengths.shape, np.int32)
    n_segments = min(n_segments, int(n_known))
    side = math.sqrt(n_known / n_segments)
    pull = _PULL_PER_COMPACTNESS * compactness

    # 1. Start from fragments that no crest crosses, and that outnumber the superpixels.
    basins, _ = catchment_basins(strengths, missing)
    labels = _divide_by_grid(basins, max(int(side / _CELLS_PER_SIDE), 1), missing)

    # 2. Merge them.
    roots = (np.sqrt(strengths) * 255).astype(np.uint8)
    channels = np.concatenate([colours, roots[None]])
    of_position = (math.hypot(pull, _LEAST_MERGING_PULL) / side) ** 2
    merging_weights = of_position, *weights, _STRENGTH_WEIGHT
    labels = merge_regions(labels, channels, merging_weights, strengths, n_segments)

    # 3. Fit the borders to single pixels.
    tensions = mark_cracks(basins) * np.float32(-_CREST_REWARD) - _RIDGE_REWARD
    tensions *= strengths
    tensions += _TENSION * compactness**_TENSION_POWER
    return move_borders(labels, colours, ((pull / side) ** 2, *weights), tensions)


# Loading or copying a forest takes longer than all else does on a small image.
@lru_cache(maxsize=2)
def _default_detector(n_threads: int) -> Any:
    return load_pretrained("se").set_params(n_jobs=n_threads)


def _find_edges(
    raster: Raster, edges: ImageLike | None, n_jobs: int | None
) -> tuple[EdgeMap, NDArray[np.bool_] | None]:
    """Return the checked edge map, and the pixels that it or the image lacks."""
    if edges is None:
        if raster.shape[2] not in (1, 3):
            raise ValueError(
                f"image has {raster.shape[2]} bands, and the default detector takes "
                "grey or RGB. Pass edges from a detector that was fitted on such "
                "images, or pick the bands to use."
            )
        detector = _default_detector(count_threads(n_jobs))
        return detector.detect(raster), raster.find_missing()
    strengths = check_edge_map(edges)
    if strengths.shape != raster.shape[:2]:
        raise ValueError(
            f"edges has shape {strengths.shape}, but image has {raster.shape[:2]}. "
            "Pass the edge map of this image, at its size."
        )
    declared = raster.find_missing(), declared_missing(edges)
    masks = [mask.reshape(strengths.shape) for mask in declared if mask is not None]
    return strengths, np.logical_or.reduce(masks) if masks else None


def _measure_colours(raster: Raster) -> tuple[NDArray[np.uint8], tuple[float, ...]]:
    """Return an image's levelled (C, H, W) channels, and the weight of each."""
    n_bands = raster.shape[2]
    if n_bands == 3:
        return lab_planes(level_exposure(raster)), _LAB_WEIGHTS
    # Other bands have units of their own, so each is levelled alone.
    bands = [
        level_exposure(raster.replace(pixels=band, bands=None))
        for band in np.moveaxis(raster.pixels, 2, 0)
    ]
    return np.ascontiguousarray(bands), (1 / n_bands,) * n_bands


def _divide_by_grid(
    basins: Labels, cell: int, missing: NDArray[np.bool_] | None
) -> Labels:
    """Label from 1 the connected parts that the basins have in each square cell."""
    from skimage.measure import label

    # Cells that touch differ in this parity, as the squares of a chessboard do.
    down, across = (
        np.arange(size, dtype=np.int32) // cell % 2 for size in basins.shape
    )
    values = 2 * basins + (down[:, None] ^ across) + 1
    if missing is not None:
        values[missing] = 0
    return np.asarray(label(values, connectivity=1), np.int32)
