# sedge: vectorised
"""Histograms of the two halves of a disc, and the distance between them.

With G and H the counts of a bin in the two halves, the chi-squared distance is the sum
of (G - H)^2 / (G + H) over the bins, divided by the disc's whole count. G + H does
not depend on the orientation, so one division serves all eight. The other distances
sum |G - H| or (G - H)^2.

Lists end in a zero, not at a count: GCC fuses the passes of a counted loop, and
then fails to vectorise the loop inside it.
"""

from libc.math cimport fabsf
from libc.stdint cimport int16_t, int32_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy, memset

cdef enum:
    N_ORIENTATIONS = 8
    N_SECTORS = 16
    BLOCK = 64  # cells of a row that are computed together
    LANES = 32  # bins of a point that are computed together
    MAX_BINS = 256
    MAX_DIAMETER = 127  # of a disc around a point

cdef enum Term:
    CHI_SQUARED
    ABSOLUTE
    SQUARED

#: What each distance sums over the bins.
TERMS = {"chi2": CHI_SQUARED, "l1": ABSOLUTE, "l2": SQUARED, "emd": ABSOLUTE}
BLOCK_WIDTH = BLOCK
BIN_LANES = LANES


def pool_cells(
    const uint8_t[:, ::1] levels,
    const uint8_t[:, ::1] bins,
    const uint8_t[:, ::1] shares,
    Py_ssize_t cell,
    uint32_t[:, ::1] sums,
    uint8_t[:, :, ::1] planes,
    uint8_t[:, :, ::1] occupied,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """Write the mean share of each bin in each cell to `planes`.

    A pixel of level v gives `shares[v, j]` to `bins[v, j]`. `occupied[row, block,
    bin]` marks the blocks that were written. `sums` is zeroed scratch for a row.
    """
    cdef Py_ssize_t y, x, dy, dx, j, index, block, width = levels.shape[1] // cell
    cdef uint8_t level
    cdef const uint8_t* row
    cdef float scale = <float>1 / (cell * cell)
    with nogil:
        for y in range(start, stop):
            # 1. Sum the shares of the pixels in one row of cells.
            for dy in range(cell):
                row = &levels[y * cell + dy, 0]
                for j in range(bins.shape[1]):
                    for dx in range(cell):
                        for x in range(width):
                            level = row[x * cell + dx]
                            index = bins[level, j]
                            sums[index, x] += shares[level, j]
                            occupied[y, <size_t>x // BLOCK, index] = 1
            # 2. Store the blocks that got any. Most bins are absent from most blocks.
            for block in range(occupied.shape[1]):
                x = block * BLOCK
                for index in range(planes.shape[0]):
                    if occupied[y, block, index]:
                        store_means(&sums[index, x], scale, &planes[index, y, x])


cdef inline void store_means(uint32_t* sums, float scale, uint8_t* out) noexcept nogil:
    """Round a block of scaled sums to bytes, and zero the sums for the next row."""
    cdef int i
    for i in range(BLOCK):
        out[i] = <uint8_t><int32_t>(<int32_t>sums[i] * scale + <float>0.5)
    memset(sums, 0, BLOCK * sizeof(uint32_t))


cdef inline void add_bin(
    const uint8_t* centre, const Py_ssize_t* offsets, Term term, float* distance
) noexcept nogil:
    """Add one bin's terms for a block of cells, at every orientation."""
    cdef int16_t ahead[BLOCK]
    cdef int16_t behind[BLOCK]
    cdef int16_t swept[N_SECTORS + 1][BLOCK]
    cdef float inverse[BLOCK]
    cdef const uint8_t* cells
    cdef const uint8_t* opposite
    cdef Py_ssize_t pair = 0
    cdef int i, k, sector
    cdef int16_t total
    cdef float difference
    for i in range(BLOCK):
        ahead[i] = 0
        behind[i] = 0
        swept[0][i] = 0

    # 1. Sweep a diameter through half a turn. After each sector, note how much more
    # of the bin its one end has passed over than its other.
    for sector in range(N_SECTORS):
        while offsets[pair] != 0:
            cells = centre + offsets[pair]
            opposite = centre - offsets[pair]
            for i in range(BLOCK):
                ahead[i] += cells[i]
                behind[i] += opposite[i]
            pair += 1
        pair += 1
        for i in range(BLOCK):
            swept[sector + 1][i] = ahead[i] - behind[i]

    # 2. Find 1 / (G + H), or 1 if the squares are not weighted.
    for i in range(BLOCK):
        total = ahead[i] + behind[i] + centre[i]
        total = max(total, <int16_t>1)
        inverse[i] = <float>1 / total
    if term == SQUARED:
        for i in range(BLOCK):
            inverse[i] = 1

    # 3. Find G - H at each orientation, and add its term.
    for k in range(N_ORIENTATIONS):
        if term == ABSOLUTE:
            for i in range(BLOCK):
                distance[k * BLOCK + i] += fabsf(difference_at(swept, k, i))
        else:
            for i in range(BLOCK):
                difference = difference_at(swept, k, i)
                distance[k * BLOCK + i] += difference * difference * inverse[i]


cdef inline float difference_at(int16_t[BLOCK]* swept, int k, int i) noexcept nogil:
    # Sector 2k is diameter k itself: those before it change sides.
    return <int16_t>(swept[N_SECTORS][i] - swept[2 * k][i] - swept[2 * k + 1][i])


def compare_halves(
    const uint8_t[:, :, ::1] planes,
    const uint8_t[:, :, ::1] occupied,
    const Py_ssize_t[::1] offsets,
    Py_ssize_t margin,
    Term term,
    float scale,
    float[:, :, ::1] out,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """Fill rows of `out` (8, rows, columns) from planes padded by `margin`.

    `offsets` lists one cell of each opposite pair of the disc, sector by sector,
    with a zero after each sector.
    """
    cdef float distance[N_ORIENTATIONS * BLOCK]
    cdef uint8_t needed[MAX_BINS]
    cdef Py_ssize_t n_bins = planes.shape[0], width = out.shape[2]
    cdef Py_ssize_t y, x, dy, block, index, k, i
    cdef const uint8_t* marks
    with nogil:
        for y in range(start, stop):
            for block in range((width + BLOCK - 1) // BLOCK):
                x = block * BLOCK
                # 1. Find the bins that occur within reach of this block. With the
                # margins, that is in its own block of the planes and the next.
                memset(needed, 0, n_bins)
                for dy in range(2 * margin + 1):
                    marks = &occupied[y + dy, block, 0]
                    for index in range(n_bins):
                        needed[index] |= marks[index] | marks[n_bins + index]
                # 2. Add up their terms.
                memset(distance, 0, sizeof(distance))
                for index in range(n_bins):
                    if needed[index]:
                        add_bin(
                            &planes[index, y + margin, x + margin],
                            &offsets[0],
                            term,
                            distance,
                        )
                # 3. Scale the sums, and store those that lie inside the image.
                for i in range(N_ORIENTATIONS * BLOCK):
                    distance[i] *= scale
                for k in range(N_ORIENTATIONS):
                    memcpy(
                        &out[k, y, x],
                        &distance[k * BLOCK],
                        min(<Py_ssize_t>BLOCK, width - x) * sizeof(float),
                    )


cdef inline void accumulate_row(
    const uint8_t* levels, Py_ssize_t width, const uint16_t* shares, uint16_t* out
) noexcept nogil:
    """Running histograms of a row. They wrap around; their differences do not."""
    cdef uint16_t running[LANES]
    cdef const uint16_t* share
    cdef Py_ssize_t x
    cdef int i
    for i in range(LANES):
        running[i] = 0
    for x in range(width):
        share = shares + levels[x] * LANES
        for i in range(LANES):
            running[i] += share[i]
        memcpy(out + (x + 1) * LANES, running, sizeof(running))


cdef inline float compare_at(
    const uint16_t** rows, Py_ssize_t column, const int32_t* cuts, Term term
) noexcept nogil:
    """Sum the terms of 32 bins for one disc, from its rows' running histograms."""
    cdef int32_t difference[LANES]
    cdef int32_t total[LANES]
    cdef float terms[LANES]
    cdef const uint16_t* left
    cdef const uint16_t* before
    cdef const uint16_t* after
    cdef const uint16_t* right
    cdef Py_ssize_t y = 0
    cdef int i
    cdef float distance = 0
    for i in range(LANES):
        difference[i] = 0
        total[i] = 0

    # 1. Add up G - H and G + H, row by row.
    while cuts[4 * y + 3] != 0:
        left = rows[y] + (column + cuts[4 * y]) * LANES
        before = rows[y] + (column + cuts[4 * y + 1]) * LANES
        after = rows[y] + (column + cuts[4 * y + 2]) * LANES
        right = rows[y] + (column + cuts[4 * y + 3]) * LANES
        for i in range(LANES):
            difference[i] += <int16_t>(right[i] - after[i] - before[i] + left[i])
            total[i] += <int16_t>(right[i] - left[i])
        y += 1

    # 2. Sum the terms in an order that suits vectors, and is the same without them.
    if term == SQUARED:
        for i in range(LANES):
            total[i] = 1
    if term == ABSOLUTE:
        for i in range(LANES):
            terms[i] = fabsf(difference[i])
    else:
        for i in range(LANES):
            terms[i] = <float>difference[i] * <float>difference[i] / max(total[i], 1)
    for i in range(LANES // 4):
        distance += (terms[i] + terms[i + 8]) + (terms[i + 16] + terms[i + 24])
    return distance


def compare_halves_at(
    const uint8_t[:, ::1] levels,
    const uint16_t[:, ::1] shares,
    const Py_ssize_t[:, ::1] points,
    const Py_ssize_t[::1] angles,
    const int32_t[:, :, :, ::1] cuts,
    const Py_ssize_t[::1] reaches,
    Term term,
    uint16_t[:, :, ::1] ring,
    float[:, ::1] out,
):
    """Add the terms of 32 bins to `out` (points, discs). Points are sorted by row.

    `cuts[disc, angle, row]` holds the columns at which a row of the disc begins,
    meets the diameter, leaves it, and ends; the row below the disc holds zeros.
    `ring` is scratch for the running histograms of at most 127 rows, which start
    at zero, and `levels` is padded by half as many.
    """
    cdef const uint16_t* rows[MAX_DIAMETER]
    cdef Py_ssize_t depth = ring.shape[0], margin = depth // 2
    cdef Py_ssize_t point, disc, y, first, top = -depth
    with nogil:
        for point in range(points.shape[0]):
            # 1. On a new row, accumulate the rows that the ring does not hold yet.
            if points[point, 0] != top:
                first = max(top + depth, points[point, 0])
                top = points[point, 0]
                for y in range(first, top + depth):
                    accumulate_row(
                        &levels[y, 0],
                        levels.shape[1],
                        &shares[0, 0],
                        &ring[y % depth, 0, 0],
                    )
                for y in range(depth):
                    rows[y] = &ring[(top + y) % depth, 0, 0]
            # 2. Compare the halves of each disc.
            for disc in range(reaches.shape[0]):
                first = margin - reaches[disc]
                out[point, disc] += compare_at(
                    &rows[first],
                    points[point, 1],
                    &cuts[disc, angles[point], first, 0],
                    term,
                )
