"""Edge Boxes' loops. A box is (top, left, bottom, right), open at the far ends."""

from libc.math cimport M_PI, fabs
from libc.stdint cimport int32_t, int64_t

cdef enum:
    TOP = 0
    LEFT = 1
    BOTTOM = 2
    RIGHT = 3
    NONE = -1
    # A longer line becomes several groups, which `link_groups` joins again. The limit
    # bounds the search for a group's next pixel.
    MAX_GROUP = 64

cpdef enum:
    # The side of the squares by which the contours are filed.
    CELL = 8

# A pixel that touches a growing group, and how far the edge turns on the way to it.
cdef struct Offer:
    int32_t pixel
    float turn


def grow_groups(
    const int32_t[:, ::1] neighbours, const float[::1] angles, int32_t[::1] groups
):
    """Number the groups of edge pixels in `groups`, which starts as -1; count them.

    `neighbours` lists the 8 edge pixels around each, with -1 where there is none.
    """
    cdef Offer[8 * MAX_GROUP] offers
    cdef Py_ssize_t seed, pixel, _size, side, index, best, n_offers
    cdef int32_t other, n_groups = 0
    cdef float turn, turned
    with nogil:
        for seed in range(groups.shape[0]):
            if groups[seed] != NONE:
                continue
            pixel, n_offers, turned = seed, 0, 0
            for _size in range(MAX_GROUP):
                # 1. Take the pixel, and note its free neighbours.
                groups[pixel] = n_groups
                for side in range(8):
                    other = neighbours[pixel, side]
                    if other != NONE and groups[other] == NONE:
                        turn = <float>fabs(angles[other] - angles[pixel])
                        offers[n_offers] = Offer(other, min(turn, <float>M_PI - turn))
                        n_offers += 1

                # 2. Go on to the free one that turns least, up to a right angle in all.
                best = NONE
                for index in range(n_offers):
                    if groups[offers[index].pixel] == NONE and (
                        best == NONE or offers[index].turn < offers[best].turn
                    ):
                        best = index
                if best == NONE:
                    break
                pixel = offers[best].pixel
                turned += offers[best].turn
                if turned >= M_PI / 2:
                    break
                n_offers -= 1
                offers[best] = offers[n_offers]
            n_groups += 1
    return n_groups


def link_groups(
    const int64_t[:, ::1] pairs,
    const double[::1] affinities,
    int32_t[:, ::1] bounds,
    double[::1] strengths,
    double[::1] weights,
    int64_t[::1] parents,
):
    """Join groups into ever longer contours, by pairs in order of falling affinity.

    Each array after `affinities` has a row per group, and as many again for the
    contours. `parents` starts as 0, 1, 2, ..., and `weights` as `strengths`. A contour
    ends up with its strength times the range of affinities over which it stands alone.
    """
    cdef Py_ssize_t index, side, first, second, joint = parents.shape[0] // 2
    with nogil:
        for index in range(pairs.shape[0]):
            first = _root(&parents[0], pairs[index, 0])
            second = _root(&parents[0], pairs[index, 1])
            if first == second:
                continue
            parents[first] = parents[second] = joint
            for side in range(2):
                bounds[joint, side] = min(bounds[first, side], bounds[second, side])
            for side in range(2, 4):
                bounds[joint, side] = max(bounds[first, side], bounds[second, side])
            strengths[joint] = strengths[first] + strengths[second]
            weights[joint] = affinities[index] * strengths[joint]
            weights[first] -= affinities[index] * strengths[first]
            weights[second] -= affinities[index] * strengths[second]
            joint += 1


cdef inline int64_t _root(int64_t* parents, int64_t node) noexcept nogil:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


cdef class Scorer:
    """Scores boxes within one map. `_scoring.py` makes and explains the tables."""

    cdef const int32_t[:, ::1] corner_sums
    cdef const int32_t[:, ::1] edge_sums
    cdef const int64_t[:, ::1] row_starts
    cdef const int32_t[:, ::1] across_rows
    cdef const int64_t[:, ::1] column_starts
    cdef const int32_t[:, ::1] across_columns
    cdef const double[::1] factors

    def __init__(self, corner_sums, edge_sums, rows, columns, factors):
        self.corner_sums, self.edge_sums = corner_sums, edge_sums
        self.row_starts, self.across_rows = rows
        self.column_starts, self.across_columns = columns
        self.factors = factors

    def score(self, const int32_t[:, ::1] boxes, double[::1] scores):
        """Score boxes that lie within the map, with 0 for any that would get less."""
        cdef Py_ssize_t index
        with nogil:
            for index in range(boxes.shape[0]):
                scores[index] = self._score(&boxes[index, 0], 0)

    def refine(
        self, int32_t[:, ::1] boxes, double[::1] scores, double reach, double min_area
    ):
        """Move each side of each box while that raises its score.

        The first step is `reach` times the box's size. Each round halves it. No box
        shrinks below `min_area`, which is positive.
        """
        cdef Py_ssize_t index, side
        cdef int32_t* box
        cdef int32_t[2] steps
        cdef int32_t step
        with nogil:
            for index in range(boxes.shape[0]):
                box = &boxes[index, 0]
                steps[0] = <int32_t>(reach * (box[BOTTOM] - box[TOP]) + 0.5)
                steps[1] = <int32_t>(reach * (box[RIGHT] - box[LEFT]) + 0.5)
                while steps[0] or steps[1]:
                    for side in range(4):
                        step = steps[side % 2]
                        if not self._move(box, side, -step, min_area, &scores[index]):
                            self._move(box, side, step, min_area, &scores[index])
                    steps[0] //= 2
                    steps[1] //= 2

    cdef bint _move(
        self, int32_t* box, Py_ssize_t side, int32_t step, double least, double* score
    ) noexcept nogil:
        """Move a side if the score gains and the area stays `least`; tell if so."""
        cdef int32_t before = box[side]
        cdef int32_t limit = <int32_t>self.edge_sums.shape[side % 2] - 1
        cdef double moved
        box[side] = min(max(before + step, 0), limit)
        # Sides that have crossed make the area negative.
        if box[side] != before and _area(box) >= least:
            moved = self._score(box, score[0])
            if moved > score[0]:
                score[0] = moved
                return True
        box[side] = before
        return False

    cdef double _score(self, const int32_t* box, double least) noexcept nogil:
        """Return the score of a box, or `least` if that is more."""
        cdef int32_t top = box[TOP], left = box[LEFT]
        cdef int32_t bottom = box[BOTTOM], right = box[RIGHT]
        cdef int32_t down = (bottom - top) // 4, across = (right - left) // 4
        cdef double factor = self.factors[bottom - top + right - left]

        # 1. An upper bound: the contours that start inside, less the centre's edges.
        cdef int32_t total = _sum(self.corner_sums, top, left, bottom, right) - _sum(
            self.edge_sums, top + down, left + across, bottom - down, right - across
        )
        if total * factor <= least:
            return least

        # 2. Take away those that leave on the right, and then any that leave below.
        total -= _leaving(
            self.column_starts, self.across_columns, top, left, bottom, right, 2**31 - 1
        )
        if total * factor <= least:
            return least
        total -= _leaving(
            self.row_starts, self.across_rows, left, top, right, bottom, right
        )
        return max(total * factor, least)


cdef inline int32_t _sum(
    const int32_t[:, ::1] sums, int32_t top, int32_t left, int32_t bottom, int32_t right
) noexcept nogil:
    return (sums[bottom, right] - sums[top, right]) - (
        sums[bottom, left] - sums[top, left]
    )


cdef inline int32_t _leaving(
    const int64_t[:, ::1] starts,
    const int32_t[:, ::1] contours,
    int32_t top,
    int32_t left,
    int32_t bottom,
    int32_t right,
    int32_t max_bottom,
) noexcept nogil:
    """Weigh the contours that start in a box, leave it on the right, and end in time.

    That is by `max_bottom`. With rows and columns swapped, it serves the lower side.
    """
    cdef const int32_t* tops = &contours[TOP, 0]
    cdef const int32_t* lefts = &contours[LEFT, 0]
    cdef const int32_t* bottoms = &contours[BOTTOM, 0]
    cdef const int32_t* rights = &contours[RIGHT, 0]
    cdef const int32_t* weights = &contours[4, 0]
    cdef Py_ssize_t index, strip = right // CELL
    cdef int32_t total = 0
    for index in range(starts[strip, top // CELL], starts[strip, bottom // CELL + 1]):
        # Without branches, so that the compiler uses vector instructions.
        total += weights[index] & -(
            (tops[index] >= top)
            & (tops[index] < bottom)
            & (lefts[index] >= left)
            & (lefts[index] < right)
            & (rights[index] > right)
            & (bottoms[index] <= max_bottom)
        )
    return total


def suppress_overlaps(
    const int32_t[:, ::1] boxes, double max_overlap, int64_t[::1] kept
):
    """List in `kept` the boxes that overlap no earlier one of them; count these."""
    cdef Py_ssize_t index, earlier, n_kept = 0
    with nogil:
        for index in range(boxes.shape[0]):
            if n_kept == kept.shape[0]:
                break
            # The latest are closest in score, and so the likeliest to overlap.
            for earlier in range(n_kept - 1, -1, -1):
                if _overlaps(&boxes[index, 0], &boxes[kept[earlier], 0], max_overlap):
                    break
            else:
                kept[n_kept] = index
                n_kept += 1
    return n_kept


cdef inline bint _overlaps(
    const int32_t* first, const int32_t* second, double limit
) noexcept nogil:
    """Tell whether the intersection over union is above a limit."""
    cdef int32_t top = max(first[TOP], second[TOP])
    cdef int32_t left = max(first[LEFT], second[LEFT])
    cdef int32_t bottom = min(first[BOTTOM], second[BOTTOM])
    cdef int32_t right = min(first[RIGHT], second[RIGHT])
    cdef int32_t shared = max(bottom - top, 0) * max(right - left, 0)
    return shared > limit * (_area(first) + _area(second) - shared)


cdef inline int32_t _area(const int32_t* box) noexcept nogil:
    return (box[BOTTOM] - box[TOP]) * (box[RIGHT] - box[LEFT])
