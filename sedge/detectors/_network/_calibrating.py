"""Making the strength of a thinned edge the share of annotators who would mark it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._annotations import Annotation
from sedge._checks._types import EdgeMap
from sedge._imaging._thinning import non_max_suppression
from sedge._runtime._windows import split, whole
from sedge.detectors._network._examples import Example
from sedge.detectors._refined._calibration import apply_calibration, fit_calibration

# The curve has at most 20 knots, and each image gives thousands of edge pixels.
N_IMAGES = 16
# A larger image is represented by its best labelled tile, to bound the time.
_MAX_SIDE = 640
# Every ripple of a flat area survives thinning. Those would take the matches of edges.
_MIN_SCORE = 0.05
# The curve applies before thinning, which could not find a ridge on a flat stretch.
_MIN_SLOPE = 0.05
# The map is rounded to so many levels, which is too fine to make ties along a slope.
_N_LEVELS = 2**16

IDENTITY = np.array([[0, 1], [0, 1]], np.float32)


def calibrate(
    detect: Callable[[NDArray[Any]], EdgeMap],
    examples: Sequence[Example],
    annotations: Sequence[list[Annotation]],
) -> NDArray[np.float32]:
    """Match a network's thinned edges as the benchmark would, and fit the curve."""
    from sedge.metrics import match_boundaries  # slow to import, and only fit needs it

    scores, shares = [], []
    for example, its_annotations in zip(examples, annotations, strict=True):
        tiles = split(whole(example.image.shape), _MAX_SIDE)
        tile = tiles[np.argmax([example.labels[each][..., 1].sum() for each in tiles])]
        edges = detect(example.image[tile])
        is_ridge = non_max_suppression(edges) >= _MIN_SCORE
        cropped = [annotation.crop(*tile) for annotation in its_annotations]
        matches = match_boundaries(cropped, is_ridge, thin=False)
        scores.append(edges[matches.detected])
        shares.append(matches.matched[matches.detected])
    all_scores, all_shares = np.hstack(scores), np.hstack(shares)
    if not all_shares.any():
        return IDENTITY.copy()
    knots = fit_calibration(all_scores, all_shares, np.ones_like(all_scores))
    knots[1] = (1 - _MIN_SLOPE) * knots[1] + _MIN_SLOPE * knots[0]
    return knots


def tabulate(knots: NDArray[np.float32]) -> NDArray[np.float32]:
    """Sample the curve, since looking a map up is faster than interpolating it."""
    scores = np.linspace(0, 1, _N_LEVELS, dtype=np.float32)
    return apply_calibration(knots, scores)


def look_up(table: NDArray[np.float32], scores: EdgeMap) -> EdgeMap:
    """Apply a tabulated curve to a map in [0, 1]."""
    return table.take((scores * np.float32(_N_LEVELS - 1)).astype(np.uint16))
