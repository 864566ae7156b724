"""Trace the level lines of an image's bilinear interpolation.

The image is flat and has a frame of -1. A line of level ``l`` runs at height
``l + 1/2``. It is followed from crack to crack, a crack being a pixel ``high``
above the level and its neighbour ``high + side`` below it.
"""

from libc.stdint cimport int16_t, int32_t, int64_t, uint32_t

cdef enum:
    # One bit of a uint32 for each level of a band.
    BAND = 32
    # A crossing is one integer: from the top, its place on the path that
    # snakes through the rows, its order there, its line, and 1 if uphill.
    ORDER_SHIFT = 27
    PLACE_SHIFT = 35

LEVELS_PER_BAND = BAND
MAX_LINES = 1 << (ORDER_SHIFT - 1)

cdef packed struct Line:
    int32_t high, side, level, n_cells, weakest, closed, checksum

cdef struct Walker:
    Py_ssize_t high, side, ahead


cdef inline Walker stand(
    Py_ssize_t high, Py_ssize_t side, Py_ssize_t width
) noexcept nogil:
    cdef Walker walker
    walker.high, walker.side = high, side
    walker.ahead = side * width if side == 1 or side == -1 else -side // width
    return walker


cdef inline int advance(const int16_t* image, Walker* at, int level) noexcept nogil:
    """Cross the 2x2 cell ahead; return its squared gradient, or -1 at the frame."""
    cdef Py_ssize_t side = at.side, ahead = at.ahead
    cdef int high = image[at.high], low = image[at.high + side]
    cdef int past_high = image[at.high + ahead]
    cdef int past_low = image[at.high + side + ahead]
    cdef int twice = 2 * level + 1
    if past_high < 0:
        return -1
    cdef Py_ssize_t to_high = past_high <= level, to_low = past_low > level
    if to_high & to_low:
        # The height of the saddle decides which diagonal is connected. A tie goes
        # to the falling diagonal, so that a negative image has the same lines.
        to_low = (
            (2 * high - twice) * (2 * past_low - twice) + (side * ahead > 0)
            > (2 * low - twice) * (2 * past_high - twice)
        )
        to_high = 1 - to_low
    # Masks, because the turns are too erratic for the branch predictor.
    to_high, to_low = -to_high, -to_low
    cdef Py_ssize_t straight = ~(to_high | to_low)
    at.high += (ahead & ~to_high) + (side & to_low)
    at.side = (side & straight) | (ahead & to_high) | (-ahead & to_low)
    at.ahead = (ahead & straight) | (-side & to_high) | (side & to_low)
    return (high - past_low) * (high - past_low) + (low - past_high) * (low - past_high)


cdef struct Survey:
    const int16_t* image
    const double* rarity
    uint32_t* traced
    Line* lines
    Py_ssize_t width, capacity, n_kept, n_lines
    double least_rarity
    int first_level
    uint32_t levels_below[256]


cdef inline void trace(
    Survey* survey, Py_ssize_t high, Py_ssize_t side, int level
) noexcept nogil:
    cdef Walker at = stand(high, side, survey.width)
    cdef uint32_t bit = <uint32_t>1 << (level - survey.first_level)
    cdef uint32_t* traced = survey.traced
    cdef const int16_t* image = survey.image
    cdef int gradient, weakest = 1 << 30, n_cells = 0
    cdef uint32_t checksum = 0
    while True:
        traced[at.high] |= bit & -<uint32_t>(at.side == 1)
        gradient = advance(image, &at, level)
        if gradient < 0:
            break
        n_cells += 1
        checksum = (checksum + <uint32_t>(4 * at.high + at.side)) * 0x9E3779B1U
        weakest = min(weakest, gradient)
        if ((at.high ^ high) | (at.side ^ side)) == 0:
            break
    survey.n_lines += 1
    if n_cells * survey.rarity[weakest] > survey.least_rarity:
        if survey.n_kept < survey.capacity:
            survey.lines[survey.n_kept] = Line(
                high, side, level, n_cells, weakest, gradient >= 0, checksum
            )
        survey.n_kept += 1


cdef inline void trace_from_border(
    Survey* survey, Py_ssize_t high, Py_ssize_t side
) noexcept nogil:
    cdef int level
    for level in range(
        max(survey.image[high + side], survey.first_level),
        min(survey.image[high], survey.first_level + BAND),
    ):
        trace(survey, high, side, level)


def survey_band(
    const int16_t[::1] image,
    Py_ssize_t width,
    int first_level,
    const double[::1] rarity,
    double least_rarity,
    uint32_t[::1] traced,
    Line[::1] lines,
):
    """Trace all lines of a band of levels and keep those rare enough.

    The image has at least 2x2 pixels inside its frame, and ``traced`` is zero.
    Returns the number of lines, and the number to keep, which may exceed the
    room in ``lines``.
    """
    cdef Py_ssize_t height = image.shape[0] // width, row, column, pixel
    cdef int value, level
    cdef uint32_t pending
    cdef Survey survey
    survey.image, survey.width, survey.traced = &image[0], width, &traced[0]
    survey.rarity, survey.least_rarity = &rarity[0], least_rarity
    survey.lines, survey.capacity = &lines[0], lines.shape[0]
    survey.first_level, survey.n_kept, survey.n_lines = first_level, 0, 0
    with nogil:
        for value in range(256):
            level = min(max(value - first_level, 0), BAND)
            survey.levels_below[value] = (<int64_t>1 << level) - 1
        for column in range(1, width - 2):
            trace_from_border(&survey, width + column, 1)
            trace_from_border(&survey, (height - 2) * width + column + 1, -1)
        for row in range(1, height - 2):
            trace_from_border(&survey, (row + 1) * width - 2, width)
            trace_from_border(&survey, (row + 1) * width + 1, -width)
        # The lines that remain are closed, so each has a crack with side 1.
        for row in range(1, height - 1):
            for pixel in range(row * width + 1, (row + 1) * width - 2):
                pending = (
                    survey.levels_below[image[pixel]]
                    & ~survey.levels_below[image[pixel + 1]]
                    & ~traced[pixel]
                )
                if pending:
                    for level in range(
                        max(image[pixel + 1], first_level),
                        min(image[pixel], first_level + BAND),
                    ):
                        if pending >> (level - first_level) & 1:
                            trace(&survey, pixel, 1, level)
    return survey.n_lines, survey.n_kept


def list_crossings(
    const int16_t[::1] image,
    Py_ssize_t width,
    const Line[::1] lines,
    int64_t[::1] crossings,
):
    """List where lines cross a path that snakes through every row; count them."""
    cdef Py_ssize_t index, _, count = 0
    cdef int64_t row, column, place, order, uphill, backwards
    cdef uint32_t first
    cdef Walker at
    cdef Line line
    with nogil:
        for index in range(lines.shape[0]):
            line = lines[index]
            at = stand(line.high, line.side, width)
            for _ in range(line.n_cells + 1 - line.closed):
                first = min(at.high, at.high + at.side)
                row, column = first // <uint32_t>width, first % <uint32_t>width
                backwards = row & 1
                if at.side == 1 or at.side == -1:
                    place = width - 2 - column if backwards else column
                    uphill = (at.side < 0) ^ backwards
                elif column == (1 if backwards else width - 2):
                    place, uphill = width - 1, at.side < 0
                else:
                    place = -1
                if place >= 0:
                    order = line.level if uphill else 255 - line.level
                    crossings[count] = (
                        (row * width + place) << PLACE_SHIFT
                        | order << ORDER_SHIFT
                        | index << 1
                        | uphill
                    )
                    count += 1
                advance(&image[0], &at, line.level)
    return count


def label_sides(const int64_t[::1] crossings, int32_t[:, ::1] sides):
    """Number the regions below and above each line, from the sorted crossings.

    ``sides`` starts at -1. Each line cuts the image in two, so its first
    crossing always leads into a new region.
    """
    cdef Py_ssize_t index, line, uphill
    cdef int32_t region = 0, n_regions = 1
    with nogil:
        for index in range(crossings.shape[0]):
            line = (crossings[index] & ((1 << ORDER_SHIFT) - 1)) >> 1
            uphill = crossings[index] & 1
            if sides[line, uphill] < 0:
                sides[line, 1 - uphill] = region
                sides[line, uphill] = n_regions
                n_regions += 1
            region = sides[line, uphill]


def list_points(
    const int16_t[::1] image,
    Py_ssize_t width,
    const Line[::1] lines,
    double[:, ::1] points,
):
    """Write the ``n_cells + 1`` points of each line, without the frame's offset."""
    cdef Py_ssize_t index, _, count = 0
    cdef double high, share
    cdef Walker at
    cdef Line line
    with nogil:
        for index in range(lines.shape[0]):
            line = lines[index]
            at = stand(line.high, line.side, width)
            for _ in range(line.n_cells + 1):
                high = image[at.high]
                share = (high - line.level - 0.5) / (high - image[at.high + at.side])
                points[count, 0] = at.high // width - 1
                points[count, 1] = at.high % width - 1
                points[count, at.side == 1 or at.side == -1] += (
                    share if at.side > 0 else -share
                )
                count += 1
                advance(&image[0], &at, line.level)
