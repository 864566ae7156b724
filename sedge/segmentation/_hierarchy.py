"""From an edge map to a hierarchy of regions."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._annotations import looks_like_drawing
from sedge._checks._edge_maps import check_edge_map, looks_inverted
from sedge._checks._parameters import check_choice, check_number
from sedge._merging._building import N_ORIENTATIONS, build_merge_tree, strongest
from sedge._merging._layout import check_size
from sedge.detectors._traits import Traits

#: The cut with the best covering for the multiscale forest, on BSDS500 val.
DEFAULT_THRESHOLD = 0.16


_MAX_GAP = 255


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
        at ``k * pi / 8``, counter-clockwise from horizontal as displayed.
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
        the image's size.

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
    >>> edges = np.zeros((3, 5))
    >>> edges[:, 1] = 0.75
    >>> ultrametric_contour_map(edges)[3]
    array([0.  , 0.  , 0.  , 0.  , 0.75, 0.  , 0.  , 0.  , 0.  , 0.  , 0.  ],
          dtype=float32)
    """
    check_options(min_area, globalize)
    check_number(max_gap, "max_gap", integer=True, at_least=0, at_most=_MAX_GAP)
    strengths = _check_edges(edges)
    _refuse_inverted(strongest(strengths))
    tree = build_merge_tree(strengths, globalize=globalize, max_gap=max_gap)
    return tree.without_small_regions(min_area).to_ucm()


def default_threshold(detector: Any) -> float:
    """Return the cut that suits a detector's strengths."""
    return getattr(detector, "traits", Traits()).cut_height


def detect_hierarchy(
    detector: Any, image: ArrayLike, *, min_area: int = 0, globalize: bool = True
) -> NDArray[np.float32]:
    """Build the contour map of an image, from oriented edges if the detector can."""
    detect = getattr(detector, "detect_oriented", detector.detect)
    tree = build_merge_tree(_check_edges(detect(image)), globalize=globalize)
    return tree.without_small_regions(min_area).to_ucm()


def check_options(min_area: int, globalize: bool) -> None:
    """Check the options that a `Segmenter` passes on."""
    check_number(min_area, "min_area", integer=True, at_least=0)
    check_choice(globalize, "globalize", (True, False))


def _check_edges(edges: ArrayLike) -> NDArray[np.float32]:
    """Return a map or a stack as float32 in [0, 1]."""
    array = np.asanyarray(edges)
    if array.ndim == 3 and array.shape[2] == N_ORIENTATIONS:
        check_size(array.shape, "edges")
        # Checked as one map, in whichever order spares a copy.
        axes = (2, 0, 1) if array.strides[2] > array.strides[0] else (0, 1, 2)
        planes = array.transpose(axes)
        rows = planes.reshape(len(planes), planes.shape[1] * planes.shape[2])
        checked = check_edge_map(rows, check_inverted=False)
        return checked.reshape(planes.shape).transpose(np.argsort(axes))
    if array.ndim == 3 and array.shape[2] > 4 and len(array) > 1:
        raise ValueError(
            f"edges must have shape (H, W) or (H, W, {N_ORIENTATIONS}), got "
            f"{array.shape}. If orientations come first, use "
            "np.moveaxis(edges, 0, -1). Pass several maps one at a time."
        )
    if array.ndim >= 2:
        check_size(array.shape, "edges")
    return check_edge_map(edges, check_inverted=False)


def _refuse_inverted(edges: NDArray[np.float32]) -> None:
    """Refuse dark lines on white, but not a saturated map with dark basins."""
    if looks_inverted(edges):
        is_bright = edges > (edges.min() + edges.max()) / 2
        if looks_like_drawing(is_bright.view(np.uint8)):
            check_edge_map(edges)  # raises, with the remedy
