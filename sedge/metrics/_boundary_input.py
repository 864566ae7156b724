"""Checks of what the boundary benchmark is given."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._annotations import Annotation, Boundaries, check_annotations, label_changes
from sedge._checks._declared import from_tensor
from sedge._checks._edge_maps import (
    check_edge_map,
    inverted_error,
    looks_inverted,
)
from sedge._checks._images import MAX_COLOURS
from sedge._merging._layout import check_ucm, missing_pixels, ucm_shape
from sedge.metrics._levels import Mask

# Dark lines up to this wide, in pixels, count as lines. A network's are about 7.
_WIDEST_LINE = 15
# For the map to count as inverted, they must be this much deeper in a square of this
# side around the true pixels than elsewhere, as a ratio and as a difference.
_NEAR_SIDE = 5
_MIN_DEPTH_RATIO = 1.5
_MIN_DEPTH_GAP = 0.05


def check_map_shape(
    shape: Sequence[int],
    truth_shape: Sequence[int],
    name: str = "edges",
    truth_name: str = "y_true",
) -> Literal["edges", "ucm"]:
    """Tell what kind of map fits a ground truth with this shape, or refuse it.

    It needs only shapes, so a folder can be checked before any file is decoded.

    Parameters
    ----------
    shape, truth_shape : (int, int)
        Height and width of the map, and of its ground truth.
    name, truth_name : str
        What to call them in the error.

    Returns
    -------
    {"edges", "ucm"}
        "edges" for equal shapes, and "ucm" for the (2H + 1, 2W + 1) of an
        ultrametric contour map.

    Examples
    --------
    >>> from sedge.metrics import check_map_shape
    >>> check_map_shape((7, 9), (3, 4))
    'ucm'
    """
    shape, truth_shape = tuple(shape), tuple(truth_shape)
    if shape == truth_shape:
        return "edges"
    if shape == ucm_shape(truth_shape):
        return "ucm"
    raise _mismatch_error(shape, truth_shape, name, truth_name)


class Truth(NamedTuple):
    """One image's ground truth, as a mask per annotator."""

    name: str
    shape: tuple[int, int]
    #: The pixels that are to be found.
    lines: list[Mask]
    #: The same, one pixel wide even where `lines` are left thick.
    centre_lines: list[Mask]
    ignored: list[Mask | None]


def read_truth(y_true: Any, name: str, *, thin: bool = True) -> Truth:
    """Check one image's annotations. Only drawn outlines can be left thick."""
    annotations = check_annotations(from_tensor(y_true), name=name)
    centre_lines = [each.boundaries() for each in annotations]
    lines = [
        each.array if isinstance(each, Boundaries) and not thin else centre
        for each, centre in zip(annotations, centre_lines, strict=True)
    ]
    ignored = [each.ignore for each in annotations]
    return Truth(name, annotations[0].shape, lines, centre_lines, ignored)


def as_strengths(
    edges: Any, truth: Truth, name: str, *, check_inverted: bool
) -> tuple[NDArray[np.float32], bool]:
    """Return a map of the truth's shape, and whether it is thin by its nature."""
    if isinstance(edges, Annotation):
        if edges.shape != truth.shape:
            raise _mismatch_error(edges.shape, truth.shape, name, truth.name)
        return edges.boundaries().astype(np.float32), True
    strengths = check_edge_map(edges, name, check_inverted=False)
    if check_map_shape(strengths.shape, truth.shape, name, truth.name) == "edges":
        if check_inverted and _shows_truth_in_dark(strengths, truth.lines):
            raise inverted_error(name, "To score it as is, pass check_inverted=False.")
        return strengths, False
    ucm = check_ucm(strengths, name)
    # As in the Berkeley benchmark, each pixel takes its lower right corner.
    corners = ucm[2::2, 2::2]
    if (missing := missing_pixels(ucm)) is not None:
        # The rim of a hole is 1, but was not detected.
        corners = np.where(missing | label_changes(missing), np.float32(0), corners)
    return corners, True


def _shows_truth_in_dark(strengths: NDArray[np.float32], lines: list[Mask]) -> bool:
    """Tell whether a map is bright, with dark lines where the true ones are.

    An untrained network's output can be as bright, but has no such lines.
    """
    if not looks_inverted(strengths):
        return False
    from scipy import ndimage

    depths = ndimage.black_tophat(strengths, _WIDEST_LINE)
    is_near = ndimage.maximum_filter(np.logical_or.reduce(lines), _NEAR_SIDE)
    if is_near.all() or not is_near.any():
        return False
    near, far = depths[is_near].mean(), depths[~is_near].mean()
    return bool(near > _MIN_DEPTH_RATIO * far and near > far + _MIN_DEPTH_GAP)


def is_list_of_maps(item: Any) -> bool:
    """Tell a list of 2-D arrays from one map, which may be nested lists."""
    is_list = isinstance(item, list | tuple) or (
        isinstance(item, np.ndarray) and item.dtype == object and item.ndim == 1
    )
    return is_list and len(item) > 0 and len(np.shape(item[0])) >= 2


def is_batch(y_true: Any, edges: Any) -> bool:
    """Tell several images' maps from one image's map or list of segmentations."""
    if is_list_of_maps(edges):
        # Labels are whole numbers, so these can only be strengths.
        return any(map(_has_fractions, edges))
    shape = tuple(getattr(edges, "shape", ()))
    # A short last axis holds colours.
    if len(shape) < 3 or (len(shape) == 3 and shape[-1] <= MAX_COLOURS):
        return False
    # A batch of one map differs from one map only in how its truth is nested.
    return shape[0] > 1 or (hasattr(y_true, "__len__") and len(y_true) == 1)


def _has_fractions(item: Any) -> bool:
    values = np.asarray(from_tensor(item))
    return values.dtype.kind == "f" and bool((values != np.floor(values)).any())


def _mismatch_error(
    shape: tuple[int, ...], truth_shape: tuple[int, ...], name: str, truth_name: str
) -> ValueError:
    remedy = (
        "Was it rotated, or does it belong to another image?"
        if shape == truth_shape[::-1]
        else "If the two belong together, resize the map before thinning it."
    )
    return ValueError(
        f"{name} has shape {shape}, but {truth_name} has shape {truth_shape}. {remedy}"
    )
