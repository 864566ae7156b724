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
    MAX_TURNS,
    Ballots,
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
# runs, its numbers put the patches of each turn as far apart as they can be.
_DITHER = np.array([[0, 8, 2, 10], [12, 4, 14, 6], [3, 11, 1, 9], [15, 7, 13, 5]])
#: The numbers of groups that it divides evenly.
GROUP_COUNTS = (2, 4, 8, MAX_TURNS)


class Voting(NamedTuple):
    """The settings that apply at prediction time."""

    #: Trees for each patch. With a half, the last one is asked by half of the patches.
    n_trees: float
    stride: int
    sharpen: int
    #: Groups of trees, which take turns from patch to patch.
    n_groups: int

    @property
    def n_turns(self) -> int:
        """The kinds of patch. Half a tree doubles them: one with it, one without."""
        return min(2 * self.n_groups, MAX_TURNS) if self.n_trees % 1 else self.n_groups

    @property
    def footprint(self) -> Footprint:
        """What a crop needs. Up to four turns repeat every two patches."""
        period = self.stride * (2 if self.n_turns <= 4 else len(_DITHER))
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
        cells_per_step = voting.stride // 2
        addresses, slots = _assign_turns(
            voting.n_turns,
            rows=_in_pattern(grid.rows),
            columns=_in_pattern(grid.columns),
            down=cells_per_step * channels.strides[0],
            across=cells_per_step,
        )
        voters = _choose_voters(voting, len(self._trees.roots))
        leaves = buffers.borrow((*voters.shape, addresses.shape[1]), np.int32)
        self._trees.descend_in_turns(channels, addresses, voters, leaves)

        # 3. Sharpen the leaves' masks, and average their edges.
        guide = guide[:, *relative(grid.surroundings(MASK_RADIUS), seen)]
        ballots = Ballots(leaves, slots, min(voting.n_trees, voters.shape[1]))
        vote(ballots, grid, self._masks, guide, voting.sharpen, tile, out)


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


@lru_cache(maxsize=16)
def _choose_voters(voting: Voting, n_fitted: int) -> NDArray[np.intp]:
    """List the trees of each turn, as (n_turns, n_trees)."""
    n_trees = min(math.ceil(voting.n_trees), n_fitted)
    groups = np.arange(voting.n_turns) * voting.n_groups // voting.n_turns
    voters = (n_trees * groups[:, None] + np.arange(n_trees)) % n_fitted
    if voting.n_trees < n_trees:
        voters[1::2, -1] = NO_TREE
    return voters


def _in_pattern(centres: range) -> range:
    """Give patches along an axis their numbers, from within the first `_DITHER`."""
    first = centres.start // centres.step % len(_DITHER)
    return range(first, first + len(centres))


@lru_cache(maxsize=32)
def _assign_turns(
    n_turns: int, rows: range, columns: range, down: int, across: int
) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """List the addresses of a grid's patches by turn, and each patch's slot.

    Returns
    -------
    addresses : ndarray of shape (n_turns, n)
        Places that hold no patch have address 0, whose leaves are never read.
    slots : ndarray of shape (n_columns, n_rows)
        `MAX_TURNS` times each patch's index in ``addresses``, plus its turn.
    """
    pattern = _DITHER * n_turns // _DITHER.size
    turns = pattern.take(rows, 0, mode="wrap").take(columns, 1, mode="wrap")
    corners = np.add.outer(
        np.arange(len(rows)) * down, np.arange(len(columns)) * across
    )
    members = [np.flatnonzero(turns == turn) for turn in range(n_turns)]
    addresses = np.zeros((n_turns, max(map(len, members))), np.int64)
    slots = np.empty(turns.shape, np.int32)
    for turn, patches in enumerate(members):
        addresses[turn, : len(patches)] = corners.take(patches)
        slots.put(patches, MAX_TURNS * np.arange(len(patches)) + turn)
    return addresses, slots.T.copy()
