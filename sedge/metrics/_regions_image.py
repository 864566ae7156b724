"""Compare one image's segmentations with its annotators' regions."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

import sedge.metrics._regions_kernels as _kernels
from sedge._annotations import Regions, check_annotations, looks_like_drawing
from sedge._merging._layout import check_size, check_ucm
from sedge._merging._merge_tree import MergeTree, sum_leaves

# Labels are taken for grey levels if there are this many, and this share of the
# pixels differs from all four neighbours.
_MIN_GREY_LEVELS = 64
_MIN_LONE_SHARE = 0.02


@dataclass(frozen=True)
class ImageRegionScores:
    """One image's scores at each level, averaged over its annotators.

    `weight` is the number of labelled pixels, summed over annotators.
    """

    is_hierarchy: bool
    weight: float
    best_covering: float
    covering: NDArray[np.float64]
    reverse_covering: NDArray[np.float64]
    pri: NDArray[np.float64]
    vi: NDArray[np.float64]
    gce: NDArray[np.float64]
    lce: NDArray[np.float64]


class _Comparison(NamedTuple):
    """The cuts of one tree against all annotators."""

    sums: NDArray[np.float64]  # (n_annotators, n_cuts, N_SUMS)
    reverse_covering: NDArray[np.float64]  # (n_cuts,)
    best_covered: NDArray[np.float64]  # per true region, area times best IoU


def score_regions(
    truth: Any,
    prediction: Any,
    thresholds: NDArray[np.float64],
    truth_name: str = "y_true",
    name: str = "ucm",
) -> ImageRegionScores:
    """Check and score a contour map at `thresholds`, or each of some label maps."""
    annotators = check_truth(truth, truth_name)
    shape = annotators[0].shape
    check_size(shape, truth_name)
    is_hierarchy = getattr(prediction, "shape", None) == tuple(2 * n + 1 for n in shape)
    if is_hierarchy:
        tree = MergeTree.from_ucm(check_ucm(prediction, name), thresholds[0])
        n_merges = tree.count_merges(thresholds)
        parts = [_compare(annotators, tree.leaves, tree.children, n_merges)]
    else:
        parts = [
            _compare(annotators, labels, np.empty((0, 2), np.int32), np.zeros(1, "i8"))
            for labels in _check_segmentations(prediction, shape, name)
        ]
    sums = np.concatenate([part.sums for part in parts], axis=1)
    n_pixels = np.array([[_count_labelled(each)] for each in annotators], float)
    weight = float(n_pixels.sum())
    means = (sums / n_pixels[..., None]).mean(axis=0)
    n_pairs = np.maximum(n_pixels * (n_pixels - 1), 1)
    return ImageRegionScores(
        is_hierarchy=is_hierarchy,
        weight=weight,
        best_covering=np.max([part.best_covered for part in parts], 0).sum() / weight,
        covering=sums[..., _kernels.COVERED].sum(axis=0) / weight,
        reverse_covering=np.concatenate([part.reverse_covering for part in parts]),
        pri=1 - (sums[..., _kernels.SPLIT_PAIRS] / n_pairs).mean(axis=0),
        vi=means[:, _kernels.INFORMATION],
        gce=means[:, _kernels.GLOBAL_ERROR],
        lce=means[:, _kernels.LOCAL_ERROR],
    )


def _compare(
    annotators: list[Regions],
    leaves: NDArray[np.integer[Any]],
    children: NDArray[np.int32],
    n_merges: NDArray[np.int64],
) -> _Comparison:
    """Score the cuts of a tree, or with no `children` its leaves alone."""
    n_leaves = int(leaves.max()) + 1
    n_nodes = n_leaves + len(children)
    distinct, cuts = np.unique(n_merges, return_inverse=True)
    sums = np.zeros((len(annotators), len(distinct), _kernels.N_SUMS))
    node_ious, node_areas = np.zeros((2, n_nodes))
    scratch = np.empty((2, n_nodes), np.int32)
    best_covered = []
    for annotator, its_sums in zip(annotators, sums, strict=True):
        table = _count_overlaps(annotator, leaves, n_leaves)
        areas = table.sum(axis=0)
        if len(children):
            areas = sum_leaves(children, areas[:, None])[:, 0]
        region_areas = table.sum(axis=1)
        region_ious = np.zeros(len(region_areas))
        _kernels.compare_cuts(
            table.indptr.astype(np.int32),
            table.indices.astype(np.int32),
            table.data,
            children,
            distinct,
            areas,
            scratch,
            its_sums,
            region_ious,
            node_ious,
        )
        best_covered.append(region_areas * region_ious)
        np.maximum(node_areas, areas, out=node_areas)
    covered = _sum_over_cuts(node_areas * node_ious, children)[n_merges]
    return _Comparison(
        sums[:, cuts],
        covered / _sum_over_cuts(node_areas, children)[n_merges],
        np.concatenate(best_covered),
    )


def _sum_over_cuts(
    values: NDArray[np.float64], children: NDArray[np.int32]
) -> NDArray[np.float64]:
    """Sum a value per node over the regions left after 0, 1, 2... merges."""
    n_leaves = len(values) - len(children)
    changes = values[n_leaves:] - values[children].sum(axis=1)
    return np.cumsum(np.concatenate([[values[:n_leaves].sum()], changes]))


def _count_overlaps(
    annotator: Regions, leaves: NDArray[np.integer[Any]], n_leaves: int
) -> sparse.csr_array:
    """Count the pixels of each true region (row) in each leaf (column)."""
    regions, leaves = annotator.array.ravel(), leaves.ravel()
    if annotator.ignore is not None:
        is_labelled = ~annotator.ignore.ravel()
        regions, leaves = regions[is_labelled], leaves[is_labelled]
    starts_run = np.ones(len(leaves) + 1, bool)
    starts_run[1:-1] = (regions[1:] != regions[:-1]) | (leaves[1:] != leaves[:-1])
    bounds = np.flatnonzero(starts_run)
    firsts = bounds[:-1]
    return sparse.csr_array(
        (np.diff(bounds).astype(float), (regions[firsts], leaves[firsts])),
        shape=(int(regions.max()) + 1, n_leaves),
    )


def _count_labelled(annotator: Regions) -> int:
    n_ignored = 0 if annotator.ignore is None else np.count_nonzero(annotator.ignore)
    return annotator.array.size - int(n_ignored)


def check_truth(truth: Any, name: str) -> list[Regions]:
    """Return the annotators of one image who have labelled any regions."""
    annotators = []
    for annotation in check_annotations(truth, name=name):
        if not isinstance(annotation, Regions):
            raise ValueError(
                f"{name} holds Boundaries, but region scores need regions as truth. If "
                "the outlines are closed, label what they enclose: sedge.Regions("
                "skimage.measure.label(~lines, connectivity=1), ignore=lines). "
                "Otherwise use boundary_scores."
            )
        if _count_labelled(annotation):
            annotators.append(annotation)
    if not annotators:
        raise ValueError(f"Every pixel of {name} is ignored. Leave this image out.")
    return annotators


def _check_segmentations(
    prediction: Any, shape: tuple[int, int], name: str
) -> list[NDArray[np.integer[Any]]]:
    """Return one or several label maps, each numbered from 0."""
    if isinstance(prediction, list | tuple):
        is_several = not prediction or len(np.shape(prediction[0])) != 1
    else:
        is_several = isinstance(prediction, np.ndarray) and (
            prediction.dtype == object or prediction.shape[1:] == shape
        )
    if not is_several:
        return [_check_segmentation(prediction, shape, name)]
    if len(prediction) == 0:
        raise ValueError(f"{name} is empty. Give each image at least one segmentation.")
    return [
        _check_segmentation(labels, shape, f"{name}[{index}]")
        for index, labels in enumerate(prediction)
    ]


def _check_segmentation(
    labels: Any, shape: tuple[int, int], name: str
) -> NDArray[np.integer[Any]]:
    array = labels.array if isinstance(labels, Regions) else np.asarray(labels)
    if array.dtype.kind not in "biuf":
        raise TypeError(
            f"{name} must be a contour map or label maps, got {type(labels).__name__}. "
            "Read files with sedge.io.read_ucm."
        )
    if array.shape[:2] != shape:
        raise ValueError(
            f"{name} has shape {array.shape}, but its truth calls for labels of shape "
            f"{shape} or one contour map of shape {tuple(2 * n + 1 for n in shape)}."
        )
    edge_map = ValueError(
        f"{name} looks like an edge map, but an array of the image's size is read as "
        "labels. Make a hierarchy with sedge.segmentation.ultrametric_contour_map"
        "(edges), or pass sedge.Regions(array) if it does hold labels."
    )
    if array.dtype.kind == "f" and (array > np.floor(array)).any():
        raise edge_map
    try:
        regions = labels if isinstance(labels, Regions) else Regions(labels)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    if regions.ignore is not None:
        raise ValueError(f"{name} must label every pixel. Only truth can ignore some.")
    if regions is not labels and _looks_like_edges(array, regions.array):
        raise edge_map
    return regions.array


def _looks_like_edges(array: NDArray[Any], labels: NDArray[Any]) -> bool:
    """Tell whether whole numbers are a picture of edges, thin or soft."""
    is_picture = array.dtype.kind in "bf" or array.dtype.str[1:] in ("u1", "u2")
    if not is_picture or (array.min() != 0 and array.max() not in (255, 65535)):
        return False
    inner = labels[1:-1, 1:-1]
    sides = labels[:-2, 1:-1], labels[2:, 1:-1], labels[1:-1, :-2], labels[1:-1, 2:]
    n_lone = np.count_nonzero(np.all([inner != side for side in sides], axis=0))
    n_labels = int(labels.max()) + 1
    is_soft = _MIN_GREY_LEVELS <= n_labels < n_lone > _MIN_LONE_SHARE * labels.size
    return bool(is_soft) or looks_like_drawing(labels)
