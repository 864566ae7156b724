"""The pixels that take part in matching, and their sets at falling thresholds."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._imaging._skeleton import framed_shape, thin_planes
from sedge._runtime._buffers import Buffers
from sedge.metrics._level_kernels import sort_into_cells, tally_changes

Mask = NDArray[np.bool_]
#: Sets of pixels as bits: bit k of planes[w, pixel] stands for level 64 w + k.
Planes = NDArray[np.uint64]

# Word k has the bits from k on set, and word 64 none.
_FROM_BIT = np.array([2**64 - 2**bit for bit in range(65)], np.uint64)


class Pixels(NamedTuple):
    """The pixels of a mask, sorted by the square cell of a grid in which they lie."""

    #: Rows of (row, column, cell).
    points: NDArray[np.int32]
    #: Cell c holds points[cell_starts[c] : cell_starts[c + 1]].
    cell_starts: NDArray[np.int32]
    cells_per_row: int
    #: The mask's.
    shape: tuple[int, ...]

    @classmethod
    def of(cls, mask: Mask, reach: int) -> Pixels:
        """Sort pixels such that 3x3 cells cover the squared distance `reach`."""
        size = max(math.isqrt(reach), 2)
        # The grid lies over the framed image that thinning uses. It has a frame of
        # empty cells itself, which spares the searches a test for the border.
        n_rows, per_row = (side // size + 3 for side in framed_shape(mask.shape))
        cell_of_row, cell_of_column = (
            np.arange(1, side + 1, dtype=np.int32) // size + 1 for side in mask.shape
        )
        points, cell_starts = sort_into_cells(
            np.ascontiguousarray(mask).view(np.uint8),
            np.count_nonzero(mask),
            cell_of_row * per_row,
            cell_of_column,
            n_rows * per_row,
        )
        return cls(points, cell_starts, per_row, mask.shape)

    def regrid(self, reach: int) -> tuple[Pixels, NDArray[np.int32]]:
        """Sort the pixels for another reach; also return the index that each had."""
        numbers = np.zeros(self.shape, np.int32)
        numbers[self.points[:, 0], self.points[:, 1]] = np.arange(len(self.points)) + 1
        pixels = Pixels.of(numbers > 0, reach)
        return pixels, pixels.read(numbers) - 1

    def read(self, image: NDArray[Any]) -> NDArray[Any]:
        """Return an image's values at the pixels."""
        return image[self.points[:, 0], self.points[:, 1]]


class Levels(NamedTuple):
    """A series of sets of detected pixels, held as the changes between them."""

    pixels: Pixels
    #: Indices of pixels. Those that appear at level k start at change_starts[2 k],
    #: and those that vanish at change_starts[2 k + 1].
    changes: NDArray[np.int32]
    change_starts: NDArray[np.int64]
    #: The number of pixels at each level.
    sizes: NDArray[np.int64]

    @classmethod
    def of(cls, pixels: Pixels, planes: Planes, n_levels: int) -> Levels:
        """List the changes between the first `n_levels` bit planes."""
        tallies = _tally(planes)
        starts = np.concatenate([[0], np.cumsum(tallies)])
        changes = np.empty(starts[-1], np.int32)
        tally_changes(planes, starts.copy(), changes)
        return cls(pixels, changes, starts, _sizes(tallies)[:n_levels])

    def empty_planes(self) -> Planes:
        """Return planes in which every level is empty."""
        return np.zeros((_n_words(len(self.sizes)), len(self.pixels.points)), np.uint64)


def threshold_planes(first_levels: NDArray[np.int16], n_levels: int) -> Planes:
    """Return planes in which each pixel is present from its first level on."""
    planes = np.empty((_n_words(n_levels), len(first_levels)), np.uint64)
    for word, plane in enumerate(planes):
        _FROM_BIT.take(first_levels - 64 * word, mode="clip", out=plane)
    return planes


def thin_levels(pixels: Pixels, planes: Planes) -> None:
    """Thin the set at each level to lines, in place, 64 levels at a time."""
    with Buffers() as buffers:
        framed = buffers.borrow(framed_shape(pixels.shape), np.uint64)
        framed.fill(0)
        flat = (pixels.points[:, 0] + 1) * framed.shape[1] + pixels.points[:, 1] + 1
        for plane in planes:
            framed.reshape(-1)[flat] = plane
            thin_planes(framed, flat[plane != 0])
            framed.take(flat, out=plane)


def level_sizes(planes: Planes) -> NDArray[np.int64]:
    """Count the pixels at each level."""
    return _sizes(_tally(planes))


def _n_words(n_levels: int) -> int:
    return math.ceil(n_levels / 64)


def _tally(planes: Planes) -> NDArray[np.int64]:
    """Count the pixels that appear, and that vanish, at each level in turn."""
    tallies = np.zeros(2 * 64 * len(planes), np.int64)
    tally_changes(planes, tallies)
    return tallies


def _sizes(tallies: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.cumsum(tallies[0::2] - tallies[1::2])
