"""Merge regions, and move their borders a pixel at a time.

A region is a row of `sums`: its area, and then its pixels' summed row, column and
channels. `weights` has a factor for the squared difference in each of those columns.
"""

from libc.stdint cimport int32_t, uint8_t

cdef enum:
    AREA = 0
    ROW = 1
    COLUMN = 2
    CHANNELS = 3


def sum_regions(
    const int32_t[:, ::1] labels, const uint8_t[:, :, ::1] channels, double[:, ::1] sums
):
    """Add each pixel to its label's row of `sums`. `channels` has shape (C, H, W)."""
    cdef Py_ssize_t row, column
    with nogil:
        for row in range(labels.shape[0]):
            for column in range(labels.shape[1]):
                _add(&sums[labels[row, column], 0], channels, row, column, 1)


def add_up_borders(
    const int32_t[:, ::1] pairs,
    const double[:, ::1] borders,
    int32_t[:, ::1] by_region,
    int32_t[::1] following,
    int32_t[:, ::1] out_pairs,
    double[:, ::1] out_borders,
):
    """Add up the columns of `borders` by their pair of regions, and count the pairs.

    A region with itself or with 0 is no pair. `by_region` has two rows of scratch that
    start as -1, and `following` is scratch for each column.
    """
    cdef int32_t* firsts = &by_region[0, 0]
    cdef int32_t* places = &by_region[1, 0]
    cdef int32_t index, low, high, start, place, n_pairs = 0
    with nogil:
        # 1. Chain the borders by their lower region.
        for index in range(<int32_t>pairs.shape[1]):
            low = min(pairs[0, index], pairs[1, index])
            following[index], firsts[low] = firsts[low], index

        # 2. Follow each chain. A region placed since its start is no new pair.
        for low in range(1, <int32_t>by_region.shape[1]):
            index, start = firsts[low], n_pairs
            while index >= 0:
                high = max(pairs[0, index], pairs[1, index])
                if high != low:
                    if places[high] < start:
                        places[high] = n_pairs
                        out_pairs[0, n_pairs], out_pairs[1, n_pairs] = low, high
                        out_borders[0, n_pairs] = out_borders[1, n_pairs] = 0
                        n_pairs += 1
                    place = places[high]
                    out_borders[0, place] += borders[0, index]
                    out_borders[1, place] += borders[1, index]
                index = following[index]
    return n_pairs


def price_pairs(
    const int32_t[:, ::1] pairs,
    const double[:, ::1] sums,
    const double[::1] weights,
    double[::1] costs,
):
    """Write by how much merging each pair, a column, would raise the squared error."""
    cdef Py_ssize_t index
    with nogil:
        for index in range(pairs.shape[1]):
            costs[index] = _added_error(
                &sums[pairs[0, index], 0], &sums[pairs[1, index], 0], weights
            )


def merge_pairs(
    const int32_t[:, ::1] pairs,
    const double[::1] limits,
    Py_ssize_t max_merges,
    const double[::1] weights,
    double[:, ::1] sums,
    int32_t[::1] roots,
):
    """Merge in turn each pair whose cost, by then, is still within its limit.

    `roots` starts as 0, 1, 2, ..., and ends as the first region of each one's union,
    whose row of `sums` is the union's.
    """
    cdef Py_ssize_t index, column
    cdef int32_t first, second
    with nogil:
        for index in range(pairs.shape[1]):
            if max_merges == 0:
                break
            first = _root(&roots[0], pairs[0, index])
            second = _root(&roots[0], pairs[1, index])
            first, second = min(first, second), max(first, second)
            if first == second:
                continue
            if _added_error(&sums[first, 0], &sums[second, 0], weights) > limits[index]:
                continue
            roots[second] = first
            for column in range(sums.shape[1]):
                sums[first, column] += sums[second, column]
            max_merges -= 1
        for index in range(roots.shape[0]):
            roots[index] = roots[roots[index]]


def move_borders(
    int32_t[:, ::1] framed,
    const uint8_t[:, :, ::1] channels,
    const float[:, :, ::1] tensions,
    const double[:, ::1] means,
    const double[::1] weights,
    bint backwards,
    double[:, ::1] sums,
):
    """Sweep once, giving each pixel the label beside it that costs least.

    `framed` holds the labels, and `tensions` the cost of a border below ([0]) and right
    of ([1]) each pixel, both inside a frame of one pixel. Label 0, which the frame has,
    neither gains nor loses. `sums` is kept up to date, and `means` is not.
    """
    cdef Py_ssize_t height = channels.shape[1], width = channels.shape[2]
    cdef Py_ssize_t stride = width + 2, y, x, row, column, side
    cdef int32_t* label
    cdef int32_t own, best, other
    cdef int32_t[4] beside
    cdef float[4] cracks
    cdef double cost, least
    with nogil:
        for y in range(height):
            row = height - 1 - y if backwards else y
            for x in range(width):
                column = width - 1 - x if backwards else x

                # 1. Pass over the pixels that are on no border, or must stay.
                label = &framed[row + 1, column + 1]
                own = label[0]
                beside = [label[-stride], (label - 1)[0], label[1], label[stride]]
                if (
                    (beside[0] == own) & (beside[1] == own)
                    & (beside[2] == own) & (beside[3] == own)
                ):
                    continue
                if own == 0 or not _may_leave(label, stride):
                    continue

                # 2. Price the pixel's own label, and each other one beside it.
                cracks = [
                    tensions[0, row, column + 1],
                    tensions[1, row + 1, column],
                    tensions[1, row + 1, column + 1],
                    tensions[0, row + 1, column + 1],
                ]
                best, other = own, 0
                least = _misfit(&means[own, 0], channels, row, column, &weights[0])
                least += _border_cost(own, beside, cracks)
                for side in range(4):
                    if (
                        (beside[side] == own) | (beside[side] == other)
                        | (beside[side] == 0)
                    ):
                        continue
                    other = beside[side]
                    cost = _misfit(&means[other, 0], channels, row, column, &weights[0])
                    cost += _border_cost(other, beside, cracks)
                    if cost < least:
                        best, least = other, cost

                # 3. Move it.
                if best != own:
                    label[0] = best
                    _add(&sums[own, 0], channels, row, column, -1)
                    _add(&sums[best, 0], channels, row, column, 1)


cdef inline int32_t _root(int32_t* roots, int32_t region) noexcept nogil:
    while roots[region] != region:
        roots[region] = roots[roots[region]]
        region = roots[region]
    return region


cdef inline double _added_error(
    const double* first, const double* second, const double[::1] weights
) noexcept nogil:
    """Return Ward's cost, with its divisions gathered into one."""
    cdef double first_area = first[<int>AREA], second_area = second[<int>AREA]
    cdef double difference, total = 0
    cdef Py_ssize_t column
    for column in range(ROW, weights.shape[0]):
        difference = first[column] * second_area - second[column] * first_area
        total += weights[column] * difference * difference
    return total / (first_area * second_area * (first_area + second_area))


cdef inline bint _may_leave(const int32_t* label, Py_ssize_t stride) noexcept nogil:
    """Tell whether a pixel's region is sure to stay in one piece without it."""
    cdef int32_t own = label[0]
    cdef int up = label[-stride] == own, down = label[stride] == own
    cdef int left = (label - 1)[0] == own, right = label[1] == own
    # Two of its neighbours in the region stay joined if the corner between them is too.
    cdef int n_joins = (
        (up & left & (label[-stride - 1] == own))
        + (up & right & (label[-stride + 1] == own))
        + (down & left & (label[stride - 1] == own))
        + (down & right & (label[stride + 1] == own))
    )
    return up + down + left + right - n_joins == 1


cdef inline double _misfit(
    const double* mean,
    const uint8_t[:, :, ::1] channels,
    Py_ssize_t row,
    Py_ssize_t column,
    const double* weights,
) noexcept nogil:
    """Return a pixel's squared distance from a region's centre and colour."""
    cdef double down = row - mean[<int>ROW], across = column - mean[<int>COLUMN]
    cdef double difference, total = weights[<int>ROW] * (down * down + across * across)
    cdef Py_ssize_t channel
    for channel in range(channels.shape[0]):
        difference = channels[channel, row, column] - mean[<int>CHANNELS + channel]
        total += weights[<int>CHANNELS + channel] * difference * difference
    return total


cdef inline float _border_cost(
    int32_t label, const int32_t* beside, const float* cracks
) noexcept nogil:
    cdef float total = 0
    cdef Py_ssize_t side
    for side in range(4):
        total += cracks[side] * (beside[side] != label)
    return total


cdef inline void _add(
    double* sums,
    const uint8_t[:, :, ::1] channels,
    Py_ssize_t row,
    Py_ssize_t column,
    Py_ssize_t sign,
) noexcept nogil:
    cdef Py_ssize_t channel
    sums[<int>AREA] += sign
    sums[<int>ROW] += sign * row
    sums[<int>COLUMN] += sign * column
    for channel in range(channels.shape[0]):
        sums[<int>CHANNELS + channel] += sign * channels[channel, row, column]
