# sedge: vectorised
"""Separable resampling with given taps.

Each row of the output is made in two steps: some rows of the source are blended into
one line, and then that line's columns are blended.
"""

from libc.stdint cimport int32_t, uint8_t, uint16_t
from libc.string cimport memcpy, memset

from sedge._runtime._simd cimport float_output

import numpy as np

ctypedef fused pixel:
    uint8_t
    uint16_t
    float


cdef void add_row(
    const pixel* source, Py_ssize_t n, float white, float weight, float_output out
) noexcept nogil:
    """Add a multiple of `n` values, as shares of `white`."""
    cdef Py_ssize_t x
    for x in range(n):
        out[x] += source[x] / white * weight


cdef inline void blend_columns(
    const float* line,
    const int32_t* columns,
    const float* weights,
    Py_ssize_t width,
    int n_taps,
    int n_channels,
    float_output out,
) noexcept nogil:
    """Blend any number of taps and channels. Constant numbers unroll the loops."""
    cdef float total
    cdef Py_ssize_t x, channel, tap
    for x in range(width):
        for channel in range(n_channels):
            total = 0
            for tap in range(x * n_taps, (x + 1) * n_taps):
                total += line[columns[tap] * n_channels + channel] * weights[tap]
            out[x * n_channels + channel] = total


cdef void blend_deep_columns(
    const float* line,
    const int32_t* columns,
    const float* weights,
    Py_ssize_t width,
    int n_taps,
    Py_ssize_t n,
    float* out,
) noexcept nogil:
    """Vectorise over the channels, where there are many."""
    cdef Py_ssize_t x, tap
    memset(out, 0, width * n * sizeof(float))
    for x in range(width):
        for tap in range(x * n_taps, (x + 1) * n_taps):
            add_row(line + columns[tap] * n, n, 1, weights[tap], out + x * n)


cdef inline void blend_colours(
    const float* line,
    const int32_t* columns,
    const float* weights,
    Py_ssize_t width,
    int n_taps,
    float_output out,
) noexcept nogil:
    """Blend three channels as four floats; the next pixel overwrites the fourth."""
    cdef float[4] source, total  # Copies keep GCC from loading float by float.
    cdef Py_ssize_t tap, channel
    for _ in range(width - 1):
        for tap in range(n_taps):
            memcpy(source, line + 3 * <Py_ssize_t>columns[tap], sizeof(source))
            for channel in range(4):
                source[channel] *= weights[tap]
                total[channel] = source[channel] + (total[channel] if tap else 0)
        memcpy(out, total, sizeof(total))
        columns, weights, out = columns + n_taps, weights + n_taps, out + 3
    blend_columns(line, columns, weights, 1, n_taps, 3, out)


def resample(
    const pixel[:, :, :] source,
    float white,
    const int32_t[:, ::1] rows,
    const float[:, ::1] row_weights,
    const int32_t[:, ::1] columns,
    const float[:, ::1] column_weights,
    float[:, :, ::1] out,
):
    """Set each pixel to the weighted sum of its rows and columns, over `white`.

    Each row of `source` is contiguous.
    """
    cdef int n_channels = source.shape[2], n_taps = columns.shape[1]
    cdef Py_ssize_t n = source.shape[1] * n_channels, width = out.shape[1], y, tap
    # `blend_colours` reads one float past the last pixel.
    cdef float[::1] line_memory = np.zeros(n + 1, np.float32)
    cdef float* line = &line_memory[0]
    cdef const int32_t* at = &columns[0, 0]
    cdef const float* weights = &column_weights[0, 0]
    cdef float* target
    cdef float weight
    with nogil:
        for y in range(out.shape[0]):
            # 1. Blend the source's rows into one line.
            memset(line, 0, n * sizeof(float))
            for tap in range(rows.shape[1]):
                weight = row_weights[y, tap]
                add_row(&source[rows[y, tap], 0, 0], n, white, weight, line)

            # 2. Blend its columns. Enlarging takes 2 taps, and halving takes 4.
            target = &out[y, 0, 0]
            if n_channels == 3 and n_taps == 2:
                blend_colours(line, at, weights, width, 2, target)
            elif n_channels == 3 and n_taps == 4:
                blend_colours(line, at, weights, width, 4, target)
            elif n_channels == 3:
                blend_colours(line, at, weights, width, n_taps, target)
            elif n_channels == 1 and n_taps == 2:
                blend_columns(line, at, weights, width, 2, 1, target)
            elif n_channels == 1 and n_taps == 4:
                blend_columns(line, at, weights, width, 4, 1, target)
            elif n_channels >= 8:
                blend_deep_columns(line, at, weights, width, n_taps, n_channels, target)
            else:
                blend_columns(line, at, weights, width, n_taps, n_channels, target)
