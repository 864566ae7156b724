"""What a model remembers of its training images, to tell another unit from a new scene.

A forest compares values with thresholds, so an image at another bit depth or in
millimetres gives a wrong map without any other sign.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

from sedge._checks._images import BEYOND_MEASUREMENT, check_values, full_scale
from sedge._checks._parameters import check_choice
from sedge._checks._raster import Exposure, Raster
from sedge._imaging._bands import LARGEST_SHARE
from sedge._imaging._exposure import (
    NARROW_PEAK,
    is_8_bit,
    measure_exposure,
    scene_likeness,
)
from sedge._storage._state import check_stored_array

# Bit depths in use differ by at least 4 times, and units of length by 10.
_BIT_DEPTH_RATIO = 3.5
_UNIT_RATIO = 8

_REMEDY = (
    "Convert it to the dtype and unit of the training images, or say which of its "
    "values are 0 and 1 to the model, by sedge.Raster(image, value_range=(black, "
    "white)) or --range BLACK WHITE."
)


class FittedInput(TypedDict):
    """The facts that a model keeps as ``input_``."""

    #: The training images' dtype, and what they declared. An image of that dtype
    #: inherits whatever it does not declare itself.
    dtype: str | None
    nodata: float | None
    value_range: tuple[float, float] | None
    bit_depth: int | None
    #: Whether 1 was white in training, so that a declared bit depth can be converted.
    knows_white: bool
    #: For each band, the least and greatest darkest value over the training images,
    #: then the same of the brightest. None for a model that levels its input.
    levels: NDArray[np.float32] | None


class BandLevels(NamedTuple):
    """One row of ``FittedInput["levels"]``, with integers as shares of white."""

    lowest_floor: float
    highest_floor: float
    lowest_peak: float
    highest_peak: float


def check_fitted_input(fitted: Any) -> None:
    """Refuse a stored ``input_`` that is not a `FittedInput`."""
    if not isinstance(fitted, dict) or fitted.keys() != FittedInput.__required_keys__:
        raise ValueError("input_ does not have the known entries")
    if not isinstance(fitted["dtype"], str | None):
        raise ValueError("the dtype of input_ is not a name")
    if not isinstance(fitted["nodata"], float | None):
        raise ValueError("the no-data value of input_ is not a number")
    # A raster checks the facts that images inherit.
    Raster(
        np.empty((0, 0)),
        value_range=fitted["value_range"],
        bit_depth=fitted["bit_depth"],
    )
    check_choice(fitted["knows_white"], "knows_white", (True, False))
    if fitted["levels"] is not None:
        check_stored_array(fitted["levels"], "input_ levels", np.float32, (None, 4))


def input_from_ranges(ranges: NDArray[np.float32] | None) -> FittedInput:
    """Make ``input_`` for a model of format 1, which kept its bands' ranges at most."""
    levels = None
    if ranges is not None:
        # How its images varied is unknown, so the bounds are wide.
        low, high = ranges.T
        levels = np.stack([low, low, high / 16, high * 2], axis=1)
        is_share = high <= LARGEST_SHARE
        levels[is_share, 3] = np.minimum(levels[is_share, 3], 1)
    return FittedInput(
        dtype=None,
        nodata=None,
        value_range=None,
        bit_depth=None,
        knows_white=ranges is None or bool(1 / 2 < ranges.max() <= LARGEST_SHARE),
        levels=levels,
    )


def measure_bands(raster: Raster, bands: Sequence[int], depth: int | None) -> Exposure:
    """Measure the exposure of some bands, leaving out the holes of a depth band."""
    if list(bands) == [depth]:
        return measure_exposure(Raster(raster.pixels, nodata=0), bands)
    return measure_exposure(raster, bands)


def is_narrow(raster: Raster, exposure: Exposure) -> bool:
    """Tell whether a uint16 may hold fewer bits than 16, without declaring them."""
    return (
        raster.dtype == np.uint16
        and exposure.brightest < NARROW_PEAK * full_scale(raster.dtype)
        and not is_8_bit(raster, exposure)
    )


def refuse_other_unit(
    raster: Raster, scale: float, fitted: FittedInput, depth: int | None, name: str
) -> None:
    """Refuse an image whose values, over ``scale``, are unlike those of training."""
    levels = fitted["levels"]
    if levels is None or (raster.dtype == np.uint8 and fitted["knows_white"]):
        return
    has_own_unit = levels[:, 3] > LARGEST_SHARE
    if has_own_unit.any():  # Such a model reads integers as plain numbers.
        scale = 1
    elif raster.dtype == np.uint8 and fitted["dtype"] == "uint16":
        raise ValueError(
            f"{name} is uint8, but this model was fitted on uint16 images that reach "
            f"only {levels[:, 3].max() * 65535:.0f}, so their bit depth is unknown. "
            + _REMEDY
        )
    if 1 < raster.shape[2] < len(levels):
        return  # It is about to be refused for its number of bands.
    if raster.shape[2] < len(levels):  # A grey image stands for RGB.
        has_own_unit, depth = has_own_unit[:1], None
        levels = levels.max(axis=0, keepdims=True)

    # Bands in a unit of their own are judged alone. The others share one bit depth.
    alone = [band for band in range(len(levels)) if has_own_unit[band] or band == depth]
    together = [band for band in range(len(levels)) if band not in alone]
    for bands in [together] * bool(together) + [[band] for band in alone]:
        if raster.exposure is not None and not alone:
            exposure = raster.exposure
        else:
            exposure = measure_bands(raster, bands, depth)
        if not max(-exposure.darkest, exposure.brightest) < BEYOND_MEASUREMENT:
            check_values(np.array(exposure[:2]), name)  # raises, with the remedy
        is_undeclared = scale == full_scale(np.dtype(np.uint16))
        if fitted["dtype"] == "uint8" and is_undeclared and is_narrow(raster, exposure):
            raise ValueError(
                f"{name} is uint16, in which white is 65535, but reaches only "
                f"{exposure.brightest:g}, and this model was fitted on 8-bit images. "
                "Declare its bit depth, as in sedge.Raster(image, bit_depth=12) or "
                "--range 0 4095."
            )
        trained = BandLevels(levels[bands, 0].min(), *levels[bands, 1:].max(axis=0))
        ratio = _UNIT_RATIO if bands == [depth] else _BIT_DEPTH_RATIO
        what = name if bands is together else f"Band {bands[0]} of {name}"
        if _is_scaled(exposure, scale, trained, ratio):
            raise ValueError(
                f"{what} reaches {exposure.brightest:g}, but this model was fitted on "
                f"images that reach from {trained.lowest_peak * scale:.4g} to "
                f"{trained.highest_peak * scale:.4g}, so it seems to have another bit "
                "depth or unit. " + _REMEDY
            )
        if bands != [depth]:
            low, high = trained.lowest_floor * scale, trained.highest_peak * scale
            _refuse_other_level(exposure, low, high, what)


def refuse_other_range(
    raster: Raster, fitted: FittedInput, depth: int | None, name: str
) -> None:
    """Refuse an image that the range given in training would clip nearly whole."""
    if fitted["levels"] is None or fitted["value_range"] is None:
        return
    black, white = fitted["value_range"]
    n_bands = min(raster.shape[2], len(fitted["levels"]))
    bands = [band for band in range(n_bands) if band != depth or n_bands == 1]
    exposure = raster.exposure or measure_bands(raster, bands, depth)
    levels = fitted["levels"][bands].astype(float) * (white - black) + black
    trained = BandLevels(levels[:, 0].min(), *levels[:, 1:].max(axis=0))
    # A range that cut off the training images' highlights hides how far they reached.
    if np.isclose(trained.highest_peak, white):
        trained = trained._replace(highest_peak=np.inf)
    if _is_scaled(exposure, 1, trained, _BIT_DEPTH_RATIO):
        raise ValueError(
            f"{name} reaches {exposure.brightest:g}, but this model was fitted with "
            f"the range {black:g} to {white:g}, so it seems to have another bit depth "
            "or unit. " + _REMEDY
        )
    _refuse_other_level(exposure, black, white, name)


def _refuse_other_level(exposure: Exposure, low: float, high: float, name: str) -> None:
    """Refuse a scene that shares no value with training, as on another pedestal."""
    if shows_scene(exposure) and (exposure.darkest > high or exposure.brightest < low):
        raise ValueError(
            f"{name} lies between {exposure.darkest:g} and {exposure.brightest:g}, but "
            f"this model knows only values from {low:g} to {high:g}. {_REMEDY} If only "
            "contrast matters, fit with level_exposure=True."
        )


def shows_scene(exposure: Exposure) -> bool:
    """Tell whether an image holds more than one value or noise."""
    return exposure.brightest > exposure.darkest and scene_likeness(exposure) == 1


def _is_scaled(
    exposure: Exposure, scale: float, trained: BandLevels, ratio: float
) -> bool:
    """Tell whether an image looks like the training images times a large factor."""
    floor, peak = exposure.darkest / scale, exposure.brightest / scale
    if trained.lowest_peak <= 0:  # Signed data, such as heights below the sea.
        return peak > ratio * max(trained.highest_peak, -trained.lowest_floor) > 0
    # A factor scales the background too, where a brighter or emptier scene keeps it.
    if 0 < trained.lowest_floor / 2 < floor < 2 * trained.highest_floor:
        return False
    if peak > ratio * trained.highest_peak:
        return True
    return shows_scene(exposure) and peak < trained.lowest_peak / ratio
