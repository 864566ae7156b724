"""Weigh each boundary by how well it separates the image as a whole.

A random walk on the graph of regions crosses weak boundaries readily and strong
ones hardly. Two walks that start on either side of a closed contour end in different
places. If the contour leaks, or is one strand of a texture, they mingle, and the
contour is weakened. The constants were chosen on BSDS500 train and val.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._merging._arcs import pair_keys
from sedge._merging._linkage import merge_by_mean
from sedge._merging._merge_tree import MergeTree

# The walk sees only this many regions from the top of the hierarchy. Its cost grows
# with the square of their number.
_N_REGIONS = 400

# A boundary of strength s lets through (1 - s) to this power of the walks.
_OPACITY = 7

# The rate at which a walk ends, with the image's area and side as units.
_STOP_RATE = 0.15

# How often a walk would leave a small region before it ends, if nothing held it back.
_SMALL_REGION_EXITS = 800

# Strengths are multiplied by this power of the separation, which is in (0, 1].
_EXPONENT = 0.3


class _Borders(NamedTuple):
    """The borders between regions, one row each."""

    pairs: NDArray[np.int32]
    lengths: NDArray[np.int32]
    strengths: NDArray[np.float64]


def globalize_tree(tree: MergeTree, totals: NDArray[np.float64]) -> MergeTree:
    """Merge the top of a tree again, given the summed strength of each arc."""
    # Keep the first merges, and number the regions that they leave.
    n_kept = max(tree.n_leaves - _N_REGIONS, 0)
    nodes, leaf_regions = np.unique(tree.nodes_after(n_kept), return_inverse=True)
    n_regions = len(nodes)
    borders = _find_borders(tree, totals, leaf_regions)
    is_crossable = np.isfinite(borders.strengths)  # all but the rims of holes
    if not is_crossable.any():
        return tree

    # Let the walks run, and weaken the borders that fail to keep them apart.
    areas = np.bincount(leaf_regions, np.bincount(tree.leaves.ravel()))
    image_area = areas.sum() - (0 if tree.missing is None else tree.missing.sum())
    rates = borders.lengths / np.sqrt(image_area) * _permeability(borders.strengths)
    separations = separate_walks(borders.pairs, rates, _STOP_RATE * areas / image_area)
    separations /= separations[is_crossable].max()
    weakened = _weaken(borders.strengths, separations)

    # Merge the regions anew, and put these merges on top of the kept ones.
    top_children, top_heights = merge_by_mean(
        borders.pairs, weakened * borders.lengths, borders.lengths, n_regions
    )
    new_nodes = tree.n_leaves + n_kept + np.arange(n_regions - 1)
    top_nodes = np.concatenate([nodes, new_nodes]).astype(np.int32)
    children = np.concatenate([tree.children[:n_kept], top_nodes[top_children]])
    heights = np.concatenate([_weaken(tree.heights[:n_kept], 0.0), top_heights])
    heights = np.maximum.accumulate(heights).astype(tree.heights.dtype)
    return replace(tree, children=children, heights=heights)


def _find_borders(
    tree: MergeTree, totals: NDArray[np.float64], leaf_regions: NDArray[np.intp]
) -> _Borders:
    """Gather the arcs between leaves into borders between the leaves' regions."""
    sides = leaf_regions.astype(np.int32)[tree.arcs.regions]
    is_between = sides[:, 0] != sides[:, 1]
    keys, arc_borders = np.unique(pair_keys(sides[is_between]), return_inverse=True)
    pairs = np.column_stack(np.divmod(keys, 1 << 32)).astype(np.int32)
    lengths = np.bincount(arc_borders, tree.arcs.lengths[is_between]).astype(np.int32)
    strengths = np.bincount(arc_borders, totals[is_between]) / lengths
    return _Borders(pairs, lengths, strengths)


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

    # The graph's Laplacian, plus the stop rates on its diagonal. Entry (i, j) of its
    # inverse is the time that a walk from i spends at j.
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
    """Return the share of the walks that each boundary lets through."""
    return np.maximum(1 - strengths.astype(float), 0) ** _OPACITY


def _weaken(
    strengths: NDArray[np.floating], separations: NDArray[np.float64] | float
) -> NDArray[np.float64]:
    """Scale strengths by their separation, or by what they give a small region alone.

    The second covers the regions that the walk does not see. It leaves strong
    boundaries as they are, however many there are.
    """
    exits = _SMALL_REGION_EXITS * _permeability(strengths)
    return strengths * np.maximum(separations, 1 / (1 + exits)) ** _EXPONENT
