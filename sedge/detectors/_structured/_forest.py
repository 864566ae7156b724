"""Run a fitted forest of Structured Edges over a window of an image."""

import math
import operator
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._checks._types import EdgeMap
from sedge._forest._descent import CompiledTrees
from sedge._imaging._bands import Bands
from sedge._runtime._buffers import Buffers
from sedge._runtime._parallel import SharedStep, map_threads
from sedge._runtime._windows import Window, relative, split
from sedge.detectors._structured._channels import (
    PATCH,
    PITCH,
    borrow_channels,
    channel_layout,
    fill_channels,
)
from sedge.detectors._structured._strips import divide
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
from sedge.detectors._structured._voting import PATCH_RADIUS, Voting, choose_voters

# What is left of the pitch, in pixels, after the patches that overlap a tile's sides.
_MAX_TILE_SIDE = 2 * (PITCH - PATCH.side) - MASK_SIDE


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
        if max(out.shape) <= _MAX_TILE_SIDE:
            with Buffers() as buffers:
                _Election(self, image, window, voting, n_threads, buffers).hold(out)
            return
        for tile in split(window, _MAX_TILE_SIDE):
            self.detect(image, tile, voting, out[relative(tile, window)], n_threads)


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
        rows, columns = tile
        self._grid, self._seen = _lay_grid(
            rows.start,
            rows.stop,
            columns.start,
            columns.stop,
            image.shape,
            voting.stride,
        )
        self._channels, self._guide = borrow_channels(
            forest.bands, self._seen, buffers, with_guide=voting.sharpen > 0
        )
        self._n_trees = min(voting.n_trees, len(forest.trees.roots))
        self._totals = borrow_totals(
            self._seen, math.ceil(self._n_trees), min(n_threads, 2), buffers
        )

    def hold(self, out: EdgeMap) -> None:
        """Write the tile's map."""
        if self._n_threads > 1:
            self._share_out(out)
            return
        self._prepare(slice(0, len(self._channels)))
        self._vote(slice(0, len(self._grid.rows)), 0)
        self._average(self._tile[0], out)

    def _share_out(self, out: EdgeMap) -> None:
        """Give each thread a part of the channels, and then strips as it falls free."""
        centres, pixels = self._grid.rows, self._tile[0]
        parts, strips = divide(len(centres), centres.step, self._n_threads)
        preparations = [SharedStep(partial(self._prepare, part)) for part in parts]

        def vote_when_ready(index: int) -> None:
            if index < len(parts):  # Its own first, since others may be under way.
                preparations[index]()
            rows, layer, needed = strips[index]
            for part in needed:
                preparations[part]()
            self._vote(rows, layer)

        def average(start: int, stop: int) -> None:
            rows = slice(start - pixels.start, stop - pixels.start)
            self._average(slice(start, stop), out[rows])

        def average_after(first: SharedStep, start: int, stop: int) -> None:
            first()
            average(start, stop)

        # Threads that run out of strips average the rows that only the first and the
        # last long strip reach. The final blur adds a pixel to a mask's reach.
        votes = [SharedStep(partial(vote_when_ready, k)) for k in range(len(strips))]
        last = len(parts) - 1
        upper = centres.start + centres.step * strips[0].rows.stop - MASK_RADIUS - 1
        lower = centres[strips[last].rows.start] - centres.step + MASK_RADIUS + 1
        upper = min(max(upper, pixels.start), pixels.stop)
        lower = min(max(lower, upper), pixels.stop) if last else pixels.stop
        fillers = [
            partial(average_after, votes[0], pixels.start, upper),
            partial(average_after, votes[last], lower, pixels.stop),
        ]
        tasks: list[Callable[[], None]] = [*votes, *fillers]
        map_threads(operator.call, tasks, self._n_threads)
        average(upper, lower)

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
            n_fitted = len(forest.trees.roots)
            voters = choose_voters(voting, n_fitted, centres[0], columns[0])
            shape = voters.shape[2], len(centres), len(columns)
            leaves = buffers.borrow(shape, np.int32)
            steps = stride // 2 * self._channels.strides[0], stride // 2
            forest.trees.descend_grid(self._channels[top // 2 :], steps, voters, leaves)

            # 2. Sharpen the leaves' masks, and add up their edges.
            rim = PATCH_RADIUS - MASK_RADIUS
            guide = self._guide[:, top + rim :, rim:-rim]
            totals = self._totals[layer, :, top + rim :, rim:]
            vote(leaves, stride, forest.masks, guide, voting.sharpen, totals)

    def _average(self, rows: slice, out: EdgeMap) -> None:
        """Write some rows of the image's map, for which all votes are in."""
        if len(out):
            window = rows, self._tile[1]
            average_votes(
                self._totals, self._seen, self._n_trees, self._grid, window, out
            )


@lru_cache(maxsize=64)
def _lay_grid(
    top: int, bottom: int, left: int, right: int, shape: tuple[int, ...], stride: int
) -> tuple[Grid, Window]:
    """Return the patches that vote in a tile, and the window that they see."""
    grid = Grid.covering((slice(top, bottom), slice(left, right)), shape, stride)
    return grid, grid.surroundings(PATCH_RADIUS)
