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


def _find_conflicts(
    points: Points, firsts: Indices, lasts: Indices
) -> NDArray[np.bool_]:
    """Mark the segments, each of which stands for the points between its two."""
    shapely = import_extra("shapely", "geo")
    ends = np.stack([points[firsts], points[lasts]], axis=1)
    segments = shapely.linestrings(ends)
    one, other = shapely.STRtree(segments).query(segments)
    one, other = one[one != other], other[one != other]

    # 1. Segments with a common end conflict if they leave it in one direction.
    corners = ends @ [1, 1j]
    is_joined, is_faulty = np.zeros(len(one), bool), np.zeros(len(ends), bool)
    for i, j in (0, 0), (0, 1), (1, 0), (1, 1):
        joint = corners[one, i]
        turn = (corners[one, 1 - i] - joint) * (corners[other, 1 - j] - joint).conj()
        is_common = joint == corners[other, j]
        is_faulty[one[is_common & (turn.imag == 0) & (turn.real > 0)]] = True
        is_joined |= is_common

    # 2. Any others conflict if they touch.
    one, other = one[~is_joined], other[~is_joined]
    is_faulty[one[shapely.intersects(segments[one], segments[other])]] = True

    # 3. A segment must not have swept over a vertex on its way from the true arc.
    bent = np.flatnonzero(~is_faulty & (lasts - firsts > 1))
    if len(bent):
        is_swept = _sweeps_over(points, firsts[bent], lasts[bent], np.unique(corners))
        is_faulty[bent[is_swept]] = True
    return is_faulty


def _sweeps_over(
    points: Points, firsts: Indices, lasts: Indices, vertices: NDArray[np.complex128]
) -> Flags:
    """Mark the runs of points that enclose a vertex between them and their chord."""
    shapely = import_extra("shapely", "geo")
    runs, offsets = (
        points[indices_of(firsts, lasts + 1)],
        offsets_of(lasts + 1 - firsts),
    )
    corners = [each.reduceat(runs, offsets[:-1]) for each in (np.minimum, np.maximum)]
    tree = shapely.STRtree(shapely.points(vertices.real, vertices.imag))
    run, vertex = tree.query(shapely.linestrings(np.stack(corners, axis=1)))
    near = vertices[vertex]
    is_foreign = (near != points[firsts[run]] @ [1, 1j]) & (
        near != points[lasts[run]] @ [1, 1j]
    )
    run, near = run[is_foreign], near[is_foreign]

    # Polygons are slow to make, and few runs have a foreign vertex in their box.
    is_swept = np.zeros(len(firsts), bool)
    if len(run):
        doubtful, which = np.unique(run, return_inverse=True)
        starts, stops = offsets[doubtful], offsets[doubtful + 1]
        in_rings = owners_of(offsets_of(stops - starts))
        rings = shapely.linearrings(runs[indices_of(starts, stops)], indices=in_rings)
        areas = shapely.polygons(rings)[which]
        is_swept[run[shapely.intersects_xy(areas, near.real, near.imag)]] = True
    return is_swept
