# sedge: vectorised
"""Ridge normals and non-maximum suppression, a row at a time."""

from libc.math cimport copysignf, fabsf, sqrtf
from libc.stdint cimport uint8_t
from libc.string cimport memchr, memcpy

# What `classify` finds a pixel to be.
cpdef enum:
    SUPPRESSED = 0
    PEAK = 1
    TIED = 2  # as high as a neighbour across the ridge

# How `find_normals` estimates the direction across a ridge.
cpdef enum:
    # On a crest the direction that bends down most, and on a flank the slope's.
    TRUE_NORMALS = 0
    # The published estimate, which leans toward the nearer axis.
    PUBLISHED_NORMALS = 1

# Which tied pixels `classify` suppresses. A terrace is level ground that ends in a
# rise. A shoulder is its outer rim, where the map falls steeply on the other side.
cpdef enum:
    KEEP_TIES = 0
    DROP_TERRACES = 1
    DROP_TERRACES_AND_SHOULDERS = 2

cdef enum:
    # A wider terrace counts as a flat crest. This bounds the context that tiles need.
    MAX_TERRACE_STEPS = 8

# Rounding to 8 bits turns a gentle slope into steps of this height.
cdef float GREY_LEVEL = 1.0 / 255

# Keeps a flat area's normal from being 0 / 0. Its square is still a normal float.
cdef float TINY = 1e-15

# The published rule adds this to the second derivative that it divides by.
cdef float PUBLISHED_OFFSET = 1e-5


cdef inline Py_ssize_t _mirror(Py_ssize_t index, Py_ssize_t size) noexcept nogil:
    if 0 <= index < size:
        return index
    if index < 0:
        index = -1 - index
    index %= 2 * size
    return index if index < size else 2 * size - 1 - index


cdef inline void _mirror_ends(
    float* row, Py_ssize_t width, Py_ssize_t margin
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(margin):
        row[-1 - i] = row[_mirror(-1 - i, width)]
        row[width + i] = row[_mirror(width + i, width)]


cdef inline void _scale(
    float* total, const float* centre, float weight, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(width):
        total[x] = weight * centre[x]


cdef inline void _add_pair(
    float* total, const float* a, const float* b, float weight, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(width):
        total[x] += weight * (a[x] + b[x])


cdef inline float _blur_gain(Py_ssize_t radius) noexcept nogil:
    """Return the sum of the weights of `_blur_row`."""
    return (radius + 1) * (radius + 1) * (radius + 1) * (radius + 1)


cdef void _blur_row(
    const float* edges,
    Py_ssize_t height,
    Py_ssize_t width,
    Py_ssize_t y,
    Py_ssize_t radius,
    float* column_sums,
    float* blurred,
) noexcept nogil:
    """Blur by a triangle of whole weights, down the columns and then along the row."""
    cdef Py_ssize_t i
    _scale(column_sums, edges + _mirror(y, height) * width, radius + 1, width)
    for i in range(1, radius + 1):
        _add_pair(
            column_sums,
            edges + _mirror(y - i, height) * width,
            edges + _mirror(y + i, height) * width,
            radius + 1 - i,
            width,
        )
    _mirror_ends(column_sums, width, radius)
    _scale(blurred, column_sums, radius + 1, width)
    for i in range(1, radius + 1):
        _add_pair(blurred, column_sums - i, column_sums + i, radius + 1 - i, width)
    _mirror_ends(blurred, width, 2)


cdef inline void _copy_row(
    const float[:, ::1] edges, Py_ssize_t y, float* row
) noexcept nogil:
    memcpy(row, &edges[_mirror(y, edges.shape[0]), 0], edges.shape[1] * sizeof(float))
    _mirror_ends(row, edges.shape[1], 1)


cdef void _slopes_row(
    const float* above,
    const float* row,
    const float* below,
    Py_ssize_t width,
    float weight,
    float* downs,
    float* rights,
) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(width):
        downs[x] = weight * (below[x] - above[x])
        rights[x] = weight * (row[x + 1] - row[x - 1])


cdef inline void _store_unit(
    float down, float right, float* unit_down, float* unit_right
) noexcept nogil:
    """Scale a vector to length 1, such that it does not point up."""
    cdef:
        float one = 1, tiny = TINY
        float length = sqrtf(down * down + right * right + tiny * tiny)
        float scale = copysignf(one, down) / length
    unit_down[0], unit_right[0] = down * scale, right * scale


cdef void _true_normals_row(
    const float* above,
    const float* row,
    const float* below,
    Py_ssize_t width,
    float min_bend,
    float* downs,
    float* rights,
) noexcept nogil:
    """Replace the sharp map's slopes by unit normals, given the blurred map.

    On a crest the normal is the direction that bends down most. On the flank of
    a curved ridge that direction runs along the ridge, and would leave ghost lines.
    So where the bend is slight beside the slope, the slope gives the normal.
    """
    cdef:
        Py_ssize_t x
        float dx, dy, dxx, dyy, dxy, spread, radius, bend, down, right
        float half = 0.5, quarter = 0.25, tiny = TINY
        bint is_crest, is_steep
    for x in range(width):
        # 1. The slope, of the sharp and the blurred map together, and the Hessian.
        dx = rights[x] + half * (row[x + 1] - row[x - 1])
        dy = downs[x] + half * (below[x] - above[x])
        dxx = (row[x + 1] - row[x]) + (row[x - 1] - row[x])
        dyy = (below[x] - row[x]) + (above[x] - row[x])
        dxy = quarter * ((below[x + 1] - below[x - 1]) - (above[x + 1] - above[x - 1]))

        # 2. The bend is minus the Hessian's lower eigenvalue.
        spread = half * (dyy - dxx)
        radius = sqrtf(spread * spread + dxy * dxy)
        bend = radius - half * (dxx + dyy)
        is_crest = bend * fabsf(bend) > min_bend * min_bend * (dx * dx + dy * dy)

        # 3. Of its eigenvector's two formulas, take the one that does not cancel.
        is_steep = spread < 0
        radius += fabsf(spread) + tiny
        down = (radius if is_steep else -dxy) if is_crest else dy
        right = (-dxy if is_steep else radius) if is_crest else dx + tiny
        _store_unit(down, right, &downs[x], &rights[x])


cdef void _published_normals_row(
    float** blurred, Py_ssize_t width, float offset, float* downs, float* rights
) noexcept nogil:
    """Write the direction (dyy * sign(-dxy), dxx), given five blurred rows."""
    cdef:
        const float* top = blurred[0]
        const float* above = blurred[1]
        const float* row = blurred[2]
        const float* below = blurred[3]
        const float* bottom = blurred[4]
        Py_ssize_t x
        float dxx, dyy, dxy, quarter = 0.25
    for x in range(width):
        # Each is a central difference taken twice.
        dxx = quarter * ((row[x + 2] - row[x]) + (row[x - 2] - row[x]))
        dyy = quarter * ((bottom[x] - row[x]) + (top[x] - row[x]))
        dxy = (below[x + 1] - below[x - 1]) - (above[x + 1] - above[x - 1])
        # A sign of 0 would leave an exactly horizontal line unthinned, so it is 1.
        _store_unit(-dyy if dxy > 0 else dyy, dxx + offset, &downs[x], &rights[x])


def blur(
    const float[:, ::1] edges,
    Py_ssize_t radius,
    float[::1] scratch,
    float[:, ::1] blurred,
):
    """Blur by a triangle. `scratch` is two rows with margins of `radius + 2`."""
    cdef:
        Py_ssize_t y, height = edges.shape[0], width = edges.shape[1]
        float* sums = &scratch[radius + 2]
        float* row = sums + scratch.shape[0] // 2
    with nogil:
        for y in range(height):
            _blur_row(&edges[0, 0], height, width, y, radius, sums, row)
            _scale(&blurred[y, 0], row, 1 / _blur_gain(radius), width)


def find_normals(
    const float[:, ::1] edges,
    Py_ssize_t top,
    Py_ssize_t radius,
    int method,
    float min_bend,
    float[:, ::1] scratch,
    float[:, ::1] downs,
    float[:, ::1] rights,
):
    """Write the unit normals of the rows from `top` on; `downs` is not negative.

    `scratch` has six rows, with a margin of `radius + 2` at each end.
    """
    cdef:
        Py_ssize_t i, k, y, height = edges.shape[0], width = edges.shape[1]
        float* spare = &scratch[5, radius + 2]
        float* blurred[5]  # rows y - 2 to y + 2
        float* row_downs
        float* row_rights
        float gain = _blur_gain(radius), offset = PUBLISHED_OFFSET * gain
    with nogil:
        for i in range(-4, downs.shape[0]):
            y = top + i
            # The first five rows of `scratch` are a ring, which gains one row a step.
            for k in range(5):
                blurred[k] = &scratch[(i + 4 + k) % 5, radius + 2]
            _blur_row(&edges[0, 0], height, width, y + 2, radius, spare, blurred[4])
            if i < 0:
                continue
            row_downs, row_rights = &downs[i, 0], &rights[i, 0]
            if method == PUBLISHED_NORMALS:
                _published_normals_row(blurred, width, offset, row_downs, row_rights)
                continue
            _copy_row(edges, y, spare)
            _slopes_row(
                &edges[_mirror(y - 1, height), 0],
                spare,
                &edges[_mirror(y + 1, height), 0],
                width,
                gain / 2,
                row_downs,
                row_rights,
            )
            _true_normals_row(
                blurred[1],
                blurred[2],
                blurred[3],
                width,
                min_bend,
                row_downs,
                row_rights,
            )


cdef inline float _blend(float a, float b, float share) noexcept nogil:
    return a + share * (b - a)


cdef void _highest_neighbours(
    const float* above,
    const float* row,
    const float* below,
    const float* downs,
    const float* rights,
    Py_ssize_t width,
    float* highest,
) noexcept nogil:
    """Take the higher of the two bilinear neighbours 1 px along the normal."""
    cdef:
        Py_ssize_t x
        float west, east, north_west, north_east, south_west, south_east
        float across, ahead, behind
        bint is_eastward
    for x in range(width):
        west, east = row[x - 1], row[x + 1]
        north_west, north_east = above[x - 1], above[x + 1]
        south_west, south_east = below[x - 1], below[x + 1]
        is_eastward = rights[x] > 0
        across = fabsf(rights[x])
        ahead = _blend(
            _blend(row[x], east if is_eastward else west, across),
            _blend(below[x], south_east if is_eastward else south_west, across),
            downs[x],
        )
        behind = _blend(
            _blend(row[x], west if is_eastward else east, across),
            _blend(above[x], north_west if is_eastward else north_east, across),
            downs[x],
        )
        highest[x] = max(ahead, behind)


cdef void _classify_row(
    const float* row,
    const float* highest,
    Py_ssize_t width,
    float multiplier,
    float floor,
    uint8_t* kinds,
) noexcept nogil:
    cdef:
        Py_ssize_t x
        int is_kept, is_tied
    for x in range(width):
        is_kept = (multiplier * row[x] >= highest[x]) & (row[x] > multiplier * floor)
        is_tied = multiplier * highest[x] >= row[x]
        # That is SUPPRESSED, PEAK or TIED.
        kinds[x] = <uint8_t>(is_kept + (is_kept & is_tied))


# A pixel of a map, and the unit normal there.
cdef struct Probe:
    const float* edges
    Py_ssize_t height
    Py_ssize_t width
    Py_ssize_t y
    Py_ssize_t x
    float down
    float right


cdef inline float _pixel(const Probe* at, Py_ssize_t y, Py_ssize_t x) noexcept nogil:
    """Return the value of the nearest pixel inside the map."""
    y, x = min(max(y, 0), at.height - 1), min(max(x, 0), at.width - 1)
    return at.edges[y * at.width + x]


cdef inline float _along(const Probe* at, Py_ssize_t steps) noexcept nogil:
    """Return the bilinear value some pixels along the normal."""
    cdef:
        float down = steps * at.down, right = steps * at.right
        # The offset is split before the place is added, so tiles round alike.
        Py_ssize_t rows = <Py_ssize_t>down, columns = <Py_ssize_t>right
        Py_ssize_t y = at.y + rows, next_y = y + (1 if down > 0 else -1)
        Py_ssize_t x = at.x + columns, next_x = x + (1 if right > 0 else -1)
        float across = fabsf(right - columns)
    return _blend(
        _blend(_pixel(at, y, x), _pixel(at, y, next_x), across),
        _blend(_pixel(at, next_y, x), _pixel(at, next_y, next_x), across),
        fabsf(down - rows),
    )


cdef bint _rises(const Probe* at, float sign, float multiplier) noexcept nogil:
    """Tell whether level ground ends in a rise, on one side along the normal."""
    cdef:
        float own = _pixel(at, at.y, at.x), value, half = 0.5
        float down = sign * at.down, right = sign * at.right
        Py_ssize_t step, row, column
    for step in range(1, MAX_TERRACE_STEPS + 1):
        row = at.y + <Py_ssize_t>(step * down + copysignf(half, down))
        column = at.x + <Py_ssize_t>(step * right + copysignf(half, right))
        if not (0 <= row < at.height and 0 <= column < at.width):
            break
        value = at.edges[row * at.width + column]
        if multiplier * value < own:
            break
        # The first step has been judged already, with interpolation.
        if value > multiplier * own:
            return step > 1
    return False


cdef inline bint _is_dropped_tie(
    const Probe* at, int ties, float multiplier
) noexcept nogil:
    if not (_rises(at, 1, multiplier) or _rises(at, -1, multiplier)):
        return False
    if ties == DROP_TERRACES_AND_SHOULDERS:
        return True
    # A shoulder is the crest of a weak ridge that a stronger one has merged with.
    cdef:
        float own = _pixel(at, at.y, at.x)
        float fall = own - min(_along(at, 1), _along(at, -1))
    return fall <= (multiplier - 1) * own + GREY_LEVEL


cdef inline bint _is_lower_than_farther(
    const Probe* at, Py_ssize_t reach, float multiplier
) noexcept nogil:
    cdef:
        float raised = multiplier * _pixel(at, at.y, at.x)
        Py_ssize_t steps
    for steps in range(2, reach + 1):
        if raised < max(_along(at, steps), _along(at, -steps)):
            return True
    return False


def classify(
    const float[:, ::1] edges,
    Py_ssize_t top,
    const float[:, ::1] downs,
    const float[:, ::1] rights,
    float multiplier,
    Py_ssize_t reach,
    int ties,
    float floor,
    float[:, ::1] scratch,
    uint8_t[:, ::1] kinds,
):
    """Mark the rows from `top` on as SUPPRESSED, PEAK or TIED in the framed `kinds`.

    Values within the factor `multiplier` of each other count as level, and those
    level with `floor` as background. `scratch` has four rows, with a margin of at
    least 1 at each end.
    """
    cdef:
        Py_ssize_t i, x, width = edges.shape[1]
        Probe at = Probe(&edges[0, 0], edges.shape[0], width, 0, 0, 0, 0)
        float* highest = &scratch[0, 1]
        float* above = &scratch[1, 1]
        float* row = &scratch[2, 1]
        float* below = &scratch[3, 1]
        uint8_t* marks
        uint8_t* tie
    with nogil:
        for i in range(-2, downs.shape[0]):
            at.y = top + i
            above, row, below = row, below, above
            _copy_row(edges, at.y + 1, below)
            if i < 0:
                continue

            # 1. Compare every pixel with its two nearest neighbours along the normal.
            marks = &kinds[at.y + 1, 1]
            _highest_neighbours(
                above, row, below, &downs[i, 0], &rights[i, 0], width, highest
            )
            _classify_row(row, highest, width, multiplier, floor, marks)

            # 2. Compare the few that are left with those farther away.
            for x in range(width if reach > 1 else 0):
                if marks[x] != SUPPRESSED:
                    at.x, at.down, at.right = x, downs[i, x], rights[i, x]
                    if _is_lower_than_farther(&at, reach, multiplier):
                        marks[x] = SUPPRESSED

            # 3. Follow the level ground around each tie, to see if it is a crest.
            tie = NULL if ties == KEEP_TIES else <uint8_t*>memchr(marks, TIED, width)
            while tie != NULL:
                x = tie - marks
                at.x, at.down, at.right = x, downs[i, x], rights[i, x]
                if _is_dropped_tie(&at, ties, multiplier):
                    marks[x] = SUPPRESSED
                tie = <uint8_t*>memchr(tie + 1, TIED, width - x - 1)


cdef void _keep_row(
    const float* row,
    const uint8_t* is_kept,
    const float* column_fades,
    float row_fade,
    Py_ssize_t width,
    float* thinned,
) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(width):
        thinned[x] = row[x] * is_kept[x] * min(column_fades[x], row_fade)


def keep_and_fade(
    const float[:, ::1] edges,
    const uint8_t[:, ::1] is_kept,
    const float[::1] row_fades,
    const float[::1] column_fades,
    float[:, ::1] thinned,
):
    """Copy the pixels marked 1 in `is_kept`, which has one more column each side."""
    cdef Py_ssize_t y
    with nogil:
        for y in range(edges.shape[0]):
            _keep_row(
                &edges[y, 0],
                &is_kept[y, 1],
                &column_fades[0],
                row_fades[y],
                edges.shape[1],
                &thinned[y, 0],
            )
