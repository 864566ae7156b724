# Cut crests into pieces, link those along their contours, and draw their values.

from libc.math cimport copysignf, fabsf, floorf, sqrtf
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from sedge._runtime._simd cimport float_output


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
    cdef const int32_t* middle = crests.index + row * crests.width + column
    cdef int n = 0
    if 0 < row < crests.height - 1 and 0 < column < crests.width - 1:
        for y in range(-1, 2):  # These loops unroll.
            for x in range(-1, 2):
                out[n] = middle[y * crests.width + x]
                n += out[n] >= 0
        return n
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


cdef inline float halving_weight(Py_ssize_t place, Py_ssize_t size) noexcept nogil:
    """Return a pixel's weight in its own cell, which a lone last one fills."""
    return 0.875 if place == size - 1 and size % 2 else 0.375


cdef inline void add_four(
    const float* values, float weight, float_output out
) noexcept nogil:
    cdef int k
    for k in range(4):
        out[k] += weight * values[k]


def paint_halved(
    const Py_ssize_t[::1] pixels,
    const Py_ssize_t[::1] owners,
    const float[:, ::1] values,
    Py_ssize_t height,
    Py_ssize_t width,
    float[:, :, ::1] out,
):
    """Add to `out` what `halve` makes of an image that is 0 but at some flat indices.

    Those ascend. There it holds the rows of four `values` that `owners` names.
    """
    cdef Py_ssize_t rows[2]
    cdef Py_ssize_t columns[2]
    cdef float row_weights[2]
    cdef float column_weights[2]
    cdef Py_ssize_t i, x, a, b, y = 0
    cdef const float* value
    cdef float weight
    if not values.shape[1] == out.shape[2] == 4:
        raise ValueError("The grid must have 4 channels.")
    row_weights[1] = column_weights[1] = 0.125
    with nogil:
        for i in range(pixels.shape[0]):
            # 1. Along each axis, a pixel reaches its own cell and the nearest other.
            while pixels[i] >= (y + 1) * width:
                y += 1
            x = pixels[i] - y * width
            rows[0], columns[0] = y // 2, x // 2
            rows[1] = min(max(y // 2 + 2 * (y % 2) - 1, 0), out.shape[0] - 1)
            columns[1] = min(max(x // 2 + 2 * (x % 2) - 1, 0), out.shape[1] - 1)
            row_weights[0] = halving_weight(y, height)
            column_weights[0] = halving_weight(x, width)
            # 2. Add its values to those four cells.
            value = &values[owners[i], 0]
            for a in range(2):
                for b in range(2):
                    weight = row_weights[a] * column_weights[b]
                    add_four(value, weight, &out[rows[a], columns[b], 0])


cdef enum:
    REACH = 3  # of the blur in `spread`
    N_TAPS = 2 * REACH + 1


cdef void weigh_rows(
    const float** rows, const float* taps, Py_ssize_t n, float_output out
) noexcept nogil:
    cdef Py_ssize_t x, k
    cdef float total
    for x in range(n):
        total = 0
        for k in range(N_TAPS):
            total += taps[k] * rows[k][x]
        out[x] = total


def spread(
    const float[:, ::1] edges,
    const Py_ssize_t[::1] pixels,
    const Py_ssize_t[::1] starts,
    const float[::1] values,
    const int32_t[::1] rows,
    const int32_t[::1] columns,
    const float[::1] taps,
    float least_value,
    float least_strength,
    float[:, :, ::1] recent,
    float[:, ::1] out,
):
    """Scale `edges` by the ratio of two blurred thin maps: of `values` and of itself.

    `starts` says where each row begins in `pixels`. `rows` and `columns` index the map
    with a mirrored margin of `REACH`. For each thin map, `recent` holds the last
    `N_TAPS` rows and one more, with that margin.
    """
    cdef Py_ssize_t step, y, x, i, k, plane, width = edges.shape[1]
    cdef const float* sources[N_TAPS]
    cdef float* lines[2]
    cdef float gain
    for plane in range(2):
        lines[plane] = &recent[plane, N_TAPS, REACH]
    with nogil:
        for step in range(rows.shape[0]):
            # 1. Draw one row of each thin map.
            y = rows[step]
            for plane in range(2):
                memset(lines[plane], 0, width * sizeof(float))
            for i in range(starts[y], starts[y + 1]):
                x = pixels[i] - y * width
                lines[0][x], lines[1][x] = values[i], edges[y, x]

            # 2. Mirror its ends, and blur along it.
            for plane in range(2):
                for k in range(REACH):
                    lines[plane][k - REACH] = lines[plane][columns[k]]
                    lines[plane][width + k] = lines[plane][columns[REACH + width + k]]
                for k in range(N_TAPS):
                    sources[k] = lines[plane] + k - REACH
                weigh_rows(sources, &taps[0], width, &recent[plane, step % N_TAPS, 0])

            # 3. Blur down the last rows, and scale the map at the middle one.
            y = step - 2 * REACH
            if y < 0:
                continue
            for plane in range(2):
                for k in range(N_TAPS):
                    sources[k] = &recent[plane, (y + k) % N_TAPS, 0]
                weigh_rows(sources, &taps[0], width, lines[plane])
            for x in range(width):
                gain = edges[y, x] / (lines[1][x] + least_strength)
                out[y, x] = min((lines[0][x] + least_value) * gain, <float>1)
