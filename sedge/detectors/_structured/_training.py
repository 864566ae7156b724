"""Grow one tree of Structured Edges, and decide what each of its leaves says."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._forest._growing import Samples, grow_tree
from sedge._forest._settings import GrowthSettings
from sedge.detectors._structured._sampling import Patches
from sedge.detectors._structured._votes import FULL_WEIGHT, MASK_SIDE

#: The row of the mask with one segment, among a tree's labels.
BLANK = 0

# Where boundaries are rare, blank patches would otherwise silence every leaf.
_MAX_BLANK_PER_EDGED = 2


class TreeTask(NamedTuple):
    """One tree's share of the work."""

    pieces: list[Patches]
    features: NDArray[np.int64]
    seed: int


class EdgeTree(NamedTuple):
    """A stored tree, and the mask and weight of each leaf value."""

    nodes: NDArray[np.int32]
    masks: NDArray[np.uint16]
    weights: NDArray[np.uint8]


def gather_samples(task: TreeTask) -> Samples:
    """Join a tree's patches, image by image so that neighbours stay together."""
    n_blank = sum(len(piece.blank) for piece in task.pieces)
    n_edged = sum(len(piece.edged) for piece in task.pieces)
    kept_share = _MAX_BLANK_PER_EDGED * max(n_edged, 1) / max(n_blank, 1)
    random = np.random.default_rng(task.seed)
    addresses, rows, next_row = [], [], BLANK + 1
    for blank, edged, _ in task.pieces:
        if kept_share < 1 and n_edged:
            blank = blank[random.random(len(blank)) < kept_share]
        addresses += [blank, edged]
        rows += [np.full(len(blank), BLANK), next_row + np.arange(len(edged))]
        next_row += len(edged)
    masks = np.concatenate(
        [np.zeros((1, 2, MASK_SIDE), np.uint16), *(p.masks for p in task.pieces)]
    )
    return Samples(
        np.concatenate(addresses),
        np.concatenate(rows, dtype=np.int32),
        task.features,
        masks.view(np.uint64),
        MASK_SIDE**2,
    )


def grow_edge_tree(
    task: TreeTask,
    *,
    data: NDArray[np.uint8],
    offsets: NDArray[np.int32],
    settings: GrowthSettings,
    min_leaf_share: float,
    stop: Sequence[bool],
) -> EdgeTree:
    """Grow a tree whose leaves vote by how many of their patches hold an edge."""
    samples = gather_samples(task)
    tree = grow_tree(data, offsets, samples, settings, task.seed, stop)
    share = 1 - tree.n_blank / tree.size
    weights = np.rint(FULL_WEIGHT * share**2).astype(np.uint8)
    votes = (tree.feature < 0) & (share >= min_leaf_share) & (weights > 0)
    # Value 0 is shared by the silent leaves.
    nodes = tree.pruned(votes, np.cumsum(votes) * votes)
    masks = np.asarray(samples.labels)[[BLANK, *tree.medoid[votes]]].view(np.uint16)
    return EdgeTree(nodes, masks, np.insert(weights[votes], 0, 0))


def share_masks(
    masks: NDArray[np.uint16],
) -> tuple[NDArray[np.uint16], NDArray[np.int32]]:
    """Return the distinct masks, and the index of each leaf's among them."""
    as_bytes = masks.reshape(len(masks), -1).view(f"V{masks[0].nbytes}").ravel()
    _, first, indices = np.unique(as_bytes, return_index=True, return_inverse=True)
    return masks[first], indices.astype(np.int32)
