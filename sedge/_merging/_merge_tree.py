"""A hierarchy as a binary tree of merges over its finest regions."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import sedge._merging._merge_tree_kernels as _kernels
from sedge._merging._arcs import Arcs
from sedge._merging._layout import label_zones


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
        The height of each merge, never decreasing.
    """

    leaves: NDArray[np.int32]
    arcs: Arcs
    children: NDArray[np.int32]
    heights: NDArray[np.floating[Any]]

    @classmethod
    def from_ucm(cls, ucm: NDArray[np.floating[Any]], level: float = 0) -> "MergeTree":
        """Read the tree above `level` from a checked contour map."""
        leaves, n_leaves = label_zones(ucm, level)
        arcs = Arcs.trace(leaves)
        return cls(leaves, arcs, *_span(arcs.regions, arcs.read(ucm), n_leaves))

    @property
    def n_leaves(self) -> int:
        """The number of finest regions."""
        return len(self.children) + 1

    def count_merges(self, thresholds: NDArray[np.float64]) -> NDArray[np.int64]:
        """Count the merges that are no higher than each threshold."""
        levels = thresholds.astype(self.heights.dtype)
        return np.searchsorted(self.heights, levels, "right").astype(np.int64)

    def nodes_after(self, n_merges: int) -> NDArray[np.int32]:
        """Return the node that holds each leaf after the first `n_merges`."""
        nodes = np.arange(self.n_leaves + n_merges, dtype=np.int32)
        _kernels.inherit(self.children[:n_merges], self.n_leaves, nodes)
        return nodes[: self.n_leaves]

    def merges_between(self, pairs: NDArray[np.int32]) -> NDArray[np.int32]:
        """Return the merge that unites each (leaf, leaf) row, or -1 if they are one."""
        merges = np.empty(len(pairs), np.int32)
        scratch = np.empty((4, 2 * self.n_leaves - 1), np.int32)
        _kernels.find_merges(self.children, pairs, scratch, merges)
        return merges

    def to_ucm(self) -> NDArray[np.floating[Any]]:
        """Draw each boundary at the height at which its two sides merge."""
        return self.arcs.paint(self.heights[self.merges_between(self.arcs.regions)])

    def without_small_regions(self, min_area: int) -> "MergeTree":
        """Join each region below `min_area` to a neighbour at height 0.

        That neighbour is the one along its longest arc with the region that it
        would have merged with.
        """
        if min_area <= 1:
            return self
        merges = self.merges_between(self.arcs.regions)
        # Each merge's arcs, with the longest last.
        order = np.lexsort((self.arcs.lengths, merges))
        links = self.arcs.regions[order[np.cumsum(np.bincount(merges)) - 1]]
        is_large = self.areas()[self.children].min(axis=1) >= min_area
        children, heights = _span(links, self.heights * is_large, self.n_leaves)
        return replace(self, children=children, heights=heights)

    def areas(self) -> NDArray[np.float64]:
        """Return the number of pixels in each node."""
        return sum_leaves(self.children, np.bincount(self.leaves.ravel())[:, None])[
            :, 0
        ]

    def means(self, image: NDArray[Any]) -> NDArray[np.float64]:
        """Return the mean of an (H, W, C) image in each node, as (n_nodes, C)."""
        leaves = self.leaves.ravel().astype(np.intp)
        bands = [None, *image.reshape(leaves.size, -1).T]
        sums = sum_leaves(
            self.children, np.column_stack([np.bincount(leaves, b) for b in bands])
        )
        return sums[:, 1:] / sums[:, :1]


def _span(
    pairs: NDArray[np.int32], heights: NDArray[np.floating[Any]], n_leaves: int
) -> tuple[NDArray[np.int32], NDArray[np.floating[Any]]]:
    """Return the children and heights of single linkage along pairs of leaves."""
    order = np.argsort(heights, kind="stable")
    children = np.empty((n_leaves - 1, 2), np.int32)
    used = np.empty(n_leaves - 1, np.int32)
    parents = np.arange(2 * n_leaves - 1, dtype=np.int32)
    _kernels.span_regions(pairs[order], parents, children, used)
    return children, heights[order[used]]


def sum_leaves(
    children: NDArray[np.int32], values: NDArray[Any]
) -> NDArray[np.float64]:
    """Sum the rows of (n_leaves, C) values over the leaves of each node."""
    sums = np.empty((2 * len(children) + 1, values.shape[1]))
    sums[: len(children) + 1] = values
    _kernels.accumulate(children, sums)
    return sums
