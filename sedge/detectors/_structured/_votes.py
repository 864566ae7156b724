"""Turn the leaves that a grid of patches reached into an edge map."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._runtime._dispatch import VectorKernels
from sedge._runtime._windows import Window, scratch

_kernels = VectorKernels("sedge.detectors._structured._vote_kernels")

#: Side of a leaf's mask, in pixels.
MASK_SIDE = 16
#: The weight of a leaf that is sure of its edge.
FULL_WEIGHT = 63
#: With more trees a strip's 16-bit sums could overflow.
MAX_VOTING_TREES = 128
MAX_MASKS = 2**23 - 2

_RADIUS = MASK_SIDE // 2
# Patches disagree by a pixel or two, so even a sure edge gets a part of the votes.
_GAIN = 4


class Grid(NamedTuple):
    """The centres of the patches that vote in a window, at corners of pixels."""

    rows: range
    columns: range

    @classmethod
    def covering(cls, window: Window, shape: tuple[int, ...], stride: int) -> "Grid":
        """Take the image's patches that overlap the window or its rim of 1 px."""
        rows, columns = (
            range(
                -(-max(span.start - _RADIUS, 0) // stride) * stride,
                min(span.stop + _RADIUS, size) + 1,
                stride,
            )
            for span, size in zip(window, shape, strict=False)
        )
        return cls(rows, columns)

    def surroundings(self, radius: int) -> Window:
        """Return the window that holds a square around every centre."""
        rows, columns = (slice(axis[0] - radius, axis[-1] + radius) for axis in self)
        return rows, columns


def leaf_codes(
    masks: NDArray[np.uint16], indices: NDArray[np.int32], weights: NDArray[np.uint8]
) -> NDArray[np.int32]:
    """Pack each leaf's mask index, segment count and weight, or 0 if it is silent."""
    low, high = np.moveaxis(masks.view(np.uint64), 0, -1)
    has_third = np.bitwise_or.reduce(high) != 0
    has_fourth = np.bitwise_or.reduce(low & high) != 0
    codes = np.arange(len(masks)) << 8 | (1 + has_third + has_fourth) << 6
    return (codes.astype(np.int32)[indices] | weights) * (weights > 0)


@lru_cache(maxsize=64)
def _coverage(centres: range, start: int, stop: int) -> NDArray[np.float32]:
    """Count the patches over each pixel of a span and its rim."""
    pixels = np.arange(start - 1, stop + 1) - centres.start
    last = np.minimum((pixels + _RADIUS) // centres.step, len(centres) - 1)
    before_first = np.maximum((pixels - _RADIUS) // centres.step, -1)
    return (last - before_first).astype(np.float32)


def vote(
    leaves: NDArray[np.int32],
    slots: NDArray[np.int32],
    grid: Grid,
    masks: NDArray[np.uint16],
    guide: NDArray[np.int16],
    sharpen: int,
    window: Window,
    out: NDArray[np.float32],
) -> None:
    """Average the edges of the leaves' masks, sharpened, over a window.

    Parameters
    ----------
    leaves : ndarray of shape (2, n_trees, n)
        Entries of `leaf_codes`, for the two colours of a chessboard.
    slots : ndarray of shape (n_columns, n_rows)
        For each patch, twice its index in ``leaves`` plus its colour.
    grid : Grid
        Where the patches are.
    masks : ndarray of shape (n_masks, 2, 16)
        Two bit planes that number each leaf's segments.
    guide : ndarray of shape (n_guides, height, width)
        The colours to sharpen by, over all the masks of the grid.
    sharpen : int
        How far borders may move.
    window : tuple of slice
        The pixels wanted.
    out : ndarray
        Receives them.
    """
    area = grid.surroundings(_RADIUS)
    totals = scratch("totals", guide.shape[1:], np.uint32)
    _kernels.vote(leaves, slots, grid.rows.step, masks, guide, sharpen, totals)
    rows, columns = (
        slice(span.start - 1 - held.start, span.stop + 1 - held.start)
        for span, held in zip(window, area, strict=True)
    )
    down = _coverage(grid.rows, window[0].start, window[0].stop)
    across = _coverage(grid.columns, window[1].start, window[1].stop)
    # 16 is the sum of the final blur's weights.
    scale = np.float32(1 / (16 * FULL_WEIGHT * leaves.shape[1]))
    _kernels.average(totals[rows, columns], scale / down, 1 / across, _GAIN, out)
