"""Arcs: the paths along the cracks between regions, from junction to junction.

Corner (y, x) is the upper left one of pixel (y, x). Arc i runs through the corners
points[starts[i]:starts[i + 1]]. The crack between two corners is the cell of a
contour map at their sum.
"""

from libc.math cimport fabsf, sqrtf
from libc.stdint cimport int32_t, uint8_t

ctypedef fused height_t:
    float
    double

cdef enum:
    # The cracks that leave a corner; opposite ones are two bits apart.
    RIGHT = 1
    DOWN = 2
    LEFT = 4
    UP = 8
    ANY = 15
    # Arcs end here: more than two cracks meet, or it is on the image's rim.
    JUNCTION = 16

# Indexed by RIGHT, DOWN, LEFT or UP.
cdef int32_t[9] ROW_STEP = [0, 0, 1, 0, 0, 0, 0, 0, -1]
cdef int32_t[9] COLUMN_STEP = [0, 1, 0, 0, -1, 0, 0, 0, 0]

# An arc is split where it strays from its chord by more than both of these. The
# first, in pixels, keeps the staircase of a slanted line in one piece.
cdef double MAX_DEVIATION = 2.0
cdef double MAX_RELATIVE_DEVIATION = 0.05

# Strengths that differ by no more than this share count as equal.
cdef float FLATNESS = 0.01

cdef enum:
    # A split leaves at least one part in so many on either side. Peeling a spiral one
    # turn at a time would take quadratic time.
    MAX_IMBALANCE = 64


def link_corners(const int32_t[:, ::1] labels, uint8_t[:, ::1] corners):
    """Mark the cracks at each of the `corners`, and return their number."""
    cdef Py_ssize_t y, x, height = labels.shape[0], width = labels.shape[1], n_ends = 0
    cdef const int32_t* above
    cdef const int32_t* below
    cdef uint8_t* row
    cdef uint8_t right, down, left, up, degree
    with nogil:
        for y in range(height + 1):
            above, below = &labels[max(y - 1, 0), 0], &labels[min(y, height - 1), 0]
            row = &corners[y, 0]
            for x in range(1, width):
                right, left = above[x] != below[x], above[x - 1] != below[x - 1]
                down = (below[x - 1] != below[x]) & (y < height)
                up = (above[x - 1] != above[x]) & (y > 0)
                degree = right + down + left + up
                n_ends += degree
                row[x] = (
                    right * RIGHT + down * DOWN + left * LEFT + up * UP
                    + (degree != 2) * JUNCTION
                )
            # The first and last corner of a row can only have a crack inwards.
            right, left = above[0] != below[0], above[width - 1] != below[width - 1]
            row[0], row[width] = JUNCTION + right * RIGHT, JUNCTION + left * LEFT
            n_ends += right + left
    return n_ends // 2


def trace_arcs(
    const int32_t[:, ::1] labels,
    uint8_t[:, ::1] corners,
    int32_t[:, ::1] points,
    int32_t[::1] starts,
    int32_t[:, ::1] regions,
):
    """Follow and erase the cracks in `corners`, and return the number of arcs."""
    cdef Py_ssize_t y, x, n_arcs = 0, stride = corners.shape[1]
    cdef int finds_loops, way, least
    cdef uint8_t* corner
    cdef int32_t* sides
    with nogil:
        starts[0] = 0
        # The first pass starts only at junctions. What it leaves is closed loops, which
        # the second starts anywhere.
        for finds_loops in range(2):
            least = 0 if finds_loops else JUNCTION
            for y in range(corners.shape[0]):
                for x in range(stride):
                    corner = &corners[y, x]
                    while (corner[0] > least) & (corner[0] != JUNCTION):
                        corner[0] |= JUNCTION
                        way = corner[0] & -corner[0]  # the lowest bit
                        sides = &regions[n_arcs, 0]
                        sides[0] = labels[y - (way != DOWN), x - (way != RIGHT)]
                        sides[1] = labels[y - (way == UP), x - (way == LEFT)]
                        starts[n_arcs + 1] = starts[n_arcs] + _follow(
                            corner, stride, y, x, way, &points[starts[n_arcs], 0]
                        )
                        n_arcs += 1
    return n_arcs


cdef inline int32_t _follow(
    uint8_t* corner,
    Py_ssize_t stride,
    Py_ssize_t y,
    Py_ssize_t x,
    int way,
    int32_t* out,
) noexcept nogil:
    """Write the points up to the next junction, erase their cracks, and count them."""
    cdef int32_t n_points = 1
    cdef int back
    out[0], out[1] = <int32_t>y, <int32_t>x
    corner[0] ^= way
    while True:
        y += ROW_STEP[way]
        x += COLUMN_STEP[way]
        corner += ROW_STEP[way] * stride + COLUMN_STEP[way]
        out[2 * n_points], out[2 * n_points + 1] = <int32_t>y, <int32_t>x
        n_points += 1
        back = (way << 2 | way >> 2) & ANY
        way = corner[0] ^ back
        if way & JUNCTION:
            corner[0] = way
            return n_points
        corner[0] = 0


def orient_arcs(
    const int32_t[:, ::1] points, const int32_t[::1] starts, float[:, ::1] tangents
):
    """Give each crack, at its first point, the unit vector along its straight piece."""
    cdef Py_ssize_t arc
    with nogil:
        for arc in range(starts.shape[0] - 1):
            _orient(&points[0, 0], starts[arc], starts[arc + 1] - 1, &tangents[0, 0])


cdef void _orient(
    const int32_t* points, Py_ssize_t first, Py_ssize_t last, float* tangents
) noexcept nogil:
    """Split a path into straight pieces, as Ramer, Douglas and Peucker do."""
    cdef Py_ssize_t point, split = _split_point(points, first, last)
    cdef float down, right, length
    while split:
        # Recursion on the shorter piece alone keeps the stack shallow.
        if split - first < last - split:
            _orient(points, first, split, tangents)
            first = split
        else:
            _orient(points, split, last, tangents)
            last = split
        split = _split_point(points, first, last)
    down = points[2 * last] - points[2 * first]
    right = points[2 * last + 1] - points[2 * first + 1]
    length = sqrtf(down * down + right * right)
    for point in range(first, last):
        if length == 0:  # a loop too small to split, where each crack is a piece
            tangents[2 * point] = points[2 * point + 2] - points[2 * point]
            tangents[2 * point + 1] = points[2 * point + 3] - points[2 * point + 1]
        else:
            tangents[2 * point], tangents[2 * point + 1] = down / length, right / length


cdef Py_ssize_t _split_point(
    const int32_t* points, Py_ssize_t first, Py_ssize_t last
) noexcept nogil:
    """Return the point farthest from the chord, or 0 if the piece is straight."""
    cdef Py_ssize_t point, split = 0, margin = (last - first) // MAX_IMBALANCE
    cdef double y, x, along, distance, farthest
    cdef double dy = points[2 * last] - points[2 * first]
    cdef double dx = points[2 * last + 1] - points[2 * first + 1]
    cdef double chord = dy * dy + dx * dx  # squared, like the distances below
    cdef double scale = 1 / max(chord, 1.0)
    if last - first <= 2 * MAX_DEVIATION:
        return 0
    farthest = max(MAX_DEVIATION**2, MAX_RELATIVE_DEVIATION**2 * chord)
    for point in range(first + 1, last):
        y = points[2 * point] - points[2 * first]
        x = points[2 * point + 1] - points[2 * first + 1]
        along = min(max((y * dy + x * dx) * scale, 0.0), 1.0)
        distance = (y - along * dy) ** 2 + (x - along * dx) ** 2
        if distance > farthest:
            farthest, split = distance, point
    return min(max(split, first + margin), last - margin) if split else 0


def sum_oriented(
    const int32_t[:, ::1] points,
    const int32_t[::1] starts,
    const float[:, ::1] tangents,
    const float[:, :, :] stack,
    const float[::1] limits,
    double[::1] totals,
):
    """Sum over each arc the stronger side of each crack, in its direction's bin.

    `limits` are the cosines of the angles at which one bin gives way to the next.
    """
    cdef Py_ssize_t arc, point, y, x, k, limit
    cdef float cosine
    with nogil:
        for arc in range(totals.shape[0]):
            for point in range(starts[arc], starts[arc + 1] - 1):
                y = points[point, 0] + points[point + 1, 0]
                x = points[point, 1] + points[point + 1, 1]
                # The cosine of its angle in [0, pi] decides the bin, and pi is 0 again.
                cosine = tangents[point, 1] * (1 if tangents[point, 0] < 0 else -1)
                k = 0
                for limit in range(limits.shape[0]):
                    k += cosine < limits[limit]
                k = 0 if k == limits.shape[0] else k
                totals[arc] += max(
                    stack[(y - 1) >> 1, (x - 1) >> 1, k], stack[y >> 1, x >> 1, k]
                )


def sum_aligned(
    const int32_t[:, ::1] points,
    const int32_t[::1] starts,
    const float[:, ::1] tangents,
    const float[:, ::1] edges,
    const float[:, ::1] downs,
    const float[:, ::1] rights,
    float reach,
    double[::1] totals,
):
    """Sum over each arc the stronger side of each crack, as far as it runs along it.

    (`downs`, `rights`) are the unit normals of `edges`. They mean nothing where the
    map is flat as far as they `reach`.
    """
    cdef Py_ssize_t arc, point, y, x, after
    cdef float down, right, strength, cosine
    with nogil:
        for arc in range(totals.shape[0]):
            for point in range(starts[arc], starts[arc + 1] - 1):
                y = points[point, 0] + points[point + 1, 0]
                x = points[point, 1] + points[point + 1, 1]
                # Move from the crack's cell to the stronger of its two pixels.
                after = edges[y >> 1, x >> 1] > edges[(y - 1) >> 1, (x - 1) >> 1]
                y, x = (y - 1 + after) >> 1, (x - 1 + after) >> 1
                down, right, strength = downs[y, x], rights[y, x], edges[y, x]
                cosine = fabsf(tangents[point, 0] * right - tangents[point, 1] * down)
                if not _is_flat(edges, y, x, reach * down, reach * right):
                    # The root softens the penalty, as short arcs have rough directions.
                    strength *= sqrtf(min(cosine, 1))
                totals[arc] += strength


cdef inline bint _is_flat(
    const float[:, ::1] edges, Py_ssize_t y, Py_ssize_t x, float down, float right
) noexcept nogil:
    """Tell whether the map is as strong one step (down, right) to either side."""
    cdef Py_ssize_t side, row, column
    for side in range(-1, 2, 2):
        row = min(max(y + side * <Py_ssize_t>down, 0), edges.shape[0] - 1)
        column = min(max(x + side * <Py_ssize_t>right, 0), edges.shape[1] - 1)
        if fabsf(edges[row, column] - edges[y, x]) > FLATNESS * edges[y, x]:
            return False
    return True


def read_arcs(
    const int32_t[:, ::1] points,
    const int32_t[::1] starts,
    const height_t[:, ::1] ucm,
    height_t[::1] lowest,
):
    """Find the lowest crack of each arc."""
    cdef Py_ssize_t arc, point, y, x
    with nogil:
        for arc in range(lowest.shape[0]):
            for point in range(starts[arc], starts[arc + 1] - 1):
                y = points[point, 0] + points[point + 1, 0]
                x = points[point, 1] + points[point + 1, 1]
                lowest[arc] = min(lowest[arc], ucm[y, x])


def paint_arcs(
    const int32_t[:, ::1] points,
    const int32_t[::1] starts,
    const height_t[::1] values,
    height_t[:, ::1] ucm,
):
    """Write each arc's value on its cracks, and raise its corners to that value."""
    cdef Py_ssize_t arc, point, y, x, previous_y, previous_x
    with nogil:
        for arc in range(values.shape[0]):
            previous_y, previous_x = points[starts[arc], 0], points[starts[arc], 1]
            for point in range(starts[arc], starts[arc + 1]):
                y, x = points[point, 0], points[point, 1]
                ucm[2 * y, 2 * x] = max(ucm[2 * y, 2 * x], values[arc])
                if point > starts[arc]:
                    ucm[y + previous_y, x + previous_x] = values[arc]
                previous_y, previous_x = y, x
