# sedge: vectorised
"""Sharpen the leaves' masks and add up their edges.

Patches are taken a row at a time. A vector holds one of a patch's rows of 16 pixels. A
mask has a word for each of its columns, with the top row in the sign bits. So a
comparison with 0 selects the pixels of a row, and doubling brings up the next row.
"""

# Rows are loaded one by one, so AVX-512 would only spend time on joining them.
cdef extern from *:
    "#define SIMD_16_LANES"

from libc.math cimport fabsf
from libc.stdint cimport int16_t, int32_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

from sedge._runtime._simd cimport (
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
    int32_t left  # its patch's first column

# A batch of votes on its way through the stages. Each stage runs over all of them, so
# the processor can overlap their long chains of dependent steps. Single numbers have
# the vote as their last index, so that the arithmetic on them vectorises.
cdef struct Batch:
    uint16_t[BATCH][MAX_SEGMENTS][SIDE] segments
    # Of each segment. At first, the whole patch stands in for segment 0.
    int32_t[MAX_SEGMENTS][BATCH] areas
    int32_t[MAX_SEGMENTS][MAX_GUIDES][BATCH] sums
    # For each pair of segments s < t: a pixel is nearer to t's mean colour than to s's
    # if its weighted sum exceeds the limit.
    int32_t[MAX_PAIRS][MAX_GUIDES][BATCH] weights
    int32_t[MAX_PAIRS][BATCH] limits
    uint16_t[BATCH][MAX_PAIRS][SIDE] nearer
    uint16_t[BATCH][SIDE] edges

# Colours, with the words from one row to the next and from one band to the next.
cdef struct Guide:
    const int16_t* pixels
    Py_ssize_t pitch, band_step

# What the votes of one row of patches read and write.
cdef struct Strip:
    const uint16_t* masks
    Guide guide
    uint16_t* column_sums  # of each band of the guide, over the strip's 16 rows
    uint16_t* totals
    Py_ssize_t pitch  # of both
    int n_guides, sharpen


cdef inline words take_row(words* mask) noexcept nogil:
    """Remove a mask's top row, and return its pixels as -1 or 0."""
    cdef words pixels = words_greater(words_splat(0), mask[0])
    append_row(mask, words_splat(0))
    return pixels


cdef inline void append_row(words* mask, words pixels) noexcept nogil:
    """Move a mask's rows up, and put in a row of -1 or 0 at the bottom."""
    mask[0] = words_subtract(words_add(mask[0], mask[0]), pixels)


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


cdef inline const uint16_t* mask_of(const Strip* strip, Vote vote) noexcept nogil:
    return strip.masks + <Py_ssize_t>(vote.leaf >> MASK_SHIFT) * 2 * SIDE


cdef inline void unpack(
    const uint16_t* mask, int n, Batch* batch, int i
) noexcept nogil:
    """Turn a mask's two bit planes into the pixels of each of its `n` segments."""
    cdef bitmap low = bitmap_load(mask), high = bitmap_load(mask + <int>SIDE)
    bitmap_store(batch.segments[i][0], bitmap_not(bitmap_or(low, high)))
    bitmap_store(batch.segments[i][1], bitmap_without(low, high))
    if n > 2:
        bitmap_store(batch.segments[i][2], bitmap_without(high, low))
        bitmap_store(batch.segments[i][3], bitmap_and(low, high))


cdef inline void sum_segments(
    const Strip* strip, Py_ssize_t left, int n_guides, int n, Batch* batch, int i
) noexcept nogil:
    """Add up each band over the patch, and over each segment but the first."""
    cdef words[MAX_GUIDES] inside
    cdef words mask, chosen, pixels
    cdef const int16_t* row
    cdef Py_ssize_t s, band
    batch.areas[0][i] = AREA
    for band in range(n_guides):
        pixels = words_load(strip.column_sums + band * strip.pitch + left)
        batch.sums[0][band][i] = words_sum(pixels)
    for s in range(1, n):
        batch.areas[s][i] = bitmap_count(bitmap_load(batch.segments[i][s]))
        mask, row = words_load(batch.segments[i][s]), strip.guide.pixels + left
        for band in range(n_guides):
            inside[band] = words_splat(0)
        for _ in range(SIDE):
            chosen = take_row(&mask)
            for band in range(n_guides):
                pixels = words_load(row + band * strip.guide.band_step)
                inside[band] = words_add(inside[band], words_and(pixels, chosen))
            row += strip.guide.pitch
        for band in range(n_guides):
            batch.sums[s][band][i] = words_sum(inside[band])


cdef inline void find_tests(int n_guides, int n, Batch* batch, int size) noexcept nogil:
    """Find the segments' mean colours, and from them a test for each pair."""
    cdef float[MAX_SEGMENTS][MAX_GUIDES][BATCH] means
    cdef Py_ssize_t s, t, band, i
    # The first segment has what the others leave.
    for s in range(1, n):
        for i in range(size):
            batch.areas[0][i] -= batch.areas[s][i]
        for band in range(n_guides):
            for i in range(size):
                batch.sums[0][band][i] -= batch.sums[s][band][i]
    for s in range(n):
        for band in range(n_guides):
            for i in range(size):
                means[s][band][i] = batch.sums[s][band][i] * (
                    <float>1 / max(batch.areas[s][i], 1)
                )
    for t in range(n):
        for s in range(t):
            find_test(means[s], means[t], n_guides, t * (t - 1) // 2 + s, batch, size)


cdef inline void find_test(
    float[][BATCH] first,
    float[][BATCH] second,
    int n_guides,
    int pair,
    Batch* batch,
    int size,
) noexcept nogil:
    """Weigh by the means' difference, scaled to fill 16 bits, and cut midway."""
    cdef float largest, middle, scale
    cdef int32_t weight
    cdef Py_ssize_t band, i
    for i in range(size):
        largest, middle = 1, 0
        for band in range(n_guides):
            largest = max(largest, fabsf(second[band][i] - first[band][i]))
        scale = <float>32767 / largest
        for band in range(n_guides):
            weight = <int32_t>((second[band][i] - first[band][i]) * scale)
            batch.weights[pair][band][i] = weight
            middle = middle + weight * (first[band][i] + second[band][i])
        # Each product in `apply_test` is rounded down, by a half on average.
        batch.limits[pair][i] = <int32_t>(middle * <float>(0.5 / 65536)) - n_guides // 2


cdef inline void apply_test(
    Guide guide, Py_ssize_t left, int n_guides, int pair, Batch* batch, int i
) noexcept nogil:
    """Mark the pixels that are nearer to the second segment of a pair."""
    cdef words[MAX_GUIDES] weights
    cdef words limit = words_splat(batch.limits[pair][i]), marked = words_splat(0)
    cdef words total, pixels
    cdef const int16_t* row = guide.pixels + left
    cdef Py_ssize_t band
    for band in range(n_guides):
        weights[band] = words_splat(batch.weights[pair][band][i])
    for _ in range(SIDE):
        total = words_splat(0)
        for band in range(n_guides):
            pixels = words_load(row + band * guide.band_step)
            total = words_add(total, words_multiply_high(pixels, weights[band]))
        append_row(&marked, words_greater(total, limit))
        row += guide.pitch
    words_store(batch.nearer[i][pair], marked)


cdef inline void move_borders(int n, int n_steps, Batch* batch, int i) noexcept nogil:
    """Give each pixel to the nearest of the segments that touch it; mark edges."""
    cdef bitmap[MAX_SEGMENTS] segments, reach
    cdef bitmap nearer, edges
    cdef int s, t, pair
    for s in range(n):
        segments[s] = bitmap_load(batch.segments[i][s])
    # Every segment grows by a pixel, then yields where a nearer one has grown too.
    for _ in range(n_steps):
        for s in range(n):
            reach[s] = bitmap_dilate(segments[s])
            segments[s] = reach[s]
        pair = 0
        for t in range(n):
            for s in range(t):
                nearer = bitmap_load(batch.nearer[i][pair])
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
    bitmap_store(batch.edges[i], edges)


cdef inline void compare_colours(
    const Strip* strip, const Vote* votes, int size, int n, int n_guides, Batch* batch
) noexcept nogil:
    """For each vote and pair of segments, mark which mean each pixel is nearer to."""
    cdef int i, pair
    for i in range(size):
        sum_segments(strip, votes[i].left, n_guides, n, batch, i)
    find_tests(n_guides, n, batch, size)
    for i in range(size):
        for pair in range(n * (n - 1) // 2):
            apply_test(strip.guide, votes[i].left, n_guides, pair, batch, i)


cdef inline void add_edges(
    const uint16_t* mask, Vote vote, uint16_t* totals, Py_ssize_t pitch
) noexcept nogil:
    """Add a vote's weight to the totals, at the pixels of a mask."""
    cdef words weight = words_splat(vote.leaf & WEIGHT_BITS), edges = words_load(mask)
    cdef words added
    cdef uint16_t* row = totals + vote.left
    for _ in range(SIDE):
        added = words_and(take_row(&edges), weight)
        words_store(row, words_add(words_load(row), added))
        row += pitch


cdef inline void cast_votes(
    const Strip* strip, const Vote* votes, int n_votes, int n
) noexcept nogil:
    """Add up votes whose masks all have `n` segments."""
    cdef Batch batch
    cdef int i, size
    while n_votes:
        size = min(n_votes, <int>BATCH)
        for i in range(size):
            unpack(mask_of(strip, votes[i]), n, &batch, i)
        if strip.sharpen and strip.n_guides == 3:  # a constant unrolls the loops
            compare_colours(strip, votes, size, n, 3, &batch)
        elif strip.sharpen:
            compare_colours(strip, votes, size, n, strip.n_guides, &batch)
        for i in range(size):
            move_borders(n, strip.sharpen, &batch, i)
        for i in range(size):
            add_edges(batch.edges[i], votes[i], strip.totals, strip.pitch)
        votes += size
        n_votes -= size


cdef void slide_sums(
    const Strip* strip, Py_ssize_t n_new, Py_ssize_t width
) noexcept nogil:
    """Add a strip's last rows to the sums. Unless all are new, drop as many above."""
    cdef const int16_t* new
    cdef uint16_t* sums
    cdef Py_ssize_t band, y, x, to_old = -SIDE * strip.guide.pitch
    for band in range(strip.n_guides):
        sums = strip.column_sums + band * strip.pitch
        for y in range(SIDE - n_new, SIDE):
            new = strip.guide.pixels + band * strip.guide.band_step
            new += y * strip.guide.pitch
            for x in range(width):
                sums[x] += new[x] - (new[x + to_old] if n_new < SIDE else 0)


def vote(
    const int32_t[:, :, :] leaves,
    int stride,
    const uint16_t[:, :, ::1] masks,
    const int16_t[:, :, :] guide,
    int sharpen,
    uint16_t[:, :] totals,
):
    """Add the weighted edges of every patch's leaves to `totals`.

    The patch in row r and column c of the grid covers `totals` and each band of
    `guide` from (r, c) x stride. Its leaves are `leaves[:, r, c]`. The rows of all
    three are contiguous.
    """
    cdef Py_ssize_t n_trees = leaves.shape[0], n_columns = leaves.shape[2]
    cdef Py_ssize_t pitch = totals.strides[0] // 2, r, c, tree
    # List 0 holds a row's votes, and list k those whose mask has k + 1 segments.
    cdef Py_ssize_t list_size = n_trees * n_columns + 1
    cdef bytearray lists = bytearray(MAX_SEGMENTS * list_size * sizeof(Vote))
    cdef Vote* found = <Vote*><char*>lists
    cdef Vote* by_size[MAX_SEGMENTS]
    cdef int[MAX_SEGMENTS] counts
    cdef const int32_t* codes
    cdef Py_ssize_t i, n_found, kind
    cdef bytearray column_sums = bytearray(MAX_GUIDES * pitch * sizeof(uint16_t))
    cdef Strip strip
    strip.column_sums = <uint16_t*><char*>column_sums
    strip.masks = &masks[0, 0, 0]
    strip.guide = Guide(NULL, guide.strides[1] // 2, guide.strides[0] // 2)
    strip.pitch, strip.n_guides, strip.sharpen = pitch, guide.shape[0], sharpen
    for kind in range(MAX_SEGMENTS):
        by_size[kind] = found + kind * list_size

    with nogil:
        for r in range(leaves.shape[1]):
            # 1. Collect the leaves that vote. Code 0 is overwritten, without a branch.
            n_found = 0
            for tree in range(n_trees):
                codes = &leaves[tree, r, 0]
                for c in range(n_columns):
                    found[n_found] = Vote(codes[c], c * stride)
                    n_found += codes[c] != 0

            # 2. Sort them by number of segments, so that each list's loops unroll.
            memset(counts, 0, sizeof(counts))
            for i in range(n_found):
                prefetch(mask_of(&strip, found[i]))
                kind = max(found[i].leaf >> SEGMENTS_SHIFT & 3, 1)
                by_size[kind][counts[kind]] = found[i]
                counts[kind] += 1

            # 3. Sharpen the votes, and add them up.
            if sharpen:
                strip.guide.pixels = &guide[0, r * stride, 0]
                slide_sums(&strip, stride if r else SIDE, guide.shape[2])
            strip.totals = &totals[r * stride, 0]
            cast_votes(&strip, by_size[1], counts[1], 2)
            cast_votes(&strip, by_size[2], counts[2], 3)
            cast_votes(&strip, by_size[3], counts[3], 4)


cdef void blend_rows(
    const int32_t* above,
    const int32_t* middle,
    const int32_t* below,
    const float* row_scales,
    const float* column_scales,
    Py_ssize_t n,
    float_output out,
) noexcept nogil:
    """Scale three rows of totals, and weigh them 1, 2, 1."""
    cdef float a = row_scales[0], b = 2 * row_scales[1], c = row_scales[2]
    cdef Py_ssize_t x
    for x in range(n):
        out[x] = column_scales[x] * ((a * above[x] + c * below[x]) + b * middle[x])


def average(
    const uint16_t[:, :, :] totals,
    const float[::1] row_scales,
    const float[::1] column_scales,
    float gain,
    float[:, :] out,
):
    """Add up planes of totals, scale them, blur by [1, 2, 1], and raise the weak ones.

    The last step has slope `gain` at 0, and keeps 1 at 1, so it flattens no crest.
    `out` is one pixel smaller on every side. Rows of both must be contiguous.
    """
    cdef Py_ssize_t width = out.shape[1], plane, x, y
    cdef Py_ssize_t n = width + 2
    cdef bytearray rows = bytearray(n * (3 * sizeof(int32_t) + sizeof(float)))
    cdef int32_t* sums = <int32_t*><char*>rows
    cdef float* line = <float*>(sums + 3 * n)
    cdef const uint16_t* source
    cdef int32_t* total
    cdef float* target
    cdef float mean
    with nogil:
        for y in range(totals.shape[1]):
            total = sums + y % 3 * n
            for plane in range(totals.shape[0]):
                source = &totals[plane, y, 0]
                for x in range(n):
                    total[x] = source[x] + (total[x] if plane else 0)
            if y < 2:
                continue
            blend_rows(
                sums + (y - 2) % 3 * n, sums + (y - 1) % 3 * n, total,
                &row_scales[y - 2], &column_scales[0], n, line,
            )
            target = &out[y - 2, 0]
            for x in range(width):
                mean = (line[x] + line[x + 2]) + (line[x + 1] + line[x + 1])
                mean = gain * mean / (gain * mean + (<float>1 - mean))
                target[x] = min(mean, <float>1)
