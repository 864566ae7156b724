"""The channels of Structured Edges, and the features read from them.

Channels live on a grid of cells, each 2 x 2 pixels, and are stored as bytes.
"""

from itertools import combinations, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._dispatch import VectorKernels
from sedge._validation import full_scale
from sedge._windows import Window, for_kernel, mirrored, scratch, shape_of
from sedge.features._bands import Bands

_kernels = VectorKernels("sedge.features._channel_kernels")

#: Side of the patch that a tree sees, in cells.
PATCH_CELLS = 16
#: Pixels of context that a cell's channels need on each side.
CHANNEL_REACH = 18
#: The most cells across that `compute_channels` takes. A fixed pitch gives each
#: feature the same offsets in every image.
PITCH = 320
MAX_GUIDES = 8

_SIMILARITY_CELLS = (2, 5, 8, 11, 14)
# These spread each channel's usual values over a byte.
_COLOUR_GAINS = [255 * 2.7, 255, 255]
_GRADIENT_GAINS = [100, 128, 128, 128, 128] * 2


def count_channels(bands: Bands) -> int:
    """Count the channels: each band, and ten gradient channels for each group."""
    return len(bands) + len(_GRADIENT_GAINS) * len(bands.groups)


def count_features(bands: Bands) -> int:
    """Count the features, which is 7,228 for RGB."""
    n_cells = len(_SIMILARITY_CELLS) ** 2
    return count_channels(bands) * (PATCH_CELLS**2 + n_cells * (n_cells - 1) // 2)


def feature_offsets(n_channels: int, strides: tuple[int, ...]) -> NDArray[np.int32]:
    """Give each feature as the two bytes whose difference it is.

    Parameters
    ----------
    n_channels : int
        Number of channels.
    strides : tuple of int
        Those of an array with axes (row, blur, channel, column), as
        `compute_channels` returns it, in any order in memory.

    Returns
    -------
    ndarray of shape (n_features, 2)
        Offsets from a patch's first cell: the lookups, then the self-similarities.
    """
    down, blur, deep, across = strides
    channels = np.arange(n_channels)[:, None] * deep
    side = np.arange(PATCH_CELLS)
    cells = (side[:, None] * down + side * across).ravel()
    # Any zero would do; the nearest is in cache in both layouts.
    zeros = n_channels * deep + (cells if deep < across else 0 * cells)
    lookups = np.stack(np.broadcast_arrays(channels + cells, zeros), axis=-1)
    grid = [r * down + c * across for r, c in product(_SIMILARITY_CELLS, repeat=2)]
    pairs = blur + channels[..., None] + np.array(list(combinations(grid, 2)))
    offsets = np.concatenate([lookups.reshape(-1, 2), pairs.reshape(-1, 2)])
    return offsets.astype(np.int32)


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
    rows, columns = (
        mirrored(span.start - CHANNEL_REACH, span.stop + CHANNEL_REACH, size)
        for span, size in zip(window, image.shape, strict=False)
    )
    top, left = int(rows.min()), int(columns.min())
    crop = for_kernel(image[top : rows.max() + 1, left : columns.max() + 1])
    first_column = left - (window[1].start - CHANNEL_REACH)
    if not 0 <= first_column <= len(columns) - crop.shape[1]:
        raise ValueError("The window lies mostly outside the image.")

    n_channels = count_channels(bands)
    channels = scratch("channels", (height // 2, 2, n_channels + 1, PITCH), np.uint8)
    channels[:, 0, -1] = 0
    n_guides = min(len(bands), MAX_GUIDES) if with_guide else 0
    guide = scratch("guide", (n_guides, height, width), np.int16)
    scaling = np.empty((len(bands), 3), np.float32)
    scaling[:, 0] = full_scale(image.dtype)
    scaling[:, 1] = bands.ranges[:, 0]
    scaling[:, 2] = 1 / (bands.ranges[:, 1] - bands.ranges[:, 0])
    first = 0
    for group in bands.groups:
        gains = (_COLOUR_GAINS if len(group) == 3 else [255]) + _GRADIENT_GAINS
        members = slice(group[0], group[-1] + 1)
        _kernels.compute_channels(
            crop,
            rows - top,
            columns - left,
            first_column,
            np.array([min(band, crop.shape[2] - 1) for band in group], np.int32),
            scaling[members],
            np.array(gains, np.float32),
            channels[:, 0, first:],
            channels[:, 1, first:],
            guide[members],
        )
        first += len(gains)
    return channels, guide
