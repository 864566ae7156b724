"""Follow pointers and links to their ends."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import sedge._merging._merge_tree_kernels as _kernels


def find_roots(parents: NDArray[Any]) -> NDArray[Any]:
    """Return the root of each node of a forest. A root is its own parent."""
    # Each pass doubles the reach, so a chain of n nodes takes log2(n).
    while not np.array_equal(grandparents := parents[parents], parents):
        parents = grandparents
    return parents


def number_roots(parents: NDArray[Any]) -> NDArray[np.int32]:
    """Give each node of a forest the rank of its root."""
    is_root = parents == np.arange(len(parents))
    return (np.cumsum(is_root, dtype=np.int32) - 1)[find_roots(parents)]


def group_nodes(pairs: NDArray[np.integer], n_nodes: int) -> NDArray[np.int32]:
    """Return the groups that (n, 2) links make, numbered as their first nodes come.

    SciPy's `connected_components` does the same, after checks that take longer than
    thousands of links do.
    """
    if pairs.shape[1:] != (2,) or ((pairs < 0) | (pairs >= n_nodes)).any():
        raise ValueError("The links do not match the nodes.")
    parents = np.arange(n_nodes, dtype=np.int32)
    _kernels.join_to_seeds(np.ascontiguousarray(pairs, np.int32), 0, parents)
    return number_roots(parents)
