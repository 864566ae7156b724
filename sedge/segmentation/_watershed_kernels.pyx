"""Catchment basins. Arrays are flat, with a frame of one pixel that no basin enters."""

from libc.stdint cimport int32_t

cdef enum:
    # Chamfer steps, whose ratio is near the square root of two.
    STRAIGHT = 5
    DIAGONAL = 7


def spread_distances(int32_t[::1] distances, Py_ssize_t stride):
    """Lower each value to its chamfer distance from the nearest zero."""
    cdef Py_ssize_t row, n_rows = distances.shape[0] // stride
    with nogil:
        for row in range(1, n_rows - 1):
            _sweep(&distances[row * stride], &distances[(row - 1) * stride], stride)
        for row in range(n_rows - 2, 0, -1):
            _sweep(&distances[row * stride], &distances[(row + 1) * stride], stride)


cdef void _sweep(int32_t* row, const int32_t* done, Py_ssize_t stride) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(1, stride - 1):
        row[x] = min(row[x], done[x] + STRAIGHT, min(done[x - 1], done[x + 1]) + DIAGONAL)
    for x in range(1, stride - 1):
        row[x] = min(row[x], row[x - 1] + STRAIGHT)
    for x in range(stride - 2, 0, -1):
        row[x] = min(row[x], row[x + 1] + STRAIGHT)


def label_basins(
    const float[::1] relief, Py_ssize_t stride, int32_t[::1] flow, int32_t[::1] queue
):
    """Set `flow` to the complement (~) of each pixel's basin, and count the basins.

    Until a pixel is labelled, `flow` holds the pixel into which it drains, or 0.
    The frame of `relief` is infinite.
    """
    cdef Py_ssize_t size = relief.shape[0], n_basins
    with nogil:
        _descend(&relief[0], size, stride, &flow[0])
        _drain_plateaus(&relief[0], size, stride, &flow[0], &queue[0])
        n_basins = _label_minima(size, stride, &flow[0], &queue[0])
        _follow_flow(size, stride, &flow[0])
    return n_basins


cdef void _descend(
    const float* relief, Py_ssize_t size, Py_ssize_t stride, int32_t* flow
) noexcept nogil:
    """Point at the lowest lower neighbour; up and left win ties."""
    cdef Py_ssize_t pixel
    cdef int32_t before, after, here, down = <int32_t>stride
    cdef float lowest_before, lowest_after
    for pixel in range(stride, size - stride):
        here = <int32_t>pixel
        before = here - 1 if relief[pixel - 1] < relief[pixel - stride] else here - down
        after = here + 1 if relief[pixel + 1] < relief[pixel + stride] else here + down
        lowest_before = min(relief[pixel - 1], relief[pixel - stride])
        lowest_after = min(relief[pixel + 1], relief[pixel + stride])
        before = after if lowest_after < lowest_before else before
        flow[pixel] = before * (min(lowest_before, lowest_after) < relief[pixel])
    for pixel in range(stride):
        flow[pixel] = flow[size - 1 - pixel] = -1
    for pixel in range(size // stride):
        flow[pixel * stride] = flow[pixel * stride + stride - 1] = -1


cdef void _drain_plateaus(
    const float* relief, Py_ssize_t size, Py_ssize_t stride, int32_t* flow, int32_t* queue
) noexcept nogil:
    """Point each pixel of a plateau along the shortest way off it."""
    cdef Py_ssize_t[4] steps = [-stride, -1, stride, 1]
    cdef Py_ssize_t pixel, other, side, head, tail = 0
    # The outlets are negated at first, so that they do not pass for outlets in turn.
    for pixel in range(stride, size - stride):
        if flow[pixel] == 0:
            for side in range(4):
                other = pixel + steps[side]
                if flow[other] > 0 and relief[other] == relief[pixel]:
                    flow[pixel] = <int32_t>-other
                    queue[tail] = <int32_t>pixel
                    tail += 1
                    break
    for head in range(tail):
        flow[queue[head]] *= -1
    head = 0
    while head < tail:
        pixel = queue[head]
        head += 1
        for side in range(4):
            other = pixel + steps[side]
            # Neighbours that both lack a lower neighbour are level.
            if flow[other] == 0:
                flow[other] = <int32_t>pixel
                queue[tail] = <int32_t>other
                tail += 1


cdef Py_ssize_t _label_minima(
    Py_ssize_t size, Py_ssize_t stride, int32_t* flow, int32_t* stack
) noexcept nogil:
    cdef Py_ssize_t[4] steps = [-stride, -1, stride, 1]
    cdef Py_ssize_t first, pixel, side, depth
    cdef int32_t n_basins = 0
    for first in range(stride, size - stride):
        if flow[first] != 0:
            continue
        flow[first] = ~n_basins
        stack[0] = <int32_t>first
        depth = 1
        while depth:
            depth -= 1
            pixel = stack[depth]
            for side in range(4):
                if flow[pixel + steps[side]] == 0:
                    flow[pixel + steps[side]] = ~n_basins
                    stack[depth] = <int32_t>(pixel + steps[side])
                    depth += 1
        n_basins += 1
    return n_basins


cdef void _follow_flow(Py_ssize_t size, Py_ssize_t stride, int32_t* flow) noexcept nogil:
    cdef Py_ssize_t first
    cdef int32_t basin, pixel, below
    for first in range(stride, size - stride):
        basin = flow[first]
        while basin >= 0:
            basin = flow[basin]
        pixel = <int32_t>first
        while pixel >= 0:
            below = flow[pixel]
            flow[pixel] = basin
            pixel = below
