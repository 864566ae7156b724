"""Ask a forest of tokens at the points of a grid, and spread its answers to pixels."""

from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._forest._descent import MAX_LEAF_VALUE, CompiledTrees
from sedge._imaging._bands import Bands
from sedge._imaging._resample import Taps, resample
from sedge._runtime._dispatch import VectorKernels
from sedge._runtime._windows import Footprint, Window, relative, scratch, shape_of
from sedge.detectors._sketch_tokens._channels import (
    CHANNEL_REACH,
    MAX_WIDTH,
    PATCH,
    channel_strides,
    compute_channels,
    count_channels,
)
from sedge.detectors._sketch_tokens._training import FULL_WEIGHT

_kernels = VectorKernels("sedge.detectors._sketch_tokens._token_kernels")

# A leaf's code is its index, above a byte that holds the sum of its weights.
MAX_LEAVES = MAX_LEAF_VALUE >> 8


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
        sizes: NDArray[np.uint8],
        tokens: NDArray[np.uint8],
        weights: NDArray[np.uint8],
        n_tokens: int,
        bands: Bands,
    ) -> None:
        self.bands, self.n_tokens = bands, n_tokens
        starts = np.append(0, sizes.cumsum(dtype=np.int64))
        self._entries = starts, tokens.copy(), weights.copy()
        n_channels = count_channels(bands)
        offsets = PATCH.offsets(n_channels, channel_strides(n_channels))
        codes = np.arange(len(sizes)) << 8 | leaf_strengths(sizes, weights)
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
        stride = voting.stride
        n_points = [(size - 1) // stride + 1 for size in image.shape[:2]]
        rows, columns = (
            _taps(span.start, span.stop, n, stride, voting.sigma)
            for span, n in zip(tile, n_points, strict=True)
        )
        wanted = rows.source, columns.source
        # Whether a point is skipped depends on its neighbours.
        around = Footprint(1, 1)
        grid = (
            around.context(wanted[0], n_points[0]),
            around.context(wanted[1], n_points[1]),
        )

        n_maps = 1 if tokens is None else self.n_tokens
        totals = scratch("token totals", (*shape_of(grid), n_maps), np.float32)
        totals.fill(0)
        by_point = totals.reshape(-1, n_maps)
        n_votes = np.zeros(len(by_point), np.float32)
        for points, codes in self._consult(image, grid, voting):
            n_votes[points] += len(codes)
            if tokens is None:
                by_point[:, 0][points] += (codes & 255).sum(axis=0, dtype=np.int32)
            else:
                _kernels.add_tokens(codes >> 8, points, *self._entries, by_point)
        by_point /= FULL_WEIGHT * n_votes[:, None]

        means = totals[relative(wanted, grid)]
        spread = scratch("token maps", out.shape, np.float32)
        resample(
            means if tokens is None else means.take(tokens, 2), rows, columns, spread
        )
        np.minimum(spread, 1, out=out)

    def _consult(
        self, image: NDArray[Any], grid: Window, voting: Voting
    ) -> list[tuple[NDArray[np.int64], NDArray[np.int32]]]:
        """Return sets of points of the grid, with the leaves that trees gave them.

        The four points of each 2 x 2 block ask different trees: one each at first,
        and the others only where those found a contour likely enough.
        """
        stride, shape = voting.stride, shape_of(grid)
        rows, columns = (
            slice(span.start * stride, (span.stop - 1) * stride + 1) for span in grid
        )
        channels = compute_channels(image, self.bands, (rows, columns))
        phases = _phases(
            shape, grid[0].start % 2, grid[1].start % 2, stride, channels.strides[0]
        )
        n_trees = len(self._trees.roots)
        n_voting = min(voting.n_trees, n_trees)
        orders = (np.arange(4)[:, None] * n_trees // 4 + np.arange(n_voting)) % n_trees

        answers = []
        first = np.empty(shape, np.int32)
        for (points, addresses), order in zip(phases, orders, strict=True):
            if len(points):
                codes = self._trees.descend(channels, addresses, order[:1])
                first.ravel()[points] = codes[0] & 255
                answers.append((points, codes))
        is_open = _blur(first).ravel() >= 16 * FULL_WEIGHT * voting.skip_below
        for (points, addresses), order in zip(phases, orders, strict=True):
            asked = np.flatnonzero(is_open[points])
            if len(asked) and n_voting > 1:
                codes = self._trees.descend(channels, addresses[asked], order[1:])
                answers.append((points[asked], codes))
        return answers


def leaf_strengths(
    sizes: NDArray[np.uint8], weights: NDArray[np.uint8]
) -> NDArray[np.int64]:
    """Add up each leaf's weights."""
    running = np.append(0, weights.cumsum(dtype=np.int64))
    return np.diff(running[sizes.cumsum(dtype=np.int64)], prepend=0)


def _blur(values: NDArray[np.int32]) -> NDArray[np.int32]:
    """Weigh 3 x 3 neighbours by a triangle, which counts the four phases equally."""
    for _ in range(2):
        padded = np.vstack([values[:1], values, values[-1:]])
        values = (padded[:-2] + padded[2:] + 2 * values).T
    return values


@lru_cache(maxsize=16)
def _phases(
    shape: tuple[int, int], odd_row: int, odd_column: int, stride: int, down: int
) -> list[tuple[NDArray[np.int64], NDArray[np.int64]]]:
    """List a grid's points and their addresses, by their place in 2 x 2 blocks."""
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
    radius = round(2.4 * sigma)
    blur = np.exp(-0.5 * (np.arange(-radius, radius + 1) / max(sigma, 0.1)) ** 2)
    linear = 1 - np.abs(np.arange(1 - stride, stride)) / stride
    return np.convolve(linear, blur / blur.sum())


@lru_cache(maxsize=64)
def _taps(start: int, stop: int, n_points: int, stride: int, sigma: float) -> Taps:
    """Say which points of an axis make each pixel. The last point holds beyond it."""
    spread = _spread(stride, sigma)
    first = np.arange(start, stop)[:, None] - len(spread) // 2
    indices = -(-first // stride) + np.arange(-(-len(spread) // stride))
    weights = np.pad(spread, (0, stride))[indices * stride - first]
    indices = indices.clip(0, n_points - 1)
    source = slice(int(indices[0, 0]), int(indices[-1, -1]) + 1)
    return Taps(
        source, (indices - source.start).astype(np.int32), weights.astype(np.float32)
    )
