# sedge: vectorised
"""Describe drawn contours, and add up the tokens of leaves."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

cdef enum:
    N_DIRECTIONS = 4
    N_POOLS = 32  # Daisy's 25, padded to whole vectors


def describe(
    const uint8_t[:, ::1] drawing,
    const int32_t[::1] rows,
    const int32_t[::1] columns,
    const float[:, :, ::1] pooling,
    float[:, :, ::1] out,
):
    """Pool how a drawing of 0 and 1 changes in each direction, patch by patch.

    Patches are given by their top left corners, and leave a pixel free on each side.
    `pooling` is (side, side, N_POOLS), and `out` is (n_patches, N_DIRECTIONS, N_POOLS).
    """
    cdef Py_ssize_t pitch = drawing.shape[1], side = pooling.shape[0], i, x, y, d, pool
    # Right, down and right, down, down and left. A diagonal step is sqrt(2) long.
    cdef Py_ssize_t[N_DIRECTIONS] steps = [1, pitch + 1, pitch, pitch - 1]
    cdef float[N_DIRECTIONS] per_length = [1, 0.70710678, 1, 0.70710678]
    cdef float[N_DIRECTIONS][N_POOLS] sums
    cdef const float* weights
    cdef const uint8_t* line
    cdef uint8_t any_drawn
    cdef float change
    with nogil:
        for i in range(rows.shape[0]):
            memset(sums, 0, sizeof(sums))
            for y in range(side):
                line = &drawing[rows[i] + y, columns[i]]
                # Most rows are empty, which a vectorised pass finds out quickly.
                any_drawn = 0
                for x in range(side):
                    any_drawn |= line[x]
                if not any_drawn:
                    continue
                for x in range(side):
                    if not line[x]:
                        continue
                    weights = &pooling[y, x, 0]
                    for d in range(N_DIRECTIONS):
                        # How many of the two neighbours are off the line.
                        change = 2 - line[x + steps[d]] - line[x - steps[d]]
                        change *= per_length[d]
                        for pool in range(N_POOLS):
                            sums[d][pool] += change * weights[pool]
            for d in range(N_DIRECTIONS):
                for pool in range(N_POOLS):
                    out[i, d, pool] = sums[d][pool]


def add_tokens(
    const int32_t[:, ::1] leaves,
    const int64_t[::1] slots,
    const int64_t[::1] starts,
    const uint8_t[::1] tokens,
    const uint8_t[::1] weights,
    float[:, ::1] totals,
):
    """Add the weights in `leaves[:, i]` to the row `slots[i]` of `totals`."""
    cdef Py_ssize_t i, tree, leaf, entry
    cdef float* total
    with nogil:
        for i in range(leaves.shape[1]):
            total = &totals[slots[i], 0]
            for tree in range(leaves.shape[0]):
                leaf = leaves[tree, i]
                for entry in range(starts[leaf], starts[leaf + 1]):
                    total[tokens[entry]] += weights[entry]
