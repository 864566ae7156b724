"""Turn the leaves that a grid of patches reached into an edge map."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._runtime._buffers import Buffers, aligned_empty
from sedge._runtime._dispatch import VectorKernels
from sedge._runtime._windows import Window
from sedge.detectors._structured._channels import row_pitch

_kernels = VectorKernels("sedge.detectors._structured._vote_kernels")

#: Side of a leaf's mask, in pixels.
MASK_SIDE = 16
MASK_RADIUS = MASK_SIDE // 2
#: The weight of a leaf that is sure of its edge: all six bits that its code has for it.
FULL_WEIGHT = 63
#: The most trees that may vote for a patch, far above any that still gain.
MAX_VOTING_TREES = 128
#: What the rest of a leaf's code can number.
MAX_MASKS = 2**23 - 2

# The layout of a leaf's code, as the kernel reads it.
_MASK_SHIFT = 8
_SEGMENTS_SHIFT = 6
# Patches disagree by a pixel or two, so even a sure edge gets a part of the votes.
_GAIN = 4
# Up to 64 patches cover a pixel, and the votes of this many trees still fit 16 bits.
_TREES_PER_PLANE = 16


class Grid(NamedTuple):
    """The centres of the patches that vote in a window, at corners of pixels."""

    rows: range
    columns: range

    @classmethod
    def covering(cls, window: Window, shape: tuple[int, ...], stride: int) -> "Grid":
        """Take the image's patches that overlap the window or its rim of 1 px."""
        axes = []
        for span, size in zip(window, shape[:2], strict=True):
            first = math.ceil(max(span.start - MASK_RADIUS, 0) / stride) * stride
            last = min(span.stop + MASK_RADIUS, size)
            axes.append(range(first, last + 1, stride))
        return cls(*axes)

    def surroundings(self, radius: int) -> Window:
        """Return the window that holds a square around every centre."""
        rows, columns = (slice(axis[0] - radius, axis[-1] + radius) for axis in self)
        return rows, columns


def leaf_codes(
    masks: NDArray[np.uint16], indices: NDArray[np.int32], weights: NDArray[np.uint8]
) -> NDArray[np.int32]:
    """Pack each leaf's mask index, segment count and weight, or 0 if it has no vote."""
    # Segments 2 and 3 set the high bit of a pixel's number, and only 3 sets both.
    low, high = np.moveaxis(masks.view(np.uint64), 0, -1)
    has_third = np.bitwise_or.reduce(high) != 0
    has_fourth = np.bitwise_or.reduce(low & high) != 0
    last_segment = 1 + has_third + has_fourth
    mask_codes = np.arange(len(masks)) << _MASK_SHIFT | last_segment << _SEGMENTS_SHIFT
    codes = mask_codes.astype(np.int32)[indices] | weights
    codes[weights == 0] = 0
    return codes


def turn_masks(masks: NDArray[np.uint16]) -> NDArray[np.uint16]:
    """Turn stored masks, with a word for each row, into those that `vote` takes."""
    # A mask is 64 bytes, so an aligned one is a single cache line.
    turned = aligned_empty(masks.shape, np.uint16)
    _kernels.turn_masks(np.require(masks, requirements=["C", "A"]), turned)
    return turned


@lru_cache(maxsize=64)
def _coverage(centres: range, start: int, stop: int) -> NDArray[np.float32]:
    """Count the patches over each pixel of a span and its rim."""
    pixels = np.arange(start - 1, stop + 1) - centres.start
    last = np.minimum((pixels + MASK_RADIUS) // centres.step, len(centres) - 1)
    before_first = np.maximum((pixels - MASK_RADIUS) // centres.step, -1)
    return (last - before_first).astype(np.float32)


def vote(
    leaves: NDArray[np.int32],
    n_trees: float,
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
    leaves : ndarray of shape (most trees, n_rows, n_columns)
        Entries of `leaf_codes` for each patch.
    n_trees : float
        The mean number of trees that a patch asked.
    grid : Grid
        Where the patches are.
    masks : ndarray of shape (n_masks, 2, 16)
        Two bit planes that number each leaf's segments, from `turn_masks`.
    guide : ndarray of shape (n_guides, height, width)
        The colours to sharpen by, over all the masks of the grid.
    sharpen : int
        How far borders may move.
    window : tuple of slice
        The pixels wanted.
    out : ndarray
        Receives them.
    """
    # The final blur needs a rim of 1 px around the window.
    covered = grid.surroundings(MASK_RADIUS)
    rows, columns = (
        slice(span.start - 1 - held.start, span.stop + 1 - held.start)
        for span, held in zip(window, covered, strict=True)
    )
    # Dividing by the patches over each pixel keeps the image's border from fading.
    down = _coverage(grid.rows, window[0].start, window[0].stop)
    across = _coverage(grid.columns, window[1].start, window[1].stop)
    # 16 is the sum of the final blur's weights.
    scale = np.float32(1 / (16 * FULL_WEIGHT * n_trees))
    firsts = range(0, len(leaves), _TREES_PER_PLANE)
    _, height, width = guide.shape
    with Buffers() as buffers:
        totals = buffers.borrow((len(firsts), height, row_pitch(width)), np.uint16)
        for first, plane in zip(firsts, totals, strict=True):
            some = leaves[first : first + _TREES_PER_PLANE]
            _kernels.vote(some, grid.rows.step, masks, guide, sharpen, plane)
        _kernels.average(totals[:, rows, columns], scale / down, 1 / across, _GAIN, out)
