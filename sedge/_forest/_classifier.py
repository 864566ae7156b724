"""A forest that predicts one class or thousands for each row of a table."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets

from sedge._checks._parameters import check_choice
from sedge._checks._types import RandomStateLike
from sedge._forest._averaging_forest import BaseAveragingForest
from sedge._forest._class_labels import ClassLabels, ClassTable
from sedge._forest._settings import N_TESTS, GrowthSettings
from sedge._runtime._dispatch import VectorKernels
from sedge._storage._state import check_stored_array

_kernels = VectorKernels("sedge._forest._leaf_kernels")

Probabilities: TypeAlias = NDArray[np.float64] | list[NDArray[np.float64]]
ClassWeight: TypeAlias = str | dict[Any, float] | list[dict[Any, float]] | None

_CRITERIA = {"gini": "gini", "entropy": "entropy", "log_loss": "entropy"}
_BALANCED = ("balanced", "balanced_subsample")


class StructuredForestClassifier(ClassifierMixin, BaseAveragingForest):
    """DOC"""

    classes_: Any
    leaf_starts_: NDArray[np.int64]
    leaf_classes_: NDArray[np.int32]
    leaf_shares_: NDArray[np.float32]

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        prediction: str = "mean",
        splitter: str = "auto",
        criterion: str = "gini",
        max_features: int | float | str | None = "sqrt",
        max_depth: int | None = None,
        min_samples_split: int | float | None = None,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        class_weight: ClassWeight = None,
        bootstrap: bool | str = "auto",
        max_samples: int | float | None = None,
        oob_score: bool | Callable[..., float] = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: bool = False,
    ) -> None:
        self.n_estimators = n_estimators
        self.prediction = prediction
        self.splitter = splitter
        self.criterion = criterion
        self.max_features = max_features
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.class_weight = class_weight
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.oob_score = oob_score
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @property
    def n_classes_(self) -> int | list[int]:
        """The number of classes, or a list with that of each output."""
        if isinstance(self.classes_, list):
            return [len(classes) for classes in self.classes_]
        return len(self.classes_)

    def predict_proba(self, X: ArrayLike) -> Probabilities:
        """Average each class's share of the leaves that a row reaches.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The table.

        Returns
        -------
        ndarray or list of ndarray
            Of shape (n_samples, n_classes) for one output, a list of those for several,
            and of shape (n_samples, h, w, n_classes) for masks. Classes are in the
            order of ``classes_``.
        """
        return self._by_output(self._over_leaves(X, self._average))

    def predict_log_proba(self, X: ArrayLike) -> Probabilities:
        """Return the logarithms of `predict_proba`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The table.

        Returns
        -------
        ndarray or list of ndarray
            Minus infinity for a class that no leaf holds.
        """
        with np.errstate(divide="ignore"):
            return self._by_output(np.log(self._over_leaves(X, self._average)))

    def score(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the accuracy.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The table.
        y : array-like of shape (n_samples, ...)
            The true labels.
        sample_weight : array-like of shape (n_samples,), optional
            Weights of the rows.

        Returns
        -------
        float
            The share of entries that are right. For a multi-label table, whose outputs
            all have the same two classes, it is as in scikit-learn the share of rows
            that are wholly right.
        """
        return self._checked_score(X, y, sample_weight)

    def _learn_labels(self, y: NDArray[Any]) -> ClassLabels:
        self._record_labels(y)
        check_classification_targets(y.reshape(-1))
        if not hasattr(self, "classes_"):
            is_table = y.ndim == 2
            self.classes_ = list(map(np.unique, y.T)) if is_table else np.unique(y)
        criterion = _CRITERIA[check_choice(self.criterion, "criterion", _CRITERIA)]
        return ClassLabels(
            y,
            ClassTable.of(self.classes_, self.n_outputs_),
            self.prediction_,
            by_entropy=criterion == "entropy",
            balances_trees=self.class_weight == "balanced_subsample",
        )

    def _class_weights(
        self, labels: ClassLabels, weights: NDArray[Any]
    ) -> NDArray[Any]:
        if self.class_weight is None:
            return weights
        if not isinstance(self.class_weight, dict | list):
            check_choice(self.class_weight, "class_weight", _BALANCED)
            rows = np.flatnonzero(weights)
            balanced = np.zeros_like(weights)
            balanced[rows] = labels.balance(rows, weights[rows])
            return balanced
        classes = labels.table.classes[labels.slots]
        if labels.is_mask:
            factors = compute_sample_weight(self.class_weight, classes.ravel())
            factors = factors.reshape(classes.shape).mean(axis=1)
        else:
            factors = compute_sample_weight(self.class_weight, classes)
        if not 0 <= factors.min() <= factors.max() < np.inf:
            raise ValueError("class_weight must hold finite weights of at least 0.")
        return weights * factors[labels.rows]

    def _settings(self, labels: ClassLabels, **limits: Any) -> GrowthSettings:
        if labels.planes is not None:
            limits |= {"discretize": "signs", "n_value_tests": N_TESTS, "nominal": True}
        return self._averaging_settings(
            criterion=_CRITERIA[self.criterion],
            n_classes=len(labels.slots) if labels.planes is None else 2,
            **limits,
        )

    def _append_values(self, parts: list[Any]) -> None:
        sizes = [np.diff(part.indptr) for part in parts]
        classes, shares = (
            [part.indices for part in parts],
            [part.data for part in parts],
        )
        parts.clear()
        if hasattr(self, "leaf_starts_"):
            sizes.insert(0, np.diff(self.leaf_starts_))
            classes.insert(0, self.leaf_classes_)
            shares.insert(0, self.leaf_shares_)
        self.leaf_classes_ = np.concatenate(classes, dtype=np.int32)
        del classes
        self.leaf_shares_ = np.concatenate(shares, dtype=np.float32)
        del shares
        self.leaf_starts_ = np.concatenate([[0], *sizes], dtype=np.int64)
        np.cumsum(self.leaf_starts_, out=self.leaf_starts_)

    def _count_values(self) -> int:
        return len(self.leaf_starts_) - 1

    def _width(self) -> int:
        return len(self._compiled().leaves.classes)

    def _compile_leaves(self) -> ClassTable:
        return ClassTable.of(self.classes_, self.n_outputs_)

    def _average(self, leaves: NDArray[np.int32]) -> NDArray[np.float64]:
        """Return the probability of each slot, of shape (n_rows, n_slots)."""
        classes, bounds = self._compiled().leaves
        means = np.zeros((leaves.shape[1], len(classes)))
        rows = self.leaf_starts_, self.leaf_classes_, self.leaf_shares_
        _kernels.average_sparse(leaves, *rows, bounds, means)
        return means

    def _predict_leaves(self, leaves: NDArray[np.int32]) -> NDArray[Any]:
        classes, bounds = self._compiled().leaves
        means = self._average(leaves)
        n_rows, n_outputs = len(means), len(bounds) - 1
        if self.prediction_ == "medoid" and n_outputs > 1:
            labels = self.leaf_classes_.reshape(-1, n_outputs)
            chosen = np.empty(n_rows, np.int32)
            _kernels.nearest_classes(leaves, labels, means, chosen)
            slots = labels[chosen]
        else:
            slots = np.empty((n_rows, n_outputs), np.int32)
            _kernels.most_probable(means, bounds, slots)
        return classes.take(slots).reshape(n_rows, *self.label_shape_)

    def _by_output(self, means: NDArray[np.float64]) -> Probabilities:
        if isinstance(self.classes_, list):
            return np.split(means, self._compiled().leaves.bounds[1:-1], axis=1)
        return means.reshape(len(means), *self.label_shape_, -1)

    def _score(
        self, y: NDArray[Any], predicted: NDArray[Any], weights: ArrayLike | None
    ) -> float:
        if (y.dtype.kind in "biuf") != (predicted.dtype.kind in "biuf"):
            raise ValueError("y and the forest's classes mix text with numbers.")
        is_right = (y == predicted).reshape(len(y), -1)
        is_multilabel = y.ndim == 2 and len(set(self._compiled().leaves.classes)) <= 2
        accuracy = is_right.all(axis=1) if is_multilabel else is_right.mean(axis=1)
        return float(np.average(accuracy, weights=weights))

    def _keep_out_of_bag(self, over_rows: Callable[..., NDArray[Any]]) -> None:
        means = self._by_output(over_rows(self._average))
        if isinstance(means, list) and len({each.shape for each in means}) == 1:
            means = np.stack(means, axis=-1)  # as scikit-learn has it
        self.oob_decision_function_ = means

    def _check_state(self) -> None:
        super()._check_state()
        each = self.classes_ if isinstance(self.classes_, list) else [self.classes_]
        for classes in each:
            if (
                not isinstance(classes, np.ndarray)
                or classes.shape[1:]
                or not len(classes)
            ):
                raise ValueError("classes_ does not list classes")
        starts = check_stored_array(
            self.leaf_starts_, "leaf_starts_", np.int64, (None,)
        )
        # A leaf has a class for each output, and a medoid has no more.
        sizes, n_outputs = np.diff(starts), self.n_outputs_
        most = n_outputs if self.prediction_ == "medoid" else np.inf
        if starts[0] != 0 or not n_outputs <= sizes.min() <= sizes.max() <= most:
            raise ValueError("leaf_starts_ does not give each leaf its classes")
        shape = (starts[-1],)
        slots = check_stored_array(self.leaf_classes_, "leaf_classes_", np.int32, shape)
        check_stored_array(self.leaf_shares_, "leaf_shares_", np.float32, shape)
        bounds = ClassTable.of(self.classes_, n_outputs).bounds
        if len(bounds) != n_outputs + 1 or slots.min() < 0 or slots.max() >= bounds[-1]:
            raise ValueError("a class index is out of range")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
