"""Measure the width of lines in the image itself."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from sedge.curves._tracing._paths import Floats, Paths

# The profile across a line runs this many pixels to each side, and its outer quarter is
# taken for the surroundings. So lines up to 24 pixels wide are measured.
_REACH = 16
# How far a detector's ridge may lie beside the line.
_MAX_OFFSET = 2
# Profiles are taken for so many points at a time, which bounds the memory.
_N_POINTS = 2**15


def measure_widths(cores: Paths, shades: NDArray[np.floating]) -> Floats:
    """Return each point's full width at half contrast, whether dark or bright."""
    normals = 1j * cores.tangents()
    offsets = cores.offsets
    limits = np.searchsorted(offsets, np.arange(0, offsets[-1], _N_POINTS))
    limits = np.unique(np.append(limits, len(offsets) - 1))
    widths = np.empty(len(cores.points))
    for first, last in pairwise(limits):
        part, kept = cores.cut(offsets[first:last], offsets[first + 1 : last + 1])
        widths[kept] = _measure(part, normals[kept], shades)
    return widths


def _measure(
    cores: Paths, normals: NDArray[np.complex128], shades: NDArray[np.floating]
) -> Floats:
    # 1. Take the profiles, and average them along the line against noise and texture.
    across = np.arange(-_REACH, _REACH + 1)
    points = cores.points[:, None] + normals[:, None] * across
    places = [points.imag, points.real]
    profiles = cores.blur(ndimage.map_coordinates(shades, places, float, 1, "nearest"))

    # 2. Subtract the surroundings, and turn each branch so that its line is positive.
    is_outer = np.abs(across) > 0.75 * _REACH
    profiles -= np.median(profiles[:, is_outer], axis=1, keepdims=True)
    near = np.flatnonzero(np.abs(across) <= _MAX_OFFSET)
    is_dark = cores.sum(profiles[:, near].sum(axis=1)) < 0
    profiles[cores.spread(is_dark)] *= -1

    # 3. Walk down from the peak, on each side, to where half of it is left.
    rows = np.arange(len(profiles))
    peaks = near[profiles[:, near].argmax(axis=1)]
    profiles -= profiles[rows, peaks, None] / 2
    widths = np.zeros(len(profiles))
    for side, peak in (profiles, peaks), (profiles[:, ::-1], 2 * _REACH - peaks):
        is_below = (side <= 0) & (np.arange(len(across)) > peak[:, None])
        is_below[:, -1] = True
        outside = is_below.argmax(axis=1)
        before, after = side[rows, outside - 1], side[rows, outside]
        share = np.divide(
            before, before - after, out=np.zeros(len(rows)), where=before > after
        )
        widths += outside - 1 + share.clip(0, 1) - peak
    # Where the line does not show, its width is unknown.
    return np.where(profiles[rows, peaks] > 0, widths, np.nan)
