"""Run a fitted forest of Structured Edges over a window of an image."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._checks._types import EdgeMap
from sedge._forest._descent import CompiledTrees
from sedge._imaging._bands import Bands
from sedge._runtime._buffers import Buffers, aligned_empty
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
    vote,
)

# What is left of the pitch, in pixels, after the patches that overlap a tile's sides.
_MAX_TILE_SIDE = 2 * (PITCH - PATCH.side) - MASK_SIDE
# A patch of 16 cells reaches 16 pixels to each side of its centre.
_PATCH_RADIUS = PATCH.side


class Voting(NamedTuple):
    """The settings that apply at prediction time."""

    n_trees: int
    stride: int
    sharpen: int

    @property
    def footprint(self) -> Footprint:
        """What a crop needs. The chessboard of trees repeats every two patches."""
        return Footprint(MASK_RADIUS + _PATCH_RADIUS + CHANNEL_REACH, 2 * self.stride)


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
        # A mask is 64 bytes, so an aligned one is a single cache line.
        self._masks = aligned_empty(masks.shape, np.uint16)
        self._masks[...] = masks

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

        # 2. Find their leaves. Two groups of trees alternate like a chessboard.
        cells_per_step = voting.stride // 2
        addresses, slots = _chessboard(
            n_rows=len(grid.rows),
            n_columns=len(grid.columns),
            first_colour=(grid.rows[0] + grid.columns[0]) // voting.stride % 2,
            down=cells_per_step * channels.strides[0],
            across=cells_per_step,
        )
        n_trees = len(self._trees.roots)
        n_voting = min(voting.n_trees, n_trees)
        leaves = buffers.borrow((2, n_voting, addresses.shape[1]), np.int32)
        for colour in range(2):
            voters = (colour * n_voting + np.arange(n_voting)) % n_trees
            self._trees.descend(channels, addresses[colour], voters, leaves[colour])

        # 3. Sharpen the leaves' masks, and average their edges.
        guide = guide[:, *relative(grid.surroundings(MASK_RADIUS), seen)]
        vote(leaves, slots, grid, self._masks, guide, voting.sharpen, tile, out)


def interleave_trees(
    first: NDArray[np.int32], second: NDArray[np.int32]
) -> NDArray[np.int32]:
    """Merge two orders of trees, so that any run draws on both in proportion."""
    # Spread each order evenly over the interval from 0 to 1.
    places = [(np.arange(len(trees)) + 0.5) / len(trees) for trees in (first, second)]
    merged = np.concatenate(places).argsort(kind="stable")
    return np.concatenate([first, second])[merged]


@lru_cache(maxsize=32)
def _chessboard(
    n_rows: int, n_columns: int, first_colour: int, down: int, across: int
) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """List the addresses of a grid's patches by colour, and each patch's slot.

    Returns
    -------
    addresses : ndarray of shape (2, n)
        Places that hold no patch have address 0, whose leaves are never read.
    slots : ndarray of shape (n_columns, n_rows)
        Twice each patch's index in ``addresses``, plus its colour.
    """
    rows, columns = np.ogrid[:n_rows, :n_columns]
    # With an odd number of slots in a row, colours alternate along the flattened grid.
    slots_per_row = n_columns | 1
    slots = first_colour + rows * slots_per_row + columns
    n_per_colour = slots.max() // 2 + 1
    addresses = np.zeros((n_per_colour, 2), np.int64)
    addresses.ravel()[slots] = rows * down + columns * across
    return addresses.T.copy(), slots.T.astype(np.int32, order="C")
