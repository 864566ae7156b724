"""Resize and warp annotations along with their images."""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._annotations._base import none_if_empty
from sedge._annotations._boundaries import Boundaries
from sedge._annotations._targets import Annotation
from sedge._imaging._resizing import Scales, Warp, resize, scaled_shape

# An interpolated line is where it exceeds a share of its crest. These shares leave a
# line of one pixel unbroken at any angle: at any size, and warped at 0.8 of its size.
_RESIZED_LINE_LEVEL, _WARPED_LINE_LEVEL = 0.25, 0.1

_Resample = Callable[[NDArray[Any]], NDArray[Any]]


def resize_annotation(annotation: Annotation, scales: Scales) -> Annotation:
    """Return the annotation of the image that `resize` makes."""
    old_shape = annotation.shape
    rows, columns = (
        np.minimum((np.arange(new) + 0.5) / float(scale), old - 1).astype(np.intp)
        for new, scale, old in zip(
            scaled_shape(old_shape, scales), scales, old_shape, strict=True
        )
    )

    def resize_lines(lines: NDArray[np.bool_]) -> NDArray[np.bool_]:
        crest = min(float(min(scales)), 1)
        return resize(_as_image(lines), scales)[..., 0] > _RESIZED_LINE_LEVEL * crest

    return _resampled(annotation, lambda a: a[np.ix_(rows, columns)], resize_lines)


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
    # A copy, as a part may fail the checks that the whole has passed.
    result = copy(annotation)
    is_drawn = isinstance(annotation, Boundaries)
    result.array = (of_lines if is_drawn else of_areas)(annotation.array)
    if annotation.ignore is not None:
        result.ignore = none_if_empty(of_areas(annotation.ignore))
    if annotation.unlabelled is not None:
        result.unlabelled = none_if_empty(of_areas(annotation.unlabelled))
    if is_drawn and result.ignore is not None:
        result.array &= ~result.ignore
    return result
