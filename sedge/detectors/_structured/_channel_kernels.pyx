# sedge: vectorised
"""The channels of Structured Edges, streamed row by row so that they stay in cache.

Each value is a fixed sum of its own neighbours, so it does not depend on the window.
"""

from libc.stdint cimport int16_t, int32_t, uint8_t

from sedge._runtime._simd cimport byte_output, float_output

import numpy as np

include "sedge/detectors/_patch_forest/_channel_rows.pxi"

cdef enum:
    MARGIN = 9  # cells lost on each side: 1 + 4 to the gradient, 4 to the blur
    GUIDE_WHITE = 4080  # 255 x 16: the 16 rows of a mask then sum within 16 bits
    WORKSPACE_ROWS = 200  # more than all the rings together, in rows of the window


cdef void blur_down_1(const Ring* ring, int y, int n, float_output out) noexcept nogil:
    """Blur row `y` vertically by the weights 1, 2, 1."""
    cdef const float* above = row(ring, y - 1)
    cdef const float* middle = row(ring, y)
    cdef const float* below = row(ring, y + 1)
    cdef Py_ssize_t x
    for x in range(padded(n)):
        out[x] = (above[x] + below[x]) + (middle[x] + middle[x])


cdef inline float blur_1_at(const float* x) noexcept nogil:
    return (x[-1] + x[1]) + (x[0] + x[0])


cdef void halve(const Ring* ring, int y, int n, float_output out) noexcept nogil:
    """Average the 2 x 2 blocks of rows 2y and 2y + 1."""
    cdef const float* upper = row(ring, 2 * y)
    cdef const float* lower = row(ring, 2 * y + 1)
    cdef Py_ssize_t x
    for x in range(padded(n)):
        out[x] = <float>0.25 * (
            (upper[2 * x] + lower[2 * x]) + (upper[2 * x + 1] + lower[2 * x + 1])
        )


cdef void blur_to_bytes(
    const Ring* channel,
    int y,
    int n,
    float gain,
    float* temporary,
    byte_output fine,
    byte_output coarse,
) noexcept nogil:
    """Blur a row by triangles of radius 1 and 4. It writes whole vectors of 16."""
    cdef Py_ssize_t x, n_out = padded(n - 2 * MARGIN)
    # The weights of the two blurs sum to 4 x 4 and 25 x 25.
    blur_down_1(channel, y, n, temporary)
    for x in range(n_out):
        fine[x] = to_byte(blur_1_at(temporary + x + <int>MARGIN) * (gain / <float>16))
    blur_down_4(channel, y, n, temporary)
    for x in range(n_out):
        coarse[x] = to_byte(triangle_at(temporary + x + <int>MARGIN) * (gain / 625))


cdef void blur_guide(
    const Ring* band, int y, int n, float* temporary, int16_t* out
) noexcept nogil:
    """Blur a row of a band by a triangle of radius 1, and round it to 12 bits."""
    cdef const float* middle = temporary + 2 * MARGIN
    cdef int32_t shade
    cdef Py_ssize_t x
    blur_down_1(band, y, n, temporary)
    for x in range(n - 4 * MARGIN):
        shade = <int32_t>(blur_1_at(middle + x) * <float>255 + <float>0.5)
        out[x] = min(max(shade, 0), <int32_t>GUIDE_WHITE)


def compute_channels(
    const pixel[:, :, :] image,
    const int32_t[::1] rows,
    const int32_t[::1] columns,
    int first_column,
    const int32_t[::1] bands,
    const float[:, ::1] scaling,
    const float[::1] gains,
    uint8_t[:, :, :] fine,
    uint8_t[:, :, :] coarse,
    int16_t[:, :, ::1] guide,
):
    """Compute the channels of one band, or of three as RGB.

    The window is `image[rows][:, columns]`, and holds the image's own columns in
    order from `first_column`. Outputs leave out MARGIN cells on each side. `fine`
    and `coarse` are (row, channel, column); `guide` is (band, row, column), in 12
    bits, and may have no bands.
    """
    cdef int n_bands = bands.shape[0], width = columns.shape[0], half = width // 2
    cdef int n_channels = n_bands + 2 * N_GRADIENT_CHANNELS
    cdef int y, cell, band, k
    cdef Ring[3] scaled
    cdef Ring[N_GRADIENT_CHANNELS] oriented
    cdef Ring[3 + 2 * N_GRADIENT_CHANNELS] channels
    cdef float[::1] workspace = np.zeros(WORKSPACE_ROWS * (width + 64), np.float32)
    cdef float* memory = &workspace[0]
    cdef float* temporary = take_row(&memory, width)
    cdef Gradient full = take_gradient(&memory, n_bands, width)
    cdef Gradient halved = take_gradient(&memory, n_bands, half)
    for k in range(n_channels):
        channels[k] = take_ring(&memory, RING, half)
    for k in range(N_GRADIENT_CHANNELS):
        oriented[k] = take_ring(&memory, 2, width)
    for band in range(n_bands):
        halved.planes[band] = channels[band]
        scaled[band] = full.planes[0] if n_bands == 1 else take_ring(&memory, 4, width)

    # Each step lags behind the row just read by the radii of the steps before it, and
    # starts once the first row that the output depends on is within its reach.
    with nogil:
        for y in range(rows.shape[0]):
            # 1. Scale the bands, and convert RGB to LUV.
            for band in range(n_bands):
                read_band(
                    &image[rows[y], 0, bands[band]],
                    image.shape[2],
                    image.shape[1],
                    &scaling[band, 0],
                    &columns[0],
                    width,
                    first_column,
                    row(&scaled[band], y),
                )
                if band < guide.shape[0] and 0 <= y - 1 - 2 * MARGIN < guide.shape[1]:
                    blur_guide(
                        &scaled[band], y - 1, width, temporary,
                        &guide[band, y - 1 - 2 * MARGIN, 0],
                    )
            if n_bands == 3:
                rgb_to_luv(
                    row(&scaled[0], y), row(&scaled[1], y), row(&scaled[2], y), width,
                    row(&full.planes[0], y), row(&full.planes[1], y),
                    row(&full.planes[2], y),
                )
            # 2. The gradient at full resolution, averaged over each cell.
            if y >= 6:
                differentiate(&full, y - 1)
            if y >= 15:
                orient(&full, y - 5, temporary, oriented)
            if y >= 16 and y % 2 == 0:
                cell = y // 2 - 3
                for k in range(N_GRADIENT_CHANNELS):
                    halve(&oriented[k], cell, half, row(&channels[n_bands + k], cell))
            if y % 2 == 0:
                continue

            # 3. A row of cells is complete: its colours, and their own gradient.
            cell = y // 2
            for band in range(n_bands):
                halve(&full.planes[band], cell, half, row(&channels[band], cell))
            if cell >= 2:
                differentiate(&halved, cell - 1)
            if cell >= 10:
                orient(&halved, cell - 5, temporary, &channels[n_bands + 5])
            # 4. Blur every channel twice, and write it out.
            if cell >= 2 * MARGIN:
                for k in range(n_channels):
                    blur_to_bytes(
                        &channels[k], cell - MARGIN, half, gains[k], temporary,
                        &fine[cell - 2 * MARGIN, k, 0],
                        &coarse[cell - 2 * MARGIN, k, 0],
                    )
