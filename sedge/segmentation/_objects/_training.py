"""The steps of a fit: hold pieces out, fit the first stage, and learn to merge."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from scipy import ndimage
from sklearn.base import clone

from sedge._annotations import Scribbles
from sedge._annotations._scribbles import BACKGROUND, BOUNDARY, INSIDE
from sedge._checks._volume import Volume
from sedge._pixel_classifier import PixelClassifier
from sedge._runtime._parallel import map_threads, with_progress
from sedge.detectors._base import BaseEdgeDetector
from sedge.segmentation._objects._examples import Example, NamedParts, deal
from sedge.segmentation._objects._first_stage import Cues, FirstStage, pixel_classes
from sedge.segmentation._objects._learning import Learned, learn_rules
from sedge.segmentation._objects._strokes import choose_strength, guess_objects

Item = TypeVar("Item")

# Fewer pieces are halved, so that each fold has some of everything.
_MIN_PIECES = 4
# Copies in other orientations fill a small training set up to this many pixels.
_TURNED_PIXELS = 1_000_000
# The orientations of those copies, the most unlike first.
_WAYS = (0, 3, 5, 6, 1, 2, 4, 7)
# The planes of volumes are much alike, so a random choice of so many pixels will do.
_PLANE_PIXELS = 1_500_000
# The later steps learn from about so many pixels of each fold, at most.
_HELD_OUT_PIXELS = 4_000_000
# A tissue has no background if this share of its zeros are within so many pixels of an
# object, and they are at most this share of all. They are then membranes or paths.
_NEAR_SHARE, _MAX_WALL_REACH, _MAX_WALL_SHARE = 0.85, 4, 1 / 3


@dataclass(frozen=True)
class Trainer:
    """What one fit works with."""

    #: Unfitted. It is cloned for each use.
    classifier: PixelClassifier
    #: Returns a fitted detector, given images and their `Objects`.
    fit_detector: Callable[[Sequence[Any], Sequence[Any]], BaseEdgeDetector]
    has_background: bool
    random: np.random.Generator
    n_jobs: int | None
    verbose: bool

    def train(self, pieces: list[Example]) -> tuple[FirstStage, Learned]:
        """Return the first stage, fitted on all pieces, and the rules after it."""
        if isinstance(pieces[0].labels, Scribbles):
            pieces = self._guess_objects(pieces)
        stage, held_out = self._cross_fit(pieces, "Learning objects")
        learned = learn_rules(held_out, self.has_background, self.random, self.n_jobs)
        return stage, learned

    def _guess_objects(self, pieces: list[Example]) -> list[Example]:
        """Replace strokes by the objects that a classifier of strokes finds."""
        stage, held_out = self._cross_fit(pieces, "Learning strokes")
        return guess_objects(self._look_at(stage, pieces), choose_strength(held_out))

    def _cross_fit(
        self, pieces: list[Example], title: str
    ) -> tuple[FirstStage, list[tuple[Example, Cues]]]:
        """Fit on all pieces, and look at each of two folds after a fit on the other."""
        parts = pieces
        if len(pieces) < _MIN_PIECES:
            parts = [half for piece in pieces for half in piece.halves()]
        first, second = deal(parts, 2)
        stages: list[FirstStage] = []
        for used in with_progress(
            [pieces, second, first], title if self.verbose else None
        ):
            try:
                stages.append(self._fit_first_stage(used))
            except ValueError:
                if used is pieces:
                    raise
                # All labels sufficed, so half of them are too few, as one object is.
                stages.append(stages[0])
        seen = self._look_at(stages[1], first) + self._look_at(stages[2], second)
        return stages[0], seen

    def _look_at(
        self, stage: FirstStage, pieces: list[Example]
    ) -> list[tuple[Example, Cues]]:
        """Return some or all of the pieces, each with its cues."""
        sizes = [piece.size for piece in pieces]
        return map_threads(
            lambda piece: (piece, stage.look_at(piece.image, piece.name, 1)),
            self._draw(pieces, sizes, _HELD_OUT_PIXELS),
            self.n_jobs,
        )

    def _fit_first_stage(self, pieces: list[Example]) -> FirstStage:
        if not pieces:
            raise ValueError("There are no labels to learn from.")
        examples = self._in_all_orientations(self._as_images(pieces))
        X = NamedParts(examples, [each.image for each in examples])
        classes = [pixel_classes(each.labels, self.has_background) for each in examples]
        classifier = clone(self.classifier).set_params(unlabelled=0).fit(X, classes)
        if isinstance(pieces[0].labels, Scribbles):
            return FirstStage(classifier, None)
        return FirstStage(
            classifier, self.fit_detector(X, [each.labels for each in examples])
        )

    def _as_images(self, pieces: list[Example]) -> list[Example]:
        """Replace volumes by planes along their three axes."""
        if not isinstance(pieces[0].image, Volume):
            return pieces
        planes = [(piece, plane) for piece in pieces for plane in piece.planes()]
        if not isinstance(pieces[0].labels, Scribbles):  # No stroke can be spared.
            sizes = [
                piece.size // piece.labels.shape[plane.axis] * math.prod(plane.stretch)
                for piece, plane in planes
            ]
            planes = self._draw(planes, sizes, _PLANE_PIXELS)
        return [piece.cut_plane(plane) for piece, plane in planes]

    def _in_all_orientations(self, images: list[Example]) -> list[Example]:
        """Turn and mirror images, since a forest knows only the directions it saw."""
        n_copies = max(round(_TURNED_PIXELS / sum(image.size for image in images)), 1)
        return [
            image.turned((index + way) % len(_WAYS))
            for index, image in enumerate(images)
            for way in _WAYS[:n_copies]
        ]

    def _draw(self, items: Sequence[Item], sizes: list[int], most: int) -> list[Item]:
        """Draw items at random until their sizes reach a total."""
        order = self.random.permutation(len(items))
        n_taken = np.cumsum(np.array(sizes)[order]).searchsorted(most) + 1
        return [items[index] for index in np.sort(order[:n_taken])]


def has_background(pieces: Sequence[Example], background: bool | str) -> bool:
    """Settle the parameter ``background``, and refuse labels that teach nothing."""
    if pieces and isinstance(pieces[0].labels, Scribbles):
        drawn = set(np.concatenate([np.unique(piece.labels.array) for piece in pieces]))
        if INSIDE not in drawn or not drawn & {BACKGROUND, BOUNDARY}:
            raise ValueError(
                "Scribbles need strokes inside objects (2), and on the background (1) "
                f"or on boundaries (3), but y has only {sorted(map(int, drawn - {0}))}."
            )
        is_shown = is_wide = BACKGROUND in drawn
    else:
        if not any(piece.labels.array.any() for piece in pieces):
            raise ValueError(
                "y has no object to learn from: every pixel is 0 or unlabelled."
            )
        n_labelled, n_zeros, n_near = np.sum([*map(_count_zeros, pieces)], axis=0)
        is_shown = n_zeros > 0
        is_wide = (
            n_zeros > _MAX_WALL_SHARE * n_labelled or n_near < _NEAR_SHARE * n_zeros
        )
    if background == "auto":
        return bool(is_wide)
    if background and not is_shown:
        raise ValueError("background=True, but y labels no pixel as background.")
    return bool(background)


def _count_zeros(piece: Example) -> list[int]:
    """Count the labelled pixels, the zeros among them, and those near an object."""
    is_object, is_labelled = piece.labels.array > 0, piece.labelled()
    is_zero = is_labelled & ~is_object
    is_near = ndimage.maximum_filter(is_object, 2 * _MAX_WALL_REACH + 1, axes=(-2, -1))
    return [*map(np.count_nonzero, (is_labelled, is_zero, is_zero & is_near))]
