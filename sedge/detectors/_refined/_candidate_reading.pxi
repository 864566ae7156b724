# Interpolate grids around candidates, and compare the histograms found there.

from libc.stdint cimport int32_t

from sedge._runtime._simd cimport float_output


cdef struct Places:
    # For each point: its upper left cell, the steps to the cells right of and below
    # that one, and how far it lies toward them.
    int32_t cell[BLOCK]
    int32_t beside[BLOCK]
    int32_t below[BLOCK]
    float right[BLOCK]
    float down[BLOCK]


cdef inline int locate(
    const float[:, :, ::1] grid,
    float cell,
    const float[:, ::1] poses,
    Py_ssize_t start,
    float across,
    float along,
    Places* out,
) noexcept nogil:
    """Locate the points of a block, and return their number."""
    cdef int32_t i, row, column, n = min(<Py_ssize_t>BLOCK, poses.shape[1] - start)
    cdef int32_t bottom = grid.shape[0] - 1, last = grid.shape[1] - 1
    cdef const float* rows = &poses[ROW, start]
    cdef const float* columns = &poses[COLUMN, start]
    cdef const float* downs = &poses[DOWN, start]
    cdef const float* rights = &poses[RIGHT, start]
    cdef float y, x, half = 0.5, zero = 0, per_pixel = 1 / cell
    cdef Places found  # local, so the compiler knows that it overlaps no input
    for i in range(n):
        # 1. Step away from the candidate, and go from pixels to cells.
        y = rows[i] + across * downs[i] + along * rights[i]
        x = columns[i] + across * rights[i] - along * downs[i]
        y, x = (y + half) * per_pixel - half, (x + half) * per_pixel - half
        # 2. Find the four cells around the point. Outside, the nearest ones repeat.
        row = min(max(<int32_t>y, <int32_t>0), bottom)
        column = min(max(<int32_t>x, <int32_t>0), last)
        found.cell[i] = row * (last + 1) + column
        found.beside[i] = (column < last) & (x > zero)
        found.below[i] = ((row < bottom) & (y > zero)) * (last + 1)
        found.right[i], found.down[i] = x - column, y - row
    out[0] = found
    return n


cdef struct Square:
    # The cells around one point, in reading order, and its place among them.
    const float* corners[4]
    float right, down


cdef inline Square square_at(
    const float* grid, Py_ssize_t depth, const Places* at, int i
) noexcept nogil:
    cdef Square square
    square.corners[0] = grid + at.cell[i] * depth
    square.corners[1] = square.corners[0] + at.beside[i] * depth
    square.corners[2] = square.corners[0] + at.below[i] * depth
    square.corners[3] = square.corners[2] + at.beside[i] * depth
    square.right, square.down = at.right[i], at.down[i]
    return square


cdef inline float blend(Square at, Py_ssize_t k) noexcept nogil:
    """Interpolate channel k."""
    cdef float upper = at.corners[0][k], lower = at.corners[2][k]
    upper += at.right * (at.corners[1][k] - upper)
    lower += at.right * (at.corners[3][k] - lower)
    return upper + at.down * (lower - upper)


cdef inline void blend_many(Square at, int n, float_output out) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(n):
        out[k] = blend(at, k)


cdef inline void read_channels(
    const float* grid,
    Py_ssize_t depth,
    const Places* at,
    int n_points,
    int n_channels,
    Py_ssize_t stride,
    float_output out,
) noexcept nogil:
    """Blend a constant number of channels as vectors, and deal them out to rows."""
    cdef float blended[BLOCK * RGB_STATISTICS]
    cdef Py_ssize_t i, k
    for i in range(n_points):
        blend_many(square_at(grid, depth, at, i), n_channels, &blended[n_channels * i])
    for k in range(n_channels):
        for i in range(n_points):
            out[k * stride + i] = blended[n_channels * i + k]


cdef inline float chi2_term(float first, float second) noexcept nogil:
    """Return one bin's term. The constant makes that of two empty bins 0."""
    cdef float gap = first - second
    return gap * gap / (first + second + <float>1e-4)


cdef inline void blend_terms(
    Square first, Square second, Py_ssize_t n_bins, float_output out
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(n_bins):
        out[k] = chi2_term(blend(first, k), blend(second, k))


cdef inline float half_total(const float* terms, Py_ssize_t n_bins) noexcept nogil:
    """Sum in an order that suits vectors, and is the same without them."""
    cdef float sums[4]
    cdef Py_ssize_t k
    cdef const float* end = terms + n_bins
    for k in range(4):
        sums[k] = 0
    while terms != end:
        for k in range(4):
            sums[k] += (terms[k] + terms[k + 4]) + (terms[k + 8] + terms[k + 12])
        terms += 16
    return ((sums[0] + sums[2]) + (sums[1] + sums[3])) / 2


cdef check_bins(Py_ssize_t n_bins):
    if n_bins % 16 or n_bins > MAX_BINS:
        raise ValueError("Histograms must have 16, 32, 48 or 64 bins.")


def read(
    const float[:, :, ::1] grid,
    float cell,
    const float[:, ::1] poses,
    float across,
    float along,
    float[:, ::1] out,
):
    """Interpolate every channel at one offset from each candidate."""
    cdef Places at
    cdef const float* values
    cdef float* target
    cdef Py_ssize_t start = 0, depth = grid.shape[2], stride = out.shape[1], k
    cdef int n
    with nogil:
        while start < poses.shape[1]:
            n = locate(grid, cell, poses, start, across, along, &at)
            k = 0
            while k < depth:
                values, target = &grid[0, 0, k], &out[k, start]
                if depth - k >= RGB_STATISTICS:
                    read_channels(values, depth, &at, n, RGB_STATISTICS, stride, target)
                    k += RGB_STATISTICS
                elif depth - k >= 4:
                    read_channels(values, depth, &at, n, 4, stride, target)
                    k += 4
                else:
                    read_channels(values, depth, &at, n, 1, stride, target)
                    k += 1
            start += n


def compare(
    const float[:, :, ::1] histograms,
    float cell,
    const float[:, ::1] poses,
    float first,
    float second,
    float[::1] out,
):
    """Measure chi-squared between two offsets across each candidate."""
    cdef Places here, there
    cdef float terms[BLOCK * MAX_BINS]
    cdef const float* bins = &histograms[0, 0, 0]
    cdef Py_ssize_t start = 0, depth = histograms.shape[2]
    cdef int i, n
    check_bins(depth)
    with nogil:
        while start < poses.shape[1]:
            n = locate(histograms, cell, poses, start, first, 0, &here)
            locate(histograms, cell, poses, start, second, 0, &there)
            for i in range(n):
                blend_terms(
                    square_at(bins, depth, &here, i),
                    square_at(bins, depth, &there, i),
                    depth,
                    &terms[i * depth],
                )
            for i in range(n):
                out[start + i] = half_total(&terms[i * depth], depth)
            start += n


def compare_rows(
    const float[:, ::1] histograms, const Py_ssize_t[:, ::1] pairs, float[::1] out
):
    """Measure chi-squared between the rows that each column of `pairs` names."""
    cdef float terms[MAX_BINS]
    cdef const float* first
    cdef const float* second
    cdef Py_ssize_t i, k, n_bins = histograms.shape[1]
    check_bins(n_bins)
    with nogil:
        for i in range(pairs.shape[1]):
            first, second = &histograms[pairs[0, i], 0], &histograms[pairs[1, i], 0]
            for k in range(n_bins):
                terms[k] = chi2_term(first[k], second[k])
            out[i] = half_total(terms, n_bins)
