"""Learn the rules after the first stage, from pieces that it was not fitted on."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from sedge._annotations import Objects
from sedge._forest import StructuredForestClassifier
from sedge.segmentation._objects._examples import Example
from sedge.segmentation._objects._features import (
    describe_contacts,
    describe_regions,
    mean_strengths,
)
from sedge.segmentation._objects._first_stage import Cues
from sedge.segmentation._objects._fragments import Fragmenter
from sedge.segmentation._objects._graph import Linkage
from sedge.segmentation._objects._merger import ROUNDS, Merger, Partition, probabilities
from sedge.segmentation._objects._truth import HeldOut, Truth

# The values that are tried for each setting.
_EDGE_SHARES = (0.25, 0.5, 0.75)
_FOREGROUNDS = (0.3, 0.4, 0.5, 0.6, 0.7)
_STRENGTHS = np.linspace(0.1, 0.9, 17)
_PROBABILITIES = np.linspace(0.4, 0.75, 8)
_CONFIDENCES = np.linspace(0, 0.6, 13)
# Least sizes, as shares of the median object.
_SIZE_SHARES = np.array([0, 0.02, 0.04, 0.07, 0.1, 0.15, 0.2, 0.3, 0.4])

# The contacts that each round adds to the forest's table.
_MAX_CONTACTS = 15_000
# From fewer of either answer, a forest learns nothing that a threshold does not.
_MIN_EXAMPLES = 10
_N_TREES, _MIN_LEAF, _FEATURE_SHARE = 40, 3, 0.25
# The held-out forests saw half of the examples, so the final one is a little better.
_FOREST_HANDICAP = 0.02


class Choice(NamedTuple):
    """A setting, and the score that it reached."""

    value: float
    score: float


def choose(values: Iterable[float], score: Callable[[float], float]) -> Choice:
    """Return the value that scores best together with its neighbours.

    The scores of a few objects are jagged, and a lone peak is luck. Of a plateau, the
    middle leaves the widest margin.
    """
    values = list(values)
    scores = np.array([score(value) for value in values])
    smooth = np.convolve(np.pad(scores, 1, mode="edge"), [1, 2, 1], mode="valid")
    best = np.flatnonzero(np.isclose(smooth, smooth.max()))
    middle = best[(len(best) - 1) // 2]
    return Choice(float(values[middle]), float(scores[middle]))


class Learned(NamedTuple):
    """What `learn_rules` finds. `ObjectSegmenter` explains it."""

    fragmenter: Fragmenter
    merger: Merger
    strength_threshold: float
    object_width: float
    score: float


class _Outcome(NamedTuple):
    """Rules, and what they make of the held-out fragments."""

    merger: Merger
    partition: Partition
    score: float


def learn_rules(
    seen: Sequence[tuple[Example, Cues]],
    has_background: bool,
    random: np.random.Generator,
    n_jobs: int | None,
) -> Learned:
    """Choose each setting in turn, for the F1 of the held-out objects."""
    labels = [piece.labels for piece, _ in seen if isinstance(piece.labels, Objects)]
    pieces = [
        HeldOut(objects, cues, has_background)
        for objects, (_, cues) in zip(labels, seen, strict=True)
    ]
    fragmenter, truth, plain = _choose_fragmenter(pieces, has_background)
    forests, best = _Forests(random, n_jobs), plain
    judged = _learn_contacts(truth, forests)
    if judged is not None and judged.score >= plain.score - _FOREST_HANDICAP:
        best = judged
    if has_background:
        best = _learn_objects(truth, forests, best)
    threshold = plain.merger.threshold
    return Learned(fragmenter, best.merger, threshold, _usual_width(labels), best.score)


def _choose_fragmenter(
    pieces: Sequence[HeldOut], has_background: bool
) -> tuple[Fragmenter, Truth, _Outcome]:
    """Find the fragments that merge best by their mean strength."""

    @cache
    def attempt(share: float, foreground: float) -> tuple[Truth, _Outcome]:
        truth = Truth(pieces, Fragmenter(share, foreground))
        start, costs = Partition.of_fragments(truth.graph), mean_strengths(truth.graph)
        return truth, _choose_cut(truth, start, costs, _STRENGTHS)

    foreground = 0.5 if has_background else 0.0
    share, _ = choose(_EDGE_SHARES, lambda value: attempt(value, foreground)[1].score)
    if has_background:
        foreground, _ = choose(
            _FOREGROUNDS, lambda value: attempt(share, value)[1].score
        )
    return Fragmenter(share, foreground), *attempt(share, foreground)


def _choose_cut(
    truth: Truth,
    start: Partition,
    costs: NDArray[np.floating],
    thresholds: Iterable[float],
) -> _Outcome:
    """Choose the threshold on contacts' costs, and then the least size."""
    linkage = Linkage(start.graph, costs)
    sizes = np.median(truth.object_sizes) * _SIZE_SHARES

    def score(partition: Partition, min_size: float) -> float:
        return truth.score(partition.without_small(min_size).groups)

    threshold, _ = choose(
        thresholds, lambda at: score(start.merged(linkage.cut(at)), np.median(sizes))
    )
    merged = start.merged(linkage.cut(threshold))
    min_size, best = choose(sizes, lambda size: score(merged, size))
    return _Outcome(
        Merger(None, threshold, min_size), merged.without_small(min_size), best
    )


class _Rows(NamedTuple):
    """Examples for a forest, each in one of two halves."""

    table: NDArray[np.floating]
    answers: NDArray[np.bool_]
    halves: NDArray[np.bool_]

    def take(self, is_taken: NDArray[np.bool_]) -> "_Rows":
        return _Rows(*(column[is_taken] for column in self))

    def can_teach(self) -> bool:
        n_rarer = np.bincount(self.answers, minlength=2).min()
        return bool(n_rarer >= _MIN_EXAMPLES and 0 < self.halves.mean() < 1)


class _Forests(NamedTuple):
    """Fits the forests of one merger."""

    random: np.random.Generator
    n_jobs: int | None

    def fit(self, rows: _Rows, n_trees: int = _N_TREES) -> StructuredForestClassifier:
        forest = StructuredForestClassifier(
            n_trees,
            splitter="random",
            max_features=_FEATURE_SHARE,
            min_samples_leaf=_MIN_LEAF,
            n_jobs=self.n_jobs,
            random_state=int(self.random.integers(2**31)),
        ).fit(rows.table, rows.answers)
        forest.set_params(n_jobs=1)  # Its tables will be small.
        return forest

    def cross_predict(self, known: _Rows, rows: _Rows) -> NDArray[np.float64]:
        """Judge the rows in each half by a forest that learned from the other."""
        judged = np.empty(len(rows.table))
        for half in False, True:
            forest = self.fit(known.take(known.halves != half), _N_TREES // 2)
            is_judged = rows.halves == half
            judged[is_judged] = probabilities(forest, rows.table[is_judged])
        return judged


def _learn_contacts(truth: Truth, forests: _Forests) -> _Outcome | None:
    """Fit a forest on the contacts that it will meet, round after round."""
    partition, seen = Partition.of_fragments(truth.graph), []
    for threshold in *ROUNDS, None:
        graph, groups = partition
        pairs = graph.pairs[graph.is_inner]
        owners = truth.owners(groups)[0][pairs]
        is_boundary = owners[:, 0] != owners[:, 1]
        rows = _Rows(
            describe_contacts(graph), is_boundary, truth.halves(groups)[pairs[:, 0]]
        )
        # It matters little where a speck goes, so contacts are drawn by their size.
        odds = np.sqrt(graph.sizes[pairs].min(axis=1)) * (owners >= 0).all(axis=1)
        draws = forests.random.random(len(odds)) * odds.sum()
        seen.append(rows.take(draws < _MAX_CONTACTS * odds))
        known = _Rows(*map(np.concatenate, zip(*seen, strict=True)))
        if not known.can_teach():
            return None
        costs = forests.cross_predict(known, rows)
        if threshold is not None:
            partition = partition.merged_below(costs, threshold)
    outcome = _choose_cut(truth, partition, costs, _PROBABILITIES)
    return outcome._replace(
        merger=outcome.merger._replace(contact_forest=forests.fit(known))
    )


def _learn_objects(truth: Truth, forests: _Forests, merged: _Outcome) -> _Outcome:
    """Fit a forest that tells true objects from debris, and choose how strict it is."""
    graph, groups = merged.partition
    owners, ious = truth.owners(groups)
    rows = _Rows(describe_regions(graph), ious[1:] >= 0.5, truth.halves(groups)[1:])
    known = rows.take(owners[1:] >= 0)
    if not known.can_teach():
        return merged
    confidences = forests.cross_predict(known, rows)

    def keep(least: float) -> Partition:
        return merged.partition.without(confidences < least)

    least, score = choose(_CONFIDENCES, lambda value: truth.score(keep(value).groups))
    merger = merged.merger._replace(
        object_forest=forests.fit(known), min_confidence=least
    )
    return _Outcome(merger, keep(least), score)


def _usual_width(labels: Sequence[Objects]) -> float:
    """Return the longest side that nineteen objects in twenty stay within."""
    widths = [
        max(span.stop - span.start for span in box[-2:])
        for objects in labels
        for box in ndimage.find_objects(objects.labels)
        if box is not None
    ]
    return float(np.quantile(widths, 0.95))
