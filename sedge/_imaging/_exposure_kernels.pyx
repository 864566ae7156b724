# sedge: vectorised
"""Measure the exposure and faults of a sample, and stretch a range of values."""

from libc.math cimport INFINITY, fabsf, sqrt
from libc.stdint cimport int32_t, uint8_t, uint16_t
from libc.string cimport memcpy

from sedge._runtime._simd_floats cimport (
    floats,
    floats_add,
    floats_load,
    floats_splat,
    floats_store,
    floats_where_greater,
)

import numpy as np

ctypedef fused source_t:
    uint8_t
    uint16_t
    float

ctypedef fused target_t:
    uint8_t
    float

ctypedef fused sample_t:
    uint8_t
    float
    double

cdef enum:
    SQUARE = 4  # the side of the smallest object that is not a fault of the sensor
    BLOCK = 12  # the side of the sample's blocks
    # Noise is read between pixels this far apart, since compression, demosaicing and
    # interpolation make closer ones alike.
    NOISE_DISTANCE = 4
    RUN = 16  # steps between neighbours, of which a median is taken: one `floats`
    JPEG_BLOCK = 8


def copy_blocks(
    const uint8_t[:, ::1] image,
    const int32_t[::1] tops,
    const int32_t[::1] lefts,
    uint8_t[:, ::1] out,
):
    """Join the blocks at some rows and columns. Both arrays have rows of bytes."""
    cdef Py_ssize_t width = out.shape[1] // lefts.shape[0], y, j
    cdef Py_ssize_t pixel = width // BLOCK
    cdef const uint8_t* row
    for y in range(out.shape[0]):
        row = &image[tops[y // BLOCK] + y % BLOCK, 0]
        for j in range(lefts.shape[0]):
            if pixel == 3:  # a constant length needs no call
                memcpy(&out[y, j * width], row + lefts[j] * 3, 3 * BLOCK)
            else:
                memcpy(&out[y, j * width], row + lefts[j] * pixel, width)


def solid_ends(const sample_t[:, :, ::1] sample, sample_t ceiling):
    """Return the darkest and brightest values that a whole square reaches in a band.

    Squares that are brighter than `ceiling` are left out of the second.
    """
    cdef Py_ssize_t n_bands = sample.shape[2], n = sample.shape[1] * n_bands
    cdef Py_ssize_t n_squares = n - (SQUARE - 1) * n_bands, x, y, k
    cdef bytearray lines = bytearray(4 * n * sizeof(sample_t))
    cdef sample_t* lows = <sample_t*><char*>lines
    cdef sample_t* highs = lows + n
    cdef sample_t* floors = highs + n
    cdef sample_t* peaks = floors + n
    cdef const sample_t* top
    cdef sample_t low, high, darkest, brightest
    if sample_t is uint8_t:
        darkest, brightest = 255, 0
    else:
        darkest, brightest = INFINITY, -INFINITY
    for x in range(n):
        floors[x], peaks[x] = darkest, brightest
    for y in range(sample.shape[0] - SQUARE + 1):
        # Take the extremes down each square, then across, and keep each column's best.
        top = &sample[y, 0, 0]
        for x in range(n):
            low = high = top[x]
            for k in range(1, SQUARE):
                low, high = min(low, top[x + k * n]), max(high, top[x + k * n])
            lows[x], highs[x] = low, high
        for x in range(n_squares):
            high = highs[x]
            for k in range(1, SQUARE):
                high = max(high, highs[x + k * n_bands])
            floors[x] = min(floors[x], high)
        for x in range(n_squares):
            low = lows[x]
            for k in range(1, SQUARE):
                low = min(low, lows[x + k * n_bands])
            peaks[x] = max(peaks[x], brightest if low > ceiling else low)
    for x in range(n_squares):
        darkest, brightest = min(darkest, floors[x]), max(brightest, peaks[x])
    return darkest, brightest


cdef inline sample_t distance(sample_t a, sample_t b) noexcept nogil:
    return max(a, b) - min(a, b)


def measure_blocks(
    sample_t[:, ::1] sample, sample_t darkest, sample_t brightest, double[:, ::1] noise
):
    """Clip a sample of whole blocks in place, and compare the rows within each block.

    `noise` has an entry for each block, and receives its mean difference between
    distant rows. Returns the least difference between neighbours that is not 0, or 0,
    and the standard deviation of the blocks' means.
    """
    cdef Py_ssize_t n = sample.shape[1], width = n // noise.shape[1], i, j, x, y
    cdef sample_t* block
    # Each column is added up alone, which needs no order within a vector.
    cdef bytearray lines = bytearray(n * (2 * sizeof(float) + sizeof(sample_t)))
    cdef float* levels = <float*><char*>lines
    cdef float* changes = levels + n
    cdef sample_t* least = <sample_t*>(changes + n)
    cdef sample_t step = 0
    cdef double level, change, total = 0, squares = 0
    for i in range(noise.shape[0]):
        block = &sample[i * BLOCK, 0]
        for x in range(BLOCK * n):
            block[x] = min(max(block[x], darkest), brightest)
        for x in range(n):
            levels[x] = changes[x] = 0
        for y in range(BLOCK):
            for x in range(n):
                # Offset first, so that a float holds a small range on a large level.
                levels[x] += <float><sample_t>(block[x] - darkest)
            if y >= 1:
                for x in range(n):
                    least[x] = finer(least[x], distance(block[x], block[x - n]))
            if y >= NOISE_DISTANCE:
                for x in range(n):
                    changes[x] += <float>distance(
                        block[x], block[x - NOISE_DISTANCE * n]
                    )
            block += n
        for j in range(noise.shape[1]):
            level = change = 0
            for x in range(j * width, (j + 1) * width):
                level += levels[x]
                change += changes[x]
            noise[i, j] = change / ((BLOCK - NOISE_DISTANCE) * width)
            level /= BLOCK * width
            total += level
            squares += level * level
    for x in range(n):
        step = finer(step, least[x])
    n = noise.shape[0] * noise.shape[1]
    return step, sqrt(max(squares / n - (total / n) ** 2, 0))


cdef inline sample_t finer(sample_t a, sample_t b) noexcept nogil:
    """Return the smaller of two steps, where 0 stands for none."""
    return b if (b > 0) & ((b < a) | (a == 0)) else a


def separate(
    const source_t[:, :, :] image,
    float red_share,
    float blue_share,
    float[:, :, ::1] out,
):
    """Write the lightness of RGB, and how far red and blue are from it."""
    cdef Py_ssize_t x, y
    cdef float red, green, blue, lightness
    with nogil:
        for y in range(image.shape[0]):
            for x in range(image.shape[1]):
                red, green, blue = image[y, x, 0], image[y, x, 1], image[y, x, 2]
                # Written so that grey as RGB gives exactly what grey does.
                lightness = green + red_share * (red - green)
                lightness = lightness + blue_share * (blue - green)
                out[0, y, x] = lightness
                out[1, y, x], out[2, y, x] = red - lightness, blue - lightness


cdef void take_steps(
    const float[:, ::1] lines, float gain, float* out
) noexcept nogil:
    """Write the sizes of the steps between neighbours, line after line."""
    cdef Py_ssize_t n = lines.shape[1] - 1, x, y
    cdef const float* line
    for y in range(lines.shape[0]):
        line = &lines[y, 0]
        for x in range(n):
            out[y * n + x] = fabsf(line[x + 1] - line[x]) * gain


cdef inline float median_of_run(const float* steps) noexcept nogil:
    """Return the greatest step that exceeds at most half. It takes no branches."""
    cdef floats run = floats_load(steps), n_below = floats_splat(0), is_above
    cdef float[RUN] lower_half
    cdef float median = 0
    cdef Py_ssize_t i
    for i in range(RUN):
        is_above = floats_where_greater(run, floats_splat(steps[i]), floats_splat(1))
        n_below = floats_add(n_below, is_above)
    floats_store(
        lower_half, floats_where_greater(floats_splat(RUN // 2 + 1), n_below, run)
    )
    for i in range(RUN):
        median = max(median, lower_half[i])
    return median


def measure_runs(
    const float[:, ::1] lightness,
    const float[:, ::1] colour,
    const uint8_t[:, ::1] is_gap,
    float gain,
    float least_lone,
    float most_lone,
    Py_ssize_t min_runs,
):
    """Measure the steps along some lines, each one pixel longer than whole runs.

    Returns the median step of each run, times `gain`, in the lightness and in the
    colour. Also counts the lone steps at each place in a block: those between the two
    bounds that exceed both their neighbours together. A flat border, a blown-out sky or
    a filled gap shows no fault, so their runs are left out if `min_runs` remain.
    """
    cdef Py_ssize_t n_across = lightness.shape[1] // RUN, run, i, n_kept = 0
    cdef Py_ssize_t n_runs = lightness.shape[0] * n_across
    cdef float[:, ::1] steps = np.zeros((2, n_runs * RUN + 2), np.float32)
    cdef uint8_t[::1] is_kept = np.empty(n_runs, np.uint8)
    cdef int[RUN] n_lone
    cdef const float* step
    cdef const uint8_t* gaps
    cdef bint is_flat, has_gap
    take_steps(lightness, gain, &steps[0, 1])
    take_steps(colour, gain, &steps[1, 1])

    # 1. Leave out the blank runs, and those beside them, which lie partly in the blank.
    is_kept[:] = True
    for run in range(n_runs):
        step = &steps[0, 1 + run * RUN]
        gaps = &is_gap[run // n_across, 1 + run % n_across * RUN]
        is_flat, has_gap = True, False
        for i in range(RUN):
            is_flat &= step[i] == 0
            has_gap |= gaps[i]
        if is_flat or has_gap:
            is_kept[run - (run % n_across > 0)] = is_kept[run] = False
            is_kept[run + (run % n_across < n_across - 1)] = False
    for run in range(n_runs):
        n_kept += is_kept[run]
    if n_kept < min_runs:
        is_kept[:], n_kept = True, n_runs

    # 2. Measure the others.
    found = np.empty((2, n_kept), np.float32)
    cdef float[:, ::1] medians = found
    for i in range(RUN):
        n_lone[i] = 0
    for run in range(n_runs):
        if not is_kept[run]:
            continue
        n_kept -= 1
        step = &steps[0, 1 + run * RUN]
        medians[0, n_kept] = median_of_run(step)
        medians[1, n_kept] = median_of_run(&steps[1, 1 + run * RUN])
        for i in range(RUN):
            n_lone[i] += (
                (step[i] > least_lone)
                & (step[i] < most_lone)
                & (step[i] > step[i - 1] + step[i + 1])
            )
    return found, [n_lone[i] + n_lone[i + JPEG_BLOCK] for i in range(JPEG_BLOCK)]


def stretch(const source_t[::1] values, float black, float gain, target_t[::1] out):
    """Write ``(values - black) * gain``, clipped. Both are as long, and not empty."""
    with nogil:
        _stretch(&values[0], black, gain, &out[0], out.shape[0])


cdef void _stretch(
    const source_t* values, float black, float gain, target_t* out, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t i
    cdef float shade
    # GCC clips in two instructions, but in six if it knows the bounds.
    cdef volatile float unknown = 1
    cdef float one = unknown, zero = one - unknown
    for i in range(size):
        shade = (values[i] - black) * gain
        shade = shade if shade > zero else zero  # NaN becomes 0 too
        shade = shade if shade < one else one
        if target_t is float:
            out[i] = shade
        else:
            # A little over a half, so that exact ties round alike at every bit depth.
            out[i] = <uint8_t><int>(shade * <float>255 + <float>0.501)
