# sedge: vectorised
"""Choose where to cut the columns of a table, and count the cuts below each value."""

from libc.float cimport DBL_MIN
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

import numpy as np

ctypedef fused number:
    uint8_t
    float
    double

cdef enum:
    ROWS_AT_ONCE = 128  # rows that stay in the cache while each feature is searched
    GROUP = 8  # searches that run in step, in registers, so that their loads overlap
    N_CAPPING_STEPS = 4  # each hands on the cuts that the previous one left unused
    MAX_CUTS_PER_GAP = 3  # on average; more only slow down short, wide tables

# Cuts at equal quantiles would lump the rare extremes of a heavy-tailed column
# together. At quantile q, they are 1 + TAIL_WEIGHT / (q (1 - q)) times as dense. On a
# million rows, that spends about half of them on the tails.
cdef double TAIL_WEIGHT = 0.03


cdef void share_by_rank(
    const int64_t* ranks, Py_ssize_t n_gaps, int n_cuts, double* shares
) noexcept nogil:
    """Share out cuts by the number of values beside each gap, at most one to a gap."""
    cdef double total = 0, per_value = 1.0 / ranks[n_gaps], quantile, scale
    cdef Py_ssize_t gap, n_full
    if n_gaps <= n_cuts:
        for gap in range(n_gaps):
            shares[gap] = 1
        return
    for gap in range(n_gaps):
        quantile = ranks[gap] * per_value
        shares[gap] = (ranks[gap + 1] - ranks[gap - 1]) * (
            1 + TAIL_WEIGHT / (quantile * (1 - quantile))
        )
        total += shares[gap]
    scale = n_cuts / total
    for _ in range(N_CAPPING_STEPS):
        total, n_full = 0, 0
        for gap in range(n_gaps):
            shares[gap] = min(shares[gap] * scale, 1.0)
            n_full += shares[gap] == 1
            total += shares[gap]
        if n_full == 0:
            break
        scale = (n_cuts - n_full) / (total - n_full)


cdef void share_by_width(
    const double* values,
    const int64_t* ranks,
    Py_ssize_t n_gaps,
    int n_cuts,
    double* shares,
) noexcept nogil:
    """Raise the share of each gap to what it would get of evenly spaced cuts."""
    cdef double whole = half_width(values[0], values[ranks[n_gaps] - 1])
    cdef double narrowest = whole, width, spacing
    cdef Py_ssize_t gap
    for gap in range(n_gaps):
        width = half_width(values[ranks[gap] - 1], values[ranks[gap]])
        narrowest = min(narrowest, width)
    # Evenly spaced values, such as counts and codes, need just one cut in each gap.
    spacing = max(narrowest, whole / min(n_cuts, MAX_CUTS_PER_GAP * n_gaps), DBL_MIN)
    for gap in range(n_gaps):
        width = half_width(values[ranks[gap] - 1], values[ranks[gap]])
        shares[gap] = max(shares[gap], width / spacing)


cdef inline double half_width(double low, double high) noexcept nogil:
    """Return half the distance between two numbers, which cannot overflow."""
    return high / 2 - low / 2


cdef Py_ssize_t place_cuts(
    const double* values,
    const int64_t* ranks,
    const double* shares,
    Py_ssize_t n_gaps,
    double* cuts,
    Py_ssize_t most,
) noexcept nogil:
    """Cut wherever the shares add up to a whole number, and count the cuts."""
    cdef double owed = 0.5, low, high, part, cut
    cdef Py_ssize_t gap, count = 0, n_here, i
    for gap in range(n_gaps):
        owed += shares[gap]
        n_here = min(<Py_ssize_t>owed, most) - count
        for i in range(n_here):
            low, high = values[ranks[gap] - 1], values[ranks[gap]]
            part = (i + 0.5) / n_here
            cut = low * (1 - part) + high * part
            # There may be no float between the two. A cut at `low` parts them too.
            cut = cut if low <= cut < high else low
            cuts[count] = cut if i == 0 else max(cut, cuts[count - 1])
            count += 1
    return count


def choose_cuts(
    const double[:, ::1] columns,
    const int64_t[::1] n_known,
    int n_by_rank,
    int n_by_width,
    double[:, ::1] cuts,
    int64_t[::1] n_cuts,
):
    """Cut the first `n_known` values of each sorted column, in gaps between values."""
    # `ranks[gap]` counts the values below a gap. 0 comes before, and the total after.
    cdef int64_t[::1] all_ranks = np.zeros(columns.shape[1] + 2, np.int64)
    cdef int64_t* ranks = &all_ranks[1]
    cdef double[::1] all_shares = np.empty(columns.shape[1])
    cdef double* shares = &all_shares[0]
    cdef Py_ssize_t column, i, n_gaps
    cdef const double* values
    with nogil:
        for column in range(columns.shape[0]):
            values, n_gaps = &columns[column, 0], 0
            for i in range(1, n_known[column]):
                ranks[n_gaps] = i
                n_gaps += values[i] != values[i - 1]
            ranks[n_gaps] = n_known[column]
            share_by_rank(ranks, n_gaps, n_by_rank, shares)
            if n_by_width and n_gaps:
                share_by_width(values, ranks, n_gaps, n_by_width, shares)
            n_cuts[column] = place_cuts(
                values, ranks, shares, n_gaps, &cuts[column, 0], cuts.shape[1]
            )


cdef inline void search_group(
    const double* values, const double* cuts, Py_ssize_t n_cuts, uint8_t* levels
) noexcept nogil:
    """Count the cuts below `GROUP` values, by binary searches with no branch."""
    cdef Py_ssize_t[GROUP] found
    cdef Py_ssize_t n_possible = n_cuts + 1, step, g
    cdef const double* pivots
    for g in range(GROUP):
        found[g] = 0
    while n_possible > 1:  # each level is one of `n_possible`, from `found` on
        step = n_possible >> 1
        pivots = cuts + step - 1
        for g in range(GROUP):
            found[g] += step & -<Py_ssize_t>(pivots[found[g]] < values[g])
        n_possible -= step
    for g in range(GROUP):
        levels[g] = found[g]


def count_cuts_below(
    const number[:, :] table,
    const int32_t[::1] columns,
    const double[::1] fills,
    const int64_t[::1] starts,
    const double[::1] cuts,
    uint8_t[:, ::1] levels,
):
    """Fill in each row's level in each feature."""
    cdef Py_ssize_t n = table.shape[0], block, start, size, feature, column, n_cuts, i
    cdef double[ROWS_AT_ONCE] values
    cdef uint8_t[ROWS_AT_ONCE] found
    cdef double value, fill
    memset(values, 0, sizeof(values))  # the last group may reach past the rows
    with nogil:
        for block in range((n + ROWS_AT_ONCE - 1) // ROWS_AT_ONCE):
            start = block * ROWS_AT_ONCE
            size = min(<Py_ssize_t>ROWS_AT_ONCE, n - start)
            for feature in range(columns.shape[0]):
                column, fill = columns[feature], fills[feature]
                n_cuts = starts[feature + 1] - starts[feature]
                if n_cuts == 0:
                    continue
                for i in range(size):
                    value = table[start + i, column]
                    values[i] = value if value == value else fill
                for i in range((size + GROUP - 1) // GROUP):
                    search_group(
                        values + i * GROUP,
                        &cuts[starts[feature]],
                        n_cuts,
                        found + i * GROUP,
                    )
                for i in range(size):
                    levels[start + i, feature] = found[i]
