"""The channels of Sketch Tokens: bytes, at the image's own resolution."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._imaging._bands import Bands
from sedge._imaging._filters import gaussian_taps
from sedge._runtime._buffers import Buffers
from sedge._runtime._dispatch import VectorKernels
from sedge._runtime._windows import Window, shape_of
from sedge.detectors._patch_forest._band_sources import (
    BandSource,
    band_gains,
    band_sources,
)
from sedge.detectors._patch_forest._features import ChannelLayout, PatchLayout

_kernels = VectorKernels("sedge.detectors._sketch_tokens._channel_kernels")

#: What a tree sees: 35 x 35 pixels, and 5 x 5 cells that lie 6 pixels apart.
PATCH = PatchLayout(35, (5, 11, 17, 23, 29))
#: Pixels of context that a pixel's channels need on each side.
CHANNEL_REACH = 19
#: Whole vectors of 64 bytes, which hold a tile of 512 pixels with its margins.
PITCH = 576
#: The most patches across that `compute_channels` takes.
MAX_WIDTH = PITCH - PATCH.side + 1

# These spread usual values over a byte: the magnitude and its four orientations at each
# of two blurs, then the magnitude at the third.
_GRADIENT_GAINS = [100, 128, 128, 128, 128, 160, 192, 192, 192, 192, 255]
N_GRADIENT_CHANNELS = len(_GRADIENT_GAINS)

# The paper's two blurs, from the centre out to the radii that the kernel is built for.
_NARROW_TAPS = gaussian_taps(1.5, 4)[4:]
_WIDE_TAPS = gaussian_taps(5, 12)[12:]

# How many times as often as the farthest a lookup is tried, by its greatest distance
# from the centre, and how often a self-similarity is.
_LOOKUP_ODDS = {3: 12, 6: 5, 10: 2}
_SIMILARITY_ODDS = 5


def channel_layout(bands: Bands) -> ChannelLayout:
    """Describe the channels: each band, and eleven gradient channels for each group."""
    return ChannelLayout(2, len(bands) + N_GRADIENT_CHANNELS * len(bands.groups), PITCH)


def count_features(bands: Bands) -> int:
    """Count the features, which is 21,350 for RGB."""
    return PATCH.count_features(channel_layout(bands).n_channels)


def weighted_features(n_channels: int) -> NDArray[np.int32]:
    """List each feature as many times as its odds of being tried for a split.

    Most features are lookups far from the centre, which say little about it.
    """
    rows, columns = np.indices((PATCH.side, PATCH.side)) - PATCH.side // 2
    distances = np.hypot(rows, columns).ravel()
    is_within = [distances <= limit for limit in _LOOKUP_ODDS]
    lookup_odds = np.select(is_within, list(_LOOKUP_ODDS.values()), default=1)
    odds = np.full(PATCH.count_features(n_channels), _SIMILARITY_ODDS)
    odds[: n_channels * len(lookup_odds)] = np.tile(lookup_odds, n_channels)
    return np.arange(len(odds), dtype=np.int32).repeat(odds)


def compute_group(
    group: list[int],
    source: BandSource,
    fine: NDArray[np.uint8],
    coarse: NDArray[np.uint8],
) -> None:
    """Write a group's values and then its gradient channels, as many as ``fine`` has.

    Both outputs have the axes (row, channel, column), and whole vectors of 64 columns.
    """
    gains = np.array(band_gains(group) + _GRADIENT_GAINS, np.float32)[: fine.shape[1]]
    _kernels.compute_channels(*source, gains, _NARROW_TAPS, _WIDE_TAPS, fine, coarse)


def compute_channels(
    image: NDArray[Any], bands: Bands, centres: Window, buffers: Buffers
) -> NDArray[np.uint8]:
    """Compute the channels of some patches.

    Parameters
    ----------
    image : ndarray of shape (H, W, C)
        As `Bands.check_image` returns it. It continues as its mirror image.
    bands : Bands
        The meaning and range of the image's bands.
    centres : tuple of slice
        The window of the image in which the patches have their centres.
    buffers : Buffers
        Lends the memory of the result.

    Returns
    -------
    ndarray of shape (n_rows + 34, 2, n_channels + 1, PITCH)
        Blurred by a triangle of radius 2, then also by a 9 x 9 box. The last channel
        of the first blur is 0. The first patch has its corner at row 0, column 0.
    """
    height, width = shape_of(centres)
    if width > MAX_WIDTH:
        raise ValueError(f"A window of {height} x {width} is too wide.")
    channels = channel_layout(bands).borrow(height + PATCH.side - 1, buffers)
    first = 0
    reach = PATCH.side // 2 + CHANNEL_REACH
    for group, source in band_sources(image, bands, centres, reach):
        own = slice(first, first + len(group) + N_GRADIENT_CHANNELS)
        compute_group(group, source, channels[:, 0, own], channels[:, 1, own])
        first = own.stop
    return channels
