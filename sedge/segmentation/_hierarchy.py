"""From an edge map to a hierarchy of regions."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._edge_maps import check_edge_map

from . import _arc_kernels
from ._arcs import Arcs
from ._linkage import merge_by_mean
from ._merge_tree import MergeTree
from ._watershed import catchment_basins


def build_merge_tree(edges: NDArray[np.float32]) -> MergeTree:
    """Build the hierarchy of a checked (H, W) map or (H, W, K) stack."""
    stack = np.atleast_3d(edges)
    leaves, _ = catchment_basins(stack.max(axis=2))
    arcs = Arcs.trace(leaves)
    totals = np.empty(len(arcs.regions))
    _arc_kernels.sum_strengths(
        arcs.points, arcs.starts, arcs.directions(), stack, totals
    )
    areas = np.bincount(leaves.ravel())
    children, heights = merge_by_mean(arcs.regions, totals, arcs.lengths, areas)
    return MergeTree(leaves, arcs, children, heights.astype(np.float32))


def ultrametric_contour_map(edges: ArrayLike) -> NDArray[np.float32]:
    """Build a hierarchy of regions from an edge map."""
    is_stack = np.ndim(edges) == 3
    edges = (
        np.ascontiguousarray(edges, np.float32) if is_stack else check_edge_map(edges)
    )
    return build_merge_tree(edges).to_ucm()
