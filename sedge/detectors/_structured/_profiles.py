"""Tell boundaries that are steps between two shades from those that are thin lines.

Sharpening gives each pixel to the side whose mean colour is nearer. That presumes a
step. On a membrane or a crack it moves the border to either flank, and draws two.
"""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._checks._images import full_scale
from sedge._imaging._bands import Bands

# Far enough from the middle of a crack or membrane to be off it.
_REACH = 5
# Neighbouring pixels of a boundary say the same, so only some are read.
_EVERY = 8
# The nine pixels whose mean is a side's shade, with a third of the noise of one.
_AROUND = list(product((-1, 0, 1), (-3, 0, 3)))


class Contrasts(NamedTuple):
    """Sums over boundary pixels, both axes and all bands."""

    #: How much the two sides differ, and how much the boundary differs from their mean.
    #: Texture and noise add to both, and can hide a line.
    step: float
    line: float
    #: The same without most of the texture: for the step by averaging each side, and
    #: for the line by adding with signs, so that dark or bright lines alone remain.
    clean_step: float
    clean_line: float

    def are_steps(self) -> bool:
        """Tell whether the boundaries' shades lie between those of their sides."""
        # A shade that is over half a step from the sides' mean is beyond both sides.
        # The raw sums catch an image that has both dark and bright lines.
        return bool(self.clean_line <= self.clean_step / 2 and self.line <= self.step)


def measure_contrasts(
    image: NDArray[Any], bands: Bands, boundaries: NDArray[np.bool_]
) -> Contrasts:
    """Compare an image on its boundaries and to both sides, in training ranges."""
    height, width = boundaries.shape
    rows, columns = np.divmod(np.flatnonzero(boundaries)[::_EVERY], width)
    low, high = bands.ranges.T
    gains = 1 / (full_scale(image.dtype) * (high - low))

    def read(down: int, across: int) -> NDArray[np.float32]:
        shifted_rows = (rows + down).clip(0, height - 1)
        shifted_columns = (columns + across).clip(0, width - 1)
        return gains * image[shifted_rows, shifted_columns]

    def read_side(distance: int) -> NDArray[np.float32]:
        """Read that far down and that far across, as (direction, pixel, band)."""
        return np.stack([read(distance, 0), read(0, distance)])

    def average_side(distance: int) -> NDArray[np.float64]:
        down = [read(distance + out, along) for out, along in _AROUND]
        across = [read(along, distance + out) for out, along in _AROUND]
        return np.mean([down, across], axis=1)

    before, after = read_side(-_REACH), read_side(_REACH)
    line = read(0, 0) - (before + after) / 2
    clean_step = average_side(_REACH) - average_side(-_REACH)
    return Contrasts(
        step=np.abs(after - before).sum(dtype=float),
        line=np.abs(line).sum(dtype=float),
        clean_step=np.abs(clean_step).sum(dtype=float),
        clean_line=np.abs(line.sum(axis=(0, 1), dtype=float)).sum(),
    )
