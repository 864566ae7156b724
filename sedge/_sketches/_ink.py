"""Tell a drawing's ink from its paper, whatever their colours and units."""

from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyvander
from numpy.typing import NDArray

from sedge._checks._declared import as_raster
from sedge._checks._images import check_values
from sedge._checks._limits import SizeLimit
from sedge._checks._raster import Raster
from sedge._checks._transparency import apply_alpha, is_drawn_in_alpha
from sedge._checks._types import ImageLike
from sedge._imaging._filters import Floats

# An A3 page at 600 dots per inch has 70 million pixels.
_SIZE_LIMIT = SizeLimit("SketchFeatures", 2**27)
# The paper is judged on a lattice of at most this many pixels a side.
_LATTICE_SIDE = 64
# The border is this share of each side: wider than a stroke that a tight crop leaves
# along the rim, and narrow enough to miss most of a filled shape.
_BORDER = 0.1
# The standard deviation of Gaussian noise, over its median absolute deviation.
_SIGMA_PER_MAD = 1.4826
# Paper lies within this many standard deviations of its fitted shade.
_NOISE_SIGMAS = 4
# Each round fits the shading to the pixels that the last one took for paper.
_N_SHADING_ROUNDS = 3
# The limits of what is taken off as noise, as shares of the strongest ink. The first
# clears JPEG's ripples from flat paper; the second spares the edges of a busy map.
_MIN_NOISE_FLOOR, _MAX_NOISE_FLOOR = 0.05, 0.3


def find_ink(image: ImageLike, name: str) -> Floats:
    """Return each pixel's contrast with the paper: 0 on paper, and less than 1."""
    raster = _visible_raster(image, name)
    pixels = raster.pixels
    missing = None if raster.is_cut_out else raster.find_missing()
    check_values(
        pixels if missing is None else pixels[~missing], name, unit_range=False
    )
    if missing is not None:
        if missing.mean() > 0.5:  # the paper itself is masked, or is the no-data value
            return (~missing).astype(np.float32)
        pixels = np.where(missing[..., None], np.median(pixels[~missing], 0), pixels)
    if raster.value_range is not None:
        pixels = pixels.astype(np.float64).clip(*raster.value_range)

    # The band that differs most counts, so that yellow ink shows as well as black.
    ink, noise = _contrast(pixels[..., 0])
    for band in range(1, pixels.shape[2]):
        if np.array_equal(pixels[..., band], pixels[..., 0]):  # grey, saved as RGB
            continue
        contrast, band_noise = _contrast(pixels[..., band])
        np.maximum(ink, contrast, out=ink)
        noise = max(noise, band_noise)
    if missing is not None:
        ink[missing] = 0

    strongest = float(ink.max())
    if strongest > 0:
        floor = _NOISE_SIGMAS * noise / strongest
        ink /= strongest
        ink -= min(max(floor, _MIN_NOISE_FLOOR), _MAX_NOISE_FLOOR)
        np.maximum(ink, 0, out=ink)
    return ink.astype(np.float32, copy=False)


def _visible_raster(image: ImageLike, name: str) -> Raster:
    """Check a drawing's shape, and lay it on a backdrop if it has an alpha band."""
    is_points = isinstance(image, np.ndarray) and image.shape[1:] == (2,)
    if is_points or isinstance(image, list | tuple):
        raise ValueError(
            f"{name} may hold points rather than pixels. Pass strokes as "
            "sedge.curves.Curves(strokes, image_shape), and pixels as an array."
        )
    raster = as_raster(image, name)
    _SIZE_LIMIT.check(raster.shape, name)
    pixels, n_bands = raster.pixels, raster.shape[2]
    if n_bands > 4:
        raise ValueError(
            f"{name} has shape {raster.shape}, but a drawing is grey or RGB, with or "
            "without alpha. If its bands come first, use np.moveaxis(image, 0, -1)."
        )
    # NumPy is several times as fast on bands that each lie together in memory.
    pixels = np.ascontiguousarray(pixels.transpose(2, 0, 1)).transpose(1, 2, 0)
    raster = raster.replace(pixels=pixels)
    if raster.bands is None:
        has_alpha = n_bands in (2, 4)
    else:
        has_alpha = n_bands > 1 and raster.bands[-1] == "alpha-or-data"
    if not has_alpha:
        return raster
    if pixels.dtype not in (np.uint8, np.uint16):  # which alone say what opaque is
        check_values(pixels, name, unit_range=False)
        pixels = pixels / (pixels.max() or 1)
        raster = raster.replace(value_range=None, nodata=None)
    colours, alpha = pixels[..., :-1], pixels[..., -1]
    if is_drawn_in_alpha(colours):
        return Raster(alpha[..., None], missing=raster.missing)
    return apply_alpha(raster.replace(pixels=colours, bands=None), alpha)


def _contrast(band: NDArray[Any]) -> tuple[NDArray[Any], float]:
    """Return how far each pixel of a band is from the paper, and the paper's noise."""
    dtype = np.result_type(band.dtype, np.float32)
    rows, columns = (
        np.linspace(0, size - 1, min(size, _LATTICE_SIDE)).astype(np.intp)
        for size in band.shape
    )
    samples = band[np.ix_(rows, columns)].astype(np.float64)
    is_border = np.ones(samples.shape, bool)
    top, left = (max(1, round(_BORDER * size)) for size in samples.shape)
    is_border[top:-top, left:-left] = False

    shade = np.median(samples[is_border])
    contrast = np.subtract(band, shade, dtype=dtype)
    samples -= shade
    noise = _SIGMA_PER_MAD * float(np.median(np.abs(samples[is_border])))
    if noise > 0:  # real paper, on which the light is seldom even
        down, across = (polyvander(np.linspace(-1, 1, size), 2) for size in band.shape)
        shading, noise = _fit_shading(samples, down[rows], across[columns], noise)
        contrast -= (down @ shading).astype(dtype) @ across.T.astype(dtype)
    return np.abs(contrast, out=contrast), noise


def _fit_shading(
    samples: NDArray[Any], down: NDArray[Any], across: NDArray[Any], noise: float
) -> tuple[NDArray[Any], float]:
    """Fit ``down @ shading @ across.T`` to the paper, and return its noise too."""
    terms, values = np.kron(down, across), samples.ravel()
    errors = np.abs(values)
    for _ in range(_N_SHADING_ROUNDS):
        is_paper = errors <= _NOISE_SIGMAS * noise
        shading = np.linalg.lstsq(terms[is_paper], values[is_paper], rcond=None)[0]
        errors = np.abs(values - terms @ shading)
        noise = _SIGMA_PER_MAD * float(np.median(errors[is_paper]))
    return shading.reshape(down.shape[1], across.shape[1]), noise
