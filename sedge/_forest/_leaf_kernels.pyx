# sedge: vectorised
"""Combine what the leaves of a forest hold into one prediction for each sample.

`leaves[tree, sample]` is a row of the forest's table of leaf values, or -1 where the
tree has no vote. A sample with no votes gets NaN as its mean, and any medoid.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint64_t

from sedge._runtime._simd cimport popcount, prefetch

import numpy as np

cdef enum:
    # Sums that are filled tree by tree before the next ones start: 16 kB, which stay in
    # the first cache.
    SUMS_AT_ONCE = 2048
    PREFETCH_DISTANCE = 16  # samples


cdef inline Py_ssize_t list_votes(
    const int32_t* leaves, Py_ssize_t pitch, Py_ssize_t n_trees, int32_t* votes
) noexcept nogil:
    """Copy one sample's leaves, `pitch` apart, without the -1s, and count them."""
    cdef Py_ssize_t tree, n_votes = 0
    for tree in range(n_trees):
        votes[n_votes] = leaves[tree * pitch]
        n_votes += leaves[tree * pitch] >= 0
    return n_votes


def average_numbers(
    const int32_t[:, ::1] leaves, const double[:, ::1] values, double[:, ::1] means
):
    """Do as `average_dense` for rows of one number, tree by tree."""
    cdef Py_ssize_t n = leaves.shape[1], tree, i
    cdef int32_t[::1] n_votes = np.zeros(n, np.int32)
    cdef const double* numbers = &values[0, 0]
    cdef double* sums = &means[0, 0]
    with nogil:
        for tree in range(leaves.shape[0]):
            for i in range(n):
                if leaves[tree, i] >= 0:
                    sums[i] += numbers[leaves[tree, i]]
                    n_votes[i] += 1
        for i in range(n):
            sums[i] /= n_votes[i]


def average_dense(
    const int32_t[:, ::1] leaves, const double[:, ::1] values, double[:, ::1] means
):
    """Fill `means`, which starts as zeros, with the mean of each sample's rows."""
    cdef Py_ssize_t n_trees = leaves.shape[0], n = leaves.shape[1]
    cdef Py_ssize_t width = values.shape[1], n_votes, i, vote, g, k
    cdef int32_t[::1] votes = np.empty(n_trees, np.int32)
    cdef const double* rows[4]
    cdef double* sums
    with nogil:
        for i in range(n):
            n_votes = list_votes(&leaves[0, i], n, n_trees, &votes[0])
            sums = &means[i, 0]
            # Four rows at a time spare three passes over the sums.
            for vote in range(n_votes // 4):
                for g in range(4):
                    rows[g] = &values[votes[4 * vote + g], 0]
                for k in range(width):
                    sums[k] += (rows[0][k] + rows[1][k]) + (rows[2][k] + rows[3][k])
            for vote in range(n_votes - n_votes % 4, n_votes):
                rows[0] = &values[votes[vote], 0]
                for k in range(width):
                    sums[k] += rows[0][k]
            for k in range(width):
                sums[k] /= n_votes


def average_sparse(
    const int32_t[:, ::1] leaves,
    const int64_t[::1] starts,
    const int32_t[::1] classes,
    const float[::1] shares,
    const int64_t[::1] bounds,
    double[:, ::1] means,
):
    """Do as `average_dense` for sparse rows of the shares of classes.

    Output k owns the classes from `bounds[k]` to `bounds[k + 1]`. Its means are made to
    add up to 1 in double precision.
    """
    cdef Py_ssize_t n = leaves.shape[1], size = max(SUMS_AT_ONCE // means.shape[1], 1)
    cdef Py_ssize_t start, stop, tree, i, k, output
    cdef const int32_t* reached
    cdef double* sums
    cdef double total
    with nogil:
        start = 0
        while start < n:
            stop = min(start + size, n)
            for tree in range(leaves.shape[0]):
                reached = &leaves[tree, 0]
                for i in range(start, stop):
                    prefetch(&starts[0] + reached[min(i + PREFETCH_DISTANCE, n - 1)])
                    if reached[i] < 0:
                        continue
                    sums = &means[i, 0]
                    for k in range(starts[reached[i]], starts[reached[i] + 1]):
                        sums[classes[k]] += shares[k]
            for i in range(start, stop):
                sums = &means[i, 0]
                for output in range(bounds.shape[0] - 1):
                    total = 0
                    for k in range(bounds[output], bounds[output + 1]):
                        total += sums[k]
                    for k in range(bounds[output], bounds[output + 1]):
                        sums[k] /= total
            start = stop


def most_probable(
    const double[:, ::1] means, const int64_t[::1] bounds, int32_t[:, ::1] chosen
):
    """Pick each output's class of the highest mean, the first in a tie."""
    cdef Py_ssize_t i, output, k, best
    cdef double highest
    with nogil:
        for i in range(means.shape[0]):
            for output in range(bounds.shape[0] - 1):
                best, highest = bounds[output], -1
                for k in range(bounds[output], bounds[output + 1]):
                    best = k if means[i, k] > highest else best
                    highest = max(highest, means[i, k])
                chosen[i, output] = best


def nearest_dense(
    const int32_t[:, ::1] leaves,
    const double[:, ::1] values,
    const double[:, ::1] means,
    int32_t[::1] chosen,
):
    """Pick, of each sample's rows, the one nearest to their mean."""
    cdef Py_ssize_t i, tree, k, leaf
    cdef double distance, nearest, gap
    with nogil:
        for i in range(leaves.shape[1]):
            chosen[i], nearest = -1, INFINITY
            for tree in range(leaves.shape[0]):
                leaf, distance = leaves[tree, i], 0
                if leaf < 0 or leaf == chosen[i]:
                    continue
                for k in range(values.shape[1]):
                    gap = values[leaf, k] - means[i, k]
                    distance += gap * gap
                if distance < nearest or chosen[i] < 0:
                    chosen[i], nearest = leaf, distance


def nearest_classes(
    const int32_t[:, ::1] leaves,
    const int32_t[:, ::1] labels,
    const double[:, ::1] means,
    int32_t[::1] chosen,
):
    """Pick, of each sample's labels, the one whose classes are the most probable."""
    cdef Py_ssize_t i, tree, k, leaf
    cdef double total, highest
    with nogil:
        for i in range(leaves.shape[1]):
            chosen[i], highest = -1, -1
            for tree in range(leaves.shape[0]):
                leaf, total = leaves[tree, i], 0
                if leaf < 0 or leaf == chosen[i]:
                    continue
                for k in range(labels.shape[1]):
                    total += means[i, labels[leaf, k]]
                if total > highest:
                    chosen[i], highest = leaf, total


def nearest_bits(
    const int32_t[:, ::1] leaves, const uint64_t[:, ::1] bits, int32_t[::1] chosen
):
    """Pick, of each sample's rows of bits, the one nearest to all the others."""
    cdef Py_ssize_t n_trees = leaves.shape[0], i, n_votes
    cdef Py_ssize_t first, second, word, best
    cdef int32_t[::1] votes = np.empty(n_trees, np.int32)
    cdef int64_t[::1] totals = np.empty(n_trees, np.int64)
    cdef const uint64_t* a
    cdef const uint64_t* b
    cdef int64_t distance
    with nogil:
        for i in range(leaves.shape[1]):
            n_votes = list_votes(&leaves[0, i], leaves.shape[1], n_trees, &votes[0])
            for first in range(n_votes):
                totals[first] = 0
                a = &bits[votes[first], 0]
                for second in range(first):
                    b = &bits[votes[second], 0]
                    distance = 0
                    for word in range(bits.shape[1]):
                        distance += popcount(a[word] ^ b[word])
                    totals[first] += distance
                    totals[second] += distance
            best = 0
            for first in range(n_votes):
                if totals[first] < totals[best]:
                    best = first
            chosen[i] = votes[best]
