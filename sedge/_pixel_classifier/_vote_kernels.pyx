# sedge: vectorised
"""Add up the leaves' patches of classes, and turn the sums into classes."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t
from libc.string cimport memcpy

import numpy as np

cdef enum:
    ROW = 8  # a row of a patch is padded with zeros to one vector of 32-bit sums


cdef inline void add_row(const uint16_t* votes, int32_t* totals) noexcept nogil:
    cdef int32_t[ROW] sums
    cdef int x
    for x in range(ROW):
        sums[x] = totals[x] + votes[x]
    memcpy(totals, sums, sizeof(sums))


def add_votes(
    const int32_t[:, :, ::1] leaves,
    Py_ssize_t step,
    const int64_t[::1] starts,
    const uint8_t[::1] classes,
    const uint16_t[:, :, ::1] patches,
    int32_t[:, :, :] totals,
):
    """Add the patches of `leaves[tree, r, c]` to `totals` from (r, c) x step.

    A leaf's entries run from `starts[leaf]` to the next start. Each is a class, and its
    votes over the patch. `totals` is (row, class, column), with contiguous rows.
    """
    cdef Py_ssize_t side = patches.shape[1], r, c, tree, leaf, entry, y
    cdef Py_ssize_t pitch = totals.strides[0] // <Py_ssize_t>sizeof(int32_t)
    cdef const uint16_t* patch
    cdef int32_t* corner
    with nogil:
        for r in range(leaves.shape[1]):
            for c in range(leaves.shape[2]):
                for tree in range(leaves.shape[0]):
                    leaf = leaves[tree, r, c]
                    for entry in range(starts[leaf], starts[leaf + 1]):
                        patch = &patches[entry, 0, 0]
                        corner = &totals[r * step, classes[entry], c * step]
                        for y in range(side):
                            add_row(patch + y * ROW, corner + y * pitch)


def find_winners(const int32_t[:, :, :] totals, uint8_t[:, ::1] winners):
    """Give each pixel the first of the classes that have the most votes."""
    cdef Py_ssize_t width = totals.shape[2], y, x
    cdef int32_t[:, ::1] leading = np.empty((2, width), np.int32)
    cdef int32_t* most = &leading[0, 0]
    cdef int32_t* leader = &leading[1, 0]
    cdef const int32_t* votes
    cdef int32_t k
    with nogil:
        for y in range(totals.shape[0]):
            for x in range(width):
                most[x] = -1
            for k in range(totals.shape[1]):
                votes = &totals[y, k, 0]
                for x in range(width):
                    leader[x] = k if votes[x] > most[x] else leader[x]
                    most[x] = max(most[x], votes[x])
            for x in range(width):
                winners[y, x] = leader[x]


def find_shares(const int32_t[:, :, :] totals, float[:, :, :] shares):
    """Write each class's share of a pixel's votes, as (row, column, class)."""
    cdef Py_ssize_t y, x, k
    cdef float total
    with nogil:
        for y in range(totals.shape[0]):
            for x in range(totals.shape[2]):
                total = 0
                for k in range(totals.shape[1]):
                    total += totals[y, k, x]
                total = max(total, <float>1)
                for k in range(totals.shape[1]):
                    shares[y, x, k] = totals[y, k, x] / total
