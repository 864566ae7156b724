"""The Berkeley boundary benchmark."""

from __future__ import annotations

from typing import Any

from sedge._annotations import Annotation, check_annotations, list_targets
from sedge._checks._types import Target, Targets
from sedge.metrics._accumulator import BoundaryScoreAccumulator
from sedge.metrics._boundary_result import BoundaryScores
from sedge.metrics._boundary_settings import Tolerance


def boundary_scores(
    y_true: Targets,
    maps: Any,
    *,
    protocol: str | None = None,
    n_thresholds: int = 99,
    tolerance: Tolerance = None,
    max_distance: float | None = None,
    nms: bool | None = None,
    nms_blur: int = 1,
    nms_reach: int = 1,
    nms_multiplier: float = 1.01,
    thin: bool = True,
    thin_truth: bool = True,
    exact: bool = False,
    check_inverted: bool = True,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> BoundaryScores:
    """Score edge maps by the Berkeley benchmark: ODS, OIS, AP and R50.

    At each threshold a map is thinned to lines, whose pixels are matched one to
    one with each annotator's [1]_. The matching is deterministic.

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
    protocol : {"bsds500", "nyud", "biped", "multicue"}, optional
        The data set whose published `max_distance` applies: 0.011 for NYUD, and
        0.0075 for the others.
    n_thresholds : int, default=99
        Number of thresholds, evenly spaced strictly between 0 and 1.
    tolerance : float or "auto", optional
        How far apart matched pixels may lie, in pixels. By default it is 0.0075 of
        the diagonal (4.3 px on BSDS500) and at least one diagonal step; where that
        would span whole cells, an error asks for a value. "auto" then takes one
        from the spacing of the labels, by `choose_tolerance`.
    max_distance : float, optional
        The tolerance as a share of each image's diagonal instead.
    nms : bool, optional
        Whether to apply `sedge.published_thinning` first, as papers do with a
        detector's raw output. Contour maps and segmentations are left alone. By
        default it is not applied, and a warning says so if the maps seem to need it.
    nms_blur, nms_reach, nms_multiplier : int, int and float, default=1, 1 and 1.01
        The settings of `sedge.published_thinning`.
    thin : bool, default=True
        Whether to thin the pixels above each threshold to lines before matching.
    thin_truth : bool, default=True
        Whether `sedge.Boundaries` count by their centre lines. If False, every
        drawn pixel is to be found, as in Berkeley's code.
    exact : bool, default=False
        With several annotators, precision depends on which of the largest matchings
        is taken, and the benchmark takes the shortest. On megapixels of dense truth at
        a wide tolerance that can take minutes, so by default the search gives way to
        an approximation after some seconds, with a warning. True lets it finish.
    check_inverted : bool, default=True
        Whether to refuse a bright map that shows the true lines in dark. A tensor,
        which may be an untrained network's, is never refused for this.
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
    >>> from sedge.metrics import boundary_scores
    >>> truth = np.repeat([0, 1, 2], 20)[:, None] * np.ones(60, int)
    >>> edges = np.zeros((60, 60))
    >>> edges[19] = 0.8
    >>> scores = boundary_scores([truth], [edges])
    >>> scores.ods_precision, scores.ods_recall
    (1.0, 0.5)
    """
    accumulator = BoundaryScoreAccumulator(
        protocol=protocol,
        n_thresholds=n_thresholds,
        tolerance=tolerance,
        max_distance=max_distance,
        nms=nms,
        nms_blur=nms_blur,
        nms_reach=nms_reach,
        nms_multiplier=nms_multiplier,
        thin=thin,
        thin_truth=thin_truth,
        exact=exact,
        check_inverted=check_inverted,
    )
    accumulator.update_batch(y_true, maps, n_jobs=n_jobs, verbose=verbose)
    return accumulator.compute()


def human_boundary_scores(
    y_true: Targets,
    *,
    protocol: str | None = None,
    tolerance: Tolerance = None,
    max_distance: float | None = None,
    exact: bool = False,
    n_jobs: int | None = None,
) -> BoundaryScores:
    """Score each annotator against the others of the same image.

    This is the "human" point of precision-recall plots.

    Parameters
    ----------
    y_true : sequence of length n_images
        For each image a list of annotations. Images with only one are left out.
    protocol, tolerance, max_distance
        How far apart matched pixels may lie, as in `boundary_scores`.
    exact : bool, default=False
        As in `boundary_scores`.
    n_jobs : int, optional
        Number of annotations scored at once.

    Returns
    -------
    BoundaryScores
        A single point, at `ods_recall` and `ods_precision`, with a row per
        annotation.
    """
    pairs = []
    for index, item in enumerate(list_targets(y_true, None, "y_true")):
        pairs += leave_one_out(check_annotations(item, name=f"y_true[{index}]"))
    if not pairs:
        raise ValueError("Agreement needs an image with at least two annotators.")
    others, left_out = zip(*pairs, strict=True)
    return boundary_scores(
        others,
        left_out,
        protocol=protocol,
        n_thresholds=1,
        tolerance=tolerance,
        max_distance=max_distance,
        exact=exact,
        n_jobs=n_jobs,
    )


def leave_one_out(y_true: Target) -> list[tuple[list[Annotation], Annotation]]:
    """Pair each annotation of one image with the others, to score it against them.

    Parameters
    ----------
    y_true : annotation or list of annotations
        The image's ground truth.

    Returns
    -------
    list of (list of annotations, annotation)
        Arguments for `BoundaryScoreAccumulator.update`. It is empty for an image
        with one annotator.

    See Also
    --------
    human_boundary_scores : The scores of all such pairs in a data set.
    """
    annotations = check_annotations(y_true, name="y_true")
    if len(annotations) == 1:
        return []
    return [
        (annotations[:index] + annotations[index + 1 :], annotation)
        for index, annotation in enumerate(annotations)
    ]
