"""Running a network on several views of an image, which differ in size.

`Multiscale` does this around any detector, but would average calibrated maps, and its
three scales have nearly twice the pixels of these.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._checks._types import EdgeMap
from sedge._imaging._resizing import resize


class View(NamedTuple):
    """A copy of the image, and its share in the average."""

    scale: Fraction
    #: The step along a row. A mirrored view errs differently, at no cost.
    step: int
    weight: float


# Both were chosen on BSDS500's validation images. The large view places the edges, and
# the small ones say which matter. These have 2.8 times the image's pixels.
CONVOLUTION_VIEWS = (
    View(Fraction(2, 5), 1, 1 / 6),
    View(Fraction(5, 8), -1, 2 / 6),
    View(Fraction(3, 2), 1, 3 / 6),
)
# A transformer is too slow for an enlarged view. These have 1.1 times the pixels.
TOKEN_VIEWS = (View(Fraction(1, 3), -1, 1 / 5), View(Fraction(1), 1, 4 / 5))


def average_views(
    run: Callable[[NDArray[Any]], EdgeMap], image: NDArray[Any], views: Sequence[View]
) -> EdgeMap:
    """Average the maps of copies of an image, at the image's own size."""
    height, width = image.shape[:2]
    total = np.zeros((height, width), np.float32)
    for scale, step, weight in views:
        edges = run(resize(image, (scale, scale))[:, ::step])[:, ::step]
        edges = resize(edges[..., None], (1 / scale, 1 / scale))[:height, :width, 0]
        total += np.float32(weight) * edges
    return np.minimum(total, 1, out=total)
