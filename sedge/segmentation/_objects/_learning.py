"""Learn the rules after the first stage, from pieces that it was not fitted on."""

import math
from collections.abc import Callable, Sequence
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
from sedge.segmentation._objects._graph import Groups, Linkage
from sedge.segmentation._objects._merger import ROUNDS, Merger, Partition, probabilities
from sedge.segmentation._objects._truth import HeldOut, Truth


class Setting(NamedTuple):
    """The values that are tried for a setting."""

    values: Sequence[float] | NDArray[np.floating]
    #: It is left only for a clear gain.
    usual: float


_EDGE_SHARE = Setting((0, 0.25, 0.5, 0.75), 0.5)
# A low value costs little, since whole regions of debris are dropped later.
_FOREGROUND = Setting((0.3, 0.45, 0.6), 0.45)
# Where the detector draws better outlines than the classifier, as a network does, the
# foreground may reach well past them. The forests then cut it back to those outlines.
_FAINT_FOREGROUND = 0.03
_STRENGTH = Setting(np.linspace(0.1, 0.85, 26), 0.5)
_PROBABILITY = Setting(np.linspace(0.4, 0.75, 8), 0.5)
# To keep an object raises F1 if its probability is above half of that F1.
_CONFIDENCE = Setting(np.linspace(0, 0.6, 13), 0.4)
# The least size, as a share of the median object's area.
_SIZE_SHARE = Setting((0, 0.02, 0.04, 0.07, 0.1, 0.15, 0.2, 0.3, 0.4), 0.1)
# A half of a ball on the frame has two thirds of its surface inside the image.
_ENCLOSURE = Setting((0.7, 0.8, 0.9, 1), 0.7)
# Where a forest judges regions, size is among its features. Only specks go before it.
_SPECK_SHARE = 0.02
# Two settings' F1 on n objects differ by chance by about this over the root of n.
_CHANCE = 0.25

# The contacts that each round adds to the forest's table.
_MAX_CONTACTS = 15_000
# From fewer of either answer, a forest learns nothing that a threshold does not.
_MIN_EXAMPLES = 10
_N_TREES, _MIN_LEAF, _FEATURE_SHARE = 40, 3, 0.25
# The held-out forests saw half of the examples, so the final one is better.
_FOREST_HANDICAP = 0.03
_MIN_TRUSTED_OBJECTS = 100


class Choice(NamedTuple):
    """A setting, and the score that it reached."""

    value: float
    score: float


def choose(setting: Setting, score: Callable[[float], float], slack: float) -> Choice:
    """Return the most usual value that scores within ``slack`` of the best.

    The scores of a few objects are jagged, and a lone peak is luck. So each counts
    together with its neighbours'.
    """
    values = np.asarray(setting.values, float)
    scores = np.array([score(value) for value in values.tolist()])
    smooth = np.convolve(np.pad(scores, 1, mode="edge"), [0.25, 0.5, 0.25], "valid")
    is_good = smooth >= smooth.max() - slack
    best = np.where(is_good, np.abs(values - setting.usual), np.inf).argmin()
    return Choice(round(float(values[best]), 6), float(scores[best]))


def _slack(truth: Truth) -> float:
    return _CHANCE / math.sqrt(truth.n_objects)


class Learned(NamedTuple):
    """What `learn_rules` finds. `ObjectSegmenter` explains it."""

    fragmenter: Fragmenter
    merger: Merger
    #: The best rules without a forest.
    plain: Merger
    plain_min_foreground: float
    object_width: float
    score: float | None


class _Outcome(NamedTuple):
    """Rules, and what they make of the held-out fragments."""

    merger: Merger
    #: The regions before any is dropped, and the objects at the end.
    partition: Partition
    groups: Groups
    score: float


def learn_rules(
    folds: Sequence[Sequence[tuple[Example, Cues]]],
    has_background: bool,
    random: np.random.Generator,
    n_jobs: int | None,
) -> Learned:
    """Choose each setting in turn, for the F1 of the held-out objects."""
    pieces = [
        HeldOut(piece, cues, has_background, is_second)
        for is_second, fold in zip((False, True), folds, strict=True)
        for piece, cues in fold
    ]
    fragmenter, truth, plain = _choose_fragmenter(pieces, has_background)
    forests, foreground = _Forests(random, n_jobs), fragmenter.min_foreground
    best = _improve(truth, forests, plain, has_background)
    if has_background and fragmenter.edge_share > _EDGE_SHARE.usual:
        # It pays only with the forests, so merging by strength could not choose it.
        faint = fragmenter._replace(min_foreground=_FAINT_FOREGROUND)
        faint_truth = Truth(pieces, faint)
        if judged := _learn_contacts(faint_truth, forests):
            judged = _learn_objects(faint_truth, forests, judged)
            if judged.score > best.score:
                fragmenter, truth, best = faint, faint_truth, judged
    width = _usual_width([piece.objects for piece in pieces if not piece.is_copy])
    is_honest = all(piece.is_unseen for fold in folds for piece, _ in fold)
    score = truth.score(best.groups, with_copies=False) if is_honest else None
    return Learned(fragmenter, best.merger, plain.merger, foreground, width, score)


def _improve(
    truth: Truth, forests: "_Forests", plain: _Outcome, has_background: bool
) -> _Outcome:
    """Add the forests that help, and in a tissue the rule for enclosed regions."""
    best, judged = plain, _learn_contacts(truth, forests)
    # On a background these scores are mostly those of debris, so they count only
    # against a forest that had few objects to learn from.
    is_trusted = has_background and truth.n_objects >= _MIN_TRUSTED_OBJECTS
    least = 0 if is_trusted else plain.score - _FOREST_HANDICAP
    if judged is not None and judged.score >= least:
        best = judged
    if has_background:
        return _learn_objects(truth, forests, best)
    return _choose_enclosure(truth, best)


def _choose_fragmenter(
    pieces: Sequence[HeldOut], has_background: bool
) -> tuple[Fragmenter, Truth, _Outcome]:
    """Find the fragments that merge best by their mean strength."""

    @cache
    def cut(share: float, foreground: float) -> tuple[Truth, Partition, Choice]:
        truth = Truth(pieces, Fragmenter(share, foreground))
        start, costs = Partition.of_fragments(truth.graph), mean_strengths(truth.graph)
        return truth, *_choose_threshold(truth, start, costs, _STRENGTH)

    foreground = _FOREGROUND.usual if has_background else 0.0
    slack = _slack(cut(_EDGE_SHARE.usual, foreground)[0])
    share, _ = choose(_EDGE_SHARE, lambda value: cut(value, foreground)[2].score, slack)
    if has_background:
        foreground, _ = choose(_FOREGROUND, lambda at: cut(share, at)[2].score, slack)
    truth, merged, threshold = cut(share, foreground)
    return Fragmenter(share, foreground), truth, _choose_size(truth, merged, threshold)


def _choose_threshold(
    truth: Truth, start: Partition, costs: NDArray[np.floating], setting: Setting
) -> tuple[Partition, Choice]:
    """Choose how far to merge, as though the later steps dropped all debris."""
    linkage = Linkage(start.graph, costs)
    min_area = truth.size_of(_SIZE_SHARE.usual)

    scores: dict[int, float] = {}  # by the number of regions, as thresholds often agree

    def score(threshold: float) -> float:
        merges = linkage.cut(threshold)
        if (count := int(merges.max())) not in scores:
            groups = start.merged(merges).without_small(min_area).groups
            scores[count] = truth.score(groups * (truth.owners(groups)[0] != 0)[groups])
        return scores[count]

    choice = choose(setting, score, _slack(truth) / 2)
    return start.merged(linkage.cut(choice.value)), choice


def _choose_size(truth: Truth, merged: Partition, threshold: Choice) -> _Outcome:
    """Choose the least size of the regions that a threshold has made."""
    share, score = choose(
        _SIZE_SHARE,
        lambda share: truth.score(merged.without_small(truth.size_of(share)).groups),
        _slack(truth) / 2,
    )
    merger = Merger(None, threshold.value, truth.size_of(share))
    return _Outcome(merger, merged, merged.without_small(merger.min_area).groups, score)


def _choose_enclosure(truth: Truth, merged: _Outcome) -> _Outcome:
    """Choose how far one object of a tissue may surround another."""
    regions = merged.partition.without_small(merged.merger.min_area)
    share, score = choose(
        _ENCLOSURE,
        lambda share: truth.score(regions.without_enclosed(share).groups),
        _slack(truth) / 2,
    )
    merger = merged.merger._replace(max_enclosure=share)
    return _Outcome(merger, regions, regions.without_enclosed(share).groups, score)


class _Rows(NamedTuple):
    """Examples for a forest, each in one of two halves."""

    table: NDArray[np.floating]
    answers: NDArray[np.bool_]
    halves: NDArray[np.bool_]

    def take(self, is_taken: NDArray[np.bool_]) -> "_Rows":
        return _Rows._make(column[is_taken] for column in self)

    def can_teach(self) -> bool:
        n_rarer = np.bincount(self.answers, minlength=2).min()
        return bool(n_rarer >= _MIN_EXAMPLES and 0 < self.halves.mean() < 1)


class _Forests(NamedTuple):
    """Fits the forests of one merger."""

    random: np.random.Generator
    n_jobs: int | None

    def fit(self, rows: _Rows, n_trees: int = _N_TREES) -> StructuredForestClassifier:
        return StructuredForestClassifier(
            n_trees,
            splitter="random",
            max_features=_FEATURE_SHARE,
            min_samples_leaf=_MIN_LEAF,
            n_jobs=self.n_jobs,
            random_state=int(self.random.integers(2**31)),
        ).fit(rows.table, rows.answers)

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
            np.concatenate([*describe_contacts(graph)]),
            is_boundary,
            truth.halves(groups)[pairs[:, 0]],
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
    outcome = _choose_size(
        truth, *_choose_threshold(truth, partition, costs, _PROBABILITY)
    )
    merger = outcome.merger._replace(contact_forest=forests.fit(known))
    return outcome._replace(merger=merger)


def _learn_objects(truth: Truth, forests: _Forests, merged: _Outcome) -> _Outcome:
    """Fit a forest that tells true objects from debris, and choose how strict it is."""
    min_area = truth.size_of(_SPECK_SHARE)
    graph, groups = partition = merged.partition.without_small(min_area)
    owners, ious = truth.owners(groups)
    rows = _Rows(describe_regions(graph), ious[1:] >= 0.5, truth.halves(groups)[1:])
    known = rows.take(owners[1:] >= 0)
    if not known.can_teach():
        return merged
    confidences = forests.cross_predict(known, rows)
    least, score = choose(
        _CONFIDENCE,
        lambda least: truth.score(partition.without(confidences < least).groups),
        _slack(truth),
    )
    if score < merged.score - _FOREST_HANDICAP:
        return merged
    merger = merged.merger._replace(
        min_area=min_area, object_forest=forests.fit(known), min_confidence=least
    )
    return _Outcome(
        merger, partition, partition.without(confidences < least).groups, score
    )


def _usual_width(labels: Sequence[Objects]) -> float:
    """Return the longest side that nineteen objects in twenty stay within."""
    widths = [
        max(span.stop - span.start for span in box[-2:])
        for objects in labels
        for box in ndimage.find_objects(objects.labels)
        if box is not None
    ]
    return float(np.quantile(widths, 0.95))
