"""Greedy merging of adjacent regions by the mean strength of their boundary."""

from libc.stdint cimport int32_t, uint64_t

cdef enum:
    NONE = -1

# All that separates two regions. Its two ends, 2 * border + side, are linked into
# the regions' lists, and it is chained into a hash table by the pair of regions.
cdef struct Border:
    double queued  # its place in the queue, never above its cost
    double total
    int32_t length  # 0 once it is gone
    int32_t next_in_bucket
    int32_t[2] regions
    int32_t[2] next_end

cdef struct Region:
    int32_t first_end
    int32_t n_ends  # counts those of borders that are gone, too
    int32_t node  # in the merge tree

# A border that waits in the heap.
cdef struct Entry:
    double cost
    int32_t border

cdef struct Graph:
    Border* borders
    Region* regions
    int32_t* buckets
    uint64_t n_buckets

# 2 ** 64 over the golden ratio, the multiplier of Fibonacci hashing.
cdef uint64_t HASH_MULTIPLIER = 0x9E3779B97F4A7C15ULL


def merge_by_mean(
    Border[::1] borders,
    Region[::1] regions,
    int32_t[::1] buckets,
    Entry[::1] heap,
    int32_t[:, ::1] children,
    double[::1] heights,
):
    """Merge until one region is left. `borders` is sorted by `queued`.

    Merging never makes a border cheaper than the cheapest of its parts. So a
    border keeps its place in the queue, and only if it has become dearer by the
    time it comes up does it move to `heap`.
    """
    cdef Graph graph = Graph(&borders[0], &regions[0], &buckets[0], buckets.shape[0])
    cdef Py_ssize_t n_merges = 0, n_waiting = 0
    cdef int32_t index, cursor = 0, small, large
    cdef Border* border
    cdef double cost, height = 0
    with nogil:
        # Build the graph, in which arcs between the same regions become one border.
        for index in range(borders.shape[0]):
            if _register(&graph, index):
                _attach(&graph, 2 * index)
                _attach(&graph, 2 * index + 1)

        while n_merges < heights.shape[0] and (n_waiting or cursor < borders.shape[0]):
            # Take the next border, from the sorted array or from the heap.
            if cursor < borders.shape[0] and (
                n_waiting == 0 or borders[cursor].queued <= heap[0].cost
            ):
                index = cursor
                cursor += 1
            else:
                index = _pop(&heap[0], n_waiting)
                n_waiting -= 1
            border = &borders[index]
            if border.length == 0:
                continue

            # If it has become dearer, it must wait.
            cost = border.total / border.length
            if cost > border.queued:
                border.queued = cost
                _sift_up(&heap[0], n_waiting, Entry(cost, index))
                n_waiting += 1
                continue

            # Otherwise the region with fewer borders becomes part of the other.
            small, large = border.regions[0], border.regions[1]
            if regions[small].n_ends > regions[large].n_ends:
                small, large = large, small
            height = max(height, cost)
            heights[n_merges] = height
            children[n_merges, 0] = regions[small].node
            children[n_merges, 1] = regions[large].node
            regions[large].node = <int32_t>(regions.shape[0] + n_merges)
            n_merges += 1
            _unregister(&graph, index)
            border.length = 0
            _hand_over(&graph, small, large)


cdef inline void _hand_over(Graph* graph, int32_t small, int32_t large) noexcept nogil:
    """Make the borders of one region those of another."""
    cdef int32_t following, end = graph.regions[small].first_end
    cdef Border* border
    while end != NONE:
        border = &graph.borders[end >> 1]
        following = border.next_end[end & 1]
        if border.length:
            _unregister(graph, end >> 1)
            border.regions[end & 1] = large
            if _register(graph, end >> 1):
                _attach(graph, end)
        end = following


cdef inline void _attach(Graph* graph, int32_t end) noexcept nogil:
    """Put one end of a border first in its region's list."""
    cdef Border* border = &graph.borders[end >> 1]
    cdef Region* region = &graph.regions[border.regions[end & 1]]
    border.next_end[end & 1] = region.first_end
    region.first_end = end
    region.n_ends += 1


cdef inline uint64_t _pair(const Border* border) noexcept nogil:
    """Return the key of a border's two regions, whichever way round they stand."""
    cdef uint64_t a = border.regions[0], b = border.regions[1]
    return min(a, b) << 32 | max(a, b)


cdef inline int32_t* _find(Graph* graph, int32_t index) noexcept nogil:
    """Return the link to the border between the same regions, or the chain's end."""
    cdef uint64_t pair = _pair(&graph.borders[index])
    cdef uint64_t mixed = (pair * HASH_MULTIPLIER) >> 32
    # Scaling 32 bits to the number of buckets is quicker than a remainder.
    cdef int32_t* link = &graph.buckets[(mixed * graph.n_buckets) >> 32]
    while link[0] != NONE and _pair(&graph.borders[link[0]]) != pair:
        link = &graph.borders[link[0]].next_in_bucket
    return link


cdef inline void _unregister(Graph* graph, int32_t index) noexcept nogil:
    _find(graph, index)[0] = graph.borders[index].next_in_bucket


cdef inline bint _register(Graph* graph, int32_t index) noexcept nogil:
    """Enter a border in the table, and tell whether it is the one that remains.

    Of two borders between the same regions, the earlier in the queue takes over.
    """
    cdef int32_t* link = _find(graph, index)
    cdef Border* kept = &graph.borders[index]
    cdef Border* gone
    if link[0] == NONE:
        link[0], kept.next_in_bucket = index, NONE
        return True
    gone = &graph.borders[link[0]]
    if gone.queued <= kept.queued:
        kept, gone = gone, kept
    else:
        link[0], kept.next_in_bucket = index, gone.next_in_bucket
    kept.total += gone.total
    kept.length += gone.length
    gone.length = 0
    return link[0] == index


cdef inline void _sift_up(Entry* heap, Py_ssize_t slot, Entry entry) noexcept nogil:
    """Put an entry into a binary min-heap, at the index `slot` or above it."""
    while slot and heap[(slot - 1) >> 1].cost > entry.cost:
        heap[slot] = heap[(slot - 1) >> 1]
        slot = (slot - 1) >> 1
    heap[slot] = entry


cdef inline int32_t _pop(Entry* heap, Py_ssize_t size) noexcept nogil:
    """Remove the cheapest entry, and return its border."""
    cdef int32_t cheapest = heap[0].border
    cdef Py_ssize_t slot = 0, child = 1
    while child < size - 1:
        child += heap[child + 1].cost < heap[child].cost
        heap[slot] = heap[child]
        slot, child = child, 2 * child + 1
    _sift_up(heap, slot, heap[size - 1])
    return cheapest
