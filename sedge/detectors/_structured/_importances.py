"""Estimate the importance of features from the shape of stored trees alone."""

import numpy as np
from numpy.typing import NDArray

from sedge._forest._nodes import CHILD, FEATURE, LEAF


def estimate_gains(
    nodes: NDArray[np.int32], roots: NDArray[np.int32], n_features: int
) -> NDArray[np.float64]:
    """Weigh each split by the leaves below it, which stand in for its patches.

    Like the measured gains, the weights of each tree add up to 1.
    """
    gains = np.zeros(n_features)
    n_leaves = np.ones(len(nodes))
    for root in roots:
        # List the splits depth by depth, and then count from the deepest up.
        splits_by_depth = []
        reached = np.array([root])
        while len(splits := reached[nodes[reached, FEATURE] != LEAF]):
            splits_by_depth.append(splits)
            reached = np.union1d(nodes[splits, CHILD], nodes[splits, CHILD] + 1)
        for splits in reversed(splits_by_depth):
            left = nodes[splits, CHILD]
            n_leaves[splits] = n_leaves[left] + n_leaves[left + 1]
        if splits_by_depth:
            splits = np.concatenate(splits_by_depth)
            weights = n_leaves[splits] / n_leaves[splits].sum()
            gains += np.bincount(nodes[splits, FEATURE], weights, n_features)
    return gains
