"""Which pixels of an edge map are right, wrong or missing."""

from __future__ import annotations

import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._checks._parameters import check_number
from sedge._checks._types import Target
from sedge._imaging._skeleton import skeleton
from sedge.metrics._boundary_input import as_strengths, read_truth
from sedge.metrics._boundary_settings import Tolerance, check_settings
from sedge.metrics._matching import drop_unlabelled, pair_pixels
from sedge.metrics._tolerance import tolerance_in_pixels


class BoundaryMatches(NamedTuple):
    """Which pixels of one map match its ground truth.

    Attributes
    ----------
    detected : bool ndarray of shape (H, W)
        The pixels that took part.
    matched : float32 ndarray of shape (H, W)
        The share of annotators whom each detected pixel matches. It is 0 for a
        false alarm, and wherever nothing is detected.
    missed : float32 ndarray of shape (H, W)
        The share of annotators who mark each pixel and find no match for it.
    """

    detected: NDArray[np.bool_]
    matched: NDArray[np.float32]
    missed: NDArray[np.float32]


def match_boundaries(
    y_true: Target,
    edges: ArrayLike,
    *,
    threshold: float = 0.0,
    protocol: str | None = None,
    tolerance: Tolerance = None,
    max_distance: float | None = None,
    thin: bool = True,
    thin_truth: bool = True,
    exact: bool = False,
    check_inverted: bool = True,
) -> BoundaryMatches:
    """Match one edge map with its ground truth at one threshold.

    Parameters
    ----------
    y_true : annotation or list of annotations
        The image's ground truth.
    edges : array-like of shape (H, W) or (2H + 1, 2W + 1)
        An edge map after non-maximum suppression, or an ultrametric contour map.
    threshold : float, default=0.0
        The non-zero pixels at least this strong are detections.
    protocol, tolerance, max_distance
        How far apart matched pixels may lie, as in `boundary_scores`.
    thin, thin_truth, check_inverted : bool, default=True
        As in `boundary_scores`.
    exact : bool, default=False
        As in `boundary_scores`. Here it applies to a lone annotator too.

    Returns
    -------
    BoundaryMatches
        The maps `detected`, `matched` and `missed`.

    Examples
    --------
    The line matches one of two annotators:

    >>> import numpy as np
    >>> from sedge.metrics import match_boundaries
    >>> rows = np.arange(40)[:, None] * np.ones(40, int)
    >>> float(match_boundaries([rows > 19, rows > 29], rows == 19).matched[19, 5])
    0.5
    """
    threshold = check_number(threshold, "threshold", at_least=0, at_most=1)
    settings = check_settings(
        protocol=protocol,
        tolerance=tolerance,
        max_distance=max_distance,
        thin=thin,
        thin_truth=thin_truth,
        exact=exact,
    )
    truth = read_truth(y_true, "y_true", thin=thin_truth)
    pixels = tolerance_in_pixels(settings, truth)
    strengths, _ = as_strengths(edges, truth, "edges", check_inverted=check_inverted)

    is_strong = (strengths >= np.float32(threshold)) & (strengths > 0)
    detected = drop_unlabelled(is_strong, truth.ignored)
    if thin:
        detected = skeleton(detected)
    pairs, is_exact = pair_pixels(
        detected, truth.lines, truth.ignored, pixels, exact=settings.exact
    )
    if not is_exact:
        warnings.warn(
            "As many pixels as possible are matched, but not by the shortest pairs, "
            "which would take long at this tolerance. Lower the tolerance, or pass "
            "exact=True and wait.",
            stacklevel=2,
        )
    matched, missed = np.zeros((2, *detected.shape), np.float32)
    for true_points, mates in pairs:
        has_mate = mates[:, 0] >= 0
        matched[tuple(mates[has_mate].T)] += 1
        missed[tuple(true_points[~has_mate].T)] += 1
    n_labelled = sum(1 if mask is None else ~mask for mask in truth.ignored)
    n_annotators = np.maximum(n_labelled, 1).astype(np.float32)
    return BoundaryMatches(detected, matched / n_annotators, missed / n_annotators)
