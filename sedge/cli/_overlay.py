"""Draw the outlines of regions on their image, for a person to look at."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

import sedge

_OUTLINE_COLOUR = (255, 220, 0)
_MISSING_COLOUR = (255, 0, 255)
# Lines stay visible when a large picture is shrunk to fit a screen.
_PIXELS_PER_LINE_WIDTH = 1000


def draw_overlay(image: sedge.Raster, labels: NDArray[Any]) -> NDArray[np.uint8]:
    """Outline the regions on an image, levelled so that dim data show."""
    # Of any further bands, show the first three or else the first.
    pixels = np.atleast_3d(image.pixels)
    shown = pixels[..., : 3 if pixels.shape[2] >= 3 else 1]
    is_unlabelled = labels == 0
    has_unlabelled = is_unlabelled.any()
    backdrop = image.replace(
        pixels=shown, bands=None, missing=is_unlabelled if has_unlabelled else None
    )
    picture = np.empty((*labels.shape, 3), np.uint8)
    picture[...] = np.atleast_3d(sedge.level_exposure(backdrop, keep_8_bit=True))
    if has_unlabelled:
        picture[is_unlabelled] = _MISSING_COLOUR
    picture[_outlines(labels)] = _OUTLINE_COLOUR
    return picture


def _outlines(labels: NDArray[Any]) -> NDArray[np.bool_]:
    """Mark the pixels above or left of another label, in lines wide enough to see."""
    lines = np.zeros(labels.shape, bool)
    lines[:-1] = labels[:-1] != labels[1:]
    lines[:, :-1] |= labels[:, :-1] != labels[:, 1:]
    for _ in range(1, round(max(labels.shape) / _PIXELS_PER_LINE_WIDTH)):
        lines[1:] |= lines[:-1]
        lines[:, 1:] |= lines[:, :-1]
    return lines
