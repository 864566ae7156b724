"""Compare the objects found in one image or volume with the true ones.

Every score follows from a contingency table, which counts the pixels that each true
object (row) shares with each found one (column). Row 0 and column 0 are background.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import maximum_bipartite_matching

from sedge._annotations import Boundaries, Objects, Regions, Scribbles
from sedge._annotations._base import has_bands
from sedge._annotations._label_maps import split_if_mask
from sedge._checks._declared import declared_missing, masked_values
from sedge._checks._raster import Raster
from sedge._checks._sequences import naming_errors
from sedge.metrics._contingency import label_runs

#: The overlap at which the single scores are reported, as in all the literature.
USUAL_IOU = 0.5

# A found object that lies more than half on unlabelled pixels may well be real, so it
# is not counted as false. The rule is that of panoptic quality.
_MAX_UNLABELLED_SHARE = 0.5


class ImageObjectScores(NamedTuple):
    """One image's counts, whose arrays have an item per threshold, and its scores."""

    n_true: int
    n_matched: NDArray[np.int64]
    n_false: NDArray[np.int64]
    #: The sum of the matches' IoUs, at the first threshold.
    iou_sum: float
    #: These three are NaN where there is no true object.
    rand_error: float
    vi_split: float
    vi_merge: float


def score_objects(
    truth: object,
    prediction: object,
    thresholds: NDArray[np.float64],
    ignore_zero: bool,
    truth_name: str,
    name: str,
) -> ImageObjectScores:
    """Check and score one label map. `thresholds` starts with `USUAL_IOU`."""
    true_ids, unlabelled = _check_objects(truth, truth_name)
    found_ids, _ = _check_objects(prediction, name)
    if found_ids.shape != true_ids.shape:
        hint = " Is it transposed?" if found_ids.shape == true_ids.shape[::-1] else ""
        raise ValueError(
            f"{name} has shape {found_ids.shape}, but {truth_name} has shape "
            f"{true_ids.shape}.{hint}"
        )
    table, is_excused = _contingency_table(true_ids, found_ids, unlabelled)
    within_objects = table[1:].tocoo()

    true_areas = within_objects.sum(axis=1)
    found_areas = (within_objects if ignore_zero else table).sum(axis=0)[1:]
    pairs = table[1:, 1:].tocoo()
    ious = pairs.data / (true_areas[pairs.row] + found_areas[pairs.col] - pairs.data)
    counts_if_false = (found_areas > 0) & ~is_excused[1:]
    partners = [_match(pairs, ious >= threshold) for threshold in thresholds]
    return ImageObjectScores(
        len(true_areas),
        np.array([np.count_nonzero(each >= 0) for each in partners]),
        np.array([np.count_nonzero(counts_if_false[each < 0]) for each in partners]),
        float(ious[partners[0][pairs.col] == pairs.row].sum()),
        *_compare_partitions(within_objects),
    )


def _check_objects(
    item: Any, name: str
) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    """Return an id for each pixel, and the pixels that were given none."""
    if isinstance(item, list) and len(item) == 1 and isinstance(item[0], Regions):
        [item] = item  # one annotator, as the readers list them
    if hasattr(item, "ndim") and has_bands(item):
        with naming_errors(name):
            item = Objects(item)
    if isinstance(item, Objects):
        return item.labels, item.unlabelled
    if isinstance(item, Regions | Boundaries | Scribbles):
        raise ValueError(
            f"{name} holds {type(item).__name__}, which do not outline objects. "
            "Pass sedge.Objects or an array of ids, with 0 for the background."
        )
    ids = masked_values(item)
    unlabelled = declared_missing(item) if isinstance(item, Raster) else None
    if np.ma.is_masked(ids):
        unlabelled = np.ma.getmaskarray(ids)
    ids = np.asarray(ids)
    if unlabelled is not None:
        ids = np.where(unlabelled, False, ids)
    if ids.dtype.kind not in "biuf":
        raise TypeError(
            f"{name} must be an array of object ids, got {type(item).__name__}. Read "
            "files with sedge.io.read_objects."
        )
    if ids.ndim not in (2, 3) or ids.size == 0:
        raise ValueError(
            f"{name} must have shape (H, W) or (Z, H, W), got {ids.shape}. Pass "
            "several images or time points as a list."
        )
    if ids.dtype.kind == "f" and not (np.isfinite(ids) & (ids == np.floor(ids))).all():
        raise ValueError(
            f"{name} must hold a whole number for each object, but has fractions or "
            "NaN. Threshold a map of probabilities, and mask what is unlabelled with "
            "numpy.ma.masked_invalid."
        )
    return split_if_mask(ids), unlabelled


def _contingency_table(
    true_ids: NDArray[Any],
    found_ids: NDArray[Any],
    unlabelled: NDArray[np.bool_] | None,
) -> tuple[sparse.csr_array, NDArray[np.bool_]]:
    """Return the table, and which found objects lie mostly on unlabelled pixels."""
    trues, founds, lengths = label_runs(true_ids, found_ids, unlabelled)
    (rows, row_ids), (columns, column_ids) = _positions(trues), _positions(founds)
    shape = (len(row_ids) + 1, len(column_ids) + 1)
    table = sparse.csr_array((lengths, (rows, columns)), shape=shape)
    is_excused = np.zeros(shape[1], bool)
    if unlabelled is not None:
        hidden_ids, hidden_areas = np.unique(found_ids[unlabelled], return_counts=True)
        _, in_table, in_hidden = np.intersect1d(
            column_ids, hidden_ids, assume_unique=True, return_indices=True
        )
        hidden, seen = hidden_areas[in_hidden], table.sum(axis=0)[in_table + 1]
        is_excused[in_table + 1] = hidden > _MAX_UNLABELLED_SHARE * (hidden + seen)
    return table, is_excused


def _positions(ids: NDArray[Any]) -> tuple[NDArray[np.int32], NDArray[Any]]:
    """Renumber the objects from 1, whatever their ids. Also return those ids."""
    is_object = ids != 0
    used, ranks = np.unique(ids[is_object], return_inverse=True)
    positions = np.zeros(len(ids), np.int32)
    positions[is_object] = ranks + 1
    return positions, used


def _match(pairs: sparse.coo_array, is_allowed: NDArray[np.bool_]) -> NDArray[np.int32]:
    """Pair as many objects as can be. Return each found one's partner, or -1."""
    rows, columns = pairs.row[is_allowed], pairs.col[is_allowed]
    partners = np.full(pairs.shape[1], -1, np.int32)
    partners[columns] = rows
    # Above an IoU of a half, no object has two candidates.
    if len(np.unique(rows)) == np.count_nonzero(partners >= 0) == len(rows):
        return partners
    graph = sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=pairs.shape)
    partners = maximum_bipartite_matching(graph, perm_type="row")
    return partners


def _compare_partitions(table: sparse.coo_array) -> tuple[float, float, float]:
    """Return the adapted Rand error, and the information lost to splits and merges."""
    shared, n_pixels = table.data, table.data.sum()
    if not n_pixels:
        return np.nan, np.nan, np.nan
    true_areas = table.sum(axis=1)[table.row]
    found_areas = table.sum(axis=0)[table.col]
    # One minus the F-score of the pairs of pixels that each side puts in one object.
    pairs_in_both = (shared * (shared - 1)).sum()
    pairs_in_each = (shared * (true_areas + found_areas - 2)).sum()
    return (
        float(1 - 2 * pairs_in_both / pairs_in_each) if pairs_in_each else 0.0,
        float((shared * np.log2(true_areas / shared)).sum() / n_pixels),
        float((shared * np.log2(found_areas / shared)).sum() / n_pixels),
    )
