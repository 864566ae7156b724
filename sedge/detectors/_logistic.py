"""Training pixels and logistic regression, for the detectors that weigh cues."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._annotations import Annotation, check_targets
from sedge._checks._images import as_rgb, check_image
from sedge._checks._parameters import as_random_state, check_number
from sedge._checks._sequences import MappedSequence
from sedge._imaging._filters import Floats
from sedge._imaging._thinning import find_candidates
from sedge._runtime._parallel import map_jobs
from sedge._storage._state import check_stored_array

#: Gives an image's candidate pixels as a mask, and the way to their features.
Proposal = tuple[NDArray[np.bool_], Callable[[NDArray[np.intp]], Floats]]

# A pixel counts as boundary within this distance of a drawn one, in pixels.
_REACH = 2
# The offsets within that reach, from the corner of the square that holds them.
_NEARBY = np.argwhere(np.hypot(*(np.indices((5, 5)) - _REACH)) < _REACH + 0.5)
# The ridge penalty on the weights of standardised cues, against the mean loss.
_PENALTY = 0.004
# A stored weight beyond this could overflow float32 in a weighted sum.
_MAX_WEIGHT = 1e12


class TrainingSet:
    """Checked images and annotations, from which labelled pixels are drawn."""

    def __init__(self, images: Sequence[NDArray[Any]], y: Sequence[Any]) -> None:
        # Only shapes are kept, so that a lazy sequence of files stays lazy.
        self.images = MappedSequence(_check_rgb, images, "X")
        self.targets = check_targets(y, [image.shape for image in self.images])

    def sample(
        self,
        propose: Callable[[NDArray[Any]], Proposal],
        n_samples: int,
        random_state: Any,
        n_jobs: int | None,
        progress: str | None,
    ) -> tuple[Floats, NDArray[np.bool_]]:
        """Draw candidates equally from all images, and return features and labels.

        A pixel is positive if one of its annotators, chosen at random, drew a
        boundary within 2 px.
        """
        check_number(n_samples, "n_samples", integer=True, at_least=10)
        n_images = len(self.images)
        seeds = as_random_state(random_state).randint(2**31 - 1, size=n_images)
        jobs = [
            (self.images[i : i + 1], self.targets[i], seeds[i]) for i in range(n_images)
        ]
        draw = partial(_sample_image, propose, math.ceil(n_samples / n_images))
        tables = map_jobs(draw, jobs, n_jobs, progress=progress)
        features, labels = map(np.concatenate, zip(*tables, strict=True))
        if labels.all() or not labels.any():
            raise ValueError(
                f"Of the {len(labels)} edge pixels drawn from X, {labels.sum()} lie on "
                "a boundary of y, but fitting needs some that do and some that do "
                "not. Give images with visible, annotated boundaries, or raise "
                "n_samples."
            )
        return features, labels


def find_ridges(evidence: Floats) -> NDArray[np.bool_]:
    """Mark the pixels of a non-negative map that thinning would keep."""
    scaled = evidence / max(evidence.max(), 1)
    return find_candidates(scaled) > 0


def fit_logistic(features: Floats, labels: NDArray[np.bool_]) -> tuple[Floats, float]:
    """Return the weights and the intercept of a logistic regression."""
    from sklearn.linear_model import LogisticRegression

    spread = features.std(axis=0, dtype=float)
    spread[spread < 1e-6] = np.inf  # such as colour in grey images
    # Unpenalised, the weights of similar cues cancel, and the ridges split.
    # Weights set the penalty, whose own parameter scikit-learn 1.10 renames.
    weights = np.full(len(labels), 1 / (_PENALTY * len(labels)))
    model = LogisticRegression(solver="newton-cholesky")
    model.fit(features / spread, labels, sample_weight=weights)
    return (model.coef_[0] / spread).astype(np.float32), float(model.intercept_[0])


def check_logistic(weights: Any, intercept: Any, n_features: int) -> None:
    """Refuse a stored regression that would not give finite maps."""
    check_stored_array(weights, "a weight vector", np.float32, (n_features,))
    check_number(float(np.abs(weights).max()), "A weight", at_most=_MAX_WEIGHT)
    check_number(intercept, "The intercept", above=-_MAX_WEIGHT, at_most=_MAX_WEIGHT)


def logistic_strength(evidence: Floats, intercept: float) -> Floats:
    """Turn weighted sums of cues into edge strengths, in place.

    This is `above_chance` of the logistic function, rearranged so that no
    evidence gives exactly 0.
    """
    np.clip(evidence, 0, 80, out=evidence)
    np.expm1(evidence, out=evidence)
    evidence /= evidence + np.float32(1 + np.exp(min(-intercept, 80)))
    return evidence


def above_chance(probability: NDArray[Any], chance: float) -> Floats:
    """Rescale probabilities so that the one of a featureless pixel becomes 0."""
    excess = (probability - chance) / max(1 - chance, 1e-6)
    return np.clip(excess, 0, 1).astype(np.float32)


def _check_rgb(image: NDArray[Any], name: str) -> NDArray[Any]:
    return as_rgb(check_image(image, name), name)


def _sample_image(
    propose: Callable[[NDArray[Any]], Proposal],
    n_samples: int,
    job: tuple[Sequence[Any], Sequence[Annotation], int],
) -> tuple[Floats, NDArray[np.bool_]]:
    (image,), annotations, seed = job
    rng = np.random.RandomState(seed)
    candidates, features_at = propose(image)
    points = rng.permutation(np.argwhere(candidates))[:n_samples]
    labels, known = _label(points, annotations)
    # In clean images nearly every ridge is a boundary, so the background must
    # supply the negatives.
    shortfall = 2 * labels.sum() - len(labels)
    if shortfall > 0:
        background = rng.permutation(np.argwhere(~candidates))[:shortfall]
        points = rng.permutation(np.vstack([points, background]))[:n_samples]
        labels, known = _label(points, annotations)
    return features_at(points[known]), labels[known]


def _label(
    points: NDArray[np.intp], annotations: Sequence[Annotation]
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Ask the annotators in turn which points are boundary, and which labelled."""
    labels = np.zeros(len(points), bool)
    known = np.ones(len(points), bool)
    for index, annotation in enumerate(annotations):
        share = slice(index, None, len(annotations))
        rows, columns = points[share].T
        drawn = np.pad(annotation.boundaries(), _REACH)
        labels[share] = drawn[rows + _NEARBY[:, :1], columns + _NEARBY[:, 1:]].any(
            axis=0
        )
        if annotation.ignore is not None:
            known[share] = ~annotation.ignore[rows, columns]
    return labels, known
