"""The Berkeley region benchmark."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._annotations import list_targets
from sedge._checks._parameters import check_choice
from sedge._runtime._parallel import map_jobs
from sedge.metrics._regions_image import ImageRegionScores, score_regions
from sedge.metrics._regions_result import RegionScores, summarise
from sedge.metrics._thresholds import even_thresholds


def region_scores(
    y_true: Any,
    ucms: Any,
    *,
    n_thresholds: int = 99,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> RegionScores:
    """Score segmentations by the Berkeley benchmark: covering, PRI, VI, GCE and LCE.

    Parameters
    ----------
    y_true : sequence of length n_images
        For each image one label map or `sedge.Regions`, or a list with one per
        annotator. Ignored pixels count for nothing.
    ucms : sequence of length n_images
        For each image one of these, and of the same kind for all:

        - an ultrametric contour map of shape (2H + 1, 2W + 1), in [0, 1];
        - an (H, W) label map or `sedge.Regions`;
        - a list of label maps, whose positions from 1 replace the thresholds.

        Pixels of one label are one region, connected or not.
    n_thresholds : int, default=99
        Number of cuts of a contour map, evenly spaced strictly between 0 and 1.
    n_jobs : int, optional
        Number of images scored at once. The result does not depend on it.
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    RegionScores
        The scores of [1]_ and [2]_, their curves, and a row per image.

    See Also
    --------
    boundary_scores : Score the boundaries of the same input.
    region_scorer : The same, for model selection.

    References
    ----------
    .. [1] P. Arbeláez, M. Maire, C. Fowlkes and J. Malik, "Contour Detection and
       Hierarchical Image Segmentation", IEEE TPAMI 33(5), 2011.
    .. [2] D. Martin, C. Fowlkes, D. Tal and J. Malik, "A Database of Human Segmented
       Natural Images", ICCV, 2001.

    Examples
    --------
    One segment spans two true regions of equal size:

    >>> truth = np.array([[1, 1, 2, 2]])
    >>> scores = region_scores([truth], [np.ones((1, 4), int)])
    >>> scores.covering_ods, scores.vi_ods
    (0.5, 1.0)
    """
    thresholds = even_thresholds(n_thresholds)
    is_one_array = getattr(ucms, "ndim", None) == 2
    if (
        is_one_array
        or isinstance(ucms, str | Mapping)
        or not isinstance(ucms, Iterable)
    ):
        raise ValueError(
            "ucms must be a sequence with one item per image, got a single "
            f"{type(ucms).__name__}. For one image, pass [ucm] or [labels]."
        )
    items = list(ucms)
    if not items:
        raise ValueError("ucms is empty. Pass at least one contour map or label map.")
    truths = list_targets(y_true, len(items), "y_true")
    images = map_jobs(
        partial(_score_numbered, thresholds),
        list(enumerate(zip(truths, items, strict=True))),
        n_jobs,
        progress="Scoring regions" if verbose else None,
    )
    return summarise(images, thresholds)


def region_scorer(
    score: str = "covering", *, n_thresholds: int = 99, n_jobs: int | None = None
) -> Callable[..., float]:
    """Make a scorer for an estimator that predicts label maps or contour maps.

    Parameters
    ----------
    score : {"covering", "pri", "vi"}, default="covering"
        What to optimise; for contour maps, its ODS. VI is negated, so that higher
        is always better.
    n_thresholds : int, default=99
        Number of cuts of a contour map.
    n_jobs : int, optional
        Number of images scored at once.

    Returns
    -------
    callable
        A value for `scoring`, called as ``scorer(estimator, X, y)``.
    """
    from sklearn.metrics import make_scorer

    check_choice(score, "score", ("covering", "pri", "vi"))
    # A search would turn a later error into NaN scores.
    even_thresholds(n_thresholds)
    scorer: Callable[..., float] = make_scorer(
        _region_score,
        greater_is_better=score != "vi",
        score=score,
        n_thresholds=n_thresholds,
        n_jobs=n_jobs,
    )
    return scorer


def _score_numbered(
    thresholds: NDArray[np.float64], task: tuple[int, tuple[Any, Any]]
) -> ImageRegionScores:
    index, (truth, item) = task
    return score_regions(truth, item, thresholds, f"y_true[{index}]", f"ucms[{index}]")


def _region_score(y_true: Any, ucms: Any, *, score: str, **settings: Any) -> float:
    return float(getattr(region_scores(y_true, ucms, **settings), f"{score}_ods"))
