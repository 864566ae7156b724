"""Draw the pixels that the classifier trains on, each with the classes around it."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sedge._checks._sequences import item_name
from sedge._pixel_classifier._channels import (
    FEATURE_REACH,
    ChannelSet,
    compute_channels,
    trim,
)
from sedge._pixel_classifier._class_maps import MAX_CLASSES, NO_CLASS, ClassMap
from sedge._runtime._buffers import Buffers
from sedge._runtime._windows import Window, split, whole
from sedge.detectors._patch_forest._channel_store import ChannelStore
from sedge.detectors._patch_forest._training_set import TrainingSet

#: Beyond this, each image contributes a random part of its blocks.
MAX_CHANNEL_BYTES = 2**30

# Smaller blocks sample a large set more evenly, but spend more on their margins.
_BLOCK_SIDE = 128
# A class of a few clicks is repeated to this many pixels, or it could fill no leaf.
_MIN_PIXELS_PER_CLASS = 16

#: Returns the checked labels of the image with an index.
ReadLabels = Callable[[int], ClassMap]


class Census(NamedTuple):
    """What the labels of a training set hold."""

    #: The values that occur, in order.
    classes: NDArray[Any]
    #: Labelled pixels, as (n_images, n_classes).
    counts: NDArray[np.int64]
    #: For each image, windows that together hold all its labelled pixels.
    blocks: list[list[Window]]
    #: Whether the labels show where classes end, which strokes do not.
    is_dense: bool


class Pool(NamedTuple):
    """The pixels from which each tree draws its own."""

    addresses: NDArray[np.int64]
    #: The classes around each, as (n, side, side). Where a neighbour has no label, it
    #: takes that of the centre.
    patches: NDArray[np.uint8]


class _ImageCensus(NamedTuple):
    values: NDArray[Any]
    counts: NDArray[np.intp]
    blocks: list[Window]
    n_pixels: int
    #: Pairs of neighbours with two classes, and with a class and no label.
    n_borders: int
    n_open_ends: int


def take_census(training: TrainingSet, read_labels: ReadLabels) -> Census:
    """Read the labels once, and refuse them unless they hold 2 to 255 classes."""
    images = training.collect(
        lambda index, _: [_count_labels(read_labels(index))], "Counting labels"
    )
    classes = np.unique(np.concatenate([image.values for image in images]))
    if len(classes) < 2:
        raise ValueError(
            f"y must label at least two classes, but has {classes.tolist()}. Draw "
            "strokes on the background too, or pass unlabelled=None if 0 is a class."
        )
    if len(classes) > MAX_CLASSES:
        most = max(range(len(images)), key=lambda index: len(images[index].values))
        raise ValueError(
            f"y has {len(classes):,} classes, {len(images[most].values):,} of them in "
            f"{item_name(training.y, 'y', most)}, and the limit is {MAX_CLASSES}. If "
            "each object has a number of its own, pass labels > 0."
        )

    counts = np.zeros((len(images), len(classes)), np.int64)
    for image_counts, image in zip(counts, images, strict=True):
        image_counts[classes.searchsorted(image.values)] = image.counts
    is_mostly_labelled = 2 * counts.sum() > sum(image.n_pixels for image in images)
    mostly_meet = sum(image.n_borders - image.n_open_ends for image in images) > 0
    blocks = [image.blocks for image in images]
    return Census(classes, counts, blocks, bool(is_mostly_labelled or mostly_meet))


def _count_labels(labels: ClassMap) -> _ImageCensus:
    values, counts = np.unique(labels.values[labels.is_labelled], return_counts=True)
    n_borders = n_open_ends = 0
    for before, after in (np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:]):
        first, second = labels.is_labelled[before], labels.is_labelled[after]
        differ = labels.values[before] != labels.values[after]
        n_borders += int(np.count_nonzero(first & second & differ))
        n_open_ends += int(np.count_nonzero(first != second))
    blocks = _labelled_blocks(labels.is_labelled)
    return _ImageCensus(
        values, counts, blocks, labels.values.size, n_borders, n_open_ends
    )


def _labelled_blocks(is_labelled: NDArray[np.bool_]) -> list[Window]:
    """Cut an image into blocks, and shrink each to its labelled pixels, if any."""
    blocks = []
    for block in split(whole(is_labelled.shape), _BLOCK_SIDE):
        rows = block[0].start + np.flatnonzero(is_labelled[block].any(axis=1))
        columns = block[1].start + np.flatnonzero(is_labelled[block].any(axis=0))
        if len(rows):
            blocks.append(
                (slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1))
            )
    return blocks


class PixelSampler:
    """Store the channels around labelled pixels, and draw a pool of those pixels.

    A pixel's chance is in proportion to the size of its class, raised to the power of
    minus ``class_balance``.
    """

    def __init__(
        self,
        training: TrainingSet,
        read_labels: ReadLabels,
        census: Census,
        patch_size: int,
        class_balance: float,
    ) -> None:
        self._training, self._read_labels = training, read_labels
        self._census, self._patch_size = census, patch_size
        self._class_sizes = census.counts.sum(axis=0)
        self._class_odds = self._class_sizes ** -float(class_balance)
        self.channel_set = ChannelSet(training.bands, has_gradients=census.is_dense)
        self.store = ChannelStore(
            census.blocks,
            2 * FEATURE_REACH + 1,
            self.channel_set.layout,
            MAX_CHANNEL_BYTES,
            training.seed,
        )

    def draw(self, n_pixels: int) -> Pool:
        """Return a pool of about so many pixels. Those of rare classes may repeat."""
        n_pixels = min(n_pixels, self._class_sizes.sum())
        quotas = self._census.counts * self._class_odds
        quotas *= n_pixels / quotas[self.store.n_kept > 0].sum()
        quotas *= np.maximum(_MIN_PIXELS_PER_CLASS / quotas.sum(axis=0), 1)
        pools = self._training.collect(partial(self._visit, quotas), "Drawing pixels")
        return Pool(*map(np.concatenate, zip(*pools, strict=True)))

    def _visit(
        self, quotas: NDArray[np.float64], index: int, random: np.random.Generator
    ) -> list[Pool]:
        # An image for which there is no room must still be a valid one.
        image = self._training.read_image(index)
        if not self.store.n_kept[index]:
            return []
        codes = self._read_labels(index).encode(self._census.classes)

        def compute(block: Window, buffers: Buffers) -> NDArray[np.uint8]:
            return trim(compute_channels(image, self.channel_set, block, buffers))

        def worth(block: Window) -> float:
            # Every class is worth the same in all, so a rare one is not left out.
            counts = np.bincount(codes[block].ravel(), minlength=NO_CLASS)
            return float((counts[: len(self._class_sizes)] / self._class_sizes).sum())

        # List the labelled pixels whose channels were kept.
        found = []
        for block, addresses in self.store.store(index, compute, worth, random):
            rows, columns = np.nonzero(codes[block] != NO_CLASS)
            found.append(
                (
                    rows + block[0].start,
                    columns + block[1].start,
                    addresses[rows, columns],
                )
            )
        rows, columns, addresses = map(np.concatenate, zip(*found, strict=True))

        chosen = _choose_by_class(codes[rows, columns], quotas[index], random)
        patches = _cut_patches(codes, rows[chosen], columns[chosen], self._patch_size)
        return [Pool(addresses[chosen], patches)]


def _choose_by_class(
    codes: NDArray[np.uint8], quotas: NDArray[np.float64], random: np.random.Generator
) -> NDArray[np.intp]:
    """Choose each class's quota of pixels, repeating none before all are taken."""
    chosen = []
    for code in np.flatnonzero(np.bincount(codes)):
        members = np.flatnonzero(codes == code)
        # Rounding up keeps a class that has a single pixel.
        size = int(np.ceil(quotas[code]))
        distinct = random.choice(members, min(size, len(members)), replace=False)
        chosen.append(np.resize(distinct, size))
    # In the order of the store, neighbours share cache lines.
    return np.sort(np.concatenate(chosen))


def _cut_patches(
    codes: NDArray[np.uint8],
    rows: NDArray[np.intp],
    columns: NDArray[np.intp],
    side: int,
) -> NDArray[np.uint8]:
    padded = np.pad(codes, side // 2, constant_values=NO_CLASS)
    patches = sliding_window_view(padded, (side, side))[rows, columns]
    return np.where(patches == NO_CLASS, codes[rows, columns, None, None], patches)
