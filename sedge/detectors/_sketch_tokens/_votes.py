"""Ask a forest of tokens at the points of a grid, and spread its answers to pixels."""

import math
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._forest._descent import MAX_LEAF_VALUE, CompiledTrees
from sedge._imaging._bands import Bands
from sedge._imaging._filters import gaussian_taps
from sedge._imaging._resample import Taps, resample
from sedge._runtime._buffers import Buffers
from sedge._runtime._dispatch import VectorKernels
from sedge._runtime._windows import Footprint, Window, relative, shape_of
from sedge.detectors._sketch_tokens._channels import (
    CHANNEL_REACH,
    MAX_WIDTH,
    PATCH,
    channel_layout,
    compute_channels,
)
from sedge.detectors._sketch_tokens._training import FULL_WEIGHT, TokenLeaves

_kernels = VectorKernels("sedge.detectors._sketch_tokens._token_kernels")

# A leaf's code is its index, above a byte that holds the sum of its weights.
_INDEX_SHIFT = 8
_STRENGTH_BITS = 255
MAX_LEAVES = MAX_LEAF_VALUE >> _INDEX_SHIFT

# A point's place in its 2 x 2 block of the grid is its *phase*.
_N_PHASES = 4
# The Gaussian is cut off at this many sigmas, where it has fallen to 6%.
_TRUNCATE = 2.4


class Answers(NamedTuple):
    """Flat indices of points of a grid, and the codes of the leaves they reached."""

    points: NDArray[np.int64]
    #: Of shape (n_trees, n_points).
    codes: NDArray[np.int32]


class Voting(NamedTuple):
    """The settings that apply at prediction time."""

    n_trees: int
    skip_below: float
    stride: int
    sigma: float

    @property
    def _margin(self) -> int:
        """How far from a pixel the points lie that can change it."""
        return len(_spread(self.stride, self.sigma)) // 2 + self.stride

    @property
    def footprint(self) -> Footprint:
        """What a crop needs."""
        reach = self._margin + PATCH.side // 2 + CHANNEL_REACH
        return Footprint(reach, 2 * self.stride)

    @property
    def max_tile_side(self) -> int:
        """The largest tile whose channels fit the pitch."""
        return MAX_WIDTH - 2 * (self._margin + self.stride)


class TokenForest:
    """Checked fitted state, as the kernels take it."""

    def __init__(
        self,
        nodes: NDArray[np.int32],
        roots: NDArray[np.int32],
        leaves: TokenLeaves,
        n_tokens: int,
        bands: Bands,
    ) -> None:
        self.bands, self.n_tokens = bands, n_tokens
        sizes, tokens, weights = leaves
        starts = np.append(0, sizes.cumsum(dtype=np.int64))
        self._entries = starts, tokens.copy(), weights.copy()
        layout = channel_layout(bands)
        offsets = PATCH.offsets(layout.n_channels, layout.strides)
        codes = np.arange(len(sizes)) << _INDEX_SHIFT | leaf_strengths(sizes, weights)
        self._trees = CompiledTrees(nodes, roots, offsets, codes)

    def detect(
        self,
        image: NDArray[Any],
        tile: Window,
        voting: Voting,
        out: NDArray[np.float32],
        tokens: NDArray[np.intp] | None = None,
    ) -> None:
        """Fill (H, W, C) with the probability of each of ``tokens``, or of any."""
        # 1. Find the points of the grid from which the tile's pixels are interpolated.
        stride = voting.stride
        n_rows, n_columns = ((size - 1) // stride + 1 for size in image.shape[:2])
        rows = _taps(tile[0].start, tile[0].stop, n_rows, stride, voting.sigma)
        columns = _taps(tile[1].start, tile[1].stop, n_columns, stride, voting.sigma)
        wanted = rows.source, columns.source
        # Whether a point is skipped depends on its neighbours.
        grid = Footprint(1, 1).around(wanted, (n_rows, n_columns))

        with Buffers() as buffers:
            # 2. Average the leaves that each point reaches.
            n_maps = 1 if tokens is None else self.n_tokens
            means = buffers.borrow((*shape_of(grid), n_maps), np.float32)
            answers = self._find_leaves(image, grid, voting, buffers)
            self._average(answers, means.reshape(-1, n_maps), tokens is not None)

            # 3. Interpolate and smooth. Rounding may pass 1 by a little.
            means = means[relative(wanted, grid)]
            if tokens is not None:
                means = means.take(tokens, axis=2)
            maps = buffers.borrow(out.shape, np.float32)
            resample(means, rows, columns, maps)
            np.minimum(maps, 1, out=out)

    def _find_leaves(
        self, image: NDArray[Any], grid: Window, voting: Voting, buffers: Buffers
    ) -> list[Answers]:
        """Send the points of a grid down the trees.

        Each phase starts at another quarter of the forest. One tree is evaluated
        everywhere, and the others only where a contour is then likely enough.
        """
        stride, shape = voting.stride, shape_of(grid)
        rows, columns = (
            slice(span.start * stride, (span.stop - 1) * stride + 1) for span in grid
        )
        channels = compute_channels(image, self.bands, (rows, columns), buffers)
        phases = _phases(
            shape, grid[0].start % 2, grid[1].start % 2, stride, channels.strides[0]
        )
        n_trees = len(self._trees.roots)
        n_voting = min(voting.n_trees, n_trees)
        first_trees = np.arange(_N_PHASES) * n_trees // _N_PHASES
        voters = (first_trees[:, None] + np.arange(n_voting)) % n_trees

        answers = []
        strengths = np.empty(shape, np.int32)
        for (points, addresses), trees in zip(phases, voters, strict=True):
            if len(points):
                codes = self._trees.descend(channels, addresses, trees[:1])
                strengths.ravel()[points] = codes[0] & _STRENGTH_BITS
                answers.append(Answers(points, codes))

        # The blur's weights sum to 16.
        is_likely = _blur(strengths).ravel() >= 16 * FULL_WEIGHT * voting.skip_below
        for (points, addresses), trees in zip(phases, voters, strict=True):
            likely = np.flatnonzero(is_likely[points])
            if len(likely) and n_voting > 1:
                codes = self._trees.descend(channels, addresses[likely], trees[1:])
                answers.append(Answers(points[likely], codes))
        return answers

    def _average(
        self, answers: list[Answers], means: NDArray[np.float32], by_token: bool
    ) -> None:
        """Fill a row per point with the probability of each token, or of any."""
        means.fill(0)
        n_votes = np.zeros(len(means), np.float32)
        for points, codes in answers:
            n_votes[points] += len(codes)
            if by_token:
                leaves = codes >> _INDEX_SHIFT
                _kernels.add_tokens(leaves, points, *self._entries, means)
            else:
                strengths = codes & _STRENGTH_BITS
                means[:, 0][points] += strengths.sum(axis=0, dtype=np.int32)
        means /= FULL_WEIGHT * n_votes[:, None]


def leaf_strengths(
    sizes: NDArray[np.uint8], weights: NDArray[np.uint8]
) -> NDArray[np.int64]:
    """Add up each leaf's weights."""
    running = np.append(0, weights.cumsum(dtype=np.int64))
    return np.diff(running[sizes.cumsum(dtype=np.int64)], prepend=0)


def _blur(values: NDArray[np.int32]) -> NDArray[np.int32]:
    """Weigh 3 x 3 neighbours by a triangle, which counts the four phases equally."""
    for _ in range(2):  # down, then across
        padded = np.vstack([values[:1], values, values[-1:]])
        values = (padded[:-2] + padded[2:] + 2 * values).T
    return values


@lru_cache(maxsize=16)
def _phases(
    shape: tuple[int, int], odd_row: int, odd_column: int, stride: int, down: int
) -> list[tuple[NDArray[np.int64], NDArray[np.int64]]]:
    """List a grid's points and their addresses, by their phase in the whole image."""
    phases = []
    for row, column in product(range(2), repeat=2):
        rows = np.arange(row ^ odd_row, shape[0], 2, dtype=np.int64)[:, None]
        columns = np.arange(column ^ odd_column, shape[1], 2)
        points, addresses = rows * shape[1] + columns, stride * (rows * down + columns)
        phases.append((points.ravel(), addresses.ravel()))
    return phases


@lru_cache(maxsize=16)
def _spread(stride: int, sigma: float) -> NDArray[np.float64]:
    """Return a point's weight in the pixels around it: linear, then a Gaussian."""
    radius = round(_TRUNCATE * sigma)
    # With a radius of 0 there is one tap, for which any sigma but 0 will do.
    blur = gaussian_taps(sigma if radius else 1, radius, np.float64)
    linear = 1 - np.abs(np.arange(1 - stride, stride)) / stride
    return np.convolve(linear, blur)


@lru_cache(maxsize=64)
def _taps(start: int, stop: int, n_points: int, stride: int, sigma: float) -> Taps:
    """Say which points of an axis make each pixel. The last point holds beyond it."""
    spread = _spread(stride, sigma)
    # Each pixel takes the points whose spread covers it, and pads the list with zeros.
    leftmost = np.arange(start, stop)[:, None] - len(spread) // 2
    first_point = (leftmost + stride - 1) // stride
    indices = first_point + np.arange(math.ceil(len(spread) / stride))
    weights = np.pad(spread, (0, stride))[indices * stride - leftmost]
    indices = indices.clip(0, n_points - 1)
    source = slice(int(indices[0, 0]), int(indices[-1, -1]) + 1)
    return Taps(
        source, (indices - source.start).astype(np.int32), weights.astype(np.float32)
    )
