"""Which values are black and white: the one thing that is measured, not declared.

A 12-bit sensor fills a sixteenth of a uint16, and a dark photograph a tenth of a uint8.
Levelling stretches the values that an image uses over the whole range. Every step here
scales with the values, so one scene gives one result at any bit depth.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sedge._checks._images import full_scale, with_band_axis
from sedge._checks._raster import Exposure, Raster, match_nodata
from sedge._runtime._dispatch import VectorKernels
from sedge._runtime._windows import for_kernel

_kernels = VectorKernels("sedge._imaging._exposure_kernels")

# The sample is a grid of square blocks, so its cost does not grow with the image.
_BLOCK_SIDE = 12  # as in the kernel
_BLOCKS_PER_AXIS = 16
# For Gaussian noise, the standard deviation over the mean absolute difference.
_NOISE_PER_DIFFERENCE = math.sqrt(math.pi) / 2
# A value that this share of the pixels reach is part of the scene, whatever its shape.
_TAIL = 0.015
# That share is read from every so many values. A prime meets all bands and columns.
_PERCENTILE_STEP = 13
# The flattest blocks are taken to hold nothing but noise.
_FLAT_SHARE = 0.03

# The levelled range is at least this many standard deviations of the noise. The shipped
# models do not answer to a blank at the first, and nine photographs in ten span the
# second as they are.
_RANGE_PER_NOISE_IN_BLANK, _RANGE_PER_NOISE_IN_SCENE = 200, 30
# It is also at least this many steps of the quantisation, which would show as contours.
_RANGE_PER_STEP = 64
# In standard deviations of the noise. Noise alone, even if blurred, stays below the
# first number, and photographs and micrographs reach the second.
_SPAN_OF_BLANK_AND_SCENE = (10, 18)
_STRUCTURE_OF_BLANK_AND_SCENE = (0.7, 1)
# Counts below this are never white, so that stray photons stay dark.
_LEAST_INTEGER_WHITE = 16
_TOP_OF_UINT16 = 65535
# A scene that spans less than this share of its peak stands on a pedestal. With black
# at 0 it would lose most of its edges.
_MAX_SPAN_ON_PEDESTAL = 1 / 3
#: Data of 14 bits or fewer stays below this share of a uint16.
NARROW_PEAK = 1 / 4


def measure_exposure(raster: Raster, bands: Sequence[int] | None = None) -> Exposure:
    """Measure the range and the noise of the known pixels, in some or all bands.

    ``raster.pixels`` may be a Dask array.
    """
    exposure = _measure_sample(raster, bands)
    if exposure.brightest == exposure.darkest:
        # The sample may have passed between a few objects, or beside a narrow swath.
        content = _crop_to_content(raster, bands, exposure.darkest)
        if content is not None:
            return _measure_sample(content, bands)
    return exposure


def _crop_to_content(
    raster: Raster, bands: Sequence[int] | None, background: float
) -> Raster | None:
    """Keep the rows and columns near known pixels that are not the background."""
    from scipy.ndimage import maximum_filter1d

    pixels = with_band_axis(raster.pixels)
    values = pixels if bands is None else pixels[..., list(bands)]
    is_shown = values != background
    if values.dtype.kind == "f":
        is_shown &= ~np.isnan(values)
    if raster.nodata is not None:
        is_shown &= ~match_nodata(values, raster.nodata)
    if not is_shown.any():
        return None
    is_shown = is_shown.any(axis=2)
    if raster.missing is not None:
        is_shown &= raster.missing == 0
    rows, columns = (
        np.flatnonzero(maximum_filter1d(np.asarray(is_shown.any(axis)), _BLOCK_SIDE))
        for axis in (1, 0)
    )
    if not rows.size:
        return None
    missing = None if raster.missing is None else raster.missing[rows][:, columns]
    return Raster(pixels[rows][:, columns], missing=missing, nodata=raster.nodata)


def _measure_sample(raster: Raster, bands: Sequence[int] | None) -> Exposure:
    sample = with_band_axis(_sample_blocks(raster.pixels))
    if bands is not None:
        sample = sample[..., bands]
    marked = None if raster.missing is None else _sample_blocks(raster.missing)
    missing = None
    if marked is not None or raster.nodata is not None or sample.dtype.kind == "f":
        missing = Raster(sample, missing=marked, nodata=raster.nodata).find_missing()
    if sample.dtype.kind != "u":
        sample = sample.astype(np.float64 if sample.itemsize > 4 else np.float32)
    if missing is not None:
        if missing.all():
            return Exposure(0.0, 0.0, 0.0, 0.0, 0.0)
        sample[missing] = np.median(sample[~missing], axis=0)
    may_be_stuck = sample.dtype == np.uint16
    if sample.dtype != np.uint8:
        sample = sample.astype(np.promote_types(sample.dtype, np.float32), copy=False)
    sample = np.ascontiguousarray(sample)

    # Infinity and values near it are refused when they are converted.
    darkest, brightest = _robust_ends(sample, may_be_stuck)
    differences = np.empty([size // _BLOCK_SIDE for size in sample.shape[:2]])
    step, structure = _kernels.measure_blocks(
        sample.reshape(len(sample), -1), darkest, brightest, differences
    )
    noise = _noise_of_flattest(differences, missing)
    return Exposure(float(darkest), float(brightest), noise, float(step), structure)


def join_exposures(pages: Sequence[Exposure]) -> Exposure:
    """Return the exposure of a file, given those of its pages."""
    # A page of one value, such as a dropped frame, says nothing of the others.
    pages = [page for page in pages if page.brightest > page.darkest] or pages
    steps = [page.step for page in pages if page.step > 0]
    return Exposure(
        min(page.darkest for page in pages),
        max(page.brightest for page in pages),
        float(np.median([page.noise for page in pages])),
        min(steps, default=0),
        max(page.structure for page in pages),
    )


def declared_range(raster: Raster) -> tuple[float, float] | None:
    """Return black and white by the bit depth or the dtype, if that has a white."""
    if raster.dtype.kind != "u" or (raster.dtype.itemsize > 2 and not raster.bit_depth):
        return None
    return 0, 2**raster.bit_depth - 1 if raster.bit_depth else full_scale(raster.dtype)


def measured_range(raster: Raster, exposure: Exposure) -> tuple[float, float]:
    """Choose black and white, so that the scene fills the range but noise does not."""
    darkest, brightest, noise, step, _ = exposure
    span = brightest - darkest
    # The width of the range if levelling were a plain gain, with black at 0.
    gain_only = max(brightest, 0) - min(darkest, 0)
    if raster.dtype.kind != "f":
        gain_only = max(gain_only, _LEAST_INTEGER_WHITE)

    # A scene, however noisy, keeps the contrast of a plain gain. A blank is held to
    # the noise alone. In between, one rule fades into the other.
    for_blank = max(_RANGE_PER_NOISE_IN_BLANK * noise, _RANGE_PER_STEP * step)
    for_scene = max(_RANGE_PER_NOISE_IN_SCENE * noise, _RANGE_PER_STEP * step)
    for_scene = min(for_scene, gain_only) if span > 0 else gain_only
    likeness = scene_likeness(exposure)
    width = max(span, for_scene**likeness * for_blank ** (1 - likeness))

    declared = declared_range(raster)
    if raster.dtype.kind == "f" and 0 <= darkest <= brightest <= 1:
        declared = 0, 1
    if declared is not None and (span == 0 or width >= declared[1] >= brightest):
        return declared  # Levelling never lowers the contrast.
    width = width or 1
    if darkest < 0:  # Signed values have no black of their own, so they are centred.
        black = darkest - (width - span) / 2
    else:
        black = min(darkest, max(brightest - width, 0))
    return black, black + width


def scene_likeness(exposure: Exposure) -> float:
    """Return 0 for an image that holds noise alone, rising to 1 for a scene."""
    if exposure.noise == 0:
        return 1
    # Sparse objects show in the span, and a dense texture in the structure.
    span = (exposure.brightest - exposure.darkest) / exposure.noise
    structure = exposure.structure / exposure.noise
    likeness = max(
        _share_of_way(span, *_SPAN_OF_BLANK_AND_SCENE),
        _share_of_way(structure, *_STRUCTURE_OF_BLANK_AND_SCENE),
    )
    return min(max(likeness, 0), 1)


def _share_of_way(value: float, start: float, stop: float) -> float:
    return (value - start) / (stop - start)


def has_zeros_below_pedestal(raster: Raster, exposure: Exposure) -> bool:
    """Tell whether areas of exactly 0 lie far below a scene, as a margin does."""
    if exposure.darkest != 0 or is_8_bit(raster, exposure):
        return False
    rest = _measure_sample(raster.replace(nodata=0), None)
    is_high = rest.brightest - rest.darkest < _MAX_SPAN_ON_PEDESTAL * rest.brightest
    # Flat or merely noisy shapes on 0 have no edge but their outline.
    return is_high and rest.noise > 0 and scene_likeness(rest) == 1


def is_8_bit(raster: Raster, exposure: Exposure) -> bool:
    """Tell whether the values are those of a uint8, perhaps widened without loss."""
    if raster.dtype == np.uint8:
        return True
    if raster.dtype.kind != "f" and raster.dtype != np.uint16:
        return False
    values = np.array([exposure.darkest, exposure.brightest, exposure.step])
    if not np.isfinite(values).all():
        return False
    shades = values * (255 / full_scale(raster.dtype))
    # Half precision moves a byte by up to 0.063, and so a step by twice that.
    is_half = raster.dtype == np.float16 and shades[2] > 0.5
    is_whole = np.abs(shades - np.rint(shades)) < (0.13 if is_half else 1e-3)
    # A span of a tiny unit is whole only in that it rounds to nothing.
    is_resolved = not 0 < shades[1] - shades[0] < 0.5
    is_in_range = shades.min() >= 0 and shades.max() < 255.5
    return bool(is_whole.all() and is_resolved and is_in_range)


def stretch(
    pixels: NDArray[Any], black: float, white: float, dtype: DTypeLike = np.float32
) -> NDArray[Any]:
    """Map a range of values to float32 in [0, 1] or to uint8, clipping what is beyond.

    NaN becomes black.
    """
    if pixels.dtype not in (np.uint8, np.uint16, np.float32):
        # In the wide type first, where a small range on a large offset is still exact.
        pixels = np.subtract(pixels, black, dtype=np.float64).astype(np.float32)
        black, white = 0, white - black
    out = np.empty(pixels.shape, dtype)
    values = for_kernel(pixels).reshape(-1)
    _kernels.stretch(values, black, 1 / (white - black), out.reshape(-1))
    return out


def level(
    raster: Raster, dtype: DTypeLike = np.float32, *, keep_8_bit: bool = False
) -> NDArray[Any]:
    """Stretch an image over its `Raster.value_range`, or else over a measured one."""
    return stretch(raster.pixels, *levelling_range(raster, keep_8_bit), dtype)


def levelling_range(raster: Raster, keep_8_bit: bool = False) -> tuple[float, float]:
    """Return the values that levelling takes for black and white."""
    if raster.value_range is not None:
        return raster.value_range
    if keep_8_bit and raster.dtype == np.uint8:
        return 0, 255
    exposure = raster.exposure or measure_exposure(raster)
    if keep_8_bit and is_8_bit(raster, exposure):
        return 0, full_scale(raster.dtype)
    return measured_range(raster, exposure)


def _sample_blocks(array: Any) -> NDArray[Any]:
    """Join evenly spread blocks into one small image. A tiny image is repeated."""
    height, width, *bands = array.shape
    is_plain = isinstance(array, np.ndarray) and array.flags.c_contiguous
    if not is_plain or min(height, width) < _BLOCK_SIDE:
        rows = np.concatenate([array[span] for span in _block_spans(height)])
        blocks = [rows[:, span] for span in _block_spans(width)]
        return np.asarray(np.concatenate(blocks, axis=1))
    tops, lefts = _block_starts(height), _block_starts(width)
    shape = _BLOCK_SIDE * len(tops), _BLOCK_SIDE * len(lefts), *bands
    sample = np.empty(shape, array.dtype)
    _kernels.copy_blocks(_rows_of_bytes(array), tops, lefts, _rows_of_bytes(sample))
    return sample


def _rows_of_bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    return np.asarray(array).reshape(len(array), -1).view(np.uint8)


def _block_spans(size: int) -> list[slice]:
    if size < _BLOCK_SIDE:
        n_whole, rest = divmod(_BLOCK_SIDE, size)
        return [slice(0, size)] * n_whole + [slice(0, rest)] * (rest > 0)
    return [slice(start, start + _BLOCK_SIDE) for start in _block_starts(size).tolist()]


@lru_cache(maxsize=16)
def _block_starts(size: int) -> NDArray[np.int32]:
    n_blocks = min(math.ceil(size / _BLOCK_SIDE), _BLOCKS_PER_AXIS)
    starts = np.arange(n_blocks) * (size - _BLOCK_SIDE) // max(n_blocks - 1, 1)
    return starts.astype(np.int32)


def _robust_ends(sample: NDArray[Any], may_be_stuck: bool) -> tuple[float, float]:
    """Return the extremes that many pixels reach, or else a small solid object does.

    Hot pixels, their clusters and faulty columns are neither. Nor is a patch at the top
    of a uint16 whose other values have fewer bits, as a stuck area or a scale bar is.
    """
    values = sample.ravel()[::_PERCENTILE_STEP].copy()
    # Bytes are quickest by the stable sort, a radix sort, and floats by the default.
    values.sort(kind="stable" if sample.dtype == np.uint8 else None)
    n_beyond = int(_TAIL * len(values))
    top = 255 if sample.dtype == np.uint8 else math.inf
    darkest, brightest = _kernels.solid_ends(sample, top)
    if may_be_stuck and brightest == _TOP_OF_UINT16:
        _, below = _kernels.solid_ends(sample, _TOP_OF_UINT16 - 1)
        brightest = below if below < NARROW_PEAK * _TOP_OF_UINT16 else brightest
    darkest = min(darkest, values.item(n_beyond))
    brightest = max(brightest, values.item(-1 - n_beyond))
    if darkest >= brightest:  # A clean drawing may hold nothing but a few thin lines.
        return sample.min().item(), sample.max().item()
    return darkest, brightest


def _noise_of_flattest(
    differences: NDArray[np.float64], missing: NDArray[np.bool_] | None
) -> float:
    """Estimate the noise's standard deviation from the flattest whole blocks."""
    if missing is not None:
        blocks = missing.reshape(len(differences), _BLOCK_SIDE, -1, _BLOCK_SIDE)
        is_whole = ~blocks.any(axis=(1, 3))
        differences = differences[is_whole] if is_whole.any() else differences
    ordered = differences.flatten()
    ordered.sort()
    return float(ordered.item(int(_FLAT_SHARE * ordered.size)) * _NOISE_PER_DIFFERENCE)
