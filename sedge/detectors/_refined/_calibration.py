"""The rising curve from a combiner's scores to shares of annotators."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._imaging._filters import Floats
from sedge._storage._state import check_stored_array

# The scores are first pooled in so many even bins. More would follow the noise.
_N_BINS = 20


class _Points(NamedTuple):
    scores: NDArray[Any]
    shares: NDArray[Any]
    weights: NDArray[Any]

    def pool(self, keys: NDArray[Any]) -> "_Points":
        """Replace the points that share a key by their weighted mean."""
        _, groups = np.unique(keys, return_inverse=True)
        totals = np.bincount(groups, self.weights)
        return _Points(
            scores=np.bincount(groups, self.weights * self.scores) / totals,
            shares=np.bincount(groups, self.weights * self.shares) / totals,
            weights=totals,
        )


def fit_calibration(scores: Floats, shares: Floats, weights: Floats) -> Floats:
    """Fit the curve by centred isotonic regression.

    Each flat run of the isotonic fit shrinks to one knot, so that the curve keeps the
    scores' order.

    Returns
    -------
    ndarray of shape (2, n_knots)
        The scores, and the shares at them.
    """
    from sklearn.isotonic import isotonic_regression

    bins = _Points(scores, shares, weights).pool(np.ceil(scores * _N_BINS))
    rising = isotonic_regression(bins.shares, sample_weight=bins.weights)
    runs = bins._replace(shares=rising).pool(rising)
    knots = np.array([runs.scores, runs.shares], np.float32).clip(0, 1)

    # Beyond the scores that were seen, the curve goes on to (0, 0) and (1, 1).
    lowest_score, highest_score = knots[0, [0, -1]]
    if lowest_score > 0:
        knots = np.pad(knots, [(0, 0), (1, 0)], constant_values=0)
    if highest_score < 1:
        knots = np.pad(knots, [(0, 0), (0, 1)], constant_values=1)
    return knots


def check_calibration(knots: Any) -> None:
    """Refuse a stored curve that is damaged."""
    knots = check_stored_array(knots, "calibration_", np.float32, (2, None))
    if knots.size == 0 or np.diff(knots, prepend=0, append=1).min() < 0:
        raise ValueError("calibration_ does not rise within [0, 1]")


def apply_calibration(knots: Floats, scores: Floats) -> Floats:
    """Turn scores into shares of annotators."""
    knot_scores, knot_shares = knots
    return np.interp(scores, knot_scores, knot_shares).astype(np.float32)
