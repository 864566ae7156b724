"""Berkeley's layout of a contour map: pixels, with the cracks between them.

Pixel (y, x) is cell (2y + 1, 2x + 1), and is 0. The cell between two pixels is their
crack, and cells at even rows and columns are corners.

A missing pixel is 1, and so is its crack with any pixel that is not missing. Berkeley's
own way to cut, labelling ``ucm <= threshold``, then gives it label 0, as sedge does.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import sedge._merging._merge_tree_kernels as _kernels
from sedge._checks._images import as_float, check_values
from sedge._checks._limits import SizeLimit

ContourMap = NDArray[np.floating[Any]]

#: The kernels count up to four points to a pixel in 32 bits.
HIERARCHY_LIMIT = SizeLimit("a hierarchy", 250_000_000)

#: Indices of a contour map.
PIXELS = np.s_[1::2, 1::2]
_CRACKS_BETWEEN_ROWS = np.s_[2:-1:2, 1::2]
_CRACKS_BETWEEN_COLUMNS = np.s_[1::2, 2:-1:2]

_REMEDY = (
    "To turn an edge map into a hierarchy, call "
    "sedge.segmentation.ultrametric_contour_map(edges), or run `sedge segment --edges`."
)


def ucm_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    """Return the shape of an image's contour map."""
    return 2 * shape[0] + 1, 2 * shape[1] + 1


def check_ucm(ucm: ArrayLike, name: str = "ucm") -> ContourMap:
    """Return a contour map as C-contiguous float32 or float64 in [0, 1]."""
    array = np.asarray(ucm)
    is_8_or_16_bits = array.dtype.kind == "u" and array.itemsize <= 2
    if array.dtype.kind not in "bf" and not is_8_or_16_bits:
        got = f"dtype {array.dtype}" if array.ndim else type(ucm).__name__
        raise ValueError(
            f"{name} must be an array of floats in [0, 1], uint8 or uint16, got {got}. "
            "Read files with sedge.io.read_ucm."
        )
    if array.ndim != 2 or any(size < 3 or size % 2 == 0 for size in array.shape):
        raise ValueError(
            f"{name} is not a hierarchy, whose contour map has shape (2H+1, 2W+1): "
            f"its shape is {array.shape}. {_REMEDY}"
        )
    HIERARCHY_LIMIT.check(array[PIXELS].shape, name)
    check_values(array, name)
    if is_8_or_16_bits:
        array = as_float(array)
    dtype = np.float64 if array.itemsize > 4 else np.float32
    array = np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"])
    missing = missing_pixels(array)
    if missing is not None and not _are_holes(array, missing):
        raise ValueError(
            f"{name} is not a hierarchy, whose contour map has shape (2H+1, 2W+1): it "
            "has edges on its pixels, the cells [1::2, 1::2], and not only between "
            f"them. {_REMEDY}"
        )
    return array


def missing_pixels(ucm: ContourMap) -> NDArray[np.bool_] | None:
    """Mark the missing pixels of a checked contour map; None if there are none."""
    return ucm[PIXELS] != 0 if _kernels.has_marked_pixels(ucm) else None


def label_regions(ucm: ContourMap, height: float) -> tuple[NDArray[np.int32], int]:
    """Label from 0 the regions of a checked map cut at `height`, and count them."""
    labels = np.empty(ucm[PIXELS].shape, np.int32)
    parents = np.empty(labels.size, np.int32)
    n_regions = _kernels.label_regions(ucm, height, labels, parents)
    return labels, n_regions


def _are_holes(ucm: ContourMap, marked: NDArray[np.bool_]) -> bool:
    """Tell whether the marked pixels are 1, with cracks of 1 around and 0 between."""
    if (ucm[PIXELS][marked] != 1).any():
        return False
    for cracks, before, after in [
        (ucm[_CRACKS_BETWEEN_ROWS], marked[:-1], marked[1:]),
        (ucm[_CRACKS_BETWEEN_COLUMNS], marked[:, :-1], marked[:, 1:]),
    ]:
        if (cracks[before != after] != 1).any() or cracks[before & after].any():
            return False
    return True
