"""Simplify the arcs of a map so that none crosses another or changes its side."""

import numpy as np
from numpy.typing import NDArray

from sedge._runtime._extras import import_extra
from sedge.curves._polylines import Flags, Points, find_vertices
from sedge.curves._ranges import Indices, indices_of, offsets_of

# Below this, a tolerance hardly removes a corner of a pixel, so the next one is 0.
_MIN_TOLERANCE = 0.5


def simplify_arcs(points: Points, offsets: Indices, tolerance: float) -> Flags:
    """Mark the points to keep, of arcs that touch one another only at their ends.

    The points are the corners of pixels, as (column, row), and each step is one side.
    Each arc is simplified alone, and the segments that then conflict are done again
    more finely. That ends at the latest with the arcs as they were.
    """
    is_vertex = find_vertices(points, offsets, tolerance)
    is_last = np.zeros(len(points), bool)
    is_last[offsets[1:] - 1] = True
    is_exact = tolerance == 0
    while not is_exact:
        vertices = np.flatnonzero(is_vertex)
        is_segment = ~is_last[vertices[:-1]]
        firsts, lasts = vertices[:-1][is_segment], vertices[1:][is_segment]
        is_faulty = _find_conflicts(points, firsts, lasts)
        starts, stops = firsts[is_faulty], lasts[is_faulty] + 1
        again = indices_of(starts, stops)
        tolerance = tolerance / 2 if tolerance > _MIN_TOLERANCE else 0
        is_exact = not len(again)
        if not is_exact:
            is_added = find_vertices(
                points[again], offsets_of(stops - starts), tolerance
            )
            is_vertex[again[is_added]] = True
    return is_vertex


def owners_of(offsets: Indices) -> Indices:
    """Return, for each item of some packed sequences, the index of its sequence."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def _find_conflicts(points: Points, firsts: Indices, lasts: Indices) -> Flags:
    """Mark the segments, each of which stands for the points between its two.

    Two segments cross only if one has swept over an end of the other on its way from
    the true arc (Saalfeld, 1999). Or else they coincide.
    """
    # A point as one number, which orders the points row by row.
    width = int(points[:, 0].max()) + 1
    keys = (points[:, 1] * width + points[:, 0]).astype(np.int64)
    ends = np.sort([keys[firsts], keys[lasts]], axis=0)
    vertices, ends = np.unique(ends.ravel(), return_inverse=True)
    low, high = ends.reshape(2, -1)
    _, twins, n_twins = np.unique(
        low * len(vertices) + high, return_inverse=True, return_counts=True
    )
    is_faulty = n_twins[twins] > 1

    runs = points.take(indices_of(firsts, lasts + 1), axis=0)
    offsets = offsets_of(lasts + 1 - firsts)
    run, vertex = _find_near(runs, offsets, vertices, width)
    is_foreign = (vertex != low[run]) & (vertex != high[run])
    run, vertex = run[is_foreign], vertex[is_foreign]
    rows, columns = np.divmod(vertices[vertex], width)
    is_faulty[run[_is_swept(runs, offsets, run, columns + 1j * rows)]] = True
    return is_faulty


def _find_near(
    runs: Points, offsets: Indices, vertices: Indices, width: int
) -> tuple[Indices, Indices]:
    """Pair each run of points with the indices of the vertices in its bounding box."""
    (left, top), (right, bottom) = (
        each.reduceat(runs, offsets[:-1]).astype(np.int64).T
        for each in (np.minimum, np.maximum)
    )
    rows = indices_of(top, bottom + 1)
    run = owners_of(offsets_of(bottom + 1 - top))
    starts = vertices.searchsorted(rows * width + left[run])
    stops = vertices.searchsorted(rows * width + right[run], "right")
    return run.repeat(stops - starts), indices_of(starts, stops)


def _is_swept(
    runs: Points, offsets: Indices, run: Indices, places: NDArray[np.complex128]
) -> Flags:
    """Tell whether each place lies between its run of points and that run's chord."""
    shapely = import_extra("shapely", "geo")
    # 1. Polygons are slow to make, and few places are as near to a chord as its run.
    points, owners = runs.view(complex)[:, 0], owners_of(offsets)
    origins = points[offsets[:-1]]
    turns = (points[offsets[1:] - 1] - origins).conj()
    asides = np.abs(((points - origins[owners]) * turns[owners]).imag)
    reach = np.maximum.reduceat(asides, offsets[:-1])
    is_swept: Flags = np.abs(((places - origins[run]) * turns[run]).imag) <= reach[run]

    # 2. Test those.
    if is_swept.any():
        doubtful, which = np.unique(run[is_swept], return_inverse=True)
        starts, stops = offsets[doubtful], offsets[doubtful + 1]
        in_rings = owners_of(offsets_of(stops - starts))
        rings = shapely.linearrings(runs[indices_of(starts, stops)], indices=in_rings)
        near = places[is_swept]
        areas = shapely.polygons(rings)[which]
        is_swept[is_swept] = shapely.intersects_xy(areas, near.real, near.imag)
    return is_swept
