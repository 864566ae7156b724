"""Merge fragments into objects, and discard what is none."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._forest import StructuredForestClassifier
from sedge.segmentation._objects._features import (
    describe_contacts,
    describe_regions,
    mean_strengths,
)
from sedge.segmentation._objects._graph import (
    Groups,
    Linkage,
    RegionGraph,
    absorb,
    join_enclosed,
)

#: A forest judges contacts afresh after each of these thresholds, since larger regions
#: show more of their shape. Sure merges come first, and a mistake cannot be undone.
ROUNDS = (0.15, 0.3, 0.4)


class Partition(NamedTuple):
    """Fragments on their way to objects."""

    graph: RegionGraph
    #: The region of each fragment.
    groups: Groups

    @classmethod
    def of_fragments(cls, graph: RegionGraph) -> "Partition":
        """Start with a region for each fragment."""
        return cls(graph, np.arange(len(graph.regions), dtype=np.int32))

    def merged(self, groups: Groups) -> "Partition":
        """Merge the regions of each group."""
        if groups.max() + 1 == len(groups):  # Each is alone, and keeps its number.
            return self
        return Partition(self.graph.merged(groups), groups[self.groups])

    def merged_below(
        self, costs: NDArray[np.floating], threshold: float
    ) -> "Partition":
        """Merge while the mean cost of the cheapest contact is below a threshold."""
        return self.merged(Linkage(self.graph, costs).cut(threshold))

    def without_small(self, min_area: float) -> "Partition":
        """Join each small region to a neighbour, or else to the background."""
        regions = self
        # Two small regions may choose each other, and still be small.
        while True:
            graph = regions.graph
            is_small = graph.sizes < min_area
            if not is_small[graph.pairs[graph.is_inner]].any():
                return regions.without(is_small[1:])
            regions = regions.merged(absorb(graph, mean_strengths(graph), is_small))

    def without_enclosed(self, max_share: float) -> "Partition":
        """Join each region, such as an organelle, to one that all but surrounds it."""
        return self.merged(join_enclosed(self.graph, max_share))

    def without(self, is_dropped: NDArray[np.bool_]) -> "Partition":
        """Make the marked ones among regions 1, 2, ... background."""
        if not is_dropped.any():
            return self
        numbers = np.cumsum(~is_dropped, dtype=np.int32) * ~is_dropped
        return self.merged(np.insert(numbers, 0, 0))


class Merger(NamedTuple):
    """The rules that make objects of fragments."""

    #: Gives the probability that a contact is a true boundary. Without it, a contact's
    #: cost is its mean strength.
    contact_forest: StructuredForestClassifier | None
    #: Contacts that cost less are removed.
    threshold: float
    min_area: float
    #: Gives the probability that a region is a true object.
    object_forest: StructuredForestClassifier | None = None
    min_confidence: float = 0
    #: The most of an object's surface that one neighbour may cover.
    max_enclosure: float = 1

    def group(self, graph: RegionGraph) -> Groups:
        """Return the object of each fragment, from 1, or 0 if it is in none."""
        regions = Partition.of_fragments(graph)
        if self.contact_forest is None:
            regions = regions.merged_below(mean_strengths(graph), self.threshold)
        else:
            earlier = [each for each in ROUNDS if each < self.threshold]
            for threshold in *earlier, self.threshold:
                tables = describe_contacts(regions.graph)
                costs = np.concatenate(
                    [probabilities(self.contact_forest, each) for each in tables]
                )
                regions = regions.merged_below(costs, threshold)
        regions = regions.without_small(self.min_area)
        regions = regions.without_enclosed(self.max_enclosure)
        if self.object_forest is not None:
            confidences = probabilities(
                self.object_forest, describe_regions(regions.graph)
            )
            regions = regions.without(confidences < self.min_confidence)
        return regions.groups


def probabilities(
    forest: StructuredForestClassifier, table: NDArray[np.floating]
) -> NDArray[np.float64]:
    """Return the probability of True for each row, of which there may be none."""
    if not len(table) or not forest.classes_[-1]:
        return np.zeros(len(table))
    if table.shape[1] != forest.n_features_in_:
        raise ValueError("A forest of this model was fitted on other features.")
    # As predict_proba, whose checks take longer than an image's few rows do.
    shares = forest._compiled().trees.map_rows(
        table, lambda leaves, _: forest._average(leaves), forest._width(), 1
    )
    return np.asarray(shares)[:, -1]
