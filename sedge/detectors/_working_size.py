"""Detect at one size, and give the map at another."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._checks._parameters import check_number
from sedge._checks._types import EdgeMap
from sedge._imaging._bands import Bands
from sedge._imaging._redrawing import redraw
from sedge._imaging._resizing import resize, scales_between
from sedge._runtime._windows import whole

#: The longer side at which the models of photographs are at their best.
WORKING_SIZE = 512

# A photograph up to this many times the working size, such as 640 x 480, gains nothing
# from being shrunk.
_MAX_EXCESS = 1.5
# A panorama is shrunk no further than to this share of the working size in height.
_MIN_BREADTH = 0.5
# Less holds no patch of any detector, and more is a mistyped number.
_MIN_SIZE, _MAX_SIZE = 16, 16_384


def check_size(size: object, name: str) -> int:
    """Return a working size if it is a sensible number of pixels."""
    return check_number(size, name, integer=True, at_least=_MIN_SIZE, at_most=_MAX_SIZE)


def shape_at(shape: tuple[int, ...], size: float) -> tuple[int, int]:
    """Return the height and width whose longer one is ``size``."""
    height, width = (max(round(side * size / max(shape[:2])), 1) for side in shape[:2])
    return height, width


def working_shape(shape: tuple[int, ...], size: int | None) -> tuple[int, int]:
    """Return the shape at which a model with a working size of its own detects."""
    height, width = shape[:2]
    if size is not None and min(height, width) > 0:
        longer = max(height, width)
        wanted = max(size, _MIN_BREADTH * size * longer / min(height, width))
        if longer > _MAX_EXCESS * wanted:
            return shape_at(shape, wanted)
    return height, width


def detect_at(
    shape: tuple[int, int],
    detect: Callable[[NDArray[Any]], EdgeMap],
    image: NDArray[Any],
    bands: Bands | None,
    on_steps: bool,
    n_jobs: int | None,
) -> EdgeMap:
    """Detect in a prepared image at another shape, and redraw the map at its own."""
    image = image[whole(image.shape)]  # converts an image that is read lazily
    edges = detect(resize(image, scales_between(image.shape, shape), n_jobs))
    gains = np.ones(image.shape[2], np.float32)
    if bands is not None:
        gains = 1 / np.ptp(bands.ranges, axis=1)
        image = np.broadcast_to(image, (*image.shape[:2], len(bands)))  # grey as RGB
    return redraw(edges, image, gains if on_steps else None, n_jobs)
