"""From edge pixels to the weighted contours that a box may enclose.

In the paper, a group of edge pixels counts for a box by one minus its affinity with the
groups that cross the box's border, which takes a search for every box. Here the
affinity along a path is that of its weakest link. Lowering a threshold on it then joins
groups into ever longer contours, which are the same for all boxes. Each contour is
weighed by the range of thresholds at which it stands alone, and the paper's sum becomes
the total weight of the contours that lie wholly in the box.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import sedge.proposals._box_kernels as _kernels
from sedge._imaging._thinning import edge_orientation, non_max_suppression
from sedge._merging._roots import find_roots

# Groups are linked across gaps: their pixels may lie this far apart on each axis.
_REACH = 2
_TOUCHING = [(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x]
# Half of the square, so that each pair of pixels comes up once.
_WITHIN_REACH = [
    (y, x)
    for y in range(_REACH + 1)
    for x in range(-_REACH, _REACH + 1)
    if (y, x) > (0, 0)
]
# Twice the paper's power, since a path's weakest link is higher than its product.
_AFFINITY_POWER = 4
# Strong edges count for more than their share. On COCO, the first boxes gain by it.
_STRENGTH_POWER = 1.5


class EdgePixels(NamedTuple):
    """The pixels of a thinned map, with an entry in each array."""

    rows: NDArray[np.int32]
    columns: NDArray[np.int32]
    strengths: NDArray[np.float32]
    #: Of the normals, as `sedge.edge_orientation` gives them.
    angles: NDArray[np.float32]

    def neighbours(self, steps: list[tuple[int, int]]) -> NDArray[np.int32]:
        """Return, for each pixel, the index of the one at each step from it, or -1."""
        stride = int(self.columns.max()) + 1 + _REACH
        places = (self.rows.astype(np.intp) + _REACH) * stride + self.columns + _REACH
        indices = np.full(places.max() + _REACH * stride + _REACH + 1, -1, np.int32)
        indices[places] = np.arange(len(places))
        return np.stack([indices[places + (y * stride + x)] for y, x in steps], axis=1)


class Contours(NamedTuple):
    """Nested runs of edge pixels. Their weights add up to the pixels' strengths."""

    #: Of shape (n, 4): the smallest box around each.
    bounds: NDArray[np.int32]
    weights: NDArray[np.float64]


def find_edge_pixels(
    strengths: NDArray[np.float32], min_strength: float, n_jobs: int | None
) -> EdgePixels:
    """Thin a checked map, and list the pixels above a strength."""
    thin = non_max_suppression(strengths, border=0, n_jobs=n_jobs, check_input=False)
    places = np.flatnonzero(thin > min_strength)
    rows, columns = np.divmod(places.astype(np.int32), np.int32(thin.shape[1]))
    angles = edge_orientation(strengths, n_jobs=n_jobs)
    weights = thin.take(places) ** _STRENGTH_POWER
    return EdgePixels(rows, columns, weights, angles.take(places))


def find_contours(pixels: EdgePixels) -> Contours:
    """Group at least one edge pixel, and join the groups into contours."""
    groups = group_pixels(pixels)
    pairs, affinities = measure_affinities(pixels, groups)

    n_nodes = 2 * (int(groups.max()) + 1)
    bounds = np.zeros((n_nodes, 4), np.int32)
    for axis, places in enumerate([pixels.rows, pixels.columns]):
        bounds[groups, axis] = places
        np.minimum.at(bounds[:, axis], groups, places)
        np.maximum.at(bounds[:, axis + 2], groups, places + 1)
    strengths = np.bincount(groups, pixels.strengths, n_nodes)
    weights = strengths.copy()
    order = np.argsort(-affinities, kind="stable")
    parents = np.arange(n_nodes, dtype=np.int64)
    _kernels.link_groups(
        pairs[order], affinities[order], bounds, strengths, weights, parents
    )

    # A large contour takes in many groups without outgrowing its box. One entry serves
    # for all those stages, or the tables would file that box again for each.
    same = np.where(
        (bounds == bounds[parents]).all(axis=1), parents, np.arange(n_nodes)
    )
    totals: NDArray[Any] = np.bincount(find_roots(same), weights, n_nodes)
    return Contours(bounds[totals > 0], totals[totals > 0])


def group_pixels(pixels: EdgePixels) -> NDArray[np.int32]:
    """Return each pixel's group. A group grows until it has turned by a right angle."""
    groups = np.full(len(pixels.rows), -1, np.int32)
    _kernels.grow_groups(pixels.neighbours(_TOUCHING), pixels.angles, groups)
    return groups


def measure_affinities(
    pixels: EdgePixels, groups: NDArray[np.int32]
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Return the (n, 2) pairs of close groups, and how well they line up."""
    n_groups = int(groups.max()) + 1
    neighbours = pixels.neighbours(_WITHIN_REACH)
    near, step = np.nonzero(neighbours >= 0)
    first, second = groups[near], groups[neighbours[near, step]]
    keys = np.minimum(first, second, dtype=np.int64) * n_groups
    keys += np.maximum(first, second)
    # np.unique hashes, which takes ten times as long.
    keys = np.sort(keys[first != second])
    pairs = np.array(np.divmod(keys[np.diff(keys, prepend=-1) > 0], n_groups))

    def mean(values: NDArray[Any]) -> NDArray[np.float64]:
        totals = np.bincount(groups, pixels.strengths * values)
        return totals / np.bincount(groups, pixels.strengths)

    # Doubled angles average rightly, although 0 and pi are one direction.
    doubled = 2 * pixels.angles
    normals = np.arctan2(mean(np.sin(doubled)), mean(np.cos(doubled))) / 2
    [down], [across] = (np.diff(mean(v)[pairs], axis=0) for v in pixels[:2])
    # A group runs along the line between the two centres if its normal is square to it.
    alignments = np.sin(normals[pairs] - np.arctan2(down, across))
    return pairs.T.copy(), np.abs(alignments.prod(axis=0)) ** _AFFINITY_POWER
