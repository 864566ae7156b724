"""CIELAB through two look-up tables."""

from libc.stdint cimport uint8_t

cdef enum:
    BLOCK = 256  # pixels that take each step together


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

    `contributions[channel, value]` sum to three indices into `cube_root` and a 0. The
    rows of `to_levels` hold the gain and the offset of L, a and b.
    """
    cdef Py_ssize_t y, block, start, n, x, i, width = rgb.shape[1]
    cdef const uint8_t* pixel
    cdef const float* red
    cdef const float* green
    cdef const float* blue
    cdef uint8_t* levels
    cdef float gain, offset
    cdef int steps[BLOCK][4]
    cdef float root[3]
    cdef float lab[3][BLOCK]
    with nogil:
        for y in range(rgb.shape[0]):
            for block in range((width + BLOCK - 1) // BLOCK):
                start = block * BLOCK
                n = min(<Py_ssize_t>BLOCK, width - start)
                # 1. Add up what each band gives to X, Y and Z, as one vector.
                for x in range(n):
                    pixel = &rgb[y, start, 0] + 3 * x
                    red = &contributions[0, 0, 0] + 4 * pixel[0]
                    green = &contributions[1, 0, 0] + 4 * pixel[1]
                    blue = &contributions[2, 0, 0] + 4 * pixel[2]
                    for i in range(4):
                        steps[x][i] = <int>(red[i] + green[i] + blue[i] + <float>0.5)
                for x in range(n):
                    # 2. Look up the cube roots of the sums.
                    for i in range(3):
                        root[i] = cube_root[steps[x][i]]
                    # 3. L comes from Y, a from X - Y, and b from Y - Z.
                    lab[0][x] = root[1]
                    lab[1][x], lab[2][x] = root[0] - root[1], root[1] - root[2]
                # 4. Round to bytes, in a loop that has no look-up and so is vectorised.
                for i in range(3):
                    gain, offset = to_levels[i, 0], to_levels[i, 1]
                    levels = &out[i, y, start]
                    for x in range(n):
                        levels[x] = to_byte(gain * lab[i][x] + offset)
