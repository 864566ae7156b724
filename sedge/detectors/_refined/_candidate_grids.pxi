# Make grids: from an image, from labels, from a finer grid, and by a matrix product.

from libc.math cimport fabsf, sqrtf
from libc.stdint cimport uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy, memset

from sedge._runtime._simd cimport float_output, popcount


cdef inline void blur_four(
    const float* a,
    const float* b,
    const float* c,
    const float* d,
    Py_ssize_t n,
    float_output out,
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(n):
        out[k] = (a[k] + d[k] + 3 * (b[k] + c[k])) * <float>0.125


cdef inline void blur_across(
    const float* line, Py_ssize_t width, Py_ssize_t depth, float_output out
) noexcept nogil:
    cdef Py_ssize_t x
    cdef const float* a
    for x in range(width):
        a = line + 2 * x * depth
        blur_four(a, a + depth, a + 2 * depth, a + 3 * depth, depth, out + x * depth)


cdef void halve_rows(
    const float* a,
    const float* b,
    const float* c,
    const float* d,
    Py_ssize_t width,
    Py_ssize_t depth,
    float* line,
    float* out,
) noexcept nogil:
    """Make one row of a halved grid from the four around it."""
    cdef Py_ssize_t k, n = width * depth, half_width = (width + 1) // 2
    # 1. Blur them into one, and repeat its end cells.
    blur_four(a, b, c, d, n, line + depth)
    for k in range(depth):
        line[k] = line[depth + k]
        line[n + depth + k] = line[n + 2 * depth + k] = line[n + k]
    # 2. Blur along it, at every other cell.
    if depth == 1:  # as a constant, it lets the loop over cells vectorise
        blur_across(line, half_width, 1, out)
    elif depth == 4:
        blur_across(line, half_width, 4, out)
    else:
        blur_across(line, half_width, depth, out)


def halve(const float[:, :, ::1] grid, float[:, ::1] line, float[:, :, ::1] out):
    """Blur by (1, 3, 3, 1) and keep every other cell. `line` is a row and 3 cells."""
    cdef Py_ssize_t y, bottom = grid.shape[0] - 1
    with nogil:
        for y in range(out.shape[0]):
            halve_rows(
                &grid[max(2 * y - 1, 0), 0, 0],
                &grid[2 * y, 0, 0],
                &grid[min(2 * y + 1, bottom), 0, 0],
                &grid[min(2 * y + 2, bottom), 0, 0],
                grid.shape[1],
                grid.shape[2],
                &line[0, 0],
                &out[y, 0, 0],
            )


cdef inline void blur_bytes_across(
    const uint16_t* line, Py_ssize_t width, int depth, float_output out
) noexcept nogil:
    cdef Py_ssize_t x
    cdef const uint16_t* a
    cdef float gain = 1.0 / 64
    for x in range(width):
        a = line + 2 * x * depth
        out[x] = (a[0] + a[3 * depth] + 3 * (a[depth] + a[2 * depth])) * gain


def halve_bytes(
    const uint8_t[:, :, ::1] image, uint16_t[::1] line, float[:, :, ::1] out
):
    """Do as `halve`, in integers and into planes. `line` is a row and 3 pixels."""
    cdef Py_ssize_t y, x, bottom = image.shape[0] - 1, width = out.shape[2]
    cdef int band, depth = image.shape[2]
    cdef Py_ssize_t n = image.shape[1] * depth
    cdef const uint8_t* rows[4]
    cdef uint16_t* sums = &line[depth]
    with nogil:
        for y in range(out.shape[1]):
            # 1. Blur four rows into one.
            for x in range(4):
                rows[x] = &image[min(max(2 * y - 1 + x, 0), bottom), 0, 0]
            for x in range(n):
                sums[x] = rows[0][x] + rows[3][x] + 3 * (rows[1][x] + rows[2][x])
            # 2. Repeat its end pixels, and blur along it at every other one.
            for band in range(depth):
                line[band] = sums[band]
                sums[n + band] = sums[n + depth + band] = sums[n - depth + band]
                if depth == 1:  # as a constant, it lets the loop vectorise
                    blur_bytes_across(&line[0], width, 1, &out[0, y, 0])
                else:
                    blur_bytes_across(&line[band], width, depth, &out[band, y, 0])


cdef inline void pad_row(const float* row, Py_ssize_t n, float* out) noexcept nogil:
    """Copy a row, with its end values repeated once."""
    memcpy(out + 1, row, n * sizeof(float))
    out[0], out[n + 1] = row[0], row[n - 1]


cdef inline void slopes_of_row(
    const float* above,
    const float* row,
    const float* below,
    Py_ssize_t width,
    float_output roughness,
    float_output detail,
    float_output grain_cos,
    float_output grain_sin,
    float_output slope,
) noexcept nogil:
    cdef Py_ssize_t x
    cdef float down, right, per_slope, half = 0.5
    for x in range(width):
        down, right = (below[x] - above[x]) * half, (row[x + 1] - row[x - 1]) * half
        slope[x] = sqrtf(down * down + right * right)
        roughness[x] = sqrtf(slope[x])
        detail[x] = sqrtf(
            fabsf(<float>(above[x] + below[x] + row[x - 1] + row[x + 1] - 4 * row[x]))
        )
        # Doubling the angle squares the gradient's length. This undoes that.
        per_slope = 1 / (slope[x] + 1)
        grain_cos[x] = (right * right - down * down) * per_slope
        grain_sin[x] = 2 * right * down * per_slope


def describe_slopes(
    const uint8_t[:, ::1] plane,
    float[:, ::1] lines,
    float[:, :, ::1] recent,
    float[:, :, ::1] out,
):
    """Write the five planes of `Slopes`, halved as by `halve`.

    `lines` has four rows, 3 longer than the plane's. `recent` holds the last four rows
    of each result at full size, so that they are halved while in the cache.
    """
    cdef Py_ssize_t y, x, k, row, bottom = plane.shape[0] - 1, width = plane.shape[1]
    cdef const uint8_t* levels
    cdef float* line
    with nogil:
        for row in range(2 * out.shape[1] + 1):
            # 1. Describe a row. Past the last, that one stands in.
            y = min(row, bottom)
            for k in range(3):
                levels, line = &plane[min(max(y - 1 + k, 0), bottom), 0], &lines[k, 1]
                for x in range(width):
                    line[x] = levels[x]
            lines[1, 0], lines[1, width + 1] = lines[1, 1], lines[1, width]
            slopes_of_row(
                &lines[0, 1],
                &lines[1, 1],
                &lines[2, 1],
                width,
                &recent[0, row % 4, 0],
                &recent[1, row % 4, 0],
                &recent[2, row % 4, 0],
                &recent[3, row % 4, 0],
                &recent[4, row % 4, 0],
            )
            # 2. Every other row completes one at half size.
            for k in range(5 if row > 0 and row % 2 == 0 else 0):
                halve_rows(
                    &recent[k, max(row - 3, 0) % 4, 0],
                    &recent[k, (row - 2) % 4, 0],
                    &recent[k, (row - 1) % 4, 0],
                    &recent[k, row % 4, 0],
                    width,
                    1,
                    &lines[3, 0],
                    &out[k, row // 2 - 1, 0],
                )


cdef inline void add_squared_slopes(
    const float* above, const float* row, const float* below, Py_ssize_t n, float* out
) noexcept nogil:
    cdef Py_ssize_t x
    cdef float down, right, half = 0.5
    for x in range(n):
        down, right = (below[x] - above[x]) * half, (row[x + 1] - row[x - 1]) * half
        out[x] = out[x] + down * down + right * right


cdef inline void chromaticities_of_row(
    const float* red,
    const float* green,
    const float* blue,
    Py_ssize_t n,
    float_output redness,
    float_output yellowness,
) noexcept nogil:
    """Give two colour ratios, which a shadow changes little."""
    cdef Py_ssize_t x
    cdef float yellow, half = 0.5, noise = 16  # keeps those of black near 0
    for x in range(n):
        yellow = (red[x] + green[x]) * half
        redness[x] = (red[x] - green[x]) / (red[x] + green[x] + noise)
        yellowness[x] = (yellow - blue[x]) / (yellow + blue[x] + noise)


cdef inline void interleave(
    const float* rows, Py_ssize_t depth, Py_ssize_t n, float_output out
) noexcept nogil:
    cdef Py_ssize_t x, k
    for x in range(n):
        for k in range(depth):
            out[x * depth + k] = rows[k * n + x]


def gather_statistics(
    const float[:, :, ::1] slopes,
    const float[:, :, ::1] channels,
    const float[:, :, ::1] bands,
    float[::1] line,
    float[:, ::1] rows,
    float[:, :, ::1] out,
):
    """Fill a grid with the fields of `_Statistics`, from planes of its size.

    It gets chromaticities if it has room for them. `line` is a row and 2 more, and
    `rows` has a row for each of the grid's channels.
    """
    cdef Py_ssize_t y, x, k, bottom = out.shape[0] - 1, n = out.shape[1]
    cdef Py_ssize_t depth = out.shape[2], first = slopes.shape[0] + 2
    cdef Py_ssize_t end = first + channels.shape[0]
    cdef float* mottle = &rows[first - 2, 0]
    cdef float* squares = &rows[first - 1, 0]
    cdef const float* lightness = &rows[first, 0]
    with nogil:
        for y in range(bottom + 1):
            # 1. Copy a row of the planes that are given.
            for k in range(slopes.shape[0]):
                memcpy(&rows[k, 0], &slopes[k, y, 0], n * sizeof(float))
            for k in range(channels.shape[0]):
                memcpy(&rows[first + k, 0], &channels[k, y, 0], n * sizeof(float))

            # 2. Derive the others.
            memset(mottle, 0, n * sizeof(float))
            for k in range(1, channels.shape[0]):
                pad_row(&channels[k, y, 0], n, &line[0])
                add_squared_slopes(
                    &channels[k, max(y - 1, 0), 0],
                    &line[1],
                    &channels[k, min(y + 1, bottom), 0],
                    n,
                    mottle,
                )
            for x in range(n):
                mottle[x] = sqrtf(sqrtf(mottle[x]))
                squares[x] = lightness[x] * lightness[x]
            if depth > end:
                chromaticities_of_row(
                    &bands[0, y, 0],
                    &bands[1, y, 0],
                    &bands[2, y, 0],
                    n,
                    &rows[end, 0],
                    &rows[end + 1, 0],
                )

            # 3. Deal them out to the cells.
            if depth == RGB_STATISTICS:
                interleave(&rows[0, 0], RGB_STATISTICS, n, &out[y, 0, 0])
            else:
                interleave(&rows[0, 0], depth, n, &out[y, 0, 0])


def count_labels(const uint8_t[:, ::1] labels, int shift, float[:, :, ::1] out):
    """Add to each cell of side 2**shift the shares of its pixels' labels."""
    cdef Py_ssize_t y, x, side = 1 << shift
    cdef float share = 1 / <float>(side * side)
    cdef const uint8_t* row
    with nogil:
        for y in range(out.shape[0] * side):
            row = &labels[min(y, labels.shape[0] - 1), 0]
            for x in range(out.shape[1] * side):
                out[y >> shift, x >> shift, row[min(x, labels.shape[1] - 1)]] += share


cdef inline void add_rows(
    const float** rows, const float* weights, int n_rows, int n, float_output out
) noexcept nogil:
    """Add multiples of rows, with the sums in registers if n is a constant."""
    cdef float sums[MAX_BINS]
    cdef int j, k
    for k in range(n):
        sums[k] = out[k]
    for j in range(n_rows):
        if weights[j] != 0:  # keeps GCC from fusing passes, and failing to vectorise
            for k in range(n):
                sums[k] += weights[j] * rows[j][k]
    for k in range(n):
        out[k] = sums[k]


cdef inline uint32_t mark_non_zero(
    const float* values, Py_ssize_t step, int n
) noexcept nogil:
    """Set a bit for each of up to 32 values, as vectors if `step` is a constant 1."""
    cdef uint32_t marks = 0
    cdef int i
    for i in range(n):
        marks |= <uint32_t>(values[i * step] != 0) << i
    return marks


def multiply(const float[:, :] left, const float[:, ::1] right, float[:, ::1] out):
    """Add a matrix product to `out`, spending little on the zeros of `left`."""
    cdef const float* rows[BLOCK]
    cdef float weights[BLOCK]
    cdef Py_ssize_t i, j, block, first, end, width = right.shape[1]
    cdef Py_ssize_t step = left.strides[1] // <Py_ssize_t>sizeof(float)
    cdef uint32_t marks
    cdef int n, count
    if width > MAX_BINS:
        raise ValueError("The product must have at most 64 columns.")
    with nogil:
        for block in range((left.shape[1] + BLOCK - 1) // BLOCK):
            end = min((block + 1) * BLOCK, left.shape[1])
            for i in range(left.shape[0]):
                # 1. List the rows of `right` whose weight is not zero.
                n = 0
                for first in range(block * BLOCK, end, 32):
                    count = min(end - first, 32)
                    if step == 1 and count == 32:
                        marks = mark_non_zero(&left[i, first], 1, 32)
                    else:
                        marks = mark_non_zero(&left[i, first], step, count)
                    while marks:
                        j = first + popcount(~marks & (marks - 1))  # the lowest bit
                        rows[n], weights[n] = &right[j, 0], left[i, j]
                        n, marks = n + 1, marks & (marks - 1)
                # 2. Add them up. The palettes' two widths get loops of their own.
                if width == 64:
                    add_rows(rows, weights, n, 64, &out[i, 0])
                elif width == 32:
                    add_rows(rows, weights, n, 32, &out[i, 0])
                else:
                    add_rows(rows, weights, n, width, &out[i, 0])
