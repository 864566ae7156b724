# sedge: vectorised
"""The channels of Sketch Tokens, streamed row by row so that they stay in cache.

Each value is a fixed sum of its own neighbours, so it does not depend on the window.
"""

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t

from sedge._runtime._simd cimport byte_output, float_output

import numpy as np

include "sedge/detectors/_patch_forest/_channel_rows.pxi"

cdef enum:
    N_SCALES = 3  # gradients are taken with no blur, and after each of two Gaussians
    NARROW = 4  # the radii of the two Gaussians
    WIDE = 12
    MARGIN = 19  # pixels lost on each side: WIDE, 1 + 4 to the gradient, 2 to the blur
    BOX = 9  # side of the box that makes the coarse blur from the fine one
    WORKSPACE_ROWS = 360  # more than all the rings together, in rows of the window


cdef void mirror_columns(
    float* line, const int32_t* columns, int first, int n, int width
) noexcept nogil:
    """Fill a line to both sides of the `n` values that start at `first`."""
    cdef Py_ssize_t x
    for x in range(first):
        line[x] = line[first + columns[x]]
    for x in range(first + n, width):
        line[x] = line[first + columns[x]]


cdef inline void gaussian(
    const Ring* plane,
    int y,
    int n,
    const float* taps,
    int radius,
    float_output temporary,
    float_output out,
) noexcept nogil:
    """Blur a row. With a constant radius, the loops over the taps unroll."""
    cdef const float* above[WIDE + 1]
    cdef const float* below[WIDE + 1]
    cdef float[WIDE + 1] weights
    cdef float total
    cdef Py_ssize_t x, k
    for k in range(radius + 1):
        above[k], below[k], weights[k] = row(plane, y - k), row(plane, y + k), taps[k]
    for x in range(n):
        total = weights[0] * above[0][x]
        for k in range(1, radius + 1):
            total += weights[k] * (above[k][x] + below[k][x])
        temporary[x] = total
    for x in range(WIDE, n - WIDE):
        total = weights[0] * temporary[x]
        for k in range(1, radius + 1):
            total += weights[k] * (temporary[x - k] + temporary[x + k])
        out[x] = total


cdef inline float triangle_2(
    float a, float b, float c, float d, float e
) noexcept nogil:
    """Weigh five values 1, 2, 3, 2, 1."""
    return (a + e + <float>2 * (b + d)) + <float>3 * c


cdef void blur_to_bytes(
    const Ring* channel,
    int y,
    int n,
    float gain,
    float_output temporary,
    byte_output out,
) noexcept nogil:
    """Blur a row by a triangle of radius 2. `n` is the width of the output."""
    cdef const float* r[5]
    cdef Py_ssize_t x
    for x in range(5):
        r[x] = row(channel, y + x - 2) + <int>MARGIN - 2
    for x in range(n + VECTOR):
        temporary[x] = triangle_2(r[0][x], r[1][x], r[2][x], r[3][x], r[4][x])
    cdef const float* t = temporary
    for x in range(n):  # the weights sum to 9 x 9
        out[x] = to_byte(
            triangle_2(t[x], t[x + 1], t[x + 2], t[x + 3], t[x + 4]) * (gain / 81)
        )


cdef void add_bytes(
    const uint8_t* values, int n, int sign, uint16_t* sums
) noexcept nogil:
    """Add a row to the sums of a box's columns, or with `sign` -1 take it out."""
    cdef Py_ssize_t x
    for x in range(n):
        sums[x] += sign * values[x]


cdef void average_across(const uint16_t* sums, int n, byte_output out) noexcept nogil:
    """Turn sums of columns into the rounded means of boxes."""
    cdef uint16_t total
    cdef Py_ssize_t x, k
    for x in range(n):
        total = BOX * BOX // 2
        for k in range(BOX):
            total += sums[x + k - BOX // 2]
        out[x] = total // <uint32_t>(BOX * BOX)


def compute_channels(
    const pixel[:, :, :] image,
    const int32_t[::1] rows,
    const int32_t[::1] columns,
    int first_column,
    const int32_t[::1] bands,
    const float[:, ::1] scaling,
    const float[::1] gains,
    const float[::1] narrow_taps,
    const float[::1] wide_taps,
    uint8_t[:, :, :] fine,
    uint8_t[:, :, :] coarse,
):
    """Compute the channels of one band, or of three as RGB.

    The window is `image[rows][:, columns]`, and holds the image's own columns in
    order from `first_column`. Outputs are (row, channel, column), leave out MARGIN
    pixels on each side, and are written in whole vectors of 64. `coarse` means
    nothing within half a box of its border. With no more `gains` than bands, only the
    bands' values are computed.
    """
    cdef int n_bands = bands.shape[0], n_channels = gains.shape[0]
    cdef int width = columns.shape[0], n_out = (width - 2 * MARGIN + 63) // 64 * 64
    cdef bint has_gradients = n_channels > n_bands
    cdef int y, at, band, scale, k
    cdef Ring[3] scaled
    cdef Ring[3 + N_SCALES * N_GRADIENT_CHANNELS] channels
    cdef Ring* oriented = channels + n_bands
    cdef Gradient[N_SCALES] gradients
    cdef uint16_t[:, ::1] box_sums = np.zeros((n_channels, n_out + 64), np.uint16)
    cdef uint16_t* sums
    cdef float* line
    cdef float[::1] workspace = np.zeros(WORKSPACE_ROWS * (width + 34), np.float32)
    cdef float* memory = &workspace[0]
    cdef float* temporary = take_row(&memory, width)
    for scale in range(N_SCALES):
        gradients[scale] = take_gradient(&memory, n_bands, width)
    for k in range(N_SCALES * N_GRADIENT_CHANNELS):
        oriented[k] = take_ring(&memory, 8, width)
    for band in range(n_bands):
        channels[band] = gradients[0].planes[band] = take_ring(&memory, 32, width)
        scaled[band] = channels[0] if n_bands == 1 else take_ring(&memory, 1, width)

    # Each step lags behind the row just read by the radii of the steps before it.
    with nogil:
        for y in range(rows.shape[0]):
            # 1. Scale the bands, and convert RGB to LUV.
            for band in range(n_bands):
                line = row(&scaled[band], y)
                read_band(
                    &image[rows[y], 0, bands[band]],
                    image.shape[2],
                    image.shape[1],
                    &scaling[band, 0],
                    line + first_column,
                )
                mirror_columns(line, &columns[0], first_column, image.shape[1], width)
            if n_bands == 3:
                rgb_to_luv(
                    row(&scaled[0], y), row(&scaled[1], y), row(&scaled[2], y), width,
                    row(&channels[0], y), row(&channels[1], y), row(&channels[2], y),
                )

            # 2. Blur by both Gaussians, and take the gradient at each scale.
            at = y - WIDE
            if at < WIDE:
                continue
            for band in range(n_bands if has_gradients else 0):
                gaussian(
                    &channels[band], at, width, &narrow_taps[0], NARROW, temporary,
                    row(&gradients[1].planes[band], at),
                )
                gaussian(
                    &channels[band], at, width, &wide_taps[0], WIDE, temporary,
                    row(&gradients[2].planes[band], at),
                )
            for scale in range(N_SCALES if has_gradients else 0):
                differentiate(&gradients[scale], at - 1)
                orient(
                    &gradients[scale], at - 5, temporary,
                    oriented + scale * N_GRADIENT_CHANNELS,
                )

            # 3. Write out each channel, and the mean of a box that slides down it.
            at = y - 2 * MARGIN
            if at < 0:
                continue
            for k in range(n_channels):
                blur_to_bytes(
                    &channels[k], y - MARGIN, n_out, gains[k], temporary,
                    &fine[at, k, 0],
                )
                sums = &box_sums[k, 32]  # `average_across` reads to the left of it
                add_bytes(&fine[at, k, 0], n_out, 1, sums)
                if at >= BOX - 1:
                    average_across(sums, n_out, &coarse[at - BOX // 2, k, 0])
                    add_bytes(&fine[at - (BOX - 1), k, 0], n_out, -1, sums)
