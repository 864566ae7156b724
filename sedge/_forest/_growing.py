"""Grow, store and descend trees: the checked way into the tree core."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from sedge._checks._parameters import as_random_state, check_choice, check_number
from sedge._runtime._dispatch import VectorKernels
from sedge._runtime._parallel import map_jobs
from sedge._storage._state import check_stored_array

_kernels = VectorKernels("sedge._tree")

Result = TypeVar("Result")

#: How many tests map a label to bits at each node.
N_TESTS = 256
MAX_CLASSES = 256
MAX_TREES = 10_000
MAX_LEAF_VALUE = 2**31 - 257

_MAX_CLUSTERS = 32
_MAX_FEATURE_VALUE = 255
# About a tenth of a second of growth, after which Ctrl-C is noticed.
_INSTALMENT = 100_000


@dataclass(frozen=True)
class GrowthSettings:
    """How a tree is grown. The names shared with the estimators mean the same."""

    max_features: int
    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    criterion: str
    n_classes: int
    #: "signs" or "kmeans" for structured labels, None for plain classes.
    discretize: str | None = None
    #: How many of the tests compare an entry with a value, not with another entry.
    n_value_tests: int = 0
    #: A label that is never a medoid beside others, and the least share of other
    #: labels that a node needs to be split.
    blank: int = -1
    min_share: float = 0.0
    #: Larger nodes choose their split on a sample of this size.
    max_split_samples: int = 4096

    def __post_init__(self) -> None:
        for name, least in [
            ("max_features", 1),
            ("max_depth", 1),
            ("min_samples_split", 2),
            ("min_samples_leaf", 1),
        ]:
            value = getattr(self, name)
            check_number(value, name, integer=True, at_least=least, at_most=10**8)
        check_choice(self.criterion, "criterion", ("gini", "entropy"))
        least, most = (2, _MAX_CLUSTERS) if self.discretize else (1, MAX_CLASSES)
        n_classes = check_number(
            self.n_classes, "n_classes", integer=True, at_least=least, at_most=most
        )
        object.__setattr__(self, "n_classes", n_classes)
        if self.discretize == "signs" and n_classes.bit_count() != 1:
            raise ValueError(
                f"n_classes must be a power of two when discretize='signs', got "
                f"{n_classes}. Use discretize='kmeans' for other numbers."
            )


def count_features_tried(max_features: Any, n_features: int) -> int:
    """Read ``max_features`` as scikit-learn's forests do."""
    if max_features is None or isinstance(max_features, str):
        rules = {None: n_features, "sqrt": n_features**0.5, "log2": np.log2(n_features)}
        return max(1, int(rules[check_choice(max_features, "max_features", rules)]))
    if isinstance(max_features, Integral):
        return check_number(max_features, "max_features", integer=True, at_least=1)
    share = check_number(max_features, "max_features", above=0, at_most=1)
    return max(1, int(share * n_features))


def structured_settings(estimator: Any, **others: Any) -> GrowthSettings:
    """Read the settings of a forest with structured labels from its parameters."""
    return GrowthSettings(
        min_samples_split=estimator.min_samples_split,
        min_samples_leaf=estimator.min_samples_leaf,
        criterion=estimator.criterion,
        n_classes=estimator.n_classes,
        discretize=check_choice(
            estimator.discretize, "discretize", ("signs", "kmeans")
        ),
        **others,
    )


class Samples(NamedTuple):
    """What one tree learns from."""

    #: Where each sample starts in the data.
    addresses: NDArray[np.int64]
    #: Each sample's row of ``labels``, or its class when there are none.
    rows: NDArray[np.integer[Any]]
    #: Indices of the features that the tree may use.
    features: NDArray[np.integer[Any]]
    #: Bit planes of shape (n_labels, n_planes, n_words), from `pack_labels`.
    labels: NDArray[np.uint64] | None = None
    n_entries: int = 0


class Tree(NamedTuple):
    """A grown tree: one entry per node, with children after their parents."""

    #: -1 in a leaf.
    feature: NDArray[np.int32]
    #: Greater values go right.
    threshold: NDArray[np.int32]
    #: The left child. The right one follows it.
    child: NDArray[np.int32]
    #: The row of the node's medoid label, or its commonest class.
    medoid: NDArray[np.int32]
    #: The node's samples have the labels ``rows[start:start + size]``.
    start: NDArray[np.int32]
    size: NDArray[np.int32]
    n_blank: NDArray[np.int32]
    depth: NDArray[np.int32]
    rows: NDArray[np.int32]

    def pruned(self, wanted: NDArray[np.bool_], values: NDArray[Any]) -> NDArray[Any]:
        """Store the tree, as a leaf wherever no ``wanted`` leaf lies below.

        Returns
        -------
        ndarray of shape (n_nodes, 3), int32
            Feature, threshold and left child; in a leaf -1, 0 and its entry of
            ``values``.
        """
        is_split = self.feature >= 0
        starts = np.sort(self.start[wanted & ~is_split])
        is_split &= starts.searchsorted(self.start + self.size) > starts.searchsorted(
            self.start
        )
        kept = np.zeros(len(is_split), bool)
        kept[0] = kept[self.child[is_split]] = kept[self.child[is_split] + 1] = True
        new_index = np.cumsum(kept) - 1
        nodes = np.where(
            is_split,
            [self.feature, self.threshold, new_index[self.child]],
            [np.full_like(values, -1), np.zeros_like(values), values],
        )
        return np.ascontiguousarray(nodes.T[kept], np.int32)


def pack_labels(codes: NDArray[np.unsignedinteger[Any]]) -> NDArray[np.uint64]:
    """Turn labels of shape (n_labels, n_entries) into bit planes."""
    n_planes = max(1, int(codes.max()).bit_length())
    planes = np.zeros((len(codes), n_planes, -(-codes.shape[1] // 64) * 8), np.uint8)
    for plane in range(n_planes):
        bits = np.packbits(codes & (1 << plane), axis=1, bitorder="little")
        planes[:, plane, : bits.shape[1]] = bits
    return planes.view(np.uint64)


def _check_reach(data: NDArray[Any], addresses: NDArray[Any], reach: int) -> None:
    if addresses.min() < 0 or addresses.max() + reach >= data.size:
        raise IndexError("A sample reaches outside the data.")


def grow_tree(
    data: NDArray[np.uint8],
    offsets: NDArray[np.int32],
    samples: Samples,
    settings: GrowthSettings,
    seed: int,
    stop: Sequence[bool] = (),
) -> Tree:
    """Grow one tree.

    Parameters
    ----------
    data : ndarray of uint8
        The bytes that features are read from.
    offsets : ndarray of shape (n_features, 2)
        A feature is ``data.flat[address + a] - data.flat[address + b]``.
    samples : Samples
        What to learn from.
    settings : GrowthSettings
        How to grow.
    seed : int
        Decides every random choice.
    stop : list
        Another thread abandons the growth by adding to it.
    """
    _check_reach(data, samples.addresses, int(offsets.max()))
    n_labels = settings.n_classes if samples.labels is None else len(samples.labels)
    if samples.rows.min() < 0 or samples.rows.max() >= n_labels:
        raise IndexError("A sample has no label.")
    capacity = max(settings.max_split_samples, 16 * settings.min_samples_leaf)
    counts = np.arange(min(capacity, len(samples.rows)) + 1, dtype=np.int64)
    if settings.criterion == "gini":
        purity = counts**2
    else:  # in fixed point, so that sums do not depend on their order
        purity = np.rint(2**16 * counts * np.log2(counts.clip(1))).astype(np.int64)
    rows = samples.rows.astype(np.int32)
    grower = _kernels.Grower(
        data.reshape(-1),
        offsets,
        samples.features.astype(np.int32),
        samples.addresses.astype(np.int64),
        rows,
        samples.labels,
        samples.n_entries,
        purity,
        settings,
        int(seed),
    )
    while not grower.grow(_INSTALMENT):
        if stop:
            raise KeyboardInterrupt
    return Tree._make([*grower.nodes[: grower.n_nodes].T.copy(), rows])


def grow_forest(
    grow: Callable[..., Result],
    tasks: Sequence[Any],
    n_jobs: int | None,
    verbose: bool,
) -> list[Result]:
    """Call ``grow(task, stop=...)`` for each tree, ending them all on Ctrl-C."""
    stop: list[bool] = []
    title = "Growing trees" if verbose else None
    try:
        return map_jobs(partial(grow, stop=stop), tasks, n_jobs, progress=title)
    finally:
        stop.append(True)


def join_trees(
    trees: Sequence[NDArray[np.int32]], n_values: Sequence[int] | None = None
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Put stored trees in one array, and return it with the index of each root.

    If each tree numbers its own ``n_values`` leaf values, they are numbered on.
    """
    sizes = [len(tree) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
    first_values = np.cumsum([0, *(n_values or [0] * len(trees))[:-1]])
    nodes = np.concatenate(trees)
    nodes[:, 2] += np.where(
        nodes[:, 0] >= 0, roots.repeat(sizes), first_values.repeat(sizes)
    )
    return nodes, roots


def check_trees(nodes: Any, roots: Any, n_features: int, n_values: int) -> None:
    """Refuse stored trees in which a descent could stray or never end."""
    check_stored_array(nodes, "nodes_", np.int32, (None, 3))
    check_stored_array(roots, "roots_", np.int32, (None,))
    if len(roots) == 0 or roots.min() < 0 or roots.max() >= len(nodes):
        raise ValueError("a root index is out of range")
    feature, threshold, child = np.ascontiguousarray(nodes.T)
    if feature.min() < -1 or feature.max() >= n_features:
        raise ValueError("a feature index is out of range")
    if threshold.min() < -_MAX_FEATURE_VALUE or threshold.max() > _MAX_FEATURE_VALUE:
        raise ValueError("a threshold is out of range")
    is_split = feature >= 0
    least = np.arange(1, len(nodes) + 1, dtype=np.int32) * is_split
    if np.any(
        (child < least) | (child >= np.where(is_split, len(nodes) - 1, n_values))
    ):
        raise ValueError("a child or leaf index is out of range")


def draw_seeds(random_state: Any, n_seeds: int) -> list[int]:
    """Draw independent seeds from a ``random_state`` parameter."""
    random = as_random_state(random_state)
    return random.randint(2**62, size=n_seeds, dtype=np.int64).tolist()


class CompiledTrees:
    """Stored trees with their features resolved for one layout of the data.

    Parameters
    ----------
    nodes, roots : ndarray
        As `join_trees` returns them.
    offsets : ndarray of shape (n_features, 2)
        As in `grow_tree`.
    values : ndarray of shape (n_values,)
        What `descend` returns for each leaf value, at most `MAX_LEAF_VALUE`.
    """

    def __init__(
        self,
        nodes: NDArray[np.int32],
        roots: NDArray[np.int32],
        offsets: NDArray[np.int32],
        values: NDArray[Any],
    ) -> None:
        check_trees(nodes, roots, len(offsets), len(values))
        if offsets.min() < 0 or values.min() < 0 or values.max() > MAX_LEAF_VALUE:
            raise ValueError("An offset or a leaf value is out of range.")
        self.roots = roots.copy()
        self._reach = int(offsets.max())
        leaves = np.flatnonzero(nodes[:, 0] < 0)
        # Leaves take the last row, which reads the sample's first byte twice.
        table = np.zeros((len(offsets) + 1, 4), np.int32)
        table[:-1, :2] = offsets
        self._nodes = table.take(nodes[:, 0], axis=0)
        self._nodes[:, 2], self._nodes[:, 3] = nodes[:, 1], nodes[:, 2]
        self._nodes[leaves, 2] = _MAX_FEATURE_VALUE + 1 + values[nodes[leaves, 2]]
        self._nodes[leaves, 3] = leaves

    def descend(
        self,
        data: NDArray[np.uint8],
        addresses: NDArray[np.int64],
        trees: NDArray[Any] | slice = slice(None),
        out: NDArray[np.int32] | None = None,
    ) -> NDArray[np.int32]:
        """Return the leaf values that samples reach, of shape (n_trees, n_samples)."""
        _check_reach(data, addresses, self._reach)
        roots = self.roots[trees]
        if out is None:
            out = np.empty((len(roots), len(addresses)), np.int32)
        if out.shape != (len(roots), len(addresses)):
            raise ValueError("out must have shape (n_trees, n_samples).")
        _kernels.descend(data.reshape(-1), addresses, self._nodes, roots, out)
        return out
