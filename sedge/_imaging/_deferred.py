"""Convert, fill and tint a large image by windows, so that it is never copied."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._imaging import _holes
from sedge._imaging._bands import Bands
from sedge._imaging._tint import TINT_FOOTPRINT, tint_window
from sedge._runtime._windows import Window, whole

# Below this a copy is small, and quicker.
MIN_DEFERRED_PIXELS = 2_000_000

# Holes are filled from a whole map that was halved this many times.
_LEVEL = 2
# Every eighth pixel is enough to settle an image's bands and dtype.
_SAMPLE_STEP = 8
# A multiple of the coarse map's step.
_ROWS_AT_ONCE = 256


def convert_lazily(
    pixels: NDArray[Any], conversion: Callable[[NDArray[Any]], NDArray[Any]]
) -> Any:
    """Convert a small image now, and a large one as it is sliced."""
    if conversion is np.asarray or not _is_large(pixels):
        return conversion(pixels)
    return ConvertedImage(pixels, conversion)


class ConvertedImage:
    """An (H, W, C) image whose windows pass through a conversion of each pixel."""

    ndim = 3

    def __init__(
        self, pixels: NDArray[Any], conversion: Callable[[NDArray[Any]], NDArray[Any]]
    ) -> None:
        self._pixels, self._conversion = pixels, conversion
        corner = conversion(pixels[:1, :1])
        self.shape, self.dtype = (*pixels.shape[:2], corner.shape[2]), corner.dtype

    def __getitem__(self, window: Window) -> NDArray[Any]:
        return self._conversion(self._pixels[window])

    def __array__(self, dtype: None = None, copy: None = None) -> NDArray[Any]:
        return self._conversion(self._pixels)


def check_for_windows(bands: Bands, image: Any, name: str) -> Any:
    """Do as `Bands.check_image`, for a caller that reads nothing but windows."""
    needs_copy = isinstance(image, ConvertedImage) or bands.copies(image.dtype)
    if needs_copy and _is_large(image):
        sample = bands.check_image(image[::_SAMPLE_STEP, ::_SAMPLE_STEP], name)
        return DeferredImage(bands, image, name, sample)
    return bands.check_image(image, name)


def _is_large(image: Any) -> bool:
    return bool(image.shape[0] * image.shape[1] >= MIN_DEFERRED_PIXELS)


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
        context = _holes.fill_footprint(_LEVEL).around(window, self.shape)

        def fill(crop: NDArray[Any], band: int) -> NDArray[Any]:
            return _holes.fill_window(band, self._coarse, _LEVEL, crop, window, context)

        return self._bands.convert(self._pixels[context], self._name, fill=fill)


def tint_lazily(image: Any) -> Any:
    """Tint a small checked image now, and a large one as it is sliced."""
    tinted = TintedImage(image)
    return tinted if _is_large(image) else tinted[whole(image.shape)]


class TintedImage:
    """A checked grey image whose windows are tinted when they are read."""

    def __init__(self, pixels: Any) -> None:
        self._pixels = pixels
        self.shape, self.dtype = (*pixels.shape[:2], 3), pixels.dtype

    def __getitem__(self, window: Window) -> NDArray[Any]:
        context = TINT_FOOTPRINT.around(window, self.shape)
        return tint_window(self._pixels[context], window, context)
