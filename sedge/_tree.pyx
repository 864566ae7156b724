# sedge: vectorised
"""The tree core: grow one tree, and descend many.

A sample is an address in one array of bytes, and a feature is a pair of offsets: its
value is ``data[address + a] - data[address + b]``. That covers binned tables and
image patches alike, with no feature matrix. `sedge._forest._growing` checks all arguments.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from sedge._runtime._simd cimport prefetch

import numpy as np

include "sedge/_forest/_tree_labels.pxi"

cdef enum:
    MAX_VALUE = 255
    MAX_CLASSES = 256
    FEATURES_AT_ONCE = 64
    INSERTION_SORT_LIMIT = 16
    DESCENT_BATCH = 1024
    STEPS_AT_ONCE = 5
    CACHED_DEPTH = 10
    GROUP = 8

# The columns of `Grower.nodes`.
cdef struct GrownNode:
    int32_t feature  # -1 in a leaf
    int32_t threshold  # greater values go right
    int32_t child  # the left one; the right one follows it
    int32_t medoid
    int32_t start
    int32_t count
    int32_t n_blank
    int32_t depth

cdef struct Stride:
    int64_t at
    int64_t step

cdef struct Split:
    int32_t feature
    int32_t threshold
    double score

# The columns of `descend`'s nodes. A leaf is its own child, and its threshold is
# MAX_VALUE + 1 + its value, so stepping on from a leaf changes nothing.
cdef struct Node:
    int32_t a
    int32_t b
    int32_t threshold
    uint32_t child


@cython.final
cdef class Grower:
    """Grow one tree depth first, in instalments so that Python can interrupt it.

    `addresses` and `rows` are reordered so that each node's samples lie together.
    Without `labels`, the rows are plain class numbers.
    """

    cdef readonly object nodes
    cdef readonly int n_nodes
    cdef int32_t[:, ::1] node_table
    cdef int32_t[::1] pending
    cdef int n_pending
    cdef const uint8_t[::1] data
    cdef const int32_t[:, ::1] offsets
    cdef int32_t[::1] features
    cdef int64_t[::1] addresses, spare_addresses, chosen_addresses
    cdef int32_t[::1] rows, spare_rows, chosen_rows
    cdef LabelMapping mapping
    cdef bint structured, entropy
    cdef int n_classes, max_features, max_depth, min_split, min_leaf, blank
    cdef double min_share
    cdef uint64_t random
    cdef uint8_t[::1] classes
    cdef int32_t[MAX_CLASSES] class_counts
    cdef int16_t[:, ::1] values
    cdef int32_t[::1] keys
    cdef const int64_t[::1] purity

    def __init__(
        self, data, offsets, features, addresses, rows, labels, n_entries, purity,
        settings, seed,
    ):
        n = len(addresses)
        capacity = len(purity) - 1
        self.data, self.offsets, self.features = data, offsets, features
        self.addresses, self.rows, self.purity = addresses, rows, purity
        self.structured = labels is not None
        if self.structured:
            self.mapping = LabelMapping(labels, n_entries, settings, capacity, seed + 1)
        self.n_classes = settings.n_classes
        self.entropy = settings.criterion == "entropy"
        self.max_features = min(settings.max_features, len(features))
        self.max_depth = settings.max_depth
        self.min_leaf = settings.min_samples_leaf
        self.min_split = max(settings.min_samples_split, 2 * self.min_leaf)
        self.blank = settings.blank
        self.min_share = settings.min_share
        self.random = seed

        self.spare_addresses = np.empty(n, np.int64)
        self.spare_rows = np.empty(n, np.int32)
        self.chosen_addresses = np.empty(capacity, np.int64)
        self.chosen_rows = np.empty(capacity, np.int32)
        self.classes = np.empty(capacity, np.uint8)
        # The padding keeps the rows from sharing a cache set.
        self.values = np.empty((FEATURES_AT_ONCE, capacity + 32), np.int16)
        self.keys = np.empty(capacity, np.int32)
        self.nodes = np.empty((2 * (n // self.min_leaf) + 1, 8), np.int32)
        self.node_table = self.nodes
        self.pending = np.empty(min(n, self.max_depth) + 2, np.int32)
        self.add_node(0, n, 0)

    def grow(self, int64_t effort):
        """Work through about `effort` samples. Return whether the tree is whole."""
        cdef GrownNode* node
        with nogil:
            while self.n_pending and effort > 0:
                self.n_pending -= 1
                node = <GrownNode*>&self.node_table[self.pending[self.n_pending], 0]
                self.grow_node(node)
                effort -= node.count + 64
        return self.n_pending == 0

    cdef void add_node(self, int start, int count, int depth) noexcept nogil:
        cdef GrownNode* node = <GrownNode*>&self.node_table[self.n_nodes, 0]
        cdef int i, n_blank = 0
        for i in range(start, start + count):
            n_blank += self.rows[i] == self.blank
        node[0] = GrownNode(-1, 0, 0, self.rows[start], start, count, n_blank, depth)
        self.pending[self.n_pending] = self.n_nodes
        self.n_pending += 1
        self.n_nodes += 1

    cdef void grow_node(self, GrownNode* node) noexcept nogil:
        if node.count == 1 or node.count == node.n_blank:
            return
        cdef bint may_split = (
            node.count >= self.min_split
            and node.depth < self.max_depth
            and node.count - node.n_blank >= self.min_share * node.count
        )
        cdef int n = min(node.count, self.keys.shape[0]), n_seen = n, n_left
        cdef Stride stride = self.draw_stride(node.count)
        self.choose_samples(node, &stride, 0, n)
        # Rare labels may be missing from a sample, so look on through the node.
        while not self.labels_differ(n):
            if n_seen >= node.count or not may_split:
                node.medoid = self.chosen_rows[0]
                return
            self.choose_samples(node, &stride, 1, n)
            n_seen += n - 1
        if self.structured:
            node.medoid = self.mapping.medoid(&self.chosen_rows[0], self.blank)
        else:
            node.medoid = self.count_classes(n)
        if not may_split:
            return
        if self.structured:
            self.mapping.discretise(&self.classes[0])
        self.count_classes(n)
        cdef Split split = self.find_split(n)
        if split.feature < 0:
            return
        node.feature, node.threshold = split.feature, split.threshold
        node.child = self.n_nodes
        n_left = self.partition(node)
        self.add_node(node.start, n_left, node.depth + 1)
        self.add_node(node.start + n_left, node.count - n_left, node.depth + 1)

    cdef Stride draw_stride(self, int count) noexcept nogil:
        """Choose an order of a node's samples in which any run is spread out."""
        cdef int64_t step = <int64_t>(0.381966 * count), a = 0, b
        while a != 1:  # a step with no factor in common visits no sample twice
            step += 1
            a, b = step, count
            while b:
                a, b = b, a % b
        return Stride(draw_below(&self.random, count), step)

    cdef void choose_samples(
        self, const GrownNode* node, Stride* stride, int first, int n
    ) noexcept nogil:
        """Take the next samples of a node as the chosen ones from `first` to `n`."""
        cdef int64_t at = stride.at
        cdef int i
        for i in range(first, n):
            self.chosen_addresses[i] = self.addresses[node.start + at]
            self.chosen_rows[i] = self.rows[node.start + at]
            at += stride.step
            at -= node.count * (at >= node.count)
        stride.at = at

    cdef bint labels_differ(self, int n) noexcept nogil:
        """Map the chosen labels to bits or classes, and tell whether those vary."""
        cdef int i
        if self.structured:
            return self.mapping.apply_tests(&self.chosen_rows[0], n)
        for i in range(n):
            self.classes[i] = self.chosen_rows[i]
        return self.class_counts[self.count_classes(n)] < n

    cdef int count_classes(self, int n) noexcept nogil:
        """Fill `class_counts`, and return the commonest class."""
        cdef int i, commonest = 0
        memset(self.class_counts, 0, self.n_classes * sizeof(int32_t))
        for i in range(n):
            self.class_counts[self.classes[i]] += 1
        for i in range(self.n_classes):
            if self.class_counts[i] > self.class_counts[commonest]:
                commonest = i
        return commonest

    cdef Split find_split(self, int n) noexcept nogil:
        """Try `max_features` random features, and more while none can split."""
        cdef Split best = Split(-1, 0, -INFINITY)
        cdef int32_t[FEATURES_AT_ONCE] a, b
        cdef int32_t* features = &self.features[0]
        cdef int16_t* values = &self.values[0, 0]
        cdef Py_ssize_t pitch = self.values.shape[1]
        cdef const uint8_t* sample
        cdef int n_features = self.features.shape[0], n_tried = 0, size, f, i
        while n_tried < (self.max_features if best.feature >= 0 else n_features):
            size = self.max_features - n_tried % self.max_features
            size = min(size, <int>FEATURES_AT_ONCE, n_features - n_tried)
            for f in range(n_tried, n_tried + size):
                i = f + draw_below(&self.random, n_features - f)
                features[f], features[i] = features[i], features[f]
                a[f - n_tried] = self.offsets[features[f], 0]
                b[f - n_tried] = self.offsets[features[f], 1]
            # Sample by sample, since one sample's features share cache lines.
            for i in range(n):
                sample = &self.data[self.chosen_addresses[i]]
                for f in range(size):
                    values[f * pitch + i] = sample[a[f]] - sample[b[f]]
            for f in range(size):
                if self.sort_by_value(values + f * pitch, n):
                    self.sweep(features[n_tried + f], n, &best)
            n_tried += size
        return best

    cdef bint sort_by_value(self, const int16_t* values, int n) noexcept nogil:
        """Fill `keys` with 256 x value + class, by value. Return whether they vary."""
        cdef int32_t[2 * MAX_VALUE + 2] buckets
        cdef int32_t* starts = buckets + <int>MAX_VALUE
        cdef int32_t* keys = &self.keys[0]
        cdef const uint8_t* classes = &self.classes[0]
        cdef int16_t low = values[0], high = values[0]
        cdef int i, j, key
        for i in range(n):
            low = min(low, values[i])
            high = max(high, values[i])
        if low == high:
            return False
        if n <= INSERTION_SORT_LIMIT:
            for i in range(n):
                key = 256 * values[i] + classes[i]
                for j in range(i):
                    keys[j], key = min(keys[j], key), max(keys[j], key)
                keys[i] = key
            return True
        memset(starts + low, 0, (high - low + 1) * sizeof(int32_t))
        for i in range(n):
            starts[values[i]] += 1
        j = 0
        for i in range(low, high + 1):
            starts[i], j = j, j + starts[i]
        for i in range(n):
            j = starts[values[i]]
            starts[values[i]] = j + 1
            keys[j] = 256 * values[i] + classes[i]
        return True

    cdef void sweep(self, int feature, int n, Split* best) noexcept nogil:
        """Move the sorted samples left one by one, keeping the purest split.

        `purity[c]` is c * c for Gini impurity, and c log c for entropy.
        """
        cdef int32_t[MAX_CLASSES] moved
        cdef const int64_t* purity = &self.purity[0]
        cdef const int32_t* keys = &self.keys[0]
        cdef int64_t left = 0, right = 0
        cdef double score
        cdef int i, k, count, n_left
        for k in range(self.n_classes):
            moved[k] = 0
            right += purity[self.class_counts[k]]
        for i in range(n - self.min_leaf):
            k = keys[i] & 255
            count = moved[k]
            moved[k] = count + 1
            left += purity[count + 1] - purity[count]
            count = self.class_counts[k] - count
            right += purity[count - 1] - purity[count]
            n_left = i + 1
            if keys[i] >> 8 == keys[i + 1] >> 8 or n_left < self.min_leaf:
                continue
            if self.entropy:
                score = left + right - purity[n_left] - purity[n - n_left]
            else:
                score = <double>left / n_left + <double>right / (n - n_left)
            if score > best.score:
                count = (keys[i] >> 8) + (keys[i + 1] >> 8) - 1
                best[0] = Split(feature, count >> 1, score)

    cdef int partition(self, const GrownNode* node) noexcept nogil:
        """Put the left child's samples first, keeping their order, and count them."""
        cdef const uint8_t* a = &self.data[0] + self.offsets[node.feature, 0]
        cdef const uint8_t* b = &self.data[0] + self.offsets[node.feature, 1]
        cdef int64_t* addresses = &self.addresses[node.start]
        cdef int32_t* rows = &self.rows[node.start]
        cdef int64_t* right_addresses = &self.spare_addresses[0]
        cdef int32_t* right_rows = &self.spare_rows[0]
        cdef int n = node.count, threshold = node.threshold, i, n_right = 0, row
        cdef int64_t address
        for i in range(n):
            address = addresses[min(i + 32, n - 1)]
            prefetch(a + address)
            prefetch(b + address)
            address, row = addresses[i], rows[i]
            addresses[i - n_right] = right_addresses[n_right] = address
            rows[i - n_right] = right_rows[n_right] = row
            n_right += a[address] - b[address] > threshold
        memcpy(addresses + n - n_right, right_addresses, n_right * sizeof(int64_t))
        memcpy(rows + n - n_right, right_rows, n_right * sizeof(int32_t))
        return n - n_right


cdef struct Walker:
    const Node* node
    const uint8_t* sample


cdef inline void advance(
    Walker* walkers, Py_ssize_t n, const Node* nodes, int n_steps
) noexcept nogil:
    """Step each walker, a group at a time so that their loads overlap."""
    cdef const Node* at[GROUP]
    cdef const uint8_t* sample
    cdef Walker* end = walkers + n
    cdef uint32_t slack
    cdef int g
    while walkers < end:
        for g in range(GROUP):
            at[g] = walkers[g].node
        for _ in range(n_steps):
            for g in range(GROUP):
                sample = walkers[g].sample
                slack = <uint32_t>at[g].threshold + sample[at[g].b] - sample[at[g].a]
                at[g] = nodes + (at[g].child + (slack >> 31))
        for g in range(GROUP):
            walkers[g].node = at[g]
            prefetch(at[g])
        walkers += <int>GROUP


cdef void descend_batch(
    const uint8_t* data,
    const int64_t* addresses,
    Py_ssize_t n,
    const Node* nodes,
    Py_ssize_t root,
    int32_t* values,
) noexcept nogil:
    """Advance all samples together, with no branch that depends on one of them.

    Stepping and dropping finished samples are separate passes: in one pass, each
    store's address would wait for a whole chain of loads, at twice the cost.
    """
    cdef Walker[DESCENT_BATCH + GROUP] walkers
    cdef int16_t[DESCENT_BATCH] indices
    cdef Walker walker
    cdef Py_ssize_t i, n_walking, index, depth = 0
    cdef uint32_t value
    for i in range(n):
        walkers[i] = Walker(nodes + root, data + addresses[i])
        indices[i] = i
    while n:
        for i in range(GROUP):
            walkers[n + i] = walkers[0]
        if depth < CACHED_DEPTH:
            advance(walkers, n, nodes, STEPS_AT_ONCE)
        else:  # single steps give each prefetch a whole pass to arrive
            for _ in range(STEPS_AT_ONCE - 1):
                advance(walkers, n, nodes, 1)
        depth += STEPS_AT_ONCE
        n_walking = 0
        for i in range(n):
            walker, index = walkers[i], indices[i]
            value = walker.node.threshold - (MAX_VALUE + 1)
            values[index] = value
            walkers[n_walking], indices[n_walking] = walker, index
            n_walking += value >> 31
        n = n_walking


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
                    &values[tree, start],
                )
