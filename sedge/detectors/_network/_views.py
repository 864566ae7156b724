"""Running a network on several views of an image, which differ in size."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._checks._types import EdgeMap
from sedge._imaging._resample import linear_taps, resample

# The scales besides 1. The three views together have 3.2 times the image's pixels.
_SCALES = Fraction(5, 8), Fraction(4, 3)


def _rescale(
    image: NDArray[Any], scale: Fraction, shape: tuple[int, ...]
) -> NDArray[np.float32]:
    rows, columns = (
        linear_taps(slice(0, new), scale, old)
        for new, old in zip(shape, image.shape[:2], strict=True)
    )
    rescaled = np.empty((*shape, image.shape[2]), np.float32)
    resample(image[rows.source, columns.source], rows, columns, rescaled)
    return rescaled


def average_views(
    run: Callable[[NDArray[Any]], EdgeMap], image: NDArray[Any]
) -> EdgeMap:
    """Average the maps of an image, of a smaller copy and of a larger one."""
    shape = image.shape[:2]
    total = run(image).copy()
    for scale in _SCALES:
        view = _rescale(image, scale, tuple(math.ceil(side * scale) for side in shape))
        # Mirrored, its errors differ more from those at full size, at no cost.
        edges = run(view[:, ::-1])[:, ::-1]
        total += _rescale(edges[..., None], 1 / scale, shape)[..., 0]
    total /= 1 + len(_SCALES)
    return np.minimum(total, 1, out=total)
