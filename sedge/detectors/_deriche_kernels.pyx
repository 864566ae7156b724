# sedge: vectorised
"""Deriche's recursive filters, run down all the columns of a plane at once.

With q = exp(-alpha), the filters are made of two sums over the pixels k = 1, 2, ...
steps to one side: the plain sum of q^k x, and the ramp sum of k q^k x. Each follows
from its value one pixel earlier, so the time does not depend on the scale. These two
recursions of first order equal the paper's one of second order, and round far less.
"""


cdef inline void advance(
    const float* row, float decay, float* plain, float* ramp, Py_ssize_t width
) noexcept nogil:
    """Move both sums one row on, past `row`."""
    cdef Py_ssize_t x
    for x in range(width):
        plain[x] = decay * (plain[x] + row[x])
        ramp[x] = decay * ramp[x] + plain[x]


cdef inline void add_sums(
    const float* plain,
    const float* ramp,
    float plain_weight,
    float ramp_weight,
    float* out,
    Py_ssize_t width,
) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(width):
        out[x] += plain_weight * plain[x] + ramp_weight * ramp[x]


def add_one_side(
    const float[:, ::1] plane,
    float decay,
    float plain_weight,
    float ramp_weight,
    bint from_below,
    float[:, ::1] sums,
    float[:, ::1] out,
):
    """Add to `out` the weighted sums over the pixels above each one, or below it.

    Beyond the plane, its outer row repeats. `sums` is scratch for two rows.
    """
    cdef Py_ssize_t step, y, x, height = plane.shape[0], width = plane.shape[1]
    cdef float* plain = &sums[0, 0]
    cdef float* ramp = &sums[1, 0]
    with nogil:
        # 1. Start from the sums over endless copies of the outer row.
        y = height - 1 if from_below else 0
        for x in range(width):
            plain[x] = plane[y, x] * (decay / (1 - decay))
            ramp[x] = plain[x] / (1 - decay)
        # 2. Sweep across the plane.
        for step in range(height):
            y = height - 1 - step if from_below else step
            add_sums(plain, ramp, plain_weight, ramp_weight, &out[y, 0], width)
            advance(&plane[y, 0], decay, plain, ramp, width)
