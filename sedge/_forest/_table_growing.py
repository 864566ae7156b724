"""Grow one tree of a table.

In a stored tree, a node's `FEATURE` is a row of the forest's table of splits, and its
`THRESHOLD` is 0. So the trees do not depend on how the training table was binned, and
a warm start can add trees from another table.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._forest._growing import Samples, Tree, grow_tree
from sedge._forest._nodes import CHILD, FEATURE, LEAF
from sedge._forest._settings import GrowthSettings


class TrainingLabels(ABC):
    """The labels of a training table, as one kind of forest learns them."""

    #: One row for each label: what a leaf holds if that label stands for it.
    values: Any
    #: For each row of the table, the index of its label.
    rows: NDArray[np.integer[Any]]

    @abstractmethod
    def describe(self, samples: Samples, seed: int) -> Samples:
        """Add to a tree's samples whatever the tree core needs to compare labels."""

    def reweigh(self, rows: NDArray[Any], weights: NDArray[Any]) -> NDArray[Any]:
        """Adjust the weights of the rows that were drawn for one tree."""
        return weights

    def summarise(self, tree: Tree) -> tuple[NDArray[np.int32], Any]:
        """Return each leaf's value, and the new rows of values that those refer to.

        New rows are numbered on from the labels. There are none if each leaf holds
        its medoid.
        """
        return tree.medoid, None


class GrownTree(NamedTuple):
    """A stored tree, whose features still index all the cuts of the binning."""

    nodes: NDArray[np.int32]
    #: The rows that `TrainingLabels.summarise` added, or None.
    new_values: Any
    #: Each column's share of the impurity that the tree removes.
    importances: NDArray[np.float64]


class TrainingTable(NamedTuple):
    """What all the trees of one fit learn from."""

    levels: NDArray[np.uint8]
    #: Of the `Binning`: the offsets, columns and first cuts of its features.
    offsets: NDArray[np.int32]
    columns: NDArray[np.int32]
    starts: NDArray[np.int64]
    labels: TrainingLabels
    #: The rows whose weight is above 0, and their weights unless those are all equal.
    rows: NDArray[np.intp]
    weights: NDArray[np.float64] | None
    #: The size of each tree's bootstrap sample, or 0 to take every row.
    n_drawn: int


def count_draws(seed: int, n_rows: int, n_drawn: int) -> NDArray[np.intp]:
    """Return how often each row is in a tree's bootstrap sample."""
    drawn = np.random.default_rng(seed).integers(n_rows, size=n_drawn)
    return np.bincount(drawn, minlength=n_rows)


def grow_table_tree(
    training: TrainingTable, settings: GrowthSettings, seed: int, stop: Sequence[bool]
) -> GrownTree:
    """Grow one tree, and put it in the form in which it is stored."""
    labels, rows, weights = training.labels, training.rows, training.weights
    if training.n_drawn:
        counts = count_draws(seed, len(rows), training.n_drawn)
        repeated = counts if weights is None else counts * weights
        rows = rows[counts > 0]
        weights = labels.reweigh(rows, repeated[counts > 0])
    samples = Samples(
        addresses=rows * training.levels.shape[1],
        rows=labels.rows[rows],
        features=np.arange(len(training.offsets)),
        weights=weights,
    )
    samples = labels.describe(samples, seed)
    tree = grow_tree(training.levels, training.offsets, samples, settings, seed, stop)

    is_leaf = tree.feature == LEAF
    leaf_values, new_values = labels.summarise(tree)
    cuts = training.starts[tree.feature] + tree.threshold
    nodes = np.zeros((len(is_leaf), 3), np.int32)
    nodes[:, FEATURE] = np.where(is_leaf, LEAF, cuts)
    nodes[:, CHILD] = np.where(is_leaf, leaf_values, tree.child)
    gains = np.bincount(training.columns, tree.feature_gains(len(training.columns)))
    return GrownTree(nodes, new_values, gains / (gains.sum() or 1))
