"""A random forest for tables whose labels are masks or vectors."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array, check_consistent_length, gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from sedge._checks._parameters import check_choice, check_number
from sedge._forest import _table_codes as codes
from sedge._forest._descent import CompiledTrees
from sedge._forest._growing import (
    Samples,
    draw_seeds,
    grow_forest,
    grow_tree,
    pack_labels,
)
from sedge._forest._nodes import check_trees, join_trees
from sedge._forest._settings import (
    MAX_CLASSES,
    MAX_TREES,
    N_TESTS,
    GrowthSettings,
    count_features_tried,
    structured_settings,
)
from sedge._runtime._parallel import count_threads, map_threads
from sedge._storage._state import StorableMixin, check_stored_array

# Pairs alone cannot tell a mask from its inverse, so a few values break the tie.
_VALUE_SHARES = {"pairs": 1 / 16, "values": 1.0}
_TABLE_DTYPES = (np.float64, np.float32, np.uint8)
_ROWS_PER_TASK = 2048


class StructuredForest(StorableMixin, BaseEstimator):
    """A random forest that predicts a whole mask or vector for each row of a table.

    At each node, 256 fresh random tests map the labels to bits. Their principal
    components group the labels into a few classes, and the split that best separates
    those is chosen [1]_. A leaf holds its medoid, and the forest predicts the medoid
    of its trees' leaves, so every prediction is a label from the training set.

    Parameters
    ----------
    n_estimators : int, default=32
        Number of trees.
    mapping : {"auto", "pairs", "values"}, default="auto"
        "pairs" asks whether two entries are equal, which suits segmentations, whose
        ids are arbitrary. "values" asks what an entry is. "auto" takes "pairs" for
        masks of whole numbers, and "values" for all else, Boolean masks included.
    max_features : {"sqrt", "log2"}, int, float or None, default="sqrt"
        How many features are tried at a node, as in scikit-learn.
    max_depth : int, default=64
        Greatest depth of a leaf.
    min_samples_split : int, default=2
        Nodes with fewer rows become leaves.
    min_samples_leaf : int, default=1
        Fewest rows in a leaf.
    criterion : {"gini", "entropy"}, default="gini"
        Impurity that chooses the splits.
    n_classes : int, default=2
        Classes into which each node's labels are grouped, at most 32. Plain class
        labels, of up to 256 classes, are used as they are.
    discretize : {"signs", "kmeans"}, default="signs"
        Group by the signs of the top principal components, or by k-means on five.
    n_jobs : int, optional
        Number of threads, -1 for all. Results do not depend on it.
    random_state : int or RandomState, optional
        Decides the tests and the features tried.
    verbose : bool, default=False
        Show progress during ``fit``.

    Attributes
    ----------
    labels_ : ndarray of shape (n_labels, ...)
        The training labels that some leaf holds.
    mapping_ : str
        The mapping in use.
    nodes_ : ndarray of shape (n_nodes, 3)
        Feature, threshold and left child; in a leaf, -1, 0 and a label's index.
    roots_ : ndarray of shape (n_estimators,)
        Index of each tree's first node.
    cuts_ : ndarray of shape (n_features, 255)
        Where each feature is cut into 256 levels. Thresholds count these.
    n_features_in_ : int
        Number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if ``X`` had any.

    References
    ----------
    .. [1] P. Dollár and C. L. Zitnick, "Fast Edge Detection Using Structured
       Forests", IEEE TPAMI, 2015.

    Examples
    --------
    >>> import numpy as np
    >>> from sedge import StructuredForest
    >>> X = np.arange(1.0, 4.0)[:, None]
    >>> y = np.arange(4) < X
    >>> StructuredForest(random_state=0).fit(X, y).predict([[2.1]])
    array([[ True,  True, False, False]])
    """

    def __init__(
        self,
        n_estimators: int = 32,
        *,
        mapping: str = "auto",
        max_features: int | float | str | None = "sqrt",
        max_depth: int = 64,
        min_samples_split: int = 2,
        min_samples_leaf: int = 1,
        criterion: str = "gini",
        n_classes: int = 2,
        discretize: str = "signs",
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_estimators = n_estimators
        self.mapping = mapping
        self.max_features = max_features
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.criterion = criterion
        self.n_classes = n_classes
        self.discretize = discretize
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Grow the forest.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The table.
        y : array-like of shape (n_samples,), (n_samples, d) or (n_samples, h, w)
            A class, vector or mask per row.

        Returns
        -------
        self
        """
        n_trees = check_number(
            self.n_estimators, "n_estimators", integer=True, above=0, at_most=MAX_TREES
        )
        table = check_array(X, dtype=_TABLE_DTYPES, input_name="X", estimator=self)
        y = _check_labels(table, y)
        mapping = self._choose_mapping(y)
        settings = structured_settings(
            self,
            max_features=count_features_tried(self.max_features, table.shape[1]),
            max_depth=self.max_depth,
            n_value_tests=round(_VALUE_SHARES[mapping] * N_TESTS),
        )
        samples, settings, examples = _prepare_samples(
            table.shape[1], _entries(y, mapping), settings
        )
        cuts = codes.learn_cuts(table)
        grow = partial(_grow, codes.to_levels(table, cuts), samples, settings)
        seeds = draw_seeds(self.random_state, n_trees)
        nodes, roots = join_trees(grow_forest(grow, seeds, self.n_jobs, self.verbose))
        is_leaf = nodes[:, 0] < 0
        is_used = np.bincount(nodes[is_leaf, 2], minlength=len(examples)) > 0
        nodes[is_leaf, 2] = (np.cumsum(is_used) - 1)[nodes[is_leaf, 2]]
        # Last, so that a fit that fails leaves the forest as it was.
        validate_data(self, X, skip_check_array=True)
        self.nodes_, self.roots_, self.cuts_ = nodes, roots, cuts
        self.labels_, self.mapping_ = y[examples[is_used]], mapping
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Predict the medoid of the labels that the trees propose.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The table.

        Returns
        -------
        ndarray of shape (n_samples, ...)
            Labels of the shape and dtype seen in ``fit``.
        """
        chosen = self._over_leaves(X, self._choose_labels)
        return self.labels_[chosen]

    def apply(self, X: ArrayLike) -> NDArray[np.int32]:
        """Find the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The table.

        Returns
        -------
        ndarray of shape (n_samples, n_estimators)
            Index of the leaf within its tree.
        """
        return self._over_leaves(X, lambda leaves: leaves.T - self.roots_)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: Any = None) -> float:
        """Measure how well the predictions agree with ``y``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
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
        from sklearn.metrics import r2_score

        predicted = self.predict(X)
        y = _check_labels(predicted, y)
        if y.shape != predicted.shape:
            raise ValueError(
                f"y has labels of shape {y.shape[1:]}, but the forest was fitted on "
                f"labels of shape {predicted.shape[1:]}."
            )
        y, predicted = _entries(y, self.mapping_), _entries(predicted, self.mapping_)
        if self.mapping_ == "pairs":
            agreement = codes.rand_indices(y, predicted)
        elif codes.is_continuous(self.labels_):
            return float(r2_score(y, predicted, sample_weight=sample_weight))
        else:
            agreement = (y == predicted).mean(axis=1)
        return float(np.average(agreement, weights=sample_weight))

    def _choose_mapping(self, y: NDArray[Any]) -> str:
        mapping = check_choice(self.mapping, "mapping", ("auto", *_VALUE_SHARES))
        has_fractions = y.dtype.kind == "f" and (y != np.rint(y)).any()
        has_pairs = y[:1].size > 1 and not has_fractions
        if mapping == "auto":
            return "pairs" if has_pairs and y.ndim > 2 and y.dtype != bool else "values"
        if mapping == "pairs" and not has_pairs:
            raise ValueError(
                "mapping='pairs' needs labels of two or more whole numbers. Use "
                "mapping='values'."
            )
        return str(mapping)

    def _over_leaves(self, X: ArrayLike, summarise: Any) -> NDArray[np.int32]:
        """Summarise the (n_trees, n_rows) indices of leaves, some rows at a time."""
        check_is_fitted(self)
        table = validate_data(self, X, dtype=_TABLE_DTYPES, reset=False)
        trees, _ = self._derived(self._compile)

        def summarise_rows(rows: slice) -> NDArray[np.int32]:
            levels = codes.to_levels(table[rows], self.cuts_)
            return summarise(trees.descend(levels, _row_addresses(*levels.shape)))

        size = min(_ROWS_PER_TASK, -(-len(table) // count_threads(self.n_jobs)))
        batches = list(gen_batches(len(table), size))
        return np.concatenate(map_threads(summarise_rows, batches, self.n_jobs))

    def _choose_labels(self, leaves: NDArray[np.int32]) -> NDArray[np.int32]:
        _, bits = self._derived(self._compile)
        return codes.choose_medoids(self.nodes_[leaves, 2], bits)

    def _compile(self) -> tuple[CompiledTrees, NDArray[np.uint64]]:
        index = np.arange(len(self.nodes_), dtype=np.int32)
        nodes = self.nodes_.copy()
        np.copyto(nodes[:, 2], index, where=nodes[:, 0] < 0)
        trees = CompiledTrees(nodes, self.roots_, _offsets(len(self.cuts_)), index)
        labels = _entries(self.labels_, self.mapping_)
        return trees, codes.describe_labels(labels, _VALUE_SHARES[self.mapping_])

    def _check_state(self) -> None:
        shape = (self.n_features_in_, codes.N_CUTS)
        check_stored_array(self.cuts_, "cuts_", np.float64, shape)
        check_choice(self.mapping_, "mapping_", _VALUE_SHARES)
        if not isinstance(self.labels_, np.ndarray) or self.labels_.size == 0:
            raise ValueError("labels_ is not an array of labels")
        check_trees(self.nodes_, self.roots_, len(self.cuts_), len(self.labels_))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.target_tags.multi_output = True
        return tags


def _check_labels(rows: NDArray[Any], y: ArrayLike | None) -> NDArray[Any]:
    if y is None:
        raise ValueError(
            "StructuredForest requires y to be passed, but the target y is None."
        )
    labels = check_array(y, dtype=None, ensure_2d=False, allow_nd=True, input_name="y")
    if labels.dtype == object:
        labels = np.array(labels.tolist())
    if labels.size == 0 or labels.dtype.kind not in "biufSU":
        raise ValueError(
            "y must hold numbers or strings, at least one per row, got dtype "
            f"{labels.dtype} and shape {labels.shape}."
        )
    check_consistent_length(rows, labels)
    return labels


def _entries(labels: NDArray[Any], mapping: str) -> NDArray[Any]:
    """Flatten each label. Segment ids are names, even if they came as floats."""
    entries = labels.reshape(len(labels), -1)
    if mapping == "pairs" and codes.is_continuous(entries):
        return np.unique(entries, return_inverse=True)[1].reshape(entries.shape)
    return entries


def _row_addresses(n_rows: int, row_size: int) -> NDArray[np.int64]:
    return np.arange(n_rows, dtype=np.int64) * row_size


def _offsets(n_features: int) -> NDArray[np.int32]:
    """Make each feature its column minus the 0 that ends the row."""
    return np.array([(column, n_features) for column in range(n_features)], np.int32)


def _prepare_samples(
    n_features: int, y: NDArray[Any], settings: GrowthSettings
) -> tuple[Samples, GrowthSettings, NDArray[np.intp]]:
    """Return the samples, their settings, and the row of ``y`` behind each label."""
    addresses = _row_addresses(len(y), n_features + 1)
    features = np.arange(n_features, dtype=np.int32)
    encoded = codes.encode_labels(y)
    if encoded.shape[1] == 1 and not codes.is_continuous(y):
        _, examples, classes = np.unique(
            encoded, return_index=True, return_inverse=True
        )
        if len(examples) <= MAX_CLASSES:
            plain = replace(settings, n_classes=len(examples), discretize=None)
            return Samples(addresses, classes.ravel(), features), plain, examples
    rows = np.arange(len(y))
    samples = Samples(addresses, rows, features, pack_labels(encoded), encoded.shape[1])
    return samples, settings, rows


def _grow(
    levels: NDArray[np.uint8],
    samples: Samples,
    settings: GrowthSettings,
    seed: int,
    stop: Sequence[bool],
) -> NDArray[np.int32]:
    offsets = _offsets(levels.shape[1] - 1)
    tree = grow_tree(levels, offsets, samples, settings, seed, stop)
    return tree.pruned(tree.feature < 0, tree.medoid)
