"""Merge trees: of n leaves, merge i joins the nodes children[i] into node n + i."""

from libc.stdint cimport INT32_MAX, int32_t

ctypedef fused height_t:
    float
    double


cdef inline int32_t _root(int32_t* parents, int32_t item) noexcept nogil:
    """Find the root in a union-find forest, halving the path on the way."""
    while parents[item] != item:
        parents[item] = parents[parents[item]]
        item = parents[item]
    return item


def has_marked_pixels(const height_t[:, ::1] ucm):
    """Tell whether a contour map is other than 0 on any of its pixels."""
    cdef Py_ssize_t y, x
    cdef const height_t* row
    cdef int is_marked = False
    with nogil:
        for y in range(1, ucm.shape[0], 2):
            row = &ucm[y, 1]
            for x in range(ucm.shape[1] // 2):
                is_marked |= row[2 * x] != 0
    return is_marked != 0


def label_regions(
    const height_t[:, ::1] ucm,
    double height,
    int32_t[:, ::1] labels,
    int32_t[::1] parents,
):
    """Label, in reading order, the regions that cracks above `height` enclose.

    Returns their number. A run is a stretch of one row without such a crack.
    """
    cdef Py_ssize_t y, x
    cdef height_t limit = <height_t>height
    cdef int32_t run = 0, n_runs = 0, n_regions = 0, parent, joined, a, b
    with nogil:
        # Number the runs, and unite each with those above that it is open to.
        for y in range(labels.shape[0]):
            for x in range(labels.shape[1]):
                if x == 0 or ucm[2 * y + 1, 2 * x] > limit:
                    run, joined = n_runs, -1
                    parents[run] = run
                    n_runs += 1
                labels[y, x] = run
                if y and ucm[2 * y, 2 * x + 1] <= limit and labels[y - 1, x] != joined:
                    joined = labels[y - 1, x]
                    a, b = _root(&parents[0], run), _root(&parents[0], joined)
                    parents[max(a, b)] = min(a, b)

        # Replace each run's parent by its region. A parent precedes its children, so
        # it holds its region already.
        for run in range(n_runs):
            parent = parents[run]
            parents[run] = n_regions if parent == run else parents[parent]
            n_regions += parent == run

        for y in range(labels.shape[0]):
            for x in range(labels.shape[1]):
                labels[y, x] = parents[labels[y, x]]
    return n_regions


def span_regions(
    const int32_t[:, ::1] pairs,
    int32_t[::1] parents,
    int32_t[:, ::1] children,
    int32_t[::1] used,
):
    """Merge along `pairs` in their order (Kruskal), noting which ones are `used`."""
    cdef Py_ssize_t pair, n_merges = 0, n_leaves = children.shape[0] + 1
    cdef int32_t a, b
    with nogil:
        for pair in range(pairs.shape[0]):
            a = _root(&parents[0], pairs[pair, 0])
            b = _root(&parents[0], pairs[pair, 1])
            if a != b:
                children[n_merges, 0], children[n_merges, 1] = a, b
                parents[a] = parents[b] = <int32_t>(n_leaves + n_merges)
                used[n_merges] = <int32_t>pair
                n_merges += 1


def inherit(const int32_t[:, ::1] children, Py_ssize_t n_leaves, int32_t[::1] values):
    """Pass values down from each merge to its children."""
    cdef Py_ssize_t merge
    with nogil:
        for merge in range(children.shape[0] - 1, -1, -1):
            values[children[merge, 0]] = values[n_leaves + merge]
            values[children[merge, 1]] = values[n_leaves + merge]


def accumulate(const int32_t[:, ::1] children, double[:, ::1] sums):
    """Fill the rows of the merges with the sums of their children's rows."""
    cdef Py_ssize_t merge, k, n_leaves = children.shape[0] + 1
    with nogil:
        for merge in range(children.shape[0]):
            for k in range(sums.shape[1]):
                sums[n_leaves + merge, k] = (
                    sums[children[merge, 0], k] + sums[children[merge, 1], k]
                )


def find_merges(
    const int32_t[:, ::1] children,
    const int32_t[:, ::1] pairs,
    int32_t[:, ::1] work,
    int32_t[::1] merges,
):
    """Find the merge that unites each pair of leaves, or -1 for a leaf with itself.

    Each merge links a leaf of its smaller child to one of its larger child. Paths
    along these links are short, and the last link on a path is the answer.
    """
    cdef Py_ssize_t n_leaves = children.shape[0] + 1, pair
    # For each node: the leaf at which its links end, and its number of leaves.
    cdef int32_t* head = &work[0, 0]
    cdef int32_t* size = &work[1, 0]
    # For each leaf: the leaf to which it is linked, and by which merge.
    cdef int32_t* link = &work[2, 0]
    cdef int32_t* linked_at = &work[3, 0]
    cdef int32_t merge, a, b, earlier
    with nogil:
        # Make the links.
        for a in range(n_leaves):
            head[a], size[a], linked_at[a] = a, 1, INT32_MAX
        for merge in range(n_leaves - 1):
            a, b = children[merge, 0], children[merge, 1]
            if size[a] > size[b]:
                a, b = b, a
            link[head[a]], linked_at[head[a]] = head[b], merge
            head[n_leaves + merge], size[n_leaves + merge] = head[b], size[a] + size[b]

        # Follow the earlier link of the two, until the paths meet.
        for pair in range(pairs.shape[0]):
            a, b, merge = pairs[pair, 0], pairs[pair, 1], -1
            while a != b:
                earlier = a if linked_at[a] < linked_at[b] else b
                merge = linked_at[earlier]
                b = a ^ b ^ earlier  # the other of the two, without a branch
                a = link[earlier]
            merges[pair] = merge


def fill_seeded_regions(
    const int32_t[::1] labels, Py_ssize_t width, int32_t[::1] seeds, int32_t[::1] queue
):
    """Grow the positive `seeds` breadth first, each within its own region."""
    cdef Py_ssize_t[4] steps = [-width, width, -1, 1]
    cdef bint[4] is_inside
    cdef Py_ssize_t pixel, other, side, column, head = 0, tail = 0
    cdef Py_ssize_t size = labels.shape[0]
    with nogil:
        for pixel in range(size):
            if seeds[pixel]:
                queue[tail] = <int32_t>pixel
                tail += 1
        while head < tail:
            pixel = queue[head]
            head += 1
            column = pixel % width
            is_inside[0], is_inside[1] = pixel >= width, pixel + width < size
            is_inside[2], is_inside[3] = column > 0, column + 1 < width
            for side in range(4):
                other = pixel + steps[side]
                if not is_inside[side] or seeds[other]:
                    continue
                if labels[other] == labels[pixel]:
                    seeds[other] = seeds[pixel]
                    queue[tail] = <int32_t>other
                    tail += 1


def join_to_seeds(const int32_t[:, ::1] pairs, int32_t n_seeds, int32_t[::1] parents):
    """Merge along `pairs`, keeping the first `n_seeds` nodes apart.

    Leaves in `parents` the seed of each node, or a later node if it reaches none.
    """
    cdef Py_ssize_t pair
    cdef int32_t a, b
    with nogil:
        for pair in range(pairs.shape[0]):
            a = _root(&parents[0], pairs[pair, 0])
            b = _root(&parents[0], pairs[pair, 1])
            if max(a, b) >= n_seeds:
                parents[max(a, b)] = min(a, b)
        for a in range(parents.shape[0]):
            parents[a] = parents[parents[a]]
