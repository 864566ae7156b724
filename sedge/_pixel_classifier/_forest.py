"""Run a fitted pixel classifier over the tiles of an image."""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._forest._descent import CompiledTrees
from sedge._pixel_classifier._channels import (
    FEATURE_REACH,
    MARGIN,
    ChannelSet,
    compute_channels,
)
from sedge._pixel_classifier._features import feature_offsets
from sedge._pixel_classifier._training import ClassLeaves
from sedge._runtime._buffers import Buffers
from sedge._runtime._dispatch import VectorKernels
from sedge._runtime._parallel import count_threads, map_threads
from sedge._runtime._windows import Window, relative, shape_of, split, whole

_kernels = VectorKernels("sedge._pixel_classifier._vote_kernels")

#: Odd, so that a patch has a centre, and no longer than a row in the kernel.
PATCH_SIZES = (1, 3, 5, 7)
_KERNEL_ROW = 8

# What a tile's channels and votes may take: less than the buffers that a thread keeps.
_TILE_BYTES = 56 * 2**20
# Tiles are no wider than the channels' pitch allows, and no lower than their margins.
_MAX_TILE_SIDE = 600
_MIN_TILE_SIDE = 2 * MARGIN


def choose_grid(patch_size: int) -> tuple[int, int]:
    """Return the pixels between patches, and between those that ask the same trees."""
    stride = 1 if patch_size < 5 else 2
    return stride, patch_size // stride * stride


def vote_weights(patch_size: int) -> NDArray[np.uint16]:
    """Weigh the places of a patch so that each phase has an equal say in each pixel."""
    _, period = choose_grid(patch_size)
    taps = np.convolve(np.ones(period), np.ones(patch_size - period + 1))
    return np.outer(taps, taps).astype(np.uint16)


class ClassForest:
    """Checked fitted state, as the kernels take it.

    Patches are centred on a grid, which is divided into blocks about a patch wide. A
    point's place in its block is its *phase*, and each phase goes down its own part of
    the trees. Since patches overlap, every pixel still hears from all trees.
    """

    def __init__(
        self,
        nodes: NDArray[np.int32],
        roots: NDArray[np.int32],
        leaves: ClassLeaves,
        n_classes: int,
        channel_set: ChannelSet,
    ) -> None:
        self.channel_set, self._n_classes = channel_set, n_classes
        self._strides = channel_set.layout.strides
        offsets = feature_offsets(channel_set.kinds, self._strides)
        self._trees = CompiledTrees(nodes, roots, offsets, np.arange(len(leaves.sizes)))

        side = leaves.patches.shape[1]
        self._radius = side // 2
        votes = np.zeros((len(leaves.patches), side, _KERNEL_ROW), np.uint16)
        votes[..., :side] = leaves.patches * vote_weights(side)
        starts = np.append(0, leaves.sizes.cumsum(dtype=np.int64))
        self._entries = starts, leaves.classes.copy(), votes

        stride, self._period = choose_grid(side)
        phases = list(product(range(0, self._period, stride), repeat=2))
        trees = np.arange(len(roots))
        # With fewer trees than phases, some phases share one.
        self._voters = {
            phase: trees[index % len(trees) :: len(phases)]
            for index, phase in enumerate(phases)
        }

    def classify(
        self, image: NDArray[Any], classes: NDArray[Any], n_jobs: int | None
    ) -> NDArray[Any]:
        """Give each pixel the entry of ``classes`` that has the most votes."""
        labels = np.empty(image.shape[:2], classes.dtype)

        def fill(tile: Window) -> None:
            with Buffers() as buffers:
                winners = buffers.borrow(shape_of(tile), np.uint8)
                _kernels.find_winners(self._count_votes(image, tile, buffers), winners)
                labels[tile] = classes.take(winners)

        map_threads(fill, self._tiles(image.shape, n_jobs), n_jobs)
        return labels

    def probabilities(
        self, image: NDArray[Any], n_jobs: int | None
    ) -> NDArray[np.float32]:
        """Return each class's share of each pixel's votes, as (H, W, n_classes)."""
        shares = np.empty((*image.shape[:2], self._n_classes), np.float32)

        def fill(tile: Window) -> None:
            with Buffers() as buffers:
                totals = self._count_votes(image, tile, buffers)
                _kernels.find_shares(totals, shares[tile])

        map_threads(fill, self._tiles(image.shape, n_jobs), n_jobs)
        return shares

    def _tiles(self, shape: tuple[int, ...], n_jobs: int | None) -> list[Window]:
        """Cut an image into tiles, and those into strips that fit `_TILE_BYTES`."""
        vote_bytes = 4 * self._n_classes * _MAX_TILE_SIDE
        n_rows = (_TILE_BYTES - 2 * MARGIN * self._strides.row) // (
            self._strides.row + vote_bytes
        )
        n_rows = max(n_rows, _MIN_TILE_SIDE)
        strips = []
        for rows, columns in split(whole(shape), _MAX_TILE_SIDE, count_threads(n_jobs)):
            one_column = rows, slice(0, 1)
            strips += [(part, columns) for part, _ in split(one_column, n_rows)]
        return strips

    def _count_votes(
        self, image: NDArray[Any], tile: Window, buffers: Buffers
    ) -> NDArray[np.int32]:
        """Return the votes for a tile's pixels, as (row, class, column)."""
        # 1. Compute the channels at the centres of all patches that touch the tile.
        radius = self._radius
        rows, columns = (
            slice(max(span.start - radius, 0), min(span.stop + radius, size))
            for span, size in zip(tile, image.shape[:2], strict=True)
        )
        channels = compute_channels(image, self.channel_set, (rows, columns), buffers)

        # 2. Add up the patches. One that is centred on pixel (0, 0) of that window
        # starts at (0, 0) of the totals.
        height, width = shape_of((rows, columns))
        shape = height + 2 * radius, self._n_classes, width + _KERNEL_ROW
        totals = buffers.borrow(shape, np.int32)
        totals.fill(0)
        period = self._period
        for (down, across), trees in self._voters.items():
            # Phases count from the image's corner, so that tiles change nothing.
            top, left = (down - rows.start) % period, (across - columns.start) % period
            if top >= height or left >= width:
                continue
            centres = np.arange(top, height, period), np.arange(left, width, period)
            leaves = self._find_leaves(channels, *centres, trees)
            _kernels.add_votes(leaves, period, *self._entries, totals[top:, :, left:])

        inner_rows, inner_columns = relative(tile, (rows, columns))
        return totals[radius:, :, radius:][inner_rows, :, inner_columns]

    def _find_leaves(
        self,
        channels: NDArray[np.uint8],
        rows: NDArray[np.intp],
        columns: NDArray[np.intp],
        trees: NDArray[np.intp],
    ) -> NDArray[np.int32]:
        """Return the leaves of a grid of pixels, as (tree, row, column)."""
        rim = MARGIN - FEATURE_REACH
        addresses = np.add.outer(
            (rows + rim) * np.int64(self._strides.row), columns + rim
        )
        leaves = self._trees.descend(channels, addresses.ravel(), trees)
        return leaves.reshape(len(trees), *addresses.shape)
