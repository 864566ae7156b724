"""The channels of the pixel classifier: bytes at the image's resolution, in four blurs.

A group of bands has its values, the normalised gradients of Sketch Tokens, and nine
*shape* channels: the slope and the two principal curvatures of its lightness, at three
scales. A model of strokes goes without the gradients. They take half of the time, and
so few pixels cannot teach them, whereas shape does not even turn with the image.
"""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._imaging._bands import Bands
from sedge._runtime._buffers import Buffers
from sedge._runtime._dispatch import VectorKernels
from sedge._runtime._windows import Window, shape_of
from sedge.detectors._patch_forest._band_sources import band_sources
from sedge.detectors._patch_forest._features import ChannelLayout
from sedge.detectors._sketch_tokens._channels import (
    CHANNEL_REACH,
    N_GRADIENT_CHANNELS,
    compute_group,
)

_kernels = VectorKernels("sedge._pixel_classifier._channel_kernels")

ChannelKind = Literal["value", "gradient", "shape"]

# The spacing of the taps that make each blur from the one before it. The four blurs
# resemble Gaussians with a sigma of 1.2, 2.4, 4.9 and 9.8 pixels.
_BLUR_SPACINGS = (3, 6, 12)
N_BLURS = 1 + len(_BLUR_SPACINGS)
# The spacing of the differences that measure shape in each of the first three blurs.
_SHAPE_SPACINGS = (1, 3, 5)
_SHAPE_REACH = sum(_BLUR_SPACINGS[:2]) + _SHAPE_SPACINGS[2]

#: How far from a pixel its features lie.
FEATURE_REACH = 12
#: Pixels that `compute_channels` adds on each side of a window.
MARGIN = FEATURE_REACH + sum(_BLUR_SPACINGS) + _SHAPE_REACH
# Whole vectors of 64 bytes, which hold 512 pixels with their margins. An odd number of
# them, since rows that lie a power of two apart share few sets of the cache.
_PITCH = 704
MAX_WIDTH = _PITCH - 2 * MARGIN

# Further groups give their values alone, or memory would grow by 84 bytes a pixel for
# each band. Four are RGB and three more bands.
_MAX_DESCRIBED_GROUPS = 4
_N_SHAPE_CHANNELS = 3 * len(_SHAPE_SPACINGS)


class ChannelSet(NamedTuple):
    """Which channels a model reads."""

    bands: Bands
    has_gradients: bool

    @property
    def kinds_by_group(self) -> list[list[ChannelKind]]:
        """For each group of bands, what each of its channels holds."""
        groups = self.bands.groups
        # The described groups are spread evenly, from the first to the last.
        described = np.linspace(0, len(groups) - 1, _MAX_DESCRIBED_GROUPS).round()
        by_group = []
        for index, group in enumerate(groups):
            kinds: list[ChannelKind] = ["value"] * len(group)
            if index in described:
                if self.has_gradients:
                    kinds += ["gradient"] * N_GRADIENT_CHANNELS
                kinds += ["shape"] * _N_SHAPE_CHANNELS
            by_group.append(kinds)
        return by_group

    @property
    def kinds(self) -> tuple[ChannelKind, ...]:
        """What each channel holds."""
        return tuple(kind for kinds in self.kinds_by_group for kind in kinds)

    @property
    def layout(self) -> ChannelLayout:
        """The shape of what `compute_channels` returns."""
        return ChannelLayout(N_BLURS, len(self.kinds), _PITCH)


def compute_channels(
    image: NDArray[Any], channel_set: ChannelSet, window: Window, buffers: Buffers
) -> NDArray[np.uint8]:
    """Compute the channels that the features of a window's pixels read.

    Parameters
    ----------
    image : ndarray of shape (H, W, C)
        As `Bands.check_image` returns it. It continues as its mirror image.
    channel_set : ChannelSet
        The channels to compute.
    window : tuple of slice
        Pixels of the image, at most `MAX_WIDTH` across.
    buffers : Buffers
        Lends the memory of the result.

    Returns
    -------
    ndarray of shape (n_rows, N_BLURS, n_channels + 1, pitch)
        The window starts at row and column `MARGIN`. Only the `FEATURE_REACH` pixels
        around it are filled, as `trim` cuts them out.
    """
    height, width = shape_of(window)
    if width > MAX_WIDTH:
        raise ValueError(f"A window of {height} x {width} is too wide.")
    channels = channel_set.layout.borrow(height + 2 * MARGIN, buffers)
    # Every step loses a rim. `filled` is without the zero channel and the padding.
    filled = channels[:, :, :-1, : width + 2 * MARGIN]

    # 1. The finest blur of each group's channels.
    sources = band_sources(image, channel_set.bands, window, MARGIN + CHANNEL_REACH)
    first = 0
    for (group, source), kinds in zip(sources, channel_set.kinds_by_group, strict=True):
        shape = slice(first + len(kinds) - kinds.count("shape"), first + len(kinds))
        others = slice(first, shape.start)
        # The kernel's own coarse blur is not wanted. Step 2 overwrites it.
        compute_group(group, source, channels[:, 0, others], channels[:, 1, others])
        if "shape" in kinds:
            _describe_shape(filled[:, :, first : first + 1], filled[:, 0, shape])
        first += len(kinds)

    # 2. The wider blurs of all channels.
    _widen_blurs(_inset(filled, _SHAPE_REACH), _BLUR_SPACINGS)
    return channels


def trim(channels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Leave of the margin of `compute_channels` only what features read."""
    return _inset(channels, MARGIN - FEATURE_REACH)


def _inset(array: NDArray[np.uint8], rim: int) -> NDArray[np.uint8]:
    """Take a rim off the rows and columns, which are the first and the last axis."""
    return array[rim : len(array) - rim, ..., rim : array.shape[-1] - rim]


def _widen_blurs(channels: NDArray[np.uint8], spacings: tuple[int, ...]) -> None:
    """Make each blur from the one before it."""
    for blur, spacing in enumerate(spacings):
        inner = _inset(channels, spacing)
        _kernels.blur(channels[:, blur], spacing, inner[:, blur + 1])
        channels = inner


def _describe_shape(lightness: NDArray[np.uint8], out: NDArray[np.uint8]) -> None:
    """Blur one channel, and fill (row, 9, column) with its shape at each scale."""
    _widen_blurs(lightness, _BLUR_SPACINGS[:2])
    out = _inset(out, _SHAPE_REACH)
    for blur, spacing in enumerate(_SHAPE_SPACINGS):
        plane = _inset(lightness[:, blur, 0], _SHAPE_REACH - spacing)
        _kernels.describe_shape(plane, spacing, out[:, 3 * blur : 3 * blur + 3])
