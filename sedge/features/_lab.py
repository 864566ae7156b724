"""CIELAB as bytes, from sRGB with its own white point, D65."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._checks._images import as_float
from sedge._checks._types import ImageLike
from sedge._imaging._filters import Floats
from sedge.features import _lab_kernels  # type: ignore[attr-defined]
from sedge.features._input import prepare_rgb

# The most saturated colours of sRGB lie beyond this range of a and b, and are clipped.
# A wider one would give the colours of photographs fewer bins.
_CHROMA_RANGE = (-73, 95)
# Steps in the table of cube roots. Near black, one is a seventh of a byte of L.
_ROOT_STEPS = 2**14
# From IEC 61966-2-1, as is the decoding of sRGB below.
_XYZ_FROM_RGB = np.array(
    [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]]
)


def lab_levels(image: ImageLike) -> NDArray[np.uint8]:
    """Convert an image to CIELAB bytes.

    Parameters
    ----------
    image : array-like of shape (H, W) or (H, W, 3), or Raster
        Grey or sRGB. It is levelled unless it has 8 bits. For the colours of
        finer data as they are, give a `Raster` its ``value_range``.

    Returns
    -------
    ndarray of shape (H, W, 3), uint8
        0 to 255 stands for L from 0 to 100, and for a and b from -73 to 95.
    """
    return np.moveaxis(lab_planes(prepare_rgb(image).pixels), 0, -1)


def lab_planes(rgb: NDArray[Any]) -> NDArray[np.uint8]:
    """Convert a checked (H, W, 3) image to (3, H, W) bytes of L, a and b."""
    if rgb.dtype != np.uint8:
        rgb = np.rint(as_float(rgb) * 255).astype(np.uint8)
    out = np.empty((3, *rgb.shape[:2]), np.uint8)
    _lab_kernels.lab_levels(np.require(rgb, None, ["C", "A"]), *_lab_tables(), out)
    return out


@cache
def _lab_tables() -> list[Floats]:
    """Tabulate the three steps of the conversion, as the kernel takes them."""
    # 1. What each byte of each band adds to X, Y and Z, in steps of the next table.
    coded = np.arange(256) / 255
    linear = np.where(coded > 0.04045, ((coded + 0.055) / 1.055) ** 2.4, coded / 12.92)
    relative_to_white = _XYZ_FROM_RGB / _XYZ_FROM_RGB.sum(axis=1, keepdims=True)
    contributions = _ROOT_STEPS * linear[:, None] * relative_to_white.T[:, None]
    contributions = np.pad(contributions, [(0, 0), (0, 0), (0, 1)])  # to fill a vector

    # 2. The CIE's cube root, which is a straight line near black.
    light = np.arange(_ROOT_STEPS + 1) / _ROOT_STEPS
    cube_root = np.where(light > 0.008856, np.cbrt(light), 7.787 * light + 16 / 116)

    # 3. The gain and the offset that give the bytes of L, a and b.
    low, high = _CHROMA_RANGE
    per_lightness, per_chroma = 255 / 100, 255 / (high - low)
    to_levels = np.array(
        [
            [116 * per_lightness, -16 * per_lightness],
            [500 * per_chroma, -low * per_chroma],
            [200 * per_chroma, -low * per_chroma],
        ]
    )
    tables = contributions, cube_root, to_levels
    return [table.astype(np.float32, order="C") for table in tables]
