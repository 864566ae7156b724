"""Run a fitted forest of Structured Edges over a window of an image."""

import math
import operator
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._checks._types import EdgeMap
from sedge._forest._descent import NO_TREE, CompiledTrees
from sedge._imaging._bands import Bands
from sedge._runtime._buffers import Buffers
from sedge._runtime._parallel import SharedStep, map_threads
from sedge._runtime._windows import Footprint, Window, even_spans, relative, split
from sedge.detectors._structured._channels import (
    CHANNEL_REACH,
    PATCH,
    PITCH,
    borrow_channels,
    channel_layout,
    fill_channels,
)
from sedge.detectors._structured._votes import (
    MASK_RADIUS,
    MASK_SIDE,
    Grid,
    average_votes,
    borrow_totals,
    leaf_codes,
    turn_masks,
    vote,
)

# What is left of the pitch, in pixels, after the patches that overlap a tile's sides.
_MAX_TILE_SIDE = 2 * (PITCH - PATCH.side) - MASK_SIDE
# A patch of 16 cells reaches 16 pixels to each side of its centre.
_PATCH_RADIUS = PATCH.side
# A strip of so many rows of patches keeps the masks of its two neighbours apart.
_MIN_STRIP_ROWS = MASK_SIDE // 2
_SHARE_IN_LONG_STRIPS = 0.8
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
        self.trees = CompiledTrees(nodes, roots, offsets, codes)
        self.masks = turn_masks(masks)

    def detect(
        self,
        image: NDArray[Any],
        window: Window,
        voting: Voting,
        out: EdgeMap,
        n_threads: int = 1,
    ) -> None:
        """Write the edges of ``image[window]`` to ``out``. Threads share each tile."""
        for tile in split(window, _MAX_TILE_SIDE):
            with Buffers() as buffers:
                election = _Election(self, image, tile, voting, n_threads, buffers)
                election.hold(out[relative(tile, window)])


class _Election:
    """The votes of the patches that touch a tile, in strips that threads can share.

    Tiles of their own would make each thread compute the channels of a wide margin, and
    leave one idle while the other has the busier half of the image.
    """

    def __init__(
        self,
        forest: EdgeForest,
        image: NDArray[Any],
        tile: Window,
        voting: Voting,
        n_threads: int,
        buffers: Buffers,
    ) -> None:
        self._forest, self._image, self._tile = forest, image, tile
        self._voting, self._n_threads = voting, n_threads
        self._grid = Grid.covering(tile, image.shape, voting.stride)
        self._seen = self._grid.surroundings(_PATCH_RADIUS)
        self._channels, self._guide = borrow_channels(
            forest.bands, self._seen, buffers, with_guide=voting.sharpen > 0
        )
        self._n_trees = min(voting.n_trees, len(forest.trees.roots))
        self._totals = borrow_totals(
            self._seen, math.ceil(self._n_trees), min(n_threads, 2), buffers
        )

    def hold(self, out: EdgeMap) -> None:
        """Write the tile's map."""
        cells, rows = slice(0, len(self._channels)), slice(0, len(self._grid.rows))
        if self._n_threads == 1:
            self._prepare(cells)
            self._vote(rows, 0)
        else:
            self._share_out(cells, rows)
        average_votes(
            self._totals, self._seen, self._n_trees, self._grid, self._tile, out
        )

    def _share_out(self, cells: slice, rows: slice) -> None:
        """Give each thread a part of the channels, and then strips as it falls free."""
        parts = even_spans(cells, self._n_threads)
        steps = [SharedStep(partial(self._prepare, part)) for part in parts]
        step = self._voting.stride // 2

        def vote_when_ready(index: int, rows: slice) -> None:
            first, last = step * rows.start, step * (rows.stop - 1) + PATCH.side
            for part, prepare in zip(parts, steps, strict=True):
                if part.start < last and first < part.stop:
                    prepare()
            self._vote(rows, index % 2)  # since neighbours' masks overlap

        strips = enumerate(_strips(rows.stop, self._n_threads))
        votes = [partial(vote_when_ready, *strip) for strip in strips]
        map_threads(operator.call, [*steps, *votes], self._n_threads)

    def _prepare(self, cells: slice) -> None:
        """Fill some rows of the channels and the guide, and clear their totals."""
        top, pixels = self._seen[0].start, slice(2 * cells.start, 2 * cells.stop)
        window = slice(top + pixels.start, top + pixels.stop), self._seen[1]
        channels, guide = self._channels[cells], self._guide[:, pixels]
        fill_channels(self._image, self._forest.bands, window, channels, guide)
        self._totals[:, :, pixels].view(np.uint8).fill(0)  # as fast as memset

    def _vote(self, rows: slice, layer: int) -> None:
        """Add the votes of some rows of patches to a layer of the totals."""
        forest, voting, stride = self._forest, self._voting, self._voting.stride
        centres, columns = self._grid.rows[rows], self._grid.columns
        top = stride * rows.start
        with Buffers() as buffers:
            # 1. Find their leaves, each in the trees whose turn it is.
            row, column = (at[0] // stride % len(_DITHER) for at in (centres, columns))
            voters = _choose_voters(voting, len(forest.trees.roots), row, column)
            shape = voters.shape[2], len(centres), len(columns)
            leaves = buffers.borrow(shape, np.int32)
            steps = stride // 2 * self._channels.strides[0], stride // 2
            forest.trees.descend_grid(self._channels[top // 2 :], steps, voters, leaves)

            # 2. Sharpen the leaves' masks, and add up their edges.
            rim = _PATCH_RADIUS - MASK_RADIUS
            guide = self._guide[:, top + rim :, rim:-rim]
            totals = self._totals[layer, :, top + rim :, rim:]
            vote(leaves, stride, forest.masks, guide, voting.sharpen, totals)


def _strips(n_rows: int, n_threads: int) -> list[slice]:
    """Cut rows into a long strip for each thread, and then some short ones.

    The short ones let the threads end together. More would cost more than they save.
    """
    middle = round(_SHARE_IN_LONG_STRIPS * n_rows)
    strips = []
    for part in slice(0, middle), slice(middle, n_rows):
        most = (part.stop - part.start) // _MIN_STRIP_ROWS
        strips += even_spans(part, max(min(n_threads, most), 1))
    return strips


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
