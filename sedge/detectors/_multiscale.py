"""Average a detector's maps over several sizes of the image."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from sedge._checks._parameters import check_number
from sedge._imaging._resample import linear_taps, resample
from sedge._runtime._windows import (
    Footprint,
    Window,
    relative,
    scratch,
    shape_of,
    split,
    whole,
)
from sedge.detectors._base import BaseEdgeDetector, EdgeMap
from sedge.detectors._wrappers import DetectorWrapper, check_detector

_MIN_SCALE, _MAX_SCALE = 1 / 16, 4
_MAX_DENOMINATOR = 64
_MAX_SCALED_SIDE = 1152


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

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit a clone of the detector on the images at their own size.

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
        self.detector_ = clone(check_detector(self.detector)).fit(X, y)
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
        return [
            (
                Fraction(s).limit_denominator(_MAX_DENOMINATOR),
                np.float32(w / sum(weights)),
            )
            for s, w in zip(scales, weights, strict=True)
        ]

    def _footprint(self) -> Footprint | None:
        inner = self._inner()._footprint()
        if inner is None:
            return None
        scales = [scale for scale, _ in self._weighted_scales()]
        return Footprint(
            math.ceil((inner.reach + 4) / min(scales)) + 4,
            math.lcm(*((inner.period / scale).numerator for scale in scales)),
        )

    def _detect(self, image: NDArray[Any], n_jobs: int | None) -> EdgeMap:
        inner = self._inner()
        if inner._footprint() is not None:
            return super()._detect(image, n_jobs)

        def detect(resized: NDArray[Any], window: Window, out: EdgeMap) -> None:
            out[...] = inner._detect(inner._check_image(resized, "image"), n_jobs)[
                window
            ]

        edges = np.empty(image.shape[:2], np.float32)
        everything = Footprint(_MAX_SCALE * max(image.shape), 1)
        self._average(detect, everything, image, whole(image.shape), edges)
        return edges

    def _detect_window(self, image: NDArray[Any], window: Window, out: EdgeMap) -> None:
        inner = self._inner()
        footprint = inner._footprint()
        assert footprint is not None
        largest = max(float(scale) for scale, _ in self._weighted_scales())
        for tile in split(window, int(_MAX_SCALED_SIDE / max(1.0, largest))):
            part = out[relative(tile, window)]
            self._average(inner._detect_window, footprint, image, tile, part)

    def _average(
        self,
        detect: Callable[[NDArray[Any], Window, EdgeMap], None],
        footprint: Footprint,
        image: NDArray[Any],
        window: Window,
        out: EdgeMap,
    ) -> None:
        # Wrappers may nest, so each level borrows its own memory.
        level = f"multiscale {self._depth()}"
        out.fill(0)
        edges = scratch(f"{level} edges", out.shape, np.float32)
        for scale, weight in self._weighted_scales():
            if scale == 1:
                detect(image, window, edges)
            else:
                _detect_resized(detect, footprint, image, scale, window, edges, level)
            edges *= weight
            out += edges
        np.minimum(out, 1, out=out)

    def _depth(self) -> int:
        depth, detector = 0, self._inner()
        while hasattr(detector, "detector"):
            depth, detector = depth + 1, detector.detector
        return depth


def _detect_resized(
    detect: Callable[[NDArray[Any], Window, EdgeMap], None],
    footprint: Footprint,
    image: NDArray[Any],
    scale: Fraction,
    window: Window,
    out: EdgeMap,
    level: str,
) -> None:
    """Resize just the part of the image that a window needs, and its map back."""
    sizes = [math.ceil(size * scale) for size in image.shape[:2]]
    back = [linear_taps(window[axis], 1 / scale, sizes[axis]) for axis in range(2)]
    wanted = back[0].source, back[1].source
    needed = (
        footprint.context(wanted[0], sizes[0]),
        footprint.context(wanted[1], sizes[1]),
    )
    rows, columns = (linear_taps(needed[a], scale, image.shape[a]) for a in range(2))
    resized = scratch(f"{level} image", (*shape_of(needed), image.shape[2]), np.float32)
    resample(image[rows.source, columns.source], rows, columns, resized)
    edges = scratch(f"{level} resized edges", shape_of(wanted), np.float32)
    detect(resized, relative(wanted, needed), edges)
    resample(edges[..., None], back[0], back[1], out[..., None])
