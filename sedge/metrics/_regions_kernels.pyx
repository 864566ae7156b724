"""Statistics of the overlaps between one annotator's regions and a hierarchy's cuts."""

from libc.math cimport log2
from libc.stdint cimport int32_t, int64_t

cpdef enum:
    # The columns of `sums`. Divided by the number of pixels, the first four are:
    COVERED  # the covering of the true regions,
    INFORMATION  # the variation of information in bits,
    GLOBAL_ERROR  # the global consistency error,
    LOCAL_ERROR  # and the local one.
    SPLIT_PAIRS  # Ordered pairs of pixels that one side unites and the other parts.
    N_SUMS


def compare_cuts(
    int32_t[::1] starts,
    int32_t[::1] segments,
    double[::1] overlaps,
    const int32_t[:, ::1] children,
    const int64_t[::1] n_merges,
    const double[::1] areas,
    int32_t[:, ::1] scratch,
    double[:, ::1] sums,
    double[::1] region_ious,
    double[::1] segment_ious,
):
    """Score the cuts after each of the increasing `n_merges`.

    `starts`, `segments` and `overlaps` are the contingency table in CSR form, with
    a row per true region and a column per leaf. It is consumed: each cut pools the
    columns of the cut before, so coarse cuts cost next to nothing. `areas` has an
    item per node of the tree. The IoUs are raised to the best that each true region
    and each node attains.
    """
    cdef Py_ssize_t cut, merge, node, done = 0
    cdef Py_ssize_t n_leaves = areas.shape[0] - children.shape[0]
    # For each node, the segment that holds it in the current cut.
    cdef int32_t* ancestors = &scratch[0, 0]
    # For each segment, its entry in the row that is being pooled, or -1.
    cdef int32_t* places = &scratch[1, 0]
    with nogil:
        for node in range(areas.shape[0]):
            ancestors[node], places[node] = <int32_t>node, -1
        for cut in range(n_merges.shape[0]):
            # Make the new merges, latest first, so that each hands down its ancestor.
            for merge in range(n_merges[cut] - 1, done - 1, -1):
                ancestors[children[merge, 0]] = ancestors[n_leaves + merge]
                ancestors[children[merge, 1]] = ancestors[n_leaves + merge]
            done = n_merges[cut]
            _pool_columns(starts, segments, overlaps, ancestors, places)
            _sum_up(
                starts, segments, overlaps, areas, sums[cut], region_ious, segment_ious
            )


cdef void _pool_columns(
    int32_t[::1] starts,
    int32_t[::1] segments,
    double[::1] overlaps,
    const int32_t* ancestors,
    int32_t* places,
) noexcept nogil:
    """Add up, in place, the entries of a row whose segments have been merged."""
    cdef int32_t region, entry, segment, first = 0, n_kept = 0
    for region in range(starts.shape[0] - 1):
        for entry in range(first, starts[region + 1]):
            segment = ancestors[segments[entry]]
            if places[segment] < 0:
                places[segment] = n_kept
                segments[n_kept], overlaps[n_kept] = segment, overlaps[entry]
                n_kept += 1
            else:
                overlaps[places[segment]] += overlaps[entry]
        # Close the shortened row, and clear its places for the next.
        first = starts[region + 1]
        starts[region + 1] = n_kept
        for entry in range(starts[region], n_kept):
            places[segments[entry]] = -1


cdef void _sum_up(
    const int32_t[::1] starts,
    const int32_t[::1] segments,
    const double[::1] overlaps,
    const double[::1] areas,
    double[::1] sums,
    double[::1] region_ious,
    double[::1] segment_ious,
) noexcept nogil:
    """Add each entry's part to the scores of one cut."""
    cdef int32_t region, entry
    cdef double region_area, segment_area, shared, iou, best, split, merged
    cdef double split_error = 0, merge_error = 0
    for region in range(starts.shape[0] - 1):
        region_area = best = 0
        for entry in range(starts[region], starts[region + 1]):
            region_area += overlaps[entry]
        for entry in range(starts[region], starts[region + 1]):
            shared, segment_area = overlaps[entry], areas[segments[entry]]
            # Covering, in both directions.
            iou = shared / (region_area + segment_area - shared)
            best = max(best, iou)
            segment_ious[segments[entry]] = max(segment_ious[segments[entry]], iou)
            # Consistency: the shares of the region and the segment outside the other.
            split, merged = 1 - shared / region_area, 1 - shared / segment_area
            split_error += shared * split
            merge_error += shared * merged
            sums[LOCAL_ERROR] += shared * min(split, merged)
            # The two conditional entropies, and the pairs that Rand's index faults.
            sums[INFORMATION] += shared * log2(region_area * segment_area / shared**2)
            sums[SPLIT_PAIRS] += shared * (region_area + segment_area - 2 * shared)
        sums[COVERED] += region_area * best
        region_ious[region] = max(region_ious[region], best)
    sums[GLOBAL_ERROR] = min(split_error, merge_error)
