# sedge: vectorised
"""Bin tables, and compare the labels that a forest's trees propose."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from sedge._runtime._simd cimport popcount

import numpy as np

ctypedef fused number:
    uint8_t
    float
    double

cdef enum:
    ROWS_AT_ONCE = 256


def count_cuts_below(
    const number[:, ::1] table, const double[:, ::1] cuts, uint8_t[:, ::1] levels
):
    """Search each column's 255 cuts, for many rows in step and with no branch."""
    cdef Py_ssize_t n = table.shape[0], block, start, size, column, i
    cdef double[ROWS_AT_ONCE] values
    cdef int[ROWS_AT_ONCE] found
    cdef const double* below
    cdef int step
    with nogil:
        for block in range((n + ROWS_AT_ONCE - 1) // ROWS_AT_ONCE):
            start = block * ROWS_AT_ONCE
            size = min(<Py_ssize_t>ROWS_AT_ONCE, n - start)
            for column in range(table.shape[1]):
                for i in range(size):
                    values[i], found[i] = table[start + i, column], 0
                step = 128
                while step:
                    below = &cuts[column, step - 1]
                    for i in range(size):
                        found[i] += step * (below[found[i]] < values[i])
                    step >>= 1
                for i in range(size):
                    levels[start + i, column] = found[i]


def choose_medoids(
    const int32_t[:, ::1] proposed, const uint64_t[:, ::1] bits, int32_t[::1] chosen
):
    """Pick from `proposed[:, sample]` the row of `bits` nearest to all the others."""
    cdef Py_ssize_t n_trees = proposed.shape[0], sample, first, second, word, best
    cdef int64_t[::1] totals = np.empty(n_trees, np.int64)
    cdef const uint64_t* a
    cdef const uint64_t* b
    cdef int64_t distance
    with nogil:
        for sample in range(proposed.shape[1]):
            for first in range(n_trees):
                totals[first] = 0
                a = &bits[proposed[first, sample], 0]
                for second in range(first):
                    b = &bits[proposed[second, sample], 0]
                    distance = 0
                    for word in range(bits.shape[1]):
                        distance += popcount(a[word] ^ b[word])
                    totals[first] += distance
                    totals[second] += distance
            best = 0
            for first in range(n_trees):
                if totals[first] < totals[best]:
                    best = first
            chosen[sample] = proposed[best, sample]
