"""Channels over square cells of an image, and the arithmetic that the cues do on them.

Whatever takes ``buffers`` puts its result in borrowed memory, which is valid until
their ``with`` block ends. With None, the result has memory of its own.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._imaging._filters import Floats
from sedge._runtime._buffers import Buffers
from sedge._runtime._dispatch import VectorKernels

_kernels = VectorKernels("sedge.detectors._refined._candidate_kernels")


class Grid(NamedTuple):
    """A vector of values for each square cell of an image."""

    #: Of shape (n_rows, n_columns, n_channels).
    values: Floats
    #: The side of a cell, in pixels.
    cell: int

    @classmethod
    def of_plane(cls, plane: NDArray[Any], cell: int = 1) -> "Grid":
        """View one plane as a grid of one channel."""
        return cls(np.ascontiguousarray(plane, np.float32)[..., None], cell)

    @classmethod
    def stack(
        cls,
        planes: Sequence[NDArray[Any]],
        cell: int = 1,
        buffers: Buffers | None = None,
    ) -> "Grid":
        """Make a channel of each plane."""
        values = empty((*planes[0].shape, len(planes)), buffers)
        return cls(np.stack(planes, axis=-1, out=values), cell)

    @classmethod
    def allocate(
        cls,
        image_shape: tuple[int, ...],
        n_channels: int,
        cell: int,
        buffers: Buffers | None = None,
    ) -> "Grid":
        """Make an uninitialised grid that covers an image."""
        n_rows, n_columns = (math.ceil(size / cell) for size in image_shape[:2])
        return cls(empty((n_rows, n_columns, n_channels), buffers), cell)

    def count_labels(self, labels: NDArray[np.uint8], label_cell: int) -> None:
        """Fill each cell with the share of it that each label takes.

        A label stands for a square of ``label_cell`` pixels, a power of 2.
        """
        self.values.fill(0)
        shift = (self.cell // label_cell).bit_length() - 1
        _kernels.count_labels(labels, shift, self.values)

    def halved(self, buffers: Buffers | None = None) -> "Grid":
        """Blur, and double the side of the cells."""
        n_rows, n_columns, n_channels = self.values.shape
        out = empty(((n_rows + 1) // 2, (n_columns + 1) // 2, n_channels), buffers)
        padded_row = np.empty((n_columns + 3, n_channels), np.float32)
        _kernels.halve(self.values, padded_row, out)
        return Grid(out, 2 * self.cell)

    def pyramid(self, widest: int, buffers: Buffers | None = None) -> dict[int, "Grid"]:
        """Return this grid and coarser ones, by the side of their cells."""
        grid, grids = self, {self.cell: self}
        while grid.cell < widest:
            grid = grid.halved(buffers)
            grids[grid.cell] = grid
        return grids

    def mapped(self, matrix: Floats, buffers: Buffers | None = None) -> "Grid":
        """Multiply each cell's vector by a matrix."""
        rows = multiply(self.values.reshape(-1, len(matrix)), matrix, buffers)
        return Grid(rows.reshape(*self.values.shape[:2], -1), self.cell)


def empty(shape: tuple[int, ...], buffers: Buffers | None) -> Floats:
    """Return an uninitialised float32 array."""
    if buffers is None:
        return np.empty(shape, np.float32)
    return buffers.borrow(shape, np.float32)


def halve(plane: NDArray[Any], buffers: Buffers | None = None) -> Floats:
    """Blur one plane and keep every other pixel."""
    return Grid.of_plane(plane).halved(buffers).values[..., 0]


def multiply(
    left: Floats, right: NDArray[Any], buffers: Buffers | None = None
) -> Floats:
    """Multiply matrices with the same rounding on every processor, unlike BLAS."""
    out = empty((len(left), right.shape[1]), buffers)
    out.fill(0)
    _kernels.multiply(left, np.ascontiguousarray(right, np.float32), out)
    return out


def compare_rows(histograms: Floats, first: ArrayLike, second: ArrayLike) -> Floats:
    """Measure chi-squared between rows of histograms, with a multiple of 16 bins."""
    pairs = np.array([first, second], np.intp)
    out = np.empty(pairs.shape[1], np.float32)
    _kernels.compare_rows(histograms, pairs, out)
    return out
