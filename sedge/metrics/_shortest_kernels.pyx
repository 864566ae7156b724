"""The best one-to-one matching of boundary pixels, kept up as a threshold falls.

A pair of pixels gains a constant minus their distance, and the matching of largest
gain is sought. With a large constant, that is the shortest of the largest matchings.

This is the Hungarian method. Each pixel has a price: two pixels in reach cost at
least their gain, matched ones exactly that, and those without a mate cost nothing.
Such prices prove a matching the best. When one pixel appears or loses its mate, a
single shortest-path search restores the proof, and it stays near that pixel.
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport qsort

cdef enum:
    NONE = -1
    # Gains are below 2**29, so a sum of these and one price fits in 32 bits.
    UNREACHED = 0x3FFFFFFF
    ABSENT = 0x3FFFFFFF  # a price that keeps every search away
    # Work is counted in pixels read. A step of a search takes as long as about this
    # many more, for its cache misses and mispredicted branches.
    STEP_WORK = 16


cdef struct Point:
    int32_t row
    int32_t column
    int32_t cell


cdef struct Node:
    int32_t mate
    int32_t price
    # These two hold during a search: the length of the shortest path from the root,
    # and the node before this one on it.
    int32_t distance
    int32_t parent
    # The pixels in reach are links[first_link:end_link]; NONE until they are listed.
    int32_t first_link
    int32_t end_link


cdef struct Link:
    int32_t node
    int32_t gain


# The detected pixels, or the true ones, sorted by cell.
cdef struct Side:
    Node* nodes
    const Point* points
    const int32_t* cell_starts


cdef struct Search:
    Py_ssize_t cells_per_row
    const int32_t* gains  # by squared distance
    int64_t reach  # the largest squared distance
    Link* links
    Py_ssize_t n_links
    Py_ssize_t max_links
    Node** owners  # the nodes whose links are listed
    Py_ssize_t n_owners
    int32_t* reached  # the nodes that a search has reached, the settled ones first
    int64_t work_left


# Besides matching the root, a path does one of two things. The other field is NONE,
# and both are if the root stays without a mate.
cdef struct Outcome:
    int32_t taken  # a node of the other side that had no mate, and now has one
    int32_t dropped  # a node of the root's side that had a mate, and now has none


cdef inline bint _is_remote(
    const Search* search, const Side* other, int32_t cell
) noexcept nogil:
    """Tell whether the 3x3 cells around a cell are empty, as for most false alarms."""
    cdef:
        const int32_t* starts
        Py_ssize_t row, n_near = 0
    for row in range(-1, 2):
        starts = other.cell_starts + cell - 1 + row * search.cells_per_row
        n_near += starts[3] - starts[0]
    return n_near == 0


cdef inline void _list_links(
    Search* search, const Side* own, const Side* other, int32_t node
) noexcept nogil:
    """List the pixels in reach of a node, from the 3x3 cells around it."""
    cdef:
        Point point = own.points[node]
        const Point* others = other.points
        const int32_t* starts
        const int32_t* gains = search.gains
        Link* links = search.links
        Py_ssize_t i, row, n_links
        int64_t down, right, squared, reach = search.reach

    # The lists are a cache, which starts afresh when it is full.
    if search.n_links >= search.max_links:
        for i in range(search.n_owners):
            search.owners[i].first_link = NONE
        search.n_links = search.n_owners = 0
    n_links = search.n_links
    for row in range(-1, 2):
        # Three cells side by side are one run of pixels.
        starts = other.cell_starts + point.cell - 1 + row * search.cells_per_row
        search.work_left -= starts[3] - starts[0]
        for i in range(starts[0], starts[3]):
            down = others[i].row - point.row
            right = others[i].column - point.column
            squared = down * down + right * right
            # Each is written, and kept if in reach: a branch would be mispredicted.
            links[n_links] = Link(<int32_t>i, gains[min(squared, reach)])
            n_links += squared <= reach
    own.nodes[node].first_link = <int32_t>search.n_links
    own.nodes[node].end_link = <int32_t>n_links
    search.n_links = n_links
    search.owners[search.n_owners] = &own.nodes[node]
    search.n_owners += 1


cdef inline Outcome _seek_mate(
    Search* search, const Side* own, const Side* other, int32_t root
) noexcept nogil:
    """Restore the proof around a node without a mate, by Dijkstra's search.

    A path alternates between new and matched pairs. It ends at a node of the other
    side that has no mate, or by taking a mate away from a node of the root's side.
    Its length is the gain that it loses, so the empty path has length 0, and only
    negative ones are of interest.
    """
    cdef:
        Node* ours = own.nodes
        Node* theirs = other.nodes
        Node* target
        int32_t* reached = search.reached
        const Link* links = search.links
        Py_ssize_t i, nearest, n_reached = 0, n_settled = 0
        int32_t node = root  # the node of our side from which the search goes on
        int32_t offset = 0  # the length of the path to it, plus its price
        int32_t best = 0, last = NONE  # the best complete path's length and end
        int32_t distance, neighbour, lowest = 0
        Outcome outcome = Outcome(NONE, NONE)

    while True:
        # 1. Extend the path to each pixel in reach, if it can still beat the best.
        if ours[node].first_link == NONE:
            _list_links(search, own, other, node)
        search.work_left -= STEP_WORK + ours[node].end_link - ours[node].first_link
        for i in range(ours[node].first_link, ours[node].end_link):
            neighbour = links[i].node
            target = &theirs[neighbour]
            distance = offset + target.price - links[i].gain
            if distance < min(best, target.distance):
                if target.distance == UNREACHED:
                    reached[n_reached] = neighbour
                    n_reached += 1
                target.distance = distance
                target.parent = node
                if target.mate == NONE:
                    best, last = distance, neighbour

        # 2. Pick the nearest node that is not settled. The frontier is a few pixels of
        # a contour, too short to pay for a heap. No node is nearer than the last one
        # settled, so a tie needs no scan.
        if (
            n_settled < n_reached
            and theirs[reached[n_settled]].distance == lowest < best
        ):
            nearest = n_settled
        else:
            lowest, nearest = best, NONE
            search.work_left -= n_reached - n_settled
            for i in range(n_settled, n_reached):
                distance = theirs[reached[i]].distance
                nearest = i if distance < lowest else nearest
                lowest = min(distance, lowest)
        if nearest == NONE:
            break

        # 3. Settle it, and go on to its mate. Dropping that mate ends a path too.
        neighbour = reached[nearest]
        reached[nearest] = reached[n_settled]
        reached[n_settled] = neighbour
        n_settled += 1
        node = theirs[neighbour].mate
        offset = lowest + ours[node].price
        if offset < best:
            best, last = offset, neighbour

    # 4. Shift the prices of the settled pairs, so that each new pair costs its gain.
    for i in range(n_settled):
        target = &theirs[reached[i]]
        target.price += best - target.distance
        ours[target.mate].price -= best - target.distance
    for i in range(n_reached):
        theirs[reached[i]].distance = UNREACHED
    ours[root].price = -best

    # 5. Walk the best path back to the root, matching each node with its parent.
    if last != NONE and theirs[last].mate == NONE:
        outcome.taken = last
    elif last != NONE:
        outcome.dropped = theirs[last].mate
        ours[outcome.dropped].mate = NONE
    while last != NONE:
        node = theirs[last].parent
        theirs[last].mate = node
        ours[node].mate, last = last, ours[node].mate
    return outcome


cdef int _compare(const void* first, const void* second) noexcept nogil:
    return (<const int32_t*>first)[0] - (<const int32_t*>second)[0]


cdef class ShortestMatching:
    """The pairs of largest gain among detected pixels and one annotator's.

    Parameters
    ----------
    levels : Levels
        The detected pixels, of which there is at least one, and their changes.
    truth : Pixels
        The true pixels, of which there is at least one, on the same grid.
    gains : int32 ndarray
        The gain of a pair by its squared distance, as far as pairs may reach.
    is_ignored : uint8 ndarray
        For each detected pixel, whether this annotator ignores it.
    link_cache : int64 ndarray
        Memory for lists of the pairs in reach, longer than both sides together.
    max_work : int
        How many pixels the searches may read before `advance` gives up.

    Attributes
    ----------
    true_mates, detected_mates : int32 ndarray
        Each pixel's mate at the current level, or -1.
    matched : uint64 ndarray
        Bit planes of the detected pixels that have a mate, up to the current level.
    """

    cdef readonly object true_mates, detected_mates, matched
    cdef:
        list arrays  # own the memory that the structs point to
        Side detected, truth
        Search search
        int32_t* roots
        int32_t* orphans
        const int32_t[::1] changes
        const int64_t[::1] change_starts
        uint8_t* is_eligible  # for each detected pixel, whether it may get a mate
        uint64_t[:, ::1] planes
        Py_ssize_t level, n_pairs

    def __init__(
        self,
        levels,
        truth,
        const int32_t[::1] gains,
        const uint8_t[::1] is_ignored,
        int64_t[::1] link_cache,
        int64_t max_work,
    ):
        cdef Py_ssize_t i, n_detected = len(levels.pixels.points)
        n_nodes = n_detected + len(truth.points)
        self.arrays = [gains, link_cache]
        self.changes, self.change_starts = levels.changes, levels.change_starts
        self.planes = self.matched = levels.empty_planes()
        self.detected_mates = self._set_up(&self.detected, levels.pixels, ABSENT)
        self.true_mates = self._set_up(&self.truth, truth, 0)
        self.roots = <int32_t*>self._empty(n_detected, sizeof(int32_t))
        self.orphans = <int32_t*>self._empty(len(truth.points), sizeof(int32_t))
        self.search = Search(
            cells_per_row=truth.cells_per_row,
            gains=&gains[0],
            reach=gains.shape[0] - 1,
            links=<Link*>&link_cache[0],
            n_links=0,
            # One more list may be begun when the cache is nearly full.
            max_links=link_cache.shape[0] - n_nodes,
            owners=<Node**>self._empty(n_nodes, sizeof(Node*)),
            n_owners=0,
            reached=<int32_t*>self._empty(n_nodes, sizeof(int32_t)),
            work_left=max_work,
        )
        self.is_eligible = <uint8_t*>self._empty(n_detected, sizeof(uint8_t))
        for i in range(n_detected):
            self.is_eligible[i] = (not is_ignored[i]) & (
                not _is_remote(&self.search, &self.truth, self.detected.points[i].cell)
            )

    cdef void* _empty(self, Py_ssize_t n_items, Py_ssize_t item_size) except NULL:
        cdef uint8_t[::1] array = np.empty(n_items * item_size, np.uint8)
        self.arrays.append(array)
        return &array[0]

    cdef object _set_up(self, Side* side, pixels, int32_t price):
        """Give a side its nodes, all at one price, and return a view of their mates."""
        table = np.empty((len(pixels.points), sizeof(Node) // 4), np.int32)
        cdef:
            int32_t[:, ::1] nodes = table
            const int32_t[:, ::1] points = pixels.points
            const int32_t[::1] cell_starts = pixels.cell_starts
            Py_ssize_t i
        self.arrays.append(pixels)
        side[0] = Side(<Node*>&nodes[0, 0], <Point*>&points[0, 0], &cell_starts[0])
        for i in range(nodes.shape[0]):
            side.nodes[i] = Node(NONE, price, UNREACHED, NONE, NONE, NONE)
        return table[:, 0]

    def advance(self, int64_t[::1] n_pairs):
        """Go on by as many levels as `n_pairs` is long, and write their sizes there.

        Returns False if the work ran out. The matching is then of no further use.
        """
        cdef Py_ssize_t i
        with nogil:
            for i in range(n_pairs.shape[0]):
                self._next_level()
                n_pairs[i] = self.n_pairs
                if self.search.work_left < 0:
                    break
        return self.search.work_left >= 0

    cdef inline void _record(self, int32_t node, int change) noexcept nogil:
        """Note that a detected pixel gains (1) or loses (-1) a mate from here on."""
        cdef Py_ssize_t word
        self.n_pairs += change
        self.planes[self.level >> 6, node] ^= ~<uint64_t>0 << (self.level & 63)
        for word in range((self.level >> 6) + 1, self.planes.shape[0]):
            self.planes[word, node] = ~self.planes[word, node]

    cdef void _next_level(self) noexcept nogil:
        cdef:
            const int64_t* starts = &self.change_starts[2 * self.level]
            Py_ssize_t i, n_roots = 0, n_orphans = 0
            int32_t node, mate
            Outcome outcome

        # 1. Remove the pixels that vanish. Their mates keep their price for now:
        # mostly a line has only shifted, and its new pixels take them in one step.
        for i in range(starts[1], starts[2]):
            node = self.changes[i]
            mate = self.detected.nodes[node].mate
            self.detected.nodes[node].price = ABSENT
            if mate != NONE:
                self.detected.nodes[node].mate = self.truth.nodes[mate].mate = NONE
                self._record(node, -1)
                self.orphans[n_orphans] = mate
                n_orphans += 1

        # 2. Search from the pixels that appear.
        for i in range(starts[0], starts[1]):
            self.roots[n_roots] = self.changes[i]
            n_roots += self.is_eligible[self.changes[i]]
        for i in range(n_roots):
            if self.search.work_left < 0:
                return
            node = self.roots[i]
            outcome = _seek_mate(&self.search, &self.detected, &self.truth, node)
            if self.detected.nodes[node].mate != NONE:
                self._record(node, 1)
            if outcome.dropped != NONE:
                self._record(outcome.dropped, -1)

        # 3. Search from the true pixels that still have a price and no mate. In the
        # order of the grid, one search finds in the cache what the last has read.
        qsort(self.orphans, n_orphans, sizeof(int32_t), _compare)
        for i in range(n_orphans):
            if self.search.work_left < 0:
                return
            node = self.orphans[i]
            if self.truth.nodes[node].mate == NONE and self.truth.nodes[node].price > 0:
                outcome = _seek_mate(&self.search, &self.truth, &self.detected, node)
                if outcome.taken != NONE:
                    self._record(outcome.taken, 1)
        self.level += 1
