"""Berkeley's layout of a contour map: pixels, with the cracks between them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import sedge._merging._merge_tree_kernels as _kernels
from sedge._checks._images import as_float, check_values

#: The kernels count up to four points to a pixel in 32 bits.
MAX_PIXELS = 250_000_000


def check_size(shape: tuple[int, ...], name: str) -> None:
    """Refuse an image that is too large for a hierarchy."""
    height, width = shape[:2]
    if height * width > MAX_PIXELS:
        raise ValueError(
            f"{name} covers {height} x {width} pixels, but a hierarchy holds at most "
            f"{MAX_PIXELS:,}. Crop the image or scale it down."
        )


def check_ucm(ucm: ArrayLike, name: str = "ucm") -> NDArray[np.floating[Any]]:
    """Return a contour map as C-contiguous float32 or float64 in [0, 1]."""
    array = np.asarray(ucm)
    if array.dtype.kind not in "bf" and array.dtype.str[1:] not in ("u1", "u2"):
        got = f"dtype {array.dtype}" if array.ndim else type(ucm).__name__
        raise ValueError(
            f"{name} must be an array of floats in [0, 1], uint8 or uint16, got {got}. "
            "Read files with sedge.io.read_ucm."
        )
    remedy = (
        "To turn an edge map into a hierarchy, call "
        "sedge.segmentation.ultrametric_contour_map(edges)."
    )
    if array.ndim != 2 or any(size < 3 or size % 2 == 0 for size in array.shape):
        raise ValueError(
            f"{name} must be a contour map of shape (2H+1, 2W+1), got {array.shape}. "
            + remedy
        )
    check_size((array.shape[0] // 2, array.shape[1] // 2), name)
    check_values(array, name)
    if array[1::2, 1::2].any():
        raise ValueError(
            f"{name} is not a contour map of shape (2H+1, 2W+1): it has edges on its "
            f"pixels, the cells [1::2, 1::2], and not only between them. {remedy}"
        )
    if array.dtype.kind == "u":
        array = as_float(array)
    return np.require(
        array, np.float64 if array.itemsize > 4 else np.float32, ["C", "A", "E"]
    )


def label_zones(
    ucm: NDArray[np.floating[Any]], level: float
) -> tuple[NDArray[np.int32], int]:
    """Label from 0 the regions of a checked map cut at `level`, and count them."""
    labels = np.empty((ucm.shape[0] // 2, ucm.shape[1] // 2), np.int32)
    scratch = np.empty(labels.size, np.int32)
    return labels, _kernels.label_zones(ucm, level, labels, scratch)
