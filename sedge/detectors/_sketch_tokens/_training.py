"""Grow one tree of Sketch Tokens, and record the tokens in each of its leaves."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._forest._growing import Samples, Tree, grow_tree
from sedge._forest._nodes import LEAF
from sedge._forest._settings import GrowthSettings
from sedge.detectors._patch_forest._fitting import GrownTree
from sedge.detectors._sketch_tokens._sampling import Pool

#: The weights of a leaf that holds no background add up to this.
FULL_WEIGHT = 255


class TokenLeaves(NamedTuple):
    """Leaf value i owns the next ``sizes[i]`` entries: tokens with their weights."""

    sizes: NDArray[np.uint8]
    tokens: NDArray[np.uint8]
    weights: NDArray[np.uint8]


def draw_samples(
    pool: Pool, n_patches: int, background_share: float, background: int, seed: int
) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """Draw a tree's addresses and classes. Both kinds shrink if one runs short."""
    random = np.random.default_rng(seed)
    contour_share = 1 - background_share
    n_drawn = min(
        n_patches,
        len(pool.contour) / contour_share,
        len(pool.background) / background_share,
    )
    n_contour = max(round(n_drawn * contour_share), 1)
    n_background = max(round(n_drawn * background_share), 1)
    on = random.choice(len(pool.contour), n_contour, replace=False)
    off = random.choice(len(pool.background), n_background, replace=False)
    addresses = np.append(pool.contour[on], pool.background[off])
    classes = np.full(len(addresses), background, np.int32)
    classes[:n_contour] = pool.tokens[on]
    order = np.argsort(addresses, kind="stable")  # neighbours share cache lines
    return addresses[order], classes[order]


def summarise_leaves(
    tree: Tree, background: int, min_share: float
) -> GrownTree[TokenLeaves]:
    """Store a tree, with each token's share of each leaf in parts of `FULL_WEIGHT`."""
    # The voting leaves are numbered from 1. The others share value 0, with no entries.
    is_leaf = tree.feature == LEAF
    n_contour = tree.size - tree.n_blank
    votes = is_leaf & (n_contour > min_share * tree.size)
    values = np.cumsum(votes) * votes

    # Count each token in each voting leaf. The entries come out sorted by leaf.
    leaves = tree.leaves_in_order()
    leaf_of_sample = leaves.repeat(tree.size[leaves])
    is_counted = votes[leaf_of_sample] & (tree.rows != background)
    n_tokens = background  # which is the class after the last token
    keys = leaf_of_sample[is_counted] * n_tokens + tree.rows[is_counted]
    keys, counts = np.unique(keys, return_counts=True)
    leaf_of_entry, tokens = np.divmod(keys, n_tokens)

    # Round the running sums within a leaf, not the counts, so its total stays exact.
    n_counted = n_contour * votes
    in_earlier_leaves = n_counted.cumsum() - n_counted
    running = counts.cumsum() - in_earlier_leaves[leaf_of_entry]
    size = tree.size[leaf_of_entry]
    weights = np.rint(FULL_WEIGHT * running / size)
    weights -= np.rint(FULL_WEIGHT * (running - counts) / size)

    kept = weights > 0
    sizes = np.bincount(values[leaf_of_entry[kept]], minlength=values.max() + 1)
    entries = TokenLeaves(
        sizes=sizes.astype(np.uint8),
        tokens=tokens[kept].astype(np.uint8),
        weights=weights[kept].astype(np.uint8),
    )
    return GrownTree(tree.pruned(votes, values), entries)


def grow_token_tree(
    seed: int,
    *,
    data: NDArray[np.uint8],
    offsets: NDArray[np.int32],
    features: NDArray[np.int32],
    pool: Pool,
    n_patches: int,
    background_share: float,
    settings: GrowthSettings,
    stop: Sequence[bool],
) -> GrownTree[TokenLeaves]:
    """Grow a tree that tells the tokens and the background apart."""
    background = settings.blank
    addresses, classes = draw_samples(
        pool, n_patches, background_share, background, seed
    )
    samples = Samples(addresses, classes, features)
    tree = grow_tree(data, offsets, samples, settings, seed, stop)
    return summarise_leaves(tree, background, settings.min_share)
