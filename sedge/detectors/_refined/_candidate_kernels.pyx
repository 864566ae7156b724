# sedge: vectorised
"""Loops that read grids around candidate pixels, and link the pixels up.

A grid has the axes (row, column, channel), so that one cell is one vector. `poses`
has a column for each candidate: its place and its unit normal.
"""

from libc.math cimport copysignf, fabsf, floorf, sqrtf
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy

from sedge._runtime._simd cimport float_output

cdef enum:
    BLOCK = 64  # candidates located at once
    MAX_BINS = 64
    MAX_PIECE = 64  # pixels

cdef enum:  # the rows of `poses`
    ROW, COLUMN, DOWN, RIGHT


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


cdef inline void blend_four(Square at, float_output out) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(4):
        out[k] = blend(at, k)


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
    cdef Square square
    cdef float fours[BLOCK * 4]
    cdef float* target
    cdef Py_ssize_t start = 0, depth = grid.shape[2], first, k
    cdef int i, n
    with nogil:
        while start < poses.shape[1]:
            n = locate(grid, cell, poses, start, across, along, &at)
            # 1. Blend four channels as one vector, then deal them out to their rows.
            for first in range(0, depth - 3, 4):
                for i in range(n):
                    square = square_at(&grid[0, 0, first], depth, &at, i)
                    blend_four(square, &fours[4 * i])
                for k in range(4):
                    target = &out[first + k, start]
                    for i in range(n):
                        target[i] = fours[4 * i + k]
            # 2. Blend the remaining channels one by one.
            for k in range(depth - depth % 4, depth):
                for i in range(n):
                    square = square_at(&grid[0, 0, 0], depth, &at, i)
                    out[k, start + i] = blend(square, k)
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


cdef inline float halving_weight(Py_ssize_t place, Py_ssize_t size) noexcept nogil:
    """Return a pixel's weight in its own cell, which a lone last one fills."""
    return 0.875 if place == size - 1 and size % 2 else 0.375


def paint_halved(
    const Py_ssize_t[::1] pixels,
    const Py_ssize_t[::1] owners,
    const float[:, ::1] values,
    Py_ssize_t height,
    Py_ssize_t width,
    float[:, :, ::1] out,
):
    """Add to `out` what `halve` makes of an image that is 0 but at some flat indices.

    There it holds the rows of `values` that `owners` names.
    """
    cdef Py_ssize_t rows[2]
    cdef Py_ssize_t columns[2]
    cdef float row_weights[2]
    cdef float column_weights[2]
    cdef Py_ssize_t i, y, x, a, b, k
    cdef float weight
    row_weights[1] = column_weights[1] = 0.125
    with nogil:
        for i in range(pixels.shape[0]):
            # 1. Along each axis, a pixel reaches its own cell and the nearest other.
            y, x = pixels[i] // width, pixels[i] % width
            rows[0], columns[0] = y // 2, x // 2
            rows[1] = min(max(y // 2 + 2 * (y % 2) - 1, 0), out.shape[0] - 1)
            columns[1] = min(max(x // 2 + 2 * (x % 2) - 1, 0), out.shape[1] - 1)
            row_weights[0] = halving_weight(y, height)
            column_weights[0] = halving_weight(x, width)
            # 2. Add its values to those four cells.
            for a in range(2):
                for b in range(2):
                    weight = row_weights[a] * column_weights[b]
                    for k in range(values.shape[1]):
                        out[rows[a], columns[b], k] += weight * values[owners[i], k]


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


cdef struct Crests:
    # `index` numbers the crest pixels of an image, and is -1 elsewhere. The others
    # have an entry for each of them.
    const int32_t* index
    Py_ssize_t height, width
    const float* poses[4]
    Py_ssize_t* owners


cdef inline int list_neighbours(
    const Crests* crests, Py_ssize_t pixel, int32_t* out
) noexcept nogil:
    """List the crest pixels among the nine around one, and count them."""
    cdef Py_ssize_t y, x, row = <Py_ssize_t>crests.poses[ROW][pixel]
    cdef Py_ssize_t column = <Py_ssize_t>crests.poses[COLUMN][pixel]
    cdef int n = 0
    for y in range(max(row - 1, 0), min(row + 2, crests.height)):
        for x in range(max(column - 1, 0), min(column + 2, crests.width)):
            out[n] = crests.index[y * crests.width + x]
            n += out[n] >= 0
    return n


cdef bint grow_piece(
    const Crests* crests,
    Py_ssize_t first,
    Py_ssize_t least,
    Py_ssize_t most,
    float least_cosine,
    Py_ssize_t piece,
    float* pose,
) noexcept nogil:
    """Give a piece the free pixels next to `first`, unless they are too few."""
    cdef Py_ssize_t members[MAX_PIECE]
    cdef int32_t near[9]
    cdef Py_ssize_t size = 1, n_searched = 0, j, k
    cdef const float* downs = crests.poses[DOWN]
    cdef const float* rights = crests.poses[RIGHT]
    cdef float row = crests.poses[ROW][first], column = crests.poses[COLUMN][first]
    cdef float down = downs[first], right = rights[first], cosine, sign, length
    members[0], crests.owners[first] = first, piece

    # 1. Add the free and parallel neighbours of its pixels, nearest first.
    while n_searched < size < most:
        for k in range(list_neighbours(crests, members[n_searched], near)):
            j = near[k]
            if crests.owners[j] >= 0 or size == most:
                continue
            cosine = downs[first] * downs[j] + rights[first] * rights[j]
            if fabsf(cosine) >= least_cosine:
                members[size], crests.owners[j] = j, piece
                size += 1
                sign = copysignf(1, cosine)
                row += crests.poses[ROW][j]
                column += crests.poses[COLUMN][j]
                down, right = down + sign * downs[j], right + sign * rights[j]
        n_searched += 1

    # 2. Free them again, or average their places and their normals.
    if size < least:
        for k in range(size):
            crests.owners[members[k]] = -1
        return False
    length = sqrtf(down * down + right * right) + <float>1e-12
    pose[ROW], pose[COLUMN] = row / size, column / size
    pose[DOWN], pose[RIGHT] = down / length, right / length
    return True


def cut_into_pieces(
    const int32_t[:, ::1] index,
    const float[:, ::1] poses,
    const uint8_t[::1] limits,
    Py_ssize_t least,
    float least_cosine,
    Py_ssize_t[::1] owners,
    float[:, ::1] out,
):
    """Group crest pixels that touch and are parallel, and count the pieces.

    A piece grows to the size that `limits` gives for its first pixel. `owners` starts
    as -1, and gets each pixel's piece. A row of `out` gets each piece's mean pose.
    """
    cdef Crests crests
    cdef int32_t near[9]
    cdef Py_ssize_t i, k, most, n = 0
    crests.index, crests.owners = &index[0, 0], &owners[0]
    crests.height, crests.width = index.shape[0], index.shape[1]
    for k in range(4):
        crests.poses[k] = &poses[k, 0]
    with nogil:
        # 1. Make the pieces that have at least `least` pixels.
        for i in range(poses.shape[1]):
            if owners[i] < 0:
                most = min(<Py_ssize_t>limits[i], MAX_PIECE)
                n += grow_piece(&crests, i, least, most, least_cosine, n, &out[n, 0])

        # 2. A pixel that is left joins a piece that it touches, whose pose stays. It is
        # marked below -1 for now, so that no pixel joins through it.
        for i in range(poses.shape[1]):
            if owners[i] < 0:
                for k in range(list_neighbours(&crests, i, near)):
                    if owners[near[k]] >= 0:
                        owners[i] = -2 - owners[near[k]]
        for i in range(poses.shape[1]):
            if owners[i] < -1:
                owners[i] = -2 - owners[i]

        # 3. The rest make pieces of any size and shape.
        for i in range(poses.shape[1]):
            if owners[i] < 0:
                n += grow_piece(&crests, i, 1, least, 0, n, &out[n, 0])
    return n


def link(
    const int32_t[:, ::1] index,
    const float[:, ::1] poses,
    const float[::1] strengths,
    const Py_ssize_t[::1] steps,
    Py_ssize_t[::1] out,
):
    """Find the candidate that best continues each one, its step or else 2 px more on.

    With n candidates, state i leaves candidate i one way and state n + i the other.
    `out` starts as 2 n, which stands for a contour's end. `index` numbers the
    candidates, and is -1 elsewhere. The longer step bridges a gap or a junction.
    """
    cdef Py_ssize_t n = poses.shape[1], state, i, j, y, x
    cdef int extra, aside
    cdef float row, column, down, right
    cdef float sign, ahead, shift, cosine, merit, best, half = 0.5
    with nogil:
        for state in range(2 * n):
            i, sign = (state, 1) if state < n else (state - n, -1)
            row, column = poses[ROW, i], poses[COLUMN, i]
            down, right, best = poses[DOWN, i], poses[RIGHT, i], 0
            for extra in range(0, 4, 2):
                for aside in range(-2, 3):
                    # 1. Look to the sides in steps of 0.7 px, which on a diagonal
                    # miss no pixel.
                    ahead, shift = sign * (steps[i] + extra), <float>0.7 * aside
                    y = <int>floorf(row + ahead * right + shift * down + half)
                    x = <int>floorf(column - ahead * down + shift * right + half)
                    if not (0 <= y < index.shape[0] and 0 <= x < index.shape[1]):
                        continue
                    j = index[y, x]
                    if j < 0 or j == i:
                        continue
                    # 2. Prefer a candidate that is strong, parallel and straight
                    # ahead, and take none that turns by more than 60 degrees.
                    cosine = sign * (down * poses[DOWN, j] + right * poses[RIGHT, j])
                    merit = strengths[j] * cosine * cosine * (7 - fabsf(shift))
                    if merit > best and fabsf(cosine) > half:
                        best, out[state] = merit, j + n * (cosine < 0)
                if best > 0:
                    break
