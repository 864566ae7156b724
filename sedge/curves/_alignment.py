"""The a contrario tests of straight segments.

Each counts the samples along a segment that agree with it. The number of false alarms
is the binomial chance of so many in white noise, times the number of tests. Both
functions return minus its decimal logarithm, for (n_segments, 2, 2) ends.
"""

import math

import numpy as np
from numpy.typing import NDArray

import sedge.curves._alignment_kernels as _kernels
from sedge.curves._polylines import Flags, Points

# Of random directions, this share lies within 22.5 degrees of a given one.
_ALIGNED_BY_CHANCE = 1 / 8


def significance_in_image(
    planes: NDArray[np.uint8], ends: Points, sigma: float
) -> NDArray[np.float64]:
    """Count the gradients along each segment's normal, in (n_planes, H, W) levels.

    The image is not blurred, since that would make neighbouring directions agree.
    """
    sides = _block_sides(sigma)
    rarity = np.zeros(len(ends))
    n_samples, n_aligned = np.empty((2, len(ends)), np.int64)
    for side in sides:
        _kernels.count_aligned(planes, ends, side, n_samples, n_aligned)
        _kernels.raise_rarity(n_samples, n_aligned, _ALIGNED_BY_CHANCE, rarity)
    # A segment may run from any pixel to any other, and their order says which side is
    # the brighter. Each plane and each size of block is a test of its own.
    n_tests = planes[0].size ** 2 * len(planes) * len(sides)
    return rarity - math.log10(n_tests)


def significance_in_map(is_edge: Flags, ends: Points) -> NDArray[np.float64]:
    """Count the edge pixels under each segment, as a thin line has no gradient."""
    rarity = np.zeros(len(ends))
    n_samples, n_covered = np.empty((2, len(ends)), np.int64)
    _kernels.count_covered(is_edge.view(np.uint8), ends, n_samples, n_covered)
    # A sample is the two pixels between which the segment passes.
    chance = 2 * np.count_nonzero(is_edge) / is_edge.size
    _kernels.raise_rarity(n_samples, n_covered, chance, rarity)
    return rarity - math.log10(is_edge.size**2)


def _block_sides(sigma: float) -> list[int]:
    """List the sides of the blocks whose means give gradients: 1, 2, 4, ... 2 sigma.

    Single pixels give the most samples. Blocks give truer directions on stair steps
    and on blurred or noisy edges, and reach a thin stroke from either of its edges.
    """
    n_doublings = max(1, int(math.log2(2 * sigma)))
    return [2**power for power in range(n_doublings + 1)]
