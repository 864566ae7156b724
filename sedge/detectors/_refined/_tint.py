"""Tint a photograph by its texture, for a first stage and the cues alike."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._checks._images import full_scale
from sedge._imaging._bands import Bands
from sedge._imaging._tint import add_tint, measure_roughness
from sedge.detectors._refined._appearance import as_bytes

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
    roughness = measure_roughness(as_bytes(image, bands)[..., 1])
    roughness -= np.float32(roughness.mean(dtype=np.float64))
    limits = (bands.ranges * np.float64(full_scale(image.dtype))).tolist()
    return add_tint(image, roughness, share, limits)


def _colour_spread(image: NDArray[Any], bands: Bands) -> float:
    """Return how much red and blue vary against green, in 255ths."""
    step = max(min(image.shape[:2]) // _N_LINES, 1)
    sample = as_bytes(image[::step, ::step], bands).astype(np.float64)
    red, green, blue = np.moveaxis(sample, -1, 0)
    # Rounding hides the last bits of the sums, in which platforms differ.
    return round(float(np.sqrt((red - green).var() + (blue - green).var())), 1)
