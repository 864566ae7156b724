"""Group edge pixels of like orientation into straight segments.

An edge pixel is a number that indexes ``pixels`` (its place in a flat image with
an empty frame) and ``points`` (its exact position).
"""

from libc.math cimport INFINITY, M_PI, cos, fabs, floor, sin, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t

cdef enum:
    N_BINS = 8
    # Blur turns the orientation over this many pixels before a corner.
    CORNER_REACH = 3

# Segments at less than 20 degrees meet too vaguely to make a corner.
cdef double LEAST_CORNER_SINE = 0.34

cdef struct Limits:
    double tolerance, min_straightness
    Py_ssize_t min_pixels

cdef struct Fit:
    double row, column  # a point on the line
    double down, right  # its direction
    double straightness

cdef struct Pieces:
    int64_t* bounds  # a start and a stop for each
    Py_ssize_t count


cdef inline Fit fit_line(
    const double* points, const int32_t* members, Py_ssize_t count
) noexcept nogil:
    """Find the centre, major axis and eigenvalue ratio of the scatter matrix."""
    cdef const double* origin = points + 2 * members[0]
    cdef double y, x, sum_y = 0, sum_x = 0, yy = 0, xx = 0, xy = 0, gap, norm
    cdef Py_ssize_t index
    cdef Fit fit

    # 1. Sum the moments about the first point, which keeps them small.
    for index in range(count):
        y = points[2 * members[index]] - origin[0]
        x = points[2 * members[index] + 1] - origin[1]
        sum_y += y
        sum_x += x
        yy += y * y
        xx += x * x
        xy += x * y
    yy -= sum_y * sum_y / count
    xx -= sum_x * sum_x / count
    xy -= sum_x * sum_y / count

    # 2. The eigenvalues are (yy + xx +- gap) / 2. Of the two formulas for the major
    # axis, take the one that does not cancel.
    gap = sqrt((yy - xx) * (yy - xx) + 4 * xy * xy)
    y, x = (yy - xx + gap, 2 * xy) if yy > xx else (2 * xy, xx - yy + gap)
    norm = sqrt(y * y + x * x)
    if norm < 1e-12:  # a round scatter has no major axis, so any will do
        y, x, norm = 0, 1, 1
    fit.row, fit.column = origin[0] + sum_y / count, origin[1] + sum_x / count
    fit.down, fit.right = y / norm, x / norm
    fit.straightness = (yy + xx + gap) / max(yy + xx - gap, 1e-12)
    return fit


cdef inline double along(const Fit* fit, const double* point) noexcept nogil:
    return (point[0] - fit.row) * fit.down + (point[1] - fit.column) * fit.right


cdef inline double across(const Fit* fit, const double* point) noexcept nogil:
    return fabs((point[0] - fit.row) * fit.right - (point[1] - fit.column) * fit.down)


cdef inline bint is_straight(
    const Fit* fit,
    const double* points,
    const int32_t* members,
    Py_ssize_t count,
    const Limits* limits,
) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(count):
        if across(fit, points + 2 * members[index]) > limits.tolerance:
            return False
    return fit.straightness >= limits.min_straightness


cdef void split(
    const double* points,
    const int32_t* members,
    Py_ssize_t start,
    Py_ssize_t stop,
    const Limits* limits,
    Pieces* pieces,
) noexcept nogil:
    """Cut ordered pixels at their farthest point from the chord until straight."""
    cdef Py_ssize_t index, corner
    cdef double distance, largest
    cdef Fit fit
    while stop - start >= limits.min_pixels:
        # 1. If the pixels are straight, they are a piece.
        fit = fit_line(points, members + start, stop - start)
        if is_straight(&fit, points, members + start, stop - start, limits):
            pieces.bounds[2 * pieces.count] = start
            pieces.bounds[2 * pieces.count + 1] = stop
            pieces.count += 1
            return

        # 2. If not, find the one farthest from their chord.
        fit.row, fit.column = points[2 * members[start]], points[2 * members[start] + 1]
        fit.down = points[2 * members[stop - 1]] - fit.row
        fit.right = points[2 * members[stop - 1] + 1] - fit.column
        corner, largest = start + 1, 0
        for index in range(start + 1, stop - 1):
            distance = across(&fit, points + 2 * members[index])
            if distance > largest:
                corner, largest = index, distance

        # 3. Cut. Recursing into the shorter part alone keeps the stack shallow.
        if corner - start < stop - corner:
            split(points, members, start, corner, limits, pieces)
            start = corner
        else:
            split(points, members, corner, stop, limits, pieces)
            stop = corner


cdef inline void sort_along(
    const double* points,
    const int32_t* members,
    Py_ssize_t count,
    double down,
    double right,
    int32_t* work,
    int32_t* out,
) noexcept nogil:
    """Sort connected pixels by their position along a direction, to half a pixel."""
    cdef int32_t* keys = work
    cdef int32_t* starts = work + count
    cdef const double* point
    cdef Py_ssize_t index
    cdef int32_t lowest = 1 << 30, highest = -(1 << 30)
    # A counting sort: find the keys, where each key's run starts, and deal them out.
    for index in range(count):
        point = points + 2 * members[index]
        keys[index] = <int32_t>(2 * (point[0] * down + point[1] * right))
        lowest, highest = min(lowest, keys[index]), max(highest, keys[index])
    for index in range(highest - lowest + 2):
        starts[index] = 0
    for index in range(count):
        starts[keys[index] - lowest + 1] += 1
    for index in range(highest - lowest):
        starts[index + 1] += starts[index]
    for index in range(count):
        out[starts[keys[index] - lowest]] = members[index]
        starts[keys[index] - lowest] += 1


cdef inline Py_ssize_t flood(
    uint8_t* passes, Py_ssize_t width, int centre, Py_ssize_t seed, int32_t* queue
) noexcept nogil:
    """List a component of one pass, clearing its bit, and return its size."""
    cdef Py_ssize_t[8] around = [
        1, -1, width, -width, width + 1, width - 1, 1 - width, -1 - width
    ]
    cdef Py_ssize_t side, pixel, neighbour, head = 0, count = 1
    passes[seed] ^= 1 << centre
    queue[0] = seed
    while head < count:
        pixel = queue[head]
        head += 1
        for side in range(8):
            neighbour = pixel + around[side]
            # Written in any case, and kept only if it is in the pass: no branch.
            queue[count] = neighbour
            count += passes[neighbour] >> centre & 1
            passes[neighbour] &= ~(1 << centre)
    return count


def draw_pixels(
    const int64_t[::1] pixels,
    const uint8_t[::1] bins,
    uint8_t[::1] passes,
    int32_t[::1] numbers,
):
    """Write each pixel's number, and a bit for its own pass and the two beside it."""
    cdef Py_ssize_t index
    cdef int bits
    with nogil:
        for index in range(pixels.shape[0]):
            bits = 0b111 << (bins[index] + N_BINS - 1) % N_BINS
            passes[pixels[index]] = <uint8_t>(bits | bits >> N_BINS)
            numbers[pixels[index]] = index


def peel_ends(const uint8_t[::1] passes, Py_ssize_t width, uint8_t[::1] out):
    """Keep, in all passes at once, the pixels that have two neighbours or more."""
    cdef const uint8_t* above = &passes[0]
    cdef const uint8_t* row = above + width
    cdef const uint8_t* below = row + width
    cdef uint8_t* peeled = &out[width + 1]
    cdef Py_ssize_t i, count = passes.shape[0] - 2 * width - 2
    cdef uint8_t top, middle, bottom, twice
    with nogil:
        for i in range(count):
            # Two neighbours lie in one row, or in two.
            twice = any_two(above[i], above[i + 1], above[i + 2])
            twice |= any_two(below[i], below[i + 1], below[i + 2])
            twice |= row[i] & row[i + 2]
            top = above[i] | above[i + 1] | above[i + 2]
            middle = row[i] | row[i + 2]
            bottom = below[i] | below[i + 1] | below[i + 2]
            peeled[i] = row[i + 1] & (twice | any_two(top, middle, bottom))


cdef inline uint8_t any_two(uint8_t a, uint8_t b, uint8_t c) noexcept nogil:
    return (a & b) | (c & (a | b))


def find_pieces(
    const int64_t[::1] pixels,
    const double[:, ::1] points,
    const int32_t[::1] numbers,
    Py_ssize_t width,
    Limits limits,
    const uint8_t[::1] cores,
    uint8_t[::1] passes,
    int32_t[::1] work,
    int32_t[::1] members,
    int64_t[:, ::1] bounds,
):
    """List the straight pieces of each component that has a core, and count them.

    Each bit of ``passes`` and ``cores`` marks the pixels of one pass, and a piece is a
    range of ``members``. For n pixels, ``work`` holds 6n + 16 items and ``members``
    3n.
    """
    cdef Py_ssize_t seed, index, count, n_members = 0
    cdef int centre
    cdef uint8_t core
    cdef int32_t* queue = &work[0]
    cdef Pieces pieces = Pieces(&bounds[0, 0], 0)
    with nogil:
        for seed in range(pixels.shape[0]):
            core = cores[pixels[seed]]
            while core & passes[pixels[seed]]:
                # 1. Flood the component of the seed in its first remaining pass.
                centre = 0
                while not (core & passes[pixels[seed]]) >> centre & 1:
                    centre += 1
                count = flood(&passes[0], width, centre, pixels[seed], queue)
                if count < limits.min_pixels:
                    continue
                # 2. Order its pixels along that pass's direction.
                for index in range(count):
                    queue[index] = numbers[queue[index]]
                sort_along(
                    &points[0, 0], queue, count, cos(centre * M_PI / N_BINS),
                    -sin(centre * M_PI / N_BINS), queue + count, &members[n_members],
                )
                # 3. Cut them into straight pieces.
                split(
                    &points[0, 0], &members[0], n_members, n_members + count, &limits,
                    &pieces,
                )
                n_members += count
    return pieces.count


cdef inline double extend(
    const Fit* fit,
    double end,
    double sign,
    const double* points,
    const int32_t[::1] numbers,
    Py_ssize_t width,
    double tolerance,
) noexcept nogil:
    """Move an end over the next edge pixels on the line, however oriented."""
    cdef Py_ssize_t _, row, column, side, number
    cdef Py_ssize_t sideways = 1 if fabs(fit.down) > fabs(fit.right) else width
    cdef double ahead, reached, stride = sign / max(fabs(fit.down), fabs(fit.right))
    for _ in range(CORNER_REACH):
        ahead, reached = end + stride, end
        # Adding 1.5 rounds, and steps over the frame.
        row = <Py_ssize_t>floor(fit.row + ahead * fit.down + 1.5)
        column = <Py_ssize_t>floor(fit.column + ahead * fit.right + 1.5)
        if not (0 < column < width - 1 and 0 < row < numbers.shape[0] // width - 1):
            break
        for side in range(-1, 2):
            number = numbers[row * width + column + side * sideways]
            if number >= 0 and across(fit, points + 2 * number) <= tolerance:
                ahead = along(fit, points + 2 * number)
                if sign * ahead > sign * reached:
                    reached = ahead
        if reached == end:
            break
        end = reached
    return end


def claim_pieces(
    const double[:, ::1] points,
    const float[::1] strength,
    const int32_t[::1] numbers,
    Py_ssize_t width,
    const int32_t[::1] members,
    const int64_t[:, ::1] bounds,
    Limits limits,
    uint8_t[::1] claimed,
    double[:, :, ::1] segments,
    double[::1] mean_strength,
):
    """Give each piece in turn its longest run of unclaimed pixels; count segments.

    Each of ``segments`` is two points.
    """
    cdef Py_ssize_t piece, index, run, count, stop, n_segments = 0
    cdef const int32_t* own
    cdef double total, position
    cdef double[2] ends
    cdef Fit fit
    with nogil:
        for piece in range(bounds.shape[0]):
            # 1. Find the longest run of its pixels that no piece has claimed.
            run = count = stop = 0
            for index in range(bounds[piece, 0], bounds[piece, 1]):
                run = 0 if claimed[members[index]] else run + 1
                if run > count:
                    count, stop = run, index + 1
            if count < limits.min_pixels:
                continue
            own = &members[stop - count]
            fit = fit_line(&points[0, 0], own, count)
            if not is_straight(&fit, &points[0, 0], own, count, &limits):
                continue

            # 2. Claim them, and find how far they reach along their line.
            total = ends[0] = ends[1] = 0
            for index in range(count):
                claimed[own[index]] = 1
                total += strength[own[index]]
                position = along(&fit, &points[own[index], 0])
                ends[0], ends[1] = min(ends[0], position), max(ends[1], position)

            # 3. Extend both ends over the pixels whose orientation a corner turned.
            for index in range(2):
                position = extend(
                    &fit, ends[index], 2 * index - 1, &points[0, 0], numbers, width,
                    min(limits.tolerance, 1.0),
                )
                segments[n_segments, index, 0] = fit.row + position * fit.down
                segments[n_segments, index, 1] = fit.column + position * fit.right
            mean_strength[n_segments] = total / count
            n_segments += 1
    return n_segments


cdef inline double meet(
    const double* end, const double* start, const double* other, const double* far
) noexcept nogil:
    """Tell how far past ``end`` its segment meets another's line at a corner."""
    cdef double down = end[0] - start[0], right = end[1] - start[1]
    cdef double other_down = other[0] - far[0], other_right = other[1] - far[1]
    cdef double size = sqrt(down * down + right * right)
    cdef double other_size = sqrt(other_down * other_down + other_right * other_right)
    cdef double cross = down * other_right - right * other_down
    if fabs(cross) <= LEAST_CORNER_SINE * size * other_size:
        return INFINITY
    return size / cross * (
        (other[0] - end[0]) * other_right - (other[1] - end[1]) * other_down
    )


def close_corners(const double[:, ::1] ends, int32_t[:, ::1] grid, double[::1] moves):
    """Find how far to move each end to meet the line of a nearby end.

    Segment i has ends 2i and 2i + 1. ``grid`` is a framed image of -1, and
    ``moves`` starts at infinity, where it stays for an end without a corner.
    """
    cdef Py_ssize_t end, other, row, column, y, x, reach = CORNER_REACH + 1
    cdef const double* at = &ends[0, 0]
    cdef double own, others
    with nogil:
        for end in range(ends.shape[0]):
            # Meet the earlier ends nearby, and then enter this one in the grid.
            row = min(max(<Py_ssize_t>(ends[end, 0] + 1.5), 0), grid.shape[0] - 1)
            column = min(max(<Py_ssize_t>(ends[end, 1] + 1.5), 0), grid.shape[1] - 1)
            for y in range(max(row - reach, 0), min(row + reach + 1, grid.shape[0])):
                for x in range(
                    max(column - reach, 0), min(column + reach + 1, grid.shape[1])
                ):
                    other = grid[y, x]
                    if other < 0:
                        continue
                    own = meet(
                        at + 2 * end, at + 2 * (end ^ 1), at + 2 * other,
                        at + 2 * (other ^ 1),
                    )
                    others = meet(
                        at + 2 * other, at + 2 * (other ^ 1), at + 2 * end,
                        at + 2 * (end ^ 1),
                    )
                    if max(fabs(own), fabs(others)) <= CORNER_REACH:
                        if fabs(own) < fabs(moves[end]):
                            moves[end] = own
                        if fabs(others) < fabs(moves[other]):
                            moves[other] = others
            grid[row, column] = end
