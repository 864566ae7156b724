"""Draw the patches that Sketch Tokens trains on, and label them with tokens."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._annotations import Annotation
from sedge._annotations._resampling import warp_annotation, with_thin_lines
from sedge._imaging._resizing import Warp
from sedge._runtime._buffers import Buffers
from sedge._runtime._windows import Window
from sedge.detectors._patch_forest._augmentation import Augmentation
from sedge.detectors._patch_forest._sampler import (
    Candidates,
    Geometry,
    PatchSampler,
    ViewToSample,
    measure_worth,
)
from sedge.detectors._patch_forest._training_set import TrainingSet
from sedge.detectors._sketch_tokens._channels import (
    CHANNEL_REACH,
    PATCH,
    channel_layout,
    compute_channels,
)
from sedge.detectors._sketch_tokens._tokens import Drawing, cluster_tokens

#: Enough for one view of the 300 images of BSDS500 train and val. Beyond this, each
#: image contributes a random part of its blocks.
MAX_CHANNEL_BYTES = 2200 * 2**20

# Smaller blocks sample a large set more evenly, but spend more on their margins.
_GEOMETRY = Geometry(
    step=1,
    block_side=176,
    patch_side=PATCH.side,
    margin=PATCH.side // 2 + CHANNEL_REACH,
)
# Tokens are learned from this many views in all, and at least one of each image.
_TOKEN_VIEWS = 96
# More patches make smoother tokens, and k-means slower.
_PATCHES_PER_TOKEN = 300
# Background lies further than this from its annotator's boundaries, in pixels.
_CLEARANCE = 2
# No patch is centred this near to an ignored pixel, where a boundary may hide.
_IGNORED_REACH = 4


class Pool(NamedTuple):
    """The patches from which each tree draws its own."""

    #: Addresses of the patches centred on a contour, and their tokens.
    contour: NDArray[np.int64]
    tokens: NDArray[np.uint8]
    #: Addresses of the others.
    background: NDArray[np.int64]


def learn_tokens(
    training: TrainingSet, augmentation: Augmentation, n_tokens: int
) -> tuple[NDArray[np.float32], NDArray[np.uint8]]:
    """Cluster a sample of the contours, and return what `cluster_tokens` does."""
    n_views = math.ceil(_TOKEN_VIEWS / len(training.y))
    per_view = _PATCHES_PER_TOKEN * n_tokens / (n_views * len(training.y))

    def sample_contours(
        index: int, random: np.random.Generator
    ) -> list[tuple[NDArray[np.float32], NDArray[np.bool_]]]:
        annotations, shape = training.read_annotations(index), training.shapes[index]
        boundaries = [each.boundaries() for each in annotations]
        annotations = list(map(with_thin_lines, annotations, boundaries))
        blocks = _GEOMETRY.blocks(shape)
        odds = np.array([measure_worth(boundaries, _GEOMETRY, b) for b in blocks])
        chosen = random.choice(len(blocks), n_views, p=odds / odds.sum())
        found = []
        for number, position in enumerate(chosen, n_views * index):
            block = blocks[position]
            motion = augmentation.motion(
                number, annotations[0], _GEOMETRY.pixels(block), random
            )
            warp = Warp(_GEOMETRY.pixels(block, _GEOMETRY.margin), motion, shape)
            for annotation in annotations:
                moved = warp_annotation(annotation, warp)
                quota = per_view / len(annotations)
                found.append(_describe(moved, _GEOMETRY.in_view(block), quota, random))
        return found

    found = training.collect(sample_contours, "Learning tokens")
    descriptors, patches = zip(*found, strict=True)
    if not any(map(len, patches)):
        raise ValueError(
            "y has no boundary to learn from. Check that the labels are not empty or "
            "all ignored."
        )
    seed = training.seed % 2**32  # k-means takes no more bits
    return cluster_tokens(np.hstack(descriptors), np.vstack(patches), n_tokens, seed)


def _describe(
    annotation: Annotation, block: Window, quota: float, random: np.random.Generator
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Return the descriptors and the patches of some contour pixels in a block."""
    boundaries = annotation.boundaries()
    allowed = np.zeros_like(boundaries)
    allowed[block] = (boundaries & _usable(annotation))[block]
    centres = _choose(allowed, quota, 1, random)
    drawing = Drawing(boundaries)
    return drawing.describe(centres), drawing.patches(centres)


class TokenSampler(PatchSampler[Pool]):
    """Draw patches centred on pixels, and give those on a contour their nearest token.

    ``means`` holds the mean descriptor of each token, and a tree takes ``n_patches``.
    """

    def __init__(
        self,
        training: TrainingSet,
        augmentation: Augmentation,
        means: NDArray[np.float32],
        background_share: float,
        n_patches: int,
    ) -> None:
        layout = channel_layout(training.bands)
        super().__init__(
            training, augmentation, _GEOMETRY, layout, n_patches, MAX_CHANNEL_BYTES
        )
        self._means, self._background_share = means, background_share

    def draw(self, n_patches: int) -> Pool:
        """Return a pool of about so many patches."""
        pool = _join(self._draw_from_all(n_patches))
        if not (len(pool.contour) and len(pool.background)):
            raise ValueError(
                "y must show both boundaries and pixels more than "
                f"{_CLEARANCE} px from any, but the patches drawn are all of one kind. "
                "Check the labels, or enlarge images whose regions are tiny."
            )
        return pool

    def _compute_channels(
        self, image: NDArray[Any], block: Window, buffers: Buffers
    ) -> NDArray[np.uint8]:
        return compute_channels(image, self.training.bands, block, buffers)

    def _find_candidates(self, annotation: Annotation) -> Candidates:
        boundaries, usable = annotation.boundaries(), _usable(annotation)
        clear = ~_within(boundaries, _CLEARANCE)
        return Candidates(annotation, boundaries, usable & boundaries, usable & clear)

    def _draw_from(self, view: ViewToSample, random: np.random.Generator) -> Pool:
        n_contour = view.positive_quota * (1 - self._background_share)
        n_background = view.negative_quota * self._background_share
        pools = []
        for candidates in view.candidates:
            contour = _choose(candidates.positive, n_contour, view.max_share, random)
            background = _choose(
                candidates.negative, n_background, view.max_share, random
            )
            pool = Pool(
                contour=view.addresses.take(contour),
                tokens=Drawing(candidates.boundaries).classify(contour, self._means),
                background=view.addresses.take(background),
            )
            pools.append(pool)
        return _join(pools)


def _join(pools: list[Pool]) -> Pool:
    return Pool(*map(np.hstack, zip(*pools, strict=True)))


def _choose(
    allowed: NDArray[np.bool_],
    quota: float,
    max_share: float,
    random: np.random.Generator,
) -> NDArray[np.intp]:
    """Return the flat indices of up to ``quota`` allowed pixels, rounded up."""
    pool = np.flatnonzero(allowed)
    quota = min(quota, max_share * len(pool))
    if len(pool) <= quota:
        return pool
    return np.sort(random.choice(pool, math.ceil(quota), replace=False))


def _within(marked: NDArray[np.bool_], radius: int) -> NDArray[np.bool_]:
    from scipy import ndimage

    rows, columns = np.ogrid[-radius : radius + 1, -radius : radius + 1]
    return ndimage.binary_dilation(marked, rows**2 + columns**2 <= radius**2)


def _usable(annotation: Annotation) -> NDArray[np.bool_]:
    if annotation.ignore is None:
        return np.ones(annotation.shape, bool)
    return ~_within(annotation.ignore, _IGNORED_REACH)
