"""The boundaries of a label map, as paths along the cracks between pixels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

import sedge._merging._arc_kernels as _kernels
from sedge._merging._layout import ucm_shape


def pair_keys(pairs: NDArray[np.int32]) -> NDArray[np.int64]:
    """Return one number per row of two labels, whichever way round they stand."""
    first, second = pairs.T.astype(np.int64)
    return np.minimum(first, second) << 32 | np.maximum(first, second)


@dataclass(frozen=True)
class Arcs:
    """The boundaries between regions, cut at their junctions.

    Attributes
    ----------
    shape : tuple of int
        Height and width of the label map.
    points : int32 ndarray of shape (n_points, 2)
        Pixel corners as (row, column), arc after arc.
    starts : int32 ndarray of shape (n_arcs + 1,)
        Where each arc begins in `points`.
    regions : int32 ndarray of shape (n_arcs, 2)
        The labels on the two sides of each arc.
    """

    shape: tuple[int, int]
    points: NDArray[np.int32]
    starts: NDArray[np.int32]
    regions: NDArray[np.int32]

    @classmethod
    def trace(cls, labels: NDArray[np.int32]) -> "Arcs":
        """Follow the boundaries of a C-contiguous label map."""
        height, width = labels.shape
        corners = np.empty((height + 1, width + 1), np.uint8)
        n_cracks = _kernels.link_corners(labels, corners)
        # At worst each crack is an arc of its own, with two points.
        points = np.empty((2 * n_cracks, 2), np.int32)
        starts = np.empty(n_cracks + 1, np.int32)
        regions = np.empty((n_cracks, 2), np.int32)
        n_arcs = _kernels.trace_arcs(labels, corners, points, starts, regions)
        n_points = starts[n_arcs]
        return cls(
            (height, width), points[:n_points], starts[: n_arcs + 1], regions[:n_arcs]
        )

    @property
    def lengths(self) -> NDArray[np.int32]:
        """The number of cracks in each arc."""
        return np.diff(self.starts) - 1

    def touch(self, labels: NDArray[np.int32]) -> NDArray[np.bool_]:
        """Mark the arcs that have one of these labels on a side."""
        first, second = np.isin(self.regions, labels, kind="table").T
        return first | second

    def tangents(self) -> NDArray[np.float32]:
        """Return the unit vector along the straight piece that leaves each point."""
        tangents = np.zeros(self.points.shape, np.float32)
        _kernels.orient_arcs(self.points, self.starts, tangents)
        return tangents

    def read(self, ucm: NDArray[np.floating]) -> NDArray[np.floating]:
        """Return the height at which each arc opens in a checked contour map."""
        lowest = np.full(len(self.regions), np.inf, ucm.dtype)
        _kernels.read_arcs(self.points, self.starts, ucm, lowest)
        return lowest

    def paint(self, values: NDArray[np.floating]) -> NDArray[np.floating]:
        """Draw a non-negative value per arc in the layout of a contour map."""
        canvas = np.zeros(ucm_shape(self.shape), values.dtype)
        _kernels.paint_arcs(self.points, self.starts, values, canvas)
        return canvas
