"""The thresholds of the Berkeley benchmark."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from sedge._checks._parameters import check_number

# The matcher numbers the thresholds with 16 bits. Papers use 99.
_MAX_THRESHOLDS = 10_000


def even_thresholds(n_thresholds: int) -> NDArray[np.float64]:
    """Return the thresholds at which the benchmarks cut a map.

    Parameters
    ----------
    n_thresholds : int
        Their number, n.

    Returns
    -------
    ndarray of shape (n_thresholds,)
        k / (n + 1) for k from 1 to n.

    Examples
    --------
    >>> from sedge.metrics import even_thresholds
    >>> even_thresholds(3)
    array([0.25, 0.5 , 0.75])
    """
    n = check_number(
        n_thresholds, "n_thresholds", integer=True, at_least=1, at_most=_MAX_THRESHOLDS
    )
    return np.arange(1, n + 1) / (n + 1)


@lru_cache(maxsize=8)
def float32_cutoffs(n_thresholds: int) -> NDArray[np.float32]:
    """Return the weakest float32 strength that passes each threshold."""
    exact = even_thresholds(n_thresholds)
    cutoffs = exact.astype(np.float32)
    # Berkeley's linspace puts a few thresholds a rounding error above the grey level
    # that they equal, such as 85 / 255 for 2 / 6, and that level then fails.
    rounded = np.linspace(exact[0], 1 - exact[0], n_thresholds)
    fails = np.isin(exact, np.arange(256) / 255) & (rounded > exact)
    cutoffs[fails] = np.nextafter(cutoffs[fails], np.float32(1))
    cutoffs.flags.writeable = False  # the cache hands it to every caller
    return cutoffs
