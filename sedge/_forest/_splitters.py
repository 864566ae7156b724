"""The two ways of splitting a table's nodes, and a trial that chooses between them.

Random thresholds, as in extremely randomised trees, give smoother predictions, and win
where the labels change gradually. The best thresholds, as in a random forest, win where
the labels change abruptly, columns are heavy-tailed, or most columns are noise. No rule
of thumb tells these cases apart, but a few trees of each kind do.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._forest._binning import Binning, Table, learn_binning
from sedge._forest._descent import CompiledTrees
from sedge._forest._growing import Samples, grow_tree
from sedge._forest._nodes import LEAF, join_trees
from sedge._forest._settings import GrowthSettings
from sedge._forest._table_growing import TrainingLabels, count_draws


class WeightedRows(NamedTuple):
    """A training table, and the rows that count, whose weights lie in (0, 1]."""

    table: Table
    labels: TrainingLabels
    rows: NDArray[np.intp]
    weights: NDArray[np.float64]


class Splitter(NamedTuple):
    """How nodes are split."""

    #: As in `GrowthSettings`.
    n_thresholds: int | None
    #: As in `learn_binning`. A random level is then a random value.
    by_value: bool
    #: Whether trees need bootstrap samples in order to differ.
    bootstraps: bool

    def adapt(
        self, settings: GrowthSettings, binning: Binning, is_weighted: bool
    ) -> GrowthSettings:
        """Return the settings with which this splitter grows trees on a binning."""
        n_thresholds = self.n_thresholds
        if n_thresholds is None and (is_weighted or settings.min_weight_fraction_leaf):
            n_thresholds = _N_GOOD_THRESHOLDS  # the exhaustive search takes no weights
        # A column with NaNs is two features, so more are tried in proportion.
        n_features, n_columns = len(binning.columns), int(binning.columns.max()) + 1
        n_tried = math.ceil(settings.max_features * n_features / n_columns)
        return replace(
            settings, n_thresholds=n_thresholds, max_features=min(n_tried, n_features)
        )


# With this many thresholds, forests scored as well as with an exhaustive search.
_N_GOOD_THRESHOLDS = 16

SPLITTERS = {
    "random": Splitter(1, by_value=True, bootstraps=False),
    "best": Splitter(_N_GOOD_THRESHOLDS, by_value=False, bootstraps=True),
}
#: For `StructuredForest`, whose trees differ anyway through their random tests.
EXHAUSTIVE = Splitter(None, by_value=False, bootstraps=False)

# On fewer rows the trial is mostly chance, and "random" is usually better.
_MIN_TRIAL_ROWS = 500
# The trial's eight trees see half of the rows or fewer, so they cost about four.
_MAX_TRIAL_ROWS = 16_384
_N_TRIAL_TREES = 4
# The trial copies its rows, so it takes fewer of a wide table: 256 MB of doubles.
_MAX_TRIAL_CELLS = 2**25
# A lead of fewer standard errors than this is a draw. "random" wins a draw, being the
# better more often, unless the best thresholds give trees that are this much shallower.
# Those predict faster, and have found columns that random thresholds miss.
_MIN_LEAD = 1.0
_SHALLOWER = 0.75


class _Trial(NamedTuple):
    """How one splitter did."""

    #: Of each test row.
    errors: NDArray[np.float64]
    #: The mean depth of a training row's leaf.
    depth: float


def choose_splitter(data: WeightedRows, settings: GrowthSettings, seed: int) -> str:
    """Grow a few trees of each kind on half of some rows, and test them on the rest."""
    table, labels, rows, weights = data
    if len(rows) < _MIN_TRIAL_ROWS:
        return "random"
    random = np.random.default_rng(seed)
    n_fitting = max(_MAX_TRIAL_CELLS // table.shape[1], _MIN_TRIAL_ROWS)
    n_chosen = min(len(rows), _MAX_TRIAL_ROWS, n_fitting)
    chosen = random.choice(len(rows), n_chosen, replace=False)
    # A leaf of the trial holds the same share of its rows as a leaf of the forest.
    share = n_chosen / 2 / len(rows)
    settings = replace(
        settings,
        min_samples_split=max(2, int(share * settings.min_samples_split)),
        min_samples_leaf=max(1, int(share * settings.min_samples_leaf)),
    )
    rows, weights = rows[chosen], weights[chosen]
    # Each splitter's trial fills in the addresses and features of its own binning.
    unset = np.empty(0, int)
    samples = Samples(unset, labels.rows[rows], unset, weights=weights)
    samples = labels.describe(samples, seed)
    if samples.labels is not None:  # bit planes give no distances to judge by
        return "random"
    seeds = random.integers(2**62, size=_N_TRIAL_TREES).tolist()
    part = table[rows]
    best = _run_trial(part, samples, SPLITTERS["best"], settings, seeds)
    other = _run_trial(part, samples, SPLITTERS["random"], settings, seeds)

    leads = weights[len(rows) // 2 :] * (other.errors - best.errors)
    margin = _MIN_LEAD * leads.std() / math.sqrt(len(leads))
    if abs(leads.mean()) > margin:
        return "best" if leads.mean() > 0 else "random"
    return "best" if best.depth < _SHALLOWER * other.depth else "random"


def _run_trial(
    table: Table,
    samples: Samples,
    splitter: Splitter,
    settings: GrowthSettings,
    seeds: list[int],
) -> _Trial:
    """Grow trees on the first half of the rows, and test them on the second."""
    n_rows = table.shape[0]
    half = n_rows // 2
    binning = learn_binning(table, slice(half), splitter.by_value, 1)
    levels, offsets = binning.to_levels(table), binning.offsets()
    addresses = np.arange(n_rows) * levels.shape[1]
    settings = splitter.adapt(settings, binning, is_weighted=True)
    trees, depths = [], []
    for seed in seeds:
        counts = count_draws(seed, half, half) if splitter.bootstraps else np.ones(half)
        drawn = np.flatnonzero(counts)
        own = samples._replace(
            addresses=addresses[drawn],
            rows=samples.rows[drawn],
            features=np.arange(len(offsets)),
            weights=counts[drawn] * np.asarray(samples.weights)[drawn],
        )
        tree = grow_tree(levels, offsets, own, settings, seed)
        is_leaf = tree.feature == LEAF
        trees.append(tree.pruned(is_leaf, tree.medoid))
        depths.append(np.average(tree.depth, weights=tree.size * is_leaf))
    labels = np.arange(samples.rows.max() + 1)
    compiled = CompiledTrees(*join_trees(trees), offsets, labels)
    votes = compiled.descend(levels, addresses[half:])
    errors = _errors_of_endless_forest(votes, samples.rows[half:], samples.targets)
    return _Trial(errors, float(np.mean(depths)))


def _errors_of_endless_forest(
    votes: NDArray[np.int32], truth: NDArray[Any], targets: NDArray[np.float64] | None
) -> NDArray[np.float64]:
    """Estimate each row's squared error if infinitely many such trees were averaged.

    Averaging removes the trees' variance from their error. That variance is half the
    mean squared distance between the votes of two trees.
    """

    def distances(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
        if targets is None:
            return first != second
        gaps = targets[first] - targets[second]
        return np.einsum("...k,...k->...", gaps, gaps)

    one, other = np.triu_indices(len(votes), 1)
    variances = distances(votes[one], votes[other]).mean(axis=0) / 2
    return distances(votes, truth).mean(axis=0) - variances
