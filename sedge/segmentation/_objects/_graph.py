"""Regions and their contacts, with sums that stay true when regions merge."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

import sedge.segmentation._objects._graph_kernels as _kernels
from sedge._merging._linkage import merge_by_mean
from sedge._merging._roots import group_nodes, number_roots

#: For each region, its number after merging. The background is 0, and stays so.
Groups = NDArray[np.int32]

# The columns of the sums, as in the kernel. Both kinds start with a volume or an area,
# and the sums of the five cues and of their squares.
COUNT, SUMS, SQUARES = 0, slice(1, 6), slice(6, 11)
# A region: its faces on the image's frame, the sums of z, y and x, and those of their
# products zz, zy, zx, yy, yx and xx.
ON_FRAME, PLACES, PRODUCTS = 11, slice(12, 15), slice(15, 21)
# A contact: its faces between two slices, the sum of the relief on their higher sides,
# and the faces where that exceeds 0.2, 0.4, 0.6 and 0.8.
BETWEEN_SLICES, HEIGHT, LEVELS = 11, 12, slice(13, 17)

# A map has at most 3 contacts to a region, and one with the background. Basins in a
# volume have about 7. Room that stays untouched takes no memory.
_CONTACTS_PER_REGION = {2: 4, 3: 10}


class RegionGraph(NamedTuple):
    """The regions of one image or of several. Region 0 is the background."""

    #: A row of sums for each region. That of the background means nothing.
    regions: NDArray[np.float64]
    #: The two regions of each contact, the lower first. No pair recurs.
    pairs: NDArray[np.int32]
    #: A row of sums for each contact.
    contacts: NDArray[np.float64]

    @classmethod
    def measure(
        cls,
        fragments: NDArray[np.int32],
        cues: NDArray[np.uint8],
        relief: NDArray[np.float32],
        depth: float,
    ) -> Self:
        """Measure (Z, H, W) labels from 0, given their five cues and their relief.

        A voxel is 1 high, 1 wide and ``depth`` deep. Its volume, or a face's area,
        weighs all that it adds to the sums.
        """
        shape = fragments.shape
        if cues.shape != (SUMS.stop - SUMS.start, *shape) or relief.shape != shape:
            raise ValueError("The cues do not match the fragments.")
        n_regions = int(fragments.max()) + 1
        capacity = _CONTACTS_PER_REGION[2 + (len(fragments) > 1)] * n_regions
        while True:
            regions = np.zeros((n_regions, PRODUCTS.stop))
            pairs = np.empty((capacity, 2), np.int32)
            contacts = np.zeros((capacity, LEVELS.stop))
            slots = np.full(2 * capacity, -1, np.int32)
            flat = cues.reshape(len(cues), -1), relief.ravel()
            count = _kernels.measure(
                fragments, *flat, depth, regions, slots, pairs, contacts
            )
            if count >= 0:
                return cls(regions, pairs[:count], contacts[:count])
            capacity *= 2

    @classmethod
    def join(cls, graphs: Sequence[Self]) -> Self:
        """Put graphs side by side, numbered in turn, on one background."""
        offsets = np.cumsum([0] + [len(graph.regions) - 1 for graph in graphs])
        pairs = [
            np.where(graph.pairs > 0, graph.pairs + offset, 0).astype(np.int32)
            for graph, offset in zip(graphs, offsets, strict=False)
        ]
        regions = [graphs[0].regions[:1]] + [graph.regions[1:] for graph in graphs]
        contacts = [graph.contacts for graph in graphs]
        return cls(np.vstack(regions), np.vstack(pairs), np.vstack(contacts))

    @property
    def sizes(self) -> NDArray[np.float64]:
        """The volume of each region."""
        return self.regions[:, COUNT]

    @property
    def is_inner(self) -> NDArray[np.bool_]:
        """Mark the contacts of which neither side is the background."""
        return self.pairs[:, 0] > 0

    def merged(self, groups: Groups) -> Self:
        """Return the graph in which each group is one region."""
        n_groups = int(groups.max()) + 1
        first, second = groups[self.pairs].astype(np.int64).T
        keys = np.minimum(first, second) * n_groups + np.maximum(first, second)
        kept = np.flatnonzero(first != second)
        keys, rows = np.unique(keys[kept], return_inverse=True)
        return type(self)(
            add_rows(self.regions, groups, n_groups),
            np.column_stack(np.divmod(keys, n_groups)).astype(np.int32),
            add_rows(self.contacts[kept], rows, len(keys)),
        )


def add_rows(
    rows: NDArray[np.float64], targets: NDArray[np.integer], n_targets: int
) -> NDArray[np.float64]:
    """Add up the rows of a table that have the same target."""
    targets = np.ascontiguousarray(targets, np.int32)
    if len(targets) != len(rows) or ((targets < 0) | (targets >= n_targets)).any():
        raise ValueError("The targets do not match the tables.")
    sums = np.zeros((n_targets, rows.shape[1]))
    _kernels.add_rows(np.ascontiguousarray(rows), targets, sums)
    return sums


class Linkage:
    """The order in which regions merge, by the mean cost along their contacts.

    Parameters
    ----------
    graph : RegionGraph
        The regions.
    costs : ndarray
        One for each inner contact, and none negative.
    """

    def __init__(self, graph: RegionGraph, costs: NDArray[np.floating]) -> None:
        is_inner = graph.is_inner
        lengths = np.ceil(graph.contacts[is_inner, COUNT])
        self._children, self._heights = merge_by_mean(
            graph.pairs[is_inner],
            costs * lengths,
            lengths.astype(np.int32),
            len(graph.regions),
        )

    def cut(self, threshold: float) -> Groups:
        """Make all merges that cost less than a threshold."""
        n_regions, n_merges = (
            len(self._heights) + 1,
            self._heights.searchsorted(threshold),
        )
        parents = np.arange(n_regions + n_merges)
        parents[self._children[:n_merges]] = parents[n_regions:, None].copy()
        return number_roots(parents)[:n_regions]


def join_enclosed(graph: RegionGraph, max_share: float) -> Groups:
    """Join each region to a neighbour that covers more than a share of its surface."""
    areas = graph.contacts[:, COUNT]
    surfaces = graph.regions[:, ON_FRAME] + np.bincount(
        graph.pairs.ravel(), areas.repeat(2), len(graph.regions)
    )
    encloses = areas > max_share * surfaces[graph.pairs].min(axis=1)
    return group_nodes(graph.pairs[encloses & graph.is_inner], len(graph.regions))


def absorb(
    graph: RegionGraph, costs: NDArray[np.floating], is_absorbed: NDArray[np.bool_]
) -> Groups:
    """Join each marked region to the neighbour behind its cheapest inner contact."""
    pairs = graph.pairs[graph.is_inner]
    sides = np.concatenate([pairs, pairs[:, ::-1]])
    order = np.lexsort((np.tile(costs, 2), sides[:, 0]))
    _, cheapest = np.unique(sides[order, 0], return_index=True)
    own, other = sides[order[cheapest]].T
    links = np.column_stack([own, other])[is_absorbed[own]]
    return group_nodes(links, len(graph.regions))
