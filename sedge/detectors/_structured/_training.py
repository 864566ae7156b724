"""Grow one tree of Structured Edges, and decide what each of its leaves votes for."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._forest._growing import GrowthSettings, Samples, grow_tree
from sedge._forest._nodes import LEAF
from sedge.detectors._patch_forest._fitting import GrownTree
from sedge.detectors._structured._sampling import Patches
from sedge.detectors._structured._votes import FULL_WEIGHT, MASK_SIDE

#: The row of the mask with one segment, among a tree's labels.
BLANK = 0

# Where boundaries are rare, blank patches would otherwise outvote them in every leaf.
_MAX_BLANK_PER_EDGED = 2


class TreeTask(NamedTuple):
    """One tree's share of the work."""

    #: Its patches, view by view.
    patches: list[Patches]
    #: The features that it may use.
    features: NDArray[np.int64]
    seed: int


class MaskLeaves(NamedTuple):
    """The mask of each leaf value, and the weight of its vote."""

    masks: NDArray[np.uint16]
    weights: NDArray[np.uint8]


def gather_samples(task: TreeTask) -> Samples:
    """Join a tree's patches, view by view so that neighbours stay together."""
    n_blank = sum(len(patches.blank) for patches in task.patches)
    n_edged = sum(len(patches.edged) for patches in task.patches)
    kept_share = _MAX_BLANK_PER_EDGED * n_edged / max(n_blank, 1)
    random = np.random.default_rng(task.seed)

    # All blank patches share the first row of the labels. The others have one each.
    addresses, rows = [], []
    masks = [np.zeros((1, 2, MASK_SIDE), np.uint16)]
    next_row = BLANK + 1
    for blank, edged, edged_masks in task.patches:
        if kept_share < 1:
            blank = blank[random.random(len(blank)) < kept_share]
        addresses += [blank, edged]
        rows += [np.full(len(blank), BLANK), next_row + np.arange(len(edged))]
        masks.append(edged_masks)
        next_row += len(edged)
    return Samples(
        addresses=np.concatenate(addresses, dtype=np.int64),
        rows=np.concatenate(rows, dtype=np.int32),
        features=task.features,
        labels=np.concatenate(masks).view(np.uint64),
        n_entries=MASK_SIDE**2,
    )


def grow_edge_tree(
    task: TreeTask,
    *,
    data: NDArray[np.uint8],
    offsets: NDArray[np.int32],
    settings: GrowthSettings,
    min_leaf_share: float,
    stop: Sequence[bool],
) -> GrownTree[MaskLeaves]:
    """Grow a tree whose leaves vote by how many of their patches hold an edge."""
    samples = gather_samples(task)
    tree = grow_tree(data, offsets, samples, settings, task.seed, stop)
    edge_share = 1 - tree.n_blank / tree.size
    weights = np.rint(FULL_WEIGHT * edge_share**2).astype(np.uint8)
    votes = (tree.feature == LEAF) & (edge_share >= min_leaf_share) & (weights > 0)

    # The voting leaves are numbered from 1. The others share value 0, of weight 0.
    values = np.cumsum(votes) * votes
    labels = np.asarray(samples.labels)
    leaves = MaskLeaves(
        masks=labels[[BLANK, *tree.medoid[votes]]].view(np.uint16),
        weights=np.insert(weights[votes], 0, 0),
    )
    gains = tree.feature_gains(len(offsets))
    return GrownTree(tree.pruned(votes, values), leaves, gains)


def distinct_masks(
    masks: NDArray[np.uint16],
) -> tuple[NDArray[np.uint16], NDArray[np.int32]]:
    """Return the distinct masks, and the index of each leaf's among them."""
    # Seen as one opaque item each, masks sort much faster than by ``axis=0``.
    items = masks.reshape(len(masks), -1).view(f"V{masks[0].nbytes}").ravel()
    _, first, indices = np.unique(items, return_index=True, return_inverse=True)
    return masks[first], indices.astype(np.int32)
