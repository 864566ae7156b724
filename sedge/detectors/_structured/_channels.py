"""The channels of Structured Edges, and the features read from them.

Channels live on a grid of cells, each 2 x 2 pixels, and are stored as bytes.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._imaging._bands import Bands
from sedge._runtime._dispatch import VectorKernels
from sedge._runtime._windows import Window, scratch, shape_of
from sedge.detectors._patch_forest._features import (
    PatchLayout,
    band_gains,
    band_sources,
)

_kernels = VectorKernels("sedge.detectors._structured._channel_kernels")

#: Side of the patch that a tree sees, in cells.
PATCH_CELLS = 16
#: Pixels of context that a cell's channels need on each side.
CHANNEL_REACH = 18
#: The most cells across that `compute_channels` takes. A fixed pitch gives each
#: feature the same offsets in every image.
PITCH = 320
MAX_GUIDES = 8

_PATCH = PatchLayout(PATCH_CELLS, (2, 5, 8, 11, 14))
# These spread each channel's usual values over a byte.
_GRADIENT_GAINS = [100, 128, 128, 128, 128] * 2


def count_channels(bands: Bands) -> int:
    """Count the channels: each band, and ten gradient channels for each group."""
    return len(bands) + len(_GRADIENT_GAINS) * len(bands.groups)


def count_features(bands: Bands) -> int:
    """Count the features, which is 7,228 for RGB."""
    return _PATCH.count_features(count_channels(bands))


def feature_offsets(n_channels: int, strides: tuple[int, ...]) -> NDArray[np.int32]:
    """Give each feature as the two bytes whose difference it is."""
    return _PATCH.offsets(n_channels, strides)


def channel_strides(n_channels: int) -> tuple[int, int, int, int]:
    """Return the strides of what `compute_channels` returns."""
    return 2 * (n_channels + 1) * PITCH, (n_channels + 1) * PITCH, PITCH, 1


def compute_channels(
    image: NDArray[Any], bands: Bands, window: Window, *, with_guide: bool = False
) -> tuple[NDArray[np.uint8], NDArray[np.int16]]:
    """Compute the channels in a window, into memory that the next call reuses.

    Parameters
    ----------
    image : ndarray of shape (H, W, C)
        As `Bands.check_image` returns it. It continues as its mirror image.
    bands : Bands
        The meaning and range of the image's channels.
    window : tuple of slice
        Even bounds in pixels, which overlap the image and may go beyond it.
    with_guide : bool, default=False
        Whether to compute the guide.

    Returns
    -------
    channels : ndarray of shape (n_rows, 2, n_channels + 1, PITCH)
        Blurred by a radius of 1, then of 4. The last channel of the first blur is 0.
    guide : ndarray of shape (n_guides, 2 * n_rows, 2 * n_columns)
        The first bands, lightly blurred, in 12 bits.
    """
    height, width = shape_of(window)
    if height % 2 or width % 2 or width > 2 * PITCH:
        raise ValueError(f"A window of {height} x {width} is odd or too wide.")
    n_channels = count_channels(bands)
    channels = scratch("channels", (height // 2, 2, n_channels + 1, PITCH), np.uint8)
    channels[:, 0, -1] = 0
    n_guides = min(len(bands), MAX_GUIDES) if with_guide else 0
    guide = scratch("guide", (n_guides, height, width), np.int16)
    first = 0
    for group, source in band_sources(image, bands, window, CHANNEL_REACH):
        gains = band_gains(group) + _GRADIENT_GAINS
        _kernels.compute_channels(
            *source,
            np.array(gains, np.float32),
            channels[:, 0, first:],
            channels[:, 1, first:],
            guide[group[0] : group[-1] + 1],
        )
        first += len(gains)
    return channels, guide
