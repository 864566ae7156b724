"""A hierarchy as a binary tree of merges over its finest regions."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import sedge._merging._merge_tree_kernels as _kernels
from sedge._merging._arcs import Arcs
from sedge._merging._layout import PIXELS, ContourMap, label_regions, missing_pixels

Heights = NDArray[np.floating[Any]]

# Anti-aliasing puts the ridge of a silhouette up to this many pixels inside it.
_RIM_WIDTH = 2


@dataclass(frozen=True)
class MergeTree:
    """The order in which regions merge.

    With n leaves, nodes 0 to n - 1 are the leaves and merge i makes node n + i, as
    in `sklearn.cluster.AgglomerativeClustering`.

    Attributes
    ----------
    leaves : int32 ndarray of shape (H, W)
        The leaf of each pixel.
    arcs : Arcs
        The boundaries between the leaves.
    children : int32 ndarray of shape (n - 1, 2)
        The nodes that each merge joins.
    heights : float ndarray of shape (n - 1,)
        The height of each merge, never decreasing. It is infinite for a hole.
    missing : bool ndarray of shape (H, W), optional
        The pixels of the holes, which have leaves of their own.
    """

    leaves: NDArray[np.int32]
    arcs: Arcs
    children: NDArray[np.int32]
    heights: Heights
    missing: NDArray[np.bool_] | None = None

    @classmethod
    def from_ucm(cls, ucm: ContourMap, height: float = 0) -> "MergeTree":
        """Read the tree above a height, which is below 1, from a checked map."""
        leaves, n_leaves = label_regions(ucm, height)
        missing = missing_pixels(ucm)
        arcs = Arcs.trace(leaves)
        arc_heights = arcs.read(ucm)
        if missing is not None:
            arc_heights[arcs.touch(leaves[missing])] = np.inf
        children, heights = _single_linkage(arcs.regions, arc_heights, n_leaves)
        return cls(leaves, arcs, children, heights, missing)

    @property
    def n_leaves(self) -> int:
        """The number of finest regions."""
        return len(self.children) + 1

    def count_merges(self, thresholds: NDArray[np.float64]) -> NDArray[np.int64]:
        """Count the merges that are no higher than each threshold."""
        rounded = thresholds.astype(self.heights.dtype)
        return np.searchsorted(self.heights, rounded, "right").astype(np.int64)

    def nodes_after(self, n_merges: int) -> NDArray[np.int32]:
        """Return the node that holds each leaf after the first `n_merges`."""
        nodes = np.arange(self.n_leaves + n_merges, dtype=np.int32)
        _kernels.inherit(self.children[:n_merges], self.n_leaves, nodes)
        return nodes[: self.n_leaves]

    def merges_between(self, pairs: NDArray[np.int32]) -> NDArray[np.int32]:
        """Return the merge that unites each (leaf, leaf) row, or -1 if they are one."""
        merges = np.empty(len(pairs), np.int32)
        work = np.empty((4, 2 * self.n_leaves - 1), np.int32)
        _kernels.find_merges(self.children, pairs, work, merges)
        return merges

    def is_hole(self) -> NDArray[np.bool_]:
        """Mark the leaves that consist of missing pixels."""
        marks = np.zeros(self.n_leaves, bool)
        if self.missing is not None:
            marks[self.leaves[self.missing]] = True
        return marks

    def to_ucm(self) -> ContourMap:
        """Draw each boundary at the height at which its two sides merge."""
        arc_heights = self.heights[self.merges_between(self.arcs.regions)]
        if self.missing is None:
            return self.arcs.paint(arc_heights)
        ucm = self.arcs.paint(np.minimum(arc_heights, 1))
        ucm[PIXELS] = self.missing
        return ucm

    def without_small_regions(self, min_area: int) -> "MergeTree":
        """Join each region below `min_area` to a neighbour at height 0.

        That neighbour is the one along its longest arc with the region that it
        would have merged with. A region with only holes around it stays.
        """
        if min_area <= 1:
            return self
        return self._absorb(self.areas() < min_area)

    def without_rim_regions(self) -> "MergeTree":
        """Join each region that lies wholly on the rim of a hole to a neighbour.

        Where an edge runs along a hole, as a cut-out's silhouette does, the pixels
        between the two drain nowhere, and would be specks with strong boundaries.
        """
        if self.missing is None:
            return self
        from scipy.ndimage import maximum_filter

        is_inner = ~maximum_filter(self.missing, 2 * _RIM_WIDTH + 1)
        inner_areas = np.bincount(self.leaves[is_inner], minlength=self.n_leaves)
        node_areas = sum_leaves(self.children, inner_areas[:, np.newaxis]).ravel()
        return self._absorb(node_areas == 0)

    def _absorb(self, is_small: NDArray[np.bool_]) -> "MergeTree":
        """Lower to 0 the merges of the small nodes, whose children are small too."""
        # Sort the arcs by the merge that removes them, and each merge's by length.
        merges = self.merges_between(self.arcs.regions)
        order = np.lexsort((self.arcs.lengths, merges))
        longest_arcs = order[np.cumsum(np.bincount(merges)) - 1]

        lowered = self.heights.copy()
        lowered[is_small[self.children].any(axis=1) & np.isfinite(lowered)] = 0
        pairs = self.arcs.regions[longest_arcs]
        children, heights = _single_linkage(pairs, lowered, self.n_leaves)
        return replace(self, children=children, heights=heights)

    def areas(self) -> NDArray[np.float64]:
        """Return the number of pixels in each node."""
        leaf_areas = np.bincount(self.leaves.ravel())
        return sum_leaves(self.children, leaf_areas[:, np.newaxis]).ravel()

    def means(self, image: NDArray[Any]) -> NDArray[np.float64]:
        """Return the mean of an (H, W, C) image in each node, as (n_nodes, C)."""
        leaves = self.leaves.ravel().astype(np.intp)
        columns = [np.bincount(leaves)]
        for plane in image.reshape(leaves.size, -1).T:
            columns.append(np.bincount(leaves, weights=plane))
        sums = sum_leaves(self.children, np.column_stack(columns))
        areas, totals = sums[:, :1], sums[:, 1:]
        return totals / areas


def sum_leaves(
    children: NDArray[np.int32], values: NDArray[Any]
) -> NDArray[np.float64]:
    """Sum the rows of (n_leaves, C) values over the leaves of each node."""
    n_leaves = len(children) + 1
    sums = np.empty((2 * n_leaves - 1, values.shape[1]))
    sums[:n_leaves] = values
    _kernels.accumulate(children, sums)
    return sums


def _single_linkage(
    pairs: NDArray[np.int32], heights: Heights, n_leaves: int
) -> tuple[NDArray[np.int32], Heights]:
    """Return the children and heights of merging pairs of leaves, lowest first."""
    order = np.argsort(heights, kind="stable")
    children = np.empty((n_leaves - 1, 2), np.int32)
    used = np.empty(n_leaves - 1, np.int32)
    parents = np.arange(2 * n_leaves - 1, dtype=np.int32)
    _kernels.span_regions(pairs[order], parents, children, used)
    return children, heights[order[used]]
