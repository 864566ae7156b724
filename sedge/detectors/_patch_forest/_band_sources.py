"""How the bands of an image reach the kernels that compute channels."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._checks._images import full_scale
from sedge._imaging._bands import Bands
from sedge._runtime._windows import Window, mirrored, rows_for_kernel


class BandSource(NamedTuple):
    """A group of bands in a window: the first arguments of a kernel, in order."""

    #: The part of the image that the window and its mirror images draw on. Each
    #: row is contiguous.
    crop: NDArray[Any]
    #: The row of the crop for each row of the window, and likewise the columns.
    rows: NDArray[np.int32]
    columns: NDArray[np.int32]
    #: Where in the window the crop's first column lies, unmirrored.
    first_column: int
    #: The bands of the crop to read. A grey image repeats its one for RGB.
    bands: NDArray[np.int32]
    #: For each, (white, low, gain): a value becomes (value / white - low) x gain.
    scaling: NDArray[np.float32]


def band_gains(group: list[int]) -> list[float]:
    """Return the gains that spread LUV, or a single band, over a byte."""
    # The kernels divide LUV by 270, the range of u and v, but L only reaches 100.
    return [255 * 2.7, 255, 255] if len(group) == 3 else [255]


def band_sources(
    image: NDArray[Any], bands: Bands, window: Window, reach: int
) -> Iterator[tuple[list[int], BandSource]]:
    """Yield each group of bands, with the arguments by which a kernel reads it.

    The kernel sees the window and ``reach`` more pixels on each side. The image
    continues as its mirror image.
    """
    (down, rows), (across, columns) = (
        mirrored_crop(span.start - reach, span.stop + reach, size)
        for span, size in zip(window, image.shape[:2], strict=True)
    )
    crop = rows_for_kernel(image[down, across])
    first_column = across.start - (window[1].start - reach)
    if not 0 <= first_column <= len(columns) - crop.shape[1]:
        raise ValueError("The window lies mostly outside the image.")

    for group, read, scaling in band_readings(bands, image.dtype, crop.shape[2]):
        yield group, BandSource(crop, rows, columns, first_column, read, scaling)


@lru_cache(maxsize=64)
def mirrored_crop(start: int, stop: int, size: int) -> tuple[slice, NDArray[np.int32]]:
    """Return the part of an axis that a range draws on, and its indices in that."""
    indices = mirrored(start, stop, size)
    first = int(indices.min())
    return slice(first, int(indices.max()) + 1), indices - first


@lru_cache(maxsize=16)
def band_readings(
    bands: Bands, dtype: np.dtype[Any], n_stored: int
) -> list[tuple[list[int], NDArray[np.int32], NDArray[np.float32]]]:
    """List each group, with its ``bands`` and ``scaling`` in a `BandSource`."""
    low, high = bands.ranges.T
    scaling = np.empty((len(bands), 3), np.float32)
    scaling[:, 0] = full_scale(dtype)
    scaling[:, 1] = low
    scaling[:, 2] = 1 / (high - low)
    return [
        (group, np.minimum(group, n_stored - 1, dtype=np.int32), scaling[group])
        for group in bands.groups
    ]
