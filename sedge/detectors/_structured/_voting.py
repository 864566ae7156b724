"""Which trees vote for which patches, and the settings that decide it."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._checks._parameters import cached_check, check_choice, check_number
from sedge._forest._descent import NO_TREE
from sedge._runtime._windows import Footprint
from sedge.detectors._structured._channels import CHANNEL_REACH, PATCH
from sedge.detectors._structured._votes import MASK_RADIUS, MAX_VOTING_TREES

#: A patch of 16 cells reaches 16 pixels to each side of its centre.
PATCH_RADIUS = PATCH.side
# Patches start on cells of 2 pixels, and each pixel needs a few masks over it.
_STRIDES = (2, 4, 6, 8)
# Bayer's matrix, which repeats over the grid of patches. Cut into 2, 4, 8 or 16 equal
# runs, its numbers put the patches of each group as far apart as they can be.
_DITHER = np.array([[0, 8, 2, 10], [12, 4, 14, 6], [3, 11, 1, 9], [15, 7, 13, 5]])
# The numbers of groups that it divides evenly.
_GROUP_COUNTS = (2, 4, 8, 16)
# Quarters of the same patches. Each meets every row, column and group of four once.
_QUARTERS = np.array([[0, 2, 1, 3], [1, 3, 0, 2], [2, 0, 3, 1], [3, 1, 2, 0]])


class Voting(NamedTuple):
    """The settings that apply at prediction time."""

    #: Trees for each patch. With a fraction, that share of them ask one more.
    n_trees: float
    stride: int
    sharpen: int
    #: Groups of trees, which take turns from patch to patch.
    n_groups: int

    @property
    def footprint(self) -> Footprint:
        """What a crop needs. The simplest patterns repeat every two patches."""
        is_short = self.n_groups <= 4 and self.n_trees % 1 == 0
        period = self.stride * (2 if is_short else len(_DITHER))
        return Footprint(MASK_RADIUS + PATCH_RADIUS + CHANNEL_REACH, period)


@cached_check
def check_voting(
    sharpen: Any,
    n_trees: Any,
    stride: Any,
    enlarged_stride: Any,
    n_groups: Any,
    n_fitted: int,
) -> Voting:
    """Check those parameters of `StructuredEdgeDetector`, for so many fitted trees."""
    # A border that moved by a mask's radius could be anywhere in it.
    sharpen = check_number(
        sharpen, "sharpen", integer=True, at_least=0, at_most=MASK_RADIUS
    )
    n_trees = check_number(
        n_trees, "n_trees_eval", at_least=1, at_most=MAX_VOTING_TREES
    )
    stride = check_number(stride, "stride", integer=True)
    check_choice(stride, "stride", _STRIDES)
    check_choice(enlarged_stride, "enlarged_stride", _STRIDES)
    if n_trees % 0.25:
        raise ValueError(f"n_trees_eval must be a multiple of 1/4, got {n_trees}.")
    if stride > 4:  # Too few patches cover a pixel for a fraction to even out.
        n_trees = math.ceil(n_trees)
    if check_choice(n_groups, "n_tree_groups", ("auto", *_GROUP_COUNTS)) == "auto":
        n_groups = count_groups(n_fitted, math.ceil(n_trees))
    return Voting(n_trees, stride, sharpen, int(n_groups))


def interleave_trees(
    first: NDArray[np.int32], second: NDArray[np.int32]
) -> NDArray[np.int32]:
    """Merge two orders of trees, so that any run draws on both in proportion."""
    # Spread each order evenly over the interval from 0 to 1.
    places = [(np.arange(len(trees)) + 0.5) / len(trees) for trees in (first, second)]
    merged = np.concatenate(places).argsort(kind="stable")
    return np.concatenate([first, second])[merged]


def count_groups(n_trees: int, n_voting: int) -> int:
    """Return the most groups of ``n_voting`` that share no tree, or else two."""
    return max((n for n in _GROUP_COUNTS if n * n_voting <= n_trees), default=2)


def choose_voters(
    voting: Voting, n_fitted: int, top: int, left: int
) -> NDArray[np.intp]:
    """List the trees of 4 x 4 patches, of which the first is centred on that pixel."""
    stride, period = voting.stride, len(_DITHER)
    return _choose_voters(
        voting, n_fitted, top // stride % period, left // stride % period
    )


@lru_cache(maxsize=64)
def _choose_voters(
    voting: Voting, n_fitted: int, row: int, column: int
) -> NDArray[np.intp]:
    """List the trees of 4 x 4 patches, from that row and column of `_DITHER` on."""
    n_trees = min(math.ceil(voting.n_trees), n_fitted)
    turns, quarters = np.roll([_DITHER, _QUARTERS], (-row, -column), axis=(1, 2))
    groups = turns * voting.n_groups // turns.size
    voters = (n_trees * groups[..., None] + np.arange(n_trees)) % n_fitted
    # For each quarter of a tree less, one patch in four goes without its first or last.
    for quarter in range(round(4 * (n_trees - voting.n_trees))):
        voters[quarters == quarter, -(quarter % 2)] = NO_TREE
    return voters
