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
    """A random forest for one class per row, or for thousands.

    It stands in for scikit-learn's ``RandomForestClassifier`` and
    ``ExtraTreesClassifier``. A label is a class, a vector of classes or tags, or a mask
    of classes. Columns are cut into 256 levels, and long labels are projected to a few
    numbers for each tree [1]_, so many outputs cost little more than one.

    Parameters
    ----------
    n_estimators : int, default=100
        Number of trees.
    prediction : {"mean", "medoid"}, default="mean"
        "mean" gives each output its most probable class. With "medoid", each leaf holds
        one training label, and the forest picks one of those for the whole row.
    splitter : {"auto", "random", "best"}, default="auto"
        "random" tries one random threshold of each column, as extremely randomised
        trees do [2]_. "best" searches 16, to act as a random forest. "auto" tests a few
        trees of each kind on held-out rows, or takes "random" below 500 rows.
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        Impurity that chooses the splits. The last two are the same, and are slower.
    max_features : {"sqrt", "log2"}, int, float or None, default="sqrt"
        How many columns are tried at a node, as in scikit-learn.
    max_depth : int, optional
        Greatest depth of a leaf. By default there is none.
    min_samples_split : int or float, optional
        Nodes with fewer rows, or a smaller share of the rows, become leaves. By default
        2, or one for every 65,536 rows if that is more, which bounds a tree's memory.
    min_samples_leaf : int or float, default=1
        Fewest rows in a leaf, as a number or a share of all rows.
    min_weight_fraction_leaf : float, default=0.0
        A leaf's least share of the total weight.
    class_weight : {"balanced", "balanced_subsample"}, dict or list of dict, optional
        Weights of the classes, as in scikit-learn. Masks take one dict, and weigh the
        mean of their entries' weights.
    bootstrap : "auto" or bool, default="auto"
        Whether each tree learns from rows drawn with replacement. "auto" does so if the
        splitter is "best", or if ``oob_score`` or ``max_samples`` is set.
    max_samples : int or float, optional
        How many rows each tree draws, as a number or a share. By default, all.
    oob_score : bool or callable, default=False
        Whether to score each training row by the trees that did not draw it. A callable
        ``metric(y_true, y_pred)`` replaces the measure of `score`.
    warm_start : bool, default=False
        Whether ``fit`` adds trees to those there are. It may get other rows, but no new
        classes.
    n_jobs : int, optional
        Number of threads, -1 for all. Results do not depend on it.
    random_state : int or RandomState, optional
        Decides every random choice.
    verbose : bool, default=False
        Show progress during ``fit``.

    Attributes
    ----------
    classes_ : ndarray or list of ndarray
        The sorted classes, or for 2-D ``y`` those of each output. The entries of a mask
        share one array.
    splitter_, prediction_ : str
        The splitter and the kind of prediction in use.
    label_shape_ : tuple of int
        The shape of one label.
    oob_score_ : float
        The out-of-bag score, if it was asked for.
    oob_decision_function_ : ndarray or list of ndarray
        The out-of-bag `predict_proba`, with NaN in rows that every tree drew. Outputs
        with equally many classes are stacked along a last axis.
    nodes_ : ndarray of shape (n_nodes, 3)
        A row of ``splits_``, 0 and the left child; in a leaf, -1, 0 and its value.
    roots_ : ndarray of shape (n_estimators,)
        Index of each tree's first node.
    splits_ : ndarray of shape (n_splits, 3)
        A column, the number that stands in for NaN, and the cut above which rows go
        right.
    n_features_in_ : int
        Number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if ``X`` had any.

    See Also
    --------
    StructuredForestRegressor : For numbers.
    StructuredForest : For segmentations, whose ids are arbitrary.

    References
    ----------
    .. [1] A. Joly, P. Geurts and L. Wehenkel, "Random Forests with Random Projections
       of the Output Space for High Dimensional Multi-label Classification", ECML, 2014.
    .. [2] P. Geurts, D. Ernst and L. Wehenkel, "Extremely Randomized Trees", Machine
       Learning, 2006.

    Examples
    --------
    >>> from sedge import StructuredForestClassifier
    >>> X = [[0.0], [1.0], [8.0], [9.0]]
    >>> y = [["dark", "cold"], ["dark", "cold"], ["light", "warm"], ["light", "hot"]]
    >>> forest = StructuredForestClassifier(random_state=0).fit(X, y)
    >>> forest.predict([[0.5], [9.5]]).tolist()
    [['dark', 'cold'], ['light', 'hot']]
    """

    classes_: Any
    # Leaf value i gives `leaf_shares_` to the slots `leaf_classes_`, both taken from
    # ``leaf_starts_[i]`` to ``leaf_starts_[i + 1]``. `ClassTable` explains slots.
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
        self, y: NDArray[Any], predicted: NDArray[Any], weights: NDArray[Any]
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
