"""What the forests' channels share: how bands reach a kernel, and patch features."""

from collections.abc import Iterator
from itertools import combinations, product
from math import comb
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._checks._images import full_scale
from sedge._imaging._bands import Bands
from sedge._runtime._windows import Window, for_kernel, mirrored


class PatchLayout(NamedTuple):
    """The features of a square patch: each value, and differences between cells."""

    side: int
    #: The rows, and columns, of the cells that are compared in the coarser blur.
    cells: tuple[int, ...]

    def count_features(self, n_channels: int) -> int:
        """Count the lookups and the self-similarities."""
        return n_channels * (self.side**2 + comb(len(self.cells) ** 2, 2))

    def offsets(self, n_channels: int, strides: tuple[int, ...]) -> NDArray[np.int32]:
        """Give each feature as the two bytes whose difference it is.

        Parameters
        ----------
        n_channels : int
            Number of channels. One more follows them, which is 0 in the first blur.
        strides : tuple of int
            Those of an array with axes (row, blur, channel, column), in any order
            in memory.

        Returns
        -------
        ndarray of shape (n_features, 2)
            Offsets from a patch's first cell: the lookups, then the
            self-similarities.
        """
        down, blur, deep, across = strides
        channels = np.arange(n_channels)[:, None] * deep
        side = np.arange(self.side)
        cells = (side[:, None] * down + side * across).ravel()
        # Any zero would do; the nearest is in cache in both layouts.
        zeros = n_channels * deep + (cells if deep < across else 0 * cells)
        lookups = np.stack(np.broadcast_arrays(channels + cells, zeros), axis=-1)
        grid = [r * down + c * across for r, c in product(self.cells, repeat=2)]
        pairs = blur + channels[..., None] + np.array(list(combinations(grid, 2)))
        offsets = np.concatenate([lookups.reshape(-1, 2), pairs.reshape(-1, 2)])
        return offsets.astype(np.int32)


def band_gains(group: list[int]) -> list[float]:
    """Return the gains that spread LUV, or a single band, over a byte."""
    return [255 * 2.7, 255, 255] if len(group) == 3 else [255]


def band_sources(
    image: NDArray[Any], bands: Bands, window: Window, reach: int
) -> Iterator[tuple[list[int], tuple[Any, ...]]]:
    """Yield each group of bands, with the arguments by which a kernel reads it.

    The kernel sees the window and ``reach`` more pixels on each side. The image
    continues as its mirror image.
    """
    rows, columns = (
        mirrored(span.start - reach, span.stop + reach, size)
        for span, size in zip(window, image.shape, strict=False)
    )
    top, left = int(rows.min()), int(columns.min())
    crop = for_kernel(image[top : rows.max() + 1, left : columns.max() + 1])
    first_column = left - (window[1].start - reach)
    if not 0 <= first_column <= len(columns) - crop.shape[1]:
        raise ValueError("The window lies mostly outside the image.")

    scaling = np.empty((len(bands), 3), np.float32)
    scaling[:, 0] = full_scale(image.dtype)
    scaling[:, 1] = bands.ranges[:, 0]
    scaling[:, 2] = 1 / (bands.ranges[:, 1] - bands.ranges[:, 0])
    pixels = crop, rows - top, columns - left, first_column
    for group in bands.groups:
        read = np.array([min(band, crop.shape[2] - 1) for band in group], np.int32)
        yield group, (*pixels, read, scaling[group[0] : group[-1] + 1])
