"""From an edge map to its merge tree: basins, their arcs, and greedy merging."""

from functools import reduce

import numpy as np
from numpy.typing import NDArray

import sedge._merging._arc_kernels as _kernels
from sedge._imaging._thinning import ridge_normals
from sedge._merging._arcs import Arcs
from sedge._merging._globalization import globalize_tree
from sedge._merging._linkage import merge_by_mean
from sedge._merging._merge_tree import MergeTree
from sedge._merging._watershed import bridge_gaps, catchment_basins

N_ORIENTATIONS = 8

# The radius of the blur from which the direction of a ridge is estimated.
_RIDGE_RADIUS = 2

# A stack's basins are those of its blurred maximum. That makes the arcs long enough
# for their directions to tell the bins apart.
_STACK_SIGMA = 1.0


def build_merge_tree(
    edges: NDArray[np.float32], *, globalize: bool = True, max_gap: int = 20
) -> MergeTree:
    """Build the hierarchy of a checked, C-contiguous map or a checked stack."""
    relief = strongest(edges)
    if edges.ndim == 3:
        from scipy.ndimage import gaussian_filter

        relief = gaussian_filter(relief, _STACK_SIGMA)
    leaves, n_leaves = catchment_basins(bridge_gaps(relief, max_gap))
    arcs = Arcs.trace(leaves)
    totals = _sum_strengths(arcs, edges)
    children, heights = merge_by_mean(arcs.regions, totals, arcs.lengths, n_leaves)
    tree = MergeTree(leaves, arcs, children, heights.astype(np.float32))
    return globalize_tree(tree, totals) if globalize else tree


def _sum_strengths(arcs: Arcs, edges: NDArray[np.float32]) -> NDArray[np.float64]:
    """Sum over each arc the strength of the edges that run along it."""
    totals = np.zeros(len(arcs.regions))
    paths = arcs.points, arcs.starts, arcs.tangents()
    if edges.ndim == 3:
        angles = (np.arange(N_ORIENTATIONS) + 0.5) * np.pi / N_ORIENTATIONS
        _kernels.sum_oriented(*paths, edges, np.cos(angles).astype("f4"), totals)
    else:
        normals = ridge_normals(edges, slice(0, len(edges)), _RIDGE_RADIUS)
        _kernels.sum_aligned(*paths, edges, *normals, _RIDGE_RADIUS + 1, totals)
    return totals


def strongest(edges: NDArray[np.float32]) -> NDArray[np.float32]:
    return edges if edges.ndim == 2 else reduce(np.maximum, np.moveaxis(edges, 2, 0))
