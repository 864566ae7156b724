"""List the pixels of a mask, and the levels at which each appears and vanishes.

A level is one of a map's thinned sets of pixels, counted from the highest threshold.
The sets are held as bit planes: bit k of word w of a pixel says that it belongs to
level 64 w + k.
"""

import numpy as np

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memchr

# Each run of 6 bits occurs once in this number, so its top 6 bits after a shift
# tell the shift. That finds a word's lowest bit with any compiler.
cdef uint64_t DE_BRUIJN = 0x03F79D71B4CB0A89
cdef uint8_t[64] BIT_POSITIONS
for _position in range(64):
    BIT_POSITIONS[(DE_BRUIJN << <int>_position) >> 58] = _position


cdef inline Py_ssize_t _lowest_bit(uint64_t word) noexcept nogil:
    cdef uint64_t alone = word & (~word + 1)
    return BIT_POSITIONS[(alone * DE_BRUIJN) >> 58]


def tally_changes(
    const uint64_t[:, ::1] planes, int64_t[::1] tallies, int32_t[::1] changes=None
):
    """Count the pixels that appear at level k in `tallies[2 k]`, vanish in the next.

    Each pixel is also written to `changes`, if given, at the running tally.
    """
    cdef:
        Py_ssize_t pixel, word, bit, vanishes, slot
        uint64_t present, flips, carry
        bint is_listing = changes is not None

    with nogil:
        for pixel in range(planes.shape[1]):
            carry = 0
            for word in range(planes.shape[0]):
                # A flip is a level whose bit differs from that of the level before.
                present = planes[word, pixel]
                flips = present ^ (present << 1 | carry)
                carry = present >> 63
                while flips:
                    bit = _lowest_bit(flips)
                    flips &= flips - 1
                    vanishes = ~present >> bit & 1
                    slot = 2 * (64 * word + bit) + vanishes
                    if is_listing:
                        changes[tallies[slot]] = <int32_t>pixel
                    tallies[slot] += 1


def count_passed(
    const float[:, :] edges,
    const int32_t[:, ::1] points,
    const float[::1] thresholds,
):
    """Return how many of the ascending thresholds each point's strength reaches.

    It steps from a guess, which is at most one off if they are evenly spaced.
    """
    counts = np.empty(points.shape[0], np.int16)
    cdef:
        int16_t[::1] n_passed = counts
        Py_ssize_t i, count, n_thresholds = thresholds.shape[0]
        float strength
    with nogil:
        for i in range(points.shape[0]):
            strength = edges[points[i, 0], points[i, 1]]
            count = n_thresholds
            if 0 <= strength < 1:
                count = <Py_ssize_t>(<double>strength * (n_thresholds + 1))
            while count > 0 and strength < thresholds[count - 1]:
                count -= 1
            while count < n_thresholds and strength >= thresholds[count]:
                count += 1
            n_passed[i] = <int16_t>count
    return counts


def sort_into_cells(
    const uint8_t[:, ::1] mask,
    Py_ssize_t n_pixels,
    const int32_t[::1] cell_of_row,
    const int32_t[::1] cell_of_column,
    Py_ssize_t n_cells,
):
    """Return the pixels of a mask sorted by cell, and where each cell starts.

    The mask holds `n_pixels` ones, and zeros. A pixel's cell is the sum of its row's
    and its column's entries. The pixels are rows of (row, column, cell).
    """
    points = np.empty((n_pixels, 3), np.int32)
    starts = np.zeros(n_cells + 2, np.int32)
    cdef:
        int32_t[:, ::1] found = np.empty((n_pixels, 2), np.int32)
        int32_t[:, ::1] ordered = points
        int32_t[::1] counts = starts
        Py_ssize_t i, row, column, cell, slot, n_found = 0, width = mask.shape[1]
        const uint8_t* line
        const uint8_t* pixel
        int32_t total = 0

    with nogil:
        # 1. Find the pixels, and count those of cell c in counts[c + 2].
        for row in range(mask.shape[0]):
            line = &mask[row, 0]
            pixel = <const uint8_t*>memchr(line, 1, width)
            while pixel != NULL and n_found < n_pixels:
                column = pixel - line
                found[n_found, 0], found[n_found, 1] = <int32_t>row, <int32_t>column
                n_found += 1
                counts[cell_of_row[row] + cell_of_column[column] + 2] += 1
                if column + 1 < width and pixel[1] == 1:
                    pixel += 1
                else:
                    pixel = <const uint8_t*>memchr(pixel + 1, 1, width - column - 1)
        # 2. Sum them up, so that counts[c + 1] is where cell c starts.
        for cell in range(counts.shape[0]):
            total += counts[cell]
            counts[cell] = total
        # 3. Place the pixels, which moves counts[c + 1] on to where cell c ends.
        for i in range(n_found):
            row, column = found[i, 0], found[i, 1]
            cell = cell_of_row[row] + cell_of_column[column]
            slot = counts[cell + 1]
            counts[cell + 1] += 1
            ordered[slot, 0], ordered[slot, 1] = <int32_t>row, <int32_t>column
            ordered[slot, 2] = <int32_t>cell
    return points[:n_found], starts[:n_cells + 1]
