"""Canny's ridges: the Sobel gradient, and its maxima along its own direction.

The steps round as those of SciPy and scikit-image do, so that a tie between two pixels
falls the same way.
"""

from libc.math cimport fabsf, hypotf

cdef extern from "<math.h>" nogil:
    float sqrtf(float)

# A gradient below this has no direction.
cdef float LEAST_MAGNITUDE = 1e-14


cdef inline float slope(
    const float* centre, Py_ssize_t along, Py_ssize_t across
) noexcept nogil:
    """Apply Sobel's filter, given the strides of its two axes."""
    cdef float before = centre[along - across] - centre[-along - across]
    cdef float middle = centre[along] - centre[-along]
    cdef float after = centre[along + across] - centre[across - along]
    return <float>(2.0 * middle + (<double>before + after))


def sobel_magnitude(const float[:, ::1] framed, float[:, ::1] magnitude):
    """Write the size of the gradient of a plane that has a frame of one pixel."""
    cdef Py_ssize_t y, x, stride = framed.shape[1], width = magnitude.shape[1]
    cdef const float* row
    cdef float* out
    cdef float down, right
    with nogil:
        for y in range(magnitude.shape[0]):
            row, out = &framed[y + 1, 1], &magnitude[y, 0]
            for x in range(width):
                down, right = slope(row + x, stride, 1), slope(row + x, 1, stride)
                out[x] = sqrtf(down * down + right * right)


def keep_ridges(
    const float[:, ::1] framed,
    const float[:, ::1] magnitude,
    float floor,
    float[:, ::1] out,
):
    """Write to the zeroed `out` the maxima that reach `floor`, but for its rim."""
    cdef Py_ssize_t y, x, straight, diagonal, row_step, column_step
    cdef Py_ssize_t stride = framed.shape[1], width = magnitude.shape[1]
    cdef const float* at
    cdef float down, right, share
    cdef double ahead, behind
    floor = max(floor, LEAST_MAGNITUDE)
    with nogil:
        for y in range(1, magnitude.shape[0] - 1):
            for x in range(1, width - 1):
                at = &magnitude[y, x]
                if at[0] < floor:
                    continue
                # 1. Find the two neighbours between which the gradient points.
                down = slope(&framed[y + 1, x + 1], stride, 1)
                right = slope(&framed[y + 1, x + 1], 1, stride)
                row_step = width * (1 - 2 * (down < 0))
                column_step = 1 - 2 * (right < 0)
                diagonal = row_step + column_step
                down, right = fabsf(down), fabsf(right)
                straight = column_step + (down > right) * (row_step - column_step)
                # 2. Interpolate between them, on both sides.
                share = min(down, right) / max(down, right)
                ahead = at[diagonal] * share + at[straight] * (1.0 - share)
                behind = at[-diagonal] * share + at[-straight] * (1.0 - share)
                if max(ahead, behind) <= at[0]:
                    out[y, x] = hypotf(down, right)
