"""Running a network on several views of an image, which differ in size."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._checks._types import EdgeMap
from sedge._imaging._resizing import resize

# The scales besides 1. The three views together have 3.2 times the image's pixels.
_SCALES = Fraction(5, 8), Fraction(4, 3)


def average_views(
    run: Callable[[NDArray[Any]], EdgeMap], image: NDArray[Any]
) -> EdgeMap:
    """Average the maps of an image, of a smaller copy and of a larger one."""
    height, width = image.shape[:2]
    total = run(image).copy()
    for scale in _SCALES:
        view = resize(image, (scale, scale))
        # Mirrored, its errors differ more from those at full size, at no cost.
        edges = run(view[:, ::-1])[:, ::-1]
        total += resize(edges[..., None], (1 / scale, 1 / scale))[:height, :width, 0]
    total /= 1 + len(_SCALES)
    return np.minimum(total, 1, out=total)
