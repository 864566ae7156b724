# sedge: vectorised
"""The tree core: grow one tree, and descend many.

A sample is an address in one array of bytes, and a feature is a pair of offsets: its
value is ``data[address + a] - data[address + b]``. That covers binned tables and
image patches alike, with no feature matrix.

This file holds the order in which a tree grows, and includes the other steps from
``_forest/``. `sedge._forest._growing` and `sedge._forest._descent` check all arguments.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from sedge._runtime._simd cimport prefetch

import numpy as np

cdef enum:
    MAX_VALUE = 255  # features lie between this and its negative
    FEATURES_AT_ONCE = 64  # the most that one pass over a node's samples reads
    NODE_EFFORT = 64  # what a node costs apart from its samples, counted in samples
    PREFETCH_DISTANCE = 32  # samples

# The columns of `Grower.nodes`, which `sedge._forest._growing.Tree` describes.
cdef struct GrownNode:
    int32_t feature
    int32_t threshold
    int32_t child
    int32_t medoid
    int32_t start
    int32_t count
    int32_t n_blank
    int32_t depth

# Where a walk through a node's samples stands, and how far each step goes.
cdef struct Stride:
    int64_t at
    int64_t step

# Some of the features that are tried at a node, and their offsets.
cdef struct FeatureBatch:
    int size
    int32_t[FEATURES_AT_ONCE] feature
    int32_t[FEATURES_AT_ONCE] a
    int32_t[FEATURES_AT_ONCE] b

cdef struct Split:
    int32_t feature  # -1 until a split is found
    int32_t threshold
    double score  # higher is better, in the splitter's own units


cdef inline uint64_t draw_bits(uint64_t* state) noexcept nogil:
    """Draw 64 random bits by SplitMix64."""
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t z = state[0]
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)


cdef inline uint32_t draw_below(uint64_t* state, uint32_t limit) noexcept nogil:
    """Draw an integer from 0 to `limit` - 1."""
    return (draw_bits(state) >> 32) * limit >> 32


include "sedge/_forest/_tree_labels.pxi"
include "sedge/_forest/_tree_best_splits.pxi"
include "sedge/_forest/_tree_random_splits.pxi"
include "sedge/_forest/_tree_descent.pxi"


@cython.final
@cython.auto_pickle(False)
cdef class Grower:
    """Grow one tree depth first, in instalments so that Python can interrupt it.

    The addresses, rows and weights of `samples` are reordered in place, so that each
    node's samples lie together. A node is split on at most `capacity` of its samples,
    the "chosen" ones.
    """

    cdef readonly object nodes, gains
    cdef readonly int n_nodes
    cdef int32_t[:, ::1] node_table
    cdef double[::1] node_gains
    cdef int32_t[::1] pending  # a stack of the nodes that are still to be grown
    cdef int n_pending

    cdef const uint8_t[::1] data
    cdef const int32_t[:, ::1] offsets
    cdef int32_t[::1] features
    cdef int64_t[::1] addresses, spare_addresses, chosen_addresses
    cdef int32_t[::1] rows, spare_rows, chosen_rows
    cdef double[::1] weights, spare_weights, chosen_weights
    cdef int32_t[::1] classes  # of the chosen samples

    cdef LabelMapping mapping
    cdef BestSplitter best_splitter
    cdef RandomSplitter random_splitter
    cdef bint structured, weighted, exhaustive
    cdef int capacity, max_features, max_depth, min_split, min_leaf, blank
    cdef double min_share
    cdef uint64_t random

    def __init__(self, data, offsets, samples, settings, capacity, seed):
        n = len(samples.rows)
        self.data, self.offsets, self.features = data, offsets, samples.features
        self.addresses, self.rows = samples.addresses, samples.rows
        self.capacity = capacity
        self.max_features = min(settings.max_features, len(samples.features))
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
        self.chosen_weights = np.ones(capacity)
        self.weighted = samples.weights is not None
        if self.weighted:
            self.weights, self.spare_weights = samples.weights, np.empty(n)

        self.structured = samples.labels is not None
        if self.structured:
            self.mapping = LabelMapping(samples, settings, capacity, seed + 1)
            self.classes = np.empty(capacity, np.int32)
        else:
            self.classes = self.chosen_rows
        self.exhaustive = settings.n_thresholds is None
        if self.exhaustive:
            self.best_splitter = BestSplitter(settings, capacity)
        else:
            self.random_splitter = RandomSplitter(samples, settings, capacity, seed + 2)

        max_nodes = 2 * (n // self.min_leaf) + 1
        self.nodes = np.empty((max_nodes, 8), np.int32)
        self.gains = np.zeros(max_nodes)
        self.node_table, self.node_gains = self.nodes, self.gains
        self.pending = np.empty(min(n, self.max_depth) + 2, np.int32)
        self.add_node(0, n, 0)

    def grow(self, int64_t effort):
        """Work through about `effort` samples. Return whether the tree is whole."""
        cdef int index
        with nogil:
            while self.n_pending and effort > 0:
                self.n_pending -= 1
                index = self.pending[self.n_pending]
                self.grow_node(index)
                effort -= self.node(index).count + NODE_EFFORT
        return self.n_pending == 0

    cdef inline GrownNode* node(self, int index) noexcept nogil:
        return <GrownNode*>&self.node_table[index, 0]

    cdef void add_node(self, int start, int count, int depth) noexcept nogil:
        """Append a leaf, which may be split later."""
        cdef int i, n_blank = 0
        for i in range(start, start + count):
            n_blank += self.rows[i] == self.blank
        self.node(self.n_nodes)[0] = GrownNode(
            -1, 0, 0, self.rows[start], start, count, n_blank, depth
        )
        self.pending[self.n_pending] = self.n_nodes
        self.n_pending += 1
        self.n_nodes += 1

    cdef void grow_node(self, int index) noexcept nogil:
        """Split a node, or else settle the label that it holds as a leaf."""
        cdef GrownNode* node = self.node(index)
        if node.count == 1 or node.count == node.n_blank:
            return
        cdef bint may_split = (
            node.count >= self.min_split
            and node.depth < self.max_depth
            and node.count - node.n_blank >= self.min_share * node.count
        )

        # 1. Choose samples. They may miss a rare label, so look on through the node
        # until two labels differ, keeping the first sample to compare with.
        cdef int n = min(node.count, self.capacity), n_seen = n
        cdef Stride stride = Stride(0, 1)
        if self.exhaustive or self.structured or n < node.count:
            stride = self.draw_stride(node.count)
        self.choose_samples(node, &stride, 0, n)
        while not self.labels_differ(n):
            if n_seen >= node.count or not may_split:
                node.medoid = self.chosen_rows[0]
                return
            self.choose_samples(node, &stride, 1, n)
            n_seen += n - 1

        # 2. Find the split that best separates their classes or targets.
        cdef Split split = Split(-1, 0, -INFINITY)
        if may_split and self.structured:
            self.mapping.discretise(&self.classes[0])
        if may_split or not self.structured:
            self.start_splitter(n, node.count)
        if may_split:
            split = self.find_split(n)
        if split.feature < 0:
            node.medoid = self.find_medoid()
            return

        # 3. Hand all the node's samples to its children.
        node.feature, node.threshold = split.feature, split.threshold
        node.child = self.n_nodes
        self.node_gains[index] = self.gain(split) * node.count / n
        cdef int n_left = self.partition(node)
        self.add_node(node.start, n_left, node.depth + 1)
        self.add_node(node.start + n_left, node.count - n_left, node.depth + 1)

    cdef Stride draw_stride(self, int count) noexcept nogil:
        """Choose an order of a node's samples in which any run is spread out."""
        # The smaller part of the golden section, whose multiples spread most evenly.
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
        cdef int64_t at = stride.at, step = stride.step
        cdef int i, start = node.start, count = node.count
        cdef bint weighted = self.weighted
        for i in range(first, n):
            self.chosen_addresses[i] = self.addresses[start + at]
            self.chosen_rows[i] = self.rows[start + at]
            if weighted:
                self.chosen_weights[i] = self.weights[start + at]
            at += step
            at -= count * (at >= count)
        stride.at = at

    cdef bint labels_differ(self, int n) noexcept nogil:
        """Tell whether the chosen labels vary. Structured ones are mapped to bits."""
        cdef int i
        if self.structured:
            return self.mapping.apply_tests(&self.chosen_rows[0], n)
        for i in range(1, n):
            if self.chosen_rows[i] != self.chosen_rows[0]:
                return True
        return False

    cdef void start_splitter(self, int n, int count) noexcept nogil:
        if self.exhaustive:
            self.best_splitter.start_node(&self.classes[0], n)
        else:
            self.random_splitter.start_node(
                &self.classes[0], &self.chosen_weights[0], n, count
            )

    cdef double gain(self, Split split) noexcept nogil:
        """Return the impurity that a split removes from the chosen samples."""
        if self.exhaustive:
            return self.best_splitter.gain(split.score)
        return self.random_splitter.gain(split.score)

    cdef int32_t find_medoid(self) noexcept nogil:
        """Return the row of the label that best stands for the chosen samples."""
        if self.structured:
            return self.mapping.medoid(
                &self.chosen_rows[0],
                &self.chosen_weights[0] if self.weighted else NULL,
                self.blank,
            )
        if self.exhaustive:
            return self.best_splitter.commonest_class()
        return self.random_splitter.medoid()

    cdef Split find_split(self, int n) noexcept nogil:
        """Find the best split of the chosen samples on some random features."""
        if self.exhaustive:
            return self.try_features(n, self.max_features, FEATURES_AT_ONCE)
        # Any feature that tells two samples apart is as good as any other.
        cdef int n_wanted = self.max_features if n > 2 else 1
        cdef Split split = self.try_features(n, n_wanted, FLOAT_LANES)
        if split.feature < 0 and self.random_splitter.widen_search():
            split = self.try_features(n, n_wanted, FLOAT_LANES)
        if split.feature >= 0:
            split.threshold = self.random_splitter.place_threshold(
                &self.data[0] + self.offsets[split.feature, 0],
                &self.data[0] + self.offsets[split.feature, 1],
                &self.chosen_addresses[0],
                split.threshold,
            )
        return split

    cdef Split try_features(self, int n, int n_wanted, int batch_size) noexcept nogil:
        """Try `n_wanted` random features, and more while none can split."""
        cdef Split best = Split(-1, 0, -INFINITY)
        cdef FeatureBatch batch
        cdef const uint8_t* data = &self.data[0]
        cdef const int64_t* addresses = &self.chosen_addresses[0]
        cdef int n_features = self.features.shape[0], n_tried = 0
        while n_tried < (n_wanted if best.feature >= 0 else n_features):
            batch.size = min(
                n_wanted - n_tried % n_wanted, batch_size, n_features - n_tried
            )
            self.draw_features(&batch, n_tried)
            if self.exhaustive:
                self.best_splitter.search(data, addresses, &batch, &best)
            else:
                self.random_splitter.search(data, addresses, &batch, &best)
            n_tried += batch.size
        return best

    cdef void draw_features(self, FeatureBatch* batch, int n_tried) noexcept nogil:
        """Fill a batch by going on with a Fisher-Yates shuffle of the features."""
        cdef int32_t* untried = &self.features[n_tried]
        cdef int n_untried = self.features.shape[0] - n_tried, f, other, feature
        for f in range(batch.size):
            other = f + draw_below(&self.random, n_untried - f)
            feature = untried[other]
            untried[other] = untried[f]
            untried[f] = batch.feature[f] = feature
            batch.a[f] = self.offsets[feature, 0]
            batch.b[f] = self.offsets[feature, 1]

    cdef int partition(self, const GrownNode* node) noexcept nogil:
        """Put the left child's samples first, keeping their order, and count them."""
        cdef const uint8_t* a = &self.data[0] + self.offsets[node.feature, 0]
        cdef const uint8_t* b = &self.data[0] + self.offsets[node.feature, 1]
        cdef int64_t* addresses = &self.addresses[node.start]
        cdef int32_t* rows = &self.rows[node.start]
        cdef int64_t* right_addresses = &self.spare_addresses[0]
        cdef int32_t* right_rows = &self.spare_rows[0]
        cdef double* weights = NULL
        cdef double* right_weights = NULL
        if self.weighted:
            weights, right_weights = &self.weights[node.start], &self.spare_weights[0]
        cdef int n = node.count, threshold = node.threshold, i, n_right = 0, row
        cdef int64_t address
        cdef double weight
        # Each sample is written to both sides, and only one side then moves on. That
        # spares a branch which the processor could not predict.
        for i in range(n):
            address = addresses[min(i + <int>PREFETCH_DISTANCE, n - 1)]
            prefetch(a + address)
            prefetch(b + address)
            address, row = addresses[i], rows[i]
            addresses[i - n_right] = right_addresses[n_right] = address
            rows[i - n_right] = right_rows[n_right] = row
            if weights:
                weight = weights[i]
                weights[i - n_right] = right_weights[n_right] = weight
            n_right += a[address] - b[address] > threshold
        memcpy(addresses + n - n_right, right_addresses, n_right * sizeof(int64_t))
        memcpy(rows + n - n_right, right_rows, n_right * sizeof(int32_t))
        if weights:
            memcpy(weights + n - n_right, right_weights, n_right * sizeof(double))
        return n - n_right
