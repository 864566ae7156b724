"""Trace the level lines of an image's bilinear interpolation.

The image is flat and has a frame of -1. A line of level ``l`` runs at height
``l + 1/2``. It is followed from crack to crack, a crack being a pixel ``high``
above the level and its neighbour ``high + side`` below it.
"""

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint32_t

cdef enum:
    # One bit of a uint32 for each level of a batch.
    BATCH = 32
    # A crossing is one integer: from the top, its place on the path that
    # snakes through the rows, its order there, its line, and 1 if uphill.
    ORDER_SHIFT = 27
    PLACE_SHIFT = 35

LEVELS_PER_BATCH = BATCH
MAX_LINES = 1 << (ORDER_SHIFT - 1)

cdef packed struct Line:
    int32_t high, side  # the first crack
    int32_t level
    int32_t n_cells  # of 2x2 pixels, that it crosses
    int32_t n_measured  # those of them that are clear of missing pixels
    int32_t weakest  # the least squared gradient among those
    int32_t closed
    int32_t checksum  # of its cracks

cdef struct Crack:
    Py_ssize_t high, side
    Py_ssize_t ahead  # the step along the line, with `high` on its right


cdef inline Crack crack_at(
    Py_ssize_t high, Py_ssize_t side, Py_ssize_t width
) noexcept nogil:
    cdef Crack crack
    crack.high, crack.side = high, side
    crack.ahead = side * width if side == 1 or side == -1 else -side // width
    return crack


cdef inline int advance(const int16_t* image, Crack* at, int level) noexcept nogil:
    """Cross the 2x2 cell ahead; return its squared gradient, or -1 at the frame."""
    cdef Py_ssize_t side = at.side, ahead = at.ahead
    cdef int high = image[at.high], low = image[at.high + side]
    cdef int past_high = image[at.high + ahead]
    cdef int past_low = image[at.high + side + ahead]
    cdef int twice = 2 * level + 1  # the line's height, doubled to be whole
    if past_high < 0:
        return -1

    # 1. Decide whether the line turns toward its high side, its low side, or neither.
    cdef Py_ssize_t to_high = past_high <= level, to_low = past_low > level
    if to_high & to_low:
        # The height of the saddle decides which diagonal is connected. A tie goes
        # to the falling diagonal, so that a negative image has the same lines.
        to_low = (
            (2 * high - twice) * (2 * past_low - twice) + (side * ahead > 0)
            > (2 * low - twice) * (2 * past_high - twice)
        )
        to_high = 1 - to_low

    # 2. Move, by masks: the turns are too erratic for the branch predictor.
    to_high, to_low = -to_high, -to_low
    cdef Py_ssize_t straight = ~(to_high | to_low)
    at.high += (ahead & ~to_high) + (side & to_low)
    at.side = (side & straight) | (ahead & to_high) | (-ahead & to_low)
    at.ahead = (ahead & straight) | (-side & to_high) | (side & to_low)
    return (high - past_low) * (high - past_low) + (low - past_high) * (low - past_high)


cdef struct Batch:
    const int16_t* image
    const uint8_t* skipped  # NULL if no pixel is missing
    const double* rarity
    uint32_t* traced  # the levels that have passed between a pixel and the next
    Line* lines
    Py_ssize_t width, capacity, n_kept, n_lines
    double least_rarity
    int first_level
    uint32_t levels_below[256]  # the bits of the batch's levels below a value


cdef inline void trace(
    Batch* batch, Py_ssize_t high, Py_ssize_t side, int level
) noexcept nogil:
    """Follow one line from a crack to the frame, or back to that crack."""
    cdef Crack at = crack_at(high, side, batch.width)
    cdef uint32_t bit = <uint32_t>1 << (level - batch.first_level)
    cdef uint32_t* traced = batch.traced
    cdef const int16_t* image = batch.image
    cdef const uint8_t* skipped = batch.skipped
    cdef int gradient, weakest = 1 << 30, n_cells = 0, n_skipped = 0
    cdef uint32_t checksum = 0
    while True:
        traced[at.high] |= bit & -<uint32_t>(at.side == 1)
        gradient = advance(image, &at, level)
        if gradient < 0:
            break
        n_cells += 1
        # The factor, 2**32 over the golden ratio, is Knuth's for hashing.
        checksum = (checksum + <uint32_t>(4 * at.high + at.side)) * 0x9E3779B1U
        # The new crack belongs to the cell just crossed, so if its pixel has no
        # missing neighbour, that cell has no missing pixel.
        if skipped != NULL and skipped[at.high]:
            n_skipped += 1
        else:
            weakest = min(weakest, gradient)
        if ((at.high ^ high) | (at.side ^ side)) == 0:
            break
    batch.n_lines += 1
    cdef int n_measured = n_cells - n_skipped
    if n_measured > 0 and n_measured * batch.rarity[weakest] > batch.least_rarity:
        if batch.n_kept < batch.capacity:
            batch.lines[batch.n_kept] = Line(
                high, side, level, n_cells, n_measured, weakest, gradient >= 0, checksum
            )
        batch.n_kept += 1


cdef inline void trace_from_border(
    Batch* batch, Py_ssize_t high, Py_ssize_t side
) noexcept nogil:
    cdef int level
    for level in range(
        max(batch.image[high + side], batch.first_level),
        min(batch.image[high], batch.first_level + BATCH),
    ):
        trace(batch, high, side, level)


def trace_batch(
    const int16_t[::1] image,
    const uint8_t[::1] skipped,
    Py_ssize_t width,
    int first_level,
    const double[::1] rarity,
    double least_rarity,
    uint32_t[::1] traced,
    Line[::1] lines,
):
    """Trace all lines of a batch of levels and keep those rare enough.

    The image has at least 2x2 pixels inside its frame, and ``traced`` is zero.
    Cells at pixels marked in ``skipped``, unless it is None, are not measured.
    Returns the number of lines, and the number to keep, which may exceed the
    room in ``lines``.
    """
    cdef Py_ssize_t height = image.shape[0] // width, row, column, pixel
    cdef int value, level
    cdef uint32_t pending
    cdef Batch batch
    batch.image, batch.width, batch.traced = &image[0], width, &traced[0]
    batch.skipped = NULL
    if skipped is not None:
        batch.skipped = &skipped[0]
    batch.rarity, batch.least_rarity = &rarity[0], least_rarity
    batch.lines, batch.capacity = &lines[0], lines.shape[0]
    batch.first_level, batch.n_kept, batch.n_lines = first_level, 0, 0
    with nogil:
        for value in range(256):
            level = min(max(value - first_level, 0), BATCH)
            batch.levels_below[value] = (<int64_t>1 << level) - 1

        # 1. Trace the lines that enter at the border.
        for column in range(1, width - 2):
            trace_from_border(&batch, width + column, 1)
            trace_from_border(&batch, (height - 2) * width + column + 1, -1)
        for row in range(1, height - 2):
            trace_from_border(&batch, (row + 1) * width - 2, width)
            trace_from_border(&batch, (row + 1) * width + 1, -width)

        # 2. The lines that remain are closed, so each has a crack with side 1.
        for row in range(1, height - 1):
            for pixel in range(row * width + 1, (row + 1) * width - 2):
                pending = (
                    batch.levels_below[image[pixel]]
                    & ~batch.levels_below[image[pixel + 1]]
                    & ~traced[pixel]
                )
                if pending:
                    for level in range(
                        max(image[pixel + 1], first_level),
                        min(image[pixel], first_level + BATCH),
                    ):
                        if pending >> (level - first_level) & 1:
                            trace(&batch, pixel, 1, level)
    return batch.n_lines, batch.n_kept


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
    cdef Crack at
    cdef Line line
    with nogil:
        for index in range(lines.shape[0]):
            line = lines[index]
            at = crack_at(line.high, line.side, width)
            for _ in range(line.n_cells + 1 - line.closed):
                first = min(at.high, at.high + at.side)
                row, column = first // <uint32_t>width, first % <uint32_t>width
                backwards = row & 1
                # The path runs along a row, and at its end goes down to the next.
                if at.side == 1 or at.side == -1:
                    place = width - 2 - column if backwards else column
                    uphill = (at.side < 0) ^ backwards
                elif column == (1 if backwards else width - 2):
                    place, uphill = width - 1, at.side < 0
                else:
                    place = -1
                if place >= 0:
                    # Between two pixels, the path meets the lines by their level.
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
    cdef Crack at
    cdef Line line
    with nogil:
        for index in range(lines.shape[0]):
            line = lines[index]
            at = crack_at(line.high, line.side, width)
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
