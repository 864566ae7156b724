"""What the forests for tables share: checks, warm starts, bagging and storage."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array, check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data

from sedge._checks._parameters import check_choice, check_number
from sedge._checks._types import RandomStateLike
from sedge._forest._binning import COLUMN, Binning, Table, learn_binning
from sedge._forest._growing import draw_seeds, grow_forest
from sedge._forest._nodes import FEATURE, LEAF, VALUE, check_trees, join_trees
from sedge._forest._settings import (
    MAX_COUNT,
    MAX_TREES,
    GrowthSettings,
    count_features_tried,
)
from sedge._forest._splitters import Splitter, WeightedRows
from sedge._forest._table_descent import TableTrees
from sedge._forest._table_growing import (
    GrownTree,
    TrainingLabels,
    TrainingTable,
    count_draws,
    grow_table_tree,
)
from sedge._storage._state import StorableMixin, check_stored_array

# With min_samples_split=None, nodes with less than one in this many rows are not split.
# Each tree then takes a few megabytes, however long the table is.
_FINEST_DIVISION = 2**16
# `fit` readies forests of up to this many nodes for prediction, which takes 12 bytes a
# node. Larger ones wait until they are used, in case they are only stored.
_MAX_NODES_COMPILED_IN_FIT = 2**22
# The least share of the heaviest weight that is told from it. Lighter rows get this.
LEAST_WEIGHT = 1e-30

#: The columns of ``draws_``: a tree's seed, how many rows it could draw from, and how
#: many it drew, which is 0 without a bootstrap.
_SEED, _N_ROWS, _N_DRAWN = range(3)


class Compiled(NamedTuple):
    """A fitted forest, ready to predict."""

    trees: TableTrees
    #: Whatever `BaseTableForest._compile_leaves` returned.
    leaves: Any


class BaseTableForest(StorableMixin, BaseEstimator, ABC):
    """A forest over the rows of a table. Subclasses say what labels and leaves are."""

    n_estimators: int
    max_features: int | float | str | None
    max_depth: int | None
    min_samples_split: int | float | None
    min_samples_leaf: int | float
    min_weight_fraction_leaf: float
    bootstrap: bool | str
    max_samples: int | float | None
    oob_score: bool | Callable[..., float]
    warm_start: bool
    n_jobs: int | None
    random_state: RandomStateLike
    verbose: bool

    nodes_: NDArray[np.int32]
    roots_: NDArray[np.int32]
    splits_: NDArray[np.float64]
    draws_: NDArray[np.int64]
    importance_sums_: NDArray[np.float64] | None

    @abstractmethod
    def _learn_labels(self, y: NDArray[Any]) -> TrainingLabels:
        """Encode ``y``, and record its kind, or in a warm start compare it."""

    @abstractmethod
    def _settings(self, labels: Any, **limits: Any) -> GrowthSettings:
        """Complete the settings that all forests read from their parameters."""

    @abstractmethod
    def _choose_splitter(
        self, rows: WeightedRows, settings: GrowthSettings, seed: int
    ) -> Splitter:
        """Say how nodes are split."""

    @abstractmethod
    def _append_values(self, parts: list[Any]) -> None:
        """Add rows to the leaf values. ``parts`` may be emptied, to save memory."""

    @abstractmethod
    def _count_values(self) -> int:
        """Return the number of leaf values."""

    @abstractmethod
    def _width(self) -> int:
        """Return about how many numbers it takes to predict one row."""

    @abstractmethod
    def _predict_leaves(self, leaves: NDArray[np.int32]) -> NDArray[Any]:
        """Predict from leaf values of shape (n_trees, n_rows). -1 is no vote."""

    @abstractmethod
    def _score(
        self, y: NDArray[Any], predicted: NDArray[Any], weights: NDArray[Any]
    ) -> float:
        """Compare labels with predictions of the same shape."""

    def _class_weights(self, labels: Any, weights: NDArray[Any]) -> NDArray[Any]:
        """Return the rows' weights, adjusted for their labels."""
        return weights

    def _compile_leaves(self) -> Any:
        """Derive from the fitted attributes what `_predict_leaves` needs."""

    def _keep_out_of_bag(self, over_rows: Callable[..., NDArray[Any]]) -> None:
        """Store the means of the trees that did not draw each row, if there are any."""

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Grow the forest. If that fails, the forest stays as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The table. NaN, or a masked entry, is a missing value.
        y : array-like of shape (n_samples,), (n_samples, d) or (n_samples, h, w)
            A label for each row.
        sample_weight : array-like of shape (n_samples,), optional
            How much each row counts. A row of weight 0 is left out.

        Returns
        -------
        self
        """
        before = vars(self).copy()
        try:
            self._fit(X, y, sample_weight)
        except BaseException:
            self.__dict__ = before
            raise
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Predict a label for each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The table.

        Returns
        -------
        ndarray of shape (n_samples, ...)
            Labels of the shape seen in ``fit``.
        """
        return self._over_leaves(X, self._predict_leaves)

    def apply(self, X: ArrayLike) -> NDArray[np.int32]:
        """Find the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The table.

        Returns
        -------
        ndarray of shape (n_samples, n_estimators)
            Index of the leaf within its tree.
        """
        check_is_fitted(self)
        return self._compiled().trees.find_leaves(self._check_table(X), self.n_jobs)

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each column's share of the impurity that the splits remove.

        The shares add up to 1, unless no tree has a split. As in scikit-learn, they
        come from the training set, and favour columns with many distinct values.
        """
        check_is_fitted(self)
        if self.importance_sums_ is None:
            raise AttributeError(
                "This forest was stored without feature_importances_. Fit it again."
            )
        return self.importance_sums_ / (self.importance_sums_.sum() or 1)

    def _fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None) -> None:
        n_trees = check_number(
            self.n_estimators, "n_estimators", integer=True, above=0, at_most=MAX_TREES
        )
        check_choice(self.warm_start, "warm_start", (False, True))
        is_warm = self.warm_start and hasattr(self, "nodes_")
        for name in self._fitted_attributes():
            if not is_warm or name.startswith("oob_"):
                delattr(self, name)
        table = self._check_table(X, reset=not is_warm)
        y = self._check_labels(y)
        check_consistent_length(table, y)
        given_weights = _check_weights(sample_weight, len(y))
        if not is_warm:
            self._start_empty()
        n_grown = len(self.roots_)
        if n_trees < n_grown:
            raise ValueError(
                f"n_estimators={n_trees} must be larger or equal to the {n_grown} "
                "trees that the forest has when warm_start=True."
            )

        labels = self._learn_labels(y)
        weights = self._class_weights(labels, given_weights)
        rows = np.flatnonzero(weights)
        if len(rows) == 0:
            raise ValueError("class_weight leaves every row with a weight of zero.")
        self._check_bagging()
        if n_trees > n_grown:
            kept = np.maximum(weights[rows] / weights.max(), LEAST_WEIGHT)
            self._add_trees(WeightedRows(table, labels, rows, kept), n_trees)
        elif not self.oob_score:
            warnings.warn(
                "Warm-start fitting without increasing n_estimators does not fit new "
                "trees.",
                stacklevel=3,
            )
        if self.oob_score:
            self._score_out_of_bag(table, y, rows, given_weights)
        if len(self.nodes_) <= _MAX_NODES_COMPILED_IN_FIT:
            self._compiled()

    def _start_empty(self) -> None:
        self.nodes_, self.roots_ = np.empty((0, 3), np.int32), np.empty(0, np.int32)
        self.splits_, self.draws_ = np.empty((0, 3)), np.empty((0, 3), np.int64)
        self.importance_sums_ = np.zeros(self.n_features_in_)

    def _keep_or_compare(self, name: str, value: Any, meaning: str) -> None:
        """Set a fitted attribute, which a warm start may not change."""
        if getattr(self, name, value) != value:
            raise ValueError(
                f"A warm start cannot change {meaning} from {getattr(self, name)!r} to "
                f"{value!r}. Set warm_start=False to start afresh."
            )
        setattr(self, name, value)

    def _check_table(self, X: ArrayLike, reset: bool = False) -> Table:
        if isinstance(X, np.ma.MaskedArray):  # scikit-learn reads under the mask
            X = np.where(X.mask, np.nan, X.data)
        # The dtype is kept, since a converted copy could be larger than the forest.
        return validate_data(
            self, X, reset=reset, accept_sparse="csr", ensure_all_finite="allow-nan"
        )

    def _check_labels(self, y: ArrayLike | None) -> NDArray[Any]:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is "
                "None."
            )
        if sparse.issparse(y):
            raise ValueError("A sparse y is not supported. Pass y.toarray().")
        if np.ma.is_masked(y):
            raise ValueError(
                "y has masked entries. Leave out those rows, or fill them."
            )
        labels = check_array(
            y, dtype=None, ensure_2d=False, allow_nd=True, input_name="y"
        )
        if labels.dtype == object and not all(isinstance(v, str) for v in labels.flat):
            labels = check_array(
                np.array(labels.tolist()), dtype=None, ensure_2d=False, allow_nd=True
            )
        is_text = labels.dtype == object and isinstance(labels.flat[0], str)
        if labels.size == 0 or not (is_text or labels.dtype.kind in "biufSU"):
            raise ValueError(
                "y must hold numbers or strings, at least one per row, got dtype "
                f"{labels.dtype} and shape {labels.shape}."
            )
        return labels

    def _check_bagging(self) -> None:
        if not callable(self.oob_score):
            check_choice(self.oob_score, "oob_score", (False, True))
        check_choice(self.bootstrap, "bootstrap", ("auto", False, True))
        if not self.bootstrap and (self.oob_score or self.max_samples is not None):
            raise ValueError(
                "oob_score and max_samples are only available if bootstrap=True or "
                "'auto'."
            )

    def _count_drawn(self, n_rows: int, splitter: Splitter) -> int:
        """Return the size of each tree's bootstrap sample, or 0 to take every row."""
        if self.max_samples is not None:
            return _count_rows(self.max_samples, "max_samples", n_rows, 1)
        if self.bootstrap == "auto":
            return n_rows if self.oob_score or splitter.bootstraps else 0
        return n_rows if self.bootstrap else 0

    def _limits(self, n_rows: int) -> dict[str, Any]:
        """Turn the parameters that may be None or fractions into counts."""
        min_split = self.min_samples_split
        if min_split is None:
            min_split = max(2, math.ceil(n_rows / _FINEST_DIVISION))
        n_tried = count_features_tried(self.max_features, self.n_features_in_)
        return {
            "max_features": n_tried,
            "max_depth": MAX_COUNT if self.max_depth is None else self.max_depth,
            "min_samples_split": _count_rows(min_split, "min_samples_split", n_rows, 2),
            "min_samples_leaf": _count_rows(
                self.min_samples_leaf, "min_samples_leaf", n_rows, 1
            ),
            "min_weight_fraction_leaf": check_number(
                self.min_weight_fraction_leaf,
                "min_weight_fraction_leaf",
                at_least=0,
                at_most=0.5,
            ),
        }

    def _add_trees(self, data: WeightedRows, n_trees: int) -> None:
        """Grow trees until there are ``n_trees``."""
        table, labels, rows, weights = data
        # A warm start skips the seeds already used, so that it grows the same trees.
        trial_seed, *seeds = draw_seeds(self.random_state, 1 + n_trees)
        seeds = seeds[len(self.roots_) :]
        settings = self._settings(labels, **self._limits(len(rows)))
        splitter = self._choose_splitter(data, settings, trial_seed)
        n_drawn = self._count_drawn(len(rows), splitter)
        is_even = weights.min() == 1

        binned = slice(None) if len(rows) == table.shape[0] else rows
        binning = learn_binning(table, binned, splitter.by_value, self.n_jobs)
        is_weighted = n_drawn > 0 or not is_even
        settings = splitter.adapt(settings, binning, is_weighted)
        training = TrainingTable(
            binning.to_levels(table, self.n_jobs),
            binning.offsets(),
            binning.columns,
            binning.starts,
            labels,
            rows,
            None if is_even else weights,
            n_drawn,
        )
        grow = partial(grow_table_tree, training, settings)
        trees = grow_forest(grow, seeds, self.n_jobs, self.verbose)
        del grow, training  # frees the levels before the trees are joined

        draws = [(seed, len(rows), n_drawn) for seed in seeds]
        self.draws_ = np.concatenate([self.draws_, draws], dtype=np.int64)
        if self.importance_sums_ is not None:
            importances = (tree.importances for tree in trees)
            self.importance_sums_ = sum(importances, self.importance_sums_)
        self._store_trees(trees, binning, labels)

    def _store_trees(
        self, trees: list[GrownTree], binning: Binning, labels: TrainingLabels
    ) -> None:
        """Move the trees into the forest, with the cuts and labels that they use."""
        n_labels = labels.values.shape[0]
        uses_cut, uses_label = (
            np.zeros(len(binning.cuts), bool),
            np.zeros(n_labels, bool),
        )
        for tree in trees:
            cuts, values = tree.nodes[:, FEATURE], tree.nodes[:, VALUE]
            uses_cut[cuts[cuts != LEAF]] = True
            uses_label[values[(cuts == LEAF) & (values < n_labels)]] = True

        # The leaf values are the earlier ones, then the labels, then each tree's own.
        n_values = self._count_values() if len(self.roots_) else 0
        cut_numbers = np.append(len(self.splits_) + np.cumsum(uses_cut) - 1, LEAF)
        label_numbers = n_values + np.cumsum(uses_label) - 1
        parts = [labels.values[np.flatnonzero(uses_label)]]
        n_values += parts[0].shape[0]
        for nodes, new_values, _ in trees:
            leaves = np.flatnonzero(nodes[:, FEATURE] == LEAF)
            values = nodes[leaves, VALUE]
            nodes[leaves, VALUE] = np.where(
                values < n_labels,
                label_numbers.take(values, mode="clip"),
                values - n_labels + n_values,
            )
            nodes[:, FEATURE] = cut_numbers[nodes[:, FEATURE]]
            if new_values is not None:
                parts.append(new_values)
                n_values += new_values.shape[0]

        # Joining copies, so each kind of array is let go before the next is joined.
        earlier = [self.nodes_] if len(self.roots_) else []
        self.nodes_, roots = join_trees(earlier + [tree.nodes for tree in trees])
        trees.clear()
        self.roots_ = np.append(self.roots_, roots[len(earlier) :])
        self.splits_ = np.vstack([self.splits_, binning.splits(uses_cut.nonzero()[0])])
        self._append_values(parts)

    def _score_out_of_bag(
        self,
        table: Table,
        y: NDArray[Any],
        rows: NDArray[np.intp],
        weights: NDArray[np.float64],
    ) -> None:
        """Predict each row from the trees that did not draw it."""
        if (self.draws_[:, _N_ROWS] != len(rows)).any() or (
            self.draws_[:, _N_DRAWN] == 0
        ).any():
            raise ValueError(
                "oob_score needs every tree to have drawn a bootstrap sample from the "
                "same rows, which the earlier trees of this warm start did not. Set "
                "bootstrap=True from the first fit, and keep the table."
            )
        in_bag = np.zeros((len(self.draws_), len(y)), bool)
        for drawn, (seed, n_rows, n_drawn) in zip(in_bag, self.draws_, strict=True):
            drawn[rows] = count_draws(seed, n_rows, n_drawn) > 0
        trees = self._compiled().trees

        def over_rows(combine: Callable[..., NDArray[Any]]) -> NDArray[Any]:
            def without_bag(leaves: NDArray[np.int32], batch: slice) -> NDArray[Any]:
                leaves[in_bag[:, batch]] = -1
                return combine(leaves)

            return trees.map_rows(table, without_bag, self._width(), self.n_jobs)

        has_votes = ~in_bag.all(axis=0)
        if not has_votes.all():
            warnings.warn(
                f"Every tree drew {np.count_nonzero(~has_votes)} of the rows, so "
                "oob_score_ leaves them out. Use more trees.",
                stacklevel=4,
            )
        scored = has_votes & (weights > 0)
        truth, predicted = y[scored], over_rows(self._predict_leaves)[scored]
        if not scored.any():
            score = math.nan
        elif callable(self.oob_score):
            score = self.oob_score(truth, predicted)
        else:
            score = self._score(truth, predicted, weights[scored])
        self._keep_out_of_bag(over_rows)
        self.oob_score_ = score

    def _checked_score(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> float:
        predicted, labels = self.predict(X), self._check_labels(y)
        check_consistent_length(predicted, labels)
        if labels.shape != predicted.shape:
            raise ValueError(
                f"y has labels of shape {labels.shape[1:]}, but the forest was fitted "
                f"on labels of shape {predicted.shape[1:]}."
            )
        return self._score(
            labels, predicted, _check_weights(sample_weight, len(labels))
        )

    def _over_leaves(
        self, X: ArrayLike, combine: Callable[[NDArray[np.int32]], NDArray[Any]]
    ) -> NDArray[Any]:
        """Apply ``combine`` to the leaf values that the rows reach, batch by batch."""
        check_is_fitted(self)
        table = self._check_table(X)
        return self._compiled().trees.map_rows(
            table, lambda leaves, _: combine(leaves), self._width(), self.n_jobs
        )

    def _compiled(self) -> Compiled:
        return self._derived(self._compile)

    def _compile(self) -> Compiled:
        trees = TableTrees(self.nodes_, self.roots_, self.splits_)
        return Compiled(trees, self._compile_leaves())

    def _check_state(self) -> None:
        splits = check_stored_array(self.splits_, "splits_", np.float64, (None, 3))
        columns = splits[:, COLUMN]
        if ((columns < 0) | (columns >= self.n_features_in_)).any():
            raise ValueError("a column index is out of range")
        check_trees(self.nodes_, self.roots_, len(splits), self._count_values())
        check_stored_array(self.draws_, "draws_", np.int64, (len(self.roots_), 3))
        if self.importance_sums_ is not None:
            shape = (self.n_features_in_,)
            check_stored_array(self.importance_sums_, "importance_sums_", float, shape)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        tags.target_tags.multi_output = True
        return tags


def _check_weights(sample_weight: ArrayLike | None, n_rows: int) -> NDArray[np.float64]:
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        sample_weight, dtype=float, ensure_2d=False, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight must hold one weight for each of the {n_rows} rows, got "
            f"shape {weights.shape}."
        )
    if weights.min() < 0:
        raise ValueError("Negative values in sample_weight have no meaning here.")
    if weights.max() == 0:
        raise ValueError("sample_weight must hold at least one non-zero weight.")
    return weights / weights.max()


def _count_rows(value: Any, name: str, n_rows: int, least: int) -> int:
    """Read a number of rows that may be given as a fraction of ``n_rows``."""
    if isinstance(value, Integral):
        return check_number(
            value, name, integer=True, at_least=least, at_most=MAX_COUNT
        )
    share = check_number(value, f"{name}, if not an integer,", above=0, at_most=1)
    return max(least, math.ceil(share * n_rows))
