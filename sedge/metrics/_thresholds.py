"""The thresholds of the Berkeley benchmark."""

import numpy as np
from numpy.typing import NDArray

from sedge._checks._parameters import check_number

_MAX_THRESHOLDS = 10_000


def even_thresholds(n_thresholds: int) -> NDArray[np.float64]:
    """Return k / (n + 1) for k from 1 to n."""
    n = check_number(
        n_thresholds, "n_thresholds", integer=True, at_least=1, at_most=_MAX_THRESHOLDS
    )
    return np.arange(1, n + 1) / (n + 1)
