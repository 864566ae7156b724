"""A forest that predicts one number or thousands for each row of a table."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from sedge._checks._parameters import check_choice
from sedge._checks._types import RandomStateLike
from sedge._forest._averaging_forest import (
    BaseAveragingForest,
    VectorLabels,
    distinct_rows,
)
from sedge._forest._settings import GrowthSettings
from sedge._runtime._dispatch import VectorKernels
from sedge._storage._state import check_stored_array

_kernels = VectorKernels("sedge._forest._leaf_kernels")


class StructuredForestRegressor(RegressorMixin, BaseAveragingForest):
    """A random forest for one number per row, or for thousands.

    It stands in for scikit-learn's ``RandomForestRegressor`` and
    ``ExtraTreesRegressor``. A label is a number, a vector or an image. As there,
    outputs count by their variance, so scale those that have different units.

    Parameters
    ----------
    n_estimators : int, default=100
        Number of trees.
    prediction : {"mean", "medoid"}, default="mean"
        "mean" averages the labels in the leaves. With "medoid", each leaf holds one
        training label, and the forest picks the one nearest to the mean of those.
    splitter : {"auto", "random", "best"}, default="auto"
        How thresholds are chosen. See `StructuredForestClassifier`.
    criterion : {"squared_error"}, default="squared_error"
        What the splits lower.
    max_features : {"sqrt", "log2"}, int, float or None, default=1.0
        How many columns are tried at a node, as in scikit-learn.
    max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf
        Limits on the trees, as in `StructuredForestClassifier`.
    bootstrap, max_samples, oob_score, warm_start
        As in `StructuredForestClassifier`.
    n_jobs : int, optional
        Number of threads, -1 for all. Results do not depend on it.
    random_state : int or RandomState, optional
        Decides every random choice.
    verbose : bool, default=False
        Show progress during ``fit``.

    Attributes
    ----------
    splitter_, prediction_ : str
        The splitter and the kind of prediction in use.
    label_shape_ : tuple of int
        The shape of one label.
    oob_score_ : float
        The out-of-bag score, if it was asked for.
    oob_prediction_ : ndarray of shape (n_samples, ...)
        The out-of-bag `predict`, with NaN in rows that every tree drew.
    nodes_, roots_, splits_ : ndarray
        The trees, as in `StructuredForestClassifier`.
    leaf_values_ : ndarray of shape (n_values, n_outputs)
        What the leaves hold. Leaves with the same single label share a row.
    n_features_in_ : int
        Number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if ``X`` had any.

    See Also
    --------
    StructuredForestClassifier : For classes.
    StructuredForest : For segmentations, whose ids are arbitrary.

    Examples
    --------
    >>> import numpy as np
    >>> from sedge import StructuredForestRegressor
    >>> X = np.linspace(0, 1, 101)[:, None]
    >>> y = X * [1, 2, 3]
    >>> StructuredForestRegressor(random_state=0).fit(X, y).predict([[0.5]])
    array([[0.5, 1. , 1.5]])
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        prediction: str = "mean",
        splitter: str = "auto",
        criterion: str = "squared_error",
        max_features: int | float | str | None = 1.0,
        max_depth: int | None = None,
        min_samples_split: int | float | None = None,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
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
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.oob_score = oob_score
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def score(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return R², averaged over the outputs.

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
            1 for a perfect prediction, and 0 for one no better than the mean.
        """
        return self._checked_score(X, y, sample_weight)

    def _check_labels(self, y: ArrayLike | None) -> NDArray[Any]:
        labels = super()._check_labels(y)
        if labels.dtype.kind not in "biuf":
            raise ValueError(
                "y must hold numbers, but it holds text. For classes, use "
                "StructuredForestClassifier."
            )
        return labels

    def _learn_labels(self, y: NDArray[Any]) -> VectorLabels:
        self._record_labels(y)
        values, rows = distinct_rows(y.reshape(len(y), -1).astype(float, copy=False))
        # At most 1, so that no squared error overflows.
        targets = values / (np.abs(values).max() or 1)
        return VectorLabels(values, rows, targets, self.prediction_)

    def _settings(self, labels: VectorLabels, **limits: Any) -> GrowthSettings:
        check_choice(self.criterion, "criterion", ["squared_error"])
        # Gini impurity is the tree core's name for squared error.
        return self._averaging_settings(criterion="gini", n_classes=1, **limits)

    def _append_values(self, parts: list[Any]) -> None:
        earlier = [self.leaf_values_] if hasattr(self, "leaf_values_") else []
        self.leaf_values_: NDArray[np.float64] = np.concatenate(earlier + parts)

    def _count_values(self) -> int:
        return len(self.leaf_values_)

    def _width(self) -> int:
        return self.leaf_values_.shape[1]

    def _compile_leaves(self) -> NDArray[np.float64]:
        return np.ascontiguousarray(self.leaf_values_)

    def _predict_leaves(self, leaves: NDArray[np.int32]) -> NDArray[np.float64]:
        values = self._compiled().leaves
        predicted = np.zeros((leaves.shape[1], values.shape[1]))
        if values.shape[1] == 1:
            _kernels.average_numbers(leaves, values, predicted)
        else:
            _kernels.average_dense(leaves, values, predicted)
        if self.prediction_ == "medoid":
            chosen = np.empty(len(predicted), np.int32)
            _kernels.nearest_dense(leaves, values, predicted, chosen)
            predicted[chosen >= 0] = values[chosen[chosen >= 0]]
        return predicted.reshape(-1, *self.label_shape_)

    def _score(
        self, y: NDArray[Any], predicted: NDArray[Any], weights: NDArray[Any]
    ) -> float:
        y, predicted = y.reshape(len(y), -1), predicted.reshape(len(y), -1)
        return float(r2_score(y, predicted, sample_weight=weights))

    def _keep_out_of_bag(self, over_rows: Callable[..., NDArray[Any]]) -> None:
        self.oob_prediction_ = over_rows(self._predict_leaves)

    def _check_state(self) -> None:
        super()._check_state()
        shape = (None, self.n_outputs_)
        check_stored_array(self.leaf_values_, "leaf_values_", np.float64, shape)
