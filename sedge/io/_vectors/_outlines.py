"""Turn a label map into polygons that share their simplified borders.

Simplifying each polygon alone would open gaps between neighbours. So the outlines are
cut into *arcs* at the junctions where three labels meet, each arc is simplified once,
and both of its polygons keep the same corners.
"""

from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._runtime._extras import import_extra
from sedge.curves._ranges import Indices, indices_of, offsets_of
from sedge.io._vectors._simplification import owners_of, simplify_arcs


class _Rings(NamedTuple):
    """Closed rings through every corner of the pixels on them, in one array."""

    #: (column, row), with the first point of each ring repeated at its end.
    points: NDArray[np.int64]
    offsets: Indices
    #: The first ring of each piece, and the first piece of each object.
    piece_offsets: Indices
    object_offsets: Indices


def outline_objects(labels: NDArray[np.int32], tolerance: float) -> NDArray[np.object_]:
    """Return a MultiPolygon in (column, row) for each of the labels 1, 2, ..., n."""
    if not labels.any():
        return np.empty(0, object)
    framed = np.pad(labels, 1, constant_values=-1)
    rings = _trace_rings(labels)
    rings = _start_at_junctions(rings, _is_junction(framed, rings.points))
    corners = rings.points[:, 0] + rings.points[:, 1] * framed.shape[1]
    on_arcs, offsets = _find_arcs(rings, framed)
    is_kept = np.zeros(framed.size, bool)
    is_vertex = simplify_arcs(rings.points[on_arcs].astype(float), offsets, tolerance)
    is_kept[corners[on_arcs[is_vertex]]] = True
    return _assemble(rings, is_kept[corners])


def _trace_rings(labels: NDArray[np.int32]) -> _Rings:
    """Outline the pieces of each object, whose pixels join by their sides."""
    shapes = import_extra("rasterio.features", "geo").shapes(labels, labels > 0, 4)
    pieces = sorted(shapes, key=lambda piece: piece[1])
    outlines = [ring for piece, _ in pieces for ring in piece["coordinates"]]
    numbers = chain.from_iterable(chain.from_iterable(outlines))
    turns = np.fromiter(numbers, float).astype(np.int64).reshape(-1, 2)
    lasts = offsets_of(np.array([len(ring) for ring in outlines]))[1:] - 1

    # GDAL lists only the turns, but a junction may lie on a straight stretch.
    sides = np.diff(turns, axis=0, append=turns[-1:])
    n_steps = np.abs(sides).sum(axis=1)
    n_steps[lasts] = 1
    steps = indices_of(np.zeros_like(n_steps), n_steps)[:, None]
    points = np.repeat(turns, n_steps, 0) + steps * np.repeat(
        np.sign(sides), n_steps, 0
    )
    return _Rings(
        points,
        np.append(0, np.cumsum(n_steps)[lasts]),
        offsets_of(np.array([len(piece["coordinates"]) for piece, _ in pieces])),
        offsets_of(np.bincount([int(label) for _, label in pieces])[1:]),
    )


def _is_junction(
    framed: NDArray[np.int32], points: NDArray[np.int64]
) -> NDArray[np.bool_]:
    """Mark the corners at which three borders meet, and those of the image."""
    columns, rows = points.T
    around = [
        framed[rows + r, columns + c] for r, c in [(0, 0), (0, 1), (1, 1), (1, 0)]
    ]
    n_borders = np.not_equal(around, np.roll(around, 1, axis=0)).sum(axis=0)
    return np.asarray((n_borders > 2) | (np.less(around, 0).sum(axis=0) == 3))


def _start_at_junctions(rings: _Rings, is_junction: NDArray[np.bool_]) -> _Rings:
    """Turn each ring that has a junction so that it starts there."""
    starts, counts = rings.offsets[:-1], np.diff(rings.offsets)
    positions = indices_of(np.zeros_like(counts), counts)
    firsts = np.minimum.reduceat(
        np.where(is_junction, positions, len(positions)), starts
    )
    shifts = np.repeat(np.where(firsts < counts, firsts, 0), counts)
    order = np.repeat(starts, counts) + (positions + shifts) % np.repeat(
        counts - 1, counts
    )
    return rings._replace(points=rings.points[order])


def _find_arcs(rings: _Rings, framed: NDArray[np.int32]) -> tuple[Indices, Indices]:
    """Return the arcs as indices of points, and their offsets."""
    is_start = _is_junction(framed, rings.points)
    is_start[rings.offsets[:-1]] = True
    is_stop = is_start.copy()
    is_stop[rings.offsets[:-1]], is_stop[rings.offsets[1:] - 1] = False, True
    is_start[rings.offsets[1:] - 1] = False
    starts, stops = np.flatnonzero(is_start), np.flatnonzero(is_stop) + 1

    # The first step of an arc runs between two pixels.
    first, second = rings.points[starts], rings.points[starts + 1]
    step, near = np.abs(second - first), np.minimum(first, second)
    pixels = np.stack([near + step, near + 1], axis=1)
    sides = framed[pixels[..., 1], pixels[..., 0]]

    # An arc between two objects is in the rings of both, and the higher label has it.
    object_starts = rings.offsets[rings.piece_offsets[rings.object_offsets]]
    is_own = np.searchsorted(object_starts, starts, "right") == sides.max(axis=1)
    starts, stops = starts[is_own], stops[is_own]
    return indices_of(starts, stops), offsets_of(stops - starts)


def _assemble(rings: _Rings, is_kept: NDArray[np.bool_]) -> NDArray[np.object_]:
    """Make the polygons of the kept points."""
    shapely = import_extra("shapely", "geo")
    is_kept[rings.offsets[1:] - 1] = False  # shapely closes each ring itself
    in_rings = owners_of(rings.offsets)[is_kept]
    closed = shapely.linearrings(rings.points[is_kept], indices=in_rings)
    pieces = shapely.polygons(closed, indices=owners_of(rings.piece_offsets))
    return shapely.multipolygons(pieces, indices=owners_of(rings.object_offsets))
