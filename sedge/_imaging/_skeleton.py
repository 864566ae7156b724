"""Morphological thinning, as the Berkeley benchmark defines it."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from sedge._imaging._skeleton_kernels import thin

# The kernels index the framed image with 32 bits.
MAX_PIXELS = 2**31 - 1


def framed_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    """Return `shape` with a frame of one pixel, if the kernels can index it."""
    height, width = shape[0] + 2, shape[1] + 2
    if height * width > MAX_PIXELS:
        raise ValueError(
            f"A map of shape {shape} is too large: the limit is 2**31 pixels. "
            "Cut it into tiles."
        )
    return height, width


def thin_planes(
    planes: NDArray[np.unsignedinteger],
    pixels: NDArray[np.integer],
    fixed: NDArray[np.bool_] | None = None,
    *,
    is_packed: bool = False,
) -> int:
    """Thin each bit plane of a uint8 or uint64 image in place, and count the rounds.

    The image has an empty frame, and `pixels` are the flat indices of all its
    non-zero pixels but those in the mask `fixed`, which stay. That mask is used up.
    With `is_packed`, the bits of a uint64 are 64 pixels of a row of a single image.
    """
    queue = np.empty(len(pixels) + 1, np.int32)
    queue[:-1] = pixels
    states = np.zeros(planes.shape, bool) if fixed is None else fixed
    return thin(
        planes.reshape(-1),
        planes.shape[1],
        queue,
        len(pixels),
        states.reshape(-1).view(np.uint8),
        np.empty_like(queue),
        np.empty_like(queue, planes.dtype),
        is_packed,
    )


def skeleton(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Thin a mask to lines one pixel wide, exactly as `skimage.morphology.thin`."""
    framed_shape(mask.shape)  # refuses a mask that is too large
    height, width = mask.shape
    packed = np.packbits(mask, axis=1, bitorder="little")
    # A frame of empty words, which is 8 bytes wide.
    framed = np.zeros((height + 2, math.ceil(width / 64) + 2), "<u8")
    framed.view(np.uint8)[1:-1, 8 : 8 + packed.shape[1]] = packed
    words = framed.astype(np.uint64, copy=False)
    thin_planes(words, np.flatnonzero(words), is_packed=True)
    rows = words.astype("<u8", copy=False).view(np.uint8)[1:-1, 8:]
    return np.unpackbits(rows, axis=1, count=width, bitorder="little").view(bool)
