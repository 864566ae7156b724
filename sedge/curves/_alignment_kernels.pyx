"""Count the samples that agree with a segment, and how unlikely that count is."""

from libc.math cimport M_LN10, fabs, lgamma, log
from libc.stdint cimport int64_t, uint8_t

# Of 22.5 degrees, within which a direction is aligned.
cdef double TANGENT = 0.41421356237309503

cdef struct Segment:
    double row, column  # the first sample
    double down, right  # the step to the next
    int64_t n_samples


cdef inline Segment sample_segment(const double* ends, Py_ssize_t side) noexcept nogil:
    """Place samples `side` rows or columns apart, evenly about the middle."""
    cdef double down = ends[2] - ends[0], right = ends[3] - ends[1]
    cdef double span = max(fabs(down), fabs(right), 1e-9)
    cdef Segment segment
    segment.n_samples = <int64_t>(span / side) + 1
    segment.down, segment.right = down * side / span, right * side / span
    segment.row = ends[0] + (down - (segment.n_samples - 1) * segment.down) / 2
    segment.column = ends[1] + (right - (segment.n_samples - 1) * segment.right) / 2
    return segment


cdef inline int alignment(
    const uint8_t* corner, Py_ssize_t width, Py_ssize_t side, const Segment* segment
) noexcept nogil:
    """Return 1 or -1 if the gradient of four blocks lies along a normal, else 0."""
    cdef const uint8_t* upper
    cdef const uint8_t* lower
    cdef Py_ssize_t y, x
    cdef int64_t falling = 0, rising = 0
    cdef double down, right, across, along
    # The differences along the two diagonals of the square.
    for y in range(side):
        upper, lower = corner + y * width, corner + (y + side) * width
        for x in range(side):
            falling += lower[x + side] - upper[x]
            rising += upper[x + side] - lower[x]
    down, right = falling - rising, falling + rising
    across = down * segment.right - right * segment.down
    along = fabs(down * segment.down + right * segment.right)
    return (along < TANGENT * across) - (along < -TANGENT * across)


def count_aligned(
    const uint8_t[:, :, ::1] planes,
    const double[:, :, ::1] ends,
    Py_ssize_t side,
    int64_t[::1] n_samples,
    int64_t[::1] n_aligned,
):
    """Count each segment's samples, and the most that agree in one way.

    A sample is the gradient of 2 x 2 blocks of `side` pixels. Each plane and each of
    the two normals has its own count. A sample that leaves the image agrees with none.
    """
    cdef Py_ssize_t height = planes.shape[1], width = planes.shape[2]
    cdef Py_ssize_t index, plane, sample, top, left
    cdef int64_t[3] counts
    cdef Segment segment
    with nogil:
        for index in range(ends.shape[0]):
            # 1. Go from the samples' centres to the corners of their squares.
            segment = sample_segment(&ends[index, 0, 0], side)
            segment.row += 1 - side
            segment.column += 1 - side
            n_samples[index], n_aligned[index] = segment.n_samples, 0
            # 2. Count in each plane.
            for plane in range(planes.shape[0]):
                counts[0] = counts[1] = counts[2] = 0
                for sample in range(segment.n_samples):
                    top = round_down(segment.row + sample * segment.down)
                    left = round_down(segment.column + sample * segment.right)
                    if 0 <= top <= height - 2 * side and 0 <= left <= width - 2 * side:
                        counts[
                            1 + alignment(
                                &planes[plane, top, left], width, side, &segment
                            )
                        ] += 1
                n_aligned[index] = max(n_aligned[index], counts[0], counts[2])


def count_covered(
    const uint8_t[:, ::1] is_edge,
    const double[:, :, ::1] ends,
    int64_t[::1] n_samples,
    int64_t[::1] n_covered,
):
    """Count the rows or columns of each segment, and those with an edge pixel at it."""
    cdef Py_ssize_t height = is_edge.shape[0], width = is_edge.shape[1]
    cdef Py_ssize_t index, sample, top, left, y, x
    cdef bint is_steep, is_covered
    cdef Segment segment
    with nogil:
        for index in range(ends.shape[0]):
            # 1. Round along the segment. Across it, take the pixel on each side.
            segment = sample_segment(&ends[index, 0, 0], 1)
            is_steep = fabs(segment.down) > fabs(segment.right)
            segment.row += 0.5 * is_steep
            segment.column += 0.5 * (not is_steep)
            n_samples[index], n_covered[index] = segment.n_samples, 0
            # 2. Count.
            for sample in range(segment.n_samples):
                top = round_down(segment.row + sample * segment.down)
                left = round_down(segment.column + sample * segment.right)
                is_covered = False
                for y in range(max(top, 0), min(top + 2 - is_steep, height)):
                    for x in range(max(left, 0), min(left + 1 + is_steep, width)):
                        is_covered |= is_edge[y, x]
                n_covered[index] += is_covered


cdef inline Py_ssize_t round_down(double value) noexcept nogil:
    """Do as `floor`, which is a call where the instruction set has no rounding."""
    cdef Py_ssize_t whole = <Py_ssize_t>value
    return whole - (whole > value)


cdef inline double log_tail(int64_t n, int64_t k, double chance) noexcept nogil:
    """Return the logarithm of the binomial probability of at least k in n."""
    cdef double term = 1, total = 1
    cdef int64_t more = k
    if k <= chance * n:  # It is a half or more, so 1 is a close, safe bound.
        return 0
    # The terms are summed relative to the first, which may be too small for a double.
    while more < n and term > 1e-12:
        term *= (n - more) * chance / ((more + 1) * (1 - chance))
        total += term
        more += 1
    return (
        lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
        + k * log(chance) + (n - k) * log(1 - chance) + log(total)
    )


def raise_rarity(
    const int64_t[::1] n_samples,
    const int64_t[::1] n_agreeing,
    double chance,
    double[::1] rarity,
):
    """Raise each `rarity` to minus the decimal logarithm of its binomial tail."""
    cdef Py_ssize_t i
    cdef double log_chance
    with nogil:
        for i in range(rarity.shape[0]):
            log_chance = log_tail(n_samples[i], n_agreeing[i], chance)
            rarity[i] = max(rarity[i], -log_chance / M_LN10)
