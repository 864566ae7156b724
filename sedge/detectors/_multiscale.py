"""Average a detector's maps over several sizes of the image."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sedge._checks._parameters import check_number
from sedge._checks._types import Images, Targets
from sedge._imaging._resample import linear_taps, resample
from sedge._runtime._buffers import Buffers
from sedge._runtime._parallel import map_threads
from sedge._runtime._windows import (
    Footprint,
    Window,
    count_useful_threads,
    relative,
    shape_of,
    split,
    whole,
)
from sedge.detectors._base import TILE_SIDE, BaseEdgeDetector, EdgeMap, fits_one_tile
from sedge.detectors._traits import Traits
from sedge.detectors._wrappers import DetectorWrapper, check_detector

_MIN_SCALE, _MAX_SCALE = 1 / 16, 4
# Scales are exact fractions, so that a chunk's pixels fall where the whole image's do.
# The larger the denominator, the further apart the places at which a chunk can start.
_MAX_DENOMINATOR = 64
# Bounds the memory of an enlarged tile, and holds a whole tile at twice its size.
_MAX_SCALED_SIDE = 1152
# Pixels that linear interpolation reads beyond a window, with room for rounding.
_RESAMPLING_REACH = 4

#: Writes the map of one window of an image into an array.
_WindowDetector = Callable[[NDArray[Any], Window, EdgeMap], None]


class _Level(NamedTuple):
    """One of the maps that are averaged."""

    detect: _WindowDetector
    footprint: Footprint
    scale: Fraction
    weight: np.float32


class Multiscale(DetectorWrapper):
    """Run a detector at several sizes of the image, and average the maps.

    Around a fitted detector it works at once, with no call to ``fit``.

    Parameters
    ----------
    detector : edge detector
        Any of sedge's detectors.
    scales : sequence of float, default=(0.5, 1, 2)
        Factors from 1/16 to 4 by which the image is resized. Each is taken as the
        nearest fraction whose denominator is at most 64.
    weights : sequence of float, optional
        The weight of each scale in the average. By default it is
        ``1 / sqrt(scale)``, since enlarged images answer more to texture.
    n_jobs : int, optional
        Number of threads. By default, that of ``detector``.

    Attributes
    ----------
    detector_ : edge detector
        The fitted clone of ``detector``, after ``fit``.

    Examples
    --------
    >>> import sedge
    >>> from skimage import data
    >>> sedge.Multiscale(sedge.load_pretrained()).detect(data.chelsea()).shape
    (300, 451)
    """

    _immediate_parameters = ("scales", "weights")

    def __init__(
        self,
        detector: BaseEdgeDetector,
        scales: Sequence[float] = (0.5, 1, 2),
        *,
        weights: Sequence[float] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.detector = detector
        self.scales = scales
        self.weights = weights
        self.n_jobs = n_jobs

    def fit(self, X: Images, y: Targets | None = None) -> Self:
        """Fit a clone of the detector on the images at their own size.

        A shipped model, and one in `Prefit`, is kept as it is.

        Parameters
        ----------
        X : sequence of images
            As the detector takes them.
        y : sequence of annotations
            As the detector takes them.

        Returns
        -------
        self
        """
        self._weighted_scales()
        check_detector(self.detector)
        self.detector_ = self._fit_detector(X, y)
        return self

    def _weighted_scales(self) -> list[tuple[Fraction, np.float32]]:
        if np.ndim(self.scales) != 1 or len(self.scales) == 0:
            raise ValueError(
                f"scales must be a sequence such as (0.5, 1, 2), got {self.scales!r}."
            )
        scales = [
            check_number(
                scale, "Each of scales", at_least=_MIN_SCALE, at_most=_MAX_SCALE
            )
            for scale in self.scales
        ]
        weights = [s**-0.5 for s in scales] if self.weights is None else self.weights
        if np.shape(weights) != (len(scales),):
            raise ValueError(
                f"weights must hold one number for each of the {len(scales)} scales, "
                f"got {weights!r}."
            )
        weights = [
            check_number(weight, "Each of weights", above=0) for weight in weights
        ]
        fractions = map(_as_fraction, scales)
        shares = [np.float32(weight / sum(weights)) for weight in weights]
        return list(zip(fractions, shares, strict=True))

    def _scales(self) -> list[Fraction]:
        return [scale for scale, _ in self._weighted_scales()]

    def _local_levels(self) -> list[_Level]:
        """List the levels of a detector that has a footprint."""
        levels = []
        for scale, weight in self._weighted_scales():
            detector = self._inner()._for_scale(float(scale))
            footprint = detector._footprint()
            assert footprint is not None
            levels.append(_Level(detector._detect_window, footprint, scale, weight))
        return levels

    def _footprint(self) -> Footprint | None:
        if self._inner()._footprint() is None:
            return None
        each = [scaled_footprint(at.footprint, at.scale) for at in self._local_levels()]
        reaches, periods = zip(*each, strict=True)
        return Footprint(max(reaches), math.lcm(*periods))

    def _traits(self) -> Traits:
        inner = self._inner()._traits()
        limit, largest = inner.size_limit, max(self._scales())
        if limit is not None:
            limit = limit.when_scaled(float(largest))
        return inner._replace(
            footprint=self._footprint(), thin=False, oriented=False, size_limit=limit
        )

    def _detect(self, image: NDArray[Any], n_jobs: int | None) -> EdgeMap:
        inner = self._inner()
        is_local = inner._footprint() is not None
        if is_local and not fits_one_tile(image.shape):
            return super()._detect(image, n_jobs)
        window, edges = whole(image.shape), np.empty(image.shape[:2], np.float32)
        if is_local:
            self._detect_window(
                image, window, edges, count_useful_threads(window, n_jobs)
            )
            return edges

        def detect(resized: NDArray[Any], window: Window, out: EdgeMap) -> None:
            pixels = inner._check_image(resized, "image")
            out[...] = inner._detect_checked(pixels, n_jobs)[window]

        everything = Footprint(_MAX_SCALE * max(image.shape), 1)
        levels = [_Level(detect, everything, *at) for at in self._weighted_scales()]
        _average(levels, image, window, edges)
        return edges

    def _detect_window(
        self, image: NDArray[Any], window: Window, out: EdgeMap, n_threads: int = 1
    ) -> None:
        levels = self._local_levels()
        enlargement = max(Fraction(1), *(level.scale for level in levels))
        for tile in split(window, int(_MAX_SCALED_SIDE / enlargement)):
            _average(levels, image, tile, out[relative(tile, window)], n_threads)


@lru_cache
def _as_fraction(scale: float) -> Fraction:
    return Fraction(scale).limit_denominator(_MAX_DENOMINATOR)


def _average(
    levels: list[_Level],
    image: NDArray[Any],
    window: Window,
    out: EdgeMap,
    n_threads: int = 1,
) -> None:
    """Write the levels' weighted sum. It has the same order on any threads."""

    def weigh(level: _Level, part: Window, edges: EdgeMap) -> None:
        if level.scale == 1:
            level.detect(image, part, edges)
        else:
            detect_resized(
                level.detect, level.footprint, image, level.scale, part, edges
            )
        edges *= level.weight

    with Buffers() as buffers:
        if n_threads == 1:
            edges = buffers.borrow(out.shape, np.float32)
            weigh(levels[0], window, out)
            for level in levels[1:]:
                weigh(level, window, edges)
                out += edges
        else:
            maps = [out, *buffers.borrow((len(levels) - 1, *out.shape), np.float32)]
            tasks = [
                (levels[index], part, maps[index][relative(part, window)])
                for index, part in _share_levels(levels, window, n_threads)
            ]
            map_threads(lambda task: weigh(*task), tasks, n_threads)
            for edges in maps[1:]:
                out += edges
    np.minimum(out, 1, out=out)


def _share_levels(
    levels: list[_Level], window: Window, n_threads: int
) -> list[tuple[int, Window]]:
    """List the parts of each level, the slowest first, so that threads end together.

    Tiles of the image would have very wide margins at the small scales.
    """
    scales = [float(level.scale) for level in levels]
    work = sum(scale**2 for scale in scales)
    parts = []
    # A part of an enlarged image has fewer edges than one of the image itself.
    for index in sorted(range(len(levels)), key=lambda i: (scales[i] < 1, scales[i])):
        n_sharing = math.ceil(n_threads * scales[index] ** 2 / work)
        side = int(TILE_SIDE / scales[index])
        parts += [(index, part) for part in split(window, side, n_sharing)]
    return parts


@lru_cache
def scaled_footprint(inner: Footprint, scale: Fraction) -> Footprint:
    """Return the footprint of a detector that runs at this size of the image."""
    reach = math.ceil((inner.reach + _RESAMPLING_REACH) / scale)
    # A crop must start on the detector's period once it is resized.
    return Footprint(reach + _RESAMPLING_REACH, (inner.period / scale).numerator)


def detect_resized(
    detect: _WindowDetector,
    footprint: Footprint,
    image: NDArray[Any],
    scale: Fraction,
    window: Window,
    out: EdgeMap,
) -> None:
    """Resize just the part of the image that a window needs, and its map back."""
    height, width, n_bands = image.shape
    scaled_shape = math.ceil(height * scale), math.ceil(width * scale)

    # Work backwards: the part of the scaled map that the window is made from, the part
    # of the scaled image which that needs, and the part of the image which makes that.
    rows_back = linear_taps(window[0], 1 / scale, scaled_shape[0])
    columns_back = linear_taps(window[1], 1 / scale, scaled_shape[1])
    wanted = rows_back.source, columns_back.source
    needed = footprint.around(wanted, scaled_shape)
    rows = linear_taps(needed[0], scale, height)
    columns = linear_taps(needed[1], scale, width)

    with Buffers() as buffers:
        resized = buffers.borrow((*shape_of(needed), n_bands), np.float32)
        resample(image[rows.source, columns.source], rows, columns, resized)
        edges = buffers.borrow(shape_of(wanted), np.float32)
        detect(resized, relative(wanted, needed), edges)
        # The kernel writes whole rows, which a tile of a wider map does not have.
        restored = buffers.borrow((*out.shape, 1), np.float32)
        resample(edges[..., None], rows_back, columns_back, restored)
        out[...] = restored[..., 0]
