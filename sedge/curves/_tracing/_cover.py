"""The *cover* of lines: for each pixel a byte, which is above half on a line.

A mask has only 0 and 255. The shades of a soft map place the rim between its pixels.
"""

from itertools import product

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge.curves._levels import dilate
from sedge.curves._tracing._paths import Floats, Mask, Points
from sedge.curves._tracing._ray_kernels import measure_rays, read_points

Cover = NDArray[np.uint8]

#: The cover well inside a line.
FULL = 255
#: The cover at the rim of a line, as in the kernel.
RIM = 127.5
# The least cover on a line, as an integer, to which bytes are quick to compare.
_ON_LINE = 128


def cover_of_mask(mask: Mask) -> Cover:
    """Cover the marked pixels fully."""
    return np.multiply(mask.view(np.uint8), np.uint8(FULL), order="C")


def cover_of_map(strength: NDArray[np.float32], threshold: np.float32) -> Cover:
    """Cover the pixels that reach a threshold, and shade those beside the rim.

    A shade is relative to the strongest or weakest neighbour, so that a sharp rim
    stays midway between two pixels, whatever the threshold.
    """
    mask = strength >= threshold
    rows, columns = np.nonzero(dilate(mask, 1) & dilate(~mask, 1))
    own = strength[rows, columns] - threshold
    side, most = np.where(own >= 0, np.float32(1), np.float32(-1)), np.abs(own)
    for down, across in product((-1, 0, 1), repeat=2):
        near = strength[
            (rows + down).clip(0, mask.shape[0] - 1),
            (columns + across).clip(0, mask.shape[1] - 1),
        ]
        np.maximum(most, side * (near - threshold), out=most)
    shares = np.divide(np.abs(own), most, out=np.ones_like(own), where=most > 0)
    cover = cover_of_mask(mask)
    cover[rows, columns] = RIM + side * (0.5 + np.ceil((_ON_LINE - 1) * shares))
    return cover


def mask_of(cover: Cover) -> Mask:
    """Mark the pixels that are on a line."""
    return cover >= _ON_LINE


def sample(cover: Cover, points: Points) -> Floats:
    """Interpolate a cover, which is 0 beyond its frame."""
    pairs = np.ascontiguousarray(points, complex).reshape(-1, 1).view(float)
    values = np.empty(points.shape)
    read_points(cover, pairs, values.reshape(-1))
    return values


def cast_rays(
    cover: Cover, origins: Points, directions: Points, slack: ArrayLike
) -> Floats:
    """Measure how far bundles of rays run inside a line, to a fraction of a pixel.

    `origins` and `directions` broadcast to (n_bundles, n_rays). A ray that runs along a
    line could be very long, so each ends at most `slack` beyond its bundle's shortest.
    """
    lengths = np.empty(np.broadcast(origins, directions).shape)
    rays = np.empty((*lengths.shape, 2), complex)
    rays[..., 0], rays[..., 1] = origins, directions
    measure_rays(cover, rays.view(float), np.full(len(rays), slack, float), lengths)
    return lengths
