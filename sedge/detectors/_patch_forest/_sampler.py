"""Draw an edge detector's patches, evenly over images and annotators."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from sedge._annotations import Annotation
from sedge._runtime._buffers import Buffers
from sedge._runtime._windows import Window, split, whole
from sedge.detectors._patch_forest._channel_store import ChannelStore
from sedge.detectors._patch_forest._features import ChannelLayout
from sedge.detectors._patch_forest._training_set import TrainingSet

Drawn = TypeVar("Drawn")


class Candidates(NamedTuple):
    """Where one annotation allows patches, as masks of the grid of patch centres."""

    annotation: Annotation
    #: The annotation's thin boundaries, in pixels.
    boundaries: NDArray[np.bool_]
    #: Centres at a boundary, and away from any. Neither are near ignored pixels.
    positive: NDArray[np.bool_]
    negative: NDArray[np.bool_]


class ImageToSample(NamedTuple):
    """One image, once its channels are stored."""

    position: int
    pixels: NDArray[Any]
    #: One for each annotator, with only those centres whose channels were kept.
    candidates: list[Candidates]
    #: The address of the patch at each point of the grid.
    addresses: NDArray[np.int64]
    #: How many patches each annotation should give.
    quota: float


class PatchSampler(ABC, Generic[Drawn]):
    """Store the channels of a training set, and draw its patches in the same pass.

    Parameters
    ----------
    training : TrainingSet
        The images and their annotations.
    grids : list of (int, int)
        The shape of each image's grid of patch centres.
    block_side, patch_side : int
        The largest side of a stored block, and that of a patch, in steps of the grid.
    layout : ChannelLayout
        What `_compute_channels` returns.
    max_bytes : int
        The most that the stored channels may take.
    """

    def __init__(
        self,
        training: TrainingSet,
        grids: list[tuple[int, int]],
        block_side: int,
        patch_side: int,
        layout: ChannelLayout,
        max_bytes: int,
    ) -> None:
        self.training = training
        blocks = [split(whole(grid), block_side) for grid in grids]
        self.store = ChannelStore(blocks, patch_side, layout, max_bytes, training.seed)

    @abstractmethod
    def _compute_channels(
        self, image: NDArray[Any], block: Window, buffers: Buffers
    ) -> NDArray[np.uint8]:
        """Compute the channels that the patches in a window of the grid cover."""

    @abstractmethod
    def _find_candidates(self, annotation: Annotation) -> Candidates:
        """Say where an annotation allows patches."""

    @abstractmethod
    def _draw_from(
        self, image: ImageToSample, random: np.random.Generator
    ) -> list[Drawn]:
        """Choose among an image's candidates, and label the chosen patches."""

    def _draw_from_all(self, n_patches: int) -> list[Drawn]:
        """Share about so many patches among the images by weight, and draw them."""
        weights = self.training.weights
        quotas = n_patches * weights / weights[self.store.n_kept > 0].sum()
        return self.training.collect(partial(self._visit, quotas), "Drawing patches")

    def _visit(
        self, quotas: NDArray[np.float64], index: int, random: np.random.Generator
    ) -> list[Drawn]:
        # An image for which there is no room must still be a valid one.
        pixels = self.training.read_image(index)
        annotations = self.training.read_annotations(index)
        if not self.store.n_kept[index]:
            return []
        candidates = [self._find_candidates(each) for each in annotations]

        # Boundaries are the scarcer kind, so prefer the blocks that hold them.
        positive = np.any([each.positive for each in candidates], axis=0)
        addresses = np.full(positive.shape, -1, np.int64)
        for block, block_addresses in self.store.store(
            index,
            partial(self._compute_channels, pixels),
            lambda block: positive[block].sum() + 1.0,
            random,
        ):
            addresses[block] = block_addresses

        not_stored = addresses < 0
        for each in candidates:
            each.positive[not_stored] = each.negative[not_stored] = False
        quota = quotas[index] / len(annotations)
        image = ImageToSample(index, pixels, candidates, addresses, quota)
        return self._draw_from(image, random)
