"""A random forest for tables whose labels are segmentations or other whole objects."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import r2_score

from sedge._checks._parameters import check_choice
from sedge._checks._types import RandomStateLike
from sedge._forest import _label_codes as codes
from sedge._forest._binning import MAX_CUTS, Binning
from sedge._forest._growing import Samples, pack_labels
from sedge._forest._nodes import FEATURE, LEAF, THRESHOLD
from sedge._forest._settings import MAX_CLASSES, N_TESTS, GrowthSettings
from sedge._forest._splitters import EXHAUSTIVE, Splitter, WeightedRows
from sedge._forest._table_forest import BaseTableForest
from sedge._forest._table_growing import TrainingLabels
from sedge._storage._state import check_stored_array

# The share of the tests that ask for an entry's value. Pairs alone cannot tell a mask
# from its inverse, so a few values break the tie.
_VALUE_SHARES = {"pairs": 1 / 16, "values": 1.0}


class _WholeLabels(TrainingLabels):
    """Labels that the tree core compares by tests, or as plain classes if they are."""

    def __init__(self, y: NDArray[Any], mapping: str) -> None:
        entries = _entries(y, mapping)
        encoded = codes.encode_labels(entries)
        self.n_entries = encoded.shape[1]
        self.planes = None
        if self.n_entries == 1 and not codes.is_continuous(entries):
            self.values, self.rows = np.unique(y, return_inverse=True, axis=0)
            self.rows = self.rows.ravel()
            if len(self.values) <= MAX_CLASSES:
                return
        self.values, self.rows = y, np.arange(len(y))
        self.planes = pack_labels(encoded)

    def describe(self, samples: Samples, seed: int) -> Samples:
        """Give a tree the labels as bit planes, unless they are plain classes."""
        return samples._replace(labels=self.planes, n_entries=self.n_entries)


class StructuredForest(BaseTableForest):
    """A random forest that predicts a whole training label for each row of a table.

    It is for segmentations, whose ids are arbitrary and so cannot be averaged. For
    classes and numbers, `StructuredForestClassifier` and `StructuredForestRegressor`
    are more accurate.

    At each node, 256 fresh random tests map the labels to bits. Their principal
    components group the labels into a few classes, and the split that best separates
    those is chosen [1]_. A leaf holds its medoid, and the forest predicts the medoid
    of its trees' leaves, so every prediction is a label from the training set.

    Parameters
    ----------
    n_estimators : int, default=32
        Number of trees.
    mapping : {"auto", "pairs", "values"}, default="auto"
        "pairs" asks whether two entries are equal, which suits segmentations. "values"
        asks what an entry is. "auto" takes "values" for labels that cannot be segment
        ids. It refuses those that could be, and a single class for each row.
    max_features : {"sqrt", "log2"}, int, float or None, default="sqrt"
        How many columns are tried at a node, as in scikit-learn.
    max_depth : int or None, default=64
        Greatest depth of a leaf.
    min_samples_split : int, float or None, default=2
        Nodes with fewer rows become leaves. See `StructuredForestClassifier`.
    min_samples_leaf : int or float, default=1
        Fewest rows in a leaf, as a number or a share of all rows.
    min_weight_fraction_leaf : float, default=0.0
        A leaf's least share of the total weight.
    criterion : {"gini", "entropy"}, default="gini"
        Impurity that chooses the splits.
    n_classes : int, default=2
        Classes into which each node's labels are grouped, at most 32. Plain class
        labels, of up to 256 classes, are used as they are.
    discretize : {"signs", "kmeans"}, default="signs"
        Group by the signs of the top principal components, or by k-means on five.
    bootstrap, max_samples, oob_score, warm_start
        As in `StructuredForestClassifier`.
    n_jobs : int, optional
        Number of threads, -1 for all. Results do not depend on it.
    random_state : int or RandomState, optional
        Decides the samples, the tests and the columns tried.
    verbose : bool, default=False
        Show progress during ``fit``.

    Attributes
    ----------
    labels_ : ndarray of shape (n_labels, ...)
        The training labels that some leaf holds.
    mapping_ : str
        The mapping in use.
    oob_score_ : float
        `score` on the training rows, each predicted by the trees that did not draw it.
    nodes_, roots_, splits_ : ndarray
        The trees, as in `StructuredForestClassifier`. A leaf indexes ``labels_``.
    n_features_in_ : int
        Number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if ``X`` had any.

    References
    ----------
    .. [1] P. Dollár and C. L. Zitnick, "Fast Edge Detection Using Structured
       Forests", IEEE TPAMI, 2015.

    Examples
    --------
    >>> from sedge import StructuredForest
    >>> X = [[1], [2], [3]]
    >>> y = [[4, 7, 7, 7], [5, 5, 2, 2], [7, 7, 7, 9]]
    >>> StructuredForest(mapping="pairs", random_state=0).fit(X, y).predict([[2.1]])
    array([[5, 5, 2, 2]])
    """

    _added_parameters: ClassVar[dict[str, Any]] = {
        "min_weight_fraction_leaf": 0.0,
        "bootstrap": "auto",
        "max_samples": None,
        "oob_score": False,
        "warm_start": False,
    }

    labels_: NDArray[Any]
    mapping_: str

    def __init__(
        self,
        n_estimators: int = 32,
        *,
        mapping: str = "auto",
        max_features: int | float | str | None = "sqrt",
        max_depth: int | None = 64,
        min_samples_split: int | float | None = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        criterion: str = "gini",
        n_classes: int = 2,
        discretize: str = "signs",
        bootstrap: bool | str = "auto",
        max_samples: int | float | None = None,
        oob_score: bool | Callable[..., float] = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: bool = False,
    ) -> None:
        self.n_estimators = n_estimators
        self.mapping = mapping
        self.max_features = max_features
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.criterion = criterion
        self.n_classes = n_classes
        self.discretize = discretize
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
        """Measure how well the predictions agree with ``y``.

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
            The mean Rand index under the "pairs" mapping. Otherwise R² if the labels
            are floats, or else the share of entries that are right.
        """
        return self._checked_score(X, y, sample_weight)

    def _check_labels(self, y: ArrayLike | None) -> NDArray[Any]:
        labels = super()._check_labels(y)
        return labels.astype(str) if labels.dtype == object else labels

    def _learn_labels(self, y: NDArray[Any]) -> _WholeLabels:
        self._keep_or_compare("mapping_", _choose_mapping(self.mapping, y), "mapping")
        earlier = getattr(self, "labels_", y)
        if (earlier.shape[1:], earlier.dtype.kind) != (y.shape[1:], y.dtype.kind):
            raise ValueError(
                "A warm start cannot change the shape or dtype of the labels. Set "
                "warm_start=False to start afresh."
            )
        return _WholeLabels(y, self.mapping_)

    def _choose_splitter(
        self, rows: WeightedRows, settings: GrowthSettings, seed: int
    ) -> Splitter:
        return EXHAUSTIVE

    def _settings(self, labels: _WholeLabels, **limits: Any) -> GrowthSettings:
        settings = GrowthSettings(
            criterion=self.criterion,
            n_classes=self.n_classes,
            discretize=check_choice(self.discretize, "discretize", ("signs", "kmeans")),
            n_value_tests=round(_VALUE_SHARES[self.mapping_] * N_TESTS),
            **limits,
        )
        if labels.planes is None:
            return replace(settings, n_classes=len(labels.values), discretize=None)
        return settings

    def _append_values(self, parts: list[Any]) -> None:
        earlier = [self.labels_] if hasattr(self, "labels_") else []
        self.labels_ = np.concatenate(earlier + parts)

    def _count_values(self) -> int:
        return len(self.labels_)

    def _width(self) -> int:
        return self.labels_[0].size

    def _compile_leaves(self) -> NDArray[np.uint64]:
        entries = _entries(self.labels_, self.mapping_)
        return codes.describe_labels(entries, _VALUE_SHARES[self.mapping_])

    def _predict_leaves(self, leaves: NDArray[np.int32]) -> NDArray[Any]:
        return self.labels_[codes.choose_medoids(leaves, self._compiled().leaves)]

    def _score(
        self, y: NDArray[Any], predicted: NDArray[Any], weights: NDArray[Any]
    ) -> float:
        y, predicted = _entries(y, self.mapping_), _entries(predicted, self.mapping_)
        if self.mapping_ == "pairs":
            agreement = codes.rand_indices(y, predicted)
        elif codes.is_continuous(self.labels_):
            return float(r2_score(y, predicted, sample_weight=weights))
        else:
            agreement = (y == predicted).mean(axis=1)
        return float(np.average(agreement, weights=weights))

    def _migrate(self, version: int) -> None:
        """In format 1, a node held a column and an index into that column's cuts."""
        n_columns = self.n_features_in_
        cuts = check_stored_array(
            self.__dict__.pop("cuts_", None), "cuts_", np.float64, (n_columns, MAX_CUTS)
        )
        nodes = check_stored_array(self.nodes_, "nodes_", np.int32, (None, 3)).copy()
        is_split = nodes[:, FEATURE] != LEAF
        in_cuts = np.ravel_multi_index(
            (nodes[is_split, FEATURE], nodes[is_split, THRESHOLD]), cuts.shape
        )
        used, nodes[is_split, FEATURE] = np.unique(in_cuts, return_inverse=True)
        nodes[:, THRESHOLD] = 0

        # Rows were padded with the largest float. The middle cut stands for the median.
        n_cuts = np.count_nonzero(cuts < np.finfo(float).max, axis=1)
        columns = np.arange(n_columns, dtype=np.int32)
        starts = np.arange(n_columns + 1) * MAX_CUTS
        binning = Binning(columns, cuts[columns, n_cuts // 2], starts, cuts.ravel())
        self.nodes_, self.splits_ = nodes, binning.splits(used)
        self.draws_ = np.zeros((len(self.roots_), 3), np.int64)
        self.importance_sums_ = None

    def _check_state(self) -> None:
        check_choice(self.mapping_, "mapping_", _VALUE_SHARES)
        if not isinstance(self.labels_, np.ndarray) or self.labels_.size == 0:
            raise ValueError("labels_ is not an array of labels")
        super()._check_state()


def _choose_mapping(mapping: str, y: NDArray[Any]) -> str:
    """Check the mapping against the labels. "auto" never guesses."""
    check_choice(mapping, "mapping", ("auto", *_VALUE_SHARES))
    has_fractions = y.dtype.kind == "f" and (y != np.rint(y)).any()
    is_single = y[0].size == 1
    if mapping == "pairs" and (is_single or has_fractions):
        raise ValueError(
            "mapping='pairs' needs labels of two or more whole numbers. Use "
            "mapping='values'."
        )
    if mapping != "auto":
        return mapping

    if is_single and y.dtype.kind != "f":
        raise ValueError(
            "y holds one class or count for each row, and StructuredForest cannot "
            "tell which. Use StructuredForestClassifier or StructuredForestRegressor. "
            "mapping='values' also takes such labels, but scikit-learn will not know "
            "them for classes, nor stratify folds by them."
        )
    if y.ndim > 2:  # masks are often stored as floats
        could_be_ids = y.dtype.kind in "iuf" and not has_fractions
    else:  # a table of zeros and ones holds tags
        could_be_ids = y.dtype.kind in "iu" and (y.min() < 0 or y.max() > 1)
    if could_be_ids:
        raise ValueError(
            "StructuredForest cannot tell what the whole numbers in y mean. Pass "
            "mapping='pairs' if they are arbitrary ids of segments. If they name "
            "classes, use StructuredForestClassifier, and if they are measurements, "
            "StructuredForestRegressor; mapping='values' also takes both."
        )
    return "values"


def _entries(labels: NDArray[Any], mapping: str) -> NDArray[Any]:
    """Flatten each label. Segment ids are names, even if they came as floats."""
    entries = labels.reshape(len(labels), -1)
    if mapping == "pairs" and codes.is_continuous(entries):
        return np.unique(entries, return_inverse=True)[1].reshape(entries.shape)
    return entries
