"""Fit the refined detector's passes, each on output that is out of sample.

A forest is too sure of its own training images, and so is a combiner. So the images
are split into folds, and every stage that a fold's images go through was fitted on the
other folds.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin, clone
from sklearn.frozen import FrozenEstimator

from sedge._annotations import Annotation, check_annotations
from sedge._checks._sequences import NamedItem, named_items, select_items
from sedge._imaging._bands import Bands
from sedge._imaging._filters import Floats
from sedge._runtime._buffers import Buffers
from sedge._runtime._parallel import map_jobs
from sedge._runtime._windows import Window
from sedge.detectors._base import BaseEdgeDetector
from sedge.detectors._refined._calibration import fit_calibration
from sedge.detectors._refined._combiner import (
    Combiner,
    default_regressor,
    make_combiner,
    predict,
)
from sedge.detectors._refined._cue_table import CueTable
from sedge.detectors._wrappers import check_detector

# A candidate's chance of being drawn grows with its strength, since most are faint and
# no boundary. This is added to the strength, so that faint ones are drawn too.
_BASE_CHANCE = 0.03
# Rows on which a combiner's stored form is compared with its regressors.
_N_CHECKED_ROWS = 1000


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The checked settings of one fit. Most are parameters of the detector."""

    bands: Bands
    scales: Sequence[float]
    group_names: Sequence[str]
    n_passes: int
    rows_per_image: float
    tolerance: float | Literal["auto"] | None
    max_distance: float | None
    combiner: RegressorMixin | None
    n_iterations: int
    seed: int


@dataclass
class Fold:
    """Some images, and the stages that were fitted without them."""

    indices: list[int]
    detector: BaseEdgeDetector
    #: One for each pass so far.
    combiners: list[Combiner] = field(default_factory=list)


class Rows(NamedTuple):
    """Candidates drawn for training."""

    cue_names: list[str]
    #: Of shape (n_cues, n_rows).
    table: Floats
    #: The share of annotators whom each candidate matches.
    shares: Floats
    #: How many candidates each row stands for.
    weights: NDArray[np.floating]

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> "Rows":
        """Put the rows of several parts together."""
        return cls(
            cue_names=parts[0].cue_names,
            table=np.hstack([part.table for part in parts]),
            shares=np.hstack([part.shares for part in parts]),
            weights=np.hstack([part.weights for part in parts]),
        )


class _Example(NamedTuple):
    """One training image, as a task for a thread or a worker."""

    number: int
    image: NamedItem
    annotations: NamedItem
    fold: Fold


def cut_in_two(
    image: ArrayLike, annotations: list[Annotation]
) -> tuple[list[NDArray[Any]], list[list[Annotation]]]:
    """Make two images of one, across its longer side."""
    height, width = annotations[0].shape
    halves: tuple[Window, Window]
    if height > width:
        halves = np.s_[: height // 2, :], np.s_[height // 2 :, :]
    else:
        halves = np.s_[:, : width // 2], np.s_[:, width // 2 :]
    images, y = [], []
    for half in halves:
        images.append(np.asarray(image)[half])
        y.append([annotation.crop(*half) for annotation in annotations])
    return images, y


def fit_clone(
    detector: BaseEdgeDetector,
    images: Sequence[Any],
    y: Sequence[Any],
    *,
    n_jobs: int | None,
) -> BaseEdgeDetector:
    """Fit a first stage on some threads, and then give it back its own ``n_jobs``."""
    if isinstance(detector, FrozenEstimator):
        return detector
    parameters = detector.get_params()
    own = {name: parameters[name] for name in parameters if name.endswith("n_jobs")}
    threaded = clone(detector).set_params(**dict.fromkeys(own, n_jobs))
    return threaded.fit(images, y).set_params(**own)


def make_folds(
    fit: Callable[[Sequence[Any], Sequence[Any]], BaseEdgeDetector],
    images: Sequence[Any],
    y: Sequence[Any],
    n_folds: int,
) -> list[Fold]:
    """Split into runs of images, since neighbouring frames or slices look alike."""
    everything = np.arange(len(images))
    folds = []
    for held_out in np.array_split(everything, min(n_folds, len(images))):
        others = np.delete(everything, held_out)
        detector = fit(select_items(images, "X", others), select_items(y, "y", others))
        folds.append(Fold(held_out.tolist(), check_detector(detector)))
    return folds


def fit_passes(
    images: Sequence[Any],
    y: Sequence[Any],
    folds: Sequence[Fold],
    plan: Plan,
    n_jobs: int | None,
    verbose: bool,
) -> tuple[list[Combiner], Floats]:
    """Return a combiner for each pass, and the calibration of the last one's scores."""
    named_images, named_y = named_items(images, "X"), named_items(y, "y")
    examples = [
        _Example(index, named_images[index], named_y[index], fold)
        for fold in folds
        for index in fold.indices
    ]
    combiners = []
    for number in range(1, plan.n_passes + 1):
        # 1. Draw rows of cues from each fold, through the fold's own earlier stages.
        progress = f"Pass {number}: measuring cues" if verbose else None
        drawn = map_jobs(partial(_draw_rows, plan), examples, n_jobs, progress=progress)
        rows = [Rows.join([drawn[index] for index in fold.indices]) for fold in folds]
        del drawn

        # 2. Fit a regressor for each fold, on the rows of the others.
        progress = f"Pass {number}: fitting combiners" if verbose else None
        fit = partial(_fit_without_fold, plan, rows)
        regressors = map_jobs(fit, range(len(folds)), n_jobs, progress=progress)

        # 3. Each fold goes on with its own regressor, and the model gets their mean.
        names, checked = rows[0].cue_names, _some_columns(rows)
        for fold, regressor in zip(folds, regressors, strict=True):
            fold.combiners.append(make_combiner([regressor], names, checked))
        combiners.append(make_combiner(regressors, names, checked))

    held_out_scores = [
        predict(fold.combiners[-1], its_rows.table)
        for fold, its_rows in zip(folds, rows, strict=True)
    ]
    calibration = fit_calibration(
        np.hstack(held_out_scores),
        np.hstack([each.shares for each in rows]),
        np.hstack([each.weights for each in rows]),
    )
    return combiners, calibration


def _draw_rows(plan: Plan, example: _Example) -> Rows:
    """Label one image's candidates, and draw some with a bias toward strong ones."""
    from sedge.metrics import match_boundaries  # slow to import, and only fit needs it

    # 1. Find the candidates, and measure the cues of the next pass.
    fold, name = example.fold, example.image.name
    pixels = plan.bands.check_image(example.image.read(), name)
    fold.detector._check_image(pixels, name)
    with Buffers() as buffers:
        table = CueTable(
            pixels, plan.bands, fold.detector, plan.scales, plan.group_names, buffers, 1
        )
        cues = table.cues(table.score(fold.combiners) if fold.combiners else None)
    candidates = table.candidates

    # 2. Match them with the annotations, as the benchmark would.
    annotations = check_annotations(
        example.annotations.read(), pixels.shape[:2], example.annotations.name
    )
    matches = match_boundaries(
        annotations,
        candidates.paint(np.ones(len(candidates))),
        tolerance=plan.tolerance,
        max_distance=plan.max_distance,
        thin=False,
    )
    shares = matches.matched.take(candidates.flat)
    is_scored = matches.detected.take(candidates.flat)  # false where y says to ignore

    # 3. Draw. Each image has its own generator, so threads do not change the result.
    odds = candidates.strengths + _BASE_CHANCE
    chances = np.minimum(plan.rows_per_image * odds / max(odds.sum(), _BASE_CHANCE), 1)
    generator = np.random.default_rng([plan.seed, example.number])
    drawn = np.flatnonzero((generator.random(len(chances)) < chances) & is_scored)
    return Rows(
        cue_names=list(cues),
        table=np.array([values[drawn] for values in cues.values()], np.float32),
        shares=shares[drawn],
        weights=1 / chances[drawn],
    )


def _fit_without_fold(plan: Plan, rows: Sequence[Rows], index: int) -> RegressorMixin:
    from threadpoolctl import threadpool_limits

    others = Rows.join([*rows[:index], *rows[index + 1 :]])
    n_rows = len(others.shares)
    if not others.shares.any():
        raise ValueError(
            f"Outside fold {index} of cv={len(rows)}, none of the {n_rows} edge pixels "
            "drawn lies on a boundary of y. Give more images with annotated "
            "boundaries, or raise n_samples or tolerance."
        )
    if plan.combiner is None:
        regressor = default_regressor(plan.n_iterations, n_rows, plan.seed + index)
    else:
        regressor = clone(plan.combiner)
    # Precision counts a pixel that any annotator drew; the root leans that way.
    targets = np.sqrt(others.shares)
    # The folds run side by side, and OpenMP's sums depend on its number of threads.
    with threadpool_limits(1, user_api="openmp"):
        return regressor.fit(others.table.T, targets)


def _some_columns(rows: Sequence[Rows]) -> Floats:
    """Take evenly spaced samples from the tables of all folds."""
    step = max(1, sum(len(each.shares) for each in rows) // _N_CHECKED_ROWS)
    return np.ascontiguousarray(np.hstack([each.table[:, ::step] for each in rows]))
