"""Optimal one-to-one matching of boundary pixels, kept up as a threshold falls.

A pair of pixels gains a constant minus their distance, and the matching of
largest gain is sought. Each pixel has a price: two pixels in reach cost at least
their gain, matched ones exactly that, and unmatched ones are free. Such prices
prove a matching optimal. When one pixel appears or loses its mate, a single
shortest-path search restores the proof, and it stays near that pixel.

Sets of pixels at many thresholds are bit planes: bit k of word w of a pixel
says that it belongs to the set at level 64 w + k.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

cdef enum:
    NONE = -1
    LONG_JOB = 20_000  # true pixels, from which Ctrl-C is worth taking the GIL for
    UNREACHED = 0x3FFFFFFF
    ABSENT = 0x3FFFFFFF  # a price that keeps every search away


cdef struct Node:
    int32_t price
    int32_t mate
    int32_t distance
    int32_t parent
    int32_t first_link  # NONE until its links are listed
    int32_t end_link


cdef struct Link:
    int32_t node
    int32_t gain


cdef struct Side:
    Node* nodes
    const int32_t* points
    const int32_t* cell_starts


cdef struct Workspace:
    Py_ssize_t cells_per_row
    const int32_t* gains  # by squared distance
    int64_t reach  # the largest squared distance
    Link* links
    Py_ssize_t n_links
    Py_ssize_t max_links
    int32_t* owners  # of the links; nodes of the detected side as ~node
    Py_ssize_t n_owners
    Node* detected
    Node* truth
    int32_t* reached


cdef uint64_t DE_BRUIJN = 0x03F79D71B4CB0A89
cdef uint8_t[64] BIT_POSITIONS
for _position in range(64):
    BIT_POSITIONS[(DE_BRUIJN << <int>_position) >> 58] = _position


cdef inline Py_ssize_t _lowest_bit(uint64_t word) noexcept nogil:
    return BIT_POSITIONS[((word & (~word + 1)) * DE_BRUIJN) >> 58]


def tally_changes(
    const uint64_t[:, ::1] planes, int64_t[::1] tallies, int32_t[::1] changes=None
):
    """Count the pixels that appear at level k in `tallies[2 k]`, vanish in the next.

    Each pixel is also written to `changes`, if given, at the running tally.
    """
    cdef:
        Py_ssize_t pixel, word, bit, kind
        uint64_t present, flips, carry
        bint is_listing = changes is not None

    with nogil:
        for pixel in range(planes.shape[1]):
            carry = 0
            for word in range(planes.shape[0]):
                present = planes[word, pixel]
                flips = present ^ (present << 1 | carry)
                carry = present >> 63
                while flips:
                    bit = _lowest_bit(flips)
                    flips &= flips - 1
                    kind = 2 * (64 * word + bit) + (~present >> bit & 1)
                    if is_listing:
                        changes[tallies[kind]] = <int32_t>pixel
                    tallies[kind] += 1


def sort_into_cells(
    const int32_t[::1] cells, int32_t[::1] next_free, int32_t[::1] order
):
    """Finish a counting sort, given the first position of each cell."""
    cdef Py_ssize_t pixel
    with nogil:
        for pixel in range(cells.shape[0]):
            order[next_free[cells[pixel]]] = <int32_t>pixel
            next_free[cells[pixel]] += 1


cdef inline void _list_links(
    Workspace* work, const Side* own, const Side* other, int32_t node
) noexcept nogil:
    """List the pixels in reach of a node, from the 3x3 cells around it."""
    cdef:
        const int32_t* point = own.points + 3 * <Py_ssize_t>node
        const int32_t* starts
        Py_ssize_t i, row, n_links
        int64_t down, right, squared
        int32_t owner

    # The lists are a cache: dense maps with a wide reach have too many to keep.
    if work.n_links >= work.max_links:
        for i in range(work.n_owners):
            owner = work.owners[i]
            if owner < 0:
                work.detected[~owner].first_link = NONE
            else:
                work.truth[owner].first_link = NONE
        work.n_links = work.n_owners = 0
    n_links = work.n_links
    for row in range(-1, 2):
        starts = other.cell_starts + point[2] - 1 + row * work.cells_per_row
        for i in range(starts[0], starts[3]):
            down = other.points[3 * i] - point[0]
            right = other.points[3 * i + 1] - point[1]
            squared = down * down + right * right
            work.links[n_links].node = <int32_t>i
            work.links[n_links].gain = work.gains[min(squared, work.reach)]
            n_links += squared <= work.reach
    own.nodes[node].first_link = <int32_t>work.n_links
    own.nodes[node].end_link = <int32_t>n_links
    work.n_links = n_links
    work.owners[work.n_owners] = ~node if own.nodes == work.detected else node
    work.n_owners += 1


cdef void _seek_mate(
    Workspace* work, const Side* own, const Side* other, int32_t root
) noexcept nogil:
    """Restore optimality around an unmatched node, by Dijkstra's search.

    A path alternates between new and matched pairs. It ends at an unmatched node
    of the other side, or by leaving a node of the root's side without a mate.
    """
    cdef:
        Node* ours = own.nodes
        Node* theirs = other.nodes
        Node* target
        int32_t* reached = work.reached
        Py_ssize_t i, nearest, n_reached = 0, n_settled = 0
        int32_t node = root, offset = 0, best = 0, last = NONE
        int32_t distance, neighbour, lowest = 0

    while True:
        if ours[node].first_link == NONE:
            _list_links(work, own, other, node)
        for i in range(ours[node].first_link, ours[node].end_link):
            neighbour = work.links[i].node
            target = &theirs[neighbour]
            distance = offset + target.price - work.links[i].gain
            if distance < min(best, target.distance):
                if target.distance == UNREACHED:
                    reached[n_reached] = neighbour
                    n_reached += 1
                target.distance = distance
                target.parent = node
                if target.mate == NONE:
                    best, last = distance, neighbour
        # The frontier is a few pixels of a contour, too short to pay for a heap.
        # No node is nearer than the last one settled, so a tie needs no scan.
        if (
            n_settled < n_reached
            and theirs[reached[n_settled]].distance == lowest < best
        ):
            nearest = n_settled
        else:
            lowest, nearest = best, NONE
            for i in range(n_settled, n_reached):
                distance = theirs[reached[i]].distance
                nearest = i if distance < lowest else nearest
                lowest = min(distance, lowest)
        if nearest == NONE:
            break
        neighbour = reached[nearest]
        reached[nearest] = reached[n_settled]
        reached[n_settled] = neighbour
        n_settled += 1
        node = theirs[neighbour].mate
        offset = lowest + ours[node].price
        if offset < best:
            best, last = offset, neighbour

    for i in range(n_settled):
        target = &theirs[reached[i]]
        target.price += best - target.distance
        ours[target.mate].price -= best - target.distance
    for i in range(n_reached):
        theirs[reached[i]].distance = UNREACHED
    ours[root].price = -best
    if last != NONE and theirs[last].mate != NONE:
        ours[theirs[last].mate].mate = NONE
    while last != NONE:
        node = theirs[last].parent
        theirs[last].mate = node
        ours[node].mate, last = last, ours[node].mate


cdef void _reset(Node* nodes, Py_ssize_t n_nodes, int32_t price) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n_nodes):
        nodes[i] = Node(price, NONE, UNREACHED, NONE, NONE, NONE)


def match_levels(
    const int32_t[:, ::1] detected_points,
    const int32_t[::1] detected_cell_starts,
    const int32_t[:, ::1] truth_points,
    const int32_t[::1] truth_cell_starts,
    Py_ssize_t cells_per_row,
    const int32_t[::1] gains,
    const uint8_t[::1] is_eligible,
    const int32_t[::1] changes,
    const int64_t[::1] change_starts,
    int32_t[:, ::1] detected_nodes,
    int32_t[:, ::1] truth_nodes,
    int32_t[:, ::1] links,
    int32_t[:, ::1] scratch,
    uint64_t[:, ::1] matched,
    int64_t[::1] n_matched,
):
    """Match detected pixels with one annotator's at each level.

    Points are rows of (row, column, cell), sorted by cell, and neither side is
    empty. Nodes have six columns and `scratch` two rows, as long as both sides
    together; `links` has two columns and more rows than that. Matched pixels are
    added to the planes `matched` and counted in `n_matched`. Column 1 of the nodes
    is left holding the mates at the last level.
    """
    cdef:
        Side detected = Side(
            <Node*>&detected_nodes[0, 0],
            &detected_points[0, 0],
            &detected_cell_starts[0],
        )
        Side truth = Side(
            <Node*>&truth_nodes[0, 0], &truth_points[0, 0], &truth_cell_starts[0]
        )
        Workspace work
        Py_ssize_t level, i, count
        Node* vanished
        int32_t mate

    work.cells_per_row = cells_per_row
    work.gains, work.reach = &gains[0], gains.shape[0] - 1
    work.links = <Link*>&links[0, 0]
    work.max_links = links.shape[0] - scratch.shape[1]
    work.owners, work.reached = &scratch[0, 0], &scratch[1, 0]
    work.n_links = work.n_owners = 0
    work.detected, work.truth = detected.nodes, truth.nodes

    with nogil:
        _reset(detected.nodes, detected_points.shape[0], ABSENT)
        _reset(truth.nodes, truth_points.shape[0], 0)
        for level in range(n_matched.shape[0]):
            # True pixels that lose their mate keep their price for now: mostly a
            # line has only shifted, and its new pixels take them in one step.
            for i in range(change_starts[2 * level + 1], change_starts[2 * level + 2]):
                vanished = &detected.nodes[changes[i]]
                vanished.price = ABSENT
                if vanished.mate != NONE:
                    truth.nodes[vanished.mate].mate = NONE
                    vanished.mate = NONE
            for i in range(change_starts[2 * level], change_starts[2 * level + 1]):
                if is_eligible[changes[i]]:
                    _seek_mate(&work, &detected, &truth, changes[i])
                if truth_points.shape[0] > LONG_JOB and i % 4096 == 0:
                    with gil:
                        PyErr_CheckSignals()
            for i in range(truth_points.shape[0]):
                if truth.nodes[i].price > 0 and truth.nodes[i].mate == NONE:
                    _seek_mate(&work, &truth, &detected, <int32_t>i)
            count = 0
            for i in range(truth_points.shape[0]):
                mate = truth.nodes[i].mate
                if mate != NONE:
                    matched[level >> 6, mate] |= <uint64_t>1 << (level & 63)
                    count += 1
            n_matched[level] = count
