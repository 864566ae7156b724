# sedge: vectorised
"""Run boosted trees, or a perceptron, on a block of samples at once.

Every split of a tree is tested. A sample starts in the leftmost leaf. With the splits
in preorder, it has reached a split exactly when it is in the leftmost leaf below that
split, so there are no branches and no scattered reads.
"""

from libc.math cimport INFINITY, fabsf
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from sedge._runtime._simd_floats cimport (
    FLOAT_LANES,
    floats,
    floats_add,
    floats_load,
    floats_max,
    floats_multiply,
    floats_splat,
    floats_store,
)

cdef enum:
    BLOCK = 128  # samples that go through a tree together
    NARROW_BLOCK = 64  # and through a layer, with their sums in four `floats`

BLOCK_SIZE = BLOCK
NARROW_BLOCK_SIZE = NARROW_BLOCK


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


cdef inline floats add_product(
    floats sums, floats weight, const float* values
) noexcept nogil:
    return floats_add(sums, floats_multiply(weight, floats_load(values)))


cdef inline void apply_layer(
    const float[:, ::1] weights, const float* inputs, float floor, float* out
) noexcept nogil:
    """Weigh rows of `NARROW_BLOCK` samples. A row of `weights` ends with its bias."""
    cdef floats a, b, c, d, weight, least = floats_splat(floor)
    cdef const float* values
    cdef Py_ssize_t unit, row, n_rows = weights.shape[1] - 1
    for unit in range(weights.shape[0]):
        a = b = c = d = floats_splat(weights[unit, n_rows])
        for row in range(n_rows):
            weight = floats_splat(weights[unit, row])
            values = inputs + row * NARROW_BLOCK
            a = add_product(a, weight, values)
            b = add_product(b, weight, values + FLOAT_LANES)
            c = add_product(c, weight, values + 2 * FLOAT_LANES)
            d = add_product(d, weight, values + 3 * FLOAT_LANES)
        floats_store(out, floats_max(a, least))
        floats_store(out + FLOAT_LANES, floats_max(b, least))
        floats_store(out + 2 * FLOAT_LANES, floats_max(c, least))
        floats_store(out + 3 * FLOAT_LANES, floats_max(d, least))
        out += NARROW_BLOCK


def run_perceptron(
    const float[:, ::1] table,
    const float[:, ::1] scaling,
    const float[:, ::1] first,
    const float[:, ::1] second,
    const float[:, ::1] last,
    float[:, ::1] block,
    float[::1] out,
):
    """Give each column's log-odds. `block` is zeroed, with a row per cue and unit."""
    cdef float* cues = &block[0, 0]
    cdef float* hidden = cues + table.shape[0] * NARROW_BLOCK
    cdef float* deeper = hidden + first.shape[0] * NARROW_BLOCK
    cdef float* odds = deeper + second.shape[0] * NARROW_BLOCK
    cdef const float* values
    cdef float centre, gain, value
    cdef Py_ssize_t start = 0, n, cue, i
    with nogil:
        while start < table.shape[1]:
            # 1. Squash the cues of a block of samples to between -1 and 1.
            n = min(<Py_ssize_t>NARROW_BLOCK, table.shape[1] - start)
            for cue in range(table.shape[0]):
                values = &table[cue, start]
                centre, gain = scaling[0, cue], scaling[1, cue]
                for i in range(n):
                    value = (values[i] - centre) * gain
                    cues[cue * NARROW_BLOCK + i] = value / (fabsf(value) + 1)

            # 2. Pass them through the layers. The hidden ones are rectified.
            apply_layer(first, cues, 0, hidden)
            apply_layer(second, hidden, 0, deeper)
            apply_layer(last, deeper, -INFINITY, odds)
            memcpy(&out[start], odds, n * sizeof(float))
            start += n
