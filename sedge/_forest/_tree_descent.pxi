# Send many samples down many trees.

cdef enum:
    DESCENT_BATCH = 512  # walkers, which at 16 bytes each stay in the first cache
    GROUP = 8  # walkers whose nodes are kept in registers
    CACHED_STEPS = 5  # in one pass: more waste work in leaves, fewer mean more passes
    FETCHED_STEPS = 5  # likewise where each step waits for its node
    CACHED_TABLE_NODES = 8192  # a table's tree of this size takes 64 kB
    STRIP_ROWS = 16  # of a grid: with their patches' margins, they fit the second cache
    STEP_SHIFT = 9  # a feature less a threshold stays within this many bits

# The columns of `descend`'s nodes.
cdef struct Node:
    uint64_t offsets  # a in the low half and b in the high one, to be read in one load
    # (The jump to the right child << STEP_SHIFT) - threshold - 1, so that adding a
    # feature borrows from the jump unless it exceeds the threshold. All 0 in a leaf.
    uint32_t step
    int32_t value  # -1 unless it is a leaf

# The columns of `descend_table`'s nodes, whose features are single bytes. They take
# half the memory and fewer loads. A leaf has a jump of 0 and the threshold MAX_VALUE.
cdef struct TableNode:
    uint32_t test  # 256 x the byte's offset + the threshold
    uint32_t jump  # from this node to its left child

ctypedef fused AnyNode:
    Node
    TableNode

# One sample on its way down a tree.
cdef struct Walker:
    const void* node
    const uint8_t* sample

# Walkers, with room to fill up their last group, and where each one's value belongs.
cdef struct Batch:
    Walker[DESCENT_BATCH + GROUP] walkers
    int32_t[DESCENT_BATCH] places

# Evenly spaced samples for one tree, whose values have evenly spaced places.
cdef struct Run:
    Walker first
    Py_ssize_t place, count, sample_step, place_step


cdef inline const AnyNode* next_node(
    const AnyNode* node, const uint8_t* sample
) noexcept nogil:
    """Take one step, with no branch. From a leaf it leads back to the leaf."""
    cdef int32_t feature
    if AnyNode is TableNode:
        return node + (
            <size_t>node.jump + (sample[node.test >> 8] > (<const uint8_t*>node)[0])
        )
    else:
        feature = sample[<uint32_t>node.offsets] - sample[node.offsets >> 32]
        return node + (<uint32_t>(node.step + feature) >> STEP_SHIFT)


cdef inline uint32_t outcome(const AnyNode* node, const AnyNode* nodes) noexcept nogil:
    """Return a leaf's value (in a table, its index), or else set the top bit."""
    if AnyNode is TableNode:
        return <uint32_t>(node - nodes) | <uint32_t>(node.jump != 0) << 31
    else:
        return node.value


cdef inline void advance(
    Walker* walkers, Py_ssize_t n, const AnyNode* nodes, int n_steps
) noexcept nogil:
    """Step each walker, a group at a time so that their loads overlap."""
    cdef const AnyNode* at[GROUP]
    cdef Walker* end = walkers + n
    cdef int g
    while walkers < end:
        for g in range(GROUP):
            at[g] = <const AnyNode*>walkers[g].node
        for _ in range(n_steps):
            for g in range(GROUP):
                at[g] = next_node(at[g], walkers[g].sample)
        for g in range(GROUP):
            walkers[g].node = at[g]
            prefetch(at[g])
        walkers += <int>GROUP


cdef void walk_to_leaves(
    Batch* batch, Py_ssize_t n, const AnyNode* nodes, bint is_cached, int32_t* values
) noexcept nogil:
    """Advance all samples together, with no branch that depends on one of them.

    Stepping and dropping finished samples are separate passes: in one pass, each
    store's address would wait for a whole chain of loads, at twice the cost.
    """
    cdef Walker* walkers = batch.walkers
    cdef Walker walker
    cdef Py_ssize_t i, n_walking, place
    cdef bint is_first = True
    cdef uint32_t value
    while n:
        # 1. Fill up the last group, and take some steps.
        for i in range(GROUP):
            walkers[n + i] = walkers[0]
        if is_cached or is_first:  # the top of any tree stays in the cache
            advance(walkers, n, nodes, CACHED_STEPS)
        if not is_cached:  # single steps give each prefetch a whole pass to arrive
            for _ in range(FETCHED_STEPS):
                advance(walkers, n, nodes, 1)
        is_first = False
        # 2. Write down every walker's value, and keep those not yet in a leaf: their
        # values are negative, and are overwritten later.
        n_walking = 0
        for i in range(n):
            walker, place = walkers[i], batch.places[i]
            value = outcome(<const AnyNode*>walker.node, nodes)
            values[place] = value
            walkers[n_walking], batch.places[n_walking] = walker, place
            n_walking += value >> 31
        n = n_walking


cdef void descend_batch(
    const uint8_t* data,
    const int64_t* addresses,
    Py_ssize_t n,
    const AnyNode* nodes,
    Py_ssize_t root,
    bint is_cached,
    int32_t* values,
) noexcept nogil:
    """Send up to a batch of samples down one tree."""
    cdef Batch batch
    cdef Py_ssize_t i
    for i in range(n):
        batch.walkers[i], batch.places[i] = Walker(nodes + root, data + addresses[i]), i
    walk_to_leaves(&batch, n, nodes, is_cached, values)


cdef int32_t next_root(
    const int32_t* roots, Py_ssize_t n, int32_t previous
) noexcept nogil:
    """Return the least root above the previous one, or -1."""
    cdef int32_t least = -1
    cdef Py_ssize_t i
    for i in range(n):
        if roots[i] > previous and (least < 0 or roots[i] < least):
            least = roots[i]
    return least


cdef inline Py_ssize_t add_run(
    Batch* batch, Py_ssize_t n, Run run, const Node* nodes, int32_t* values
) noexcept nogil:
    """Add a run to a batch of `n`, which walks whenever it is full. Return its size."""
    for _ in range(run.count):
        batch.walkers[n], batch.places[n] = run.first, run.place
        run.first.sample += run.sample_step
        run.place += run.place_step
        n += 1
        if n == DESCENT_BATCH:
            walk_to_leaves(batch, n, nodes, False, values)
            n = 0
    return n


def descend_grid(
    const uint8_t[::1] data,
    Py_ssize_t down,
    Py_ssize_t across,
    const int32_t[:, ::1] nodes,
    const int32_t[:, :, ::1] roots,
    int32_t[:, :, ::1] values,
):
    """Fill `values[k, row, column]` from the tree `roots[row, column, k]`, or with 0.

    `roots` repeats over the grid, and is negative where there is no tree. The sample in
    a row and column has the address `row * down + column * across`.
    """
    cdef Py_ssize_t n_trees = values.shape[0], n_rows = values.shape[1]
    cdef Py_ssize_t n_columns = values.shape[2], period = roots.shape[0]
    cdef Py_ssize_t top = 0, row, column, k, n = 0
    cdef const Node* table = <const Node*>&nodes[0, 0]
    cdef int32_t* out = &values[0, 0, 0]
    cdef int32_t root = -1
    cdef Batch batch
    cdef Run run
    run.sample_step, run.place_step = period * across, period
    with nogil:
        memset(out, 0, n_columns * n_rows * n_trees * sizeof(int32_t))
        # All trees visit a strip while it is in the cache. Each takes its samples one
        # after another, since neighbours tend to go the same way.
        while top < n_rows:
            root = next_root(&roots[0, 0, 0], period * period * n_trees, root)
            if root < 0:
                top += STRIP_ROWS
                continue
            for row in range(top, min(top + STRIP_ROWS, n_rows)):
                for column in range(min(period, n_columns)):
                    for k in range(n_trees):
                        if roots[row % period, column, k] == root:
                            run.first.node = table + root
                            run.first.sample = &data[row * down + column * across]
                            run.place = (k * n_rows + row) * n_columns + column
                            run.count = (n_columns - column + period - 1) // period
                            n = add_run(&batch, n, run, table, out)
        walk_to_leaves(&batch, n, table, False, out)


def descend(
    const uint8_t[::1] data,
    const int64_t[::1] addresses,
    const int32_t[:, ::1] nodes,
    const int32_t[::1] roots,
    int32_t[:, ::1] values,
):
    """Fill `values[tree, sample]` with the value of the leaf that is reached."""
    cdef Py_ssize_t n = addresses.shape[0], tree, batch, start
    with nogil:
        for batch in range((n + DESCENT_BATCH - 1) // DESCENT_BATCH):
            start = batch * DESCENT_BATCH
            for tree in range(roots.shape[0]):
                descend_batch(
                    &data[0],
                    &addresses[start],
                    min(<Py_ssize_t>DESCENT_BATCH, n - start),
                    <const Node*>&nodes[0, 0],
                    roots[tree],
                    False,
                    &values[tree, start],
                )


def descend_table(
    const uint8_t[::1] data,
    const int64_t[::1] addresses,
    const uint32_t[:, ::1] nodes,
    const int32_t[::1] roots,
    const int32_t[::1] node_values,
    int32_t[:, ::1] values,
):
    """Do as `descend` for the nodes of a table, whose values are kept beside them."""
    cdef Py_ssize_t n = addresses.shape[0], tree, batch, start, size, i
    cdef bint is_cached = nodes.shape[0] <= CACHED_TABLE_NODES * roots.shape[0]
    cdef int32_t* reached
    with nogil:
        # Tree by tree, since a table's trees are larger than its batches of rows.
        for tree in range(roots.shape[0]):
            for batch in range((n + DESCENT_BATCH - 1) // DESCENT_BATCH):
                start = batch * DESCENT_BATCH
                size = min(<Py_ssize_t>DESCENT_BATCH, n - start)
                reached = &values[tree, start]
                descend_batch(
                    &data[0],
                    &addresses[start],
                    size,
                    <const TableNode*>&nodes[0, 0],
                    roots[tree],
                    is_cached,
                    reached,
                )
                for i in range(size):
                    reached[i] = node_values[reached[i]]
