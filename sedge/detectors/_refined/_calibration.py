"""The rising curve from a combiner's scores to shares of annotators."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._imaging._filters import Floats
from sedge._storage._state import check_stored_array

# The scores are first pooled in so many even bins. More would follow the noise.
_N_BINS = 20
# So many of the highest scores, or a tenth of all if that is fewer, get a bin of their
# own. It says how high the curve may go, which a lucky few should not.
_N_HIGHEST = 100
# Above the scores that were seen, the curve rises just enough to keep their order.
_SLOPE_BEYOND = 0.05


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

    n_highest = min(_N_HIGHEST, math.ceil(len(scores) / 10))
    is_highest = scores >= np.sort(scores)[-n_highest]
    keys = np.where(is_highest, np.inf, np.ceil(scores * _N_BINS))
    bins = _Points(scores, shares, weights).pool(keys)
    rising = isotonic_regression(bins.shares, sample_weight=bins.weights)
    runs = bins._replace(shares=rising).pool(rising)
    knots = np.array([runs.scores, runs.shares], np.float32).clip(0, 1)

    # Below the scores that were seen, the curve falls to 0. Above them, nothing says
    # that more annotators agree.
    if knots[0, 0] > 0:
        knots = np.pad(knots, [(0, 0), (1, 0)])
    score, share = knots[:, -1]
    if score < 1:
        end = 1, share + _SLOPE_BEYOND * (1 - score) * (1 - share)
        knots = np.column_stack([knots, end]).astype(np.float32)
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
