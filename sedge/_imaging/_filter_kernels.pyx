# sedge: vectorised
"""Loops over float planes: small filters, enlargement, and nearest centres.

The loops over weights test for zero, which keeps GCC from fusing their passes
and then failing to vectorise the loop over pixels.
"""

from libc.math cimport INFINITY, fabsf
from libc.stdint cimport int32_t, uint8_t, uint16_t
from libc.string cimport memcpy

from sedge._runtime._simd cimport float_output

ctypedef fused pixel:
    uint8_t
    uint16_t
    float

cdef enum:
    BLOCK = 64  # pixels whose sums stay in registers
    MAX_CENTRES = 256  # a label is one byte

BLOCK_SIZE = BLOCK


cdef inline void filter_block(
    const float* corner,
    const Py_ssize_t* offsets,
    const float* weights,
    float* out,
    int n,
) noexcept nogil:
    """Filter `n` pixels of a row. The list of `weights` ends with a zero."""
    cdef float sums[BLOCK]
    cdef const float* source
    cdef float weight
    cdef Py_ssize_t tap = 0
    cdef int i
    for i in range(n):
        sums[i] = 0
    while weights[tap] != 0:
        source = corner + offsets[tap]
        weight = weights[tap]
        for i in range(n):
            sums[i] += weight * source[i]
        tap += 1
    for i in range(n):
        out[i] = sums[i]


def correlate(
    const float[:, ::1] padded,
    const float[:, ::1] kernel,
    Py_ssize_t[::1] offsets,
    float[::1] weights,
    float[:, ::1] out,
):
    """Correlate where the kernel fits. `offsets` and `weights` are scratch."""
    cdef Py_ssize_t y, x, block, n_taps = 0, width = out.shape[1]
    with nogil:
        # 1. List the taps that are not zero, as offsets from the window's corner.
        for y in range(kernel.shape[0]):
            for x in range(kernel.shape[1]):
                if kernel[y, x] != 0:
                    offsets[n_taps] = y * padded.shape[1] + x
                    weights[n_taps] = kernel[y, x]
                    n_taps += 1
        weights[n_taps] = 0

        # 2. Filter each row in blocks. The last block overlaps the one before, so
        # that every block has the constant length that the compiler unrolls.
        for y in range(out.shape[0]):
            if width < BLOCK:
                filter_block(&padded[y, 0], &offsets[0], &weights[0], &out[y, 0], width)
                continue
            for block in range((width + BLOCK - 1) // BLOCK):
                x = min(block * BLOCK, width - BLOCK)
                filter_block(&padded[y, x], &offsets[0], &weights[0], &out[y, x], BLOCK)


def correlate_in_pairs(
    const float[:, ::1] padded,
    Py_ssize_t step,
    const double[::1] taps,
    double parity,
    double[::1] sums,
    float[:, ::1] out,
):
    """Correlate along a line of values `step` apart, in double precision.

    `taps` run up to the centre. Those beyond it are the same, times `parity`. `sums` is
    scratch for a row.
    """
    cdef Py_ssize_t y, x, k, radius = taps.shape[0] - 1, width = out.shape[1]
    cdef const float* centre
    cdef const float* before
    cdef const float* after
    cdef double* total = &sums[0]
    cdef double tap
    with nogil:
        for y in range(out.shape[0]):
            centre, tap = &padded[y, 0] + radius * step, taps[radius]
            for x in range(width):
                total[x] = centre[x] * tap
            for k in range(radius):
                before = centre - (radius - k) * step
                after = centre + (radius - k) * step
                tap = taps[k]
                if tap != 0:
                    for x in range(width):
                        total[x] += (before[x] + parity * after[x]) * tap
            for x in range(width):
                out[y, x] = <float>total[x]


cdef inline float share_of(pixel value, float white) noexcept nogil:
    if pixel is float:
        return min(max(value, <float>0), <float>1)
    else:
        return value / white


cdef inline void mix_row(
    const pixel* row,
    Py_ssize_t n_bands,
    Py_ssize_t n,
    float white,
    const float* weights,
    float_output out,
) noexcept nogil:
    """Do the work of `mix_bands`. A constant `n_bands` lets the loads vectorise."""
    cdef Py_ssize_t x, to_next = n_bands > 1
    cdef float red = weights[0], green = weights[1], blue = weights[2]
    for x in range(n):
        out[x] = (
            red * share_of(row[x * n_bands], white)
            + green * share_of(row[x * n_bands + to_next], white)
        ) + blue * share_of(row[x * n_bands + 2 * to_next], white)


def mix_bands(
    const pixel[:, :, :] image, float white, const float[::1] weights, float[:, ::1] out
):
    """Weigh three bands, or one that stands for them. Each row is contiguous."""
    cdef Py_ssize_t y, n = out.shape[1]
    with nogil:
        for y in range(out.shape[0]):
            if image.shape[2] == 3:
                mix_row(&image[y, 0, 0], 3, n, white, &weights[0], &out[y, 0])
            else:
                mix_row(&image[y, 0, 0], 1, n, white, &weights[0], &out[y, 0])


def add_weighted(const float[::1] values, float weight, float[::1] out):
    """Add a multiple of `values` to `out`."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(out.shape[0]):
            out[i] += weight * values[i]


def add_enlarged(
    const float[:, ::1] plane,
    const int32_t[::1] rows,
    const float[::1] row_shares,
    const int32_t[::1] columns,
    const float[::1] column_shares,
    float[:, ::1] wide,
    float[:, ::1] out,
):
    """Add a bilinear enlargement of `plane` to `out`; `wide` is scratch.

    Output row y lies `row_shares[y]` of the way from `rows[y]` to the next row.
    """
    cdef Py_ssize_t y, x, width = out.shape[1]
    cdef Py_ssize_t last_row = plane.shape[0] - 1, last_column = plane.shape[1] - 1
    cdef const float* upper
    cdef const float* lower
    cdef float* target
    cdef float share, left, right
    with nogil:
        # 1. Stretch each row of the plane to the full width.
        for y in range(plane.shape[0]):
            upper = &plane[y, 0]
            target = &wide[y, 0]
            for x in range(width):
                left = upper[columns[x]]
                right = upper[min(columns[x] + 1, last_column)]
                target[x] = left + column_shares[x] * (right - left)

        # 2. Blend two stretched rows into each row of the output.
        for y in range(out.shape[0]):
            upper = &wide[rows[y], 0]
            lower = &wide[min(rows[y] + 1, last_row), 0]
            target = &out[y, 0]
            share = row_shares[y]
            for x in range(width):
                target[x] += upper[x] + share * (lower[x] - upper[x])


def add_slopes(
    const float[:, :, ::1] planes,
    const float[::1] weights,
    const float[:, ::1] normals,
    float[:, ::1] slopes,
    float[:, :, ::1] out,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """Add to `out[k]` the planes' weighted absolute slopes along `normals[k]`.

    The planes are padded by one pixel. `slopes` is scratch for two rows.
    """
    cdef Py_ssize_t y, x, k, index, width = out.shape[2]
    cdef const float* above
    cdef const float* middle
    cdef const float* below
    cdef float* down = &slopes[0, 0]
    cdef float* right = &slopes[1, 0]
    cdef float* target
    cdef float weight, row_part, column_part
    with nogil:
        for y in range(start, stop):
            for index in range(planes.shape[0]):
                above = &planes[index, y, 1]
                middle = &planes[index, y + 1, 0]
                below = &planes[index, y + 2, 1]
                # 1. Take the central differences of one row of one plane.
                weight = weights[index] / 2
                for x in range(width):
                    down[x] = weight * (below[x] - above[x])
                    right[x] = weight * (middle[x + 2] - middle[x])
                # 2. Project them on each normal.
                for k in range(normals.shape[0]):
                    target = &out[k, y, 0]
                    row_part, column_part = normals[k, 0], normals[k, 1]
                    for x in range(width):
                        target[x] += fabsf(row_part * down[x] + column_part * right[x])


cdef inline void try_short_centre(
    const float* block,
    const float* centre,
    Py_ssize_t n_features,
    float half_norm,
    int32_t label,
    float* least,
    int32_t* nearest,
) noexcept nogil:
    """Do step 3 of `nearest_centres` in one loop, for up to four features."""
    cdef const float* rows[4]
    cdef float weights[4]
    cdef float distance
    cdef Py_ssize_t i, k
    for k in range(4):
        rows[k] = block + BLOCK * min(k, n_features - 1)
        weights[k] = centre[k] if k < n_features else 0
    for i in range(BLOCK):
        distance = half_norm - weights[0] * rows[0][i] - weights[1] * rows[1][i]
        distance = distance - weights[2] * rows[2][i] - weights[3] * rows[3][i]
        nearest[i] += (label - nearest[i]) & -<int32_t>(distance < least[i])
        least[i] = min(least[i], distance)


def nearest_centres(
    const float[:, ::1] samples,
    const float[:, ::1] centres,
    float[:, ::1] block,
    uint8_t[::1] out,
):
    """Label each column of `samples` with the nearest row of `centres`.

    The squared distance from x to c is ``|x|^2 + 2 (|c|^2 / 2 - c.x)``. The first
    term is the same for all centres, so only the bracket is computed.

    `block` is zeroed scratch of shape (n_features, BLOCK_SIZE).
    """
    cdef float distance[BLOCK]
    cdef float least[BLOCK]
    cdef int32_t nearest[BLOCK]
    cdef float half_norms[MAX_CENTRES]
    cdef Py_ssize_t n_features = samples.shape[0], start = 0, n, feature
    cdef const float* values
    cdef float weight
    cdef int32_t centre, i
    with nogil:
        # 1. Find |c|^2 / 2 for each centre.
        for centre in range(centres.shape[0]):
            half_norms[centre] = 0
            for feature in range(n_features):
                weight = centres[centre, feature]
                half_norms[centre] += weight * weight / 2

        while start < samples.shape[1]:
            # 2. Copy a block of samples, so that even the last has a whole length.
            n = min(<Py_ssize_t>BLOCK, samples.shape[1] - start)
            for feature in range(n_features):
                memcpy(&block[feature, 0], &samples[feature, start], n * sizeof(float))

            # 3. Try each centre on the whole block. The first wins a tie.
            for i in range(BLOCK):
                least[i] = INFINITY
                nearest[i] = 0
            for centre in range(centres.shape[0]):
                if n_features <= 4:
                    try_short_centre(
                        &block[0, 0],
                        &centres[centre, 0],
                        n_features,
                        half_norms[centre],
                        centre,
                        least,
                        nearest,
                    )
                    continue
                for i in range(BLOCK):
                    distance[i] = half_norms[centre]
                for feature in range(n_features):
                    values = &block[feature, 0]
                    weight = centres[centre, feature]
                    if weight != 0:
                        for i in range(BLOCK):
                            distance[i] -= weight * values[i]
                for i in range(BLOCK):
                    nearest[i] = centre if distance[i] < least[i] else nearest[i]
                    least[i] = min(least[i], distance[i])
            for i in range(n):
                out[start + i] = <uint8_t>nearest[i]
            start += n


def move_centres(
    const float[:, ::1] samples,
    const uint8_t[::1] labels,
    double[:, ::1] sums,
    float[:, ::1] centres,
):
    """Average each label's samples. `sums` is zeroed, with a last column to count."""
    cdef Py_ssize_t i, k, n_features = samples.shape[0]
    with nogil:
        for i in range(samples.shape[1]):
            sums[labels[i], n_features] += 1
            for k in range(n_features):
                sums[labels[i], k] += samples[k, i]
        for i in range(centres.shape[0]):
            for k in range(n_features if sums[i, n_features] else 0):
                centres[i, k] = <float>(sums[i, k] / sums[i, n_features])
