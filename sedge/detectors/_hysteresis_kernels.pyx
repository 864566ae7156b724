"""Canny's hysteresis at all thresholds in one pass."""

from libc.stdint cimport int64_t, uint8_t

cdef enum:
    OPEN = 1  # above the lower threshold
    KEPT = 2


def lower_threshold(
    const int64_t[::1] pixels,
    const float[::1] levels,
    const uint8_t[::1] is_strong,
    Py_ssize_t width,
    uint8_t[::1] states,
    int64_t[::1] stack,
    float[::1] out,
):
    """Give each pixel the level at which hysteresis first keeps it.

    An event is a pixel passing the lower threshold or, later, the upper one. Events
    come by falling level. Pixels are flat indices that avoid the frame, `states` starts
    at 0, and `stack` has room for every pixel that is named.
    """
    cdef Py_ssize_t[8] steps = [
        -width - 1, -width, -width + 1, -1, 1, width - 1, width, width + 1
    ]
    cdef Py_ssize_t event, pixel, other, n_waiting, k
    cdef bint is_reached
    with nogil:
        for event in range(pixels.shape[0]):
            pixel = pixels[event]
            if states[pixel] == KEPT:
                continue
            is_reached = is_strong[event]
            for k in range(8):
                is_reached |= states[pixel + steps[k]] == KEPT
            states[pixel] = KEPT if is_reached else OPEN
            stack[0], n_waiting = pixel, is_reached
            while n_waiting:
                n_waiting -= 1
                pixel = stack[n_waiting]
                out[pixel] = levels[event]
                for k in range(8):
                    other = pixel + steps[k]
                    if states[other] == OPEN:
                        states[other] = KEPT
                        stack[n_waiting] = other
                        n_waiting += 1
