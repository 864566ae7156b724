"""Histograms of stroke orientation, in patches on a grid over the canvas."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sedge._imaging._filters import Floats, blur, gaussian_taps
from sedge._sketches._canvas import CANVAS_SIZE

#: A patch is this many cells a side, as in SIFT and in Eitz et al.
N_CELLS = 4
# Patches a side. Eitz's 28 take longer, and recognise no more.
_GRID_SIZE = 24
# A slight blur lets the stair steps of a binary drawing show the line's direction.
_BLUR_RADIUS = 2
_BLUR_TAPS = gaussian_taps(0.7, _BLUR_RADIUS)
# A patch with less than this share of the fullest one's ink is left out. Scaled to unit
# length, the tip of a stroke in its corner would count as much as a whole shape.
_MIN_INK = 0.1

# The centres of the patches along either axis, with the canvas from 0 to 1.
_CENTRES = (np.arange(_GRID_SIZE, dtype=np.float32) + 0.5) / _GRID_SIZE


class Patches(NamedTuple):
    """The patches of a drawing that hold ink."""

    #: Of shape (n_patches, N_CELLS**2 * n_orientations), each row of unit length.
    descriptors: Floats
    #: Of shape (n_patches, 2): the row and column of each centre, from -0.5 to 0.5.
    positions: Floats


def join_patches(parts: Sequence[Patches]) -> Patches:
    """Put several sets of patches one after another."""
    return Patches(
        np.concatenate([part.descriptors for part in parts]),
        np.concatenate([part.positions for part in parts]),
    )


def describe(
    canvas: Floats, n_orientations: int, patch_sizes: Sequence[float]
) -> Patches:
    """Describe the canvas by patches whose sides are given as shares of its own."""
    channels = orientation_channels(canvas, n_orientations)
    return join_patches([_pool(channels, size) for size in patch_sizes])


def orientation_channels(canvas: Floats, n_orientations: int) -> Floats:
    """Share each pixel's gradient between the two nearest orientations."""
    smooth = blur(np.pad(canvas, _BLUR_RADIUS + 1), _BLUR_TAPS)
    down = smooth[2:, 1:-1] - smooth[:-2, 1:-1]
    right = smooth[1:-1, 2:] - smooth[1:-1, :-2]
    magnitude = np.sqrt(down * down + right * right).ravel()
    pixels = np.flatnonzero(magnitude > 0)
    magnitude = magnitude[pixels]

    angle = np.arctan2(down.take(pixels), right.take(pixels))
    position = angle * np.float32(n_orientations / np.pi)
    before = np.floor(position)
    to_next = (position - before) * magnitude
    # Half a turn wraps round, so both sides of a stroke fall in the same channel.
    channel = before.astype(np.intp) % n_orientations
    channels = np.zeros((n_orientations, canvas.size), np.float32)
    channels[channel, pixels] = magnitude - to_next
    channels[(channel + 1) % n_orientations, pixels] = to_next
    return channels.reshape(n_orientations, *canvas.shape)


def _pool(channels: Floats, patch_size: float) -> Patches:
    """Sum the channels over each cell of each patch of one size."""
    tents = _tents(patch_size)
    sums = tents @ channels @ tents.T
    sums = sums.reshape(len(channels), _GRID_SIZE, N_CELLS, _GRID_SIZE, N_CELLS)
    # The axes become the patch's row and column, the orientation, and the cell's.
    histograms = sums.transpose(1, 3, 0, 2, 4).reshape(_GRID_SIZE**2, -1)

    ink = histograms.sum(axis=1)
    kept = np.flatnonzero(ink > _MIN_INK * ink.max())
    # The roots of shares have unit length, and keep one heavy stroke from dominating.
    descriptors = np.sqrt(histograms[kept] / ink[kept, None])
    positions = _CENTRES[np.column_stack(np.divmod(kept, _GRID_SIZE))] - np.float32(0.5)
    return Patches(descriptors, positions)


@lru_cache(maxsize=16)
def _tents(patch_size: float) -> Floats:
    """Return the weight of each pixel along an axis, for each cell of each patch."""
    cell_size = patch_size / N_CELLS
    offsets = (np.arange(N_CELLS) - (N_CELLS - 1) / 2) * cell_size
    cells = (_CENTRES[:, None] + offsets).reshape(-1, 1)
    pixels = (np.arange(CANVAS_SIZE) + 0.5) / CANVAS_SIZE
    return np.maximum(1 - np.abs(pixels - cells) / cell_size, 0).astype(np.float32)
