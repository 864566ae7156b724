"""Draw an edge detector's patches, evenly over images and annotators."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from sedge._annotations import Annotation
from sedge._annotations._resampling import warp_annotation, with_thin_lines
from sedge._imaging._resizing import Warp
from sedge._runtime._buffers import Buffers
from sedge._runtime._windows import Window, shape_of, split, whole
from sedge.detectors._patch_forest._augmentation import Augmentation
from sedge.detectors._patch_forest._channel_store import ChannelStore
from sedge.detectors._patch_forest._features import ChannelLayout
from sedge.detectors._patch_forest._training_set import TrainingSet

Drawn = TypeVar("Drawn")


class Geometry(NamedTuple):
    """Where a method's patches lie."""

    #: Pixels between the points of the grid of patch centres.
    step: int
    #: The largest side of a stored block, and that of a patch, in steps of the grid.
    block_side: int
    patch_side: int
    #: Steps of context that the channels and the label of a patch need on each side.
    margin: int

    def blocks(self, shape: tuple[int, int]) -> list[Window]:
        """Cut an image's grid into blocks."""
        grid = tuple(size // self.step + (self.step > 1) for size in shape)
        return split(whole(grid), self.block_side)

    def pixels(self, block: Window, margin: int = 0) -> Window:
        """Return the pixels of a block, and of so many steps around it."""
        rows, columns = (
            slice(self.step * (span.start - margin), self.step * (span.stop + margin))
            for span in block
        )
        return rows, columns

    def in_view(self, block: Window) -> Window:
        """Return where a block lies on the grid of its view."""
        rows, columns = (slice(self.margin, self.margin + n) for n in shape_of(block))
        return rows, columns


class Candidates(NamedTuple):
    """Where one annotation allows patches, as masks of the grid of patch centres."""

    annotation: Annotation
    #: The annotation's thin boundaries, in pixels.
    boundaries: NDArray[np.bool_]
    #: Centres at a boundary, and away from any. Neither are near ignored pixels.
    positive: NDArray[np.bool_]
    negative: NDArray[np.bool_]


class ViewToSample(NamedTuple):
    """One view of a block, once its channels are stored."""

    #: One for each annotator, with no centres in the view's margin.
    candidates: list[Candidates]
    #: The address of the patch at each point of the grid.
    addresses: NDArray[np.int64]
    #: How many patches each annotation should give if all were positive, or negative.
    positive_quota: float
    negative_quota: float
    #: The largest share of its candidates that the view should offer.
    max_share: float


class PatchSampler(ABC, Generic[Drawn]):
    """Store the channels of a training set, and draw its patches in the same pass.

    Parameters
    ----------
    training : TrainingSet
        The images and their annotations.
    augmentation : Augmentation
        How the views differ from the images.
    geometry : Geometry
        Where the patches lie.
    layout : ChannelLayout
        What `_compute_channels` returns.
    n_patches : int
        About how many patches a tree will take.
    max_bytes : int
        The most that the stored channels may take.
    """

    def __init__(
        self,
        training: TrainingSet,
        augmentation: Augmentation,
        geometry: Geometry,
        layout: ChannelLayout,
        n_patches: int,
        max_bytes: int,
    ) -> None:
        self.training, self._augmentation = training, augmentation
        self._geometry = geometry
        shapes = map(training.read_shape, range(len(training.shapes)))
        self._blocks = [geometry.blocks(shape) for shape in shapes]
        n_repeats = augmentation.count_repeats(sum(map(len, self._blocks)), n_patches)
        self.store = ChannelStore(
            self._blocks,
            geometry.patch_side,
            layout,
            max_bytes,
            training.seed,
            n_repeats,
        )

    @abstractmethod
    def _compute_channels(
        self, image: NDArray[Any], block: Window, buffers: Buffers
    ) -> NDArray[np.uint8]:
        """Compute the channels that the patches in a window of the grid cover."""

    @abstractmethod
    def _find_candidates(self, annotation: Annotation) -> Candidates:
        """Say where an annotation allows patches."""

    @abstractmethod
    def _draw_from(self, view: ViewToSample, random: np.random.Generator) -> Drawn:
        """Choose among a view's candidates, and label the chosen patches."""

    def _note(self, annotation: Annotation, boundaries: NDArray[np.bool_]) -> None:
        """See each annotation once, as it was given."""

    def _draw_from_all(self, n_patches: int) -> list[Drawn]:
        """Share about so many patches among the images by weight, and draw them."""
        weights = self.training.weights
        quotas = n_patches * weights / weights[self.store.n_kept > 0].sum()
        return self.training.collect(partial(self._visit, quotas), "Drawing patches")

    def _visit(
        self, quotas: NDArray[np.float64], index: int, random: np.random.Generator
    ) -> list[Drawn]:
        # 1. An image for which there is no room must still be a valid one.
        image = np.ascontiguousarray(self.training.read_image(index))
        annotations = self.training.read_annotations(index)
        if not self.store.n_kept[index]:
            return []
        boundaries = [each.boundaries() for each in annotations]
        for pair in zip(annotations, boundaries, strict=True):
            self._note(*pair)
        annotations = list(map(with_thin_lines, annotations, boundaries))

        # 2. Choose the blocks. Boundaries are the scarcer kind, so they decide.
        geometry = self._geometry
        worth = partial(measure_worth, boundaries, geometry)
        blocks = self.store.choose(index, worth, random)
        quota = quotas[index] / len(annotations)
        lengths = np.array([worth(block) for block in blocks])
        areas = np.array([self._labelled_area(annotations, each) for each in blocks])
        n_repeats = len(blocks) / len(self._blocks[index])
        share = min(self._augmentation.growth / n_repeats, 1)

        # 3. Store the channels of a view of each, and draw from it.
        noise = self._augmentation.measure_noise(image)
        first_number = self.training.seed % 2**16 + int(self.store.n_kept[:index].sum())
        drawn = []
        for slot, block in enumerate(blocks):
            motion = self._augmentation.motion(
                first_number + slot, annotations[0], geometry.pixels(block), random
            )
            warp = Warp(geometry.pixels(block, geometry.margin), motion, image.shape)
            pixels = self._augmentation.view(image, warp, noise, random)
            inner = geometry.in_view(block)
            compute = partial(self._compute_channels, pixels)
            view = ViewToSample(
                *self._within(
                    inner,
                    [warp_annotation(each, warp) for each in annotations],
                    self.store.put(index, slot, inner, compute),
                ),
                positive_quota=quota * lengths[slot] / lengths.sum(),
                negative_quota=quota * areas[slot] / areas.sum(),
                max_share=share * self.training.weights[index],
            )
            drawn.append(self._draw_from(view, random))
        return drawn

    def _labelled_area(self, annotations: list[Annotation], block: Window) -> int:
        """Count the labelled pixels of a block, from 1."""
        window = self._geometry.pixels(block)
        return 1 + sum(
            each.array[window].size
            - (0 if each.ignore is None else int(np.count_nonzero(each.ignore[window])))
            for each in annotations
        )

    def _within(
        self, block: Window, annotations: list[Annotation], stored: NDArray[np.int64]
    ) -> tuple[list[Candidates], NDArray[np.int64]]:
        """Return a view's candidates in its stored block, and its grid of addresses."""
        candidates = [self._find_candidates(each) for each in annotations]
        addresses = np.full(candidates[0].positive.shape, -1, np.int64)
        addresses[block] = stored
        in_margin = addresses < 0
        for each in candidates:
            each.positive[in_margin] = each.negative[in_margin] = False
        return candidates, addresses


def measure_worth(
    boundaries: Sequence[NDArray[np.bool_]], geometry: Geometry, block: Window
) -> float:
    """Count the annotators' boundary pixels in a block, from 1."""
    window = geometry.pixels(block)
    return 1.0 + sum(np.count_nonzero(each[window]) for each in boundaries)
