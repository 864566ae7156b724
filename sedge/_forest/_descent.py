"""Send samples down stored trees: the checked way into the tree core's descent."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._forest._nodes import (
    CHILD,
    FEATURE,
    LEAF,
    MAX_FEATURE_VALUE,
    THRESHOLD,
    VALUE,
    check_trees,
)
from sedge._runtime._dispatch import VectorKernels

_kernels = VectorKernels("sedge._tree")

# The columns of the kernel's nodes, which are its struct `Node`.
_OFFSETS, _THRESHOLD, _CHILD = slice(0, 2), 2, 3
# A leaf keeps its value in its threshold, counted from here.
_LEAF_THRESHOLD = MAX_FEATURE_VALUE + 1

MAX_LEAF_VALUE = 2**31 - 1 - _LEAF_THRESHOLD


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
        self.roots = roots.copy()
        self._reach = int(offsets.max())
        leaves = np.flatnonzero(nodes[:, FEATURE] == LEAF)
        # A leaf takes the last row, which reads the sample's first byte twice.
        by_feature = np.zeros((len(offsets) + 1, 4), np.int32)
        by_feature[:-1, _OFFSETS] = offsets
        compiled = by_feature.take(nodes[:, FEATURE], axis=0)
        compiled[:, _THRESHOLD] = nodes[:, THRESHOLD]
        compiled[:, _CHILD] = nodes[:, CHILD]
        # No feature exceeds a leaf's threshold, so a sample steps back to the leaf.
        compiled[leaves, _THRESHOLD] = _LEAF_THRESHOLD + values[nodes[leaves, VALUE]]
        compiled[leaves, _CHILD] = leaves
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
