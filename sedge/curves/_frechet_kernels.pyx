# sedge: vectorised
"""Discrete Fréchet distances between short paths of pixels."""

from libc.stdint cimport int8_t, int16_t

cdef enum:
    LANES = 64  # paths that are compared with one at a time, as a vector
    MAX_LENGTH = 15
    FAR = 32767  # the largest int16, for infinity

PATHS_PER_BLOCK = LANES


cdef inline void compare_with_block(
    const int8_t* path, const int16_t* block, Py_ssize_t length, int16_t* out
) noexcept nogil:
    """Fill Eiter and Mannila's table for one path against a block of others.

    Entry (i, j) is the shortest squared leash with which two walkers, who never step
    back, get to points i and j of their paths.
    """
    # Two rows of that table, each after a column for "not begun".
    cdef int16_t[2][MAX_LENGTH + 1][LANES] leash
    cdef int16_t down, right, here, before, row, column
    cdef Py_ssize_t i, j, lane, now = 0
    for j in range(length + 1):
        for lane in range(LANES):
            leash[0][j][lane] = FAR if j else 0
    for i in range(length):
        now = 1 - now
        row, column = path[2 * i], path[2 * i + 1]
        for lane in range(LANES):
            leash[now][0][lane] = FAR
        for j in range(length):
            for lane in range(LANES):
                down = block[2 * j * LANES + lane] - row
                right = block[(2 * j + 1) * LANES + lane] - column
                here = down * down + right * right
                before = min(leash[1 - now][j][lane], leash[1 - now][j + 1][lane])
                before = min(before, leash[now][j][lane])
                leash[now][j + 1][lane] = max(here, before)
    for lane in range(LANES):
        out[lane] = leash[now][length][lane]


def squared_distances(
    const int8_t[:, :, ::1] paths,
    const int16_t[:, :, :, ::1] blocks,
    int16_t[:, ::1] out,
):
    """Compare (n, length, 2) paths with (n_blocks, length, 2, LANES) others."""
    cdef Py_ssize_t index, block
    with nogil:
        for index in range(paths.shape[0]):
            for block in range(blocks.shape[0]):
                compare_with_block(
                    &paths[index, 0, 0],
                    &blocks[block, 0, 0, 0],
                    paths.shape[1],
                    &out[index, block * LANES],
                )
