"""Resize by an exact ratio, a window at a time, with no dependence on the window."""

import math
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._checks._images import full_scale
from sedge._runtime._dispatch import VectorKernels
from sedge._runtime._windows import rows_for_kernel

_kernels = VectorKernels("sedge._imaging._resample_kernels")


class Taps(NamedTuple):
    """The source pixels that make each pixel along one axis, and their weights."""

    #: The part of the source that is read. Indices count from its start.
    source: slice
    #: Both of shape (n_pixels, n_taps). Each row of weights sums to 1.
    indices: NDArray[np.int32]
    weights: NDArray[np.float32]


def linear_taps(span: slice, scale: Fraction, source_size: int) -> Taps:
    """Interpolate linearly, with the triangle widened against aliasing if shrinking."""
    return _linear_taps(span.start, span.stop, scale, source_size)


@lru_cache(maxsize=64)
def _linear_taps(first: int, end: int, scale: Fraction, source_size: int) -> Taps:
    # In units of 1 / (2 * up) source pixels, every position is a whole number.
    up, down = scale.numerator, scale.denominator
    radius = 2 * max(up, down)
    source_pixel = 2 * up
    pixels = np.arange(first, end)[:, None]
    centres = (2 * pixels + 1) * down - up

    first_inside = (centres - radius) // source_pixel + 1
    n_taps = math.ceil(2 * radius / source_pixel)
    indices = first_inside + np.arange(n_taps)
    weights = np.maximum(radius - np.abs(source_pixel * indices - centres), 0)

    # Past its ends, the source repeats its first and last pixel.
    indices = indices.clip(0, source_size - 1)
    start, stop = int(indices[0, 0]), int(indices[-1, -1]) + 1
    return Taps(
        slice(start, stop),
        (indices - start).astype(np.int32),
        (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32),
    )


def resample(
    part: NDArray[Any], rows: Taps, columns: Taps, out: NDArray[np.float32]
) -> None:
    """Resample ``image[rows.source, columns.source]``, as floats with white at 1."""
    read = tuple(taps.source.stop - taps.source.start for taps in (rows, columns))
    written = len(rows.indices), len(columns.indices), part.shape[2]
    if part.shape[:2] != read or out.shape != written:
        raise ValueError("The arrays do not match the taps.")
    _kernels.resample(
        rows_for_kernel(part),
        full_scale(part.dtype),
        rows.indices,
        rows.weights,
        columns.indices,
        columns.weights,
        out,
    )
