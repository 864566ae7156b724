"""Read an image across the crests of a map, and draw the lines between them.

Positions are (row, column) in pixels, and a pixel's centre is at whole numbers.
"""

from libc.math cimport ceil, floor, sqrt
from libc.stdint cimport int32_t, uint8_t, uint16_t

ctypedef fused pixel:
    uint8_t
    uint16_t
    float


cdef inline float clamp(float value, float low, float high) noexcept nogil:
    """Bring a value within two bounds. NaN becomes the lower one."""
    if not value > low:
        return low
    return value if value < high else high


cdef inline void add_colour(
    const pixel[:, :, ::1] image, float row, float column, float[::1] total
) noexcept nogil:
    """Add the bilinear value of each band. Past its border the image repeats."""
    cdef Py_ssize_t last_row = image.shape[0] - 1, last_column = image.shape[1] - 1
    row, column = clamp(row, 0, last_row), clamp(column, 0, last_column)
    cdef Py_ssize_t top = min(<Py_ssize_t>row, last_row), band
    cdef Py_ssize_t left = min(<Py_ssize_t>column, last_column)
    cdef Py_ssize_t bottom = min(top + 1, last_row), right = min(left + 1, last_column)
    cdef float down = row - top, across = column - left, above, below
    for band in range(image.shape[2]):
        above, below = image[top, left, band], image[bottom, left, band]
        above += across * (image[top, right, band] - above)
        below += across * (image[bottom, right, band] - below)
        total[band] += above + down * (below - above)


def read_slopes(
    const pixel[:, :, ::1] image,
    const float[::1] gains,
    const float[:, ::1] points,
    const float[:, ::1] normals,
    float spread,
    float[::1] colour,
    float[::1] previous,
    float[:, ::1] slopes,
):
    """Measure how fast the colour changes, at whole steps along each point's normal.

    The middle entry of a row of `slopes` is at the point. A colour is the sum of three
    that lie `spread` apart along the edge. `colour` and `previous` are scratch.
    """
    cdef Py_ssize_t n_steps = slopes.shape[1], i, step, side, band
    cdef float down, right, across, along, change, total
    with nogil:
        for i in range(points.shape[0]):
            down, right = normals[i, 0], normals[i, 1]
            for step in range(n_steps + 1):
                # 1. Read the colour half a step before the entry.
                across = step - <float>0.5 * n_steps
                for band in range(image.shape[2]):
                    previous[band], colour[band] = colour[band], 0
                for side in range(-1, 2):
                    along = side * spread
                    add_colour(
                        image,
                        points[i, 0] + across * down - along * right,
                        points[i, 1] + across * right + along * down,
                        colour,
                    )

                # 2. Compare it with the one before.
                if step:
                    total = 0
                    for band in range(image.shape[2]):
                        change = gains[band] * (colour[band] - previous[band])
                        total += change * change
                    slopes[i, step - 1] = sqrt(total)


def draw_lines(
    const float[:, ::1] points,
    const float[::1] strengths,
    const float[::1] radii,
    const int32_t[:, ::1] links,
    Py_ssize_t first_row,
    float[:, ::1] strip,
):
    """Raise a strip of a map to the ridge of each straight line between two points.

    Strength and radius vary linearly along a line, and the ridge falls to 0 at that
    radius from it.
    """
    cdef Py_ssize_t link, a, b, y, x, top, bottom, left, right
    cdef Py_ssize_t end_row = first_row + strip.shape[0], width = strip.shape[1]
    cdef float reach, row, column, down, across, per_length, strength, rise
    cdef float radius, widening, dy, dx, share, fall, value
    cdef float* out
    with nogil:
        for link in range(links.shape[0]):
            # 1. Find the part of the strip that the ridge may touch.
            a, b = links[link, 0], links[link, 1]
            row, column = points[a, 0], points[a, 1]
            down, across = points[b, 0] - row, points[b, 1] - column
            reach = max(radii[a], radii[b])
            top = <Py_ssize_t>ceil(
                clamp(row + min(down, 0) - reach, first_row, end_row)
            )
            bottom = <Py_ssize_t>floor(
                clamp(row + max(down, 0) + reach + 1, first_row, end_row)
            )
            left = <Py_ssize_t>ceil(clamp(column + min(across, 0) - reach, 0, width))
            right = <Py_ssize_t>floor(
                clamp(column + max(across, 0) + reach + 1, 0, width)
            )

            # 2. Give each pixel the ridge's height at its distance from the line.
            per_length = 1 / (down * down + across * across + <float>1e-6)
            strength, rise = strengths[a], strengths[b] - strengths[a]
            radius, widening = radii[a], radii[b] - radii[a]
            for y in range(max(top, first_row), min(bottom, end_row)):
                out = &strip[y - first_row, 0]
                dy = y - row
                for x in range(left, min(right, width)):
                    dx = <int32_t>x - column
                    share = clamp((dy * down + dx * across) * per_length, 0, 1)
                    fall = 1 - (
                        (dy - share * down) * (dy - share * down)
                        + (dx - share * across) * (dx - share * across)
                    ) / ((radius + share * widening) * (radius + share * widening))
                    fall = fall if fall > 0 else 0
                    value = (strength + share * rise) * fall * fall
                    out[x] = value if value > out[x] else out[x]
