"""Keep the channels of a training set in one array, in bounded memory."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from sedge._runtime._buffers import Buffers
from sedge._runtime._windows import Window, shape_of
from sedge.detectors._patch_forest._features import ChannelLayout, ChannelStrides

#: Returns the channels that the patches of a block cover, in borrowed memory.
ComputeChannels = Callable[[Window, Buffers], NDArray[np.uint8]]


class ChannelStore:
    """The channels of many images, in blocks of one width, so a patch is an address.

    Parameters
    ----------
    blocks : sequence of list of Window
        For each image, the windows of its grid of patch centres that may be stored.
    patch_side : int
        The side of a patch, in steps of the grid.
    layout : ChannelLayout
        How many blurs and channels there are.
    max_bytes : int
        Beyond this, each image contributes a random part of its blocks.
    seed : int
        Decides which images get one block more than the others.
    n_repeats : int, default=1
        How many views of each block are wanted.

    Attributes
    ----------
    data : ndarray of uint8
        The memory that addresses point into.
    strides : ChannelStrides
        Its layout.
    n_kept : ndarray of shape (n_images,)
        How many blocks of each image there is room for, counting repeats.
    """

    def __init__(
        self,
        blocks: Sequence[list[Window]],
        patch_side: int,
        layout: ChannelLayout,
        max_bytes: int,
        seed: int,
        n_repeats: int = 1,
    ) -> None:
        self._blocks, self._n_repeats = blocks, n_repeats
        self._margin = patch_side - 1
        largest = np.array([_largest_shape(windows) for windows in blocks])
        self._rows_per_block = largest[:, 0] + self._margin
        width = int(largest[:, 1].max()) + self._margin

        # With channels last, the features of one patch share few cache lines.
        row_shape = layout.n_blurs, width, layout.n_channels + 1
        self.n_kept = self._allot_blocks(max_bytes // int(np.prod(row_shape)), seed)
        self._first_rows = np.cumsum([0, *(self.n_kept * self._rows_per_block)])
        self.data = np.zeros((self._first_rows[-1], *row_shape), np.uint8)
        self._channels = self.data.swapaxes(2, 3)
        self.strides = ChannelStrides(*self._channels.strides)

    def _allot_blocks(self, max_rows: int, seed: int) -> NDArray[np.intp]:
        """Give the images one block each in rounds, until memory is used up."""
        counts = self._n_repeats * np.array([len(each) for each in self._blocks])
        images = np.arange(len(counts)).repeat(counts)
        rounds = np.concatenate([np.arange(count) for count in counts])
        order_in_round = np.random.default_rng(seed).random(len(images))
        images = images[np.lexsort((order_in_round, rounds))]
        rows_used = self._rows_per_block[images].cumsum()
        n_blocks = max(1, rows_used.searchsorted(max_rows))
        return np.bincount(images[:n_blocks], minlength=len(counts))

    def choose(
        self, index: int, worth: Callable[[Window], float], random: np.random.Generator
    ) -> list[Window]:
        """List the blocks of an image that there is room for, with repeats together.

        If the room does not divide evenly, the odds of each are its ``worth``, which is
        above 0.
        """
        blocks = self._blocks[index]
        n_each, n_extra = divmod(self.n_kept[index], max(len(blocks), 1))
        counts = np.full(len(blocks), n_each)
        if n_extra:
            odds = np.array([worth(block) for block in blocks])
            odds = odds / odds.sum()
            counts[random.choice(len(blocks), n_extra, replace=False, p=odds)] += 1
        return [blocks[position] for position in np.arange(len(blocks)).repeat(counts)]

    def put(
        self, index: int, slot: int, block: Window, compute: ComputeChannels
    ) -> NDArray[np.int64]:
        """Store a block in one of its image's slots, and return its addresses."""
        first_row = self._first_rows[index] + slot * self._rows_per_block[index]
        height, width = shape_of(block)
        n_rows, n_columns = height + self._margin, width + self._margin
        stored = self._channels[first_row : first_row + n_rows, ..., :n_columns]
        with Buffers() as buffers:
            # The last channel stays 0.
            stored[:, :, :-1] = compute(block, buffers)[:, :, :-1, :n_columns]
        rows, columns = np.ogrid[first_row : first_row + height, :width]
        return rows * self.strides.row + columns * self.strides.column

    def store(
        self,
        index: int,
        compute: ComputeChannels,
        worth: Callable[[Window], float],
        random: np.random.Generator,
    ) -> Iterator[tuple[Window, NDArray[np.int64]]]:
        """Store the blocks that `choose` lists, and yield each with its addresses."""
        for slot, block in enumerate(self.choose(index, worth, random)):
            yield block, self.put(index, slot, block, compute)


def _largest_shape(windows: list[Window]) -> NDArray[np.intp]:
    return np.max([(0, 0), *map(shape_of, windows)], axis=0)
