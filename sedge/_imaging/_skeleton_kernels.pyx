"""Guo-Hall thinning of many binary images at once, one per bit of a pixel.

The bits of a word may also be 64 pixels side by side in a single image.
"""

from libc.stdint cimport int32_t, uint8_t, uint64_t

ctypedef fused planes_t:
    uint8_t
    uint64_t

# A pixel rests once both subiterations have seen its neighbourhood as it is.
cdef enum:
    FIXED = 0b001
    ONE_TEST_LEFT = 0b010
    TWO_TESTS_LEFT = 0b110


cdef inline uint64_t _two_or_more(
    uint64_t a, uint64_t b, uint64_t c, uint64_t d
) noexcept nogil:
    return (a & b) | (c & d) | ((a | b) & (c | d))


cdef inline uint64_t _neighbour(
    const planes_t* pixel, Py_ssize_t step, bint is_packed
) noexcept nogil:
    """Return what lies one column to the right (step 1) or left (-1) of each bit."""
    if not is_packed:
        return pixel[step]
    if step == 1:
        return <uint64_t>pixel[0] >> 1 | <uint64_t>pixel[step] << 63
    return <uint64_t>pixel[0] << 1 | <uint64_t>pixel[step] >> 63


cdef inline uint64_t _removable(
    const planes_t* pixel, Py_ssize_t right, Py_ssize_t down, bint is_packed
) noexcept nogil:
    """Return the bits that the first subiteration removes.

    The second subiteration is the first turned by 180 degrees.
    """
    cdef:
        uint64_t n = pixel[-down], s = pixel[down]
        uint64_t e = _neighbour(pixel, right, is_packed)
        uint64_t ne = _neighbour(pixel - down, right, is_packed)
        uint64_t se = _neighbour(pixel + down, right, is_packed)
        uint64_t w = _neighbour(pixel, -right, is_packed)
        uint64_t nw = _neighbour(pixel - down, -right, is_packed)
        uint64_t sw = _neighbour(pixel + down, -right, is_packed)
        uint64_t a1 = e | ne, a2 = n | nw, a3 = w | sw, a4 = s | se
        uint64_t b1 = ne | n, b2 = nw | w, b3 = sw | s, b4 = se | e
        uint64_t c1 = b1 & ~e, c2 = b2 & ~n, c3 = b3 & ~w, c4 = b4 & ~s
        uint64_t is_simple = (c1 | c2 | c3 | c4) & ~_two_or_more(c1, c2, c3, c4)
        uint64_t is_no_end = _two_or_more(a1, a2, a3, a4) & _two_or_more(b1, b2, b3, b4)
        uint64_t is_enclosed = a1 & a2 & a3 & a4 & b1 & b2 & b3 & b4
        uint64_t faces_away = (b1 | ~se) & e
    return pixel[0] & is_simple & is_no_end & ~is_enclosed & ~faces_away


def thin(
    planes_t[::1] image,
    Py_ssize_t width,
    int32_t[::1] queue,
    Py_ssize_t n_queued,
    uint8_t[::1] states,
    int32_t[::1] changed,
    planes_t[::1] removed,
    bint is_packed,
):
    """Thin a flattened image, whose frame is empty, in place.

    `queue` starts with the `n_queued` non-zero pixels that may be removed. `states`
    is 1 at the other non-zero pixels, and 0 elsewhere. `queue` and the scratch
    arrays `changed` and `removed` are longer than `n_queued`. With `is_packed`, each
    word is a run of 64 pixels, from its lowest bit on. Returns the number of
    subiterations.
    """
    cdef:
        Py_ssize_t i, row, column, pixel, n_kept, n_changed, n_rounds = 0, turn = 1
        planes_t planes
        # A change concerns the same plane of the neighbours, or any of a packed word.
        planes_t concerned = <planes_t>(~<uint64_t>0 if is_packed else 0)
        uint8_t is_touched

    with nogil:
        for i in range(n_queued):
            states[queue[i]] = TWO_TESTS_LEFT
        while n_queued:
            n_kept = n_changed = 0
            for i in range(n_queued):
                pixel = queue[i]
                planes = <planes_t>_removable(
                    &image[pixel], turn, turn * width, is_packed
                )
                changed[n_changed] = <int32_t>pixel
                removed[n_changed] = planes
                n_changed += planes != 0
                states[pixel] = (states[pixel] >> 1) & ONE_TEST_LEFT
                queue[n_kept] = <int32_t>pixel
                n_kept += states[pixel] != 0
            for i in range(n_changed):
                image[changed[i]] &= ~removed[i]
            for i in range(n_changed):
                planes = removed[i] | concerned
                for row in range(-1, 2):
                    for column in range(-1, 2):
                        pixel = changed[i] + row * width + column
                        is_touched = (image[pixel] & planes) != 0
                        queue[n_kept] = <int32_t>pixel
                        n_kept += is_touched & (states[pixel] == 0)
                        states[pixel] |= is_touched * TWO_TESTS_LEFT
            # A long queue is put back in raster order, for the sake of the cache.
            if n_kept > image.shape[0] // 16:
                n_kept = 0
                for pixel in range(image.shape[0]):
                    queue[n_kept] = <int32_t>pixel
                    n_kept += (states[pixel] & (ONE_TEST_LEFT | FIXED)) == ONE_TEST_LEFT
            n_queued = n_kept
            turn = -turn
            n_rounds += 1
    return n_rounds
