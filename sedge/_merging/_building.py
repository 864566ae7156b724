"""From an edge map to its merge tree: basins, their arcs, and greedy merging."""

from functools import reduce

import numpy as np
from numpy.typing import NDArray

import sedge._merging._arc_kernels as _kernels
from sedge._imaging._filters import N_ORIENTATIONS
from sedge._imaging._thinning import ridge_normals
from sedge._merging._arcs import Arcs
from sedge._merging._globalization import globalize_tree
from sedge._merging._linkage import merge_by_mean
from sedge._merging._merge_tree import MergeTree
from sedge._merging._watershed import bridge_gaps, catchment_basins

# The radius of the blur from which the direction of a ridge is estimated. A larger one
# is steadier in noise, and mixes up ridges that are close.
_RIDGE_RADIUS = 2

# A stack's basins are those of its blurred maximum. That makes the arcs long enough
# for their directions to tell the bins apart.
_STACK_SIGMA = 1.0


def build_merge_tree(
    edges: NDArray[np.float32],
    *,
    globalize: bool = True,
    max_gap: int = 20,
    missing: NDArray[np.bool_] | None = None,
) -> MergeTree:
    """Build the hierarchy of a checked, C-contiguous map or a checked stack.

    The arguments are those of `sedge.segmentation.ultrametric_contour_map`.
    `missing` is None unless it marks a pixel.
    """
    relief = strongest(edges)
    if edges.ndim == 3:
        from scipy.ndimage import gaussian_filter

        relief = gaussian_filter(relief, _STACK_SIGMA)
    leaves, n_leaves = catchment_basins(bridge_gaps(relief, max_gap, missing), missing)

    arcs = Arcs.trace(leaves)
    totals = _sum_strengths(arcs, edges)
    if missing is not None:
        totals[arcs.touch(leaves[missing])] = np.inf

    children, heights = merge_by_mean(arcs.regions, totals, arcs.lengths, n_leaves)
    tree = MergeTree(leaves, arcs, children, heights.astype(np.float32), missing)
    if globalize:
        tree = globalize_tree(tree, totals)
    return tree.without_rim_regions()


def strongest(edges: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return a map as it is, and a stack's maximum over its orientations."""
    if edges.ndim == 2:
        return edges
    # Plane by plane, since max(axis=2) is slow over so short an axis.
    return reduce(np.maximum, np.moveaxis(edges, 2, 0))


def _sum_strengths(arcs: Arcs, edges: NDArray[np.float32]) -> NDArray[np.float64]:
    """Sum over each arc the strength of the edges that run along it."""
    totals = np.zeros(len(arcs.regions))
    paths = arcs.points, arcs.starts, arcs.tangents()
    if edges.ndim == 3:
        bin_limits = (np.arange(N_ORIENTATIONS) + 0.5) * np.pi / N_ORIENTATIONS
        cosines = np.cos(bin_limits).astype(np.float32)
        _kernels.sum_oriented(*paths, edges, cosines, totals)
    else:
        normals = ridge_normals(edges, slice(0, len(edges)), _RIDGE_RADIUS)
        _kernels.sum_aligned(*paths, edges, *normals, _RIDGE_RADIUS + 1, totals)
    return totals
