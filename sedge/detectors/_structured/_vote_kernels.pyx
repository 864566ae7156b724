# sedge: vectorised
"""Sharpen the leaves' masks and add up their edges.

Patches are taken a column at a time. The 16 pixels across that a column covers are
stored row after row, so each patch in it is 256 consecutive words. A mask has a word
for each of its columns, with the top row in the sign bits. So a comparison with 0
selects the pixels of a row, and doubling brings up the next row.
"""

from libc.math cimport fabsf
from libc.stdint cimport int16_t, int32_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from sedge._runtime._simd cimport (
    LANES,
    bitmap,
    bitmap_and,
    bitmap_count,
    bitmap_dilate,
    bitmap_load,
    bitmap_not,
    bitmap_or,
    bitmap_store,
    bitmap_without,
    float_output,
    prefetch,
    words,
    words_add,
    words_and,
    words_greater,
    words_load,
    words_multiply_high,
    words_splat,
    words_store,
    words_subtract,
    words_sum,
)

import numpy as np

cdef enum:
    SIDE = 16
    AREA = 256
    MAX_SEGMENTS = 4
    MAX_GUIDES = 8
    MAX_PAIRS = 6  # of four segments
    BATCH = 32  # votes that go through each stage together; their state fits L1 cache
    # A leaf's code is its mask's index << 8 | (segments - 1) << 6 | weight.
    MASK_SHIFT = 8
    SEGMENTS_SHIFT = 6
    WEIGHT_BITS = 63

cdef struct Vote:
    int32_t leaf  # its code
    int32_t offset  # of its patch in the column

# A pixel is nearer to the second of two colours if its weighted sum exceeds the limit.
cdef struct Test:
    int16_t[MAX_GUIDES] weights
    int16_t limit

# A vote on its way through the stages. Each stage runs over a whole batch, so the
# processor can overlap the votes' long chains of dependent steps.
cdef struct Sharpening:
    uint16_t[MAX_SEGMENTS][SIDE] segments
    int32_t[MAX_SEGMENTS][MAX_GUIDES] sums  # of the whole patch, then of later segments
    Test[MAX_PAIRS] tests
    uint16_t[MAX_PAIRS][SIDE] nearer  # for s < t: nearer to t's mean than to s's
    uint16_t[SIDE] edges

# What the votes of one column of patches read and write.
cdef struct Column:
    const uint16_t* masks
    int16_t* guide
    uint16_t* votes
    Py_ssize_t size  # of one band of the guide, in words
    int n_guides, sharpen


cdef inline words load_mask(const uint16_t* mask) noexcept nogil:
    """Load a mask for `take_pixels`. A vector that spans two rows holds it twice."""
    cdef uint16_t[LANES] lanes
    cdef Py_ssize_t x
    if <int>LANES == <int>SIDE:
        return words_load(mask)
    for x in range(SIDE):
        lanes[x], lanes[x + <int>SIDE] = mask[x], mask[x] << 1
    return words_load(lanes)


cdef inline words take_pixels(words* mask) noexcept nogil:
    """Remove a mask's first vector of pixels, and return them as -1 or 0."""
    cdef words pixels = words_greater(words_splat(0), mask[0])
    append_pixels(mask, words_splat(0))
    return pixels


cdef inline void append_pixels(words* mask, words pixels) noexcept nogil:
    """Move a mask's rows up, and put in a vector of -1 or 0 at the bottom."""
    for _ in range(LANES // SIDE):
        mask[0] = words_add(mask[0], mask[0])
    mask[0] = words_subtract(mask[0], pixels)


cdef inline void store_mask(uint16_t* out, words mask) noexcept nogil:
    """Store what `append_pixels` has gathered."""
    cdef uint16_t[LANES] lanes
    cdef Py_ssize_t x
    if <int>LANES == <int>SIDE:
        words_store(out, mask)
        return
    words_store(lanes, mask)
    for x in range(SIDE):
        out[x] = lanes[x] << 1 | lanes[x + <int>SIDE]


def turn_masks(const uint16_t[:, :, ::1] masks, uint16_t[:, :, ::1] out):
    """Turn masks with a word for each row, lowest bit first, into those of `vote`."""
    cdef uint64_t[4] q
    cdef Py_ssize_t i, plane, k
    with nogil:
        for i in range(masks.shape[0]):
            for plane in range(2):
                # With the last row first, transposing puts the top row in the signs.
                for k in range(SIDE):
                    out[i, plane, k] = masks[i, plane, SIDE - 1 - k]
                memcpy(q, &out[i, plane, 0], sizeof(q))
                # Swap the off-diagonal quarters of squares of side 16, 8, 4 and 2.
                for k in range(2):
                    swap_bits(&q[k], &q[k + 2], 8, 0x00FF00FF00FF00FFULL)
                for k in range(2):
                    swap_bits(&q[2 * k], &q[2 * k + 1], 4, 0x0F0F0F0F0F0F0F0FULL)
                for k in range(4):
                    swap_bits(&q[k], &q[k], 30, 0x00000000CCCCCCCCULL)
                    swap_bits(&q[k], &q[k], 15, 0x0000AAAA0000AAAAULL)
                memcpy(&out[i, plane, 0], q, sizeof(q))


cdef inline void swap_bits(
    uint64_t* a, uint64_t* b, int shift, uint64_t chosen
) noexcept nogil:
    """Exchange the `chosen` bits of `b` with those `shift` higher in `a`."""
    cdef uint64_t changes = (a[0] >> shift ^ b[0]) & chosen
    a[0] ^= changes << shift
    b[0] ^= changes


cdef inline const uint16_t* mask_of(const Column* column, Vote vote) noexcept nogil:
    return column.masks + <Py_ssize_t>(vote.leaf >> MASK_SHIFT) * 2 * SIDE


cdef inline void unpack(const uint16_t* mask, int n, Sharpening* work) noexcept nogil:
    """Turn a mask's two bit planes into the pixels of each of its `n` segments."""
    cdef bitmap low = bitmap_load(mask), high = bitmap_load(mask + <int>SIDE)
    bitmap_store(work.segments[0], bitmap_not(bitmap_or(low, high)))
    bitmap_store(work.segments[1], bitmap_without(low, high))
    if n > 2:
        bitmap_store(work.segments[2], bitmap_without(high, low))
        bitmap_store(work.segments[3], bitmap_and(low, high))


cdef inline void sum_segments(
    const int16_t* patch, Py_ssize_t size, int n_guides, int n, Sharpening* work
) noexcept nogil:
    """Add up each band over the patch, and over each segment but the first."""
    cdef words[MAX_GUIDES] everywhere, inside
    cdef words mask, chosen, pixels
    cdef Py_ssize_t s, band, v
    for s in range(1, n):
        mask = load_mask(work.segments[s])
        for band in range(n_guides):
            everywhere[band] = inside[band] = words_splat(0)
        for v in range(AREA // LANES):
            chosen = take_pixels(&mask)
            for band in range(n_guides):
                pixels = words_load(patch + band * size + v * LANES)
                everywhere[band] = words_add(everywhere[band], pixels)
                inside[band] = words_add(inside[band], words_and(pixels, chosen))
        for band in range(n_guides):
            work.sums[0][band] = words_sum(everywhere[band])
            work.sums[s][band] = words_sum(inside[band])


cdef inline void find_tests(int n_guides, int n, Sharpening* work) noexcept nogil:
    """Find the segments' mean colours, and from them a test for each pair."""
    cdef float[MAX_SEGMENTS][MAX_GUIDES] means
    cdef float share
    cdef int s, t, band, count, n_left = AREA
    # The first segment has what the others leave.
    for s in range(1, n):
        count = bitmap_count(bitmap_load(work.segments[s]))
        n_left -= count
        share = <float>1 / max(count, 1)
        for band in range(n_guides):
            work.sums[0][band] -= work.sums[s][band]
            means[s][band] = work.sums[s][band] * share
    share = <float>1 / max(n_left, 1)
    for band in range(n_guides):
        means[0][band] = work.sums[0][band] * share
    for t in range(n):
        for s in range(t):
            find_test(means[s], means[t], n_guides, &work.tests[t * (t - 1) // 2 + s])


cdef inline void find_test(
    const float* first, const float* second, int n_guides, Test* test
) noexcept nogil:
    """Weigh by the means' difference, scaled to fill 16 bits, and cut midway."""
    cdef float largest = 1, middle = 0, scale
    cdef int32_t weight
    cdef int band
    for band in range(n_guides):
        largest = max(largest, fabsf(second[band] - first[band]))
    scale = <float>32767 / largest
    for band in range(n_guides):
        weight = <int32_t>((second[band] - first[band]) * scale)
        test.weights[band] = weight
        middle = middle + weight * (first[band] + second[band])
    # Each product in `apply_test` is rounded down, by a half on average.
    test.limit = <int32_t>(middle * <float>(0.5 / 65536)) - n_guides // 2


cdef inline void apply_test(
    const int16_t* patch, Py_ssize_t size, int n_guides, const Test* test, uint16_t* out
) noexcept nogil:
    """Mark the pixels that pass a test."""
    cdef words[MAX_GUIDES] weights
    cdef words total, limit = words_splat(test.limit), marked = words_splat(0)
    cdef Py_ssize_t band, v
    for band in range(n_guides):
        weights[band] = words_splat(test.weights[band])
    for v in range(AREA // LANES):
        total = words_splat(0)
        for band in range(n_guides):
            total = words_add(
                total,
                words_multiply_high(
                    words_load(patch + band * size + v * LANES), weights[band]
                ),
            )
        append_pixels(&marked, words_greater(total, limit))
    store_mask(out, marked)


cdef inline void move_borders(int n, int n_steps, Sharpening* work) noexcept nogil:
    """Give each pixel to the nearest of the segments that touch it; mark edges."""
    cdef bitmap[MAX_SEGMENTS] segments, reach
    cdef bitmap nearer, edges
    cdef int s, t, pair
    for s in range(n):
        segments[s] = bitmap_load(work.segments[s])
    # Every segment grows by a pixel, then yields where a nearer one has grown too.
    for _ in range(n_steps):
        for s in range(n):
            reach[s] = bitmap_dilate(segments[s])
            segments[s] = reach[s]
        pair = 0
        for t in range(n):
            for s in range(t):
                nearer = bitmap_load(work.nearer[pair])
                segments[s] = bitmap_without(segments[s], bitmap_and(reach[t], nearer))
                segments[t] = bitmap_without(
                    segments[t], bitmap_without(reach[s], nearer)
                )
                pair += 1
    # An edge pixel touches a segment other than its own.
    edges = bitmap_without(bitmap_dilate(segments[0]), segments[0])
    for s in range(1, n):
        edges = bitmap_or(
            edges, bitmap_without(bitmap_dilate(segments[s]), segments[s])
        )
    bitmap_store(work.edges, edges)


cdef inline void sharpen_batch(
    const Column* column,
    const Vote* votes,
    int n_votes,
    int n,
    int n_guides,
    Sharpening* work,
) noexcept nogil:
    """For each vote and pair of segments, mark which mean each pixel is nearer to."""
    cdef int i, pair
    for i in range(n_votes):
        sum_segments(column.guide + votes[i].offset, column.size, n_guides, n, work + i)
    for i in range(n_votes):
        find_tests(n_guides, n, work + i)
    for i in range(n_votes):
        for pair in range(n * (n - 1) // 2):
            apply_test(
                column.guide + votes[i].offset,
                column.size,
                n_guides,
                &work[i].tests[pair],
                work[i].nearer[pair],
            )


cdef inline void cast_votes(
    const Column* column, const Vote* votes, int n_votes, int n
) noexcept nogil:
    """Add up votes whose masks all have `n` segments."""
    cdef Sharpening[BATCH] work
    cdef uint16_t* target
    cdef words weight, edges, added
    cdef int i, size
    while n_votes:
        size = min(n_votes, <int>BATCH)
        for i in range(size):
            unpack(mask_of(column, votes[i]), n, &work[i])
        if column.sharpen and column.n_guides == 3:  # a constant unrolls the loops
            sharpen_batch(column, votes, size, n, 3, work)
        elif column.sharpen:
            sharpen_batch(column, votes, size, n, column.n_guides, work)
        for i in range(size):
            move_borders(n, column.sharpen, &work[i])
        for i in range(size):
            weight = words_splat(votes[i].leaf & WEIGHT_BITS)
            target = column.votes + votes[i].offset
            edges = load_mask(work[i].edges)
            for _ in range(AREA // LANES):
                added = words_and(take_pixels(&edges), weight)
                words_store(target, words_add(words_load(target), added))
                target += <int>LANES
        votes += size
        n_votes -= size


cdef inline void add_row(const uint16_t* votes, uint32_t* totals) noexcept nogil:
    """Add one row of a column's votes to the totals."""
    cdef uint32_t[SIDE] added  # A copy overlaps nothing, so the loops vectorise.
    cdef Py_ssize_t x
    for x in range(SIDE):
        added[x] = votes[x]
    for x in range(SIDE):
        totals[x] += added[x]


def vote(
    const int32_t[:, :, ::1] leaves,
    int stride,
    const uint16_t[:, :, ::1] masks,
    const int16_t[:, :, :] guide,
    int sharpen,
    uint32_t[:, ::1] totals,
):
    """Fill `totals` with the sum of the weighted edges of every patch's leaves.

    The patch in column c and row r of the grid covers `totals` and each band of
    `guide` from (r, c) x stride. Its leaves are `leaves[c, r]`.
    """
    cdef Py_ssize_t n_rows = leaves.shape[1], n_trees = leaves.shape[2]
    cdef Py_ssize_t height = (n_rows - 1) * stride + SIDE, capacity = n_rows * n_trees
    cdef Py_ssize_t c, r, tree, y, band
    cdef int16_t[::1] memory = np.zeros(
        (guide.shape[0] + 1) * height * SIDE + 32, np.int16
    )
    # List 0 holds a column's votes, and list k those whose mask has k + 1 segments.
    cdef int32_t[:, :, ::1] lists = np.empty((MAX_SEGMENTS, capacity + 1, 2), np.int32)
    cdef Vote* found = <Vote*>&lists[0, 0, 0]
    cdef Vote* by_size[MAX_SEGMENTS]
    cdef int[MAX_SEGMENTS] counts
    cdef int32_t leaf
    cdef int i, n_found, kind
    cdef Column column
    column.masks = &masks[0, 0, 0]
    column.size = height * SIDE
    # The votes start on a cache line, and the guide follows them.
    column.votes = <uint16_t*>&memory[0] + (-<size_t>&memory[0] & 63) // 2
    column.guide = <int16_t*>column.votes + column.size
    column.n_guides, column.sharpen = guide.shape[0], sharpen
    for kind in range(MAX_SEGMENTS):
        by_size[kind] = <Vote*>&lists[kind, 0, 0]

    with nogil:
        memset(&totals[0, 0], 0, totals.shape[0] * totals.strides[0])
        for c in range(leaves.shape[0]):
            # 1. Collect the leaves that vote. Code 0 is overwritten, without a branch.
            n_found = 0
            for r in range(n_rows):
                for tree in range(n_trees):
                    leaf = leaves[c, r, tree]
                    found[n_found] = Vote(leaf, r * stride * SIDE)
                    n_found += leaf != 0
            if n_found == 0:
                continue

            # 2. Sort them by number of segments, so that each list's loops unroll.
            memset(counts, 0, sizeof(counts))
            for i in range(n_found):
                prefetch(mask_of(&column, found[i]))
                kind = max(found[i].leaf >> SEGMENTS_SHIFT & 3, 1)
                by_size[kind][counts[kind]] = found[i]
                counts[kind] += 1

            # 3. Copy the guide under the column, and sharpen and add up the votes.
            for band in range(column.n_guides):
                for y in range(height):
                    bitmap_store(
                        column.guide + band * column.size + y * SIDE,
                        bitmap_load(&guide[band, y, c * stride]),
                    )
            cast_votes(&column, by_size[1], counts[1], 2)
            cast_votes(&column, by_size[2], counts[2], 3)
            cast_votes(&column, by_size[3], counts[3], 4)

            # 4. Move the column's 16-bit sums to the totals.
            for y in range(height):
                add_row(column.votes + y * SIDE, &totals[y, c * stride])
            memset(column.votes, 0, column.size * sizeof(uint16_t))


cdef void blend_rows(
    const uint32_t* above,
    const uint32_t* middle,
    const uint32_t* below,
    const float* row_scales,
    const float* column_scales,
    Py_ssize_t n,
    float_output out,
) noexcept nogil:
    """Scale three rows of totals, and weigh them 1, 2, 1."""
    cdef float a = row_scales[0], b = 2 * row_scales[1], c = row_scales[2]
    cdef Py_ssize_t x
    for x in range(n):
        out[x] = column_scales[x] * (
            (a * <int32_t>above[x] + c * <int32_t>below[x]) + b * <int32_t>middle[x]
        )


def average(
    const uint32_t[:, :] totals,
    const float[::1] row_scales,
    const float[::1] column_scales,
    float gain,
    float[:, :] out,
):
    """Scale the totals, blur them by [1, 2, 1] each way, and raise the weak ones.

    The last step has slope `gain` at 0, and keeps 1 at 1, so it flattens no crest.
    `out` is one pixel smaller on every side. Rows of both must be contiguous.
    """
    cdef Py_ssize_t width = out.shape[1], x, y
    cdef float[::1] blended = np.empty(width + 2, np.float32)
    cdef float* line = &blended[0]
    cdef float* target
    cdef float mean
    with nogil:
        for y in range(out.shape[0]):
            blend_rows(
                &totals[y, 0], &totals[y + 1, 0], &totals[y + 2, 0],
                &row_scales[y], &column_scales[0], width + 2, line,
            )
            target = &out[y, 0]
            for x in range(width):
                mean = (line[x] + line[x + 2]) + (line[x + 1] + line[x + 1])
                mean = gain * mean / (gain * mean + (<float>1 - mean))
                target[x] = min(mean, <float>1)
