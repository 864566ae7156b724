"""Draw outlines or centre lines on their image, for a person to look at."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

import sedge

_OUTLINE_COLOUR = (255, 220, 0)
_MISSING_COLOUR = (255, 0, 255)
# Lines stay visible when a large picture is shrunk to fit a screen.
_PIXELS_PER_LINE_WIDTH = 1000


def draw_overlay(
    image: sedge.Raster, labels: NDArray[Any], missing: NDArray[np.bool_] | None
) -> NDArray[np.uint8]:
    """Mark the pixels of an image that are above or left of another label."""
    lines = np.zeros(labels.shape, bool)
    lines[:-1] = labels[:-1] != labels[1:]
    lines[:, :-1] |= labels[:, :-1] != labels[:, 1:]
    return draw_lines(image, lines, missing)


def draw_lines(
    image: sedge.Raster, lines: NDArray[np.bool_], missing: NDArray[np.bool_] | None
) -> NDArray[np.uint8]:
    """Draw lines on an image, levelled so that dim data show."""
    # Of any further bands, show the first three or else the first.
    pixels = np.atleast_3d(image.pixels)
    shown = pixels[..., : 3 if pixels.shape[2] >= 3 else 1]
    missing = missing if missing is not None and missing.any() else None
    backdrop = image.replace(pixels=shown, bands=None, missing=missing)
    picture = np.empty((*lines.shape, 3), np.uint8)
    picture[...] = np.atleast_3d(sedge.level_exposure(backdrop, keep_8_bit=True))
    if missing is not None:
        picture[missing] = _MISSING_COLOUR
    picture[_widen(lines)] = _OUTLINE_COLOUR
    return picture


def _widen(lines: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Make lines wide enough to see, in place."""
    for _ in range(1, round(max(lines.shape) / _PIXELS_PER_LINE_WIDTH)):
        lines[1:] |= lines[:-1]
        lines[:, 1:] |= lines[:, :-1]
    return lines
