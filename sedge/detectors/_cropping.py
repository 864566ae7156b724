"""Tiles for the grey and colour detectors that work on plain crops."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from sedge._checks._images import as_rgb, check_image
from sedge._runtime._parallel import count_threads, map_threads
from sedge._runtime._windows import Window, relative, split, whole
from sedge.detectors._base import TILE_SIDE, BaseEdgeDetector, EdgeMap

#: Takes a crop and a number of threads; the last two axes of its result are pixels.
CropFunction = Callable[[NDArray[Any], int | None], NDArray[np.float32]]


class CropDetector(BaseEdgeDetector):
    """A detector that treats a crop like any image.

    A subclass writes ``_detect_crop`` and, if it is local, ``_footprint``.
    """

    _added_parameters: ClassVar = {"level_exposure": False}

    def _check_image(self, image: NDArray[Any], name: str) -> NDArray[Any]:
        return as_rgb(check_image(image, name), name)

    def _detect_crop(self, image: NDArray[Any], n_jobs: int | None) -> EdgeMap:
        raise NotImplementedError

    def _detect(self, image: NDArray[Any], n_jobs: int | None) -> EdgeMap:
        return self._in_tiles(self._detect_crop, image, (), n_jobs)

    def _detect_window(self, image: NDArray[Any], window: Window, out: EdgeMap) -> None:
        out[...] = self._in_context(self._detect_crop, image, window)

    def _in_tiles(
        self,
        compute: CropFunction,
        image: NDArray[Any],
        leading_shape: tuple[int, ...],
        n_jobs: int | None,
    ) -> NDArray[np.float32]:
        """Compute a map or a stack of maps, in tiles if the detector is local."""
        n_threads = count_threads(n_jobs)
        if self._footprint() is None:
            return compute(image, n_threads)
        out = np.empty((*leading_shape, *image.shape[:2]), np.float32)

        def fill(tile: Window) -> None:
            out[..., *tile] = self._in_context(compute, image, tile)

        tiles = split(whole(image.shape), TILE_SIDE, n_threads)
        map_threads(fill, tiles, n_jobs)
        return out

    def _in_context(
        self, compute: CropFunction, image: NDArray[Any], window: Window
    ) -> NDArray[np.float32]:
        footprint, context = self._footprint(), whole(image.shape)
        if footprint is not None:
            context = footprint.around(window, image.shape)
        return compute(image[context], 1)[..., *relative(window, context)]
