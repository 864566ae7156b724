"""Draw the patches that Structured Edges trains on, in bounded memory.

Every tree's patches are drawn in one pass over the data.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._annotations import Annotation, Boundaries, check_annotations
from sedge._checks._images import full_scale
from sedge._imaging._bands import Bands
from sedge._runtime._dispatch import VectorKernels
from sedge._runtime._parallel import map_jobs
from sedge._runtime._windows import Window
from sedge.detectors._patch_forest._channel_store import ChannelStore
from sedge.detectors._structured._channels import (
    PATCH_CELLS,
    compute_channels,
    count_channels,
)
from sedge.detectors._structured._votes import MASK_SIDE

_kernels = VectorKernels("sedge.detectors._structured._sampling_kernels")

#: Beyond this, each image contributes a random part of its blocks.
MAX_CHANNEL_BYTES = 600 * 2**20

_BLOCK_SIDE = 128
# Far enough from the middle of a crack or membrane to be off it.
_LINE_REACH = 5
_RADIUS = MASK_SIDE // 2


class Patches(NamedTuple):
    """Patches drawn for one tree."""

    #: Addresses of the patches whose mask is one segment.
    blank: NDArray[np.int64]
    #: Addresses of the others, and their masks as two bit planes.
    edged: NDArray[np.int64]
    masks: NDArray[np.uint16]


class PatchSampler(ChannelStore):
    """Hold the channels of a training set, and draw patches from it.

    Blocks are windows of the grid of patch centres, whose point (i, j) is the top
    left corner of pixel (2i, 2j).
    """

    def __init__(
        self,
        shapes: Sequence[tuple[int, int]],
        bands: Bands,
        n_trees: int,
        n_patches: int,
        seed: int,
    ) -> None:
        grids = [(height // 2 + 1, width // 2 + 1) for height, width in shapes]
        n_channels = count_channels(bands)
        super().__init__(
            grids, _BLOCK_SIDE, PATCH_CELLS, n_channels, MAX_CHANNEL_BYTES, seed
        )
        self.bands, self.n_trees, self.seed = bands, n_trees, seed
        self.per_image = n_patches / np.count_nonzero(self.n_kept)
        self._contrasts = np.zeros((len(shapes), 2))

    def draw(
        self, images: Sequence[Any], y: Sequence[Any], n_jobs: int | None, verbose: bool
    ) -> list[list[Patches]]:
        """Compute the channels, and return each tree's patches in pieces."""

        def draw_from(index: int) -> list[Patches]:
            image = self.bands.check_image(images[index], f"X[{index}]")
            annotations = check_annotations(y[index], image.shape, f"y[{index}]")
            return self._draw_from_image(index, image, annotations)

        title = "Drawing patches" if verbose else None
        drawn = map_jobs(
            draw_from, range(len(images)), n_jobs, progress=title, shared_memory=True
        )
        return [[*pieces] for pieces in zip(*filter(None, drawn), strict=True)]

    def boundaries_are_steps(self) -> bool:
        """Tell whether the boundaries drawn from are steps, not thin lines."""
        step, line = self._contrasts.sum(axis=0)
        return bool(step >= line)

    def _draw_from_image(
        self, index: int, image: NDArray[Any], annotations: list[Annotation]
    ) -> list[Patches]:
        if not self.n_kept[index]:
            return []
        random = np.random.default_rng([self.seed, index])
        boundaries = [annotation.boundaries() for annotation in annotations]
        self._contrasts[index] = _contrasts(image, self.bands, boundaries[0])
        near = [_centres_near(marked, _RADIUS) for marked in boundaries]
        usable = [
            ~_centres_near(a.ignore, _RADIUS + 4) if a.ignore is not None else True
            for a in annotations
        ]
        wanted = np.any([n & u for n, u in zip(near, usable, strict=True)], axis=0)
        addresses = self.store(index, partial(self._compute, image), wanted, random)

        quota = self.per_image / (2 * len(annotations))
        drawn = []
        for annotation, is_near, is_usable in zip(
            annotations, near, usable, strict=True
        ):
            is_usable = is_usable & (addresses >= 0)
            pools = [np.flatnonzero(is_usable & kind) for kind in (is_near, ~is_near)]
            centres = np.hstack([self._deal(pool, quota, random) for pool in pools])
            drawn.append((addresses.take(centres), *_cut_masks(annotation, centres)))
        at, masks, n_segments = (np.hstack(part) for part in zip(*drawn, strict=True))
        return [
            Patches(at[t, n == 1], at[t, n > 1], masks[t].compress(n > 1, axis=0))
            for t, n in enumerate(n_segments)
        ]

    def _compute(self, image: NDArray[Any], block: Window) -> NDArray[np.uint8]:
        rows, columns = (
            slice(2 * span.start - PATCH_CELLS, 2 * (span.stop - 1) + PATCH_CELLS)
            for span in block
        )
        return compute_channels(image, self.bands, (rows, columns))[0]

    def _deal(
        self, pool: NDArray[np.intp], quota: float, random: np.random.Generator
    ) -> NDArray[np.intp]:
        """Give each tree its own part of the pool, or as nearly as it allows."""
        # Rounding at random keeps the total right when quotas are below one.
        size = min(int(quota + random.random()), -(-len(pool) // 2))
        chosen = random.choice(pool, min(len(pool), size * self.n_trees), replace=False)
        return np.sort(np.resize(chosen, (self.n_trees, size)), axis=1)


def _contrasts(
    image: NDArray[Any], bands: Bands, boundaries: NDArray[np.bool_]
) -> tuple[float, float]:
    """Sum how much boundaries' two sides differ, and how much they differ from it."""
    rows, columns = np.divmod(np.flatnonzero(boundaries)[::4], image.shape[1])
    gains = 1 / (full_scale(image.dtype) * np.diff(bands.ranges)[:, 0])

    def read(down: int, across: int) -> NDArray[np.float32]:
        at_rows = (rows + down).clip(0, image.shape[0] - 1)
        return gains * image[at_rows, (columns + across).clip(0, image.shape[1] - 1)]

    before = np.stack([read(-_LINE_REACH, 0), read(0, -_LINE_REACH)])
    after = np.stack([read(_LINE_REACH, 0), read(0, _LINE_REACH)])
    step, line = after - before, read(0, 0) - (before + after) / 2
    return np.abs(step).sum(dtype=float), np.abs(line).sum(dtype=float)


def _centres_near(marked: NDArray[np.bool_], radius: int) -> NDArray[np.bool_]:
    near = np.zeros((marked.shape[0] // 2 + 1, marked.shape[1] // 2 + 1), bool)
    _kernels.mark_near(marked.view(np.uint8), radius, near.view(np.uint8))
    return near


def _cut_masks(
    annotation: Annotation, centres: NDArray[np.intp]
) -> tuple[NDArray[np.uint16], NDArray[np.uint8]]:
    """Return the masks at flat indices of the grid, and their numbers of segments."""
    outlines = isinstance(annotation, Boundaries)
    ids = annotation.boundaries().view(np.uint8) if outlines else annotation.array
    rows, columns = np.divmod(centres.astype(np.int32), ids.shape[1] // 2 + 1)
    masks = np.empty((*centres.shape, 2, MASK_SIDE), np.uint16)
    n_segments = np.empty(centres.shape, np.uint8)
    _kernels.cut_masks(
        np.pad(ids, _RADIUS, mode="symmetric"),
        outlines,
        2 * rows.ravel(),
        2 * columns.ravel(),
        masks.reshape(-1, 2, MASK_SIDE),
        n_segments.ravel(),
    )
    return masks, n_segments
