"""Which values are black and white: the one thing that is measured, not declared.

A 12-bit sensor fills a sixteenth of a uint16, and a dark photograph a tenth of a uint8.
Levelling stretches the values that an image uses over the whole range. Every step here
scales with the values, so one scene gives one result at any bit depth.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sedge._checks._images import full_scale
from sedge._checks._raster import Exposure, Raster
from sedge._runtime._dispatch import VectorKernels
from sedge._runtime._windows import for_kernel

_kernels = VectorKernels("sedge._imaging._exposure_kernels")

# The sample is a grid of square blocks, so its cost does not grow with the image.
_BLOCK_SIDE = 12
_BLOCKS_PER_AXIS = 16
# Noise is read between pixels this far apart, since compression, demosaicing and
# interpolation make closer ones alike.
_NOISE_DISTANCE = 4
# For Gaussian noise, the standard deviation over the mean absolute difference.
_NOISE_PER_DIFFERENCE = np.sqrt(np.pi) / 2
# This share of the blocks may be clipped at either end, so a glint sets no range.
_CLIPPED_SHARE = 0.005
# The flattest blocks are taken to hold nothing but noise.
_FLAT_SHARE = 0.03

# The levelled range is at least this many standard deviations of the noise, which the
# shipped models then do not answer to, and this many steps of the quantisation.
_RANGE_PER_NOISE = 200
_RANGE_PER_STEP = 64
# Noise alone spans fewer than the first number of standard deviations, and photographs
# more than the second.
_BLANK_SPAN, _SCENE_SPAN = 11, 18
# Counts below this are never white, so that stray photons stay dark.
_LEAST_INTEGER_WHITE = 16


def measure_exposure(raster: Raster) -> Exposure:
    """Measure the range and the noise of an image's known pixels, in all its bands.

    ``raster.pixels`` may be any array that takes lists of indices, such as Dask's.
    """
    rows, columns = (_sampled_indices(size) for size in raster.shape[:2])
    sample = np.atleast_3d(np.asarray(_take(raster.pixels, rows, columns)))
    marked = None if raster.missing is None else _take(raster.missing, rows, columns)
    missing = Raster(sample, missing=marked, nodata=raster.nodata).find_missing()
    if sample.dtype.kind != "u":
        sample = sample.astype(np.float64 if sample.itemsize > 4 else np.float32)
    if missing is not None:
        if missing.all():
            return Exposure(0, 0, 0, 0)
        sample[missing] = np.median(sample[~missing], axis=0)

    # An end counts only where two neighbours reach it, which no hot pixel does.
    below = np.roll(sample, 1, axis=0)
    floors = _reduce_blocks(np.minimum, np.maximum(sample, below))
    peaks = _reduce_blocks(np.maximum, np.minimum(sample, below))
    n_clipped = int(_CLIPPED_SHARE * peaks.size)
    darkest = np.sort(floors, axis=None)[n_clipped]
    brightest = np.sort(peaks, axis=None)[-1 - n_clipped]

    steps = _distance(sample, below)
    step = steps.min(initial=steps.max(), where=steps > 0)
    noise = _measure_noise(sample, missing)
    return Exposure(float(darkest), float(max(darkest, brightest)), noise, float(step))


def join_exposures(pages: Sequence[Exposure]) -> Exposure:
    """Return the exposure of a file, given those of its pages."""
    steps = [page.step for page in pages if page.step > 0]
    return Exposure(
        min(page.darkest for page in pages),
        max(page.brightest for page in pages),
        float(np.median([page.noise for page in pages])),
        min(steps, default=0),
    )


def declared_range(raster: Raster) -> tuple[float, float] | None:
    """Return black and white by the bit depth or the dtype, if that has a white."""
    if raster.dtype.kind != "u" or (raster.dtype.itemsize > 2 and not raster.bit_depth):
        return None
    return 0, 2**raster.bit_depth - 1 if raster.bit_depth else full_scale(raster.dtype)


def measured_range(raster: Raster, exposure: Exposure) -> tuple[float, float]:
    """Choose black and white, so that the scene fills the range but noise does not."""
    darkest, brightest, noise, step = exposure
    span = brightest - darkest
    # The width of the range if levelling were a plain gain, with black at 0.
    gain_only = max(brightest, 0) - min(darkest, 0)
    if raster.dtype.kind != "f":
        gain_only = max(gain_only, _LEAST_INTEGER_WHITE)

    # A scene, however noisy, keeps the contrast of a plain gain. A blank is held to
    # the noise alone. In between, one rule fades into the other.
    for_blank = max(_RANGE_PER_NOISE * noise, _RANGE_PER_STEP * step)
    for_scene = min(for_blank, gain_only) if span > 0 else gain_only
    likeness = scene_likeness(exposure)
    width = max(span, for_scene**likeness * for_blank ** (1 - likeness))

    declared = declared_range(raster)
    if raster.dtype.kind == "f" and 0 <= darkest <= brightest <= 1:
        declared = 0, 1
    if declared is not None and (span == 0 or width >= declared[1] >= brightest):
        return declared  # Levelling never lowers the contrast.
    width = width or 1
    black = min(darkest, max(brightest - width, 0))
    return black, black + width


def scene_likeness(exposure: Exposure) -> float:
    """Return 0 for an image that holds noise alone, rising to 1 for a scene."""
    if exposure.noise == 0:
        return 1
    span = (exposure.brightest - exposure.darkest) / exposure.noise
    return min(max((span - _BLANK_SPAN) / (_SCENE_SPAN - _BLANK_SPAN), 0), 1)


def is_8_bit(raster: Raster, exposure: Exposure) -> bool:
    """Tell whether the values are those of a uint8, perhaps widened without loss."""
    if raster.dtype == np.uint8:
        return True
    if raster.dtype.kind != "f" and raster.dtype != np.uint16:
        return False
    values = np.array([exposure.darkest, exposure.brightest, exposure.step])
    shades = values * (255 / full_scale(raster.dtype))
    is_whole = np.abs(shades - np.rint(shades)) < 1e-3
    return bool(is_whole.all() and shades.min() >= 0 and shades.max() < 255.5)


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


def _sampled_indices(size: int) -> NDArray[np.intp]:
    """Index evenly spread blocks along an axis. A short axis is repeated."""
    n_blocks = min(-(-size // _BLOCK_SIDE), _BLOCKS_PER_AXIS)
    starts = np.arange(n_blocks) * max(size - _BLOCK_SIDE, 0) // max(n_blocks - 1, 1)
    return (starts[:, None] + np.arange(_BLOCK_SIDE)).ravel() % size


def _take(array: Any, rows: NDArray[np.intp], columns: NDArray[np.intp]) -> Any:
    return np.take(array[rows], columns, axis=1)


def _reduce_blocks(
    operation: np.ufunc, sample: NDArray[Any], first_row: int = 1, **options: Any
) -> NDArray[Any]:
    """Reduce each block over its bands, its columns and its rows from ``first_row``.

    Earlier rows are left out, since rolling paired them with another block.
    """
    n_down, n_across = (size // _BLOCK_SIDE for size in sample.shape[:2])
    strips = sample.reshape(n_down, _BLOCK_SIDE, -1)[:, first_row:]
    columns = operation.reduce(strips, axis=1, **options)
    return operation.reduce(columns.reshape(n_down, n_across, -1), axis=2)


def _distance(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    """Return absolute differences, without overflow in unsigned integers."""
    return np.maximum(first, second) - np.minimum(first, second)


def _measure_noise(sample: NDArray[Any], missing: NDArray[np.bool_] | None) -> float:
    """Estimate the noise's standard deviation from the flattest whole blocks."""
    differences = _distance(sample, np.roll(sample, _NOISE_DISTANCE, axis=0))
    totals = _reduce_blocks(np.add, differences, _NOISE_DISTANCE, dtype=np.float32)
    if missing is not None:
        is_whole = ~_reduce_blocks(np.logical_or, missing, first_row=0)
        totals = totals[is_whole] if is_whole.any() else totals
    flat = np.sort(totals, axis=None)[int(_FLAT_SHARE * totals.size)]
    n_pairs = (_BLOCK_SIDE - _NOISE_DISTANCE) * _BLOCK_SIDE * sample.shape[2]
    return float(flat / n_pairs * _NOISE_PER_DIFFERENCE)
