"""Filters over float32 planes, which round alike on every processor.

A plane is a C-contiguous (H, W) array. The filters do not pad: give them a plane from
`mirror`, and they return the part where the kernel fits.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sedge._checks._images import full_scale
from sedge._runtime._dispatch import VectorKernels
from sedge._runtime._windows import map_strips, rows_for_kernel

_kernels = VectorKernels("sedge._imaging._filter_kernels")

Floats = NDArray[np.float32]

#: As in Martin, Fowlkes and Malik (2004). The half-disc kernel is compiled for it.
N_ORIENTATIONS = 8
#: Directions of a boundary, counter-clockwise from horizontal as displayed.
ORIENTATIONS = np.arange(N_ORIENTATIONS) * np.pi / N_ORIENTATIONS

#: The shares of red, green and blue in grey, from ITU-R BT.601.
LUMA_WEIGHTS = (0.299, 0.587, 0.114)


def gaussian_taps(
    sigma: float, radius: int, dtype: DTypeLike = np.float32
) -> NDArray[Any]:
    """Sample a Gaussian from ``-radius`` to ``radius``, scaled to sum to 1."""
    distances = np.arange(-radius, radius + 1)
    taps = np.exp(-0.5 * (distances / sigma) ** 2)
    return (taps / taps.sum()).astype(dtype)


def rotated_grid(reach: int, orientation: float) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return a square window's coordinates along and across a boundary."""
    rows, columns = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    cos, sin = np.cos(orientation), np.sin(orientation)
    along = columns * cos - rows * sin
    across = rows * cos + columns * sin
    # Rounding puts the pixels of a diagonal exactly on it.
    return along.round(9), across.round(9)


def correlate(padded: Floats, kernel: Floats, out: Floats | None = None) -> Floats:
    """Correlate where the kernel fits, spending nothing on its zeros."""
    if out is None:
        out = np.empty(np.subtract(padded.shape, kernel.shape) + 1, np.float32)
    offsets = np.empty(kernel.size, np.intp)
    weights = np.empty(kernel.size + 1, np.float32)  # the list ends with a zero
    _kernels.correlate(padded, kernel, offsets, weights, out)
    return out


def blur(padded: Floats, taps: Floats, out: Floats | None = None) -> Floats:
    """Correlate with 1-D taps along the rows, and then down the columns."""
    along_rows = correlate(padded, taps.reshape(1, -1))
    return correlate(along_rows, taps.reshape(-1, 1), out)


def gaussian_radius(sigma: float) -> int:
    """Return how far `gaussian_filter` reaches."""
    return int(4 * sigma + 0.5)


def gaussian_filter(
    plane: Floats, sigma: float, orders: tuple[int, int] = (0, 0)
) -> Floats:
    """Blur a whole plane, or with an order of 1 take its slope along that axis.

    It rounds as SciPy's function does, so ties fall as in scikit-image's Canny.
    """
    source = mirror(np.asarray(plane, np.float32), gaussian_radius(sigma))
    sums, width = np.empty(source.shape[1]), source.shape[1]
    passes = (width, (len(plane), width)), (1, plane.shape)
    for (step, shape), order in zip(passes, orders, strict=True):
        out = np.empty(shape, np.float32)
        taps = _half_of_gaussian(sigma, order)
        _kernels.correlate_in_pairs(source, step, taps, (-1) ** order, sums, out)
        source = out
    return source


@lru_cache
def _half_of_gaussian(sigma: float, order: int) -> NDArray[np.float64]:
    radius = gaussian_radius(sigma)
    taps = gaussian_taps(sigma, radius, np.float64)[: radius + 1]
    return taps * np.arange(-radius, 1) / sigma**2 if order else taps


def luminance(rgb: NDArray[Any]) -> Floats:
    """Return the grey version of a checked (H, W, 3) image."""
    is_grey = rgb.strides[2] == 0  # as `as_rgb` views it
    bands = rows_for_kernel(rgb[..., : 1 if is_grey else 3])
    grey = np.empty(rgb.shape[:2], np.float32)
    weights = np.array(LUMA_WEIGHTS, np.float32)
    _kernels.mix_bands(bands, full_scale(rgb.dtype), weights, grey)
    return grey


def mirror(plane: NDArray[Any], margin: int) -> NDArray[Any]:
    """Pad a plane with its mirror image."""
    if plane.ndim != 2 or not 0 < margin <= min(plane.shape):
        return np.pad(np.ascontiguousarray(plane), margin, mode="symmetric")
    # The usual case, in a fifth of the time that `np.pad` takes for a small plane.
    height, width = plane.shape
    padded = np.empty((height + 2 * margin, width + 2 * margin), plane.dtype)
    rows = padded[margin:-margin]
    rows[:, margin:-margin] = plane
    rows[:, :margin] = plane[:, margin - 1 :: -1]
    rows[:, -margin:] = plane[:, : -margin - 1 : -1]
    padded[:margin] = rows[margin - 1 :: -1]
    padded[-margin:] = rows[: -margin - 1 : -1]
    return padded


def add_weighted(plane: Floats, weight: float, out: Floats) -> None:
    """Add a multiple of a plane to a contiguous one, without a temporary."""
    _kernels.add_weighted(plane.ravel(), weight, out.ravel())


def _locate_in_cells(
    n_pixels: int, factor: int, n_cells: int
) -> tuple[NDArray[np.int32], Floats]:
    """Return the cell centre before each pixel, and the share of the next one."""
    position = np.clip((np.arange(n_pixels) + 0.5) / factor - 0.5, 0, n_cells - 1)
    before = position.astype(np.int32)
    return before, (position - before).astype(np.float32)


def add_enlarged(plane: Floats, factor: int, out: Floats) -> None:
    """Add to ``out`` a plane that has one value per square of ``factor`` pixels."""
    if factor == 1:
        out += plane
        return
    height, width = out.shape
    rows, row_shares = _locate_in_cells(height, factor, plane.shape[0])
    columns, column_shares = _locate_in_cells(width, factor, plane.shape[1])
    widened = np.empty((len(plane), width), np.float32)
    _kernels.add_enlarged(plane, rows, row_shares, columns, column_shares, widened, out)


def oriented_slopes(planes: Floats, weights: Floats, n_jobs: int | None) -> Floats:
    """Sum weighted absolute slopes across each orientation, inside a 1 px frame."""
    height, width = planes.shape[1] - 2, planes.shape[2] - 2
    normals = np.column_stack([np.cos(ORIENTATIONS), np.sin(ORIENTATIONS)])
    normals = normals.astype(np.float32)
    out = np.zeros((N_ORIENTATIONS, height, width), np.float32)

    def fill(rows: slice) -> None:
        slopes = np.empty((2, width), np.float32)
        _kernels.add_slopes(
            planes, weights, normals, slopes, out, rows.start, rows.stop
        )

    map_strips(fill, height, n_jobs)
    return out


def nearest_centres(samples: Floats, centres: Floats) -> NDArray[np.uint8]:
    """Label each column of ``samples`` with the nearest of at most 256 centres."""
    labels = np.empty(samples.shape[1], np.uint8)
    block = np.zeros((len(samples), _kernels.BLOCK_SIZE), np.float32)
    _kernels.nearest_centres(samples, centres, block, labels)
    return labels


def move_centres(samples: Floats, labels: NDArray[np.uint8], centres: Floats) -> None:
    """Move each centre to the mean of its columns of ``samples``, if it has any."""
    sums = np.zeros((len(centres), len(samples) + 1))
    _kernels.move_centres(samples, labels, sums, centres)
