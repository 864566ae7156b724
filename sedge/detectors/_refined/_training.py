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
from sedge._checks._images import as_float, full_scale
from sedge._checks._sequences import NamedItem, named_items, select_items
from sedge._imaging._bands import Bands
from sedge._imaging._degradation import Faults, add_faults
from sedge._imaging._filters import Floats
from sedge._imaging._preparation import InputRules
from sedge._runtime._buffers import Buffers
from sedge._runtime._parallel import map_jobs
from sedge._runtime._windows import Window
from sedge.detectors._base import BaseEdgeDetector
from sedge.detectors._refined._calibration import fit_calibration
from sedge.detectors._refined._candidates import Candidates
from sedge.detectors._refined._combiner import (
    Combiner,
    default_regressor,
    make_combiner,
    predict,
)
from sedge.detectors._refined._cue_table import CueTable
from sedge.detectors._refined._perceptron import Perceptron
from sedge.detectors._refined._scene import Design
from sedge.detectors._structured._detector import StructuredEdgeDetector
from sedge.detectors._wrappers import check_detector, is_shipped

# A candidate's chance of being drawn grows with its strength, since most are faint and
# no boundary. This is added to the strength, so that faint ones are drawn too.
_BASE_CHANCE = 0.03
# Rows on which a combiner's stored form is compared with its regressors.
_N_CHECKED_ROWS = 1000
# A step of the perceptron takes far less time, and learns far less, than a tree.
_STEPS_PER_ITERATION = 10

#: Fits a first stage to some images and their annotations.
FitDetector = Callable[[Sequence[Any], Sequence[Any]], BaseEdgeDetector]


class _Copy(NamedTuple):
    """One form in which each image is learned."""

    #: None for the image as it is.
    faults: Faults | None
    #: Its rows, for each of the image's own.
    share: float


# With ``degrade``, all of these are learned. Heavy JPEG changes the cues the most.
_COPIES = (
    _Copy(None, share=1),
    _Copy(Faults(noise=0, jpeg=1, levels=0, grey=0, best_quality=22), share=1),
    _Copy(Faults(noise=0.1, jpeg=0.1, levels=0, grey=1), share=0.7),
    _Copy(Faults(noise=0.6, jpeg=0, levels=0.2, grey=0), share=0.6),
)


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The checked settings of one fit. Most are parameters of the detector."""

    bands: Bands
    design: Design
    n_passes: int
    rows_per_image: float
    degrade: bool
    tolerance: float | Literal["auto"] | None
    max_distance: float | None
    combiner: RegressorMixin | Literal["perceptron"] | None
    n_iterations: int
    seed: int


@dataclass
class Fold:
    """Some images, and the stages that were fitted without them."""

    indices: list[int]
    detector: BaseEdgeDetector
    #: One for each pass so far.
    combiners: list[Combiner] = field(default_factory=list)


class Drawn(NamedTuple):
    """The candidates of one image that are learned from, in every pass."""

    indices: NDArray[np.intp]
    #: The share of annotators whom each matches.
    shares: Floats
    #: What the combiner learns to say of each.
    targets: Floats
    #: How many crest pixels each stands for.
    weights: NDArray[np.floating]


class Rows(NamedTuple):
    """Drawn candidates with their cues."""

    cue_names: list[str]
    #: Of shape (n_cues, n_rows).
    table: Floats
    drawn: Drawn

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> "Rows":
        """Put the rows of several parts together."""
        columns = zip(*(part.drawn for part in parts), strict=True)
        return cls(
            cue_names=parts[0].cue_names,
            table=np.hstack([part.table for part in parts]),
            drawn=Drawn._make(map(np.hstack, columns)),
        )


class _Example(NamedTuple):
    """One training image, or a degraded copy, as a task for a thread or a worker."""

    number: int
    #: An index into `_COPIES`.
    copy: int
    image: NamedItem
    annotations: NamedItem
    fold: Fold
    #: None until the first pass has drawn them.
    drawn: Drawn | None = None


def cut_in_two(
    image: ArrayLike, annotations: list[Annotation]
) -> tuple[list[NDArray[Any]], list[list[Annotation]]]:
    """Make two images of one, each with half of its labelled boundaries."""
    lines = np.logical_or.reduce([each.boundaries() for each in annotations])
    places = np.nonzero(lines if lines.sum() > 1 else np.ones_like(lines))
    # Cut across the direction in which they spread most.
    axis = int(np.std(places[1]) >= np.std(places[0]))
    cut = max(int(np.median(places[axis])), places[axis].min() + 1)
    halves: tuple[Window, Window]
    if axis == 0:
        halves = np.s_[:cut, :], np.s_[cut:, :]
    else:
        halves = np.s_[:, :cut], np.s_[:, cut:]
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


def at_chosen_scale(unfitted: Any, fitted: Any) -> Any:
    """Return a first stage whose ``scale="auto"`` is what a fit on all images chose.

    A fold that chose another would teach the combiner maps that it never meets.
    """
    name = "scale"
    while "detector_" in vars(fitted):
        name, fitted = f"detector__{name}", fitted.detector_
    was_chosen = isinstance(fitted, StructuredEdgeDetector) and not is_shipped(fitted)
    if not (was_chosen and unfitted.get_params().get(name) == "auto"):
        return unfitted
    return clone(unfitted).set_params(**{name: fitted.scale_})


def make_folds(
    fit: FitDetector,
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
        _Example(index, copy, named_images[index], named_y[index], fold)
        for fold in folds
        for index in fold.indices
        for copy in range(len(_COPIES) if plan.degrade else 1)
    ]
    combiners = []
    for number in range(1, plan.n_passes + 1):
        # 1. Measure rows of cues in each fold, through the fold's own earlier stages.
        progress = f"Pass {number}: measuring cues" if verbose else None
        found = map_jobs(partial(_measure, plan), examples, n_jobs, progress=progress)
        pairs = list(zip(examples, found, strict=True))
        rows = [Rows.join([r for e, r in pairs if e.fold is fold]) for fold in folds]
        examples = [example._replace(drawn=each.drawn) for example, each in pairs]
        del found, pairs

        # 2. Give each fold a combiner from the rows of the others, and the model one.
        progress = f"Pass {number}: fitting combiners" if verbose else None
        *held_out, final = _fit_combiners(plan, rows, n_jobs, progress)
        for fold, combiner in zip(folds, held_out, strict=True):
            fold.combiners.append(combiner)
        combiners.append(final)

    held_out_scores = [
        predict(fold.combiners[-1], its_rows.table)
        for fold, its_rows in zip(folds, rows, strict=True)
    ]
    calibration = fit_calibration(
        np.hstack(held_out_scores),
        np.hstack([each.drawn.shares for each in rows]),
        np.hstack([each.drawn.weights for each in rows]),
    )
    return combiners, calibration


def _measure(plan: Plan, example: _Example) -> Rows:
    """Measure the cues of the next pass, for the candidates drawn from one image."""
    # Each example has its own generator, so threads do not change the result.
    random = np.random.default_rng([plan.seed, example.number, example.copy])
    fold, name = example.fold, example.image.name
    pixels = plan.bands.check_image(example.image.read(), name)
    if faults := _COPIES[example.copy].faults:
        rules = fold.detector._input_rules()
        pixels = _degrade(pixels, faults, plan.bands, rules, random)
    fold.detector._check_image(pixels, name)

    with Buffers() as buffers:
        table = CueTable(pixels, plan.bands, fold.detector, plan.design, buffers, 1)
        cues = table.cues(table.score(fold.combiners) if fold.combiners else None)
    drawn = example.drawn or _draw(plan, example, table.candidates, random)
    columns = [values[drawn.indices] for values in cues.values()]
    return Rows(list(cues), np.array(columns, np.float32), drawn)


def _degrade(
    pixels: NDArray[Any],
    faults: Faults,
    bands: Bands,
    rules: InputRules,
    random: np.random.Generator,
) -> Floats:
    """Mirror a photograph, give it a fault, and prepare it as detection would."""
    low, high = bands.ranges[0]
    # Not `as_float`, which would clip floats in a unit of their own.
    values = np.divide(pixels[:, ::-1], full_scale(pixels.dtype), dtype=np.float32)
    shares = ((values - low) / (high - low)).clip(0, 1)
    rgb = np.broadcast_to(shares, (*shares.shape[:2], 3))
    spoilt = np.rint(255 * add_faults(rgb, random, faults)[..., : shares.shape[2]])
    plain = InputRules(rules.level_exposure, denoise=rules.denoise)
    return low + (high - low) * as_float(plain.prepare(spoilt.astype(np.uint8)).pixels)


def _draw(
    plan: Plan, example: _Example, candidates: Candidates, random: np.random.Generator
) -> Drawn:
    """Label one image's candidates, and draw some with a bias toward strong ones."""
    from sedge.metrics import match_boundaries  # slow to import, and only fit needs it

    # 1. Match their pixels with the annotations, as the benchmark would.
    item = example.annotations
    annotations = check_annotations(item.read(), candidates.edges.shape, item.name)
    faults, share = _COPIES[example.copy]
    n_rows = share * plan.rows_per_image
    if faults:
        annotations = [each.crop(*np.s_[:, ::-1]) for each in annotations]
    matches = match_boundaries(
        annotations,
        candidates.paint(np.ones(len(candidates))),
        tolerance=plan.tolerance,
        max_distance=plan.max_distance,
        thin=False,
    )
    shares = matches.matched.take(candidates.pixels)
    is_scored = candidates.sample(matches.detected) == 1  # unless y says to ignore

    # 2. Draw. The odds count only scored ones, so sparse labels give their full share.
    odds = (candidates.strengths + _BASE_CHANCE) * candidates.sizes * is_scored
    chances = np.minimum(n_rows * odds / max(odds.sum(), _BASE_CHANCE), 1)
    indices = np.flatnonzero(random.random(len(chances)) < chances)
    return Drawn(
        indices,
        shares=candidates.average(shares)[indices],
        # Precision counts a pixel that any annotator drew; the root leans that way.
        targets=candidates.average(np.sqrt(shares))[indices],
        weights=candidates.sizes[indices] / chances[indices],
    )


def _fit_combiners(
    plan: Plan, rows: Sequence[Rows], n_jobs: int | None, progress: str | None
) -> list[Combiner]:
    """Return a combiner without each fold in turn, and last the model's own."""
    from threadpoolctl import threadpool_limits

    fit, names = partial(_fit_without_fold, plan, rows), rows[0].cue_names
    if plan.combiner == "perceptron":
        # One on all the rows is as good as the folds' mean, and quicker to run.
        with threadpool_limits(1, user_api="blas"):  # as for OpenMP below
            fitted = map_jobs(fit, range(len(rows) + 1), n_jobs, progress=progress)
        return [{"cues": names, **each._asdict()} for each in fitted]
    regressors = map_jobs(fit, range(len(rows)), n_jobs, progress=progress)
    checked = _some_columns(rows)
    groups = [*([each] for each in regressors), regressors]
    return [make_combiner(group, names, checked) for group in groups]


def _fit_without_fold(plan: Plan, rows: Sequence[Rows], index: int) -> Any:
    from threadpoolctl import threadpool_limits

    others = Rows.join([*rows[:index], *rows[index + 1 :]])
    table, targets, seed = others.table, others.drawn.targets, plan.seed + index
    if not targets.any():
        raise ValueError(
            f"Outside fold {index} of cv={len(rows)}, none of the {len(targets)} edge "
            "pixels drawn lies on a boundary of y. Give more images with annotated "
            "boundaries, or raise n_samples or tolerance."
        )
    if plan.combiner == "perceptron":
        n_steps = _STEPS_PER_ITERATION * plan.n_iterations
        return Perceptron.fit(table, targets, n_steps, seed)
    if plan.combiner is None:
        regressor = default_regressor(plan.n_iterations, len(targets), seed)
    else:
        regressor = clone(plan.combiner)
    # The folds run side by side, and OpenMP's sums depend on its number of threads.
    with threadpool_limits(1, user_api="openmp"):
        return regressor.fit(table.T, targets)


def _some_columns(rows: Sequence[Rows]) -> Floats:
    """Take evenly spaced samples from the tables of all folds."""
    step = max(1, sum(each.table.shape[1] for each in rows) // _N_CHECKED_ROWS)
    return np.ascontiguousarray(np.hstack([each.table[:, ::step] for each in rows]))
