"""Bring any image to 256 levels, the form that the curve detectors work on."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._checks._images import as_float, as_rgb, check_image
from sedge._checks._limits import SizeLimit

#: The kernel for level lines indexes an image and its frame of one pixel with 28 bits.
#: The limit on a side bounds the frame.
SIZE_LIMIT = SizeLimit("curve detection", 266_000_000, 1_000_000, "Cut it into tiles.")

# Rounding error in a float, in 8-bit levels; half precision reaches 0.063.
_SLACK = 0.07
# Stretching stops at one level for each 16-bit value.
_NARROWEST_RANGE = 255 / 257


def to_levels(image: ArrayLike) -> tuple[NDArray[np.uint8], float]:
    """Return an image as (1, H, W) or (3, H, W) bytes, and its brightest value.

    An 8-bit picture keeps its levels in any dtype. A finer one is stretched over
    all 256, so that 12-bit data in uint16 is not lost in the lowest few. The
    brightest value is measured in levels from true black.
    """
    pixels = check_image(image)
    SIZE_LIMIT.check(pixels.shape, "image")
    planes = np.moveaxis(as_rgb(pixels), 2, 0)
    planes = np.ascontiguousarray(planes if pixels.shape[2] > 2 else planes[:1])
    if all(np.array_equal(planes[0], plane) for plane in planes[1:]):
        planes = planes[:1]
    if planes.dtype == np.uint8:
        return planes, float(planes.max())
    values = as_float(planes) * np.float32(255)
    levels = np.rint(values)
    low, high = float(values.min()), float(values.max())
    if high - low > 0.5 and np.abs(values - levels).max() < _SLACK:
        return levels.astype(np.uint8), float(levels.max())
    gain = 255 / max(high - low, _NARROWEST_RANGE)
    return np.rint((values - low) * gain).astype(np.uint8), high * gain


def to_opponents(levels: NDArray[np.uint8]) -> list[NDArray[Any]]:
    """Return luma, then for colour red minus green and blue minus green."""
    if len(levels) == 1:
        return [levels[0].astype(np.float32)]
    red = np.subtract(levels[0], levels[1], dtype=np.float32)
    blue = np.subtract(levels[2], levels[1], dtype=np.float32)
    return [levels[1] + np.float32(0.299) * red + np.float32(0.114) * blue, red, blue]
