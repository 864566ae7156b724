"""Keep the channels of a training set in one array, in bounded memory."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from sedge._runtime._windows import Window, shape_of, split, whole


class ChannelStore:
    """The channels of many images, in blocks of one width, so a patch is an address.

    Parameters
    ----------
    grids : sequence of (int, int)
        The shape of each image's grid of patch centres. Blocks are windows of it.
    block_side, patch_side : int
        The largest side of a block, and that of a patch, in steps of the grid.
    n_channels : int
        Number of channels, each of which comes in two blurs.
    max_bytes : int
        Beyond this, each image contributes a random part of its blocks.
    seed : int
        Decides which images get one block more than the others.

    Attributes
    ----------
    data : ndarray of uint8
        The memory that addresses point into.
    channels : ndarray of shape (n_rows, 2, n_channels + 1, n_columns)
        A view of it. The last channel is 0.
    n_kept : ndarray of shape (n_images,)
        How many blocks of each image there is room for.
    """

    def __init__(
        self,
        grids: Sequence[tuple[int, int]],
        block_side: int,
        patch_side: int,
        n_channels: int,
        max_bytes: int,
        seed: int,
    ) -> None:
        self._margin = patch_side - 1
        self._blocks = [split(whole(grid), block_side) for grid in grids]
        sizes = np.array([np.max([*map(shape_of, b)], axis=0) for b in self._blocks])
        self._block_rows, widths = (sizes + self._margin).T
        # With channels last, the features of one patch share few cache lines.
        row_shape = (2, int(widths.max()), n_channels + 1)
        self.n_kept = self._ration(max_bytes // int(np.prod(row_shape)), seed)
        self._first_rows = np.cumsum([0, *(self.n_kept * self._block_rows)])
        self.data = np.zeros((self._first_rows[-1], *row_shape), np.uint8)
        self.channels = self.data.swapaxes(2, 3)

    def _ration(self, max_rows: int, seed: int) -> NDArray[np.intp]:
        """Deal out blocks to the images in turn, until memory is used up."""
        counts = np.array([len(blocks) for blocks in self._blocks])
        owners = np.arange(len(counts)).repeat(counts)
        turns = np.concatenate([np.arange(count) for count in counts])
        lots = np.random.default_rng(seed).random(len(owners))
        owners = owners[np.lexsort((lots, turns))]
        n_dealt = max(1, self._block_rows[owners].cumsum().searchsorted(max_rows))
        return np.bincount(owners[:n_dealt], minlength=len(counts))

    def store(
        self,
        index: int,
        compute: Callable[[Window], NDArray[np.uint8]],
        wanted: NDArray[np.bool_],
        random: np.random.Generator,
    ) -> NDArray[np.int64]:
        """Store an image's blocks, and return the address of each patch, or -1.

        ``compute`` gives the channels that a block's patches cover. If not all blocks
        fit, those with more ``wanted`` centres are likelier to be kept.
        """
        blocks = self._blocks[index]
        if self.n_kept[index] < len(blocks):
            odds = np.array([wanted[block].sum() + 1.0 for block in blocks])
            kept = random.choice(
                len(odds), self.n_kept[index], False, odds / odds.sum()
            )
            blocks = [blocks[i] for i in sorted(kept)]
        addresses = np.full(wanted.shape, -1, np.int64)
        down, _, _, across = self.channels.strides
        for slot, block in enumerate(blocks):
            first_row = self._first_rows[index] + slot * self._block_rows[index]
            height, width = shape_of(block)
            channels = compute(block)[..., : width + self._margin]
            stored = self.channels[first_row : first_row + len(channels)]
            for channel in range(stored.shape[2] - 1):
                stored[:, :, channel, : channels.shape[3]] = channels[:, :, channel]
            rows, columns = np.ogrid[first_row : first_row + height, :width]
            addresses[block] = rows * down + columns * across
        return addresses
