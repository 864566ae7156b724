# sedge: vectorised
"""Widen the blur of byte channels, and measure the local shape of one.

Arrays are contiguous along their last axis. An input is `spacing` larger than the
output on each side. Each value is a fixed function of its own neighbours, so it does
not depend on the window.
"""

from libc.math cimport fabsf, sqrtf
from libc.stdint cimport int32_t, uint8_t, uint16_t

from sedge._runtime._simd cimport byte_output

import numpy as np


cdef void sum_down(
    const uint8_t* above,
    const uint8_t* middle,
    const uint8_t* below,
    Py_ssize_t n,
    uint16_t* sums,
) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(n):
        sums[x] = above[x] + 2 * middle[x] + below[x]


cdef void mean_across(
    const uint16_t* sums, Py_ssize_t spacing, Py_ssize_t n, byte_output out
) noexcept nogil:
    cdef const uint16_t* middle = sums + spacing
    cdef const uint16_t* right = sums + 2 * spacing
    cdef Py_ssize_t x
    for x in range(n):  # the nine weights sum to 16
        out[x] = <uint16_t>(sums[x] + 2 * middle[x] + right[x] + 8) >> 4


def blur(const uint8_t[:, :, :] channels, Py_ssize_t spacing, uint8_t[:, :, :] out):
    """Weigh values `spacing` apart by 1, 2, 1 each way, in (row, channel, column).

    Doubling the spacing from one blur to the next gives a Gaussian's likeness of any
    width at the same small cost: the "à trous" scheme.
    """
    cdef Py_ssize_t width = channels.shape[2], y, channel
    cdef uint16_t[::1] sums = np.empty(width, np.uint16)
    with nogil:
        for y in range(out.shape[0]):
            for channel in range(out.shape[1]):
                sum_down(
                    &channels[y, channel, 0],
                    &channels[y + spacing, channel, 0],
                    &channels[y + 2 * spacing, channel, 0],
                    width,
                    &sums[0],
                )
                mean_across(&sums[0], spacing, out.shape[2], &out[y, channel, 0])


cdef inline uint8_t compress(float value, float zero) noexcept nogil:
    """Round a signed square root, so that faint and strong structure share a byte."""
    # With this gain a slope of 128 grey levels, or a curvature of 32, fills the byte.
    cdef float root = <float>22.5 * sqrtf(fabsf(value))
    root = zero + <float>0.5 + (root if value > 0 else -root)
    return <uint8_t><int32_t>min(max(root, <float>0), <float>255)


cdef void describe_row(
    const uint8_t* above,
    const uint8_t* middle,
    const uint8_t* below,
    Py_ssize_t d,
    Py_ssize_t n,
    byte_output slope,
    byte_output valley,
    byte_output ridge,
) noexcept nogil:
    cdef float across, down, xx, yy, xy, mean, spread
    cdef Py_ssize_t x
    for x in range(n):
        # The pixel itself is middle[x + d].
        across = middle[x + 2 * d] - middle[x]
        down = below[x + d] - above[x + d]
        slope[x] = compress(sqrtf(across * across + down * down), 0)

        # The eigenvalues of the Hessian are the greatest and the least curvature.
        xx = middle[x] + middle[x + 2 * d] - 2 * middle[x + d]
        yy = above[x + d] + below[x + d] - 2 * middle[x + d]
        xy = <float>0.25 * (above[x] + below[x + 2 * d] - above[x + 2 * d] - below[x])
        mean = <float>0.5 * (xx + yy)
        spread = sqrtf(<float>0.25 * (xx - yy) * (xx - yy) + xy * xy)
        valley[x] = compress(mean + spread, 128)
        ridge[x] = compress(mean - spread, 128)


def describe_shape(
    const uint8_t[:, :] plane, Py_ssize_t spacing, uint8_t[:, :, :] out
):
    """Write a plane's slope and two curvatures to `out`, as (row, 3, column)."""
    cdef Py_ssize_t y
    with nogil:
        for y in range(out.shape[0]):
            describe_row(
                &plane[y, 0], &plane[y + spacing, 0], &plane[y + 2 * spacing, 0],
                spacing, out.shape[2], &out[y, 0, 0], &out[y, 1, 0], &out[y, 2, 0],
            )
