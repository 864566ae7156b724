"""From an edge map to a hierarchy of regions."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._annotations import looks_like_drawing
from sedge._checks._declared import declared_missing, from_tensor
from sedge._checks._edge_maps import (
    check_edge_map,
    inverted_error,
    looks_inverted,
)
from sedge._checks._images import MAX_COLOURS
from sedge._checks._parameters import check_choice, check_number
from sedge._checks._types import ImageLike
from sedge._imaging._filters import N_ORIENTATIONS
from sedge._imaging._holes import nearest_known
from sedge._imaging._preparation import known_weights
from sedge._merging._building import build_merge_tree, strongest
from sedge._merging._layout import HIERARCHY_LIMIT

Mask = NDArray[np.bool_]

# Distances to loose ends are counted in a byte.
_MAX_GAP = 255

# Edges are trusted where a detector's fading towards holes leaves this much of them.
# On BSDS500 val with holes cut in, lower values let thin regions creep along the rims.
_TRUSTED_WEIGHT = 0.8


def ultrametric_contour_map(
    edges: ArrayLike, *, min_area: int = 0, globalize: bool = True, max_gap: int = 20
) -> NDArray[np.float32]:
    """Build a hierarchy of regions from an edge map.

    This is the oriented watershed and ultrametric contour map of [1]_. The basins
    of the map are the finest regions. Their boundaries take the strength of the
    edges that run along them, and not of those that they cross. Neighbours then
    merge in the order of the mean strength between them.

    Parameters
    ----------
    edges : array-like of shape (H, W) or (H, W, 8)
        Bright edges on dark, from any detector, and best not thinned: bool, uint8,
        uint16, or float in [0, 1]. In a stack, entry k is for a boundary that runs
        at ``k * pi / 8``, counter-clockwise from horizontal as displayed. The
        masked pixels of a masked array, and the missing ones of a `sedge.Raster`,
        belong to no region.
    min_area : int, default=0
        Regions of fewer pixels join a neighbour, at every level. On photographs, 30
        removes the specks along contours.
    globalize : bool, default=True
        Weaken faint boundaries that separate little, such as those of textures and
        of contours that leak. It gives better regions on photographs, and leaves
        strengths above 0.8 as they are. If False, each height is a mean strength.
    max_gap : int, default=20
        In a map that is mostly 0, as thinned and binary maps are, continue each
        loose end of a line by up to this many pixels (at most 255) to close a region.

    Returns
    -------
    ndarray of shape (2H+1, 2W+1), float32
        Berkeley's ``ucm2``, in [0, 1]. Pixel (y, x) is cell (2y+1, 2x+1), and is 0.
        The cell between two pixels holds the height at which they merge, and a
        corner the highest of its four sides. ``ucm[2::2, 2::2]`` is an edge map of
        the image's size. A missing pixel and its rim are 1.

    See Also
    --------
    cut : Take regions from the hierarchy.
    segment_from_scribbles : Choose regions by drawing on them.

    References
    ----------
    .. [1] P. Arbeláez, M. Maire, C. Fowlkes and J. Malik, "Contour Detection and
       Hierarchical Image Segmentation", IEEE TPAMI 33(5), 2011.

    Examples
    --------
    >>> import numpy as np
    >>> from sedge.segmentation import ultrametric_contour_map
    >>> edges = np.zeros((3, 5))
    >>> edges[:, 1] = 0.75
    >>> ultrametric_contour_map(edges)[3]
    array([0.  , 0.  , 0.  , 0.  , 0.75, 0.  , 0.  , 0.  , 0.  , 0.  , 0.  ],
          dtype=float32)
    """
    check_options(min_area, globalize)
    check_number(max_gap, "max_gap", integer=True, at_least=0, at_most=_MAX_GAP)
    strengths, missing = _check_edges(edges)
    _refuse_inverted(strongest(strengths))
    tree = build_merge_tree(
        strengths, globalize=globalize, max_gap=max_gap, missing=missing
    )
    return tree.without_small_regions(min_area).to_ucm()


def detect_hierarchy(
    detector: Any, image: ImageLike, *, min_area: int = 0, globalize: bool = True
) -> NDArray[np.float32]:
    """Build the contour map of an image, from oriented edges if the detector can.

    `detector` is any object with ``detect``.
    """
    detect = getattr(detector, "detect_oriented", detector.detect)
    strengths, missing = _check_edges(detect(image))
    # One of our detectors may remember a no-data value that the image does not state.
    find_missing = getattr(detector, "find_missing", declared_missing)
    in_image = find_missing(image)
    if in_image is not None:
        if in_image.shape != strengths.shape[:2]:
            raise ValueError(
                f"The detector made a map of shape {strengths.shape} from an image of "
                f"shape {in_image.shape}, so its missing pixels cannot be placed."
            )
        strengths = _continue_to_holes(strengths, in_image)
        missing = in_image if missing is None else missing | in_image
    tree = build_merge_tree(strengths, globalize=globalize, missing=missing)
    return tree.without_small_regions(min_area).to_ucm()


def check_options(min_area: int, globalize: bool) -> None:
    """Check the options that a `Segmenter` passes on."""
    check_number(min_area, "min_area", integer=True, at_least=0)
    check_choice(globalize, "globalize", (True, False))


def _continue_to_holes(
    strengths: NDArray[np.float32], missing: Mask
) -> NDArray[np.float32]:
    """Give the pixels near a hole the strength of the nearest one that is trusted."""
    is_doubtful = known_weights(missing) < _TRUSTED_WEIGHT
    if is_doubtful.all():
        return strengths
    return strengths[tuple(nearest_known(is_doubtful))]


def _check_edges(edges: ArrayLike) -> tuple[NDArray[np.float32], Mask | None]:
    """Return a map or a stack as float32 in [0, 1], and its missing pixels."""
    array = np.asarray(from_tensor(edges))
    if array.ndim >= 2:
        HIERARCHY_LIMIT.check(array.shape, "edges")
    missing = declared_missing(edges)
    if array.ndim == 3 and array.shape[2] == N_ORIENTATIONS:
        if missing is not None:
            array = array.copy()
            array[missing] = 0
        return _check_stack(array), missing
    if array.ndim == 3 and array.shape[2] > MAX_COLOURS and len(array) > 1:
        raise ValueError(
            f"edges must have shape (H, W) or (H, W, {N_ORIENTATIONS}), got "
            f"{array.shape}. If orientations come first, use "
            "np.moveaxis(edges, 0, -1). Pass several maps one at a time."
        )
    strengths = check_edge_map(edges, check_inverted=False)
    if missing is not None and missing.shape != strengths.shape:
        raise ValueError(
            f"edges has missing pixels, so its shape must be (H, W), got {array.shape}."
        )
    return strengths, missing


def _check_stack(stack: NDArray[Any]) -> NDArray[np.float32]:
    """Check all orientations as one map, in whichever order spares a copy."""
    has_planes_first = stack.strides[2] > stack.strides[0]
    stored = np.moveaxis(stack, 2, 0) if has_planes_first else stack
    rows = stored.reshape(len(stored), stored.shape[1] * stored.shape[2])
    checked = check_edge_map(rows, check_inverted=False).reshape(stored.shape)
    return np.moveaxis(checked, 0, 2) if has_planes_first else checked


def _refuse_inverted(edges: NDArray[np.float32]) -> None:
    """Refuse dark lines on white, but not a saturated map with dark basins."""
    if looks_inverted(edges):
        is_bright = edges > (edges.min() + edges.max()) / 2
        if looks_like_drawing(is_bright.view(np.uint8)):
            raise inverted_error("edges")
