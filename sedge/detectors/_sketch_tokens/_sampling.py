"""Draw the patches that Sketch Tokens trains on, and label them with tokens."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._annotations import Annotation, check_annotations
from sedge._imaging._bands import Bands
from sedge._runtime._parallel import map_jobs
from sedge.detectors._patch_forest._channel_store import ChannelStore
from sedge.detectors._sketch_tokens._channels import (
    PATCH,
    compute_channels,
    count_channels,
)
from sedge.detectors._sketch_tokens._tokens import Drawing, cluster_tokens

#: Beyond this, each image contributes a random part of its blocks.
MAX_CHANNEL_BYTES = 2200 * 2**20

_BLOCK_SIDE = 176
_PATCHES_PER_CLUSTER = 300
# Background lies further than this from its annotator's boundaries, in pixels.
_CLEARANCE = 2
# No patch is centred this near to an ignored pixel.
_IGNORED_REACH = 4


class Pool(NamedTuple):
    """The patches from which each tree draws its own."""

    #: Addresses of the patches centred on a contour, and their tokens.
    contour: NDArray[np.int64]
    tokens: NDArray[np.uint8]
    #: Addresses of the others.
    background: NDArray[np.int64]


class TokenSampler(ChannelStore):
    """Hold the channels of a training set, learn its tokens, and pool its patches."""

    def __init__(
        self,
        shapes: Sequence[tuple[int, int]],
        bands: Bands,
        seed: int,
        n_jobs: int | None,
        verbose: bool,
    ) -> None:
        n_channels = count_channels(bands)
        super().__init__(
            shapes, _BLOCK_SIDE, PATCH.side, n_channels, MAX_CHANNEL_BYTES, seed
        )
        self.shapes, self.bands, self.seed = shapes, bands, seed
        self.n_jobs, self.verbose = n_jobs, verbose

    def _map_images(self, function: Any, y: Sequence[Any], title: str) -> list[Any]:
        """Join the lists that a function makes of each image's annotations."""

        def call(index: int) -> Any:
            annotations = check_annotations(y[index], self.shapes[index], f"y[{index}]")
            return function(
                index, annotations, np.random.default_rng([self.seed, index])
            )

        progress = title if self.verbose else None
        found = map_jobs(
            call, range(len(y)), self.n_jobs, progress=progress, shared_memory=True
        )
        return [item for items in found for item in items]

    def learn_tokens(
        self, y: Sequence[Any], n_tokens: int
    ) -> tuple[NDArray[np.float32], NDArray[np.uint8]]:
        """Cluster a sample of the contours, as `cluster_tokens` does."""
        per_image = _PATCHES_PER_CLUSTER * n_tokens / len(y)

        def sample(
            index: int, annotations: list[Annotation], random: np.random.Generator
        ) -> list[tuple[NDArray[np.float32], NDArray[np.bool_]]]:
            found = []
            for annotation in annotations:
                lines = annotation.boundaries()
                usable = lines & _usable(annotation)
                centres = _choose(usable, per_image / len(annotations), random)
                drawing = Drawing(lines)
                found.append((drawing.describe(centres), drawing.patches(centres)))
            return found

        found = self._map_images(sample, y, "Learning tokens")
        descriptors, patches = zip(*found, strict=True)
        if not any(map(len, patches)):
            raise ValueError(
                "y has no boundary to learn from. Check that the labels are not empty "
                "or all ignored."
            )
        return cluster_tokens(
            np.hstack(descriptors), np.vstack(patches), n_tokens, self.seed % 2**32
        )

    def pool(
        self,
        images: Sequence[Any],
        y: Sequence[Any],
        means: NDArray[np.float32],
        n_patches: int,
        background_share: float,
    ) -> Pool:
        """Compute the channels, and label about so many patches, evenly by image."""
        per_image = n_patches / np.count_nonzero(self.n_kept)

        def label(
            index: int, annotations: list[Annotation], random: np.random.Generator
        ) -> list[Pool]:
            image = self.bands.check_image(images[index], f"X[{index}]")
            if not self.n_kept[index]:
                return []
            drawn = [annotation.boundaries() for annotation in annotations]
            compute = partial(compute_channels, image, self.bands)
            addresses = self.store(index, compute, np.any(drawn, axis=0), random)
            quota, pools = per_image / len(drawn), []
            for annotation, lines in zip(annotations, drawn, strict=True):
                usable = _usable(annotation) & (addresses >= 0)
                clear = usable & ~_within(lines, _CLEARANCE)
                on = _choose(usable & lines, quota * (1 - background_share), random)
                off = _choose(clear, quota * background_share, random)
                tokens = Drawing(lines).classify(on, means)
                pools.append(Pool(addresses.take(on), tokens, addresses.take(off)))
            return pools

        pieces = self._map_images(label, y, "Drawing patches")
        pool = Pool._make(map(np.hstack, zip(*pieces, strict=True)))
        if not (len(pool.contour) and len(pool.background)):
            raise ValueError(
                "y must show both boundaries and pixels more than "
                f"{_CLEARANCE} px from any, but the patches drawn are all of one kind. "
                "Check the labels, or enlarge images whose regions are tiny."
            )
        return pool


def _choose(
    allowed: NDArray[np.bool_], quota: float, random: np.random.Generator
) -> NDArray[np.intp]:
    """Return the flat indices of up to ``quota`` allowed pixels, rounded up."""
    pool = np.flatnonzero(allowed)
    if len(pool) <= quota:
        return pool
    return np.sort(random.choice(pool, int(np.ceil(quota)), replace=False))


def _within(marked: NDArray[np.bool_], radius: int) -> NDArray[np.bool_]:
    from scipy import ndimage

    rows, columns = np.ogrid[-radius : radius + 1, -radius : radius + 1]
    return ndimage.binary_dilation(marked, rows**2 + columns**2 <= radius**2)


def _usable(annotation: Annotation) -> NDArray[np.bool_]:
    if annotation.ignore is None:
        return np.ones(annotation.shape, bool)
    return ~_within(annotation.ignore, _IGNORED_REACH)
