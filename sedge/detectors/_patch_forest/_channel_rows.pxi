# Colour and gradient channels, a row at a time: what the forests' channels share.
#
# An image streams through the steps row by row. Each step keeps only the last few rows
# of its result, in a ring, so the whole pipeline stays in the processor's cache:
#
#   read_band -> rgb_to_luv -> differentiate -> orient -> a blur -> to_byte
#
# The casts to <float> keep C from computing in double, which would halve the width of
# the vectors. The order of each sum is fixed, so every build gives the same bytes.

from libc.math cimport fabsf, sqrtf
from libc.stdint cimport int32_t, uint8_t, uint16_t

from sedge._runtime._simd cimport float_output

ctypedef fused pixel:
    uint8_t
    uint16_t
    float

cdef enum:
    RING = 16  # the power of two that holds the 9 rows of a blur of radius 4
    N_GRADIENT_CHANNELS = 5  # the magnitude, and its share in each of four orientations
    VECTOR = 16  # floats in the widest vector, which is also a cache line
    LEAD = 8  # floats before a row that belong to it: a blur's 4, and more to align
    MAX_RANGES = 8  # values are clipped this many training ranges from the lower end

cdef union FloatBits:
    float value
    int32_t bits

# The last rows of a plane, a power of two of them. Row y is at
# rows + (y & mask) * pitch, and has room for LEAD more values at each end.
cdef struct Ring:
    float* rows
    Py_ssize_t pitch
    int mask

# One gradient of a group of bands. Its input is LUV or a single band.
cdef struct Gradient:
    Ring[3] planes
    Ring magnitude, dx, dy
    int n_bands, width


cdef inline Py_ssize_t padded(Py_ssize_t n) noexcept nogil:
    """Round up to whole vectors. Running into a ring's padding beats a scalar tail."""
    return (n + VECTOR - 1) & -VECTOR


cdef inline float* row(const Ring* ring, int y) noexcept nogil:
    return ring.rows + (y & ring.mask) * ring.pitch


cdef float* take_row(float** memory, Py_ssize_t width) noexcept nogil:
    """Start on a workspace: align it to a cache line, and take one long row of it."""
    cdef float* start = memory[0] + (-<size_t>memory[0] & 63) // sizeof(float)
    # Loops that round up to 64 bytes of output read well past the row's ends.
    memory[0] = start + padded(width) + 10 * VECTOR
    return start + 2 * VECTOR


cdef Ring take_ring(float** memory, int n_rows, Py_ssize_t width) noexcept nogil:
    """Take a ring from the front of a workspace, and move `memory` past it."""
    cdef Ring ring = Ring(memory[0], padded(width) + VECTOR, n_rows - 1)
    memory[0] += n_rows * ring.pitch
    return ring


cdef Gradient take_gradient(float** memory, int n_bands, int width) noexcept nogil:
    """Take rings for 3 rows of input, and for the rows that `orient` lags behind."""
    cdef Gradient gradient
    cdef int band
    for band in range(3):
        if band < n_bands:
            gradient.planes[band] = take_ring(memory, 4, width)
    gradient.magnitude = take_ring(memory, RING, width)
    gradient.dx = take_ring(memory, 8, width)
    gradient.dy = take_ring(memory, 8, width)
    gradient.n_bands, gradient.width = n_bands, width
    return gradient


cdef inline float clip(float x, float low, float high) noexcept nogil:
    x = x if x > low else low
    return x if x < high else high


cdef inline float triangle(
    float a, float b, float c, float d, float e, float f, float g, float h, float i
) noexcept nogil:
    """Weigh nine values 1, 2, 3, 4, 5, 4, 3, 2, 1."""
    return (
        (a + i + <float>2 * (b + h)) + (<float>3 * (c + g) + <float>4 * (d + f))
    ) + <float>5 * e


cdef inline float triangle_at(const float* x) noexcept nogil:
    x -= 4
    return triangle(x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7], x[8])


cdef inline Py_ssize_t padded_end(Py_ssize_t n) noexcept nogil:
    """Return where whole vectors end that start at -LEAD, and pass a row's end by 4."""
    return padded(LEAD + n + 4) - LEAD


cdef void blur_down_4(const Ring* ring, int y, int n, float_output out) noexcept nogil:
    """Blur row `y`, and 4 values beyond each end, vertically by a triangle."""
    cdef const float* r[9]
    cdef Py_ssize_t x
    for x in range(9):
        r[x] = row(ring, y + x - 4)
    for x in range(-LEAD, padded_end(n)):
        out[x] = triangle(
            r[0][x], r[1][x], r[2][x], r[3][x], r[4][x], r[5][x], r[6][x], r[7][x],
            r[8][x],
        )


cdef inline void scale_band(
    const pixel* source, Py_ssize_t step, int n, const float* scaling, float_output out
) noexcept nogil:
    """Map a band's training range to [0, 1]. `scaling` is (white, low, gain)."""
    cdef float white = scaling[0], low = scaling[1], gain = scaling[2]
    # GCC clips in two instructions, but in six if it knows the bounds.
    cdef volatile float unknown = MAX_RANGES
    cdef float limit = unknown
    cdef Py_ssize_t x
    for x in range(n):
        # Dividing gives the same float for the same grey in each dtype.
        out[x] = clip((source[x * step] / white - low) * gain, -limit, limit)


cdef void read_band(
    const pixel* source, Py_ssize_t step, int n, const float* scaling, float* out
) noexcept nogil:
    """Scale a band's row, whose values lie `step` apart."""
    # Only a constant step lets the compiler vectorise the loads.
    if step == 3:
        scale_band(source, 3, n, scaling, out)
    elif step == 1:
        scale_band(source, 1, n, scaling, out)
    else:
        scale_band(source, step, n, scaling, out)


cdef inline float cube_root(float y) noexcept nogil:
    """Take two Newton steps for y^(-1/3), from a third of its exponent."""
    cdef FloatBits guess
    guess.value = y
    # A float's bits are nearly linear in its logarithm. The constant is 4/3 of the
    # exponent's bias, lowered a little to centre the error of that line.
    guess.bits = 0x54A21D2A - <int32_t>(guess.bits * <float>0.33333334)
    cdef float r = guess.value, third = y * <float>0.33333334
    r = r * (<float>1.3333334 - third * r * r * r)
    r = r * (<float>1.3333334 - third * r * r * r)
    return y * r * r


cdef void rgb_to_luv(
    const float* red,
    const float* green,
    const float* blue,
    int n,
    float_output lightness,
    float_output u,
    float_output v,
) noexcept nogil:
    """Compute L/270, (u + 88)/270 and (v + 134)/270, with no gamma."""
    cdef float r, g, b, x, y, z, light, scale
    cdef Py_ssize_t i
    for i in range(padded(n)):
        r, g, b = max(red[i], <float>0), max(green[i], <float>0), max(blue[i], <float>0)
        # CIE XYZ, for the primaries of sRGB.
        x = <float>0.412453 * r + <float>0.357580 * g + <float>0.180423 * b
        y = <float>0.212671 * r + <float>0.715160 * g + <float>0.072169 * b
        z = <float>0.019334 * r + <float>0.119193 * g + <float>0.950227 * b
        # CIE lightness: a cube root, and a straight line near black.
        light = cube_root(max(y, <float>0.008856))
        light = <float>(116.0 / 270) * light - <float>(16.0 / 270)
        light = light if y > <float>0.008856 else <float>(903.3 / 270) * y
        # u = 13 L (4x/s - u0) and v = 13 L (9y/s - v0), where s = x + 15y + 3z and
        # (u0, v0) is white. The tiny term keeps black from dividing by zero.
        scale = <float>1 / (x + <float>15 * y + <float>3 * z + <float>1e-20)
        lightness[i] = light
        u[i] = light * (<float>52 * x * scale - <float>2.57191) + <float>(88.0 / 270)
        v[i] = light * (<float>117 * y * scale - <float>6.08845) + <float>(134.0 / 270)


cdef inline void keep_steepest(
    const Ring* planes,
    int n_planes,
    int y,
    int n,
    float_output magnitude,
    float_output dx,
    float_output dy,
) noexcept nogil:
    """Do the work of `differentiate`. A constant `n_planes` unrolls the inner loop."""
    cdef const float* above[3]
    cdef const float* middle[3]
    cdef const float* below[3]
    cdef float across, down, squared, kept, kept_across, kept_down
    cdef Py_ssize_t x, k
    for k in range(n_planes):
        above[k], below[k] = row(planes + k, y - 1), row(planes + k, y + 1)
        middle[k] = row(planes + k, y)
    for x in range(padded(n)):
        kept = kept_across = kept_down = 0
        for k in range(n_planes):
            across = middle[k][x + 1] - middle[k][x - 1]
            down = below[k][x] - above[k][x]
            squared = across * across + down * down
            kept_across = across if k == 0 or squared > kept else kept_across
            kept_down = down if k == 0 or squared > kept else kept_down
            kept = squared if k == 0 or squared > kept else kept
        dx[x], dy[x] = kept_across, kept_down
        magnitude[x] = <float>0.5 * sqrtf(kept)


cdef void differentiate(const Gradient* gradient, int y) noexcept nogil:
    """Take central differences, in the plane where they are largest."""
    cdef float* magnitude = row(&gradient.magnitude, y)
    cdef float* dx = row(&gradient.dx, y)
    cdef float* dy = row(&gradient.dy, y)
    if gradient.n_bands == 1:
        keep_steepest(gradient.planes, 1, y, gradient.width, magnitude, dx, dy)
    else:
        keep_steepest(gradient.planes, 3, y, gradient.width, magnitude, dx, dy)


cdef void share_among_bins(
    const float* magnitude,
    const float* surround,
    const float* dx,
    const float* dy,
    int n,
    float_output total,
    float_output bin_0,
    float_output bin_45,
    float_output bin_90,
    float_output bin_135,
) noexcept nogil:
    """Do the work of `orient`. `surround` is the magnitude, blurred vertically."""
    cdef float strength, across, down, t, diagonal, straight
    cdef Py_ssize_t x
    for x in range(padded(n)):
        # Divide by the mean magnitude nearby (the weights sum to 25 x 25). The paper's
        # 0.01 keeps the noise of flat areas from being amplified.
        strength = magnitude[x] / (
            triangle_at(surround + x) * <float>(1.0 / 625) + <float>0.01
        )
        across, down = fabsf(dx[x]), fabsf(dy[x])
        t = min(across, down) / (max(across, down) + <float>1e-20)
        # This is the angle from the nearest axis over 45 degrees, within 0.005.
        diagonal = strength * (t * (<float>1.3477 - <float>0.3477 * t))
        straight = strength - diagonal
        total[x] = strength
        bin_0[x] = straight if across >= down else <float>0
        bin_90[x] = <float>0 if across >= down else straight
        bin_45[x] = diagonal if dx[x] * dy[x] > 0 else <float>0
        bin_135[x] = <float>0 if dx[x] * dy[x] > 0 else diagonal


cdef void orient(
    const Gradient* gradient, int y, float* temporary, const Ring* out
) noexcept nogil:
    """Normalise a row's magnitude, and share it between the two nearest bins."""
    blur_down_4(&gradient.magnitude, y, gradient.width, temporary)
    share_among_bins(
        row(&gradient.magnitude, y),
        temporary,
        row(&gradient.dx, y),
        row(&gradient.dy, y),
        gradient.width,
        row(out, y), row(out + 1, y), row(out + 2, y), row(out + 3, y), row(out + 4, y),
    )


cdef inline uint8_t to_byte(float x) noexcept nogil:
    """Round, and clip to a byte. MAX_RANGES keeps every channel within an int."""
    # GCC makes one instruction of each bound of an integer, and four of a float's.
    return <uint8_t>min(max(<int32_t>(x + <float>0.5), 0), 255)
