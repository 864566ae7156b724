"""The Berkeley boundary benchmark."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from sedge._annotations import Annotation, check_annotations, list_targets
from sedge._checks._edge_maps import check_edge_maps
from sedge._checks._parameters import check_choice
from sedge._runtime._parallel import map_jobs
from sedge.metrics._accumulator import BoundaryScoreAccumulator, ImageCounts
from sedge.metrics._boundary_result import BoundaryScores


def boundary_scores(
    y_true: Any,
    maps: Any,
    *,
    n_thresholds: int = 99,
    max_distance: float = 0.0075,
    nms: bool | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> BoundaryScores:
    """Score edge maps by the Berkeley benchmark: ODS, OIS, AP and R50.

    At each threshold a map is thinned to lines, whose pixels are matched one to
    one with each annotator's [1]_. The matching is exact and deterministic.

    Parameters
    ----------
    y_true : sequence of length n_images
        For each image one annotation, or a list with one per annotator. Each is a
        `sedge.Regions`, a `sedge.Boundaries` or a plain label map.
    maps : sequence of length n_images
        For each image one of these:

        - an (H, W) edge map, bright on dark: bool, uint8, uint16 or float in [0, 1];
        - an ultrametric contour map of shape (2H + 1, 2W + 1);
        - a segmentation, as `sedge.Regions`;
        - a list of label maps, whose positions from 1 replace the thresholds.
    n_thresholds : int, default=99
        Number of thresholds, evenly spaced strictly between 0 and 1.
    max_distance : float, default=0.0075
        How far apart matched pixels may lie, as a share of the image's diagonal.
        The default is 4.3 px on BSDS500; papers use 0.011 on NYUD.
    nms : bool, optional
        Whether to apply `sedge.non_max_suppression` first, as papers do with a
        detector's raw output. Contour maps and segmentations are left alone. By
        default it is not applied, and a warning says so if the maps seem to need it.
    n_jobs : int, optional
        Number of images scored at once. The result does not depend on it.
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    BoundaryScores
        The scores, the curve, a row per image and the settings.

    See Also
    --------
    BoundaryScoreAccumulator : The same, one image at a time.
    boundary_scorer : The same, for model selection.

    References
    ----------
    .. [1] P. Arbeláez, M. Maire, C. Fowlkes and J. Malik, "Contour Detection and
       Hierarchical Image Segmentation", IEEE TPAMI 33(5), 2011.

    Examples
    --------
    One of two true lines is found:

    >>> import numpy as np
    >>> truth = np.repeat([0, 1, 2], 20)[:, None] * np.ones(60, int)
    >>> edges = np.zeros((60, 60))
    >>> edges[19] = 0.8
    >>> scores = boundary_scores([truth], [edges])
    >>> scores.ods_precision, scores.ods_recall
    (1.0, 0.5)
    """
    accumulator = BoundaryScoreAccumulator(
        n_thresholds=n_thresholds, max_distance=max_distance, nms=nms
    )
    maps = check_edge_maps(maps)
    truths = list_targets(y_true, len(maps), "y_true")
    images = map_jobs(
        partial(_count_numbered, accumulator),
        list(enumerate(zip(truths, maps, strict=True))),
        n_jobs,
        progress="Scoring" if verbose else None,
    )
    accumulator._extend(images)
    return accumulator.compute()


def human_boundary_scores(
    y_true: Any, *, max_distance: float = 0.0075, n_jobs: int | None = None
) -> BoundaryScores:
    """Score each annotator against the others of the same image.

    This is the "human" point of precision-recall plots.

    Parameters
    ----------
    y_true : sequence of length n_images
        For each image a list of annotations. Images with only one are left out.
    max_distance : float, default=0.0075
        How far apart matched pixels may lie, as a share of the image's diagonal.
    n_jobs : int, optional
        Number of annotations scored at once.

    Returns
    -------
    BoundaryScores
        A single point, at `ods_recall` and `ods_precision`, with a row per
        annotation.
    """
    items = list_targets(y_true, None, "y_true")
    images = [
        check_annotations(item, name=f"y_true[{i}]") for i, item in enumerate(items)
    ]
    pairs = [pair for annotations in images for pair in leave_one_out(annotations)]
    if not pairs:
        raise ValueError("Agreement needs an image with at least two annotators.")
    others, left_out = zip(*pairs, strict=True)
    return boundary_scores(
        others, left_out, n_thresholds=1, max_distance=max_distance, n_jobs=n_jobs
    )


def leave_one_out(
    annotations: list[Annotation],
) -> list[tuple[list[Annotation], Annotation]]:
    """Pair each annotation with the others, if there are any."""
    return [
        (annotations[:index] + annotations[index + 1 :], annotation)
        for index, annotation in enumerate(annotations)
        if len(annotations) > 1
    ]


def boundary_scorer(
    score: str = "ods",
    *,
    n_thresholds: int = 99,
    max_distance: float = 0.0075,
    nms: bool = True,
    n_jobs: int | None = None,
) -> Callable[..., float]:
    """Make a scorer for `GridSearchCV`, `cross_val_score` and their kin.

    Parameters
    ----------
    score : {"ods", "ois", "ap", "r50"}, default="ods"
        What to maximise.
    n_thresholds : int, default=99
        Number of thresholds, evenly spaced strictly between 0 and 1.
    max_distance : float, default=0.0075
        How far apart matched pixels may lie, as a share of the image's diagonal.
    nms : bool, default=True
        Whether to thin what `predict` returns. Pass False if it is thin already.
    n_jobs : int, optional
        Number of images scored at once.

    Returns
    -------
    callable
        A value for `scoring`, called as ``scorer(estimator, X, y)``.
    """
    from sklearn.metrics import make_scorer

    check_choice(score, "score", ("ods", "ois", "ap", "r50"))
    settings: dict[str, Any] = {
        "n_thresholds": n_thresholds,
        "max_distance": max_distance,
        "nms": nms,
    }
    # A search would turn a later error into NaN scores.
    BoundaryScoreAccumulator(**settings)
    scorer: Callable[..., float] = make_scorer(
        _boundary_score, score=score, n_jobs=n_jobs, **settings
    )
    return scorer


def _count_numbered(
    accumulator: BoundaryScoreAccumulator, task: tuple[int, tuple[Any, Any]]
) -> ImageCounts:
    index, (truth, edges) = task
    return accumulator._count(truth, edges, f"y_true[{index}]", f"maps[{index}]")


def _boundary_score(y_true: Any, maps: Any, *, score: str, **settings: Any) -> float:
    return float(getattr(boundary_scores(y_true, maps, **settings), score))
