"""Weigh each boundary by how well it separates the image as a whole.

A random walk on the graph of regions crosses weak boundaries readily and strong
ones hardly. Two walks that start on either side of a closed contour end in different
places. If the contour leaks, or is one strand of a texture, they mingle, and the
contour is weakened. The constants were chosen on BSDS500 train and val.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sedge._merging._linkage import merge_by_mean
from sedge._merging._merge_tree import MergeTree

# The walk sees only this many regions from the top of the hierarchy.
_N_REGIONS = 400

# A boundary of strength s lets through (1 - s) to this power of the walks.
_OPACITY = 7

# The rate at which a walk ends, with the image's area and side as units.
_STOP_RATE = 0.15

# How often a walk would leave a small region before it ends, if nothing held it back.
_SMALL_REGION_EXITS = 800

# Strengths are multiplied by this power of the separation, which is in (0, 1].
_EXPONENT = 0.3


def globalize_tree(tree: MergeTree, totals: NDArray[np.float64]) -> MergeTree:
    """Merge the top of a tree again, given the summed strength of each arc."""
    n_fine = max(tree.n_leaves - _N_REGIONS, 0)
    nodes, regions = np.unique(tree.nodes_after(n_fine), return_inverse=True)
    n_regions = len(nodes)
    if n_regions == 1:
        return tree
    first, second = regions[tree.arcs.regions.T]
    is_coarse = first != second
    keys = np.minimum(first, second) * n_regions + np.maximum(first, second)
    keys, borders = np.unique(keys[is_coarse], return_inverse=True)
    pairs = np.column_stack(np.divmod(keys, n_regions)).astype(np.int32)
    lengths = np.bincount(borders, tree.arcs.lengths[is_coarse]).astype(np.int32)
    strengths = np.bincount(borders, totals[is_coarse]) / lengths
    areas = np.bincount(regions, np.bincount(tree.leaves.ravel()))

    rates = lengths / np.sqrt(areas.sum()) * _permeability(strengths)
    separations = separate_walks(pairs, rates, _STOP_RATE * areas / areas.sum())
    strengths = _weaken(strengths, separations / separations.max())
    children, heights = merge_by_mean(pairs, strengths * lengths, lengths, n_regions)

    coarse_nodes = tree.n_leaves + n_fine + np.arange(n_regions - 1)
    children = np.concatenate([nodes, coarse_nodes]).astype(np.int32)[children]
    heights = np.concatenate([_weaken(tree.heights[:n_fine], 0.0), heights])
    return replace(
        tree,
        children=np.concatenate([tree.children[:n_fine], children]),
        heights=np.maximum.accumulate(heights).astype(tree.heights.dtype),
    )


def separate_walks(
    pairs: NDArray[np.int32],
    rates: NDArray[np.float64],
    stop_rates: NDArray[np.float64],
) -> NDArray[np.float64]:
    """Return, per pair of nodes, how far apart the walks from the two of them end.

    A walk crosses each of the distinct `pairs` at its rate, and ends at each node at
    its stop rate. The distance is the total variation between the two distributions
    of the end, from 0 to 1.
    """
    from scipy.sparse import csc_array
    from scipy.sparse.linalg import splu

    n_nodes = len(stop_rates)
    first, second = pairs.T
    nodes = np.arange(n_nodes, dtype=np.int32)
    diagonal = stop_rates + np.bincount(pairs.ravel(), rates.repeat(2), n_nodes)
    values = np.concatenate([-rates, -rates, diagonal])
    places = (
        np.concatenate([first, second, nodes]),
        np.concatenate([second, first, nodes]),
    )
    factors = splu(csc_array((values, places)), permc_spec="MMD_AT_PLUS_A")
    # The matrix is symmetric, so the transpose of its inverse has contiguous rows.
    ends = factors.solve(np.eye(n_nodes, order="F")).T * stop_rates
    differences = ends[first]
    differences -= ends[second]
    return np.abs(differences, out=differences).sum(axis=1) / 2


def _permeability(strengths: NDArray[np.floating]) -> NDArray[np.float64]:
    return (1 - strengths.astype(float)) ** _OPACITY


def _weaken(
    strengths: NDArray[np.floating], separations: NDArray[np.float64] | float
) -> NDArray[np.float64]:
    """Scale strengths by their separation, or by what they give a small region alone.

    The second covers the regions that the walk does not see. It leaves strong
    boundaries as they are, however many there are.
    """
    exits = _SMALL_REGION_EXITS * _permeability(strengths)
    return strengths * np.maximum(separations, 1 / (1 + exits)) ** _EXPONENT
