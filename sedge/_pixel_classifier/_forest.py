"""Run a fitted pixel classifier over the tiles of an image."""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._forest._descent import CompiledTrees
from sedge._imaging._bands import Bands
from sedge._pixel_classifier._channels import (
    FEATURE_REACH,
    MARGIN,
    channel_kinds,
    channel_layout,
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


def choose_stride(patch_size: int) -> int:
    """Return the most pixels between patches at which 2 x 2 of them cover a pixel."""
    return 1 if patch_size < 5 else 2


def vote_weights(patch_size: int) -> NDArray[np.uint16]:
    """Weigh the places of a patch so that each phase has an equal say in each pixel."""
    if patch_size == 1:
        return np.ones((1, 1), np.uint16)
    period = 2 * choose_stride(patch_size)
    taps = np.convolve(np.ones(period), np.ones(patch_size - period + 1))
    return np.outer(taps, taps).astype(np.uint16)


class ClassForest:
    """Checked fitted state, as the kernels take it.

    Patches are centred on a grid. A point's place in its 2 x 2 block of the grid is its
    *phase*, and each phase goes down a quarter of the trees. Since patches overlap,
    every pixel still hears from all of them.
    """

    def __init__(
        self,
        nodes: NDArray[np.int32],
        roots: NDArray[np.int32],
        leaves: ClassLeaves,
        n_classes: int,
        bands: Bands,
    ) -> None:
        self.bands, self._n_classes = bands, n_classes
        self._strides = channel_layout(bands).strides
        offsets = feature_offsets(channel_kinds(bands), self._strides)
        self._trees = CompiledTrees(nodes, roots, offsets, np.arange(len(leaves.sizes)))

        side = leaves.patches.shape[1]
        self._radius, self._stride = side // 2, choose_stride(side)
        votes = np.zeros((len(leaves.patches), side, _KERNEL_ROW), np.uint16)
        votes[..., :side] = leaves.patches * vote_weights(side)
        starts = np.append(0, leaves.sizes.cumsum(dtype=np.int64))
        self._entries = starts, leaves.classes.copy(), votes

        trees = np.arange(len(roots))
        if side == 1:  # nothing overlaps
            self._voters = [trees] * 4
        else:
            self._voters = [trees[phase % len(trees) :: 4] for phase in range(4)]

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
        channels = compute_channels(image, self.bands, (rows, columns), buffers)

        # 2. Add up the patches. One that is centred on pixel (0, 0) of that window
        # starts at (0, 0) of the totals.
        height, width = shape_of((rows, columns))
        shape = height + 2 * radius, self._n_classes, width + _KERNEL_ROW
        totals = buffers.borrow(shape, np.int32)
        totals.fill(0)
        period = 2 * self._stride
        phases = product((0, self._stride), repeat=2)
        for (down, across), trees in zip(phases, self._voters, strict=True):
            # Phases count from the image's corner, so that tiles change nothing.
            top, left = (down - rows.start) % period, (across - columns.start) % period
            if top >= height or left >= width:
                continue
            points = np.ogrid[top:height:period, left:width:period]
            leaves = self._find_leaves(channels, *points, trees)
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
        addresses = (rows + rim) * np.int64(self._strides.row) + (columns + rim)
        leaves = self._trees.descend(channels, addresses.ravel(), trees)
        return leaves.reshape(len(trees), *addresses.shape)
