"""The channels of Structured Edges, and the features read from them.

Channels live on a grid of cells, each 2 x 2 pixels, and are stored as bytes.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._imaging._bands import Bands
from sedge._runtime._buffers import Buffers
from sedge._runtime._dispatch import VectorKernels
from sedge._runtime._windows import Window, rows_for_kernel, shape_of
from sedge.detectors._patch_forest._band_sources import (
    band_gains,
    band_readings,
    mirrored_crop,
)
from sedge.detectors._patch_forest._features import ChannelLayout, PatchLayout

_kernels = VectorKernels("sedge.detectors._structured._channel_kernels")

#: What a tree sees: 16 x 16 cells, and a 5 x 5 grid of them for self-similarities.
PATCH = PatchLayout(16, (2, 5, 8, 11, 14))
#: Pixels of context that a cell's channels need on each side: 5 cells for the
#: gradient at half size, and 4 for the blur.
CHANNEL_REACH = 18
#: The most cells across that `compute_channels` takes. A tile of 512 pixels fits.
PITCH = 320
#: The most bands that sharpening compares. Each one adds to the time of every vote.
MAX_GUIDES = 8

# These spread the usual values of the magnitude and of its four orientations over a
# byte, at full and at half resolution.
_GRADIENT_GAINS = [100, 128, 128, 128, 128] * 2
_GRADIENT_NAMES = ["magnitude", "0°", "45°", "90°", "135°"]
_WORDS_PER_LINE = 32


@lru_cache(maxsize=16)
def channel_layout(bands: Bands) -> ChannelLayout:
    """Describe the channels: each band, and ten gradient channels for each group."""
    n_channels = len(bands) + len(_GRADIENT_GAINS) * len(bands.groups)
    return ChannelLayout(2, n_channels, PITCH)


def count_features(bands: Bands) -> int:
    """Count the features, which is 7,228 for RGB."""
    return PATCH.count_features(channel_layout(bands).n_channels)


def name_channels(bands: Bands) -> list[str]:
    """Name the channels in order. An angle is the gradient's, from across to down."""
    names = []
    for group in bands.groups:
        if len(group) == 3:
            source, values = "colour", ["L", "u", "v"]
        else:
            source = "depth" if group[0] == bands.depth else f"band {group[0]}"
            values = [source]
        names += values
        for scale in ("fine", "coarse"):
            names += [f"{source}, {scale} {name}" for name in _GRADIENT_NAMES]
    return names


def compute_channels(
    image: NDArray[Any],
    bands: Bands,
    window: Window,
    buffers: Buffers,
    *,
    with_guide: bool = False,
) -> tuple[NDArray[np.uint8], NDArray[np.int16]]:
    """Compute the channels in a window, and the guide for sharpening.

    Parameters
    ----------
    image : ndarray of shape (H, W, C)
        As `Bands.check_image` returns it. It continues as its mirror image.
    bands : Bands
        The meaning and range of the image's bands.
    window : tuple of slice
        Even bounds in pixels, which overlap the image and may go beyond it.
    buffers : Buffers
        Lends the memory of the results.
    with_guide : bool, default=False
        Whether to compute the guide.

    Returns
    -------
    channels : ndarray of shape (n_rows, 2, n_channels + 1, PITCH)
        Blurred by a radius of 1, then of 4. The last channel of the first blur is 0.
    guide : ndarray of shape (n_guides, 2 * n_rows, 2 * n_columns)
        The first bands, lightly blurred, in 12 bits.
    """
    channels, guide = borrow_channels(bands, window, buffers, with_guide=with_guide)
    fill_channels(image, bands, window, channels, guide)
    return channels, guide


def borrow_channels(
    bands: Bands, window: Window, buffers: Buffers, *, with_guide: bool
) -> tuple[NDArray[np.uint8], NDArray[np.int16]]:
    """Return the arrays of `compute_channels`, not yet filled."""
    height, width = shape_of(window)
    if height % 2 or width % 2 or width > 2 * PITCH:
        raise ValueError(f"A window of {height} x {width} is odd or too wide.")
    channels = buffers.borrow(channel_layout(bands).shape(height // 2), np.uint8)
    n_guides = min(len(bands), MAX_GUIDES) if with_guide else 0
    guide = buffers.borrow((height, n_guides, row_pitch(width)), np.int16)
    return channels, guide.transpose(1, 0, 2)[..., :width]


def fill_channels(
    image: NDArray[Any],
    bands: Bands,
    window: Window,
    channels: NDArray[np.uint8],
    guide: NDArray[np.int16],
) -> None:
    """Fill what `borrow_channels` returned, or the rows of it that a window spans."""
    height, width = shape_of(window)
    if (2 * len(channels), width) != guide.shape[1:] or height != guide.shape[1]:
        raise ValueError("The arrays do not match the window.")
    channels[:, 0, -1] = 0
    crop, top, left = _crop(image, window)
    first = 0
    for group, read, scaling in band_readings(bands, crop.dtype, crop.shape[2]):
        gains = _gains(len(group))
        last = first + len(gains)
        _kernels.compute_channels(
            crop,
            top // 2,
            left // 2,
            width // 2,
            read,
            scaling,
            gains,
            channels[:, :, first:last],
            guide[group[0] : group[-1] + 1],
        )
        first = last


def row_pitch(width: int) -> int:
    """Round a row of 16-bit values up to an odd number of cache lines.

    The rows under a mask then fall into different sets of the cache.
    """
    return (-(-width // _WORDS_PER_LINE) | 1) * _WORDS_PER_LINE


@lru_cache
def _gains(n_bands: int) -> NDArray[np.float32]:
    return np.array(band_gains([*range(n_bands)]) + _GRADIENT_GAINS, np.float32)


def _crop(image: NDArray[Any], window: Window) -> tuple[NDArray[Any], int, int]:
    """Return the pixels that a window's channels need, and its corner in them."""
    (down, rows, top), (across, columns, left) = map(_context, window, image.shape)
    crop = image[down, across]
    if rows is not None:
        crop = crop[rows]
    if columns is not None:
        crop = crop[:, columns]
    return rows_for_kernel(crop), top, left


def _context(span: slice, size: int) -> tuple[slice, Any, int]:
    """Return the part of an axis to read, any index of it, and the span's start there.

    Where a span passes the border, the kernel copies finished channels from the part
    inside. If that part is too short, it is given the mirrored pixels instead.
    """
    start, stop = span.start - CHANNEL_REACH, span.stop + CHANNEL_REACH
    inside = min(span.stop, size) - max(span.start, 0)
    if inside < max(-span.start, span.stop - size, CHANNEL_REACH):
        return *mirrored_crop(start, stop, size), CHANNEL_REACH
    start = max(start, 0)
    return slice(start, stop), None, span.start - start
