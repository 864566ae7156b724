"""What the classifier and the regressor share: their labels are vectors to average.

A class is the vector of its indicators. A split lowers the squared error of those
vectors, a leaf holds their mean, and the forest predicts the mean of its leaves.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from sedge._checks._parameters import check_choice
from sedge._forest._growing import Samples, Tree
from sedge._forest._settings import MAX_TARGETS, GrowthSettings
from sedge._forest._splitters import SPLITTERS, Splitter, WeightedRows, choose_splitter
from sedge._forest._table_forest import BaseTableForest
from sedge._forest._table_growing import TrainingLabels

PREDICTIONS = ("mean", "medoid")

# Longer vectors are projected, afresh for each tree, to a sixth of their length within
# these limits. Time grows with the length, and the projection's noise shrinks. The
# lengths are odd because the tree core adds up the weight and the targets in pairs.
_MAX_EXACT_TARGETS = 31
_MIN_PROJECTED, _MAX_PROJECTED = 15, MAX_TARGETS - 1
# Larger nodes are split on a sample of this size, which still holds a class that is as
# rare as one row in a thousand.
_MAX_SPLIT_SAMPLES = 16_384


class VectorLabels(TrainingLabels):
    """Labels as vectors.

    Parameters
    ----------
    values : {ndarray, sparse array} of shape (n_labels, width)
        The distinct labels.
    rows : ndarray of shape (n_rows,)
        The index of each row's label.
    targets : {ndarray, sparse array} of shape (n_labels, n_targets) or None
        Vectors whose squared error the splits lower, or None for plain classes.
    prediction : {"mean", "medoid"}
        What a leaf with several labels holds.
    """

    def __init__(
        self, values: Any, rows: NDArray[Any], targets: Any, prediction: str
    ) -> None:
        self.values, self.rows, self.prediction = values, rows, prediction
        if sparse.issparse(targets) and targets.shape[1] <= _MAX_EXACT_TARGETS:
            targets = targets.toarray()
        self.targets = targets

    def describe(self, samples: Samples, seed: int) -> Samples:
        """Give a tree the targets, or its own projection of them."""
        targets = self.targets
        if targets is None:
            return samples
        if targets.shape[1] > _MAX_EXACT_TARGETS:
            targets = targets @ _draw_projection(targets.shape[1], seed)
        if sparse.issparse(targets):
            targets = targets.toarray()
        return samples._replace(targets=np.ascontiguousarray(targets, float))

    def summarise(self, tree: Tree) -> tuple[NDArray[np.int32], Any]:
        """Give each leaf that has several labels their weighted mean as a new value."""
        if self.prediction == "medoid":
            return tree.medoid, None
        leaves = tree.leaves_in_order()
        sizes = tree.size[leaves]
        is_odd = tree.rows != tree.medoid[leaves].repeat(sizes)
        if not is_odd.any():
            return tree.medoid, None

        # One row of a sparse matrix holds the shares of one mixed leaf's labels.
        is_mixed = np.logical_or.reduceat(is_odd, tree.start[leaves])
        members, sizes = is_mixed.repeat(sizes), sizes[is_mixed]
        starts = np.append(0, np.cumsum(sizes))
        shares = np.ones(starts[-1]) if tree.weights is None else tree.weights[members]
        shares /= np.add.reduceat(shares, starts[:-1]).repeat(sizes)
        n_labels = self.values.shape[0]
        mixtures = sparse.csr_array(
            (shares, tree.rows[members], starts), shape=(len(sizes), n_labels)
        )
        leaf_values = tree.medoid.copy()
        leaf_values[leaves[is_mixed]] = n_labels + np.arange(len(sizes))
        return leaf_values, self.mix(mixtures)

    def mix(self, mixtures: sparse.csr_array) -> Any:
        """Return the mean vector of each mixture of labels."""
        return mixtures @ self.values


def _draw_projection(width: int, seed: int) -> sparse.csr_array:
    """Draw a map to fewer numbers that keeps squared distances on average.

    Each entry is added to one of the numbers, with a random sign. The factors also vary
    in size, so that no two entries cancel exactly and hide a difference of labels.
    """
    n_targets = min(max(width // 6 | 1, _MIN_PROJECTED), _MAX_PROJECTED)
    random = np.random.default_rng([seed, width])
    factors = random.choice([-1, 1], width) * np.sqrt(random.uniform(0.5, 1.5, width))
    columns = random.permutation(width) % n_targets
    return sparse.csr_array(
        (factors, columns, np.arange(width + 1)), shape=(width, n_targets)
    )


def distinct_rows(rows: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Return the distinct rows of a 2-D array, and the index of each row among them."""
    keys = np.ascontiguousarray(rows)
    if rows.shape[1] > 1:  # comparing bytes is far quicker than np.unique(axis=0)
        keys = keys.view(f"V{keys[0].nbytes}")
    _, first, indices = np.unique(keys.ravel(), return_index=True, return_inverse=True)
    return rows[first], indices


class BaseAveragingForest(BaseTableForest):
    """A forest that averages vectors."""

    prediction: str
    splitter: str

    splitter_: str
    prediction_: str
    label_shape_: tuple[int, ...]

    @property
    def n_outputs_(self) -> int:
        """The number of entries in a label."""
        return int(np.prod(self.label_shape_))

    def _check_labels(self, y: ArrayLike | None) -> NDArray[Any]:
        labels = super()._check_labels(y)
        return labels[:, 0] if labels.shape[1:] == (1,) else labels

    def _record_labels(self, y: NDArray[Any]) -> None:
        prediction = check_choice(self.prediction, "prediction", PREDICTIONS)
        self._keep_or_compare("prediction_", prediction, "prediction")
        self._keep_or_compare("label_shape_", y.shape[1:], "the shape of a label")

    def _averaging_settings(self, **settings: Any) -> GrowthSettings:
        # The splitter will set n_thresholds. Any number lifts the limit on classes.
        return GrowthSettings(
            max_split_samples=_MAX_SPLIT_SAMPLES, n_thresholds=1, **settings
        )

    def _choose_splitter(
        self, rows: WeightedRows, settings: GrowthSettings, seed: int
    ) -> Splitter:
        if check_choice(self.splitter, "splitter", ("auto", *SPLITTERS)) != "auto":
            self.splitter_ = self.splitter
        elif not hasattr(self, "splitter_"):  # a warm start keeps the first choice
            self.splitter_ = choose_splitter(rows, settings, seed)
        return SPLITTERS[self.splitter_]

    def _check_state(self) -> None:
        check_choice(self.splitter_, "splitter_", SPLITTERS)
        check_choice(self.prediction_, "prediction_", PREDICTIONS)
        shape = self.label_shape_
        if not isinstance(shape, tuple) or not all(
            type(n) is int and n > 0 for n in shape
        ):
            raise ValueError("label_shape_ is not a shape")
        super()._check_state()
