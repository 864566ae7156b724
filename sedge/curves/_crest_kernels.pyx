# sedge: vectorised
"""Canny's edge pixels: colour gradients and their maxima across the edge."""

from libc.math cimport fabsf
from libc.stdint cimport int64_t, uint8_t

cdef extern from "<math.h>" nogil:
    float sqrtf(float)


def to_opponents(
    const uint8_t[:, ::1] rgb, float red_weight, float blue_weight, float[:, ::1] out
):
    """Turn three flat planes into luma, red minus green and blue minus green."""
    cdef const uint8_t* red = &rgb[0, 0]
    cdef const uint8_t* green = &rgb[1, 0]
    cdef const uint8_t* blue = &rgb[2, 0]
    cdef float* luma = &out[0, 0]
    cdef float* redness = &out[1, 0]
    cdef float* blueness = &out[2, 0]
    cdef Py_ssize_t i, n_pixels = rgb.shape[1]
    with nogil:
        for i in range(n_pixels):
            redness[i] = red[i] - green[i]
        for i in range(n_pixels):
            blueness[i] = blue[i] - green[i]
        for i in range(n_pixels):
            luma[i] = green[i] + red_weight * redness[i] + blue_weight * blueness[i]


cdef inline void add_tensor(
    const float* above,
    const float* centre,
    const float* below,
    Py_ssize_t width,
    float* trace,
    float* cosine,
    float* sine,
) noexcept nogil:
    cdef Py_ssize_t x
    cdef float down, right
    # Two loops, since compilers vectorise only with few arrays that may overlap.
    for x in range(width):
        down, right = below[x + 1] - above[x + 1], centre[x + 2] - centre[x]
        trace[x] += right * right + down * down
        cosine[x] += right * right - down * down
    for x in range(width):
        down, right = below[x + 1] - above[x + 1], centre[x + 2] - centre[x]
        sine[x] += (right + right) * down


def add_gradient(const float[:, ::1] plane, float[:, :, ::1] tensor):
    """Add a plane's structure tensor, inside a frame of one pixel.

    The tensor is its trace, then the cosine and sine of twice the gradient's
    angle, both times the squared gradient.
    """
    cdef Py_ssize_t y
    with nogil:
        for y in range(tensor.shape[1]):
            add_tensor(
                &plane[y, 0], &plane[y + 1, 0], &plane[y + 2, 0], tensor.shape[2],
                &tensor[0, y, 0], &tensor[1, y, 0], &tensor[2, y, 0],
            )


def trace_to_magnitude(float[:, ::1] tensor):
    """Replace the trace by the root of the larger eigenvalue."""
    cdef Py_ssize_t i
    cdef float* trace = &tensor[0, 0]
    cdef const float* cosine = &tensor[1, 0]
    cdef const float* sine = &tensor[2, 0]
    with nogil:
        for i in range(tensor.shape[1]):
            trace[i] = sqrtf(
                <float>0.5
                * (trace[i] + sqrtf(cosine[i] * cosine[i] + sine[i] * sine[i]))
            )


cdef inline bint is_peak(float before, float here, float after) noexcept nogil:
    # The last test keeps rounding errors on an even slope from making peaks.
    return (here > before) & (here >= after) & (<float>1.99 * here > before + after)


cdef inline void mark_row(
    const float* magnitude,
    const float* cosine,
    const float* sine,
    Py_ssize_t width,
    float floor,
    uint8_t* crests,
) noexcept nogil:
    cdef Py_ssize_t x
    cdef float here, slack
    cdef bint in_row, in_column
    for x in range(1, width - 1):
        here = magnitude[x]
        in_row = is_peak(magnitude[x - 1], here, magnitude[x + 1])
        in_column = is_peak(magnitude[x - width], here, magnitude[x + width])
        # Near a diagonal either will do, as switching between them leaves gaps.
        slack = <float>0.25 * max(sine[x], -sine[x])
        crests[x] = (here >= floor) & (
            (in_row & (cosine[x] > -slack)) | (in_column & (cosine[x] <= slack))
        )


def mark_crests(const float[:, :, ::1] tensor, float floor, uint8_t[:, ::1] crests):
    """Mark the peaks along the row or column nearer the gradient, inside a frame."""
    cdef Py_ssize_t y
    with nogil:
        for y in range(1, crests.shape[0] - 1):
            mark_row(
                &tensor[0, y, 0], &tensor[1, y, 0], &tensor[2, y, 0], crests.shape[1],
                floor, &crests[y, 0],
            )


def bin_orientations(
    const float[:, :, ::1] tensor, const int64_t[::1] pixels, uint8_t[::1] bins
):
    """Round twice each gradient's angle to eighths of a turn, without an arctangent."""
    cdef const float* cosines = &tensor[1, 0, 0]
    cdef const float* sines = &tensor[2, 0, 0]
    cdef float cosine, sine, tangent = 0.41421356  # of half an eighth
    cdef Py_ssize_t index
    cdef int eighths
    with nogil:
        for index in range(pixels.shape[0]):
            cosine, sine = cosines[pixels[index]], sines[pixels[index]]
            # Count them in the first quadrant, and then reflect in each axis.
            eighths = fabsf(sine) > tangent * fabsf(cosine)
            eighths += tangent * fabsf(sine) > fabsf(cosine)
            eighths += (cosine < 0) * (4 - 2 * eighths)
            bins[index] = (eighths * (1 - 2 * (sine < 0))) & 7


def locate_peaks(
    const float[:, :, ::1] tensor, const int64_t[::1] pixels, double[:, ::1] points
):
    """Write the top of a parabola across each pixel, or its centre if it is no peak.

    The points leave out the frame's offset.
    """
    cdef Py_ssize_t index, step, row, width = tensor.shape[2]
    cdef const float* cosine = &tensor[1, 0, 0]
    cdef const float* at
    cdef bint in_row, in_column
    with nogil:
        for index in range(pixels.shape[0]):
            at = &tensor[0, 0, 0] + pixels[index]
            # 1. Choose the row or the column, as `mark_row` did.
            in_column = is_peak(at[-width], at[0], at[width])
            in_row = is_peak((at - 1)[0], at[0], at[1])
            in_row &= (cosine[pixels[index]] > 0) | (not in_column)
            step = 1 if in_row else width
            # 2. Move from the pixel's centre along it, to the parabola's top.
            row = pixels[index] // width
            points[index, 0] = row - 1
            points[index, 1] = pixels[index] - row * width - 1
            if in_row | in_column:
                points[index, <int>in_row] += <double>(at[step] - at[-step]) / (
                    4.0 * at[0] - 2.0 * at[-step] - 2.0 * at[step]
                )
