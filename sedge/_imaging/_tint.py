"""Give a grey photograph colours that stand for its texture.

Detectors that learned from RGB lean on colour, which in a photograph stays the same
across an object. So does roughness, roughly. Painted as colour, it takes that place.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._checks._images import full_scale
from sedge._imaging._exposure import stretch
from sedge._imaging._filters import Floats, blur, correlate, gaussian_taps, mirror
from sedge._runtime._windows import Footprint, Window, relative

# What a unit of roughness adds to red, green and blue, in 255ths. Rough turns yellow
# and smooth blue, like land and sky. On BSDS500 val, other hues gain half as much.
_TINT = (3.5, 0, -10.5)
_LAPLACIAN = np.array([[0, 1, 0], [1, -4, 1], [0, 1, 0]], np.float32)
# Rounded, since libraries' exponentials differ. A wider blur misplaces the edges.
_TAPS = gaussian_taps(1.2, 3, np.float64).round(4).astype(np.float32)
#: What a crop needs.
TINT_FOOTPRINT = Footprint(1 + _TAPS.size // 2, 1)

# A forest alone gains most from this share of the tint, on BSDS500 val.
_SHARE_FOR_FOREST = 0.5
# The roughness of an average photograph, which stays grey.
_USUAL_ROUGHNESS = np.float32(3)
# Colour is looked for on about so many rows and columns.
_N_LINES = 64
# A sample with fewer is of a drawing, which has no texture, or of a blank margin.
_MIN_SHADES = 16


def measure_roughness(levels: NDArray[np.uint8]) -> Floats:
    """Average the root of the absolute Laplacian over a few pixels."""
    padded = mirror(levels, TINT_FOOTPRINT.reach).astype(np.float32)
    return blur(np.sqrt(np.abs(correlate(padded, _LAPLACIAN))), _TAPS)


def add_tint(
    image: NDArray[Any],
    roughness: Floats,
    share: float,
    limits: Sequence[Sequence[float]],
) -> NDArray[Any]:
    """Tint grey or RGB pixels, whose bands go from black to white within ``limits``."""
    tinted = np.empty((*image.shape[:2], 3), image.dtype)
    for band, (gain, (low, high)) in enumerate(zip(_TINT, limits, strict=True)):
        plane = image[..., band % image.shape[2]]
        if gain:
            shift = roughness * np.float32(share * gain * (high - low) / 255)
            plane = (shift + plane).clip(low, high)
            plane = np.rint(plane) if image.dtype.kind == "u" else plane
        tinted[..., band] = plane
    return tinted


def needs_tint(image: Any) -> bool:
    """Tell whether a checked image, perhaps a lazy one, is a grey photograph."""
    middle, step = image.shape[0] // 2, max(min(image.shape[:2]) // _N_LINES, 1)
    # One pixel, or else its row, quickly settles it for nearly every image.
    if len(set(np.asarray(image[middle : middle + 1, :1]).ravel().tolist())) > 1:
        return False
    for rows in slice(middle, middle + 1), slice(None, None, step):
        sample = np.asarray(image[rows, ::step])
        if (sample != sample[..., :1]).any():
            return False
        has_shades = np.unique(sample[..., 0]).size >= _MIN_SHADES
        if has_shades and image.shape[2] == 1:
            break
    return has_shades


def tint_window(crop: NDArray[Any], window: Window, context: Window) -> NDArray[Any]:
    """Tint a window of a checked image for a forest, given the crop of its context."""
    white, inner = full_scale(crop.dtype), relative(window, context)
    levels = crop[..., 0]
    if levels.dtype != np.uint8:
        levels = stretch(levels, 0, white, np.uint8)
    roughness = measure_roughness(levels)[inner] - _USUAL_ROUGHNESS
    return add_tint(crop[inner], roughness, _SHARE_FOR_FOREST, [(0, white)] * 3)
