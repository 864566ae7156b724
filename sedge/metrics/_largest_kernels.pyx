"""The largest one-to-one matching of boundary pixels, kept up as a threshold falls.

A matching grows along a path that starts at a pixel without a mate (the root),
alternates between new and matched pairs, and ends at a free pixel of the other side.
Three things keep the searches for such paths short, at any tolerance.

- **Closed pixels.** Of each matched pair one pixel is open and one closed, and no
  free or open pixel is in reach of another. That proves the matching the largest
  (the closed pixels are König's cover), and no path needs to enter a closed pixel.
  A search that fails closes what it visited, so it is not repeated at later levels.
- **Rounds.** The searches of one round share their visits, as in the algorithm of
  Pothen and Fan, so a round visits each pixel at most once.
- **Cells.** Each cell of a grid keeps its pixels ordered by state, so a search reads
  only those that it may still visit, and pairs are never listed.
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

cdef enum:
    NONE = -1
    # Smaller cells would be mostly empty, and take more memory than the pixels.
    MIN_CELL_SIZE = 4


cdef struct Node:
    int32_t mate
    int32_t slot  # its place in `members`
    int32_t cell


cdef struct Member:
    int32_t row
    int32_t column
    int32_t node


# A cell's members are in this order: free, open and unvisited, open and visited,
# and the rest, which are closed, absent from the level, or roots.
cdef struct Cell:
    int32_t start
    int32_t free_end
    int32_t unvisited_end
    int32_t open_end


# The detected pixels, or the true ones.
cdef struct Side:
    Node* nodes
    Member* members
    Cell* cells


cdef struct Search:
    Py_ssize_t cells_per_row
    int64_t reach  # the largest squared distance
    Py_ssize_t turn  # 1 or -1: the order in which the 3x3 cells are read
    int32_t* path
    int32_t* visited
    Py_ssize_t n_visited


cdef inline void _move(Side side, int32_t node, int32_t slot) noexcept nogil:
    """Swap a node with the member in another slot of its cell."""
    cdef:
        int32_t old_slot = side.nodes[node].slot
        Member moved = side.members[old_slot], displaced = side.members[slot]
    side.members[old_slot], side.members[slot] = displaced, moved
    side.nodes[displaced.node].slot = old_slot
    side.nodes[node].slot = slot


cdef inline void _open(Side side, int32_t node) noexcept nogil:
    """Open a closed node, on a side that no search is visiting."""
    cdef Cell* cell = &side.cells[side.nodes[node].cell]
    _move(side, node, cell.open_end)
    cell.open_end += 1
    cell.unvisited_end += 1


cdef inline void _set_free(Side side, int32_t node) noexcept nogil:
    """Make an open node free."""
    cdef Cell* cell = &side.cells[side.nodes[node].cell]
    _move(side, node, cell.free_end)
    cell.free_end += 1


cdef inline void _set_taken(Side side, int32_t node) noexcept nogil:
    """Make a free node open."""
    cdef Cell* cell = &side.cells[side.nodes[node].cell]
    cell.free_end -= 1
    _move(side, node, cell.free_end)


cdef inline bint _close(Side side, int32_t node) noexcept nogil:
    """Close any node, and tell whether it was closed already."""
    cdef Cell* cell = &side.cells[side.nodes[node].cell]
    if side.nodes[node].slot >= cell.open_end:
        return True
    if side.nodes[node].slot < cell.free_end:
        _set_taken(side, node)
    cell.open_end -= 1
    cell.unvisited_end -= 1
    _move(side, node, cell.open_end)
    return False


cdef inline int32_t _find(
    const Search* search, Side own, Side other, int32_t node, bint wants_free
) noexcept nogil:
    """Return a free, or else an open and unvisited, pixel in reach; or NONE."""
    cdef:
        Member origin = own.members[own.nodes[node].slot]
        const Cell* centre = &other.cells[own.nodes[node].cell]
        const Cell* cell
        Py_ssize_t row, column, slot, start, stop
        int64_t down, right
    for row in range(-1, 2):
        for column in range(-1, 2):
            cell = centre + search.turn * (row * search.cells_per_row + column)
            start = cell.start if wants_free else cell.free_end
            stop = cell.free_end if wants_free else cell.unvisited_end
            for slot in range(start, stop):
                down = other.members[slot].row - origin.row
                right = other.members[slot].column - origin.column
                if down * down + right * right <= search.reach:
                    return other.members[slot].node
    return NONE


cdef bint _augment(Search* search, Side own, Side other, int32_t root) noexcept nogil:
    """Search depth first from a root to a free pixel, and tell if one was found."""
    cdef:
        int32_t* path = search.path  # the other side's nodes, from the root on
        Py_ssize_t i, depth = 0
        int32_t step, node = root
        int32_t end = _find(search, own, other, root, True)
        Cell* cell
    while end == NONE:
        step = _find(search, own, other, node, False)
        if step != NONE:
            # Visit it, go on to its mate, and look for a free pixel first.
            cell = &other.cells[other.nodes[step].cell]
            cell.unvisited_end -= 1
            _move(other, step, cell.unvisited_end)
            search.visited[search.n_visited] = step
            search.n_visited += 1
            path[depth] = step
            depth += 1
            node = other.nodes[step].mate
            end = _find(search, own, other, node, True)
        elif depth == 0:
            return False
        else:
            depth -= 1
            node = other.nodes[path[depth - 1]].mate if depth else root

    # Each node on the path takes the next one as its mate.
    _set_taken(other, end)
    path[depth], node = end, root
    for i in range(depth + 1):
        own.nodes[node].mate = path[i]
        other.nodes[path[i]].mate, node = node, other.nodes[path[i]].mate
    return True


cdef void _give_up(Search* search, Side own, Side other, int32_t root) noexcept nogil:
    """Leave a root free, close what it visited, and open the mates of those."""
    cdef:
        Py_ssize_t i
        Node* visited
    for i in range(search.n_visited):
        visited = &other.nodes[search.visited[i]]
        other.cells[visited.cell].open_end = other.cells[visited.cell].unvisited_end
        _open(own, visited.mate)
    search.n_visited = 0
    _open(own, root)
    _set_free(own, root)


cdef Py_ssize_t _match_roots(
    Search* search, Side own, Side other, int32_t* roots, Py_ssize_t n_roots
) noexcept nogil:
    """Match as many roots as can be, and return their number."""
    cdef:
        Py_ssize_t i, n_left, n_matched = 0
        Cell* cell
        bint is_blocked
    while n_roots:
        n_left, is_blocked = 0, False
        for i in range(n_roots):
            if _augment(search, own, other, roots[i]):
                n_matched += 1
                is_blocked = search.n_visited > 0
            elif is_blocked:
                # Its way may lead through pixels that an earlier path has visited.
                roots[n_left] = roots[i]
                n_left += 1
            else:
                _give_up(search, own, other, roots[i])
        for i in range(search.n_visited):
            cell = &other.cells[other.nodes[search.visited[i]].cell]
            cell.unvisited_end = cell.open_end
        search.n_visited = 0
        n_roots = n_left
        # Searching the other way round every time saves many rounds.
        search.turn = -search.turn
    return n_matched


cdef void _fill_cells(
    Side side,
    const int32_t[:, ::1] points,
    int32_t cell_size,
    int32_t cells_per_row,
    Py_ssize_t n_cells,
) noexcept nogil:
    """Sort the points into zeroed cells, all closed and without mates."""
    cdef:
        Py_ssize_t i
        int32_t index, start = 0
        Cell* cell
    for i in range(points.shape[0]):
        # A frame of empty cells spares the searches a test for the border.
        index = (points[i, 0] // cell_size + 1) * cells_per_row
        index += points[i, 1] // cell_size + 1
        side.nodes[i] = Node(NONE, side.cells[index].open_end, index)
        side.cells[index].open_end += 1
    for i in range(n_cells):
        cell = &side.cells[i]
        cell[0], start = Cell(start, start, start, start), start + cell.open_end
    for i in range(points.shape[0]):
        side.nodes[i].slot += side.cells[side.nodes[i].cell].start
        side.members[side.nodes[i].slot] = Member(
            points[i, 0], points[i, 1], <int32_t>i
        )


cdef class LargestMatching:
    """As many pairs as possible of detected pixels and one annotator's.

    Parameters
    ----------
    levels : Levels
        The detected pixels, of which there is at least one, and their changes.
    truth : Pixels
        The true pixels, of which there is at least one.
    reach : int
        The largest squared distance of a pair.
    is_ignored : uint8 ndarray
        For each detected pixel, whether this annotator ignores it.
    """

    cdef:
        list arrays  # own the memory that the structs point to
        Side detected, truth
        Search search
        int32_t* roots
        int32_t* orphans
        const int32_t[::1] changes
        const int64_t[::1] change_starts
        const uint8_t[::1] is_ignored
        Py_ssize_t n_true, level, n_pairs

    def __init__(self, levels, truth, reach, is_ignored):
        cdef:
            const int32_t[:, ::1] detected_points = levels.pixels.points
            const int32_t[:, ::1] true_points = truth.points
            int32_t size = max(int(reach**0.5), MIN_CELL_SIZE)
            int32_t per_row = truth.shape[1] // size + 3
            Py_ssize_t i, n_cells = (truth.shape[0] // size + 3) * per_row
            Py_ssize_t n_most = max(len(detected_points), len(true_points)) + 1
        self.arrays = []
        self.changes, self.change_starts = levels.changes, levels.change_starts
        self.is_ignored = is_ignored
        self.n_true = len(true_points)
        self.detected = self._side(len(detected_points), n_cells)
        self.truth = self._side(self.n_true, n_cells)
        self.roots, self.orphans = self._zeros(n_most), self._zeros(self.n_true)
        self.search = Search(
            per_row, reach, 1, self._zeros(n_most), self._zeros(n_most), 0
        )
        with nogil:
            _fill_cells(self.detected, detected_points, size, per_row, n_cells)
            _fill_cells(self.truth, true_points, size, per_row, n_cells)
            for i in range(self.n_true):
                _open(self.truth, <int32_t>i)
                _set_free(self.truth, <int32_t>i)

    cdef int32_t* _zeros(self, Py_ssize_t size) except NULL:
        cdef int32_t[::1] array = np.zeros(size, np.int32)
        self.arrays.append(array)
        return &array[0]

    cdef Side _side(self, Py_ssize_t n_nodes, Py_ssize_t n_cells) except *:
        return Side(
            <Node*>self._zeros(n_nodes * sizeof(Node) // 4),
            <Member*>self._zeros(n_nodes * sizeof(Member) // 4),
            <Cell*>self._zeros(n_cells * sizeof(Cell) // 4),
        )

    def advance(self, int64_t[::1] n_pairs):
        """Go on by as many levels as `n_pairs` is long, and write their sizes there."""
        cdef Py_ssize_t i
        with nogil:
            for i in range(n_pairs.shape[0]):
                self._next_level()
                n_pairs[i] = self.n_pairs

    cdef void _next_level(self) noexcept nogil:
        cdef:
            const int64_t* starts = &self.change_starts[2 * self.level]
            Py_ssize_t i, n_roots = 0, n_orphans = 0
            int32_t node, mate
            bint was_closed

        # 1. Remove the pixels that vanish. An open mate of theirs has nothing but
        # closed pixels in reach, and so is simply free. A closed one must search.
        for i in range(starts[1], starts[2]):
            node = self.changes[i]
            was_closed = _close(self.detected, node)
            mate = self.detected.nodes[node].mate
            if mate == NONE:
                continue
            self.detected.nodes[node].mate = self.truth.nodes[mate].mate = NONE
            self.n_pairs -= 1
            if was_closed:
                _set_free(self.truth, mate)
            else:
                self.orphans[n_orphans] = mate
                n_orphans += 1

        # 2. Search from the pixels that appear.
        for i in range(starts[0], starts[1]):
            self.roots[n_roots] = self.changes[i]
            n_roots += not self.is_ignored[self.changes[i]]
        self.n_pairs += _match_roots(
            &self.search, self.detected, self.truth, self.roots, n_roots
        )

        # 3. Search from the closed pixels that lost their mate. This comes last, as
        # mostly a line has only shifted, and its new pixels are now free beside them.
        self.n_pairs += _match_roots(
            &self.search, self.truth, self.detected, self.orphans, n_orphans
        )
        self.level += 1

    def complete(
        self,
        const int32_t[:] true_mates,
        const int32_t[:] detected_mates,
        uint64_t[:, ::1] matched,
        int32_t[::1] completed=None,
    ):
        """Enlarge another matching of this level to this one's size.

        `true_mates` and `detected_mates` hold its mates, or -1. Every pixel that had
        a mate keeps one. The detected pixels that gain one are added to the bit planes
        `matched`. `completed`, if given, gets the new mate of each true pixel.

        Going back and forth between the two matchings gives paths that share no
        pixel. Those that are free in the other matching at both ends enlarge it.
        """
        cdef:
            const Node* nodes = self.truth.nodes
            uint64_t* plane = &matched[(self.level - 1) >> 6, 0]
            uint64_t bit = <uint64_t>1 << ((self.level - 1) & 63)
            # Each path's first true pixel, and the one that it has come to.
            int32_t* starts = self.roots
            int32_t* heads = self.orphans
            Py_ssize_t i, n_left, n_paths = 0
            int32_t node, mate
            bint wants_mates = completed is not None
        with nogil:
            for i in range(self.n_true):
                starts[n_paths] = heads[n_paths] = <int32_t>i
                n_paths += true_mates[i] == NONE
                if wants_mates:
                    completed[i] = true_mates[i]
            # All paths take a step in turn, so that their cache misses overlap.
            while n_paths:
                n_left = 0
                for i in range(n_paths):
                    mate = nodes[heads[i]].mate
                    if mate == NONE:
                        continue  # it ends at a true pixel, and gains nothing
                    if detected_mates[mate] != NONE:
                        starts[n_left], heads[n_left] = starts[i], detected_mates[mate]
                        n_left += 1
                        continue
                    plane[mate] |= bit
                    node = starts[i]
                    while wants_mates and node != NONE:
                        completed[node] = nodes[node].mate
                        node = detected_mates[nodes[node].mate]
                n_paths = n_left
