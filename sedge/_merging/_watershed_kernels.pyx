"""Catchment basins. Arrays are flat, with a frame of one pixel that no basin enters."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

cdef struct Grid:
    Py_ssize_t size
    Py_ssize_t rim  # so many pixels at either end are all frame
    const Py_ssize_t* steps  # to the neighbours
    Py_ssize_t n_steps


def label_basins(
    const float[::1] relief,
    Py_ssize_t stride,
    Py_ssize_t plane,
    int32_t[::1] flow,
    int32_t[::1] queue,
):
    """Set `flow` to the complement (~) of each pixel's basin, and count the basins.

    Until a pixel is labelled, `flow` holds the pixel into which it drains, or 0.
    `relief` is infinite in its frame and holes. `stride` is the length of a row, and
    `plane` the size of a volume's slice, or 0 for an image.
    """
    cdef Py_ssize_t size = relief.shape[0], n_basins
    cdef Py_ssize_t[6] steps = [-stride, -1, stride, 1, -plane, plane]
    cdef Grid grid = Grid(size, max(stride, plane), &steps[0], 6 if plane else 4)
    with nogil:
        _descend(&relief[0], size, stride, &flow[0])
        if plane:
            _descend_between_slices(&relief[0], size, plane, &flow[0])
        _drain_plateaus(&relief[0], grid, &flow[0], &queue[0])
        n_basins = _label_minima(grid, &flow[0], &queue[0])
        _follow_flow(size, stride, &flow[0])
    return n_basins


cdef void _descend(
    const float* relief, Py_ssize_t size, Py_ssize_t stride, int32_t* flow
) noexcept nogil:
    """Point at the lowest lower neighbour; up and left win ties."""
    cdef int32_t pixel, before, after, down = <int32_t>stride
    cdef float left, right, above, below
    for pixel in range(down, <int32_t>size - down):
        left, right = relief[pixel - 1], relief[pixel + 1]
        above, below = relief[pixel - down], relief[pixel + down]
        before = pixel - (1 if left < above else down)
        after = pixel + (1 if right < below else down)
        before = after if min(right, below) < min(left, above) else before
        before *= min(left, above, right, below) < relief[pixel]
        # The frame and the holes count as labelled, so the later steps pass them over.
        flow[pixel] = -1 if relief[pixel] == <float>INFINITY else before
    for pixel in range(stride):
        flow[pixel] = flow[size - 1 - pixel] = -1


cdef void _descend_between_slices(
    const float* relief, Py_ssize_t size, Py_ssize_t plane, int32_t* flow
) noexcept nogil:
    """Point at the slice before or after instead, where that is lower still."""
    cdef Py_ssize_t pixel, lowest
    for pixel in range(plane, size - plane):
        if flow[pixel] >= 0:
            lowest = flow[pixel] if flow[pixel] else pixel
            if relief[pixel - plane] < relief[lowest]:
                flow[pixel] = <int32_t>(pixel - plane)
                lowest = pixel - plane
            if relief[pixel + plane] < relief[lowest]:
                flow[pixel] = <int32_t>(pixel + plane)


cdef void _drain_plateaus(
    const float* relief, Grid grid, int32_t* flow, int32_t* queue
) noexcept nogil:
    """Point each pixel of a plateau along the shortest way off it."""
    cdef const Py_ssize_t* steps = grid.steps
    cdef Py_ssize_t pixel, other, side, head, tail = 0
    # Queue the pixels beside one that is as high and drains. Their flow is negated
    # at first, so that their own neighbours do not yet take them for such a pixel.
    for pixel in range(grid.rim, grid.size - grid.rim):
        if flow[pixel] == 0:
            for side in range(grid.n_steps):
                other = pixel + steps[side]
                if flow[other] > 0 and relief[other] == relief[pixel]:
                    flow[pixel] = <int32_t>-other
                    queue[tail] = <int32_t>pixel
                    tail += 1
                    break
    for head in range(tail):
        flow[queue[head]] *= -1

    # Spread from them across the plateau, breadth first.
    head = 0
    while head < tail:
        pixel = queue[head]
        head += 1
        for side in range(grid.n_steps):
            other = pixel + steps[side]
            # Neighbours that both lack a lower neighbour are level.
            if flow[other] == 0:
                flow[other] = <int32_t>pixel
                queue[tail] = <int32_t>other
                tail += 1


cdef Py_ssize_t _label_minima(Grid grid, int32_t* flow, int32_t* stack) noexcept nogil:
    """Label each connected set of pixels that still drain nowhere, and count them."""
    cdef const Py_ssize_t* steps = grid.steps
    cdef Py_ssize_t first, pixel, side, depth
    cdef int32_t n_basins = 0
    for first in range(grid.rim, grid.size - grid.rim):
        if flow[first] != 0:
            continue
        flow[first] = ~n_basins
        stack[0] = <int32_t>first
        depth = 1
        while depth:
            depth -= 1
            pixel = stack[depth]
            for side in range(grid.n_steps):
                if flow[pixel + steps[side]] == 0:
                    flow[pixel + steps[side]] = ~n_basins
                    stack[depth] = <int32_t>(pixel + steps[side])
                    depth += 1
        n_basins += 1
    return n_basins


cdef void _follow_flow(
    Py_ssize_t size, Py_ssize_t stride, int32_t* flow
) noexcept nogil:
    """Give each pixel the label at which its flow ends."""
    cdef Py_ssize_t first
    cdef int32_t basin, pixel, below
    for first in range(stride, size - stride):
        basin = flow[first]
        while basin >= 0:
            basin = flow[basin]
        # Label the whole way, so that no pixel is walked over again.
        pixel = <int32_t>first
        while pixel >= 0:
            below = flow[pixel]
            flow[pixel] = basin
            pixel = below
