"""Send samples down stored trees: the checked way into the tree core's descent."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._forest._nodes import (
    CHILD,
    FEATURE,
    LEAF,
    THRESHOLD,
    VALUE,
    check_trees,
)
from sedge._runtime._dispatch import VectorKernels

_kernels = VectorKernels("sedge._tree")

# The columns of the kernel's nodes, which are its struct `Node`.
_OFFSETS, _STEP, _VALUE = slice(0, 2), 2, 3
_STEP_SHIFT = 9
# What the rest of a step can count, in nodes. The shipped trees have about 100,000.
_MAX_JUMP = 2 ** (32 - _STEP_SHIFT) - 2

MAX_LEAF_VALUE = 2**31 - 1
#: Stands for a tree that is not asked, and gives the value 0.
NO_TREE = -1


def check_reach(data: NDArray[Any], addresses: NDArray[Any], reach: int) -> None:
    """Refuse samples whose features, up to ``reach`` bytes on, lie outside the data."""
    if addresses.min() < 0 or addresses.max() + reach >= data.size:
        raise IndexError("A sample reaches outside the data.")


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
        self._roots_or_none = np.append(roots, np.int32(NO_TREE))
        self.roots = self._roots_or_none[:-1]
        self._reach = int(offsets.max())
        leaves = np.flatnonzero(nodes[:, FEATURE] == LEAF)
        to_right = nodes[:, CHILD] - np.arange(-1, len(nodes) - 1, dtype=np.int32)
        to_right[leaves] = 0
        if to_right.max() > _MAX_JUMP:
            raise ValueError(
                f"A branch of a tree has more than {_MAX_JUMP:,} nodes. Grow smaller "
                "trees, as with a larger min_samples_leaf."
            )
        # A leaf takes the last row, which reads the sample's first byte twice.
        by_feature = np.full((len(offsets) + 1, 4), (0, 0, 0, -1), np.int32)
        by_feature[:-1, _OFFSETS] = offsets
        compiled = by_feature.take(nodes[:, FEATURE], axis=0)
        jumps = np.left_shift(to_right, _STEP_SHIFT)
        compiled[:, _STEP] = jumps - nodes[:, THRESHOLD] - 1
        compiled[leaves, _STEP] = 0
        compiled[leaves, _VALUE] = values[nodes[leaves, VALUE]]
        self._nodes = compiled

    def descend(
        self,
        data: NDArray[np.uint8],
        addresses: NDArray[np.int64],
        trees: NDArray[Any] | slice = slice(None),
        out: NDArray[np.int32] | None = None,
    ) -> NDArray[np.int32]:
        """Return the leaf values that samples reach, of shape (n_trees, n_samples)."""
        check_reach(data, addresses, self._reach)
        roots = self.roots[trees]
        if out is None:
            out = np.empty((len(roots), len(addresses)), np.int32)
        if out.shape != (len(roots), len(addresses)):
            raise ValueError("out must have shape (n_trees, n_samples).")
        _kernels.descend(data.reshape(-1), addresses, self._nodes, roots, out)
        return out

    def descend_grid(
        self,
        data: NDArray[np.uint8],
        steps: tuple[int, int],
        trees: NDArray[np.intp],
        out: NDArray[np.int32],
    ) -> None:
        """Send a grid of samples, the first at address 0, down a pattern of trees.

        Parameters
        ----------
        data : ndarray
            The bytes.
        steps : (int, int)
            The bytes between samples, down and across.
        trees : ndarray of shape (period, period, n_trees)
            The trees of each row and column, repeated over the grid, or `NO_TREE`.
        out : ndarray of shape (n_trees, n_rows, n_columns)
            Receives the values of the leaves.
        """
        (down, across), (n_trees, n_rows, n_columns) = steps, out.shape
        last = (n_rows - 1) * down + (n_columns - 1) * across
        if min(steps) < 0 or last + self._reach >= data.size:
            raise IndexError("A sample reaches outside the data.")
        if trees.shape[1:] != (len(trees), n_trees) or not trees.size:
            raise ValueError("trees must have shape (period, period, n_trees).")
        if not 0 < out.size < 2**31:
            raise ValueError("The grid is empty, or too large to number in 32 bits.")
        roots = self._roots_or_none[trees]
        _kernels.descend_grid(data.reshape(-1), *steps, self._nodes, roots, out)
