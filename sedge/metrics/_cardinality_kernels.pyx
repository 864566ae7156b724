"""The size of the largest matching, for dense ground truth on large images.

Where the tolerance spans several contours, a search for the nearest free pixel
can cover the whole image. Here the searches of one round share their visits, as
in the algorithm of Pothen and Fan, and a visited pixel leaves its cell, so a round
takes time in proportion to the pixels and not to their pairs.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t

cdef enum:
    NONE = -1

cdef enum:
    ABSENT = 0
    FREE = 1
    MATCHED = 2


cdef struct Grid:
    const int32_t* points
    const int32_t* cell_starts
    Py_ssize_t cells_per_row
    int64_t reach  # the largest squared distance


# True pixels that have not been visited. Cell c holds members[cell_starts[c]:ends[c]].
cdef struct Pool:
    int32_t* members
    int32_t* ends


cdef inline int32_t _take(
    const Grid* grid, Pool pool, const int32_t* point, Py_ssize_t turn
) noexcept nogil:
    """Remove and return a pixel in reach of a point, or NONE."""
    cdef:
        Py_ssize_t i, row, column, cell
        int64_t down, right
        int32_t member
    for row in range(-1, 2):
        for column in range(-1, 2):
            cell = point[2] + turn * (row * grid.cells_per_row + column)
            for i in range(grid.cell_starts[cell], pool.ends[cell]):
                member = pool.members[i]
                down = grid.points[3 * <Py_ssize_t>member] - point[0]
                right = grid.points[3 * <Py_ssize_t>member + 1] - point[1]
                if down * down + right * right <= grid.reach:
                    pool.ends[cell] -= 1
                    pool.members[i] = pool.members[pool.ends[cell]]
                    return member
    return NONE


cdef bint _augment(
    const Grid* grid,
    Pool free,
    Pool taken,
    const int32_t* points,
    int32_t root,
    Py_ssize_t turn,
    int32_t* mates,
    int32_t* path,
) noexcept nogil:
    """Search depth first for a free true pixel, and shift the mates on the way."""
    cdef:
        Py_ssize_t i, node = root, depth = 0
        int32_t found = _take(grid, free, points + 3 * node, turn)
    while found == NONE:
        path[depth] = _take(grid, taken, points + 3 * node, turn)
        if path[depth] != NONE:
            node = mates[path[depth]]
            depth += 1
            found = _take(grid, free, points + 3 * node, turn)
        elif depth == 0:
            return False
        else:
            depth -= 1
            node = mates[path[depth - 1]] if depth else root
    path[depth] = found
    for i in range(depth + 1):
        mates[path[i]], root = root, mates[path[i]]
    return True


def count_levels(
    const int32_t[:, ::1] detected_points,
    const int32_t[:, ::1] truth_points,
    const int32_t[::1] truth_cell_starts,
    Py_ssize_t cells_per_row,
    int64_t reach,
    const uint8_t[::1] is_eligible,
    const int32_t[::1] changes,
    const int64_t[::1] change_starts,
    uint8_t[::1] states,
    int32_t[::1] roots,
    int32_t[:, ::1] scratch,
    int32_t[:, ::1] pool_ends,
    int64_t[::1] n_matched,
):
    """Count the pairs in the largest matching at each level.

    The first arguments are as for `match_levels`. `states`, which is zero, and
    `roots` have an entry per detected pixel. `scratch` has four rows with an entry
    per true pixel, and `pool_ends` two with an entry per cell.
    """
    cdef:
        Grid grid = Grid(
            &truth_points[0, 0], &truth_cell_starts[0], cells_per_row, reach
        )
        Pool free = Pool(&scratch[0, 0], &pool_ends[0, 0])
        Pool taken = Pool(&scratch[1, 0], &pool_ends[1, 0])
        Pool pool
        const int32_t* points = &detected_points[0, 0]
        int32_t* mates = &scratch[2, 0]
        int32_t* path = &scratch[3, 0]
        Py_ssize_t n_true = truth_points.shape[0]
        Py_ssize_t i, level, cell, n_roots, n_left, count = 0, turn = 1
        int32_t root
        bint has_grown

    with nogil:
        for i in range(n_true):
            mates[i] = NONE
        for level in range(n_matched.shape[0]):
            for i in range(change_starts[2 * level], change_starts[2 * level + 1]):
                states[changes[i]] = FREE if is_eligible[changes[i]] else ABSENT
            for i in range(change_starts[2 * level + 1], change_starts[2 * level + 2]):
                states[changes[i]] = ABSENT
            for i in range(n_true):
                if mates[i] != NONE and states[mates[i]] == ABSENT:
                    mates[i] = NONE
                    count -= 1
            n_roots = 0
            for i in range(states.shape[0]):
                roots[n_roots] = <int32_t>i
                n_roots += states[i] == FREE

            has_grown = True
            while has_grown and count < n_true:
                for cell in range(pool_ends.shape[1]):
                    free.ends[cell] = taken.ends[cell] = truth_cell_starts[cell]
                for i in range(n_true):
                    pool = free if mates[i] == NONE else taken
                    cell = truth_points[i, 2]
                    pool.members[pool.ends[cell]] = <int32_t>i
                    pool.ends[cell] += 1
                n_left = 0
                for i in range(n_roots):
                    root = roots[i]
                    if _augment(&grid, free, taken, points, root, turn, mates, path):
                        states[root] = MATCHED
                    else:
                        roots[n_left] = root
                        n_left += 1
                has_grown = n_left < n_roots
                count += n_roots - n_left
                n_roots = n_left
                # Searching the other way round every time saves many rounds.
                turn = -turn
            n_matched[level] = count
