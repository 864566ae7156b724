"""Bring any drawing to one size and place."""

import math
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sedge._checks._types import ImageLike
from sedge._imaging._filters import Floats
from sedge._imaging._resample import linear_taps, resample
from sedge._sketches._ink import find_ink
from sedge.curves._curves import Curves, pack
from sedge.curves._ranges import offsets_of

Drawing: TypeAlias = ImageLike | Curves

#: The canvas's side. Eitz's is 256, which takes four times the work; 96 loses detail.
CANVAS_SIZE = 128
# The bounding box leaves out this share of the ink on each side, to ignore dust.
_STRAY_INK = 0.005
# The room around the box, as a share of its side. It takes back the tips of strokes.
_MARGIN = 0.06
# Curves are drawn this long and then shrunk, which smooths their stair steps.
_CURVES_SIZE = 3 * CANVAS_SIZE


def to_canvas(drawing: Drawing, name: str, stretch: float) -> Floats:
    """Scale a drawing's ink to fill a square, and centre it there.

    A ``stretch`` of 0 keeps its proportions, and 1 makes its bounding box square.
    """
    ink = _draw(drawing) if isinstance(drawing, Curves) else find_ink(drawing, name)
    canvas = np.zeros((CANVAS_SIZE, CANVAS_SIZE), np.float32)
    per_row = ink.sum(axis=1)
    if not per_row.any():
        return canvas
    box = _crop(ink, _inked_span(per_row), _inked_span(ink.sum(axis=0)))

    proportions = np.divide(box.shape, max(box.shape)) ** (1 - stretch)
    height, width = (math.ceil(CANVAS_SIZE * share) for share in proportions)
    rows = linear_taps(slice(0, height), Fraction(height, box.shape[0]), box.shape[0])
    columns = linear_taps(slice(0, width), Fraction(width, box.shape[1]), box.shape[1])
    scaled = np.empty((height, width, 1), np.float32)
    resample(box[rows.source, columns.source, None], rows, columns, scaled)

    top, left = (CANVAS_SIZE - height) // 2, (CANVAS_SIZE - width) // 2
    canvas[top : top + height, left : left + width] = scaled[..., 0]
    return canvas


def _draw(curves: Curves) -> Floats:
    """Draw curves at a fixed size, whatever their coordinates and image_shape."""
    curves = curves[curves.strength > 0]
    if len(curves) == 0:
        return np.zeros((1, 1), np.float32)
    strokes = [curve.points for curve in curves]
    points = np.concatenate(strokes)
    points -= points.min(axis=0)
    points *= _CURVES_SIZE / (points.max() or 1)
    offsets = offsets_of(np.array([len(stroke) for stroke in strokes]))
    shape = np.ceil(points.max(axis=0)).astype(int) + 1
    return pack(points, offsets, shape, curves.strength / curves.strength.max()).draw()


def _inked_span(profile: NDArray[Any]) -> slice:
    """Return the span that holds the ink, with a margin that may leave the image."""
    total = np.cumsum(profile, dtype=np.float64)
    shares = np.array([_STRAY_INK, 1 - _STRAY_INK])
    first, last = np.searchsorted(total, shares * total[-1]).tolist()
    margin = math.ceil(_MARGIN * (last + 1 - first))
    return slice(first - margin, last + 1 + margin)


def _crop(ink: Floats, rows: slice, columns: slice) -> Floats:
    """Cut out a window, with blank paper where it leaves the image."""
    inside = ink[max(rows.start, 0) : rows.stop, max(columns.start, 0) : columns.stop]
    padding = [
        (max(-span.start, 0), max(span.stop - size, 0))
        for span, size in zip((rows, columns), ink.shape, strict=True)
    ]
    return np.pad(inside, padding)
