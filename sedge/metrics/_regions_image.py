"""Compare one image's segmentations with its annotators' regions.

Every score follows from a contingency table, which counts the pixels that each true
*region* shares with each predicted *segment*. A hierarchy is a merge tree, so the
table is counted once, for its leaves, and its columns are summed for coarser cuts.
A single label map is a tree of leaves alone.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

import sedge.metrics._regions_kernels as _kernels
from sedge._annotations import Regions
from sedge._merging._layout import HIERARCHY_LIMIT, check_ucm
from sedge._merging._merge_tree import MergeTree, sum_leaves
from sedge.metrics._contingency import label_runs
from sedge.metrics._regions_input import (
    Labels,
    check_segmentations,
    check_truth,
    count_labelled,
)


@dataclass(frozen=True)
class ImageRegionScores:
    """One image's scores, averaged over its annotators. Arrays have one per cut."""

    #: Whether the cuts are a contour map's, and not a list of segmentations.
    is_hierarchy: bool
    #: The number of labelled pixels, summed over annotators.
    weight: float
    best_covering: float
    covering: NDArray[np.float64]
    reverse_covering: NDArray[np.float64]
    pri: NDArray[np.float64]
    vi: NDArray[np.float64]
    gce: NDArray[np.float64]
    lce: NDArray[np.float64]


class _Cuts(NamedTuple):
    """A merge tree, and the segmentations that are to be cut from it."""

    #: The leaf of each pixel, of shape (H, W).
    leaves: Labels
    #: The two nodes that each merge unites, of shape (n_merges, 2).
    children: NDArray[np.int32]
    #: For each cut, how many of the merges it has made.
    n_merges: NDArray[np.int64]

    @classmethod
    def of_label_map(cls, labels: Labels) -> "_Cuts":
        """Return one cut, of a tree without merges."""
        return cls(labels, np.empty((0, 2), np.int32), np.zeros(1, np.int64))


class _Overlaps(NamedTuple):
    """The cuts of one tree against all annotators."""

    #: The kernel's sums, of shape (n_annotators, n_cuts, N_SUMS).
    sums: NDArray[np.float64]
    #: The covering of each cut's segments by the true regions.
    reverse_covering: NDArray[np.float64]
    #: For each true region of each annotator, its area times its best IoU in any cut.
    best_covered: NDArray[np.float64]


def score_regions(
    truth: object,
    prediction: object,
    thresholds: NDArray[np.float64],
    truth_name: str = "y_true",
    name: str = "ucm",
) -> ImageRegionScores:
    """Check and score a contour map at `thresholds`, or each of some label maps."""
    annotations = check_truth(truth, truth_name)
    height, width = shape = annotations[0].shape
    HIERARCHY_LIMIT.check(shape, truth_name)
    is_hierarchy = getattr(prediction, "shape", None) == (2 * height + 1, 2 * width + 1)
    if is_hierarchy:
        ucm = check_ucm(np.asarray(prediction), name)
        tree = MergeTree.from_ucm(ucm, thresholds[0])
        trees = [_Cuts(tree.leaves, tree.children, tree.count_merges(thresholds))]
    else:
        label_maps = check_segmentations(prediction, shape, name)
        trees = [_Cuts.of_label_map(labels) for labels in label_maps]
    overlaps = [_measure_overlaps(annotations, cuts) for cuts in trees]
    return _average_over_annotators(overlaps, annotations, is_hierarchy)


def _average_over_annotators(
    overlaps: list[_Overlaps], annotations: list[Regions], is_hierarchy: bool
) -> ImageRegionScores:
    """Turn sums into scores. Covering weighs annotators by their labelled pixels."""
    sums = np.concatenate([each.sums for each in overlaps], axis=1)
    n_pixels = np.array([count_labelled(each) for each in annotations], float)[:, None]
    weight = float(n_pixels.sum())
    # Pairs are ordered, as the kernel counts them. A single pixel makes none.
    n_pairs = np.maximum(n_pixels * (n_pixels - 1), 1)
    best_covered = np.max([each.best_covered for each in overlaps], axis=0)
    per_pixel = (sums / n_pixels[..., None]).mean(axis=0)
    return ImageRegionScores(
        is_hierarchy=is_hierarchy,
        weight=weight,
        best_covering=best_covered.sum() / weight,
        covering=sums[..., _kernels.COVERED].sum(axis=0) / weight,
        reverse_covering=np.concatenate([each.reverse_covering for each in overlaps]),
        pri=1 - (sums[..., _kernels.SPLIT_PAIRS] / n_pairs).mean(axis=0),
        vi=per_pixel[:, _kernels.INFORMATION],
        gce=per_pixel[:, _kernels.GLOBAL_ERROR],
        lce=per_pixel[:, _kernels.LOCAL_ERROR],
    )


def _measure_overlaps(annotations: list[Regions], cuts: _Cuts) -> _Overlaps:
    """Compare each cut with each annotation."""
    leaves, children, n_merges = cuts
    n_leaves = int(leaves.max()) + 1
    n_nodes = n_leaves + len(children)
    # Thresholds with no merge between them give the same cut, which is scored once.
    distinct_n_merges, distinct_index = np.unique(n_merges, return_inverse=True)

    sums = np.zeros((len(annotations), len(distinct_n_merges), _kernels.N_SUMS))
    best_covered = []
    # Over all annotators, each node's best IoU and its largest labelled area.
    node_ious = np.zeros(n_nodes)
    node_areas = np.zeros(n_nodes)
    scratch = np.empty((2, n_nodes), np.int32)
    for annotation, annotation_sums in zip(annotations, sums, strict=True):
        table = contingency_table(annotation, leaves, n_leaves)
        region_areas = table.sum(axis=1)
        labelled_areas = table.sum(axis=0)
        if len(children):
            labelled_areas = sum_leaves(children, labelled_areas[:, None])[:, 0]
        region_ious = np.zeros(len(region_areas))
        _kernels.compare_cuts(
            table.indptr.astype(np.int32),
            table.indices.astype(np.int32),
            table.data,
            children,
            distinct_n_merges,
            labelled_areas,
            scratch,
            annotation_sums,
            region_ious,
            node_ious,
        )
        best_covered.append(region_areas * region_ious)
        np.maximum(node_areas, labelled_areas, out=node_areas)

    covered_area = _sum_over_segments(node_areas * node_ious, cuts)
    return _Overlaps(
        sums=sums[:, distinct_index],
        reverse_covering=covered_area / _sum_over_segments(node_areas, cuts),
        best_covered=np.concatenate(best_covered),
    )


def _sum_over_segments(values: NDArray[np.float64], cuts: _Cuts) -> NDArray[np.float64]:
    """Sum a value per node over the segments of each cut."""
    n_leaves = len(values) - len(cuts.children)
    before_any_merge = values[:n_leaves].sum()
    # A merge brings in its own node and takes out its two children.
    changes = values[n_leaves:] - values[cuts.children].sum(axis=1)
    running_sum = np.cumsum(np.append(before_any_merge, changes))
    return running_sum[cuts.n_merges]


def contingency_table(
    annotation: Regions, leaves: Labels, n_leaves: int
) -> sparse.csr_array:
    """Count the pixels of each true region (row) in each leaf (column)."""
    regions, leaves, lengths = label_runs(
        annotation.segments(), leaves, annotation.unlabelled
    )
    shape = (int(regions.max()) + 1, n_leaves)
    return sparse.csr_array((lengths, (regions, leaves)), shape=shape)
