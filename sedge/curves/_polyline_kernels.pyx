"""Draw and simplify polylines, packed as points and the offsets of their starts."""

from libc.math cimport ceil, fabs
from libc.stdint cimport int64_t, uint8_t


cdef inline void draw_point(
    float[:, ::1] edges, double row, double column, float strength
) noexcept nogil:
    # Halves round down, since the benchmark marks a crack at its upper left pixel.
    row, column = ceil(row - 0.5), ceil(column - 0.5)
    if 0 <= row < edges.shape[0] and 0 <= column < edges.shape[1]:
        edges[<Py_ssize_t>row, <Py_ssize_t>column] = max(
            edges[<Py_ssize_t>row, <Py_ssize_t>column], strength
        )


cdef inline void draw_segment(
    float[:, ::1] edges, const double* start, const double* end, float strength
) noexcept nogil:
    """Draw one pixel in each row or column, whichever the segment has more of."""
    cdef int along = fabs(end[1] - start[1]) > fabs(end[0] - start[0])
    cdef double first = max(ceil(min(start[along], end[along])), 0.0)
    cdef double last = min(max(start[along], end[along]), edges.shape[along] - 1.0)
    cdef double slope, across
    if end[along] == start[along]:
        return
    slope = (end[1 - along] - start[1 - along]) / (end[along] - start[along])
    while first <= last:
        across = start[1 - along] + slope * (first - start[along])
        if along:
            draw_point(edges, across, first, strength)
        else:
            draw_point(edges, first, across, strength)
        first += 1


def draw(
    const double[:, ::1] points,
    const int64_t[::1] offsets,
    const double[::1] strength,
    float[:, ::1] edges,
):
    """Raise the pixels under each polyline to its strength."""
    cdef Py_ssize_t curve, index
    with nogil:
        for curve in range(strength.shape[0]):
            for index in range(offsets[curve], offsets[curve + 1]):
                draw_point(edges, points[index, 0], points[index, 1], strength[curve])
                if index > offsets[curve]:
                    draw_segment(
                        edges, &points[index - 1, 0], &points[index, 0], strength[curve]
                    )


cdef inline double squared_distance(
    const double* point, const double* start, const double* end
) noexcept nogil:
    cdef double down = end[0] - start[0], right = end[1] - start[1]
    cdef double row = point[0] - start[0], column = point[1] - start[1]
    cdef double span = down * down + right * right, share
    if span > 0:
        share = min(max((row * down + column * right) / span, 0.0), 1.0)
        row, column = row - share * down, column - share * right
    return row * row + column * column


def simplify(const double[:, ::1] points, double tolerance, uint8_t[::1] keep):
    """Run Douglas and Peucker's algorithm between the points marked in ``keep``."""
    cdef Py_ssize_t start = 0, end, index, farthest, middle
    cdef double distance, largest
    with nogil:
        while start < points.shape[0] - 1:
            # 1. Take the stretch up to the next kept point.
            end = start + 1
            while not keep[end]:
                end += 1
            # 2. Find its point farthest from the chord.
            farthest, largest, middle = start, 0, (start + end) // 2
            for index in range(start + 1, end):
                distance = squared_distance(
                    &points[index, 0], &points[start, 0], &points[end, 0]
                )
                # Ties go to the middle, or a long zigzag would take quadratic time.
                if distance > largest or (distance == largest and index <= middle):
                    farthest, largest = index, distance
            # 3. Keep that point and try the shorter stretch, or else move on.
            if largest > tolerance * tolerance:
                keep[farthest] = 1
            else:
                start = end
