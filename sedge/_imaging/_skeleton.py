"""Morphological thinning, as the Berkeley benchmark defines it."""

from __future__ import annotations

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
) -> int:
    """Thin each bit plane of a uint8 or uint64 image in place, and count the rounds.

    The image has an empty frame, and `pixels` are the flat indices of all its
    non-zero pixels but those in the mask `fixed`, which stay. That mask is used up.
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
    )


def skeleton(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Thin a mask to lines one pixel wide, exactly as `skimage.morphology.thin`."""
    framed = np.zeros(framed_shape(mask.shape), bool)
    framed[1:-1, 1:-1] = mask
    thin_planes(framed.view(np.uint8), np.flatnonzero(framed))
    return framed[1:-1, 1:-1].copy()
