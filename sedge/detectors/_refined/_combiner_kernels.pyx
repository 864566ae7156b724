# sedge: vectorised
"""Sum many small trees, testing every split on a block of samples at once.

A sample starts in a tree's leftmost leaf. With the splits in preorder, a sample
has reached a split exactly when it is in the leftmost leaf below that split, so
there are no branches and no scattered reads.
"""

from libc.stdint cimport int32_t
from libc.string cimport memcpy

cdef enum:
    BLOCK = 128  # samples that go through a tree together

BLOCK_SIZE = BLOCK


cdef struct Split:  # a row of `BoostedTrees.splits`
    int32_t cue, left_leaf, right_leaf


cdef inline void add_tree(
    const float* block,
    const Split* splits,
    const float* thresholds,
    const float* values,
    Py_ssize_t n_splits,
    float* sums,
) noexcept nogil:
    """Add one tree's prediction for each sample of a block to its sum."""
    cdef int32_t leaves[BLOCK]
    cdef const float* cue
    cdef int32_t left, right
    cdef float threshold
    cdef Py_ssize_t i, split
    for i in range(BLOCK):
        leaves[i] = 0
    for split in range(n_splits):
        cue, threshold = block + BLOCK * splits[split].cue, thresholds[split]
        left, right = splits[split].left_leaf, splits[split].right_leaf
        if right == 0:  # the padding of a tree with fewer splits
            break
        for i in range(BLOCK):
            leaves[i] = (
                right if (leaves[i] == left) & (cue[i] > threshold) else leaves[i]
            )
    for i in range(BLOCK):
        sums[i] += values[leaves[i]]


def sum_trees(
    const float[:, ::1] table,
    const int32_t[:, :, ::1] splits,
    const float[:, ::1] thresholds,
    const float[:, ::1] values,
    float[:, ::1] block,
    float[::1] out,
):
    """Predict each column of `table`. `block` is zeroed scratch, (n_cues, BLOCK)."""
    cdef float sums[BLOCK]
    cdef Py_ssize_t start = 0, n, i, tree
    with nogil:
        while start < table.shape[1]:
            # 1. Copy a block of samples, so that even the last has a whole length.
            n = min(<Py_ssize_t>BLOCK, table.shape[1] - start)
            for i in range(table.shape[0]):
                memcpy(&block[i, 0], &table[i, start], n * sizeof(float))

            # 2. Sum the trees.
            for i in range(BLOCK):
                sums[i] = 0
            for tree in range(splits.shape[0]):
                add_tree(
                    &block[0, 0],
                    <const Split*>&splits[tree, 0, 0],
                    &thresholds[tree, 0],
                    &values[tree, 0],
                    splits.shape[1],
                    sums,
                )
            memcpy(&out[start], sums, n * sizeof(float))
            start += n
