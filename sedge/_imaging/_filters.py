"""Oriented filtering of float planes, shared by the cues, textons and sPb."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._checks._images import as_float
from sedge._runtime._dispatch import VectorKernels
from sedge._runtime._parallel import count_threads, map_threads

_kernels = VectorKernels("sedge._imaging._filter_kernels")

Floats = NDArray[np.float32]

N_ORIENTATIONS = 8
#: Directions of a boundary, counter-clockwise from horizontal as displayed.
ORIENTATIONS = np.arange(N_ORIENTATIONS) * np.pi / N_ORIENTATIONS


def rotated_grid(reach: int, orientation: float) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return a square window's coordinates along and across a boundary."""
    rows, columns = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    cos, sin = np.cos(orientation), np.sin(orientation)
    # Rounding puts the pixels of a diagonal exactly on it.
    along, across = np.round(
        [columns * cos - rows * sin, rows * cos + columns * sin], 9
    )
    return along, across


def correlate(padded: Floats, kernel: Floats, out: Floats | None = None) -> Floats:
    """Correlate where the kernel fits, spending nothing on its zeros."""
    if out is None:
        out = np.empty(np.subtract(padded.shape, kernel.shape) + 1, np.float32)
    scratch = np.empty(kernel.size, np.intp), np.empty(kernel.size + 1, np.float32)
    _kernels.correlate(padded, kernel, *scratch, out)
    return out


def luminance(rgb: NDArray[Any]) -> Floats:
    """Return the grey version of a checked (H, W, 3) image."""
    red, green, blue = (as_float(rgb[..., channel]) for channel in range(3))
    return np.ascontiguousarray(0.299 * red + 0.587 * green + 0.114 * blue)


def mirror(plane: NDArray[Any], margin: int) -> NDArray[Any]:
    """Pad a plane with its mirror image."""
    return np.pad(np.ascontiguousarray(plane), margin, mode="symmetric")


def add_weighted(plane: Floats, weight: float, out: Floats) -> None:
    """Add a multiple of a plane to a contiguous one, without a temporary."""
    _kernels.add_weighted(plane.ravel(), weight, out.ravel())


def _locate_in_cells(
    pixels: NDArray[Any], factor: int, n_cells: int
) -> tuple[NDArray[np.int32], Floats]:
    """Return the cell centre before each pixel, and the share of the next one."""
    position = np.clip((pixels + 0.5) / factor - 0.5, 0, n_cells - 1)
    before = position.astype(np.int32)
    return before, (position - before).astype(np.float32)


def add_enlarged(plane: Floats, factor: int, out: Floats) -> None:
    """Add to ``out`` a plane that has one value per square of ``factor`` pixels."""
    if factor == 1:
        out += plane
        return
    tables = [
        table
        for n_pixels, n_cells in zip(out.shape, plane.shape, strict=True)
        for table in _locate_in_cells(np.arange(n_pixels), factor, n_cells)
    ]
    wide = np.empty((len(plane), out.shape[1]), np.float32)
    _kernels.add_enlarged(plane, *tables, wide, out)


def oriented_slopes(planes: Floats, weights: Floats, n_jobs: int | None) -> Floats:
    """Sum weighted absolute slopes across each orientation, inside a 1 px frame."""
    height, width = planes.shape[1] - 2, planes.shape[2] - 2
    normals = np.column_stack([np.cos(ORIENTATIONS), np.sin(ORIENTATIONS)])
    out = np.zeros((N_ORIENTATIONS, height, width), np.float32)

    def fill(start: int, stop: int) -> None:
        scratch = np.empty((2, width), np.float32)
        _kernels.add_slopes(
            planes, weights, normals.astype(np.float32), scratch, out, start, stop
        )

    in_bands(fill, height, n_jobs)
    return out


def nearest_centres(samples: Floats, centres: Floats) -> NDArray[np.uint8]:
    """Label each column of ``samples`` with the nearest of at most 256 centres."""
    labels = np.empty(samples.shape[1], np.uint8)
    scratch = np.zeros((len(samples), 64), np.float32)
    _kernels.nearest_centres(samples, centres, scratch, labels)
    return labels


def in_bands(fill: Callable[[int, int], None], n_rows: int, n_jobs: int | None) -> None:
    """Call ``fill(start, stop)`` on one band of rows per thread."""
    n_bands = min(count_threads(n_jobs), n_rows)
    map_threads(
        lambda band: fill(n_rows * band // n_bands, n_rows * (band + 1) // n_bands),
        range(n_bands),
        n_jobs,
    )
