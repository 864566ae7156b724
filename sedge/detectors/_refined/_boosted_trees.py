"""Boosted trees as plain arrays, which can be stored safely and summed quickly."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._imaging._filters import Floats
from sedge._runtime._dispatch import VectorKernels
from sedge._storage._state import check_stored_array

_kernels = VectorKernels("sedge.detectors._refined._combiner_kernels")

#: The columns of `BoostedTrees.splits`: the cue that is tested, and the leftmost leaf
#: below the split's left and its right child.
CUE, LEFT_LEAF, RIGHT_LEAF = range(3)

# Scores lie in [0, 1]. This only keeps the sum of a damaged model's leaves finite.
_MAX_LEAF_VALUE = 1e6


class Tree(NamedTuple):
    """One tree: its splits in preorder, and its leaves' values from left to right."""

    splits: list[list[int]]
    thresholds: list[float]
    values: list[float]


class BoostedTrees(NamedTuple):
    """Trees whose predictions add up. Those with fewer splits are padded with zeros."""

    #: Of shape (n_trees, n_splits, 3).
    splits: NDArray[np.int32]
    #: Of shape (n_trees, n_splits). A sample above its threshold goes right.
    thresholds: Floats
    #: Of shape (n_trees, n_splits + 1).
    values: Floats

    @classmethod
    def average(cls, ensembles: Sequence[list[Tree]]) -> "BoostedTrees":
        """Pack several sums of trees into one that gives their mean."""
        trees = [tree for ensemble in ensembles for tree in ensemble]
        n_splits = max(1, *(len(tree.splits) for tree in trees))
        splits = np.zeros((len(trees), n_splits, 3), np.int32)
        exact = np.zeros((len(trees), n_splits))
        values = np.zeros((len(trees), n_splits + 1), np.float32)
        for index, tree in enumerate(trees):
            n_used = len(tree.splits)
            splits[index, :n_used] = np.reshape(tree.splits, (n_used, 3))
            exact[index, :n_used] = tree.thresholds
            values[index, : n_used + 1] = np.divide(tree.values, len(ensembles))

        # Rounded down, a threshold parts float32 cues just as the exact one does.
        thresholds = exact.astype(np.float32)
        np.nextafter(thresholds, -np.inf, out=thresholds, where=thresholds > exact)
        return cls(splits, thresholds, values)

    def check(self, n_cues: int) -> None:
        """Refuse stored arrays that could make the kernel read out of bounds."""
        splits = check_stored_array(self.splits, "splits", np.int32, (None, None, 3))
        n_trees, n_splits, _ = splits.shape
        check_stored_array(
            self.thresholds, "thresholds", np.float32, (n_trees, n_splits)
        )
        check_stored_array(self.values, "values", np.float32, (n_trees, n_splits + 1))
        if (
            splits.size == 0
            or splits.min() < 0
            or splits[..., CUE].max() >= n_cues
            or splits[..., LEFT_LEAF].max() > n_splits
            or splits[..., RIGHT_LEAF].max() > n_splits
            or np.abs(self.values).max() > _MAX_LEAF_VALUE
        ):
            raise ValueError("a combiner's trees are out of range")

    def predict(self, table: Floats) -> Floats:
        """Sum the trees for each column of a C-contiguous (n_cues, n_samples) table."""
        splits, thresholds, values = map(np.ascontiguousarray, self)
        block = np.zeros((len(table), _kernels.BLOCK_SIZE), np.float32)
        sums = np.empty(table.shape[1], np.float32)
        _kernels.sum_trees(table, splits, thresholds, values, block, sums)
        return sums
