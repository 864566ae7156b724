# sedge: vectorised
"""The channels of Structured Edges, streamed row by row so that they stay in cache.

Each value is a fixed sum of its own neighbours, so it does not depend on the window.
The sums are symmetric too. So the channels of an image's mirror image are the mirror
images of its channels, with the two diagonal orientations swapped, and each step
copies the few values that the next needs beyond the border.
"""

from libc.stdint cimport int16_t, int32_t, uint8_t, uint64_t
from libc.string cimport memcpy

from sedge._runtime._simd cimport byte_output, float_output
from sedge._runtime._simd_floats cimport (
    floats,
    floats_add,
    floats_add_pairs,
    floats_load,
    floats_multiply,
    floats_splat,
    floats_store,
)

include "sedge/detectors/_patch_forest/_channel_rows.pxi"

cdef enum:
    MAX_CHANNELS = 3 + 2 * N_GRADIENT_CHANNELS
    LAG = 9  # rows of cells that the output is behind: 1 + 4 for `orient`, 4 to blur
    GUIDE_WHITE = 4080  # 255 x 16: the 16 rows of a mask then sum within 16 bits
    WORKSPACE_ROWS = 200  # more than all the rings together, in rows of the image

ctypedef fused value:
    uint8_t
    int16_t
    float

# The pixels or the cells along one side of the image. Beyond them, i is the mirror
# image of -1 - i or of period - 1 - i. With an odd number of pixels, the last cell is
# its own mirror image, so the period of cells is one less than 2n.
cdef struct Axis:
    int n, period

cdef struct Plane:
    Axis down, across

# The part of a plane that is wanted, which may pass its borders.
cdef struct Window:
    int top, bottom, left, right

# How far from each gradient channel the one lies that it shows in a mirror.
cdef int[N_GRADIENT_CHANNELS] TO_TWIN = [0, 0, 2, 0, -2]


cdef inline void copy_reversed(
    value* out, const value* source, Py_ssize_t n
) noexcept nogil:
    """Copy values, last first. The two runs do not overlap."""
    cdef uint64_t eight
    cdef Py_ssize_t x
    if value is uint8_t:
        while n >= 8:
            n -= 8
            memcpy(&eight, source + n, 8)
            eight = reverse_bytes(eight)
            memcpy(out, &eight, 8)
            out += 8
    for x in range(n):
        out[x] = source[n - 1 - x]


cdef inline uint64_t reverse_bytes(uint64_t x) noexcept nogil:
    """Compilers make one instruction of this."""
    x = (x & 0x00FF00FF00FF00FFULL) << 8 | x >> 8 & 0x00FF00FF00FF00FFULL
    x = (x & 0x0000FFFF0000FFFFULL) << 16 | x >> 16 & 0x0000FFFF0000FFFFULL
    return x << 32 | x >> 32


cdef inline void mirror_ends(
    value* line, const value* twin, Axis axis, int start, int stop
) noexcept nogil:
    """Continue a line to `start` and `stop`, as the mirror image of its twin."""
    if start < 0:
        copy_reversed(line + start, twin, -start)
    if stop > axis.n:
        copy_reversed(line + axis.n, twin + axis.period - stop, stop - axis.n)


cdef inline void extend(
    const Ring* ring, int to_twin, const Plane* plane, int y, int radius
) noexcept nogil:
    """Follow a step on row `y` by filling what it can of a rim around the plane."""
    cdef const Ring* twin = ring + to_twin
    cdef int n = plane.across.n
    if 0 <= y < plane.down.n:
        mirror_ends(row(ring, y), row(twin, y), plane.across, -radius, n + radius)
    if 0 <= y < radius:
        memcpy(row(ring, -1 - y), row(twin, y), n * sizeof(float))
        mirror_ends(row(ring, -1 - y), row(ring, y), plane.across, -radius, n + radius)
    elif plane.down.n <= y < plane.down.n + radius:
        memcpy(
            row(ring, y) - radius,
            row(twin, plane.down.period - 1 - y) - radius,
            (n + 2 * radius) * sizeof(float),
        )


cdef void step_gradient(
    const Gradient* gradient,
    const Plane* plane,
    int y,
    float* temporary,
    const Ring* out,
    int radius,
) noexcept nogil:
    """Given the planes up to row `y`, make row y - 5 of their gradient channels."""
    cdef int k
    for k in range(gradient.n_bands):
        extend(&gradient.planes[k], 0, plane, y, radius)
    if 0 <= y - 1 < plane.down.n:
        differentiate(gradient, y - 1)
    extend(&gradient.magnitude, 0, plane, y - 1, 4)
    if 0 <= y - 5 < plane.down.n:
        orient(gradient, y - 5, temporary, out)
    for k in range(N_GRADIENT_CHANNELS):
        extend(out + k, TO_TWIN[k], plane, y - 5, radius)


cdef void blur_down_1(const Ring* ring, int y, int n, float_output out) noexcept nogil:
    """Blur row `y`, and a value beyond each end, vertically by the weights 1, 2, 1."""
    cdef const float* above = row(ring, y - 1)
    cdef const float* middle = row(ring, y)
    cdef const float* below = row(ring, y + 1)
    cdef Py_ssize_t x
    for x in range(-LEAD, padded_end(n)):
        out[x] = (above[x] + below[x]) + (middle[x] + middle[x])


cdef inline float blur_1_at(const float* x) noexcept nogil:
    x -= 1
    return (x[0] + x[2]) + (x[1] + x[1])


cdef void halve(const Ring* ring, int y, int n, float_output out) noexcept nogil:
    """Average the 2 x 2 blocks of rows 2y and 2y + 1."""
    cdef const float* upper = row(ring, 2 * y)
    cdef const float* lower = row(ring, 2 * y + 1)
    cdef floats first, second, quarter = floats_splat(0.25)
    for _ in range(padded(n) // VECTOR):
        first = floats_add(floats_load(upper), floats_load(lower))
        second = floats_add(
            floats_load(upper + <int>VECTOR), floats_load(lower + <int>VECTOR)
        )
        floats_store(out, floats_multiply(quarter, floats_add_pairs(first, second)))
        upper, lower, out = upper + 2 * VECTOR, lower + 2 * VECTOR, out + <int>VECTOR


cdef void blur_to_bytes(
    const Ring* channel,
    int y,
    int n,
    Py_ssize_t start,
    Py_ssize_t count,
    float gain,
    float* narrow,
    float* wide,
    byte_output fine,
    byte_output coarse,
) noexcept nogil:
    """Blur `count` columns of a row, from `start`, by triangles of radius 1 and 4."""
    cdef Py_ssize_t x
    # The weights of the two blurs sum to 4 x 4 and 25 x 25.
    cdef double divisor = 625.0 / gain
    # Both first, since a load across two vectors stalls until they have been stored.
    blur_down_1(channel, y, n, narrow)
    blur_down_4(channel, y, n, wide)
    for x in range(start, start + padded(count)):
        fine[x] = to_byte(blur_1_at(narrow + x) * (gain / <float>16))
    # Models were fitted on the product in double precision. Dividing rounds alike, in
    # half the time, if a float holds the divisor, as for all gradient channels.
    if <float>divisor == divisor:
        for x in range(start, start + padded(count)):
            coarse[x] = to_byte(triangle_at(wide + x) / <float>divisor)
    else:
        for x in range(start, start + padded(count)):
            coarse[x] = to_byte(triangle_at(wide + x) * (gain / 625.0))


cdef void blur_guide(
    const Ring* band, int y, Axis axis, Window window, float* temporary, int16_t* out
) noexcept nogil:
    """Blur a row of a band by a triangle of radius 1, and round it to 12 bits."""
    cdef int32_t shade
    cdef Py_ssize_t x
    blur_down_1(band, y, axis.n, temporary)
    for x in range(max(window.left, 0), min(window.right, axis.n)):
        shade = <int32_t>(blur_1_at(temporary + x) * <float>255 + <float>0.5)
        out[x] = min(max(shade, 0), <int32_t>GUIDE_WHITE)
    mirror_ends(out, out, axis, window.left, window.right)


cdef inline int reflect(int i, Axis axis) noexcept nogil:
    return -1 - i if i < 0 else (i if i < axis.n else axis.period - 1 - i)


def compute_channels(
    const pixel[:, :, :] image,
    int top,
    int left,
    int n_columns,
    const int32_t[::1] bands,
    const float[:, ::1] scaling,
    const float[::1] gains,
    uint8_t[:, :, :, :] out,
    int16_t[:, :, :] guide,
):
    """Compute the channels of one band, or of three as RGB, in a window of cells.

    The window starts at the cell (`top`, `left`), and passes no border by more than it
    holds of the image. The image has at least 18 pixels a side. `out` is (row, blur,
    channel, column), with whole vectors of columns. `guide` is (band, row, column), in
    12 bits, and may have no bands. The rows of all three are contiguous.
    """
    cdef int n_bands = bands.shape[0], n_channels = gains.shape[0]
    cdef int height = image.shape[0], width = image.shape[1], half = (width + 1) // 2
    cdef Plane pixels = Plane(Axis(height, 2 * height), Axis(width, 2 * width))
    cdef Plane cells = Plane(Axis((height + 1) // 2, height), Axis(half, width))
    cdef Window wanted = Window(top, top + out.shape[0], left, left + n_columns)
    cdef Window guided = Window(2 * top, 2 * wanted.bottom, 2 * left, 2 * wanted.right)
    # The blurs write whole vectors, so near the end of `out` they start early.
    cdef int count = min(wanted.right, half) - max(left, 0)
    cdef int start = min(max(left, 0), left + out.shape[3] - padded(count))
    cdef int y, cell, at, band, blur, k
    cdef int[MAX_CHANNELS] twins
    cdef Ring[3] scaled
    cdef Ring[N_GRADIENT_CHANNELS] oriented
    cdef Ring[MAX_CHANNELS] channels
    cdef bytearray workspace = bytearray(WORKSPACE_ROWS * (width + 64) * sizeof(float))
    cdef float* memory = <float*><char*>workspace
    cdef float* temporary = take_row(&memory, width)
    cdef float* spare = take_row(&memory, width)
    cdef Gradient full = take_gradient(&memory, n_bands, width)
    cdef Gradient halved = take_gradient(&memory, n_bands, half)
    for k in range(N_GRADIENT_CHANNELS):
        oriented[k] = take_ring(&memory, 2, width)
    for band in range(n_bands):
        scaled[band] = full.planes[0] if n_bands == 1 else take_ring(&memory, 4, width)
    for k in range(n_channels):
        channels[k] = take_ring(&memory, RING, half)
        twins[k] = k
        if k < n_bands:
            halved.planes[k] = channels[k]
        else:
            twins[k] += TO_TWIN[(k - n_bands) % N_GRADIENT_CHANNELS]

    # Each step lags behind the row just read by the radii of the steps before it.
    with nogil:
        for y in range(2 * (min(wanted.bottom, cells.down.n) + LAG)):
            # 1. Scale the bands, and convert RGB to LUV.
            for band in range(n_bands if y < height else 0):
                read_band(
                    &image[y, 0, bands[band]],
                    image.shape[2],
                    width,
                    &scaling[band, 0],
                    row(&scaled[band], y),
                )
            if n_bands == 3 and y < height:
                rgb_to_luv(
                    row(&scaled[0], y), row(&scaled[1], y), row(&scaled[2], y), width,
                    row(&full.planes[0], y), row(&full.planes[1], y),
                    row(&full.planes[2], y),
                )
            for band in range(guide.shape[0]):
                extend(&scaled[band], 0, &pixels, y, 1)
                if max(guided.top, 0) <= y - 1 < min(guided.bottom, height):
                    blur_guide(
                        &scaled[band], y - 1, pixels.across, guided, temporary,
                        &guide[band, y - 1 - guided.top, 0] - guided.left,
                    )

            # 2. The gradient at full resolution, averaged over each cell.
            step_gradient(&full, &pixels, y, temporary, oriented, 1)
            if y % 2 == 0:
                cell = y // 2 - 3
                for k in range(N_GRADIENT_CHANNELS if 0 <= cell < cells.down.n else 0):
                    halve(&oriented[k], cell, half, row(&channels[n_bands + k], cell))
                for k in range(N_GRADIENT_CHANNELS):
                    extend(&channels[n_bands + k], TO_TWIN[k], &cells, cell, 4)
                continue

            # 3. A row of cells is complete: its colours, and their own gradient.
            cell = y // 2
            for band in range(n_bands if cell < cells.down.n else 0):
                halve(&full.planes[band], cell, half, row(&channels[band], cell))
            step_gradient(&halved, &cells, cell, temporary, &channels[n_bands + 5], 4)

            # 4. Blur every channel twice, and write it out.
            at = cell - LAG - top
            if cell - LAG < max(top, 0):
                continue
            for k in range(n_channels):
                blur_to_bytes(
                    &channels[k], cell - LAG, half, start, count, gains[k], temporary,
                    spare, &out[at, 0, k, 0] - left, &out[at, 1, k, 0] - left,
                )
            for blur in range(2):
                for k in range(n_channels):
                    mirror_ends(
                        &out[at, blur, k, 0] - left, &out[at, blur, twins[k], 0] - left,
                        cells.across, left, wanted.right,
                    )

        # 5. Copy the rows that lie above and below the image.
        for y in range(out.shape[0]):
            at = reflect(top + y, cells.down) - top
            for blur in range(2 if at != y else 0):
                for k in range(n_channels):
                    memcpy(&out[y, blur, k, 0], &out[at, blur, twins[k], 0], n_columns)
        for y in range(guide.shape[1]):
            at = reflect(guided.top + y, pixels.down) - guided.top
            for band in range(guide.shape[0] if at != y else 0):
                memcpy(&guide[band, y, 0], &guide[band, at, 0], 4 * n_columns)
