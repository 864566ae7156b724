"""Index arithmetic for many short sequences packed into one array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]


def offsets_of(counts: NDArray[Any]) -> Indices:
    """Return where each sequence starts, and then where the last one stops."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    offsets[1:] = np.cumsum(counts)
    return offsets


def indices_of(starts: Indices, stops: Indices) -> Indices:
    """Concatenate ``range(start, stop)`` for each pair."""
    offsets = offsets_of(stops - starts)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], stops - starts)


def framed_points(pixels: Indices, width: int) -> NDArray[np.float64]:
    """Turn flat indices into a framed image into (row, column) inside the frame."""
    points = np.empty((len(pixels), 2))
    rows = pixels // width
    points[:, 0], points[:, 1] = rows - 1, pixels - rows * width - 1
    return points
