"""Trees as models store them: one table of nodes, and the index of each root.

The table has shape (n_nodes, 3), and children come after their parents.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._storage._state import check_stored_array

#: The column with the feature that a node tests, or `LEAF`.
FEATURE = 0
#: The column with the threshold: greater values go right. It is 0 in a leaf.
THRESHOLD = 1
#: The column with the index of the left child, which the right child follows.
CHILD = 2
#: The same column in a leaf: an index into whatever the model keeps for its leaves.
VALUE = 2
#: The feature of a leaf.
LEAF = -1

#: A feature is the difference of two bytes.
MAX_FEATURE_VALUE = 255


def join_trees(
    trees: Sequence[NDArray[np.int32]], n_values: Sequence[int] | None = None
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Put stored trees in one table, and return it with the index of each root.

    If each tree numbers its own ``n_values`` leaf values, they are numbered on.
    """
    sizes = [len(tree) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
    nodes = np.concatenate(trees)
    first_value = 0
    for index, (root, size) in enumerate(zip(roots, sizes, strict=True)):
        tree = nodes[root : root + size]
        tree[:, CHILD] += np.where(tree[:, FEATURE] == LEAF, first_value, root)
        if n_values:
            first_value += n_values[index]
    return nodes, roots


def check_trees(nodes: Any, roots: Any, n_features: int, n_values: int) -> None:
    """Refuse stored trees in which a descent could stray or never end."""
    check_stored_array(nodes, "nodes_", np.int32, (None, 3))
    check_stored_array(roots, "roots_", np.int32, (None,))
    if len(roots) == 0 or roots.min() < 0 or roots.max() >= len(nodes):
        raise ValueError("a root index is out of range")
    feature, threshold, child = np.ascontiguousarray(nodes.T)
    if feature.min() < LEAF or feature.max() >= n_features:
        raise ValueError("a feature index is out of range")
    if threshold.min() < -MAX_FEATURE_VALUE or threshold.max() > MAX_FEATURE_VALUE:
        raise ValueError("a threshold is out of range")
    # Both children of a split must follow it, or a descent could go round in circles.
    is_split = feature != LEAF
    least = np.arange(1, len(nodes) + 1, dtype=np.int32) * is_split
    too_high = (is_split & (child >= len(nodes) - 1)) | (
        ~is_split & (child >= n_values)
    )
    if np.any((child < least) | too_high):
        raise ValueError("a child or leaf index is out of range")
