"""CIELAB through two look-up tables."""

from libc.stdint cimport uint8_t


cdef inline uint8_t to_byte(float value) noexcept nogil:
    return <uint8_t>min(max(value + <float>0.5, <float>0), <float>255)


def lab_levels(
    const uint8_t[:, :, ::1] rgb,
    const float[:, :, ::1] contributions,
    const float[::1] cube_root,
    const float[:, ::1] to_levels,
    uint8_t[:, :, ::1] out,
):
    """Convert `rgb` (H, W, 3) to `out` (3, H, W).

    `contributions[channel, value]` sum to three indices into `cube_root`, and the
    rows of `to_levels` hold the gain and the offset of L, a and b.
    """
    cdef Py_ssize_t y, x, i
    cdef const float* red
    cdef const float* green
    cdef const float* blue
    cdef float root[3]
    cdef float lab[3]
    with nogil:
        for y in range(rgb.shape[0]):
            for x in range(rgb.shape[1]):
                # 1. Look up what each band adds to X, Y and Z.
                red = &contributions[0, rgb[y, x, 0], 0]
                green = &contributions[1, rgb[y, x, 1], 0]
                blue = &contributions[2, rgb[y, x, 2], 0]
                # 2. Look up the cube roots of the sums.
                for i in range(3):
                    root[i] = cube_root[<int>(red[i] + green[i] + blue[i] + <float>0.5)]
                # 3. L comes from Y, a from X - Y, and b from Y - Z.
                lab[0], lab[1], lab[2] = root[1], root[0] - root[1], root[1] - root[2]
                for i in range(3):
                    out[i, y, x] = to_byte(to_levels[i, 0] * lab[i] + to_levels[i, 1])
