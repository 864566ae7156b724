"""Convert and fill a large image a window at a time, so that it is never copied."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._imaging import _holes
from sedge._imaging._bands import Bands
from sedge._runtime._windows import Window

# Below this a copy is small, and quicker.
MIN_DEFERRED_PIXELS = 2_000_000

_LEVEL = 2
_SAMPLE_STEP = 8
_ROWS_AT_ONCE = 256


def check_for_windows(bands: Bands, image: ArrayLike, name: str) -> Any:
    """Do as `Bands.check_image`, for a caller that reads nothing but windows."""
    if (
        isinstance(image, np.ndarray)
        and image.ndim in (2, 3)
        and image.shape[0] * image.shape[1] >= MIN_DEFERRED_PIXELS
        and bands.copies(image.dtype)
    ):
        sample = bands.check_image(image[::_SAMPLE_STEP, ::_SAMPLE_STEP], name)
        return DeferredImage(bands, np.atleast_3d(image), name, sample)
    return bands.check_image(image, name)


class DeferredImage:
    """An (H, W, C) image whose windows are checked and filled when they are read.

    ``sample`` is a checked part of it, which settles its bands and dtype.
    """

    def __init__(
        self, bands: Bands, pixels: NDArray[Any], name: str, sample: NDArray[Any]
    ) -> None:
        self._bands, self._pixels, self._name = bands, pixels, name
        self.shape = (*pixels.shape[:2], sample.shape[2])
        self.dtype = sample.dtype
        if bands.depth is not None:
            depth = pixels[..., bands.depth]
            parts = [
                _holes.shrink(depth[top : top + _ROWS_AT_ONCE], _LEVEL)
                for top in range(0, len(depth), _ROWS_AT_ONCE)
            ]
            values, holes = np.concatenate(parts, axis=1)
            self._coarse = _holes.fill_holes(values, holes > 0)

    def __getitem__(self, window: Window) -> NDArray[Any]:
        if self._bands.depth is None:
            return self._bands.convert(self._pixels[window], self._name)
        rows, columns = map(_holes.fill_footprint(_LEVEL).context, window, self.shape)

        def fill(crop: NDArray[Any], band: int) -> NDArray[Any]:
            context = rows, columns
            return _holes.fill_window(band, self._coarse, _LEVEL, crop, window, context)

        return self._bands.convert(self._pixels[rows, columns], self._name, fill=fill)
