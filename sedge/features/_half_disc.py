"""The distance between the histograms of two halves of a disc."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._checks._parameters import check_choice, check_number
from sedge._imaging._filters import (
    N_ORIENTATIONS,
    ORIENTATIONS,
    Floats,
    add_enlarged,
    correlate,
    mirror,
    rotated_grid,
)
from sedge._runtime._buffers import Buffers
from sedge._runtime._dispatch import VectorKernels
from sedge._runtime._parallel import map_threads
from sedge._runtime._windows import map_strips
from sedge.features._histograms import (
    WHOLE_SHARE,
    Histograms,
    bin_shares,
    check_histograms,
    normalize_distances,
)

_kernels = VectorKernels("sedge.features._half_disc_kernels")

#: Far above the radii of Pb, which are 2 to 24 px. It bounds the padding.
MAX_RADIUS = 256
#: Up to this radius, a row of a disc sums within 16 bits.
MAX_POINT_RADIUS = 63
SMOOTHINGS = (None, "parabola", "localize")

# Up to this radius in cells, a whole disc sums within 16 bits.
_MAX_CELL_RADIUS = 6
# A point's orientation is rounded to one of this many, each with its own table.
_N_POINT_ANGLES = 32
# Added to a parabola's slope, so that "localize" does not divide by 0 at its peak.
_FLAT_SLOPE = 0.1
# The smoothing window's half-axes. It is long along the boundary, and so joins
# contours without shifting them. A parabola needs three samples across.
_BREADTH_PER_RADIUS = 0.4
_LEAST_HALF_AXIS = 1.5


class _RowCuts(NamedTuple):
    """Discs of several radii, as runs of pixels in the rows of one square window."""

    #: Of shape (n_discs, n_angles, n_rows + 1, 4): the columns at which a row begins,
    #: meets the diameter, leaves it, and ends. Rows outside the disc hold zeros.
    columns: NDArray[np.int32]
    #: For each disc, the rows above its centre and the number of its pixels.
    reaches: NDArray[np.intp]
    areas: Floats


def half_disc_gradient(
    levels: ArrayLike,
    radius: float,
    *,
    n_bins: int | None = None,
    distance: str = "chi2",
    kernel_width: float = 1.0,
    smoothing: str | None = "parabola",
    n_jobs: int | None = None,
) -> Floats:
    """Compare the two halves of a disc around each pixel, at eight orientations.

    Each half has a histogram of sum 1, g or h. Pixels on the diameter count half for
    each side, and the image is mirrored at its border.

    Discs wider than 6 px are built from square cells of ``ceil(radius / 6)`` pixels
    and the result is interpolated, so a larger radius takes less time.

    Parameters
    ----------
    levels : array-like of shape (H, W), uint8
        A channel, or labels such as those of `texton_map`.
    radius : float
        Of the disc, from 1 to 256 pixels.
    n_bins : int, optional
        Number of soft bins over the levels 0 to 255, at least 3. By default the
        levels are labels, and each is a bin.
    distance : {"chi2", "l1", "l2", "emd"}, default="chi2"
        "chi2" is ``sum((g - h)**2 / (g + h)) / 2``, "l1" is ``sum(abs(g - h)) / 2``
        and "l2" is ``sqrt(sum((g - h)**2) / 2)``. "emd", the earth mover's distance,
        is the least work that turns g into h, with 1 from the first bin to the last.
        Any two labels are 1 apart, so for them it equals "l1".
    kernel_width : float, default=1.0
        Each pixel is spread over the bins by a triangular kernel that reaches this
        many bins to each side. 0 gives hard bins. Labels are never spread.
    smoothing : {"parabola", "localize", None}, default="parabola"
        "parabola" is Savitzky-Golay smoothing: it averages along the boundary and
        fits a parabola across it. "localize" also divides by the distance to the
        parabola's peak, which narrows the ridges.
    n_jobs : int, optional
        Number of threads.

    Returns
    -------
    ndarray of shape (H, W, 8), float32
        Entry k is for a boundary that runs at ``k * pi / 8``, counter-clockwise
        from horizontal as displayed. In [0, 1] without smoothing.

    See Also
    --------
    half_disc_gradient_at : The same measure at chosen points.

    Examples
    --------
    >>> import numpy as np
    >>> from sedge.features import half_disc_gradient
    >>> labels = np.zeros((20, 20), np.uint8)
    >>> labels[:, 10:] = 1
    >>> int(half_disc_gradient(labels, 5)[10, 10].argmax())
    4
    """
    channel = _check_levels(levels)
    histograms = check_histograms(n_bins, distance, kernel_width)
    radius = check_number(radius, "radius", at_least=1, at_most=MAX_RADIUS)
    check_choice(smoothing, "smoothing", SMOOTHINGS)
    cells = cell_gradient(channel, radius, histograms, smoothing, n_jobs)
    out = np.zeros((N_ORIENTATIONS, *channel.shape), np.float32)
    add_cells(cells, cell_size(radius), out, n_jobs)
    return np.moveaxis(out, 0, -1)


def half_disc_gradient_at(
    levels: ArrayLike,
    points: ArrayLike,
    orientations: ArrayLike,
    radii: Sequence[float],
    *,
    n_bins: int | None = None,
    distance: str = "chi2",
    kernel_width: float = 1.0,
    n_jobs: int | None = None,
) -> Floats:
    """Compare the two halves of discs around some pixels, each at its own angle.

    The discs are exact and nothing is smoothed. The time per point is linear in
    the radius.

    Parameters
    ----------
    levels : array-like of shape (H, W), uint8
        A channel, or labels such as those of `texton_map`.
    points : array-like of shape (n_points, 2), int
        Rows and columns.
    orientations : array-like of shape (n_points,)
        Directions of the boundary in radians, counter-clockwise from horizontal
        as displayed. They are rounded to multiples of ``pi / 32``.
    radii : sequence of float
        Of the discs, from 1 to 63 pixels.
    n_bins, distance, kernel_width
        As in `half_disc_gradient`.
    n_jobs : int, optional
        Number of threads.

    Returns
    -------
    ndarray of shape (n_points, n_radii), float32
        The distances, in [0, 1].
    """
    channel = _check_levels(levels)
    histograms = check_histograms(n_bins, distance, kernel_width)
    pixels, angles = check_points(points, orientations, channel.shape)
    cuts, reaches, areas = _row_cuts(check_radii(radii, MAX_POINT_RADIUS))
    margin = int(reaches.max())
    padded = mirror(channel, margin)
    share_tables = _share_tables(histograms, int(channel.max()))

    # The kernel goes down the image once, and keeps only the rows of one disc.
    by_row = np.argsort(pixels[:, 0], kind="stable")
    pixels, angles = pixels.take(by_row, axis=0), angles[by_row]
    sums = np.zeros((len(pixels), len(reaches)), np.float32)
    ring_shape = 2 * margin + 1, padded.shape[1] + 1, _kernels.BIN_LANES

    def fill(some: slice) -> None:
        with Buffers() as buffers:
            ring = buffers.borrow(ring_shape, np.uint16)
            ring[:, 0] = 0
            for table in share_tables:
                _kernels.compare_halves_at(
                    padded,
                    table,
                    pixels[some],
                    angles[some],
                    cuts,
                    reaches,
                    _kernels.TERMS[distance],
                    ring,
                    sums[some],
                )

    map_strips(fill, len(pixels), n_jobs)
    out = np.empty_like(sums)
    out[by_row] = sums / (areas * WHOLE_SHARE)
    normalize_distances(out, histograms, areas)
    return out


def check_radii(radii: Any, largest: int = MAX_RADIUS) -> tuple[float, ...]:
    """Return a short sequence of radii as a tuple."""
    if np.ndim(radii) != 1 or not 1 <= len(radii) <= 16:
        raise ValueError(
            f"radii must be a sequence of 1 to 16 numbers, such as (5, 10, 20), got "
            f"{radii!r}."
        )
    return tuple(
        check_number(radius, "Each of radii", at_least=1, at_most=largest)
        for radius in radii
    )


def cell_size(radius: float) -> int:
    """Return the side in pixels of the cells that make up a disc."""
    return math.ceil(radius / _MAX_CELL_RADIUS)


def cell_gradient(
    levels: NDArray[np.uint8],
    radius: float,
    histograms: Histograms,
    smoothing: str | None,
    n_jobs: int | None,
) -> Floats:
    """Compute `half_disc_gradient` of checked input, as (8, rows, columns) of cells."""
    cell = cell_size(radius)
    margin = int(radius / cell)
    height, width = _count_cells(levels.shape, cell)
    planes, occupied = _pool_cells(levels, cell, margin, histograms, n_jobs)

    down, right = _opposite_pairs(radius / cell).T
    offsets = down * planes.shape[2] + right
    n_cells_in_disc = 2 * np.count_nonzero(offsets) + 1
    scale = 1 / (WHOLE_SHARE * n_cells_in_disc)
    term = _kernels.TERMS[histograms.distance]
    out = np.empty((N_ORIENTATIONS, height, width), np.float32)

    def compare(rows: slice) -> None:
        _kernels.compare_halves(
            planes, occupied, offsets, margin, term, scale, out, rows.start, rows.stop
        )

    map_strips(compare, height, n_jobs)
    normalize_distances(out, histograms, np.float32(n_cells_in_disc))
    smooth_cells(out, radius / cell, smoothing, n_jobs)
    return out


def smooth_cells(
    cells: Floats, radius: float, smoothing: str | None, n_jobs: int | None
) -> None:
    """Smooth the planes of all orientations in place. ``radius`` is in cells."""
    if smoothing is None:
        return
    fits = _parabola_fits(radius)
    map_threads(
        lambda k: _smooth(cells[k], fits[k], localize=smoothing == "localize"),
        range(N_ORIENTATIONS),
        n_jobs,
    )


def add_cells(cells: Floats, cell: int, out: Floats, n_jobs: int | None) -> None:
    """Add planes of cells to as many planes of pixels."""
    map_threads(lambda k: add_enlarged(cells[k], cell, out[k]), range(len(out)), n_jobs)


def _check_levels(levels: ArrayLike) -> NDArray[np.uint8]:
    array = np.asarray(levels)
    if array.ndim != 2 or array.size == 0 or array.dtype != np.uint8:
        raise ValueError(
            f"levels must be a non-empty uint8 array of shape (H, W), got "
            f"{array.dtype} of shape {array.shape}. Convert a channel with "
            "skimage.util.img_as_ubyte, and labels below 256 with astype(np.uint8)."
        )
    return np.require(array, None, ["C", "A"])


def check_points(
    points: ArrayLike, orientations: ArrayLike, shape: tuple[int, ...]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the points, and each one's orientation as an index."""
    pixels, radians = np.asarray(points), np.asarray(orientations, dtype=float)
    if pixels.shape[1:] != (2,) or pixels.dtype.kind not in "iu":
        raise ValueError(
            f"points must be integers of shape (n_points, 2), got {pixels.dtype} of "
            f"shape {pixels.shape}. For the pixels of a mask, use np.argwhere."
        )
    if ((pixels < 0) | (pixels >= shape)).any():
        raise ValueError(f"points must be (row, column) inside the shape {shape}.")
    if radians.shape != (len(pixels),) or not (np.abs(radians) < 1e6).all():
        raise ValueError(
            f"orientations must be {len(pixels)} finite angles in radians, one per "
            f"point, got an array of shape {radians.shape}."
        )
    angles = np.rint(radians * (_N_POINT_ANGLES / np.pi)).astype(np.intp)
    return pixels.astype(np.intp, copy=False), angles % _N_POINT_ANGLES


def _share_tables(histograms: Histograms, highest_level: int) -> NDArray[np.uint16]:
    """Tabulate each level's shares as (n_tables, 256, as many bins as a vector has)."""
    bins, shares = bin_shares(histograms.n_bins, histograms.kernel_width)
    table = np.zeros((256, 256), np.uint16)
    np.put_along_axis(table, bins, shares, axis=1)
    if histograms.is_cumulative:
        table = table.cumsum(axis=1, dtype=np.uint16)
    lanes = _kernels.BIN_LANES
    n_tables = int(bins[highest_level].max()) // lanes + 1
    return np.stack(np.hsplit(table[:, : n_tables * lanes], n_tables))


def _count_cells(shape: tuple[int, ...], cell: int) -> tuple[int, int]:
    """Count the rows and columns of the cells that cover an image."""
    return math.ceil(shape[0] / cell), math.ceil(shape[1] / cell)


def _pool_cells(
    levels: NDArray[np.uint8],
    cell: int,
    margin: int,
    histograms: Histograms,
    n_jobs: int | None,
) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Return each bin's plane of cells, and which of its blocks are not empty."""
    n_rows, n_columns = _count_cells(levels.shape, cell)
    frame = margin * cell
    spare_rows = n_rows * cell - levels.shape[0]
    spare_columns = n_columns * cell - levels.shape[1]
    padding = [(frame, frame + spare_rows), (frame, frame + spare_columns)]
    padded = np.pad(levels, padding, mode="symmetric")

    bins, shares = bin_shares(histograms.n_bins, histograms.kernel_width)
    # Running sums go on past the highest level, and a tile must get them all too.
    highest_level = 255 if histograms.is_cumulative else levels.max()
    n_planes = int(bins[highest_level].max()) + 1
    height = n_rows + 2 * margin
    # One more block holds the margins, which are narrower than it.
    n_blocks = math.ceil(n_columns / _kernels.BLOCK_WIDTH) + 1
    width = n_blocks * _kernels.BLOCK_WIDTH
    planes = np.zeros((n_planes, height, width), np.uint8)
    occupied = np.zeros((height, n_blocks, n_planes), np.uint8)

    def fill(rows: slice) -> None:
        sums = np.zeros((n_planes, width), np.uint32)
        _kernels.pool_cells(
            padded, bins, shares, cell, sums, planes, occupied, rows.start, rows.stop
        )

    map_strips(fill, height, n_jobs)
    if histograms.is_cumulative:
        for below, plane in pairwise(planes):
            # Each cell's shares were rounded, so their sum may pass the whole.
            plane[:] = below + np.minimum(plane, WHOLE_SHARE - below)
        np.maximum.accumulate(occupied, axis=2, out=occupied)
    return planes, occupied


@lru_cache
def _opposite_pairs(radius: float) -> NDArray[np.intp]:
    """List half a disc's (row, column) offsets by sector, with (0, 0) after each.

    Sector 2k is diameter k itself; the odd sectors lie between the diameters.
    """
    reach = int(radius)
    offsets = np.argwhere(np.hypot(*rotated_grid(reach, 0)) <= radius) - reach
    down, right = offsets.T
    # In steps between diameters. Rounding makes the angle of one a whole number.
    angles = np.round(np.arctan2(-down, right) / ORIENTATIONS[1], 9)
    in_half = (angles >= 0) & (angles < N_ORIENTATIONS) & offsets.any(axis=1)
    offsets, angles = offsets[in_half], angles[in_half]

    sectors = (np.floor(angles) + np.ceil(angles)).astype(np.intp)
    by_sector = offsets[np.argsort(sectors, kind="stable")]
    ends = np.bincount(sectors, minlength=2 * N_ORIENTATIONS).cumsum()
    return np.insert(by_sector, ends, 0, axis=0)


@lru_cache
def _row_cuts(radii: tuple[float, ...]) -> _RowCuts:
    """Tabulate where each row of each disc starts, is cut and ends."""
    reaches = np.array(radii).astype(np.intp)
    margin = int(reaches.max())
    distances = np.hypot(*rotated_grid(margin, 0))
    discs = distances <= np.array(radii)[:, None, None]
    starts = discs.argmax(axis=2)
    ends = starts + discs.sum(axis=2)

    columns = np.zeros((len(radii), _N_POINT_ANGLES, 2 * margin + 2, 4), np.int32)
    for angle in range(_N_POINT_ANGLES):
        _, across = rotated_grid(margin, angle * np.pi / _N_POINT_ANGLES)
        meets = starts + (discs & (across < 0)).sum(axis=2)
        leaves = starts + (discs & (across <= 0)).sum(axis=2)
        columns[:, angle, :-1] = np.stack([starts, meets, leaves, ends], axis=-1)
    return _RowCuts(columns, reaches, discs.sum(axis=(1, 2), dtype=np.float32))


@lru_cache
def _parabola_fits(radius: float) -> Floats:
    """Build the filters that fit a + b t + c t**2, with t across the boundary.

    The shape is (n_orientations, 3, side, side), for a, b and c.
    """
    length = max(radius, _LEAST_HALF_AXIS)
    breadth = max(_BREADTH_PER_RADIUS * radius, _LEAST_HALF_AXIS)
    fits = []
    for orientation in ORIENTATIONS:
        along, across = rotated_grid(int(length), orientation)
        inside = (along / length) ** 2 + (across / breadth) ** 2 <= 1
        filters = np.zeros((3, *inside.shape), np.float32)
        design = np.vander(across[inside] / breadth, 3, increasing=True)
        # Rounding hides the last bits, in which LAPACK's builds differ.
        filters[:, inside] = np.linalg.pinv(design).round(7)
        fits.append(filters)
    return np.array(fits)


def _smooth(plane: Floats, fits: Floats, *, localize: bool) -> None:
    """Replace each value, in place, by that of the parabola fitted around it."""
    padded = mirror(plane, fits.shape[-1] // 2)
    np.maximum(correlate(padded, fits[0], out=plane), 0, out=plane)
    if localize:
        slope, bend = correlate(padded, fits[1]), correlate(padded, fits[2])
        # The parabola's peak lies |slope / (2 bend)| away, if it bends down.
        plane *= np.maximum(-2 * bend, 0) / (np.abs(slope) + _FLAT_SLOPE)
