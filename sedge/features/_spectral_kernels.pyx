# sedge: vectorised
"""Intervening contours, and the way from anchors back to pixels."""

from libc.stdint cimport uint8_t
from libc.stdlib cimport labs
from libc.string cimport memcpy, memset


cdef inline Py_ssize_t along(
    Py_ssize_t offset, Py_ssize_t step, Py_ssize_t n_steps
) noexcept nogil:
    """Round `offset * step / n_steps`, with halves away from zero."""
    cdef Py_ssize_t length = (2 * labs(offset) * step + n_steps) // (2 * n_steps)
    return length if offset > 0 else -length


def strongest_crossings(
    const uint8_t[:, :, ::1] windows,
    uint8_t[:, :, ::1] out,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """Find the strongest edge between each window's centre and each of its pixels.

    Both arrays are (size, size, anchors); rows `start` to `stop` are filled.
    """
    cdef Py_ssize_t centre = windows.shape[0] // 2, n_anchors = windows.shape[2]
    cdef Py_ssize_t row, column, step, n_steps, y, x, last_y, last_x, i
    cdef const uint8_t* edge
    cdef const uint8_t* one_side
    cdef const uint8_t* other_side
    cdef uint8_t* strongest
    with nogil:
        for row in range(start, stop):
            for column in range(windows.shape[1]):
                # Walk the digital line from the centre to this pixel.
                strongest = &out[row, column, 0]
                memcpy(strongest, &windows[centre, centre, 0], n_anchors)
                n_steps = max(labs(row - centre), labs(column - centre))
                last_y = last_x = centre
                for step in range(1, n_steps + 1):
                    y = centre + along(row - centre, step, n_steps)
                    x = centre + along(column - centre, step, n_steps)
                    edge = &windows[y, x, 0]
                    # A diagonal step must not slip through a diagonal contour.
                    one_side = &windows[last_y, x, 0]
                    other_side = &windows[y, last_x, 0]
                    for i in range(n_anchors):
                        strongest[i] = max(
                            strongest[i], edge[i], min(one_side[i], other_side[i])
                        )
                    last_y, last_x = y, x


def interpolate(
    const float[:, :, :, ::1] shares,
    const float[:, ::1] values,
    Py_ssize_t stride,
    float[:, ::1] out,
):
    """Mix the values of each pixel's 3x3 anchors by `shares` (3, 3, H, W).

    Each column of anchors is repeated `stride` times in `values`.
    """
    cdef Py_ssize_t y, x, i
    cdef const float* left
    cdef const float* middle
    cdef const float* right
    cdef const float* value
    cdef float* target
    with nogil:
        for y in range(out.shape[0]):
            target = &out[y, 0]
            memset(target, 0, out.shape[1] * sizeof(float))
            for i in range(3):
                left = &shares[i, 0, y, 0]
                middle = &shares[i, 1, y, 0]
                right = &shares[i, 2, y, 0]
                value = &values[y // stride + i, 0]
                for x in range(out.shape[1]):
                    target[x] += (
                        left[x] * value[x]
                        + middle[x] * value[x + stride]
                        + right[x] * value[x + 2 * stride]
                    )
