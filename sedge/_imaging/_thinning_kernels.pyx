# sedge: vectorised
"""Ridge normals and non-maximum suppression, a row at a time."""

from libc.math cimport copysignf, fabsf, sqrtf
from libc.stdint cimport uint8_t
from libc.string cimport memchr, memcpy

cpdef enum:
    SUPPRESSED = 0
    PEAK = 1
    TIED = 2  # as high as a neighbour across the ridge

cdef enum:
    MAX_PLATEAU_STEPS = 8

# Values within this factor of each other count as level.
cdef float LEVEL = 1.01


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


cdef void _blur_row(
    const float* edges,
    Py_ssize_t height,
    Py_ssize_t width,
    Py_ssize_t y,
    Py_ssize_t radius,
    float* column_sums,
    float* blurred,
) noexcept nogil:
    """Blur by a triangle, whose weights sum to (radius + 1) ** 4."""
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
    _mirror_ends(blurred, width, 1)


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


cdef void _normals_row(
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
        float dx, dy, dxx, dyy, dxy, spread, radius, bend, down, right, scale
        float half = 0.5, quarter = 0.25, one = 1, tiny = 1e-15
        bint is_crest, is_steep
    for x in range(width):
        dx = rights[x] + half * (row[x + 1] - row[x - 1])
        dy = downs[x] + half * (below[x] - above[x])
        dxx = (row[x + 1] - row[x]) + (row[x - 1] - row[x])
        dyy = (below[x] - row[x]) + (above[x] - row[x])
        dxy = quarter * ((below[x + 1] - below[x - 1]) - (above[x + 1] - above[x - 1]))
        spread = half * (dyy - dxx)
        radius = sqrtf(spread * spread + dxy * dxy)
        bend = radius - half * (dxx + dyy)
        is_crest = bend * fabsf(bend) > min_bend * min_bend * (dx * dx + dy * dy)
        # Of the eigenvector's two formulas, take the one that does not cancel.
        is_steep = spread < 0
        radius += fabsf(spread) + tiny
        down = (radius if is_steep else -dxy) if is_crest else dy
        right = (-dxy if is_steep else radius) if is_crest else dx + tiny
        scale = copysignf(one, down) / sqrtf(down * down + right * right + tiny * tiny)
        downs[x] = down * scale
        rights[x] = right * scale


def find_normals(
    const float[:, ::1] edges,
    Py_ssize_t top,
    Py_ssize_t radius,
    float min_bend,
    float[:, ::1] scratch,
    float[:, ::1] downs,
    float[:, ::1] rights,
):
    """Write the unit normals of the rows from `top` on; `downs` is not negative.

    `scratch` has four rows, with a margin of `radius + 1` at each end.
    """
    cdef:
        Py_ssize_t i, y, height = edges.shape[0], width = edges.shape[1]
        float* spare = &scratch[0, radius + 1]
        float* above = &scratch[1, radius + 1]
        float* row = &scratch[2, radius + 1]
        float* below = &scratch[3, radius + 1]
        float gain = (radius + 1) * (radius + 1) * (radius + 1) * (radius + 1)
    with nogil:
        for i in range(-2, downs.shape[0]):
            y = top + i
            above, row, below = row, below, above
            _blur_row(&edges[0, 0], height, width, y + 1, radius, spare, below)
            if i < 0:
                continue
            _copy_row(edges, y, spare)
            _slopes_row(
                &edges[_mirror(y - 1, height), 0],
                spare,
                &edges[_mirror(y + 1, height), 0],
                width,
                gain / 2,
                &downs[i, 0],
                &rights[i, 0],
            )
            _normals_row(
                above, row, below, width, min_bend, &downs[i, 0], &rights[i, 0]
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
    float floor,
    uint8_t* kinds,
) noexcept nogil:
    cdef:
        Py_ssize_t x
        float level = LEVEL
        int is_kept, is_tied
    for x in range(width):
        is_kept = (level * row[x] >= highest[x]) & (row[x] > level * floor)
        is_tied = level * highest[x] >= row[x]
        kinds[x] = <uint8_t>(is_kept + (is_kept & is_tied))


cdef bint _rises_ahead(
    const float* edges,
    Py_ssize_t height,
    Py_ssize_t width,
    Py_ssize_t y,
    Py_ssize_t x,
    float down,
    float right,
) noexcept nogil:
    """Tell whether level ground ends in a rise, which makes it no crest."""
    cdef:
        float own = edges[y * width + x], value, half = 0.5
        Py_ssize_t step, row, column
    for step in range(1, MAX_PLATEAU_STEPS + 1):
        row = y + <Py_ssize_t>(step * down + copysignf(half, down))
        column = x + <Py_ssize_t>(step * right + copysignf(half, right))
        if not (0 <= row < height and 0 <= column < width):
            break
        value = edges[row * width + column]
        if LEVEL * value < own:
            break
        # The first step has been judged already, with interpolation.
        if value > LEVEL * own:
            return step > 1
    return False


def classify(
    const float[:, ::1] edges,
    Py_ssize_t top,
    const float[:, ::1] downs,
    const float[:, ::1] rights,
    float floor,
    float[:, ::1] scratch,
    uint8_t[:, ::1] kinds,
):
    """Mark the rows from `top` on as SUPPRESSED, PEAK or TIED in the framed `kinds`.

    `scratch` has four rows, with a margin of at least 1 at each end.
    """
    cdef:
        Py_ssize_t i, x, y, height = edges.shape[0], width = edges.shape[1]
        const float* pixels = &edges[0, 0]
        float* highest = &scratch[0, 1]
        float* above = &scratch[1, 1]
        float* row = &scratch[2, 1]
        float* below = &scratch[3, 1]
        uint8_t* marks
        uint8_t* tie
        float down, right
    with nogil:
        for i in range(-2, downs.shape[0]):
            y = top + i
            above, row, below = row, below, above
            _copy_row(edges, y + 1, below)
            if i < 0:
                continue
            marks = &kinds[y + 1, 1]
            _highest_neighbours(
                above, row, below, &downs[i, 0], &rights[i, 0], width, highest
            )
            _classify_row(row, highest, width, floor, marks)
            tie = <uint8_t*>memchr(marks, TIED, width)
            while tie != NULL:
                x = tie - marks
                down, right = downs[i, x], rights[i, x]
                if (
                    _rises_ahead(pixels, height, width, y, x, down, right)
                    or _rises_ahead(pixels, height, width, y, x, -down, -right)
                ):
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
