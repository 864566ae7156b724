# sedge: vectorised
"""Cut the 16 x 16 masks that the forest learns out of annotations.

A set of a mask's pixels is a bitmap: 16 rows of 16 bits, which fill one vector.
"""

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memset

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
)

ctypedef fused region_id:
    uint8_t
    uint16_t
    uint32_t

cdef enum:
    SIDE = 16
    AREA = 256
    MAX_SEGMENTS = 4  # what two bit planes can number
    MAX_SPECK = 5  # segments up to this area are merged away, as in the paper


cdef inline bitmap pixels_of(
    const region_id* patch, Py_ssize_t pitch, region_id wanted
) noexcept nogil:
    """Return the pixels of a patch that hold one id."""
    cdef uint16_t[SIDE] rows
    cdef uint16_t[SIDE] bit
    cdef uint16_t bits
    cdef int x, y
    for x in range(SIDE):
        bit[x] = 1 << x
    for y in range(SIDE):
        bits = 0
        for x in range(SIDE):
            bits |= bit[x] & -(patch[y * pitch + x] == wanted)
        rows[y] = bits
    return bitmap_load(rows)


cdef inline int first_pixel(bitmap pixels) noexcept nogil:
    """Return the flat index of the first pixel of a set that is not empty."""
    cdef uint16_t[SIDE] rows
    cdef int y = 0, x = 0
    bitmap_store(rows, pixels)
    while rows[y] == 0:
        y += 1
    while not rows[y] >> x & 1:
        x += 1
    return y * SIDE + x


cdef inline bitmap flood(bitmap allowed, int pixel) noexcept nogil:
    """Return the 4-connected part of `allowed` that holds a pixel."""
    cdef uint16_t[SIDE] rows
    cdef int area = 0
    memset(rows, 0, sizeof(rows))
    rows[pixel // SIDE] = 1 << pixel % SIDE
    cdef bitmap reached = bitmap_load(rows)
    while bitmap_count(reached) > area:
        area = bitmap_count(reached)
        reached = bitmap_and(bitmap_dilate(reached), allowed)
    return reached


cdef int cut_mask(
    const region_id* patch, Py_ssize_t pitch, bint outlines, uint16_t* mask
) noexcept nogil:
    """Write two bit planes that number the largest segments, and count those."""
    cdef bitmap[MAX_SEGMENTS + 1] segments
    cdef int[MAX_SEGMENTS + 1] areas
    cdef bitmap unclaimed, found
    cdef int n = 0, s, area, pixel
    memset(mask, 0, 2 * SIDE * sizeof(uint16_t))
    cdef bitmap nothing = bitmap_load(mask)
    unclaimed = pixels_of(patch, pitch, 0) if outlines else bitmap_not(nothing)
    cdef int n_drawn = AREA - bitmap_count(unclaimed)

    # 1. Find the segments one by one, and keep the largest, in order of area.
    while bitmap_count(unclaimed) > MAX_SPECK:
        pixel = first_pixel(unclaimed)
        if outlines:
            found = flood(unclaimed, pixel)
        else:
            found = pixels_of(patch, pitch, patch[pixel // SIDE * pitch + pixel % SIDE])
        unclaimed = bitmap_without(unclaimed, found)
        area = bitmap_count(found)
        if area > MAX_SPECK:
            s = n
            while s and areas[s - 1] < area:
                segments[s], areas[s] = segments[s - 1], areas[s - 1]
                s -= 1
            segments[s], areas[s] = found, area
            n = min(n + 1, <int>MAX_SEGMENTS)
    if n < 2:  # a blank mask, unless an outline runs here that divides nothing
        return 0 if n_drawn > MAX_SPECK else n

    # 2. Grow the kept segments over the outlines, specks and dropped segments.
    unclaimed = bitmap_not(nothing)
    for s in range(MAX_SEGMENTS):
        if s >= n:
            segments[s] = nothing
        unclaimed = bitmap_without(unclaimed, segments[s])
    while bitmap_count(unclaimed):
        for s in range(n):
            found = bitmap_and(bitmap_dilate(segments[s]), unclaimed)
            segments[s] = bitmap_or(segments[s], found)
            unclaimed = bitmap_without(unclaimed, found)

    # 3. Write the low and the high bit of each pixel's segment number.
    bitmap_store(mask, bitmap_or(segments[1], segments[3]))
    bitmap_store(mask + <int>SIDE, bitmap_or(segments[2], segments[3]))
    return n


def cut_masks(
    const region_id[:, ::1] annotation,
    bint outlines,
    const int32_t[::1] rows,
    const int32_t[::1] columns,
    uint16_t[:, :, ::1] masks,
    uint8_t[::1] n_segments,
):
    """Cut a mask at each top left corner.

    With `outlines`, segments are what the non-zero pixels divide. The count is 0
    where no mask can show the annotation, as when an outline ends in the patch.
    """
    cdef Py_ssize_t i
    with nogil:
        for i in range(rows.shape[0]):
            n_segments[i] = cut_mask(
                &annotation[rows[i], columns[i]],
                annotation.shape[1],
                outlines,
                &masks[i, 0, 0],
            )


def mark_near(const uint8_t[:, ::1] marked, int radius, uint8_t[:, ::1] near):
    """Set `near[i, j]` where a marked pixel lies within `radius` of (2i, 2j).

    Distances run from a marked pixel's lower right corner, where its boundary lies.
    """
    cdef Py_ssize_t y, x, i, j, down, across
    with nogil:
        for y in range(marked.shape[0]):
            for x in range(marked.shape[1]):
                if not marked[y, x]:
                    continue
                # The points of the grid in the square around the disc.
                for i in range(
                    max((y + 2 - radius) // 2, 0),
                    min((y + 3 + radius) // 2, near.shape[0]),
                ):
                    down = 2 * i - y - 1
                    for j in range(
                        max((x + 2 - radius) // 2, 0),
                        min((x + 3 + radius) // 2, near.shape[1]),
                    ):
                        across = 2 * j - x - 1
                        near[i, j] |= down * down + across * across < radius * radius
