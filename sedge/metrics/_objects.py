"""Scores of objects, such as cells, in images and volumes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._checks._parameters import check_choice, check_number
from sedge._checks._sequences import NamedItem, check_sequence, named_items
from sedge._runtime._parallel import map_batch, map_jobs
from sedge.metrics._objects_image import USUAL_IOU, ImageObjectScores, score_objects
from sedge.metrics._objects_result import ObjectScores, summarise

# Those of COCO and of the 2018 Data Science Bowl.
_THRESHOLDS = (0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95)
_SCORES = ("f1", "mean_f1", "panoptic_quality")
_ERRORS = ("rand_error", "vi")


def object_scores(
    y_true: ArrayLike | Iterable[Any],
    labels: ArrayLike | Iterable[Any],
    *,
    thresholds: ArrayLike = _THRESHOLDS,
    ignore_zero: bool = False,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> ObjectScores:
    """Score found objects: F1, panoptic quality, adapted Rand error and VI.

    Parameters
    ----------
    y_true : array-like of shape (H, W) or (Z, H, W), or a sequence of them
        The true objects of an image or a volume: `sedge.Objects`, or ids with 0 for
        the background. Each connected piece of a binary mask is an object. Unlabelled
        pixels, such as the masked ones of a masked array, count for nothing, and an
        unmatched object that lies mostly on them is not counted as found.
    labels : array-like or sequence
        The found objects, in the same form. A 3-D array is one volume, so pass a stack
        of separate images as ``list(stack)``.
    thresholds : array-like of float, default=(0.5, 0.55, ..., 0.95)
        The IoUs at which the curves are measured, each in (0, 1].
    ignore_zero : bool, default=False
        Whether to clear `labels` wherever the truth is 0. Use it where 0 marks the
        membranes of a tissue, whose width is arbitrary, and not a background.
    n_jobs : int, optional
        Number of images scored at once. The result does not depend on it.
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    ObjectScores
        The scores, their curves, and a row per image.

    See Also
    --------
    region_scores : Score segmentations that have no background, and hierarchies.
    object_scorer : The same, for model selection.

    Examples
    --------
    One of two objects is found, a pixel short:

    >>> from sedge.metrics import object_scores
    >>> scores = object_scores([[1, 1, 1, 1, 0, 2]], [[7, 7, 7, 0, 0, 0]])
    >>> scores.precision, scores.recall, scores.matched_iou
    (1.0, 0.5, 0.75)
    """
    ious = _check_thresholds(thresholds)
    truths, predictions = _list_maps(y_true, "y_true"), _list_maps(labels, "labels")
    if len(truths) != len(predictions):
        raise ValueError(
            f"y_true holds {len(truths)} label maps, but labels holds "
            f"{len(predictions)}. A 3-D array is one volume; for separate images, pass "
            "list(stack)."
        )
    score = partial(_read_and_score, np.append(USUAL_IOU, ious), ignore_zero)
    pairs = list(zip(truths, predictions, strict=True))
    if verbose:
        images = map_jobs(score, pairs, n_jobs, progress="Scoring objects")
    else:
        images = map_batch(score, pairs, n_jobs)
    return summarise(images, ious)


def object_scorer(
    score: str = "f1", *, ignore_zero: bool = False, n_jobs: int | None = None
) -> Callable[..., float]:
    """Make a scorer for an estimator that predicts objects.

    Parameters
    ----------
    score : {"f1", "mean_f1", "panoptic_quality", "rand_error", "vi"}, default="f1"
        What to optimise. The last two are negated, so that higher is always better.
    ignore_zero : bool, default=False
        As in `object_scores`.
    n_jobs : int, optional
        Number of images scored at once.

    Returns
    -------
    callable
        A value for `scoring`, called as ``scorer(estimator, X, y)``.
    """
    from sklearn.metrics import make_scorer

    check_choice(score, "score", _SCORES + _ERRORS)
    scorer: Callable[..., float] = make_scorer(
        _object_score,
        greater_is_better=score in _SCORES,
        score=score,
        ignore_zero=ignore_zero,
        n_jobs=n_jobs,
    )
    return scorer


def _check_thresholds(thresholds: ArrayLike) -> NDArray[np.float64]:
    values = np.ravel(thresholds).tolist()
    if not values:
        raise ValueError("thresholds is empty. Pass at least one IoU, such as 0.5.")
    return np.array([check_number(v, "thresholds", above=0, at_most=1) for v in values])


def _list_maps(maps: Any, name: str) -> list[NamedItem]:
    """Return one label map or several as tasks, leaving a lazy sequence unread."""
    if _is_one_map(maps):
        return [NamedItem(name, [maps], 0)]
    remedy = "Read files with sedge.io.read_objects."
    return named_items(check_sequence(maps, name, "label map", remedy), name)


def _is_one_map(maps: Any) -> bool:
    """Tell one label map, which may be a list of rows, from several."""
    if isinstance(maps, list | tuple):
        first = maps[0] if maps else None
        if isinstance(first, list | tuple):
            return len(first) > 0 and np.isscalar(first[0])
        return getattr(first, "ndim", None) == 1
    if hasattr(maps, "ndim"):
        return maps.ndim <= 3 and getattr(maps, "dtype", None) != np.dtype(object)
    return not isinstance(maps, Sequence | Iterator)


def _read_and_score(
    thresholds: NDArray[np.float64],
    ignore_zero: bool,
    pair: tuple[NamedItem, NamedItem],
) -> ImageObjectScores:
    truth, found = pair
    return score_objects(
        truth.read(), found.read(), thresholds, ignore_zero, truth.name, found.name
    )


def _object_score(y_true: Any, labels: Any, *, score: str, **settings: Any) -> float:
    return float(getattr(object_scores(y_true, labels, **settings), score))
