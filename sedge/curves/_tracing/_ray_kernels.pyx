"""Read a cover between its pixels, and find its rim along rays.

A point is a pair of doubles (column, row), anywhere or NaN. Beyond its frame the cover
is 0.
"""

from libc.math cimport INFINITY
from libc.stdint cimport uint8_t

# The rim lies where the cover is half of 255.
cdef double RIM = 127.5
# A step of a ray. The thinnest line or gap, a diagonal of single pixels, is 0.7 wide.
cdef double STEP = 0.5
# The last step is halved so many times. What is left lies mostly in one triangle.
cdef int N_HALVINGS = 2

cdef struct Cover:
    const uint8_t* pixels
    Py_ssize_t height
    Py_ssize_t width


cdef inline int pixel(const Cover* cover, Py_ssize_t y, Py_ssize_t x) noexcept nogil:
    if 0 <= y < cover.height and 0 <= x < cover.width:
        return cover.pixels[y * cover.width + x]
    return 0


cdef inline double interpolate(const Cover* cover, double x, double y) noexcept nogil:
    """Interpolate in one of the two triangles between four pixels.

    They are parted along the diagonal whose ends are more alike, or else higher. A
    staircase of pixels then has a straight rim, where a bilinear one would be wavy.
    """
    if not (-1 < x < cover.width and -1 < y < cover.height):
        return 0
    # A cast rounds towards 0, and is much quicker than `floor`.
    cdef Py_ssize_t left = <Py_ssize_t>(x + 1) - 1, top = <Py_ssize_t>(y + 1) - 1
    cdef int a = pixel(cover, top, left), b = pixel(cover, top, left + 1)
    cdef int c = pixel(cover, top + 1, left), d = pixel(cover, top + 1, left + 1)
    if a == b == c == d:
        return a
    cdef int falling = abs(a - d), rising = abs(b - c)
    x, y = x - left, y - top
    if rising < falling or (rising == falling and b + c > a + d):
        a, b, c, d, x = b, a, d, c, 1 - x
    if x > y:
        return a + x * (b - a) + y * (d - b)
    return a + y * (c - a) + x * (d - c)


def read_points(
    const uint8_t[:, ::1] pixels, const double[:, ::1] points, double[::1] out
):
    """Write the cover at each point."""
    cdef Cover cover = Cover(&pixels[0, 0], pixels.shape[0], pixels.shape[1])
    cdef Py_ssize_t index
    with nogil:
        for index in range(points.shape[0]):
            out[index] = interpolate(&cover, points[index, 0], points[index, 1])


cdef inline double depth_at(
    const Cover* cover, const double* ray, double distance
) noexcept nogil:
    """Return how far the cover exceeds that of the rim, at a place on a ray."""
    cdef double x = ray[0] + distance * ray[2], y = ray[1] + distance * ray[3]
    return interpolate(cover, x, y) - RIM


cdef double find_rim(const Cover* cover, const double* ray, double far) noexcept nogil:
    """Return where a ray has left the cover, in the step that ends at `far`."""
    cdef double near = far - STEP, middle, inside, outside
    cdef int _
    for _ in range(N_HALVINGS):
        middle = (near + far) / 2
        if depth_at(cover, ray, middle) < 0:
            far = middle
        else:
            near = middle
    inside, outside = depth_at(cover, ray, near), depth_at(cover, ray, far)
    return near + (far - near) * inside / (inside - outside)


def measure_rays(
    const uint8_t[:, ::1] pixels,
    const double[:, :, ::1] rays,
    const double[::1] slack,
    double[:, ::1] lengths,
):
    """Measure (bundle, ray, 4) rays, each an origin and a direction of length 1."""
    cdef Cover cover = Cover(&pixels[0, 0], pixels.shape[0], pixels.shape[1])
    cdef Py_ssize_t n_rays = rays.shape[1], bundle, index, n_inside
    # No ray is longer, so even one that does not move comes to an end.
    cdef double longest = cover.height + cover.width + 2, distance, limit, length
    cdef const double* ray
    with nogil:
        for bundle in range(rays.shape[0]):
            # 1. Move all rays in step, until the first that is out sets them a limit.
            for index in range(n_rays):
                lengths[bundle, index] = INFINITY
            distance, limit, n_inside = 0, longest, n_rays
            while n_inside and distance < limit + STEP:
                for index in range(n_rays):
                    ray = &rays[bundle, index, 0]
                    if lengths[bundle, index] < INFINITY:
                        continue
                    if depth_at(&cover, ray, distance) < 0:
                        length = find_rim(&cover, ray, distance) if distance else 0
                        lengths[bundle, index] = length
                        limit = min(limit, length + slack[bundle])
                        n_inside -= 1
                distance += STEP

            # 2. Cut them off there.
            for index in range(n_rays):
                lengths[bundle, index] = min(lengths[bundle, index], limit)
