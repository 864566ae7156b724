"""Run a fitted forest of Structured Edges over a window of an image."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._checks._types import EdgeMap
from sedge._forest._descent import NO_TREE, CompiledTrees
from sedge._imaging._bands import Bands
from sedge._runtime._buffers import Buffers
from sedge._runtime._windows import Footprint, Window, relative, split
from sedge.detectors._structured._channels import (
    CHANNEL_REACH,
    PATCH,
    PITCH,
    channel_layout,
    compute_channels,
)
from sedge.detectors._structured._votes import (
    MASK_RADIUS,
    MASK_SIDE,
    Grid,
    leaf_codes,
    turn_masks,
    vote,
)

# What is left of the pitch, in pixels, after the patches that overlap a tile's sides.
_MAX_TILE_SIDE = 2 * (PITCH - PATCH.side) - MASK_SIDE
# A patch of 16 cells reaches 16 pixels to each side of its centre.
_PATCH_RADIUS = PATCH.side
# Bayer's matrix, which repeats over the grid of patches. Cut into 2, 4, 8 or 16 equal
# runs, its numbers put the patches of each group as far apart as they can be.
_DITHER = np.array([[0, 8, 2, 10], [12, 4, 14, 6], [3, 11, 1, 9], [15, 7, 13, 5]])
#: The numbers of groups that it divides evenly.
GROUP_COUNTS = (2, 4, 8, 16)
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
        return Footprint(MASK_RADIUS + _PATCH_RADIUS + CHANNEL_REACH, period)


class EdgeForest:
    """Checked fitted state, as the kernels take it.

    The arguments are the attributes of `StructuredEdgeDetector`, with ``roots`` in the
    order in which the trees are called on to vote.
    """

    def __init__(
        self,
        nodes: NDArray[np.int32],
        roots: NDArray[np.int32],
        masks: NDArray[np.uint16],
        leaf_masks: NDArray[np.int32],
        leaf_weights: NDArray[np.uint8],
        bands: Bands,
    ) -> None:
        self.bands = bands
        layout = channel_layout(bands)
        offsets = PATCH.offsets(layout.n_channels, layout.strides)
        codes = leaf_codes(masks, leaf_masks, leaf_weights)
        self._trees = CompiledTrees(nodes, roots, offsets, codes)
        self._masks = turn_masks(masks)

    def detect(
        self, image: NDArray[Any], window: Window, voting: Voting, out: EdgeMap
    ) -> None:
        """Write the edges of ``image[window]`` to ``out``."""
        for tile in split(window, _MAX_TILE_SIDE):
            with Buffers() as buffers:
                tile_out = out[relative(tile, window)]
                self._detect_tile(image, tile, voting, tile_out, buffers)

    def _detect_tile(
        self,
        image: NDArray[Any],
        tile: Window,
        voting: Voting,
        out: EdgeMap,
        buffers: Buffers,
    ) -> None:
        # 1. Compute the channels of every patch whose mask touches the tile.
        grid = Grid.covering(tile, image.shape, voting.stride)
        seen = grid.surroundings(_PATCH_RADIUS)
        channels, guide = compute_channels(
            image, self.bands, seen, buffers, with_guide=voting.sharpen > 0
        )

        # 2. Find their leaves, each in the trees whose turn it is.
        n_fitted, cells = len(self._trees.roots), voting.stride // 2
        row, column = (axis[0] // voting.stride % len(_DITHER) for axis in grid)
        voters = _choose_voters(voting, n_fitted, row, column)
        shape = voters.shape[2], len(grid.rows), len(grid.columns)
        leaves = buffers.borrow(shape, np.int32)
        steps = cells * channels.strides[0], cells
        self._trees.descend_grid(channels, steps, voters, leaves)

        # 3. Sharpen the leaves' masks, and average their edges.
        guide = guide[:, *relative(grid.surroundings(MASK_RADIUS), seen)]
        n_trees = min(voting.n_trees, n_fitted)
        vote(leaves, n_trees, grid, self._masks, guide, voting.sharpen, tile, out)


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
    return max((n for n in GROUP_COUNTS if n * n_voting <= n_trees), default=2)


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
