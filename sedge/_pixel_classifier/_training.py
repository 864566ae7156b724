"""Grow one tree of the pixel classifier, and record the classes around its leaves."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._forest._growing import Samples, Tree, grow_tree
from sedge._forest._nodes import LEAF
from sedge._forest._settings import GrowthSettings
from sedge._pixel_classifier._sampling import Pool
from sedge.detectors._patch_forest._fitting import GrownTree

#: The probability of a class of which a leaf is sure.
FULL_WEIGHT = 255

# A leaf drops a class that nowhere reaches this share of the commonest one there. That
# shortens the leaves of many classes, and moves a probability by 0.03 at most for each.
_LEAST_SHARE = 1 / 32
# Trees that took the whole pool would be too much alike.
_MAX_POOL_SHARE = 0.63


class ClassLeaves(NamedTuple):
    """Leaf i owns the next ``sizes[i]`` entries: classes, each with a patch."""

    sizes: NDArray[np.uint8]
    classes: NDArray[np.uint8]
    #: The class's probability at each place, in parts of `FULL_WEIGHT`.
    patches: NDArray[np.uint8]


def grow_class_tree(
    seed: int,
    *,
    data: NDArray[np.uint8],
    offsets: NDArray[np.int32],
    features: NDArray[np.int32],
    pool: Pool,
    n_patches: int,
    settings: GrowthSettings,
    stop: Sequence[bool],
) -> GrownTree[ClassLeaves]:
    """Grow a tree that tells the classes at the centres of patches apart."""
    random = np.random.default_rng(seed)
    centre = pool.patches.shape[1] // 2
    classes = pool.patches[:, centre, centre]
    size = min(n_patches, math.ceil(_MAX_POOL_SHARE * len(classes)))
    chosen = np.sort(random.choice(len(classes), size, replace=False))
    samples = Samples(pool.addresses[chosen], classes[chosen], features)
    tree = grow_tree(data, offsets, samples, settings, seed, stop)

    # The tree has put the samples in the order of its leaves.
    by_address = chosen[np.argsort(samples.addresses)]
    in_pool = by_address[pool.addresses[by_address].searchsorted(tree.addresses)]
    return summarise_leaves(tree, pool.patches[in_pool], settings.n_classes)


def summarise_leaves(
    tree: Tree, patches: NDArray[np.uint8], n_classes: int
) -> GrownTree[ClassLeaves]:
    """Store a tree with its leaves' classes. ``patches`` follow ``tree.rows``."""
    # Number the leaves in the order of their samples.
    is_leaf = tree.feature == LEAF
    leaves = tree.leaves_in_order()
    values = np.zeros(len(is_leaf), np.int32)
    values[leaves] = np.arange(len(leaves))
    sizes = tree.size[leaves]

    # An entry is a class that occurs in a leaf, at any place of the patch.
    n_places = patches[0].size
    first_keys = (n_classes * np.arange(len(leaves))).repeat(sizes)
    keys = first_keys[:, None] + patches.reshape(-1, n_places)
    occurs = np.zeros(len(leaves) * n_classes, bool)
    occurs[keys] = True
    leaf_of_entry, classes = np.divmod(np.flatnonzero(occurs), n_classes)

    # Count each entry at each place.
    first_cells = n_places * (occurs.cumsum() - 1)
    cells = first_cells[keys] + np.arange(n_places)
    counts = np.bincount(cells.ravel(), minlength=len(classes) * n_places)
    counts = counts.reshape(-1, n_places)

    first_entries = leaf_of_entry.searchsorted(np.arange(len(leaves)))
    commonest = np.maximum.reduceat(counts, first_entries)
    kept = (counts >= _LEAST_SHARE * commonest[leaf_of_entry]).any(axis=1)
    shares = counts[kept] / sizes[leaf_of_entry[kept], None]
    entries = ClassLeaves(
        sizes=np.bincount(leaf_of_entry[kept]).astype(np.uint8),
        classes=classes[kept].astype(np.uint8),
        patches=np.rint(FULL_WEIGHT * shares)
        .astype(np.uint8)
        .reshape(-1, *patches.shape[1:]),
    )
    return GrownTree(tree.pruned(is_leaf, values), entries)
