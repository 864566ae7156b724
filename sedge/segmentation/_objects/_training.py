"""The steps of a fit: hold pieces out, fit the first stage, and learn to merge."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from sklearn.base import clone

from sedge._annotations import Scribbles
from sedge._checks._raster import Raster
from sedge._checks._volume import Volume
from sedge._pixel_classifier import PixelClassifier
from sedge._runtime._parallel import map_threads, with_progress
from sedge.detectors._base import BaseEdgeDetector
from sedge.detectors._structured import StructuredEdgeDetector
from sedge.segmentation._objects._examples import Example, NamedParts, deal
from sedge.segmentation._objects._first_stage import Cues, FirstStage, pixel_classes
from sedge.segmentation._objects._learning import Learned, learn_rules
from sedge.segmentation._objects._lessons import find_fault
from sedge.segmentation._objects._strokes import choose_strength, guess_objects
from sedge.segmentation._objects._variation import Variation

Item = TypeVar("Item")

# By the number of axes: fewer pieces are halved, so that each fold has some of
# everything. Halving a volume cuts most of its objects, so that is a last resort.
_MIN_PIECES = {2: 8, 3: 2}
# Of so many objects, two parts in so many are enough to learn the later steps from.
_PLENTY, _N_PARTS = 2000, 6
# The most pixels of varied copies: for the first stage, and of each fold for the rest.
_TRAINING_COPIES, _HELD_OUT_COPIES = 3_000_000, 2_000_000
# The planes of volumes are much alike, so a random choice of so many pixels will do.
_PLANE_PIXELS = 1_500_000
# The later steps learn from about so many pixels of each fold, at most.
_HELD_OUT_PIXELS = 4_000_000


@dataclass(frozen=True)
class Trainer:
    """What one fit works with."""

    #: These two are cloned for each fit.
    classifier: PixelClassifier
    detector: BaseEdgeDetector
    #: Whether the detector is the user's, which may take minutes to fit.
    is_given: bool
    has_background: bool
    random: np.random.Generator
    n_jobs: int | None
    verbose: bool

    def train(self, pieces: list[Example]) -> tuple[FirstStage, Learned]:
        """Return the first stage and the rules after it.

        A given detector is fitted only once, if there are labels to spare.
        """
        if isinstance(pieces[0].labels, Scribbles):
            pieces = self._guess_objects(pieces)
        if self.is_given and len(pieces) >= _N_PARTS and not _lack(pieces):
            first, second, *others = deal(pieces, _N_PARTS)
            stage = self._fit_first_stage([piece for fold in others for piece in fold])
            folds = [self._look_at(stage, fold) for fold in (first, second)]
        else:
            stage, folds = self._cross_fit(pieces, "Learning objects")
        return stage, learn_rules(folds, self.has_background, self.random, self.n_jobs)

    def _guess_objects(self, pieces: list[Example]) -> list[Example]:
        """Replace strokes by the objects that a classifier of strokes finds."""
        stage, (first, second) = self._cross_fit(pieces, "Learning strokes")
        guessed = guess_objects(
            self._look_at(stage, pieces), choose_strength([*first, *second])
        )
        if find_fault(guessed):
            raise ValueError(
                "The strokes divide no image into objects, since those inside (2) look "
                "like the others. Check that they lie on their image, and draw more on "
                "the background (1) or on boundaries (3)."
            )
        return guessed

    def _cross_fit(
        self, pieces: list[Example], title: str
    ) -> tuple[FirstStage, list[list[tuple[Example, Cues]]]]:
        """Fit on all pieces, and look at each of two folds after a fit on the other."""
        if len(pieces) >= _MIN_PIECES[len(pieces[0].labels.shape)]:
            first, second = deal(pieces, 2)
        else:  # The sides alternate, so that neither fold is all left halves.
            first, second = [], []
            for index, piece in enumerate(pieces):
                order = (second, first) if index % 2 else (first, second)
                for fold, half in zip(order, piece.halves(), strict=False):
                    fold.append(half)
        stages: list[FirstStage] = []
        for used in with_progress(
            [pieces, second, first], title if self.verbose else None
        ):
            stages.append(
                self._fit_half(used, stages[0])
                if stages
                else self._fit_first_stage(used)
            )
        seen = []
        for stage, own in zip(stages[1:], (first, second), strict=True):
            is_unseen = stage is not stages[0]
            fold = [piece._replace(is_unseen=is_unseen) for piece in own]
            seen.append(self._look_at(stage, fold))
            if fold:
                # Copies with twins are new scenes even to the final stage, whose errors
                # are the ones to mend. Other copies are not.
                has_twins = self.has_background and isinstance(fold[0].image, Raster)
                viewer = stages[0] if has_twins else stage
                seen[-1] += self._look_at(
                    viewer, self._copies(fold, _HELD_OUT_COPIES * _lack(fold))
                )
        return stages[0], seen

    def _fit_half(self, pieces: list[Example], whole: FirstStage) -> FirstStage:
        """Fit on a fold, or return the stage of all pieces if that cannot be done."""
        if find_fault(pieces):  # There is one object, or one stroke of a kind.
            return whole
        try:
            return self._fit_first_stage(pieces, whole)
        except ValueError as error:
            warnings.warn(
                "The first stage could not be fitted on half of the labels, so the "
                "later steps are tuned on labels that it has seen. Label objects in "
                f"more places. Of that half, it said: {error}",
                stacklevel=2,
            )
            return whole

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

    def _fit_first_stage(
        self, pieces: list[Example], like: FirstStage | None = None
    ) -> FirstStage:
        """Fit both models, keeping what the detector of ``like`` chose for itself."""
        images = self._as_images(pieces)
        # Each image lies another way, since a forest knows only the directions it saw.
        copies = [image.turned(way) for way, image in enumerate(images)]
        wanted = _TRAINING_COPIES * _lack(pieces)
        if isinstance(pieces[0].image, Volume):
            # Planes show each object at many sizes and angles, and teach more than
            # copies do. So those only make up for a small volume.
            wanted = min(wanted, _PLANE_PIXELS - sum(image.size for image in images))
        copies += self._copies(images, wanted)
        classifier = clone(self.classifier).set_params(unlabelled=0)
        if isinstance(pieces[0].labels, Scribbles):  # A few pixels need many trees.
            classifier.set_params(n_estimators="auto")
        elif like is not None:  # Half of the labels, in half of the time.
            classifier.set_params(n_patches=max(classifier.n_patches // 2, 2))
        classifier.fit(
            NamedParts(copies, [each.image for each in copies]),
            [pixel_classes(each.labels, self.has_background) for each in copies],
        )
        if isinstance(pieces[0].labels, Scribbles):
            return FirstStage(classifier, None)
        # A detector varies its images by itself, but makes no objects touch.
        shown = copies if self.has_background else images
        X = NamedParts(shown, [each.image for each in shown])
        y = [each.labels for each in shown]
        return FirstStage(classifier, self._fit_detector(X, y, like and like.detector))

    def _fit_detector(self, X: Any, y: Any, like: object) -> BaseEdgeDetector:
        detector = clone(self.detector)
        if isinstance(like, StructuredEdgeDetector):
            # Held-out maps must look like the final ones.
            detector.set_params(scale=like.scale_).fit(X, y)
            detector.step_edges_ = like.step_edges_
        else:
            detector.fit(X, y)
        if not self.is_given and detector.scale_ > 1:
            # Patches stay as far apart in the image's own pixels, and so as few.
            detector.stride *= int(detector.scale_)
        fitted: BaseEdgeDetector = detector
        return fitted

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

    def _copies(self, images: list[Example], n_pixels: float) -> list[Example]:
        """Return varied copies with about so many pixels."""
        if isinstance(images[0].labels, Scribbles):
            return []  # What a classifier of strokes reads does not turn.
        is_levelled = bool(self.classifier.level_exposure)
        variation = Variation(is_levelled, self.has_background, self.random)
        return variation.copies(images, n_pixels)

    def _draw(self, items: Sequence[Item], sizes: list[int], most: int) -> list[Item]:
        """Draw items at random until their sizes reach a total."""
        order = self.random.permutation(len(items))
        n_taken = np.cumsum(np.array(sizes, int)[order]).searchsorted(most) + 1
        return [items[index] for index in np.sort(order[:n_taken])]


def _lack(pieces: Sequence[Example]) -> float:
    """Return the share by which the objects fall short of plenty."""
    n_objects = sum(np.count_nonzero(np.unique(piece.labels.array)) for piece in pieces)
    return max(1 - int(n_objects) / _PLENTY, 0)
