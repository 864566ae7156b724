"""From cues to fragments: regions so small that none spans two objects."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._imaging._filters import add_weighted, blur, correlate, gaussian_taps, mirror
from sedge._merging._watershed import catchment_basins
from sedge.segmentation._objects._first_stage import (
    BACKGROUND_CUE,
    EDGE_CUE,
    RIM_CUE,
    WALL_CUE,
    Cues,
)
from sedge.segmentation._objects._graph import RegionGraph

# The relief is a sum of two blurs, each as (sigma in pixels, share). The fine one keeps
# boundaries in place. The wide one slopes away from them, so that a neck between two
# objects, or a gap in a wall, is a pass between two basins.
_BLURS = ((1.0, 0.7), (3.0, 0.3))
# The cues of a volume are a mean of three views, and need less blur.
_IN_VOLUMES = 0.75
# A voxel this many times as deep as wide is a section of its own. Basins would leak
# between such sections, so they are found in each alone.
_THICK_SLICES = 2.5
# Further from a cube, the numbers of a voxel's sides no longer say how objects look.
_DEPTHS = 1 / 4, 16


def voxel_depth(cues: Cues) -> float:
    """Return the depth of a voxel, in widths of a pixel. That of an image is 1."""
    if cues.planes.shape[1] == 1:
        return 1
    depth, height, width = cues.spacing
    return float(np.clip(depth / math.sqrt(height * width), *_DEPTHS))


class Fragmenter(NamedTuple):
    """The rules that cut an image into fragments."""

    #: The detector's share of the relief.
    edge_share: float
    #: A pixel that is less likely to lie in an object is in no fragment.
    min_foreground: float

    def cut(self, cues: Cues) -> tuple[NDArray[np.int32], RegionGraph]:
        """Return (Z, H, W) fragments from 1, with 0 elsewhere, and their graph."""
        depth = voxel_depth(cues)
        relief = self._relief(cues.planes, depth)
        outside = cues.planes[BACKGROUND_CUE] > int(255 * (1 - self.min_foreground))
        if cues.missing is not None:
            outside |= cues.missing
        if len(relief) > 1 and depth < _THICK_SLICES:
            fragments, _ = _basins(relief, outside, 0)
        else:
            fragments, count = np.empty(relief.shape, np.int32), 0
            for index, plane in enumerate(relief):
                fragments[index], count = _basins(plane, outside[index], count)
        return fragments, RegionGraph.measure(fragments, cues.planes, relief, depth)

    def _relief(self, planes: NDArray[np.uint8], depth: float) -> NDArray[np.float32]:
        """Return a landscape in [0, 1], low inside objects and high between them."""
        height = planes[BACKGROUND_CUE].astype(np.float32)
        height += planes[WALL_CUE]
        height += planes[RIM_CUE]
        height *= (1 - self.edge_share) / 255
        height += planes[EDGE_CUE] * np.float32(self.edge_share / 255)
        relief = np.zeros_like(height)
        for sigma, share in _BLURS:
            sigma *= _IN_VOLUMES if len(height) > 1 else 1
            add_weighted(_smooth(height, sigma, depth), share, relief)
        return relief


def _smooth(
    values: NDArray[np.float32], sigma: float, depth: float
) -> NDArray[np.float32]:
    """Blur a volume by a Gaussian whose sigma is in widths of a pixel."""
    radius = math.ceil(2 * sigma)
    taps, out = gaussian_taps(sigma, radius), np.empty_like(values)
    for plane, blurred in zip(values, out, strict=True):
        blur(mirror(plane, radius), taps, blurred)
    if len(values) > 1:
        radius = math.ceil(2 * sigma / depth)
        taps = gaussian_taps(sigma / depth, radius)[:, None]
        for row in range(values.shape[1]):
            padded = np.pad(out[:, row], ((radius, radius), (0, 0)), mode="symmetric")
            out[:, row] = correlate(padded, taps)
    return out


def _basins(
    relief: NDArray[np.float32], outside: NDArray[np.bool_], n_before: int
) -> tuple[NDArray[np.int32], int]:
    """Label basins after those before them, and return the last label too."""
    basins, n_labels = catchment_basins(relief, outside)
    basins += n_before + 1
    basins *= ~outside
    return basins, n_before + n_labels - 1  # One of the labels was that of the outside.
