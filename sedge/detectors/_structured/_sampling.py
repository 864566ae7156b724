"""Draw the patches that Structured Edges trains on, for all trees in one pass.

Point (i, j) of the grid of patch centres is the top left corner of pixel (2i, 2j).
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._annotations import Annotation, Boundaries, LabelCoverage
from sedge._runtime._buffers import Buffers
from sedge._runtime._dispatch import VectorKernels
from sedge._runtime._windows import Window
from sedge.detectors._patch_forest._augmentation import Augmentation
from sedge.detectors._patch_forest._sampler import (
    Candidates,
    Geometry,
    PatchSampler,
    ViewToSample,
)
from sedge.detectors._patch_forest._training_set import TrainingSet
from sedge.detectors._structured._channels import (
    CHANNEL_REACH,
    PATCH,
    channel_layout,
    compute_channels,
)
from sedge.detectors._structured._votes import MASK_RADIUS, MASK_SIDE

_kernels = VectorKernels("sedge.detectors._structured._sampling_kernels")

#: Enough for one view of 270 photographs of BSDS500, and keeps a default fit on them
#: within 1.5 GB. Beyond this, each image contributes a random part of its blocks.
MAX_CHANNEL_BYTES = 450 * 10**6
# A fit with more than the default number of patches is given this much for each.
_CHANNEL_BYTES_PER_PATCH = 450

# Smaller blocks sample a large set more evenly, but spend more on their margins.
_GEOMETRY = Geometry(
    step=2,
    block_side=128,
    patch_side=PATCH.side,
    margin=(PATCH.side + CHANNEL_REACH) // 2,
)
# The corners of a mask lie 8 x sqrt(2) pixels from its centre.
_IGNORED_REACH = math.ceil(MASK_RADIUS * math.sqrt(2))


class Patches(NamedTuple):
    """The patches that one view gives to one tree."""

    #: Addresses of the patches whose mask is one segment.
    blank: NDArray[np.integer]
    #: Addresses of the others, and their masks as two bit planes.
    edged: NDArray[np.integer]
    masks: NDArray[np.uint16]


class MaskSampler(PatchSampler[list[Patches]]):
    """Draw patches, half of them near a boundary, and label them with masks."""

    def __init__(
        self,
        training: TrainingSet,
        augmentation: Augmentation,
        n_trees: int,
        n_patches: int,
    ) -> None:
        layout = channel_layout(training.bands)
        max_bytes = max(MAX_CHANNEL_BYTES, _CHANNEL_BYTES_PER_PATCH * n_patches)
        super().__init__(
            training, augmentation, _GEOMETRY, layout, n_patches, max_bytes
        )
        self._n_trees, self._n_patches = n_trees, n_patches
        self._coverage = LabelCoverage(margin=_IGNORED_REACH)

    def draw(self) -> list[list[Patches]]:
        """Return for each tree about ``n_patches`` patches, view by view."""
        by_view = self._draw_from_all(self._n_patches)
        self._coverage.check()
        return [list(by_tree) for by_tree in zip(*by_view, strict=True)]

    def _note(self, annotation: Annotation, boundaries: NDArray[np.bool_]) -> None:
        self._coverage.add(annotation, boundaries)

    def _compute_channels(
        self, image: NDArray[Any], block: Window, buffers: Buffers
    ) -> NDArray[np.uint8]:
        # A patch of 16 cells reaches 16 pixels to each side of its centre.
        rows, columns = (
            slice(2 * span.start - PATCH.side, 2 * (span.stop - 1) + PATCH.side)
            for span in block
        )
        return compute_channels(image, self.training.bands, (rows, columns), buffers)[0]

    def _find_candidates(self, annotation: Annotation) -> Candidates:
        boundaries = annotation.boundaries()
        near = centres_near(boundaries, MASK_RADIUS)
        usable = np.ones_like(near)
        if annotation.ignore is not None:
            usable = ~centres_near(annotation.ignore, _IGNORED_REACH)
        return Candidates(annotation, boundaries, usable & near, usable & ~near)

    def _draw_from(
        self, view: ViewToSample, random: np.random.Generator
    ) -> list[Patches]:
        # Each array has a row for each tree.
        choose = partial(self._choose_centres, max_share=view.max_share, random=random)
        drawn = []
        for candidates in view.candidates:
            positive = choose(candidates.positive, view.positive_quota)
            negative = choose(candidates.negative, view.negative_quota)
            centres = np.hstack([positive, negative])
            masks, n_segments = cut_masks(candidates.annotation, centres)
            drawn.append((view.addresses.take(centres), masks, n_segments))
        addresses, masks, n_segments = map(np.hstack, zip(*drawn, strict=True))
        # Those of all trees are held at once, so they take no more bytes than needed.
        addresses = addresses.astype(np.min_scalar_type(-self.store.data.size))

        by_tree = []
        for tree in range(self._n_trees):
            is_blank, is_edged = n_segments[tree] == 1, n_segments[tree] > 1
            edged_masks = masks[tree].compress(is_edged, axis=0)
            by_tree.append(
                Patches(
                    addresses[tree, is_blank], addresses[tree, is_edged], edged_masks
                )
            )
        return by_tree

    def _choose_centres(
        self,
        allowed: NDArray[np.bool_],
        quota: float,
        max_share: float,
        random: np.random.Generator,
    ) -> NDArray[np.intp]:
        """Give each tree half a quota of centres, shared with as few as possible."""
        pool = np.flatnonzero(allowed)
        # Rounding at random keeps the total right when quotas are below one.
        wanted = int(quota / 2 + random.random())
        # Trees that took everything would all be alike.
        most = math.ceil(len(pool) / 2 * max_share)
        size = min(wanted, most)
        n_distinct = min(len(pool), size * self._n_trees)
        chosen = random.choice(pool, n_distinct, replace=False)
        return np.sort(np.resize(chosen, (self._n_trees, size)), axis=1)


def centres_near(marked: NDArray[np.bool_], radius: int) -> NDArray[np.bool_]:
    """Mark the points of the grid that lie within ``radius`` pixels of a marked one."""
    near = np.zeros((marked.shape[0] // 2 + 1, marked.shape[1] // 2 + 1), bool)
    _kernels.mark_near(marked.view(np.uint8), radius, near.view(np.uint8))
    return near


def cut_masks(
    annotation: Annotation, centres: NDArray[np.intp]
) -> tuple[NDArray[np.uint16], NDArray[np.uint8]]:
    """Return the masks at flat indices of the grid, and their numbers of segments."""
    outlines = isinstance(annotation, Boundaries)
    ids = annotation.boundaries().view(np.uint8) if outlines else annotation.array
    rows, columns = np.divmod(centres.astype(np.int32), ids.shape[1] // 2 + 1)
    masks = np.empty((*centres.shape, 2, MASK_SIDE), np.uint16)
    n_segments = np.empty(centres.shape, np.uint8)
    # After padding, a mask's top left corner has the coordinates of its centre.
    _kernels.cut_masks(
        np.pad(ids, MASK_RADIUS, mode="symmetric"),
        outlines,
        2 * rows.ravel(),
        2 * columns.ravel(),
        masks.reshape(-1, 2, MASK_SIDE),
        n_segments.ravel(),
    )
    return masks, n_segments
