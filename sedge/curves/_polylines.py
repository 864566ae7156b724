"""Geometry of many polylines at once.

They are packed into one array of (row, column) points. Polyline ``i`` is
``points[offsets[i] : offsets[i + 1]]``, and none is empty.
"""

import numpy as np
from numpy.typing import NDArray

import sedge.curves._polyline_kernels as _kernels
from sedge.curves._ranges import Indices, indices_of, offsets_of

Points = NDArray[np.float64]
Flags = NDArray[np.bool_]

# The pixels of a straight line lie within half a pixel of it, and so within one pixel
# of the chord between any two of them.
_STAIR_HEIGHT = 1.0


def find_closed(points: Points, offsets: Indices) -> Flags:
    """Tell which polylines end where they start."""
    firsts, lasts = offsets[:-1], offsets[1:] - 1
    same = points.take(firsts, axis=0) == points.take(lasts, axis=0)
    return same[:, 0] & same[:, 1] & (lasts - firsts > 1)


def find_vertices(points: Points, offsets: Indices, tolerance: float) -> Flags:
    """Mark the points that Douglas and Peucker's algorithm keeps."""
    firsts, lasts = offsets[:-1], offsets[1:] - 1
    is_vertex = np.zeros(len(points), bool)
    is_vertex[firsts] = is_vertex[lasts] = True
    _kernels.simplify(points, tolerance, is_vertex.view(np.uint8))

    # A loop smaller than the tolerance keeps its middle point, to stay a loop.
    has_only_ends = np.add.reduceat(is_vertex, firsts) == 2
    collapsed = find_closed(points, offsets) & has_only_ends
    is_vertex[(firsts + lasts)[collapsed] // 2] = True
    return is_vertex


def keep_points(
    points: Points, offsets: Indices, kept: Flags
) -> tuple[Points, Indices]:
    """Drop all but the marked points, of which each polyline has at least one."""
    counts = np.add.reduceat(kept, offsets[:-1])
    return points.compress(kept, axis=0), offsets_of(counts)


def cut_at(
    points: Points, offsets: Indices, excluded: Flags
) -> tuple[Points, Indices, Indices]:
    """Cut polylines where their points fall on marked pixels, and drop lone points.

    Returns the pieces' points and offsets, and the polyline that each comes from.
    """
    rows, columns = np.rint(points).astype(np.intp).T
    is_clear = ~excluded[rows, columns]
    counts = np.diff(offsets)
    source = np.repeat(np.arange(len(counts)), counts)

    # 1. Turn each loop that is cut so that it starts in a gap. Otherwise the piece
    # that holds its first point would come out in two.
    order = np.arange(len(points))
    is_cut = np.bincount(source[~is_clear], minlength=len(counts)) > 0
    for loop in np.flatnonzero(is_cut & find_closed(points, offsets)):
        start, last = offsets[loop], offsets[loop + 1] - 1
        order[start:last] = np.roll(order[start:last], -is_clear[start:last].argmin())
        order[last] = order[start]
    is_clear = is_clear[order]

    # 2. A piece is a run of steps that join two clear points of one polyline.
    is_step = is_clear[:-1] & is_clear[1:] & (source[:-1] == source[1:])
    changes = np.diff(is_step.astype(np.int8), prepend=0, append=0)
    starts, stops = np.flatnonzero(changes > 0), np.flatnonzero(changes < 0) + 1
    kept = order[indices_of(starts, stops)]
    return points[kept], offsets_of(stops - starts), source[starts]


def reach_length(points: Points, offsets: Indices, least: float) -> Flags:
    """Tell which digital polylines are so long or longer, by `measure_lengths`."""
    starts, stops = offsets[:-1], offsets[1:]
    chords = points.take(stops - 1, axis=0) - points.take(starts, axis=0)
    is_long = np.hypot(*chords.T) >= least
    # Only those whose ends are nearer than that need measuring.
    starts, stops = starts[~is_long], stops[~is_long]
    doubtful = points.take(indices_of(starts, stops), axis=0)
    digital = np.ones(len(starts), bool)
    lengths = measure_lengths(doubtful, offsets_of(stops - starts), digital)
    is_long[~is_long] = lengths >= least
    return is_long


def measure_lengths(
    points: Points, offsets: Indices, digital: Flags
) -> NDArray[np.float64]:
    """Measure each polyline, with the stair steps of digital ones straightened.

    From pixel to pixel, a line at 22.5 degrees is 8% longer than it really is.
    """
    if digital.any():
        is_vertex = find_vertices(points, offsets, _STAIR_HEIGHT)
        is_exact = np.repeat(~digital, np.diff(offsets))
        points, offsets = keep_points(points, offsets, is_vertex | is_exact)
    steps = np.zeros(len(points))
    steps[1:] = np.hypot(*(points[1:] - points[:-1]).T)
    steps[offsets[:-1]] = 0  # the step from one polyline to the next
    return np.add.reduceat(steps, offsets[:-1])
