"""Index arithmetic for many short sequences packed into one array.

Also for framed images, which have one pixel added on each side so that a kernel can
read any pixel's neighbours without a test.
"""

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


def framed_indices(pixels: Indices, width: int) -> Indices:
    """Turn flat indices into an image of this width into those of the framed image."""
    rows = pixels // width
    # Before a pixel come the frame's top row, two pixels for each row above, and one.
    return pixels + (width + 2) + 2 * rows + 1


def framed_points(pixels: Indices, width: int) -> NDArray[np.float64]:
    """Turn flat indices into a framed image into (row, column) inside the frame."""
    points = np.empty((len(pixels), 2))
    rows = pixels // width
    points[:, 0], points[:, 1] = rows - 1, pixels - rows * width - 1
    return points
