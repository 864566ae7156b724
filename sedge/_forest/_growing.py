"""Grow trees: the checked way into the tree core's growth."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from sedge._checks._parameters import as_random_state
from sedge._checks._types import RandomStateLike
from sedge._forest._descent import check_reach
from sedge._forest._nodes import CHILD, FEATURE, LEAF, THRESHOLD
from sedge._forest._settings import MAX_TARGETS, GrowthSettings
from sedge._runtime._dispatch import VectorKernels
from sedge._runtime._parallel import map_jobs

_kernels = VectorKernels("sedge._tree")

Result = TypeVar("Result")

# About a tenth of a second of growth, after which Ctrl-C is noticed.
_INSTALMENT = 100_000
# Each side of a split needs ``min_samples_leaf`` of the samples that it is chosen on.
# With room for this many leaves among them, that rules out only lopsided splits.
_LEAVES_PER_SAMPLE = 16


class Samples(NamedTuple):
    """What one tree learns from."""

    #: Where each sample starts in the data.
    addresses: NDArray[np.int64]
    #: Each sample's row of ``labels`` or ``targets``, or its class if there are none.
    rows: NDArray[np.integer[Any]]
    #: Indices of the features that the tree may use.
    features: NDArray[np.integer[Any]]
    #: Bit planes of shape (n_labels, n_planes, n_words), from `pack_labels`.
    labels: NDArray[np.uint64] | None = None
    n_entries: int = 0
    #: Each sample's weight, above 0. It needs ``settings.n_thresholds``.
    weights: NDArray[np.float64] | None = None
    #: Vectors of shape (n_labels, n_targets), in place of ``labels``. Splits then lower
    #: their squared error. They need ``settings.n_thresholds``.
    targets: NDArray[np.float64] | None = None


class Tree(NamedTuple):
    """A grown tree: one entry per node, with children after their parents."""

    #: -1 in a leaf.
    feature: NDArray[np.int32]
    #: Greater values go right.
    threshold: NDArray[np.int32]
    #: The left child. The right one follows it.
    child: NDArray[np.int32]
    #: In a leaf, the row of its medoid label, or its commonest class.
    medoid: NDArray[np.int32]
    #: The node's samples are ``[start:start + size]`` of the last three fields.
    start: NDArray[np.int32]
    size: NDArray[np.int32]
    #: How many of them have the label ``settings.blank``.
    n_blank: NDArray[np.int32]
    depth: NDArray[np.int32]
    #: How far the node's split lowers the impurity, times the weight of its samples.
    gain: NDArray[np.float64]
    #: The fields of `Samples`, reordered so that each node's samples lie together.
    rows: NDArray[np.int32]
    addresses: NDArray[np.int64]
    weights: NDArray[np.float64] | None

    def leaves_in_order(self) -> NDArray[np.intp]:
        """List the leaves in the order in which their samples lie."""
        leaves = np.flatnonzero(self.feature == LEAF)
        return leaves[np.argsort(self.start[leaves])]

    def feature_gains(self, n_features: int) -> NDArray[np.float64]:
        """Add up the gains of the splits on each feature."""
        # Leaves fall in an extra first bin. Rounding can take a gain just below 0.
        sums = np.bincount(self.feature + 1, self.gain.clip(0), n_features + 1)
        return np.asarray(sums[1:], np.float64)

    def pruned(self, wanted: NDArray[np.bool_], values: NDArray[Any]) -> NDArray[Any]:
        """Store the tree, as a leaf wherever no ``wanted`` leaf lies below.

        Returns
        -------
        ndarray of shape (n_nodes, 3), int32
            As `sedge._forest._nodes` describes. A leaf's value is its entry of
            ``values``.
        """
        # A split stays if the samples of some wanted leaf start within its own.
        is_split = self.feature != LEAF
        wanted_starts = np.sort(self.start[wanted & ~is_split])
        n_before = wanted_starts.searchsorted(self.start)
        n_through = wanted_starts.searchsorted(self.start + self.size)
        is_split &= n_through > n_before

        kept = np.zeros(len(is_split), bool)
        left_children = self.child[is_split]
        kept[0] = kept[left_children] = kept[left_children + 1] = True
        new_index = np.cumsum(kept) - 1
        nodes = np.empty((len(kept), 3), np.int32)
        nodes[:, FEATURE] = np.where(is_split, self.feature, LEAF)
        nodes[:, THRESHOLD] = np.where(is_split, self.threshold, 0)
        nodes[:, CHILD] = np.where(is_split, new_index[self.child], values)
        return nodes[kept]


def pack_labels(codes: NDArray[np.unsignedinteger[Any]]) -> NDArray[np.uint64]:
    """Turn labels of shape (n_labels, n_entries) into bit planes."""
    n_planes = max(1, int(codes.max()).bit_length())
    n_words = math.ceil(codes.shape[1] / 64)
    planes = np.zeros((len(codes), n_planes, 8 * n_words), np.uint8)
    for plane in range(n_planes):
        bits = np.packbits(codes & (1 << plane), axis=1, bitorder="little")
        planes[:, plane, : bits.shape[1]] = bits
    return planes.view(np.uint64)


def _check_samples(samples: Samples, settings: GrowthSettings) -> None:
    """Refuse samples that the kernel would misread."""
    weights, targets = samples.weights, samples.targets
    if settings.n_thresholds is None and not (weights is None and targets is None):
        raise ValueError("Weights and targets need settings.n_thresholds.")
    if len(samples.addresses) != len(samples.rows):
        raise ValueError("Each sample needs one address and one row.")
    if weights is not None and (
        weights.shape != samples.rows.shape
        or not 0 < weights.min() <= weights.max() < np.inf
    ):
        raise ValueError("Each sample needs one finite weight above 0.")

    n_labels = settings.n_classes
    if samples.labels is not None:
        n_labels = len(samples.labels)
    if targets is not None:
        if samples.labels is not None or not 0 < targets.shape[1] <= MAX_TARGETS:
            raise ValueError(f"Targets replace labels, and hold 1 to {MAX_TARGETS}.")
        n_labels = len(targets)
    if samples.rows.min() < 0 or samples.rows.max() >= n_labels:
        raise IndexError("A sample has no label.")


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
    check_reach(data, samples.addresses, int(offsets.max()))
    _check_samples(samples, settings)
    # The kernel reorders these, so it gets copies.
    samples = samples._replace(
        addresses=samples.addresses.astype(np.int64),
        rows=samples.rows.astype(np.int32),
        features=samples.features.astype(np.int32),
        weights=None if samples.weights is None else samples.weights.astype(float),
    )
    capacity = max(
        settings.max_split_samples, _LEAVES_PER_SAMPLE * settings.min_samples_leaf
    )
    capacity = min(capacity, len(samples.rows))
    grower = _kernels.Grower(
        data.reshape(-1), offsets, samples, settings, capacity, int(seed)
    )
    while not grower.grow(_INSTALMENT):
        if stop:
            raise KeyboardInterrupt
    columns = grower.nodes[: grower.n_nodes].T.copy()
    gains = grower.gains[: grower.n_nodes]
    return Tree._make(
        [*columns, gains, samples.rows, samples.addresses, samples.weights]
    )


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


def draw_seeds(random_state: RandomStateLike, n_seeds: int) -> list[int]:
    """Draw independent seeds from a ``random_state`` parameter."""
    random = as_random_state(random_state)
    return random.randint(2**62, size=n_seeds, dtype=np.int64).tolist()
