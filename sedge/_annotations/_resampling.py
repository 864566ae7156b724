"""Resize and warp annotations along with their images."""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._annotations._boundaries import Boundaries
from sedge._annotations._targets import Annotation
from sedge._imaging._resizing import Scales, Warp, resize, resize_nearest

# An interpolated line is where it exceeds a share of its crest. These shares leave a
# line of one pixel unbroken at any angle: at any size, and warped at 0.8 of its size.
_RESIZED_LINE_LEVEL, _WARPED_LINE_LEVEL = 0.25, 0.1

_Resample = Callable[[NDArray[Any]], NDArray[Any]]


def resize_annotation(annotation: Annotation, scales: Scales) -> Annotation:
    """Return the annotation of the image that `resize` makes."""

    def resize_lines(lines: NDArray[np.bool_]) -> NDArray[np.bool_]:
        crest = min(float(min(scales)), 1)
        return resize(_as_image(lines), scales)[..., 0] > _RESIZED_LINE_LEVEL * crest

    return _resampled(annotation, partial(resize_nearest, scales=scales), resize_lines)


def warp_annotation(annotation: Annotation, warp: Warp) -> Annotation:
    """Return the annotation of what a warp reads."""

    def warp_lines(lines: NDArray[np.bool_]) -> NDArray[np.bool_]:
        if warp.is_exact:
            return warp.pick(lines)
        return warp.interpolate(lines) > _WARPED_LINE_LEVEL

    return _resampled(annotation, warp.pick, warp_lines)


def with_thin_lines(
    annotation: Annotation, boundaries: NDArray[np.bool_]
) -> Annotation:
    """Replace drawn lines by their ``boundaries()``, which a crop cannot shift."""
    if isinstance(annotation, Boundaries):
        annotation = copy(annotation)
        annotation.array = boundaries
    return annotation


def _as_image(lines: NDArray[np.bool_]) -> NDArray[np.uint8]:
    return lines[..., None] * np.uint8(255)


def _resampled(
    annotation: Annotation, of_areas: _Resample, of_lines: _Resample
) -> Annotation:
    result = annotation._moved(of_areas)
    if isinstance(annotation, Boundaries):
        result.array = of_lines(annotation.array)
        if result.ignore is not None:
            result.array &= ~result.ignore
    return result
