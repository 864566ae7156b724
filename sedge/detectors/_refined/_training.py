"""Fit the refined detector's passes, each on output that is out of sample."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone

from sedge._annotations import Annotation, check_annotations
from sedge._imaging._filters import Floats
from sedge._runtime._parallel import map_jobs
from sedge.datasets._sequence import FileSequence
from sedge.detectors._base import BaseEdgeDetector
from sedge.detectors._refined._combiner import Combiner, make_combiner, predict
from sedge.detectors._refined._cue_table import Scene

# Added to a candidate's strength to give its chance of being drawn for training.
_BASE_CHANCE = 0.03
_N_CALIBRATION_BINS = 20


class Fold(NamedTuple):
    """Some images, and the stages that were fitted without them."""

    indices: list[int]
    detector: BaseEdgeDetector
    combiners: list[Combiner]


class Rows(NamedTuple):
    """Candidates drawn for training."""

    names: list[str]
    #: Of shape (n_cues, n_rows).
    table: Floats
    #: The share of annotators whom each candidate matches.
    shares: Floats
    #: How many candidates each row stands for.
    weights: Floats

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> "Rows":
        """Put the rows of several parts together."""
        names, *arrays = zip(*parts, strict=True)
        return cls(names[0], *map(np.hstack, arrays))


def select(items: Any, indices: Any) -> Any:
    """Index a sequence, leaving one that reads files lazily unread."""
    if isinstance(items, FileSequence):
        return items[indices]
    return [items[index] for index in indices]


def cut_in_two(
    image: ArrayLike, annotations: list[Annotation]
) -> tuple[list[Any], list[list[Annotation]]]:
    """Make two images of one, across its longer side."""
    height, width = annotations[0].shape
    halves: list[Any]
    if height > width:
        halves = [np.s_[: height // 2, :], np.s_[height // 2 :, :]]
    else:
        halves = [np.s_[:, : width // 2], np.s_[:, width // 2 :]]

    def crop(each: Annotation, half: Any) -> Annotation:
        ignore = None if each.ignore is None else each.ignore[half]
        return type(each)(each.array[half], ignore)

    images = [np.asarray(image)[half] for half in halves]
    return images, [[crop(each, half) for each in annotations] for half in halves]


def fit_clone(
    detector: BaseEdgeDetector, images: Any, y: Any, *, n_jobs: int | None
) -> BaseEdgeDetector:
    """Fit a first stage on some threads, keeping its own parameters."""
    given = {k: v for k, v in detector.get_params().items() if k.endswith("n_jobs")}
    threaded = clone(detector).set_params(**dict.fromkeys(given, n_jobs))
    return threaded.fit(images, y).set_params(**given)


def make_folds(
    fit: Callable[[Any, Any], BaseEdgeDetector], images: Any, y: Any, n_folds: int
) -> list[Fold]:
    """Split into runs of images, since neighbouring frames or slices look alike."""
    everything = np.arange(len(images))
    folds = []
    for part in np.array_split(everything, min(n_folds, len(images))):
        others = np.delete(everything, part)
        detector = fit(select(images, others), select(y, others))
        folds.append(Fold(part.tolist(), detector, []))
    return folds


def draw_rows(
    job: tuple[int, Sequence[Any], Sequence[Any], Fold],
    *,
    observe: Callable[[Any, str, BaseEdgeDetector], Scene],
    n_rows: float,
    max_distance: float,
    seed: int,
) -> Rows:
    """Label one image's candidates, and draw some with a bias toward strong ones."""
    from sedge.metrics import match_boundaries

    index, (image,), (item,), fold = job
    scene = observe(image, f"X[{index}]", fold.detector)
    candidates = scene.candidates
    thin = candidates.paint(np.ones(len(candidates)))
    annotations = check_annotations(item, thin.shape, f"y[{index}]")
    matches = match_boundaries(annotations, thin, max_distance=max_distance, thin=False)

    chances = candidates.strengths + _BASE_CHANCE
    chances = np.minimum(n_rows * chances / max(chances.sum(), _BASE_CHANCE), 1)
    is_drawn = np.random.default_rng([seed, index]).random(len(chances)) < chances
    drawn = np.flatnonzero(is_drawn & matches.detected.take(candidates.flat))
    cues = scene.cues(scene.score(fold.combiners))
    table = np.array([values[drawn] for values in cues.values()], np.float32)
    shares = matches.matched.take(candidates.flat[drawn])
    return Rows(list(cues), table, shares, 1 / chances[drawn])


def fit_pass(
    folds: Sequence[Fold],
    rows: Sequence[Rows],
    make_regressor: Callable[[int, int], Any],
    n_jobs: int | None,
    progress: str | None,
) -> Combiner:
    """Give each fold a combiner fitted on the others' rows, and return their mean."""
    fit = partial(_fit_without, rows=rows, make_regressor=make_regressor)
    regressors = map_jobs(fit, range(len(folds)), n_jobs, progress=progress)
    for fold, regressor in zip(folds, regressors, strict=True):
        fold.combiners.append(make_combiner([regressor], rows[0].names))
    return make_combiner(regressors, rows[0].names)


def _fit_without(
    index: int, rows: Sequence[Rows], make_regressor: Callable[[int, int], Any]
) -> Any:
    from threadpoolctl import threadpool_limits

    others = Rows.join([*rows[:index], *rows[index + 1 :]])
    if not others.shares.any():
        raise ValueError(
            f"Outside fold {index} of cv={len(rows)}, none of the {len(others.shares)} "
            "edge pixels drawn lies on a boundary of y. Give more images with "
            "annotated boundaries, or raise n_samples or max_distance."
        )
    regressor = make_regressor(len(others.shares), index)
    # The folds run side by side, and OpenMP's sums depend on its number of threads.
    with threadpool_limits(1, user_api="openmp"):
        # Precision counts a pixel that any annotator drew; the root leans that way.
        return regressor.fit(others.table.T, np.sqrt(others.shares))


def calibrate(folds: Sequence[Fold], rows: Sequence[Rows]) -> NDArray[np.float32]:
    """Fit a rising curve from the last pass's held-out scores to the shares.

    This is centred isotonic regression: each flat run shrinks to one knot, so that
    the curve keeps the scores' order.

    Returns
    -------
    ndarray of shape (2, n_knots)
        The scores, and the shares at them.
    """
    from sklearn.isotonic import isotonic_regression

    scores = np.hstack(
        [predict(f.combiners[-1], r.table) for f, r in zip(folds, rows, strict=True)]
    )
    shares, weights = (np.hstack(each) for each in list(zip(*rows, strict=True))[2:])
    bins = np.ceil(scores * _N_CALIBRATION_BINS)
    weights, scores, shares = _pool(bins, weights, scores, shares)
    shares = isotonic_regression(shares, sample_weight=weights)
    knots = np.array(_pool(shares, weights, scores, shares)[1:], np.float32)
    first = [(0, 0)] if knots[0, 0] > 0 else []
    last = [(1, 1)] if knots[0, -1] < 1 else []
    return np.column_stack([*first, knots.clip(0, 1), *last]).astype(np.float32)


def _pool(
    keys: NDArray[Any], weights: NDArray[Any], *values: NDArray[Any]
) -> list[NDArray[Any]]:
    """Return the total weight of each distinct key, and its means of the values."""
    _, groups = np.unique(keys, return_inverse=True)
    totals = np.bincount(groups, weights)
    return [totals, *(np.bincount(groups, weights * each) / totals for each in values)]
