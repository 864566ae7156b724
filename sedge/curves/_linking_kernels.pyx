"""Walk along the pixels of a thin mask, which is flat and has a frame of zeros.

Directions count clockwise from the right, and each pixel's links are one bit per
direction. Diagonal neighbours are linked only if no pixel sits in the corner
between them, so a staircase has no junctions and no pixel has over four links. The
opposite of direction d is d ^ 4.
"""

from libc.math cimport sqrt
from libc.stdint cimport int64_t, uint8_t

cdef enum:
    # How many pixels of a branch give its direction.
    REACH = 6
    NONE = -1

cdef int[8] DOWN = [0, 1, 1, 1, 0, -1, -1, -1]
cdef int[8] RIGHT = [1, 1, 0, -1, -1, -1, 0, 1]
# The direction of a set of links that holds just one, and otherwise NONE.
cdef int[256] ONLY_LINK = [
    bits.bit_length() - 1 if bits.bit_count() == 1 else NONE
    for bits in map(int, list(range(256)))
]

# Branches are joined if the cosine of the angle between them is below this.
cdef double SHARPEST_TURN = 0.3

cdef struct Graph:
    const uint8_t* links
    const float* strength
    Py_ssize_t step[8]
    bint through_junctions

cdef struct Branch:
    double down, right, size, strength


cdef inline Branch measure_branch(
    const Graph* graph, Py_ssize_t pixel, int direction
) noexcept nogil:
    """Follow a branch to its next junction or end, for at most REACH pixels."""
    cdef Branch branch = Branch(0, 0, 0, 0)
    cdef int count = 0
    while direction != NONE and count < REACH:
        branch.down += DOWN[direction]
        branch.right += RIGHT[direction]
        pixel += graph.step[direction]
        branch.strength += graph.strength[pixel]
        count += 1
        direction = ONLY_LINK[graph.links[pixel] ^ (1 << (direction ^ 4))]
    branch.size = sqrt(branch.down * branch.down + branch.right * branch.right)
    branch.strength /= count
    # A spur loses to a branch that goes on, or that meets another junction.
    if graph.links[pixel] & (graph.links[pixel] - 1) == 0:
        branch.strength *= count / <double>REACH
    return branch


cdef inline double affinity(const Branch* one, const Branch* other) noexcept nogil:
    """Rate how well two branches continue each other: straight, and both strong."""
    cdef double dot = one.down * other.down + one.right * other.right
    cdef double weaker = min(one.strength, other.strength)
    return (SHARPEST_TURN - dot / max(one.size * other.size, 1.0)) * weaker * weaker


cdef int partner(const Graph* graph, Py_ssize_t pixel, int link) noexcept nogil:
    """Return the link by which a curve that enters by ``link`` leaves, if any."""
    cdef int free = graph.links[pixel], first, second, one, other
    cdef double score, best
    cdef Branch[8] branches

    # 1. At an end, or on a plain line, there is no choice.
    if free == 1 << link:
        return NONE
    if ONLY_LINK[free ^ (1 << link)] != NONE or not graph.through_junctions:
        return ONLY_LINK[free ^ (1 << link)]

    # 2. At a junction, pair off the branches, best first, until `link` has its turn.
    for one in range(8):
        if free >> one & 1:
            branches[one] = measure_branch(graph, pixel, one)
    while True:
        first, second, best = NONE, NONE, 0
        for one in range(8):
            for other in range(one if free >> one & 1 else 0):
                if free >> other & 1:
                    score = affinity(&branches[one], &branches[other])
                    if score > best:
                        first, second, best = one, other, score
        if first == NONE:
            return NONE
        if link == first or link == second:
            return first + second - link
        free ^= (1 << first) | (1 << second)


def find_links(
    const uint8_t[::1] mask,
    Py_ssize_t width,
    const int64_t[::1] pixels,
    uint8_t[::1] links,
):
    """Set the links of the mask's ``pixels``, and return the number of link ends."""
    cdef Py_ssize_t index, pixel, count = 0
    cdef int direction, around, sides, bits
    with nogil:
        for index in range(pixels.shape[0]):
            pixel, around = pixels[index], 0
            for direction in range(8):
                bits = mask[pixel + DOWN[direction] * width + RIGHT[direction]] != 0
                around |= bits << direction
            # Drop each diagonal neighbour that lies next to one at a side.
            sides = around & 0b01010101
            bits = around & ~(sides << 1 | sides >> 1 | sides << 7)
            links[pixel] = bits
            for direction in range(8):
                count += bits >> direction & 1
    return count


def bridge_gaps(
    const uint8_t[::1] links,
    const float[::1] strength,
    Py_ssize_t width,
    const int64_t[::1] pixels,
    uint8_t[::1] mask,
):
    """Add the strongest pixel ahead of each loose end, if it meets another curve."""
    cdef Py_ssize_t index, end, ahead, best, height = mask.shape[0] // width
    cdef int back, turn, direction, heading
    cdef Py_ssize_t[8] step
    with nogil:
        for direction in range(8):
            step[direction] = DOWN[direction] * width + RIGHT[direction]
        for index in range(pixels.shape[0]):
            # 1. Take the loose ends of curves with three pixels or more.
            end = pixels[index]
            back = ONLY_LINK[links[end]]
            if back == NONE or ONLY_LINK[links[end + step[back]]] != NONE:
                continue
            if not (1 < end // width < height - 2 and 1 < end % width < width - 2):
                continue
            # 2. Choose the strongest of the three pixels ahead.
            heading = back ^ 4
            best = end + step[heading]
            for turn in range(-1, 2, 2):
                direction = ((back ^ 4) + turn) & 7
                ahead = end + step[direction]
                if strength[ahead] > strength[best]:
                    best, heading = ahead, direction
            # 3. Add it if one of the three pixels ahead of it is on a curve.
            for turn in range(-1, 2):
                if links[best + step[(heading + turn) & 7]]:
                    mask[best] = 1


def walk(
    const uint8_t[::1] links,
    const float[::1] strength,
    Py_ssize_t width,
    const int64_t[::1] pixels,
    bint through_junctions,
    uint8_t[::1] unused,
    int64_t[::1] path,
    int64_t[::1] offsets,
):
    """List curves that use each link once, and return their number.

    ``unused`` starts as a copy of ``links``.
    """
    cdef Py_ssize_t index, start, pixel, n_points = 0, n_curves = 0
    cdef int loops, link, direction
    cdef Graph graph
    graph.links, graph.strength = &links[0], &strength[0]
    graph.through_junctions = through_junctions
    with nogil:
        for link in range(8):
            graph.step[link] = DOWN[link] * width + RIGHT[link]
        offsets[0] = 0
        # Curves with ends go first; whatever they leave is a loop.
        for loops in range(2):
            for index in range(pixels.shape[0]):
                start = pixels[index]
                if links[start] == 0 and not loops:  # a lone pixel
                    path[n_points] = start
                    n_points, n_curves = n_points + 1, n_curves + 1
                    offsets[n_curves] = n_points
                for link in range(8 if unused[start] else 0):
                    if not unused[start] >> link & 1:
                        continue
                    if not loops and partner(&graph, start, link) != NONE:
                        continue
                    pixel, direction = start, link
                    path[n_points] = pixel
                    n_points += 1
                    while direction != NONE and unused[pixel] >> direction & 1:
                        unused[pixel] ^= 1 << direction
                        pixel += graph.step[direction]
                        unused[pixel] ^= 1 << (direction ^ 4)
                        path[n_points] = pixel
                        n_points += 1
                        direction = partner(&graph, pixel, direction ^ 4)
                    n_curves += 1
                    offsets[n_curves] = n_points
    return n_curves
