"""The features of a square patch, as pairs of offsets into an array of channels.

Such an array has the axes (row, blur, channel, column). After the real channels comes
one that is 0 in the first blur, so that a plain value is a difference too.
"""

from itertools import combinations, product
from math import comb
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._runtime._buffers import Buffers


class ChannelStrides(NamedTuple):
    """The bytes between neighbours along each axis of an array of channels."""

    row: int
    blur: int
    channel: int
    column: int


class ChannelLayout(NamedTuple):
    """The shape of a row of channels."""

    n_blurs: int
    n_channels: int
    #: The length of the last axis. A fixed one gives each feature the same offsets in
    #: every image, so that the trees are compiled once.
    pitch: int

    @property
    def strides(self) -> ChannelStrides:
        """The strides of what `borrow` returns."""
        blur = (self.n_channels + 1) * self.pitch
        return ChannelStrides(self.n_blurs * blur, blur, self.pitch, 1)

    def shape(self, n_rows: int) -> tuple[int, int, int, int]:
        """Return the shape of so many rows, with the zero channel."""
        return n_rows, self.n_blurs, self.n_channels + 1, self.pitch

    def borrow(self, n_rows: int, buffers: Buffers) -> NDArray[np.uint8]:
        """Return an array in which only the zero channel is filled."""
        channels = buffers.borrow(self.shape(n_rows), np.uint8)
        channels[:, 0, -1] = 0
        return channels


class PatchLayout(NamedTuple):
    """The features of the edge detectors, for each channel of a patch.

    A *lookup* is one value of the fine blur. A *self-similarity* is the difference
    between two cells of a grid in the coarse blur. All lookups come first.
    """

    side: int
    #: The rows, and columns, of the cells that self-similarities compare.
    cells: tuple[int, ...]

    def count_features(self, n_channels: int) -> int:
        """Count the lookups and the self-similarities."""
        return n_channels * (self.side**2 + comb(len(self.cells) ** 2, 2))

    def _cell_pairs(self) -> NDArray[np.intp]:
        """Return the row and column of each pair's two cells, as (n_pairs, 2, 2)."""
        return np.array(list(combinations(product(self.cells, repeat=2), 2)))

    def offsets(self, n_channels: int, strides: ChannelStrides) -> NDArray[np.int32]:
        """Give each feature as the two bytes whose difference it is.

        Returns
        -------
        ndarray of shape (n_features, 2)
            Offsets from a patch's top left corner.
        """
        channels = np.arange(n_channels)[:, None] * strides.channel
        rows, columns = np.indices((self.side, self.side)).reshape(2, -1)
        positions = rows * strides.row + columns * strides.column

        lookups = np.empty((n_channels, len(positions), 2), np.int32)
        lookups[..., 0] = channels + positions
        # Any zero would do, so take one that is in the cache: beside the value if a
        # pixel's channels lie together, or else the same one for every lookup.
        lookups[..., 1] = n_channels * strides.channel
        if strides.channel < strides.column:
            lookups[..., 1] += positions

        pairs = self._cell_pairs() @ (strides.row, strides.column)
        similarities = strides.blur + channels[..., None] + pairs
        both = lookups.reshape(-1, 2), similarities.reshape(-1, 2)
        return np.concatenate(both, dtype=np.int32)

    def sum_by_position(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Add up one value per feature as (n_channels, side, side).

        A self-similarity gives half of its value to each of its two cells.
        """
        n_channels = len(values) // self.count_features(1)
        lookups, similarities = np.split(values, [n_channels * self.side**2])
        sums = lookups.reshape(n_channels, self.side, self.side).copy()
        halves = similarities.reshape(n_channels, -1) / 2
        channels = np.arange(n_channels)[:, None]
        for rows, columns in self._cell_pairs().transpose(1, 2, 0):
            np.add.at(sums, (channels, rows, columns), halves)
        return sums
