"""Build chains of edgelets, compare their two sides, and find their best runs."""

from libc.math cimport floor, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t

cdef enum:
    BINS = 64  # four labels of 16 values


def connect_corners(
    const int64_t[::1] path,
    const int64_t[::1] offsets,
    const float[::1] magnitude,
    Py_ssize_t width,
    int64_t[::1] new_path,
    int64_t[::1] new_offsets,
):
    """Make paths of flat indices 4-connected, through the stronger corner pixels."""
    cdef Py_ssize_t chain, index, step, corner, other, count = 0
    with nogil:
        new_offsets[0] = 0
        for chain in range(offsets.shape[0] - 1):
            for index in range(offsets[chain], offsets[chain + 1]):
                step = path[index] - path[index - 1] if index > offsets[chain] else 1
                if step != 1 and step != -1 and step != width and step != -width:
                    # The step is diagonal, and has a corner on each side.
                    corner = path[index - 1] + (width if step > 0 else -width)
                    other = path[index - 1] + path[index] - corner
                    if magnitude[other] > magnitude[corner]:
                        corner, other = other, corner
                    # The two arms of a V share a corner.
                    if count > 1 and new_path[count - 2] == corner:
                        corner = other
                    new_path[count] = corner
                    count += 1
                new_path[count] = path[index]
                count += 1
            new_offsets[chain + 1] = count


def compare_sides(
    const uint8_t[:, :, ::1] labels,
    const int32_t[:, :, ::1] edgelets,
    Py_ssize_t nearest,
    Py_ssize_t farthest,
    float[::1] distances,
):
    """Measure one minus the Bhattacharyya coefficient of each edgelet's two sides.

    A side is the edgelet moved by ``nearest`` to ``farthest`` pixels along the
    normal of its chord. Each pixel has several labels below 64, which all enter
    one histogram. Where either side leaves the image, the two count as equal.
    """
    cdef Py_ssize_t index, depth, pixel, row, column, down, right, label, n_pairs
    cdef Py_ssize_t length = edgelets.shape[1], n_labels = labels.shape[2]
    cdef int32_t[2][BINS] counts
    cdef double normal_down, normal_right, scale, overlap
    cdef const uint8_t* ahead
    cdef const uint8_t* behind
    with nogil:
        for index in range(edgelets.shape[0]):
            # 1. Find the normal of the chord.
            normal_down = edgelets[index, length - 1, 1] - edgelets[index, 0, 1]
            normal_right = edgelets[index, 0, 0] - edgelets[index, length - 1, 0]
            scale = 1 / max(sqrt(normal_down ** 2 + normal_right ** 2), 1.0)

            # 2. Count the labels on both sides.
            n_pairs, overlap = 0, 0
            for label in range(BINS):
                counts[0][label] = counts[1][label] = 0
            for depth in range(nearest, farthest + 1):
                down = <Py_ssize_t>floor(depth * scale * normal_down + 0.5)
                right = <Py_ssize_t>floor(depth * scale * normal_right + 0.5)
                for pixel in range(length):
                    row, column = edgelets[index, pixel, 0], edgelets[index, pixel, 1]
                    if (
                        max(down, -down) <= min(row, labels.shape[0] - 1 - row)
                        and max(right, -right)
                        <= min(column, labels.shape[1] - 1 - column)
                    ):
                        ahead = &labels[row + down, column + right, 0]
                        behind = &labels[row - down, column - right, 0]
                        n_pairs += 1
                        for label in range(n_labels):
                            counts[0][ahead[label] & (BINS - 1)] += 1
                            counts[1][behind[label] & (BINS - 1)] += 1

            # 3. Compare the two histograms.
            for label in range(BINS):
                overlap += sqrt(<double>counts[0][label] * counts[1][label])
            distances[index] = (n_pairs - overlap / n_labels) / (
                length * (farthest - nearest + 1)
            )


cdef struct Run:
    Py_ssize_t start, stop
    double rarity


cdef void find_rarest_run(
    const double* rarity,
    Py_ssize_t start,
    Py_ssize_t stop,
    int64_t* rising,
    Run* best,
) noexcept nogil:
    """Seek the run whose length times its least rarity is greatest.

    This is the largest rectangle under a histogram. `rising` is a stack of edgelets
    of rising rarity, and each is the weakest of a run that ends when it is popped.
    """
    cdef Py_ssize_t index, first, depth = 0
    cdef double weakest
    for index in range(start, stop + 1):
        while depth and (index == stop or rarity[rising[depth - 1]] >= rarity[index]):
            depth -= 1
            weakest = rarity[rising[depth]]
            first = rising[depth - 1] + 1 if depth else start
            if weakest * (index - first) > best.rarity:
                best[0] = Run(first, index, weakest * (index - first))
        rising[depth] = index
        depth += 1


cdef void take_runs(
    const double[:, ::1] rarity,
    Py_ssize_t start,
    Py_ssize_t stop,
    double least,
    int64_t* work,
    int64_t* stops,
    double* totals,
) noexcept nogil:
    """Take the rarest run of a range, and then those of what is left on each side."""
    cdef Py_ssize_t feature
    cdef Run best
    while start < stop:
        best = Run(start, start, least)
        for feature in range(rarity.shape[0]):
            find_rarest_run(&rarity[feature, 0], start, stop, work, &best)
        if best.start == best.stop:
            return
        stops[best.start], totals[best.start] = best.stop, best.rarity
        # Recursing into the shorter remainder alone keeps the stack shallow.
        if best.start - start < stop - best.stop:
            take_runs(rarity, start, best.start, least, work, stops, totals)
            start = best.stop
        else:
            take_runs(rarity, best.stop, stop, least, work, stops, totals)
            stop = best.start


def find_runs(
    const double[:, ::1] rarity,
    const int64_t[::1] offsets,
    double least,
    int64_t[::1] work,
    int64_t[::1] stops,
    double[::1] totals,
):
    """Take the rarest run of each chain by any feature, then of what is left.

    A run whose rarity exceeds ``least`` sets ``stops`` and ``totals`` at its start.
    """
    cdef Py_ssize_t chain
    with nogil:
        for chain in range(offsets.shape[0] - 1):
            take_runs(
                rarity, offsets[chain], offsets[chain + 1], least, &work[0], &stops[0],
                &totals[0],
            )


def adjust_ends(
    const float[::1] magnitude,
    const int64_t[:, ::1] paths,
    Py_ssize_t reach,
    int64_t[:, ::1] runs,
):
    """Move the ends of ordered runs to where the gradient falls to half their mean.

    Edgelets are cut blindly, so one may straddle the end of an edge. An end moves
    at most ``reach``, within its path, and up to the next run at most.
    """
    cdef Py_ssize_t run, index, start, stop, low, high, inward
    cdef double half
    with nogil:
        for run in range(runs.shape[0]):
            # 1. Find half the mean magnitude.
            start, stop, half = runs[run, 0], runs[run, 1], 0
            for index in range(start, stop):
                half += magnitude[index]
            half /= 2 * (stop - start)

            # 2. Bound the moves. At least 4 pixels stay.
            low = max(paths[run, 0], start - reach)
            high = min(paths[run, 1], stop + reach)
            if run > 0:
                low = max(low, runs[run - 1, 1])
            if run + 1 < runs.shape[0]:
                high = min(high, runs[run + 1, 0])
            inward = min(reach, (stop - start - 4) // 2)

            # 3. Move each end in over weak pixels, or else out over strong ones.
            while start < runs[run, 0] + inward and magnitude[start] < half:
                start += 1
            while start > low and min(magnitude[start - 1], magnitude[start]) >= half:
                start -= 1
            while stop > runs[run, 1] - inward and magnitude[stop - 1] < half:
                stop -= 1
            while stop < high and min(magnitude[stop - 1], magnitude[stop]) >= half:
                stop += 1
            runs[run, 0], runs[run, 1] = start, stop
