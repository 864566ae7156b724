"""Meaningful boundaries: level lines too contrasted to arise by chance."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import sedge.curves._level_line_kernels as _kernels
from sedge._checks._parameters import check_choice, check_number
from sedge._checks._types import ImageLike
from sedge._merging._roots import find_roots
from sedge._runtime._parallel import map_threads
from sedge.curves._curves import Curves, pack_meaningful
from sedge.curves._levels import dilate, to_levels, to_opponents
from sedge.curves._polylines import cut_at
from sedge.curves._ranges import offsets_of

# The kernel's `Line`, which explains the fields.
_LINE = np.dtype(
    [
        ("high", "i4"),
        ("side", "i4"),
        ("level", "i4"),
        ("n_cells", "i4"),
        ("n_measured", "i4"),
        ("weakest", "i4"),
        ("closed", "i4"),
        ("checksum", "i4"),
    ]
)

# Gradients are independent two pixels apart, which on a diagonal is three cells.
_SAMPLES_PER_CELL = 1 / 3

# The squared gradient of a step of one level, which rounding alone can make.
_ROUNDING = 2

# Where gradients are isolated, flat cells up to this far from one count as its rivals.
_RIVAL_REACH = 3

# A photograph has fewer lines to keep, for each batch of levels, than one in so many
# pixels. If there are more, the batch is traced again.
_PIXELS_PER_KEPT_LINE = 16


def meaningful_boundaries(
    image: ImageLike,
    *,
    epsilon: float = 1.0,
    maximal: bool = True,
    n_jobs: int | None = None,
) -> Curves:
    """Find the level lines that are too long and contrasted to be due to chance.

    This is the a contrario test of Desolneux, Moisan and Morel [1]_. A line that
    takes ``n`` steps between pixels, and whose weakest gradient is ``g``, has
    ``N * H(g) ** (n / 3)`` false alarms. ``N`` counts the image's level lines, and
    ``H(g)`` is the share of its gradients that reach ``g``.

    Parameters
    ----------
    image : array-like of shape (H, W) or (H, W, 3), or Raster
        Grey or RGB. It is levelled unless it has 8 bits, and curves end at its missing
        pixels. Colour is reduced to luma.
    epsilon : float, default=1.0
        Keep the lines with fewer false alarms than this. It bounds the mean
        number of detections in white noise.
    maximal : bool, default=True
        An edge holds a bundle of nested level lines. If true, keep the best line
        of each bundle.
    n_jobs : int, optional
        Number of threads, as in scikit-learn.

    Returns
    -------
    Curves
        Most significant first. Each is closed or has both ends on the image's
        border or at missing pixels, has the brighter side on its right as displayed,
        and crosses no other.

    See Also
    --------
    meaningful_edgelets : Finds parts of outlines; here one weak point rejects
        a whole line.

    References
    ----------
    .. [1] A. Desolneux, L. Moisan and J.-M. Morel, "Edge Detection by Helmholtz
       Principle", Journal of Mathematical Imaging and Vision 14(3), 2001.

    Examples
    --------
    >>> import numpy as np
    >>> from sedge.curves import meaningful_boundaries
    >>> image = np.zeros((40, 40))
    >>> image[10:30, 10:30] = 1
    >>> (outline,) = meaningful_boundaries(image)
    >>> outline.closed, float(outline.points.min()), float(outline.points.max())
    (True, 9.5, 29.5)
    """
    epsilon = check_number(epsilon, "epsilon", above=0)
    check_choice(maximal, "maximal", (True, False))
    levels = to_levels(image)
    grey = np.rint(to_opponents(levels.planes)[0]).astype(np.int16)
    if min(grey.shape) < 2:
        return Curves([], grey.shape)
    framed, width = np.pad(grey, 1, constant_values=-1).ravel(), grey.shape[1] + 2

    # 1. Trace every line, and keep those that may be meaningful. Every extremum has a
    # line around it, which bounds N before any tracing.
    rarity = _gradient_rarity(grey, levels.excluded) * _SAMPLES_PER_CELL
    least_rarity = np.log10(max(_count_extrema(grey), 1)) - np.log10(epsilon)
    lines, n_lines = _trace_lines(
        framed, width, levels.excluded, rarity, least_rarity, n_jobs
    )

    # 2. Test them, now that N is known.
    significance = lines["n_measured"] * rarity[lines["weakest"]]
    significance -= np.log10(max(n_lines, 1))
    kept = np.flatnonzero(significance > -np.log10(epsilon))
    if len(kept) > _kernels.MAX_LINES:
        raise ValueError(
            f"{len(kept)} level lines are meaningful, and the limit is "
            f"{_kernels.MAX_LINES}. Lower epsilon, or cut the image into tiles."
        )

    # 3. Keep the best line of each bundle.
    if maximal and len(kept):
        distinct, copy_of = _find_copies(lines[kept])
        bundles = _label_bundles(_label_sides(framed, width, lines[kept[distinct]]))
        kept = kept[_best_of_each(bundles[copy_of], significance[kept])]

    # 4. List their points, without those that the filling of gaps made up.
    offsets = offsets_of(lines["n_cells"][kept] + 1)
    points = np.empty((offsets[-1], 2))
    _kernels.list_points(framed, width, lines[kept], points)
    if levels.excluded is not None:
        points, offsets, sources = cut_at(points, offsets, levels.excluded)
        kept = kept[sources]
    return pack_meaningful(points, offsets, grey.shape, significance[kept], epsilon)


def _gradient_rarity(
    grey: NDArray[np.int16], excluded: NDArray[np.bool_] | None = None
) -> NDArray[np.float64]:
    """Tabulate the rarity, ``-log10(H)``, by the squared gradient of a 2x2 cell."""
    squared = np.square(grey[1:, 1:] - grey[:-1, :-1], dtype=np.int32)
    squared += np.square(grey[1:, :-1] - grey[:-1, 1:], dtype=np.int32)
    n_values = int(squared.max()) + 1
    if excluded is not None:
        squared[excluded[:-1, :-1]] = 0
    counts = np.bincount(squared.ravel(), minlength=n_values)
    n_reaching = np.maximum(np.cumsum(counts[::-1])[::-1], 1)

    # Flat cells are left out, or a saturated sky would make every gradient rare. But
    # then a noiseless drawing's edges would be common, so where gradients are
    # isolated, half the cells near one count.
    is_sloping = squared > 0
    n_near = np.count_nonzero(dilate(is_sloping, _RIVAL_REACH))
    n_cells = np.max([np.count_nonzero(is_sloping), n_near / 2, 1])
    rarity = np.log10(n_cells / n_reaching)
    rarity[: _ROUNDING + 1] = 0
    return rarity


def _count_extrema(grey: NDArray[np.int16]) -> int:
    """Count the inner pixels above, or below, all eight neighbours."""
    count = 0
    for plane in (grey, -grey):
        beside = np.maximum(plane[:, :-2], plane[:, 2:])
        triple = np.maximum(beside, plane[:, 1:-1])
        around = np.maximum(np.maximum(triple[:-2], triple[2:]), beside[1:-1])
        count += int(np.count_nonzero(plane[1:-1, 1:-1] > around))
    return count


def _trace_lines(
    framed: NDArray[np.int16],
    width: int,
    excluded: NDArray[np.bool_] | None,
    rarity: NDArray[np.float64],
    least_rarity: float,
    n_jobs: int | None,
) -> tuple[NDArray[Any], int]:
    """Return the lines rarer than ``least_rarity`` by level, and count all lines."""
    skipped = None if excluded is None else np.pad(excluded, 1).view(np.uint8).ravel()
    usual_room = framed.size // _PIXELS_PER_KEPT_LINE + 1024

    def trace_batch(first: int, room: int = usual_room) -> tuple[NDArray[Any], int]:
        lines = np.empty(room, _LINE)
        traced = np.zeros(framed.size, np.uint32)
        n_lines, n_kept = _kernels.trace_batch(
            framed, skipped, width, first, rarity, least_rarity, traced, lines
        )
        if n_kept > room:
            return trace_batch(first, n_kept)
        return lines[:n_kept].copy(), n_lines

    batches = map_threads(trace_batch, range(0, 256, _kernels.LEVELS_PER_BATCH), n_jobs)
    lines = np.concatenate([kept for kept, _ in batches])
    n_lines = sum(count for _, count in batches)
    return lines[np.argsort(lines["level"], kind="stable")], n_lines


def _find_copies(lines: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return one line of each route through the cells, and each line's route.

    A sharp edge holds up to 255 lines with one route, which need nesting only once.
    """
    # A route is known by where it starts and by the checksum of its cracks.
    routes = lines["high"].astype(np.int64) << 32 | lines["checksum"].astype(np.uint32)
    _, distinct, copy_of = np.unique(routes, return_index=True, return_inverse=True)
    return distinct, copy_of


def _label_sides(
    framed: NDArray[np.int16], width: int, lines: NDArray[Any]
) -> NDArray[np.int32]:
    """Cut the image along lines; return the region below and above each line."""
    crossings = np.empty(lines["n_cells"].sum(dtype=np.int64) + len(lines), np.int64)
    n_crossings = _kernels.list_crossings(framed, width, lines, crossings)
    crossings = crossings[:n_crossings]
    crossings.sort()
    sides = np.full((len(lines), 2), -1, np.int32)
    _kernels.label_sides(crossings, sides)
    return sides


def _label_bundles(sides: NDArray[np.int32]) -> NDArray[np.intp]:
    """Label each line with the lowest line of its bundle.

    Two lines are in one bundle if they are all that bounds some region, and that
    region lies above one and below the other.
    """
    below, above = sides.T
    n_regions = len(sides) + 1
    n_lines_over = np.bincount(below, minlength=n_regions)
    n_lines_under = np.bincount(above, minlength=n_regions)
    is_slope = (n_lines_over == 1) & (n_lines_under == 1)
    line_under = np.zeros(n_regions, np.intp)
    line_under[above] = np.arange(len(sides))
    lowest = np.where(is_slope[below], line_under[below], np.arange(len(sides)))
    return find_roots(lowest)


def _best_of_each(
    bundles: NDArray[np.intp], significance: NDArray[np.float64]
) -> NDArray[np.intp]:
    """Pick each bundle's best line; among equals, the middle one, at mid-edge."""
    best = np.full(len(bundles), -np.inf)
    np.maximum.at(best, bundles, significance)
    tied = np.flatnonzero(significance == best[bundles])
    tied = tied[np.argsort(bundles[tied], kind="stable")]
    _, first, count = np.unique(bundles[tied], return_index=True, return_counts=True)
    return tied[first + count // 2]
