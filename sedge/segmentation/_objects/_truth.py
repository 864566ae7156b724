"""Compare groupings of fragments with the true objects, without touching pixels."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse

from sedge._annotations import Objects
from sedge.metrics._contingency import label_runs
from sedge.metrics._objects import object_scores
from sedge.segmentation._objects._examples import Example
from sedge.segmentation._objects._first_stage import Cues
from sedge.segmentation._objects._fragments import Fragmenter, voxel_depth
from sedge.segmentation._objects._graph import Groups, RegionGraph

# Scores are taken on an even sample of at most so many pixels.
_MAX_SCORED_PIXELS = 200_000
# A label below this share of the mean size is a slip of the hand, or of a program.
_STRAY_SHARE = 0.01


class HeldOut:
    """A piece's cues, from a first stage that has not seen it, and its true objects."""

    def __init__(
        self, piece: Example, cues: Cues, has_background: bool, is_second: bool
    ) -> None:
        objects = piece.labels
        assert isinstance(objects, Objects)
        self.objects, self.cues = objects, cues
        self.is_copy, self.is_second = piece.is_copy, is_second
        #: The object of each pixel. Without a background, a wall holds the negated id
        #: of the nearest: that is where it belongs, but no score counts it.
        self.ids = objects.array.astype(np.int32)
        is_wall = objects.labels == 0
        if not has_background and is_wall.any() and not is_wall.all():
            nearest = ndimage.distance_transform_edt(
                is_wall, return_distances=False, return_indices=True
            )
            self.ids[is_wall] = -self.ids[tuple(nearest[:, is_wall])]


class Truth:
    """The fragments of several pieces in one graph, and the objects that they hit."""

    def __init__(self, pieces: Sequence[HeldOut], fragmenter: Fragmenter) -> None:
        graphs, runs, n_fragments, n_objects = [], [], 0, 0
        for piece in pieces:
            fragments, graph = fragmenter.cut(piece.cues)
            ids, found, lengths = label_runs(piece.ids, fragments, piece.objects.ignore)
            ids, found = (
                ids + np.sign(ids) * n_objects,
                found + (found > 0) * n_fragments,
            )
            runs.append((lengths * voxel_depth(piece.cues), found, ids))
            graphs.append(graph)
            n_objects += int(piece.ids.max())
            n_fragments += len(graph.regions) - 1
        self.graph = RegionGraph.join(graphs)
        counts = [len(graph.regions) - 1 for graph in graphs]
        folds = [piece.is_second for piece in pieces]
        self._is_second = np.repeat([False, *folds], [1, *counts])

        sizes, found, ids = map(np.concatenate, zip(*runs, strict=True))
        self._shared = _add_up(sizes, found, np.abs(ids), n_fragments + 1)
        is_scored = (ids > 0) | ((ids == 0) & (found > 0))
        is_copy = np.repeat(
            [piece.is_copy for piece in pieces], [len(r[0]) for r in runs]
        )
        self._sample = _sample(sizes * is_scored, found, np.abs(ids))
        self._originals = _sample(sizes * (is_scored & ~is_copy), found, np.abs(ids))

        areas = self._shared.sum(axis=0)[1:]
        self.n_objects = np.count_nonzero(areas)
        self._ndim = len(pieces[0].objects.shape)
        self._typical_size = float(
            np.median(areas[areas > _STRAY_SHARE * areas.mean()])
        )

    def size_of(self, area_share: float) -> float:
        """Return the size of an object whose outline holds a share of a typical one."""
        return float(self._typical_size * area_share ** (self._ndim / 2))

    def score(self, groups: Groups, *, with_copies: bool = True) -> float:
        """Return the F1 of the objects that a grouping of the fragments gives."""
        fragments, ids = self._sample if with_copies else self._originals
        return object_scores(ids, groups[fragments], thresholds=[0.5]).f1

    def owners(self, groups: Groups) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """Return the object that each region lies in most, and their IoU.

        The owner is 0 for the background, and -1 if the region is mostly unlabelled.
        """
        n_regions, shared = int(groups.max()) + 1, self._shared
        table = _add_up(shared.data, groups[shared.row], shared.col, n_regions)
        order = np.lexsort((table.data, table.row))
        largest = order[np.append(np.diff(table.row[order]) != 0, True)]
        owners, overlaps = np.zeros(n_regions, np.intp), np.zeros(n_regions)
        owners[table.row[largest]] = table.col[largest]
        overlaps[table.row[largest]] = table.data[largest]
        labelled = table.sum(axis=1)
        unions = labelled + table.sum(axis=0)[owners] - overlaps
        ious = (owners > 0) * overlaps / np.maximum(unions, 1)
        owners[2 * labelled < np.bincount(groups, self.graph.sizes)] = -1
        return owners, ious

    def halves(self, groups: Groups) -> NDArray[np.bool_]:
        """Mark the regions that lie in the second fold."""
        is_second = np.zeros(int(groups.max()) + 1, bool)
        is_second[groups] = self._is_second
        return is_second


def _sample(
    sizes: NDArray[np.float64], fragments: NDArray[np.integer], ids: NDArray[np.integer]
) -> tuple[NDArray[np.integer], NDArray[np.integer]]:
    """Turn runs into two label maps of one row, with about the same overlaps."""
    table = _add_up(sizes, fragments, ids, int(fragments.max()) + 1)
    ends = table.data.cumsum()
    step = max(ends[-1] / _MAX_SCORED_PIXELS, 1)
    chosen = ends.searchsorted(np.arange(step / 2, max(ends[-1], step), step))
    chosen = chosen.clip(0, len(ends) - 1)
    return table.row[chosen][None], table.col[chosen][None]


def _add_up(
    sizes: NDArray[np.float64],
    regions: NDArray[np.integer],
    ids: NDArray[np.integer],
    n_regions: int,
) -> sparse.coo_array:
    """Return the size that each region shares with each object, sorted by region."""
    shape = n_regions, int(ids.max()) + 1
    return sparse.csr_array((sizes, (regions, ids)), shape=shape).tocoo()
