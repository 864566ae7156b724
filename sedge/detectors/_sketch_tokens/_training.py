"""Grow one tree of Sketch Tokens, and record the tokens in each of its leaves."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._forest._growing import Samples, Tree, grow_tree
from sedge._forest._settings import GrowthSettings
from sedge.detectors._sketch_tokens._sampling import Pool

#: The weights of a leaf that holds no background add up to this.
FULL_WEIGHT = 255


class TokenTree(NamedTuple):
    """A stored tree. Leaf value i owns the next ``sizes[i]`` tokens and weights."""

    nodes: NDArray[np.int32]
    sizes: NDArray[np.uint8]
    tokens: NDArray[np.uint8]
    weights: NDArray[np.uint8]


def draw_samples(
    pool: Pool, n_patches: int, background_share: float, background: int, seed: int
) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """Draw a tree's addresses and classes. Both kinds shrink if one runs short."""
    random = np.random.default_rng(seed)
    shares = np.array([1 - background_share, background_share])
    sizes = np.array([len(pool.contour), len(pool.background)])
    counts = np.rint(min(n_patches, *sizes / shares) * shares).astype(int).clip(1)
    on, off = (random.choice(sizes[k], int(counts[k]), False) for k in range(2))
    addresses = np.append(pool.contour[on], pool.background[off])
    classes = np.append(pool.tokens[on], np.full(len(off), background, np.int32))
    order = np.argsort(addresses, kind="stable")  # neighbours share cache lines
    return addresses[order], classes[order]


def summarise_leaves(tree: Tree, background: int, min_share: float) -> TokenTree:
    """Store a tree, with each token's share of each leaf in parts of `FULL_WEIGHT`."""
    n_contour = tree.size - tree.n_blank
    speaks = (tree.feature < 0) & (n_contour > min_share * tree.size)
    # Value 0 is shared by the silent leaves.
    values = np.cumsum(speaks) * speaks
    leaves = np.flatnonzero(tree.feature < 0)
    leaves = leaves[np.argsort(tree.start[leaves])]
    owners = leaves.repeat(tree.size[leaves])
    counted = speaks[owners] & (tree.rows != background)
    keys, counts = np.unique(
        (owners * background + tree.rows)[counted], return_counts=True
    )
    leaf, tokens = np.divmod(keys, background)

    # Rounding the running sums keeps each leaf's total exact.
    n_contour *= speaks
    running = counts.cumsum() - (n_contour.cumsum() - n_contour)[leaf]
    lower, upper = np.rint(
        FULL_WEIGHT * np.array([running - counts, running]) / tree.size[leaf]
    )
    kept = upper > lower
    sizes = np.bincount(values[leaf[kept]], minlength=values.max() + 1)
    entries = sizes, tokens[kept], (upper - lower)[kept]
    return TokenTree(
        tree.pruned(speaks, values), *(e.astype(np.uint8) for e in entries)
    )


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
) -> TokenTree:
    """Grow a tree that tells the tokens and the background apart."""
    drawn = draw_samples(pool, n_patches, background_share, settings.blank, seed)
    tree = grow_tree(data, offsets, Samples(*drawn, features), settings, seed, stop)
    return summarise_leaves(tree, settings.blank, settings.min_share)
