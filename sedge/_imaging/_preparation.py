"""From an image as a user holds it to the pixels that a method may read.

Every detector takes these steps: gather what the image declares, bring its values to
the range that the model knows, and fill its missing pixels so that they make no edges.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sedge._checks._declared import as_raster
from sedge._checks._images import (
    BEYOND_MEASUREMENT,
    as_rgb,
    check_values,
    full_scale,
    has_opaque_alpha,
    refuse_8_bits_in_16,
)
from sedge._checks._parameters import check_choice
from sedge._checks._raster import Exposure, Raster
from sedge._checks._transparency import last_band_as_alpha
from sedge._checks._types import ImageLike
from sedge._imaging._bands import sample_pixels
from sedge._imaging._deferred import convert_lazily
from sedge._imaging._denoising import Denoising, choose_denoising
from sedge._imaging._exposure import (
    declared_range,
    has_zeros_below_pedestal,
    levelling_range,
    measure_exposure,
    stretch,
)
from sedge._imaging._fitted_input import (
    FittedInput,
    refuse_other_range,
    refuse_other_unit,
)
from sedge._imaging._holes import fill_missing, find_holes

#: Always, never, or for anything but 8-bit images.
LevelExposure: TypeAlias = bool | Literal["auto"]
#: Converts (H, W, C) pixels. It treats each alone, so it serves for a chunk too.
Conversion: TypeAlias = Callable[[NDArray[Any]], NDArray[Any]]

# What elevation models and GDAL commonly write where nothing was measured.
_USUAL_NODATA = (-9999, -32767, -32768, -99999, -999999)
# Depth is mostly measured, and its nearest values lie well clear of 0. A signal such
# as infrared falls to 0 gradually.
_MOST_HOLES = 1 / 3
_NEAREST_OVER_FARTHEST = 0.02
# A float, so that it compares with any dtype.
_TOP_COUNT = np.float32(np.iinfo(np.uint16).max)
# Edges fade over this many pixels towards missing ones.
FADE_REACH = 3
# How far beyond a silhouette its ridge reaches, in pixels.
_SILHOUETTE_REACH = 2


class ChunkSteps(NamedTuple):
    """How to work on an image in chunks, where an array's ways would read it whole."""

    #: Takes a function that treats each pixel alone, the image, and more arguments.
    apply: Callable[..., Any]
    find_missing: Callable[[Raster], Any]


@dataclass(frozen=True)
class InputRules:
    """How one model reads images.

    Attributes
    ----------
    level_exposure : bool or "auto"
        Whether to measure black and white. "auto" does so for all but 8-bit images.
    n_bands : int or None
        The bands that the model was fitted on, or None if it takes grey and RGB.
    depth : int or None
        The band in which 0 and NaN are holes in the depth, not missing pixels.
    fitted : FittedInput or None
        What the model remembers of its training images.
    is_depth_open : bool
        Whether nobody has said if the model's fourth band is depth.
    denoise : bool
        Whether to smooth a photograph that is noisy or heavily compressed.
    """

    level_exposure: LevelExposure = False
    n_bands: int | None = None
    depth: int | None = None
    fitted: FittedInput | None = None
    is_depth_open: bool = False
    denoise: bool = False

    def prepare(
        self, image: ImageLike, name: str = "image", *, lazily: bool = False
    ) -> Raster:
        """Return an image with converted (H, W, C) pixels, filled where ``missing``.

        With ``lazily``, the pixels of a large image are converted as they are sliced.
        """
        raster, conversion = self.judge(as_raster(image, name), name)
        missing = raster.missing
        if lazily and missing is None and self.depth is None:
            pixels = convert_lazily(raster.pixels, conversion)
        else:
            pixels = conversion(raster.pixels)
        if missing is not None and not raster.is_cut_out:
            pixels = fill_missing(pixels, missing, self.depth)
        if denoising := self.choose_denoising(pixels, missing):
            pixels = denoising.apply(pixels)
        return Raster(pixels, missing=missing, is_cut_out=raster.is_cut_out)

    def choose_denoising(self, pixels: Any, missing: Any) -> Denoising | None:
        """Return how to smooth converted and filled pixels, if at all."""
        if not check_choice(self.denoise, "denoise", (True, False)):
            return None
        self._refuse_other_bands("denoise")
        return choose_denoising(pixels, missing)

    def _refuse_other_bands(self, parameter: str) -> None:
        if self.n_bands not in (None, 1, 3) or self.depth is not None:
            raise ValueError(
                f"{parameter} is for grey and RGB images, but this model has depth or "
                "other bands. Set it to False."
            )

    def judge(
        self, raster: Raster, name: str, chunks: ChunkSteps | None = None
    ) -> tuple[Raster, Conversion]:
        """Look at a whole image: mark what it misses, and choose its conversion."""
        raster = self.declare(raster, chunks)
        if self.is_depth_open:
            refuse_undeclared_depth(raster, name)
        missing = (chunks or self).find_missing(raster)
        if missing is not raster.missing or raster.nodata is not None:
            raster = raster.replace(missing=missing, nodata=None)
        return raster, self.choose_conversion(raster, name)

    def with_missing(self, image: ImageLike, name: str = "image") -> Raster:
        """Return an image unconverted, with all that the model misses marked."""
        raster = self.declare(as_raster(image, name))
        return raster.replace(missing=self.find_missing(raster))

    def declare(self, raster: Raster, chunks: ChunkSteps | None = None) -> Raster:
        """Complete an image's facts by the model's: its bands, bits and no-data."""
        if raster.shape[2] != self.n_bands and isinstance(raster.pixels, np.ndarray):
            raster = as_raster(last_band_as_alpha(raster))
        if self.fitted and self.fitted["dtype"] == "uint16" and not self.level_exposure:
            raster = self._counts_as_uint16(raster, chunks)
        if self.fitted is None or not self._inherits(raster):
            return raster
        return raster.replace(
            nodata=self.fitted["nodata"] if raster.nodata is None else raster.nodata,
            bit_depth=raster.bit_depth or self.fitted["bit_depth"],
        )

    def _counts_as_uint16(self, raster: Raster, chunks: ChunkSteps | None) -> Raster:
        """Undo a cast of uint16 to floats or signed integers, if no value changes."""
        pixels = raster.pixels
        if pixels.dtype.kind not in "fi":
            return raster
        apply = chunks.apply if chunks else operator.call
        missing = (chunks or self).find_missing(raster)
        is_known = ~np.isnan(pixels)
        if missing is not None:
            is_known &= ~missing[..., None]
        # Zeros and ones are shares of white.
        if not np.any(is_known & (pixels > 1)):
            return raster
        is_count = (pixels >= 0) & (pixels <= _TOP_COUNT) & (pixels == np.floor(pixels))
        if np.any(is_known & ~is_count):
            return raster
        return raster.replace(pixels=apply(_as_uint16, pixels), missing=missing)

    def _inherits(self, raster: Raster) -> bool:
        """Tell whether a value means in this dtype what it meant in training."""
        trained = self.fitted and self.fitted["dtype"]
        if not trained:
            return False
        # Floats and signed integers of any width are plain numbers.
        is_plain = trained.startswith(("float", "int")) and raster.dtype.kind in "fi"
        return is_plain or trained == raster.dtype.name

    def find_missing(self, raster: Raster) -> NDArray[np.bool_] | None:
        """Mark the pixels without a measurement. A hole in the depth alone is not."""
        if self.depth is None or not 0 <= self.depth < raster.shape[2] > 1:
            return raster.find_missing()
        others = raster.pixels[..., : self.depth]
        if self.depth < raster.shape[2] - 1:
            others = np.delete(raster.pixels, self.depth, axis=2)
        return raster.replace(pixels=others, bands=None).find_missing()

    def choose_conversion(self, raster: Raster, name: str) -> Conversion:
        """Judge a whole image, and return what brings its values to the model's."""
        check_choice(self.level_exposure, "level_exposure", (True, False, "auto"))
        fitted = self.fitted
        if fitted and raster.value_range is None and self._inherits(raster):
            refuse_other_range(raster, fitted, self.depth, name)
            raster = raster.replace(value_range=fitted["value_range"])
        if self.level_exposure:
            return self._choose_levelling(raster, name)
        if raster.value_range is not None:
            return self._rescaling(*raster.value_range)

        # A bit depth is of use only if the model knows which value was white.
        white = full_scale(raster.dtype) if raster.dtype.kind == "u" else 1
        declared = declared_range(raster)
        conversion: Conversion = np.asarray
        knows_white = self.fitted is None or self.fitted["knows_white"]
        if knows_white and declared is not None and declared[1] != white:
            white, conversion = declared[1], self._rescaling(*declared)
        elif self.n_bands is None and raster.bit_depth is None:
            refuse_8_bits_in_16(raster.pixels, name)
        if self.fitted is not None:
            refuse_other_unit(raster, white, self.fitted, self.depth, name)
        return conversion

    def _choose_levelling(self, raster: Raster, name: str) -> Conversion:
        self._refuse_other_bands("level_exposure")
        keep_8_bit = self.level_exposure == "auto"
        is_settled = raster.value_range or (keep_8_bit and raster.dtype == np.uint8)
        if raster.exposure is None and not is_settled:
            # A second or fourth band is an opaque alpha, or else will be refused.
            shades = range(raster.shape[2] - 1) if raster.shape[2] in (2, 4) else None
            raster = raster.replace(exposure=measure_exposure(raster, shades))
        if raster.exposure is not None and not is_settled:
            _refuse_undeclared_nodata(raster, raster.exposure, name)
        black, white = levelling_range(raster, keep_8_bit)

        is_unchanged = (black, white) == (0, 255) and raster.dtype == np.uint8
        if is_unchanged:
            return np.asarray
        # Photograph models were fitted on bytes. The others get every shade.
        dtype = np.float32 if keep_8_bit else np.uint8
        return partial(_level, black=black, white=white, dtype=dtype, name=name)

    def _rescaling(self, black: float, white: float) -> Conversion:
        levels = None if self.fitted is None else self.fitted["levels"]
        # A model of measurements in their own unit takes values beyond [0, 1].
        clip = levels is None or levels.max() <= 1
        return partial(_rescale, black=black, white=white, clip=clip, rules=self)


def hidden_pixels(prepared: Raster) -> NDArray[np.bool_] | None:
    """Mark where a prepared image may show no edge. A silhouette keeps its ridge."""
    if prepared.missing is None or not prepared.is_cut_out:
        return prepared.missing
    from scipy.ndimage import minimum_filter

    return minimum_filter(prepared.missing, 2 * _SILHOUETTE_REACH + 1)


def known_weights(missing: NDArray[np.bool_]) -> NDArray[np.float32]:
    """Weigh each pixel by how much of its surroundings was measured, not filled in.

    Edges then fade out towards a gap, as they do towards the image's border, while a
    lone missing pixel hardly dims its neighbours.
    """
    from scipy.ndimage import correlate1d

    side = 2 * FADE_REACH + 1
    counts = missing.view(np.uint8)
    for axis in range(2):
        counts = correlate1d(counts, np.ones(side), axis, mode="nearest")
    weights = 1 - counts * np.float32(2 / side**2)
    return np.where(missing, np.float32(0), weights.clip(0))


def refuse_undeclared_depth(raster: Raster, name: str) -> None:
    """Refuse a fourth band that looks like depth with holes, if it has no role."""
    is_declared = raster.bands is not None and raster.bands[-1] != "alpha-or-data"
    if raster.shape[2] != 4 or is_declared:
        return
    if raster.missing is not None or raster.nodata is not None:
        return  # Its gaps are explained.
    sample = sample_pixels(raster.pixels)
    values = sample[~find_holes(sample[:, :3]).all(axis=1), 3]  # Not a blank margin.
    holes = find_holes(values)
    if not 0 < holes.sum() < _MOST_HOLES * len(holes):
        return
    measured = values[~holes]
    nearest, farthest = measured.min(), np.quantile(measured, 0.99)
    # A dim signal in whole numbers reaches 0 from the next step up.
    step = np.diff(np.unique(measured)).min(initial=nearest / 2)
    if nearest > max(_NEAREST_OVER_FARTHEST * farthest, 1.5 * step):
        raise ValueError(
            f"The fourth band of {name} looks like depth, whose zeros and NaNs are "
            "holes. If it is, fit with depth_channel=3, and they will be filled. If it "
            "is another measurement, pass depth_channel=None."
        )


def _as_uint16(pixels: NDArray[Any]) -> NDArray[np.uint16]:
    """Cast counts, and make 0 of what marks a gap or a hole in the depth."""
    return np.where((pixels >= 0) & (pixels <= _TOP_COUNT), pixels, 0).astype(np.uint16)


def _refuse_undeclared_nodata(raster: Raster, exposure: Exposure, name: str) -> None:
    darkest = exposure.darkest
    if has_zeros_below_pedestal(raster, exposure):
        raise ValueError(
            f"{name} has areas of 0 far below all its other values, beside which the "
            "scene would lose its contrast. If they are a margin or gaps, pass "
            "sedge.Raster(image, nodata=0) or --nodata 0. If not, give its "
            "value_range or --range."
        )
    if darkest in _USUAL_NODATA or not darkest > -BEYOND_MEASUREMENT:
        raise ValueError(
            f"{name} has areas of {darkest:g}, which usually marks pixels without a "
            f"measurement. If so, pass sedge.Raster(image, nodata={darkest:g}) or "
            f"--nodata={darkest:g}. If not, give its value_range or --range."
        )


def _level(
    pixels: NDArray[Any], black: float, white: float, dtype: DTypeLike, name: str
) -> NDArray[Any]:
    if pixels.shape[2] not in (1, 3):
        n_shades = pixels.shape[2] - 1
        pixels = as_rgb(pixels, name)[..., :n_shades]
    if pixels.dtype.kind == "f" and np.isinf(pixels).any():
        check_values(pixels, name)  # raises, with the remedy
    return stretch(pixels, black, white, dtype)


def _rescale(
    pixels: NDArray[Any], black: float, white: float, clip: bool, rules: InputRules
) -> NDArray[np.float32]:
    """Make ``black`` 0 and ``white`` 1 in every band but a depth beside others."""
    if pixels.shape[2] != rules.n_bands and has_opaque_alpha(pixels):
        pixels = pixels[..., :-1]
    if clip:
        scaled = stretch(pixels, black, white)
    else:
        scaled = ((pixels - np.float64(black)) / (white - black)).astype(np.float32)
    if rules.depth is not None and rules.depth < pixels.shape[2]:
        depth = pixels[..., rules.depth]
        if pixels.shape[2] > 1:
            scale = full_scale(pixels.dtype) if pixels.dtype.kind == "u" else 1
            scaled[..., rules.depth] = depth / scale
        scaled[depth == 0, rules.depth] = 0  # Holes stay holes.
    return scaled
