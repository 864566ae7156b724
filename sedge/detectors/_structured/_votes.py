"""Turn the leaves that a grid of patches reached into an edge map."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._runtime._buffers import Buffers, aligned_empty
from sedge._runtime._dispatch import VectorKernels
from sedge._runtime._windows import Window, relative, shape_of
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
        rows, columns = window
        return cls(
            _centres(rows, shape[0], stride), _centres(columns, shape[1], stride)
        )

    def surroundings(self, radius: int) -> Window:
        """Return the window that holds a square around every centre."""
        rows, columns = self
        return (
            slice(rows[0] - radius, rows[-1] + radius),
            slice(columns[0] - radius, columns[-1] + radius),
        )


def _centres(span: slice, size: int, stride: int) -> range:
    first = max(span.start - MASK_RADIUS, 0)
    last = min(span.stop + MASK_RADIUS, size)
    return range(first + -first % stride, last + 1, stride)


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
def _shares(centres: range, start: int, stop: int, whole: float) -> NDArray[np.float32]:
    """Divide a number among the patches over each pixel of a span and its rim."""
    pixels = np.arange(start - 1, stop + 1) - centres.start
    last = np.minimum((pixels + MASK_RADIUS) // centres.step, len(centres) - 1)
    before_first = np.maximum((pixels - MASK_RADIUS) // centres.step, -1)
    return np.float32(whole) / (last - before_first).astype(np.float32)


def borrow_totals(
    covered: Window, n_trees: int, n_layers: int, buffers: Buffers
) -> NDArray[np.uint16]:
    """Return an array, not yet cleared, for the votes in a window.

    The shape is (n_layers, n_planes, height, a little over the width). Threads can vote
    at once in different layers, and each plane takes the votes of some of the trees.
    """
    height, width = shape_of(covered)
    n_planes = math.ceil(n_trees / _TREES_PER_PLANE)
    return buffers.borrow((n_layers, n_planes, height, row_pitch(width)), np.uint16)


def vote(
    leaves: NDArray[np.int32],
    stride: int,
    masks: NDArray[np.uint16],
    guide: NDArray[np.int16],
    sharpen: int,
    totals: NDArray[np.uint16],
) -> None:
    """Add up the edges of the leaves' masks, sharpened.

    Parameters
    ----------
    leaves : ndarray of shape (most trees, n_rows, n_columns)
        Entries of `leaf_codes` for each patch.
    stride : int
        The pixels between patches.
    masks : ndarray of shape (n_masks, 2, 16)
        Two bit planes that number each leaf's segments, from `turn_masks`.
    guide : ndarray of shape (n_guides, height, width)
        The colours to sharpen by, from the corner of the first mask.
    sharpen : int
        How far borders may move.
    totals : ndarray of shape (n_planes, height, width)
        A layer of `borrow_totals`, from the same corner.
    """
    for plane, first in enumerate(range(0, len(leaves), _TREES_PER_PLANE)):
        some = leaves[first : first + _TREES_PER_PLANE]
        _kernels.vote(some, stride, masks, guide, sharpen, totals[plane])


def average_votes(
    totals: NDArray[np.uint16],
    covered: Window,
    n_trees: float,
    grid: Grid,
    window: Window,
    out: NDArray[np.float32],
) -> None:
    """Turn totals, from ``n_trees`` a patch on average, into a window's map."""
    # The final blur needs a rim of 1 px around the window.
    rows, columns = relative(window, covered)
    planes = totals.reshape(-1, *totals.shape[2:])
    planes = planes[:, rows.start - 1 : rows.stop + 1, columns.start - 1 :]
    # Dividing by the patches over each pixel keeps the image's border from fading. 16
    # is the sum of the final blur's weights.
    scale = 1 / (16 * FULL_WEIGHT * n_trees)
    down = _shares(grid.rows, window[0].start, window[0].stop, scale)
    across = _shares(grid.columns, window[1].start, window[1].stop, 1)
    _kernels.average(planes, down, across, _GAIN, out)
