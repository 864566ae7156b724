"""Tables from which a box's score takes time only in proportion to its sides.

The contours inside a box are those whose top left corner is, less those that leave it
to the right or below. An integral image sums the first, and the others are filed by the
rows and columns that they cross.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import sedge.proposals._box_kernels as _kernels
from sedge.proposals._contours import Contours, EdgePixels

# Weights become whole numbers of about this total, so sums are exact in 32 bits.
_TOTAL = 2**30
# An outline grows with a box's perimeter, and clutter with its area. The paper has 1.5.
# On COCO, this finds more small objects, and higher powers lose large ones.
_PERIMETER_POWER = 1.6


def make_scorer(pixels: EdgePixels, contours: Contours, shape: tuple[int, ...]) -> Any:
    """Return the kernel's `Scorer` for a map."""
    unit = contours.weights.sum() / _TOTAL
    weights = np.rint(contours.weights / unit).astype(np.int32)
    strengths = np.rint(pixels.strengths / unit).astype(np.int32)
    top, left, bottom, right = contours.bounds.T
    half_perimeters = np.arange(sum(shape) + 1).clip(1)
    return _kernels.Scorer(
        _integral_image(top, left, weights, shape),
        _integral_image(pixels.rows, pixels.columns, strengths, shape),
        _file_by_columns(np.array([left, top, right, bottom, weights]), shape[::-1]),
        _file_by_columns(np.array([top, left, bottom, right, weights]), shape),
        unit / half_perimeters**_PERIMETER_POWER,
    )


def _integral_image(
    rows: NDArray[np.int32],
    columns: NDArray[np.int32],
    weights: NDArray[np.int32],
    shape: tuple[int, ...],
) -> NDArray[np.int32]:
    """Return, at [y, x], the weight of the points above row y and left of column x."""
    sums = np.zeros((shape[0] + 1, shape[1] + 1), np.int32)
    np.add.at(sums.ravel(), (rows + 1) * sums.shape[1] + columns + 1, weights)
    for axis in range(2):
        np.cumsum(sums, axis=axis, out=sums)
    return sums


def _file_by_columns(
    contours: NDArray[np.int32], shape: tuple[int, ...]
) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """File each contour in every column of cells that it spans, at the row of its top.

    `contours` has the rows top, left, bottom, right and weight. So has the table that
    is returned, after the index in it at which each [column, row] of cells starts.
    """
    top, left, _, right, _ = contours
    first, last = left // _kernels.CELL, (right - 1) // _kernels.CELL
    counts = last - first + 1
    entries = np.repeat(np.arange(len(counts)), counts)
    columns = np.arange(len(entries)) - (counts.cumsum() - counts - first)[entries]

    # A box's far sides may lie on the map's, and one more row ends each column.
    n_rows, n_columns = shape[0] // _kernels.CELL + 2, shape[1] // _kernels.CELL + 1
    cells = columns * n_rows + top[entries] // _kernels.CELL
    sizes = np.bincount(cells, minlength=n_columns * n_rows)
    starts = (sizes.cumsum() - sizes).reshape(n_columns, n_rows)
    return starts, contours.take(entries[np.argsort(cells)], axis=1)
