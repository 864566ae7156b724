"""Smooth a photograph as much as its noise or its compression calls for.

Both faults make false edges mostly in the colour, which holds little fine detail of its
own. So the colour is blurred more than the lightness. JPEG also rounds the colour of
whole areas to a few shades. A wide blur evens those out, but may move a pixel only as
far as the rounding did, so that the real edges of colour stay.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._checks._images import RANGE_SLACK, full_scale
from sedge._imaging._filters import Floats, blur, gaussian_taps, mirror
from sedge._runtime._dispatch import VectorKernels
from sedge._runtime._windows import Footprint, Window, relative, shape_of, split, whole

_kernels = VectorKernels("sedge._imaging._exposure_kernels")

# The sample is so many rows and as many columns, through the middle of the image.
_N_LINES, _MAX_LINE = 12, 2048
# A smaller image has too few blocks to be judged.
_MIN_SIDE = 96
_JPEG_BLOCK = 8  # as in the kernel, like _RUN
# In 255ths. Mild JPEG's steps between blocks are smaller, and a drawn grid's larger.
_BLOCK_STEPS = 6, 40
# Noise is read in runs of this length, from the share of them that are flattest.
_RUN, _FLAT_SHARE = 16, 0.1
# If fewer runs than this are left, the image is judged with its flat areas.
_MIN_RUNS = 40
_TILE_SIDE = 512

# For each fault: what is measured of it, and then each field of `Denoising`. They are
# linear in between, so that a video does not flicker. The first level is above that of
# clean photographs.
_FOR_NOISE = (2.6, 7, 21), (0, 0.6, 1), (0, 2, 3), (0, 0, 0)
_FOR_GREY_NOISE = (9, 11, 27), (0, 0.8, 1.2), (0, 0, 0), (0, 0, 0)
_FOR_BLOCKS = (0.06, 0.15, 0.28), (0, 0.4, 0.6), (0, 1.5, 2), (0, 3, 6)
# In pixels. A little over half of a block of colour, which is 16 across.
_WIDE_BLUR = 10
# A narrower Gaussian changes no byte.
_LEAST_BLUR = 0.25
# The shares of the lightness. They are nearly JPEG's, so its faults of colour stay out,
# and they round nothing in bytes, so every platform measures alike.
_RED, _GREEN, _BLUE = 5 / 16, 9 / 16, 2 / 16


class Denoising(NamedTuple):
    """How much to smooth."""

    #: The standard deviations of two blurs, in pixels.
    lightness: float
    colour: float
    #: How far the colour may then move towards its wide blur, in 255ths.
    rounding: float = 0

    @property
    def footprint(self) -> Footprint:
        """What a crop needs."""
        widest = max(self.lightness, self.colour, _WIDE_BLUR if self.rounding else 0)
        return Footprint(_radius(widest), 1)

    def apply(self, image: Any) -> NDArray[Any]:
        """Smooth a whole (H, W, C) image, which may be one that is read lazily."""
        out = np.empty(image.shape, image.dtype)
        for tile in split(whole(image.shape), _TILE_SIDE):
            context = self.footprint.around(tile, image.shape)
            out[tile] = self.in_window(image[context], tile, context)
        return out

    def in_window(
        self, crop: NDArray[Any], window: Window, context: Window
    ) -> NDArray[Any]:
        """Smooth a window, given the crop of its context."""
        _refuse_measurements(crop)
        lightness, colours = _separate(crop)
        planes: list[NDArray[Any]] = [_blurred(lightness, self.lightness)]
        if colours:
            white = full_scale(crop.dtype)
            red, blue = (self._smooth_colour(each, white) for each in colours)
            green = (_RED * red + _BLUE * blue) / -_GREEN
            planes = [planes[0] + each for each in (red, green, blue)]
        inner = relative(window, context)
        out = crop[inner].copy()  # with any alpha
        for band, plane in enumerate(planes):
            if crop.dtype.kind == "u":
                plane = np.rint(plane)
            out[..., band] = plane[inner].clip(0, full_scale(crop.dtype))
        return out

    def _smooth_colour(self, plane: Floats, white: float) -> Floats:
        near = _blurred(plane, self.colour)
        if not self.rounding:
            return near
        limit = np.float32(self.rounding * white / 255)
        return near + (_blurred(plane, _WIDE_BLUR) - near).clip(-limit, limit)


def choose_denoising(image: Any, missing: Any = None) -> Denoising | None:
    """Measure the faults of a grey or RGB image, and return None if it has none.

    ``missing`` marks the pixels that were filled in. Both may be read lazily.
    """
    is_readable = image.dtype.kind in "uf" and image.shape[2] <= 4
    if min(image.shape[:2]) < _MIN_SIDE or not is_readable:
        return None
    if missing is not None:  # Lines across the whole might all miss what is known.
        box = _box_around_known(missing)
        height, width = shape_of(box)
        if height * width < _MIN_SIDE**2 or min(height, width) <= 2 * _RUN:
            return None
        image, missing = image[box], missing[box]
    # A fault shows along both axes, and a pattern such as a fence along one.
    tables = _FOR_NOISE, _FOR_GREY_NOISE, _FOR_BLOCKS
    levels = [math.inf] * len(tables)
    for axis in range(2):
        lines = _sample_lines(image, axis)
        gaps = None if missing is None else _sample_lines(missing, axis)
        with np.errstate(invalid="ignore", over="ignore"):  # Infinity is refused later.
            levels = list(map(min, _measure(lines, gaps), levels))
        remedies = [
            [np.interp(level, known, values) for values in fields]
            for level, (known, *fields) in zip(levels, tables, strict=True)
            if level > known[0]
        ]
        if not remedies:
            return None
    # Rounding hides the last bits of the sums, in which platforms differ.
    denoising = Denoising(*np.max(remedies, axis=0).round(2).tolist())
    is_felt = max(denoising.lightness, denoising.colour) >= _LEAST_BLUR
    return denoising if is_felt else None


def _refuse_measurements(crop: NDArray[Any]) -> None:
    """Refuse floats beyond black and white, which smoothing would clip to those."""
    if crop.dtype.kind != "f":
        return
    low, high = crop.min(), crop.max()
    if low < -RANGE_SLACK or high > 1 + RANGE_SLACK:
        raise ValueError(
            f"denoise is for photographs, whose floats lie in [0, 1], but an image has "
            f"values from {low:g} to {high:g}. Set level_exposure=True, or for "
            "measurements denoise=False."
        )


def _box_around_known(missing: Any) -> Window:
    """Return the least window that holds every known pixel. It may be empty."""
    rows, columns = (np.flatnonzero(~np.asarray(missing.all(axis))) for axis in (1, 0))
    if not len(rows):
        return slice(0, 0), slice(0, 0)
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def _sample_lines(image: Any, axis: int) -> NDArray[Any]:
    """Return some rows (axis 0) or columns, as (n_lines, n_pixels, n_bands)."""
    # An odd step meets every row of a block.
    step = image.shape[axis] // _N_LINES | 1
    size = image.shape[1 - axis]
    length = min(size - 1, _MAX_LINE) // _RUN * _RUN + 1
    start = (size - length) // 2
    spans = slice(step // 2, None, step), slice(start, start + length)
    return np.asarray(image[spans[axis], spans[1 - axis]]).swapaxes(0, axis)


def _measure(lines: NDArray[Any], gaps: NDArray[np.bool_] | None) -> list[float]:
    """Return the noise of the colour and of the lightness, and the blockiness.

    Noise is the median step between neighbours in 255ths. Blockiness is how much
    likelier a lone step is at one place in every eight than at the others.
    """
    lightness, colours = _separate(lines)
    colour = colours[0] if colours else np.zeros_like(lightness)
    medians, n_lone = _kernels.measure_runs(
        np.ascontiguousarray(lightness),
        np.ascontiguousarray(colour),
        np.zeros(colour.shape, np.uint8) if gaps is None else gaps.astype("u1", "C"),
        255 / full_scale(lines.dtype),
        *_BLOCK_STEPS,
        _MIN_RUNS,
    )
    n_runs = medians.shape[1]
    medians.sort()
    grey_noise, colour_noise = medians[:, int(_FLAT_SHARE * n_runs)].tolist()
    shares = sorted(count / (n_runs * _RUN // _JPEG_BLOCK) for count in n_lone)
    return [colour_noise, grey_noise, shares[-1] - shares[_JPEG_BLOCK // 2]]


def _separate(image: NDArray[Any]) -> tuple[Floats, list[Floats]]:
    """Return the lightness and, of RGB, how far red and blue are from it."""
    if image.shape[2] < 3:
        return image[..., 0].astype(np.float32), []
    if image.dtype not in (np.uint8, np.uint16):
        image = image.astype(np.float32)
    planes = np.empty((3, *image.shape[:2]), np.float32)
    _kernels.separate(
        image if image.flags.aligned else image.copy(), _RED, _BLUE, planes
    )
    return planes[0], [planes[1], planes[2]]


def _radius(sigma: float) -> int:
    return math.ceil(2.5 * sigma)


def _blurred(plane: Floats, sigma: float) -> Floats:
    if sigma < _LEAST_BLUR:
        return plane
    return blur(mirror(plane, _radius(sigma)), gaussian_taps(sigma, _radius(sigma)))
