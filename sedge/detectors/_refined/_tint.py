"""Give a grey photograph colours that stand for its texture.

A first stage and the cues lean on colour, which in a photograph stays the same across
an object. So does roughness, roughly. Painted as colour, it is read by all of them.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._checks._images import full_scale
from sedge._imaging._bands import Bands
from sedge._imaging._filters import Floats, blur, correlate, gaussian_taps, mirror
from sedge.detectors._refined._appearance import as_bytes

# What a unit of roughness adds to red, green and blue, in 255ths. Rough turns yellow
# and smooth blue, like land and sky. On BSDS500 val, other hues gain half as much.
_TINT = (3.5, 0, -10.5)
_LAPLACIAN = np.array([[0, 1, 0], [1, -4, 1], [0, 1, 0]], np.float32)
# Rounded, since libraries' exponentials differ. A wider blur misplaces the edges.
_TAPS = gaussian_taps(1.2, 3, np.float64).round(4).astype(np.float32)
# The tint fades out as the image's own colours spread from the first of these to the
# second, in 255ths. So a toned print gets it too, and a video does not flicker.
_COLOUR_SPREADS = (4, 12)
# That spread is measured on about so many rows and columns.
_N_LINES = 48


def tint_by_texture(image: NDArray[Any], bands: Bands) -> NDArray[Any]:
    """Tint a checked grey or RGB image as far as it lacks colour, or else return it."""
    share = float(np.interp(_colour_spread(image, bands), _COLOUR_SPREADS, (1, 0)))
    if share == 0:
        return image
    roughness = _roughness(as_bytes(image, bands)[..., 1])
    roughness -= np.float32(roughness.mean(dtype=np.float64))

    tinted = np.array(np.broadcast_to(image, (*image.shape[:2], 3)), order="C")
    limits = (bands.ranges * np.float64(full_scale(image.dtype))).tolist()
    for band, (gain, (low, high)) in enumerate(zip(_TINT, limits, strict=True)):
        if gain:
            plane = roughness * np.float32(share * gain * (high - low) / 255)
            plane = (plane + tinted[..., band]).clip(low, high)
            tinted[..., band] = np.rint(plane) if image.dtype.kind == "u" else plane
    return tinted


def _colour_spread(image: NDArray[Any], bands: Bands) -> float:
    """Return how much red and blue vary against green, in 255ths."""
    step = max(min(image.shape[:2]) // _N_LINES, 1)
    sample = as_bytes(image[::step, ::step], bands).astype(np.float64)
    red, green, blue = np.moveaxis(sample, -1, 0)
    # Rounding hides the last bits of the sums, in which platforms differ.
    return round(float(np.sqrt((red - green).var() + (blue - green).var())), 1)


def _roughness(levels: NDArray[np.uint8]) -> Floats:
    """Average the root of the absolute Laplacian over a few pixels."""
    padded = mirror(levels, 1 + _TAPS.size // 2).astype(np.float32)
    return blur(np.sqrt(np.abs(correlate(padded, _LAPLACIAN))), _TAPS)
