"""Count the pixels that two label maps' labels share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def label_runs(
    first: NDArray[Any], second: NDArray[Any], left_out: NDArray[np.bool_] | None = None
) -> tuple[NDArray[Any], NDArray[Any], NDArray[np.float64]]:
    """Return the two labels and the length of each run of pixels in which both hold.

    Runs are far fewer than pixels. A sparse array adds them up to a contingency table.
    """
    first, second = first.ravel(), second.ravel()
    if left_out is not None:
        is_kept = ~left_out.ravel()
        first, second = first[is_kept], second[is_kept]
    is_limit = np.ones(len(first) + 1, bool)
    is_limit[1:-1] = (first[1:] != first[:-1]) | (second[1:] != second[:-1])
    limits = np.flatnonzero(is_limit)
    return first[limits[:-1]], second[limits[:-1]], np.diff(limits).astype(float)
