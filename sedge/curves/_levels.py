"""Bring any image to 256 levels, the form that the curve detectors work on."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._checks._declared import as_raster
from sedge._checks._images import as_rgb
from sedge._checks._limits import SizeLimit
from sedge._checks._raster import Raster
from sedge._checks._types import ImageLike
from sedge._imaging._exposure import levelling_range, measure_exposure, stretch
from sedge._imaging._filters import LUMA_WEIGHTS, Floats
from sedge._imaging._preparation import InputRules, hidden_pixels
from sedge._runtime._dispatch import VectorKernels

_kernels = VectorKernels("sedge.curves._crest_kernels")

#: The kernel for level lines indexes an image and its frame of one pixel with 28 bits.
#: The limit on a side bounds the frame.
SIZE_LIMIT = SizeLimit(
    "curve detection",
    max_pixels=266_000_000,
    max_side=1_000_000,
    remedy="Cut it into tiles.",
)

_RULES = InputRules(level_exposure="auto")


class Levels(NamedTuple):
    """An image as bytes, levelled unless it had 8 bits, with its gaps filled."""

    #: Of shape (1, H, W) if the image is grey, and else (3, H, W).
    planes: NDArray[np.uint8]
    #: The missing pixels and their neighbours, whose gradients are partly made up.
    #: No curve has a point there. None if no pixel is missing.
    excluded: NDArray[np.bool_] | None = None
    #: How many levels levelling cut off between the sensor's 0 and level 0.
    below_black: float = 0

    @property
    def shape(self) -> tuple[int, ...]:
        """The height and the width."""
        return self.planes.shape[1:]


def to_levels(image: ImageLike) -> Levels:
    """Check an image as the user gave it, and convert it."""
    raster = as_raster(image)
    SIZE_LIMIT.check(raster.shape, "image")
    raster = _RULES.declare(raster)
    # Measured here and not in `prepare`, since `_count_below_black` needs it too.
    is_measured = raster.dtype != np.uint8 and raster.value_range is None
    if is_measured and raster.exposure is None:
        colours = range(3 if raster.shape[2] > 2 else 1)
        raster = raster.replace(exposure=measure_exposure(raster, colours))
    prepared = _RULES.prepare(raster)
    pixels = prepared.pixels
    if pixels.dtype != np.uint8:
        pixels = stretch(pixels, 0, 1, np.uint8)

    n_planes = 3 if pixels.shape[2] > 2 else 1
    planes = np.ascontiguousarray(np.moveaxis(as_rgb(pixels), 2, 0)[:n_planes])
    if all(np.array_equal(planes[0], plane) for plane in planes[1:]):
        planes = planes[:1]
    hidden = hidden_pixels(prepared)
    excluded = None if hidden is None else dilate(hidden, 1)
    return Levels(planes, excluded, _count_below_black(raster) if is_measured else 0)


def _count_below_black(raster: Raster) -> float:
    black, white = levelling_range(raster, keep_8_bit=True)
    # More than the scene's own range is an offset, as in kelvins, and not dark shades.
    return 255 * min(max(black / (white - black), 0), 1)


def to_opponents(planes: NDArray[np.uint8], out: Floats | None = None) -> Floats:
    """Return luma, then for colour red minus green and blue minus green."""
    if out is None:
        out = np.empty(planes.shape, np.float32)
    if len(planes) == 1:
        out[:] = planes
    else:
        red_weight, _, blue_weight = LUMA_WEIGHTS
        _kernels.to_opponents(
            planes.reshape(3, -1), red_weight, blue_weight, out.reshape(3, -1)
        )
    return out


def dilate(mask: NDArray[np.bool_], reach: int) -> NDArray[np.bool_]:
    """Mark the pixels within ``reach`` rows and columns of a marked one."""
    grown = mask.copy()
    for view in (grown, grown.T):
        for _ in range(reach):
            view[1:] |= view[:-1]
            view[:-1] |= view[1:]
    return grown
