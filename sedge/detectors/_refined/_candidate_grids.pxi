# Make grids: from an image, from labels, from a finer grid, and by a matrix product.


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


def halve(const float[:, :, ::1] grid, float[:, ::1] line, float[:, :, ::1] out):
    """Blur by (1, 3, 3, 1) and keep every other cell. `line` is a row and 3 cells."""
    cdef Py_ssize_t y, x, depth = grid.shape[2]
    cdef Py_ssize_t bottom = grid.shape[0] - 1, width = grid.shape[1]
    with nogil:
        for y in range(out.shape[0]):
            # 1. Blur four rows into one.
            blur_four(
                &grid[max(2 * y - 1, 0), 0, 0],
                &grid[2 * y, 0, 0],
                &grid[min(2 * y + 1, bottom), 0, 0],
                &grid[min(2 * y + 2, bottom), 0, 0],
                width * depth,
                &line[1, 0],
            )
            # 2. Repeat its end cells.
            for x in range(depth):
                line[0, x] = line[1, x]
                line[width + 1, x] = line[width + 2, x] = line[width, x]
            # 3. Blur along it, at every other cell.
            if depth == 1:  # as a constant, it lets the loop over cells vectorise
                blur_across(&line[0, 0], out.shape[1], 1, &out[y, 0, 0])
            elif depth == 4:
                blur_across(&line[0, 0], out.shape[1], 4, &out[y, 0, 0])
            else:
                blur_across(&line[0, 0], out.shape[1], depth, &out[y, 0, 0])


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
            fabsf(above[x] + below[x] + row[x - 1] + row[x + 1] - 4 * row[x])
        )
        # Doubling the angle squares the gradient's length. This undoes that.
        per_slope = 1 / (slope[x] + 1)
        grain_cos[x] = (right * right - down * down) * per_slope
        grain_sin[x] = 2 * right * down * per_slope


def describe_slopes(const float[:, ::1] plane, float[::1] line, float[:, :, ::1] out):
    """Write the five planes of `Slopes` at full size. `line` is a row and 2 more."""
    cdef Py_ssize_t y, bottom = plane.shape[0] - 1, width = plane.shape[1]
    with nogil:
        for y in range(bottom + 1):
            memcpy(&line[1], &plane[y, 0], width * sizeof(float))
            line[0], line[width + 1] = line[1], line[width]
            slopes_of_row(
                &plane[max(y - 1, 0), 0],
                &line[1],
                &plane[min(y + 1, bottom), 0],
                width,
                &out[0, y, 0],
                &out[1, y, 0],
                &out[2, y, 0],
                &out[3, y, 0],
                &out[4, y, 0],
            )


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


def multiply(const float[:, :] left, const float[:, ::1] right, float[:, ::1] out):
    """Add a matrix product to `out`, spending little on the zeros of `left`."""
    cdef const float* rows[BLOCK]
    cdef float weights[BLOCK]
    cdef Py_ssize_t i, j, block, start, width = right.shape[1]
    cdef int n
    if width > MAX_BINS:
        raise ValueError("The product must have at most 64 columns.")
    with nogil:
        for block in range((left.shape[1] + BLOCK - 1) // BLOCK):
            start = block * BLOCK
            for i in range(left.shape[0]):
                # 1. List the rows of `right` whose weight is not zero.
                n = 0
                for j in range(start, min(start + BLOCK, left.shape[1])):
                    rows[n], weights[n] = &right[j, 0], left[i, j]
                    n += weights[n] != 0
                # 2. Add them up. The palettes' two widths get loops of their own.
                if width == 64:
                    add_rows(rows, weights, n, 64, &out[i, 0])
                elif width == 32:
                    add_rows(rows, weights, n, 32, &out[i, 0])
                else:
                    add_rows(rows, weights, n, width, &out[i, 0])
