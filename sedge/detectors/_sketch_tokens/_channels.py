"""The channels of Sketch Tokens: bytes, at the image's own resolution."""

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

_kernels = VectorKernels("sedge.detectors._sketch_tokens._channel_kernels")

#: What a tree sees: 35 x 35 pixels, and 5 x 5 cells that lie 6 pixels apart.
PATCH = PatchLayout(35, (5, 11, 17, 23, 29))
#: Pixels of context that a pixel's channels need on each side.
CHANNEL_REACH = 19
#: A fixed pitch gives each feature the same offsets in every image.
PITCH = 576
#: The most patches across that `compute_channels` takes.
MAX_WIDTH = PITCH - PATCH.side + 1

# Magnitude and four bins at each of two blurs, then magnitude at the third.
_GRADIENT_GAINS = [100, 128, 128, 128, 128, 160, 192, 192, 192, 192, 255]


def _half_gaussian(sigma: float, radius: int) -> NDArray[np.float32]:
    taps = np.exp(-0.5 * (np.arange(radius + 1) / sigma) ** 2)
    return (taps / (2 * taps.sum() - 1)).astype(np.float32)


_BLURS = _half_gaussian(1.5, 4), _half_gaussian(5, 12)


def count_channels(bands: Bands) -> int:
    """Count the channels: each band, and eleven gradient channels for each group."""
    return len(bands) + len(_GRADIENT_GAINS) * len(bands.groups)


def feature_lots(n_channels: int) -> NDArray[np.int32]:
    """List each feature as often as it deserves to be drawn for a split.

    Most features are lookups far from the centre, which say little about it.
    """
    distances = np.hypot(*np.indices((PATCH.side,) * 2) - PATCH.side // 2).ravel()
    lookups = np.select([distances <= d for d in (3, 6, 10)], [12, 5, 2], 1)
    lots = np.full(PATCH.count_features(n_channels), 5)
    lots[: n_channels * len(lookups)] = np.tile(lookups, n_channels)
    return np.arange(len(lots), dtype=np.int32).repeat(lots)


def channel_strides(n_channels: int) -> tuple[int, int, int, int]:
    """Return the strides of what `compute_channels` returns."""
    return 2 * (n_channels + 1) * PITCH, (n_channels + 1) * PITCH, PITCH, 1


def compute_channels(
    image: NDArray[Any], bands: Bands, centres: Window
) -> NDArray[np.uint8]:
    """Compute the channels of some patches, into memory that the next call reuses.

    Parameters
    ----------
    image : ndarray of shape (H, W, C)
        As `Bands.check_image` returns it. It continues as its mirror image.
    bands : Bands
        The meaning and range of the image's channels.
    centres : tuple of slice
        The window of the image in which the patches have their centres.

    Returns
    -------
    ndarray of shape (n_rows + 34, 2, n_channels + 1, PITCH)
        Blurred by a triangle of radius 2, then also by a 9 x 9 box. The last channel
        of the first blur is 0. The first patch has its corner at row 0, column 0.
    """
    if shape_of(centres)[1] > MAX_WIDTH:
        raise ValueError(f"A window of shape {shape_of(centres)} is too wide.")
    shape = shape_of(centres)[0] + PATCH.side - 1, 2, count_channels(bands) + 1, PITCH
    channels = scratch("channels", shape, np.uint8)
    channels[:, 0, -1] = 0
    first = 0
    reach = PATCH.side // 2 + CHANNEL_REACH
    for group, source in band_sources(image, bands, centres, reach):
        gains = band_gains(group) + _GRADIENT_GAINS
        _kernels.compute_channels(
            *source,
            np.array(gains, np.float32),
            *_BLURS,
            channels[:, 0, first:],
            channels[:, 1, first:],
        )
        first += len(gains)
    return channels
