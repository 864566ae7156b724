# The structured half of the tree core: from a node's labels to classes and a medoid.
#
# A label is a vector of small integers, stored as bit planes. Samples are taken in
# blocks of 64, so one word holds one test's outcome for a whole block.
#
# At each node, `apply_tests` maps the labels to bits, and `discretise` groups those
# into classes by their principal components (Dollár and Zitnick, 2015, section 3).

from libc.math cimport fabs, sqrt
from libc.stdint cimport int16_t
from libc.string cimport memset

from sedge._runtime._simd cimport (
    LANES,
    popcount,
    words,
    words_add_where,
    words_load,
    words_splat,
    words_store,
    words_sum,
)

cdef enum:
    N_TESTS = 256  # as in the paper
    MAX_COMPONENTS = 5  # as in the paper
    MAX_CLUSTERS = 32  # one for each pattern of the components' signs
    PCA_BLOCKS = 16  # a component is found on this many blocks, then applied to all
    # The classes only guide one split, so neither iteration is run to convergence.
    N_POWER_STEPS = 4
    N_LLOYD_STEPS = 8


cdef inline uint64_t repeat_bit(uint64_t bits) noexcept nogil:
    """Fill a word with the lowest of some bits."""
    return 0 - (bits & 1)


cdef void transpose_bits(uint64_t* rows, Py_ssize_t width) noexcept nogil:
    """Transpose, in each of `width` columns of 64 words, the 64 x 64 bits."""
    cdef uint64_t mask = 0xFFFFFFFFULL, swapped
    cdef uint64_t* upper
    cdef uint64_t* lower
    cdef Py_ssize_t half = 32, group, i
    # Swap the two off-diagonal quarters, then those within each quarter, and so on.
    while half:
        for group in range(32 // half):
            upper = rows + 2 * group * half * width
            lower = upper + half * width
            for i in range(half * width):
                swapped = ((upper[i] >> half) ^ lower[i]) & mask
                upper[i] ^= swapped << half
                lower[i] ^= swapped
        half >>= 1
        mask ^= mask << half


@cython.final
@cython.auto_pickle(False)
cdef class LabelMapping:
    """Map labels to the outcomes of random tests, and summarise those."""

    cdef const uint64_t[:, :, ::1] labels
    cdef int n_entries, n_value_tests, n_clusters, n_components
    cdef bint kmeans, nominal
    cdef uint64_t random
    cdef int n, n_blocks
    cdef int telling_test  # one whose outcomes differ, or -1
    cdef int32_t[::1] entries
    # Where each test's entry lies in a transposed block, and what it is compared with:
    # a value, or the place of another entry.
    cdef Py_ssize_t[N_TESTS] first, second
    cdef uint64_t[::1] block  # 64 labels, transposed so that a word holds one entry
    cdef uint64_t[:, ::1] outcomes  # (block, test)
    cdef int16_t[:, ::1] scores  # (component, sample)
    cdef double[MAX_COMPONENTS][N_TESTS] components

    def __init__(self, samples, settings, capacity, seed):
        labels, n_entries = samples.labels, samples.n_entries
        self.labels, self.n_entries = labels, n_entries
        self.nominal = settings.nominal
        self.n_value_tests = settings.n_value_tests
        self.n_clusters = settings.n_classes
        self.kmeans = settings.discretize == "kmeans"
        self.n_components = (
            MAX_COMPONENTS if self.kmeans else (settings.n_classes - 1).bit_length()
        )
        self.random = seed
        n_blocks = (capacity + 63) // 64
        self.block = np.empty(64 * labels.shape[1] * labels.shape[2], np.uint64)
        self.entries = np.arange(n_entries, dtype=np.int32)
        self.outcomes = np.empty((n_blocks, N_TESTS), np.uint64)
        self.scores = np.empty((MAX_COMPONENTS, 64 * n_blocks), np.int16)

    cdef int list_varying_entries(self, const int32_t* rows, int n) noexcept nogil:
        """Put first in `entries` those in which the labels differ, and count them."""
        cdef Py_ssize_t n_planes = self.labels.shape[1], n_words = self.labels.shape[2]
        cdef const uint64_t* first = &self.labels[rows[0], 0, 0]
        cdef const uint64_t* label
        cdef uint64_t* varying = &self.block[0]
        cdef uint64_t bits
        cdef Py_ssize_t i, word, plane
        cdef int count = 0
        memset(varying, 0, n_planes * n_words * sizeof(uint64_t))
        for i in range(1, n):
            label = &self.labels[rows[i], 0, 0]
            for word in range(n_planes * n_words):
                varying[word] |= label[word] ^ first[word]
        for word in range(n_words):
            bits = 0
            for plane in range(n_planes):
                bits |= varying[plane * n_words + word]
            while bits:  # take the lowest set bit, and clear it
                self.entries[count] = 64 * word + popcount((bits - 1) & ~bits)
                count += 1
                bits &= bits - 1
        return count

    cdef bint apply_tests(self, const int32_t* rows, int n) noexcept nogil:
        """Run fresh tests on these labels. Return whether any tells two apart."""
        cdef int b, n_drawn_from = self.n_entries
        if self.n_value_tests:  # or every test might miss a small object
            n_drawn_from = self.list_varying_entries(rows, n)
            if n_drawn_from == 0:
                return False
        self.telling_test = -1
        self.n = n
        self.n_blocks = (n + 63) // 64
        self.draw_tests(rows, n_drawn_from)
        for b in range(self.n_blocks):
            self.test_block(rows, b)
        return self.telling_test >= 0

    cdef void draw_tests(self, const int32_t* rows, int n_drawn_from) noexcept nogil:
        """Give each test an entry, and another entry or some label's value there."""
        cdef Py_ssize_t n_planes = self.labels.shape[1], plane, value
        cdef Py_ssize_t width = n_planes * self.labels.shape[2]
        cdef uint64_t bit
        cdef int test, entry, row
        for test in range(N_TESTS):
            entry = self.entries[draw_below(&self.random, n_drawn_from)]
            self.first[test] = (entry & 63) * width + (entry >> 6)
            if test < self.n_value_tests:
                row = rows[draw_below(&self.random, self.n)]
                value = 0
                for plane in range(n_planes):
                    bit = self.labels[row, plane, entry >> 6] >> (entry & 63) & 1
                    value |= bit << plane
                self.second[test] = value
            else:
                entry += 1 + draw_below(&self.random, self.n_entries - 1)
                entry -= self.n_entries * (entry >= self.n_entries)
                self.second[test] = (entry & 63) * width + (entry >> 6)

    cdef void test_block(self, const int32_t* rows, int b) noexcept nogil:
        """Fill in the outcomes of block `b`."""
        cdef Py_ssize_t n_planes = self.labels.shape[1], n_words = self.labels.shape[2]
        cdef Py_ssize_t width = n_planes * n_words, plane, word, first, second
        cdef uint64_t* block = &self.block[0]
        cdef uint64_t* outcomes = &self.outcomes[b, 0]
        cdef const uint64_t* label
        cdef uint64_t outcome, bits, like_first_sample
        cdef uint64_t present = ~<uint64_t>0 >> (64 - min(64, self.n - 64 * b))
        cdef int test, i

        # The last block is filled up with the last label.
        for i in range(64):
            label = &self.labels[rows[min(64 * b + i, self.n - 1)], 0, 0]
            for word in range(width):
                block[i * width + word] = label[word]
        transpose_bits(block, width)

        for test in range(N_TESTS):
            first, second, outcome = self.first[test], self.second[test], 0
            if test >= self.n_value_tests:  # do two entries differ?
                for plane in range(n_planes):
                    bits = block[first + plane * n_words]
                    outcome |= bits ^ block[second + plane * n_words]
            elif self.nominal:  # does the entry differ from the value?
                for plane in range(n_planes):
                    bits = block[first + plane * n_words]
                    outcome |= bits ^ repeat_bit(second >> plane)
            else:  # does it exceed the value or, in odd tests, reach it?
                outcome = repeat_bit(test)
                for plane in range(n_planes):  # higher planes overrule lower ones
                    bits = block[first + plane * n_words]
                    outcome = outcome & bits if second >> plane & 1 else outcome | bits
            outcomes[test] = outcome & present
            like_first_sample = repeat_bit(self.outcomes[0, test])
            if (outcome ^ like_first_sample) & present:
                self.telling_test = test

    cdef inline int outcome(self, int sample, int test) noexcept nogil:
        return self.outcomes[sample >> 6, test] >> (sample & 63) & 1

    cdef void project(
        self, const double* direction, int n_blocks, int16_t* scores
    ) noexcept nogil:
        """Score samples along a direction, rounded so that no sum overflows."""
        cdef int16_t[N_TESTS] weights
        cdef words[4] sums
        cdef const uint8_t* bits
        cdef double largest = 1e-30
        cdef int test, b, v
        for test in range(N_TESTS):
            largest = max(largest, fabs(direction[test]))
        for test in range(N_TESTS):  # 256 weights of up to 127 add up within 16 bits
            weights[test] = <int16_t>(direction[test] * (127.5 / largest))
        for b in range(n_blocks):
            bits = <const uint8_t*>&self.outcomes[b, 0]
            for v in range(64 // LANES):
                sums[v] = words_splat(0)
            for test in range(N_TESTS):
                for v in range(64 // LANES):
                    sums[v] = words_add_where(
                        sums[v],
                        words_splat(weights[test]),
                        bits + 8 * test + v * (LANES // 8),
                    )
            for v in range(64 // LANES):
                words_store(scores + 64 * b + v * LANES, sums[v])

    cdef void find_component(self, int index) noexcept nogil:
        """Find a principal component by power iteration, and score all samples."""
        cdef int n_blocks = min(self.n_blocks, <int>PCA_BLOCKS)
        cdef int n = min(self.n, 64 * n_blocks)
        cdef double* direction = self.components[index]
        cdef int16_t* scores = &self.scores[index, 0]
        cdef int32_t[N_TESTS] counts
        cdef const uint8_t* bits
        cdef words sums
        cdef int16_t low, high
        cdef int test, b, v, i, total
        cdef float scale

        # Start from one sample's deviation from the mean, times n.
        i = draw_below(&self.random, n)
        for test in range(N_TESTS):
            counts[test] = 0
            for b in range(n_blocks):
                counts[test] += popcount(self.outcomes[b, test])
            direction[test] = n * self.outcome(i, test) - counts[test]
        for _ in range(N_POWER_STEPS):
            # 1. Score the samples along the direction.
            self.orthogonalise(index)
            self.project(direction, n_blocks, scores)
            low = high = scores[0]
            for i in range(n):
                low = min(low, scores[i])
                high = max(high, scores[i])
            # Ten bits a score keep each lane's sum within 16 bits.
            scale = <float>1023 / max(high - low, 1)
            total = 0
            for i in range(n):
                scores[i] = <int16_t>((scores[i] - low) * scale)
                total += scores[i]
            # 2. Take each test's covariance with the scores as the new direction.
            for test in range(N_TESTS):
                sums = words_splat(0)
                for b in range(n_blocks):
                    bits = <const uint8_t*>&self.outcomes[b, test]
                    for v in range(64 // LANES):
                        sums = words_add_where(
                            sums,
                            words_load(scores + 64 * b + v * LANES),
                            bits + v * (LANES // 8),
                        )
                direction[test] = (
                    <double>n * words_sum(sums) - <double>counts[test] * total
                )
        self.orthogonalise(index)
        self.project(direction, self.n_blocks, scores)

    cdef void orthogonalise(self, int index) noexcept nogil:
        """Remove from a component its share of the earlier ones."""
        cdef double* direction = self.components[index]
        cdef const double* earlier
        cdef double overlap, length
        cdef int other, test
        for other in range(index):
            earlier = self.components[other]
            overlap, length = 0, 1e-30
            for test in range(N_TESTS):
                overlap += direction[test] * earlier[test]
                length += earlier[test] * earlier[test]
            for test in range(N_TESTS):
                direction[test] -= overlap / length * earlier[test]

    cdef void discretise(self, int32_t* classes) noexcept nogil:
        """Give each sample one of `n_clusters` classes."""
        cdef int component, i
        cdef int64_t total
        cdef const int16_t* scores
        memset(classes, 0, self.n * sizeof(int32_t))
        # Each component gives one bit of the class: whether the score is above average.
        for component in range(self.n_components):
            self.find_component(component)
            if 1 << component >= self.n_clusters:
                continue
            scores = &self.scores[component, 0]
            total = 0
            for i in range(self.n):
                total += scores[i]
            for i in range(self.n):
                classes[i] |= (<int64_t>scores[i] * self.n > total) << component
        if self.kmeans:
            self.refine_by_kmeans(classes)
        for i in range(self.n):
            if classes[i] != classes[0]:
                return
        # The only odd labels lie beyond the samples that the components came from.
        for i in range(self.n):
            classes[i] = self.outcome(i, self.telling_test)

    cdef void refine_by_kmeans(self, int32_t* classes) noexcept nogil:
        """Run Lloyd's algorithm on the projections, starting from the signs."""
        cdef double[MAX_CLUSTERS][MAX_COMPONENTS] centres
        cdef double[MAX_COMPONENTS] units
        cdef int[MAX_CLUSTERS] sizes
        cdef double largest, length, distance, nearest, gap
        cdef int i, k, c, test
        # Undo the scaling that `project` gave each component.
        for c in range(MAX_COMPONENTS):
            largest, length = 0, 1e-30
            for test in range(N_TESTS):
                largest = max(largest, fabs(self.components[c][test]))
                length += self.components[c][test] * self.components[c][test]
            units[c] = largest / sqrt(length)
        for i in range(self.n):
            classes[i] %= self.n_clusters
        for _ in range(N_LLOYD_STEPS):
            # 1. Move each centre to the mean of its class.
            memset(centres, 0, sizeof(centres))
            memset(sizes, 0, sizeof(sizes))
            for i in range(self.n):
                sizes[classes[i]] += 1
                for c in range(MAX_COMPONENTS):
                    centres[classes[i]][c] += self.scores[c, i]
            for k in range(self.n_clusters):
                for c in range(MAX_COMPONENTS):
                    centres[k][c] /= max(sizes[k], 1)
            # 2. Move each sample to the class of the nearest centre.
            for i in range(self.n):
                nearest = INFINITY
                for k in range(self.n_clusters):
                    distance = 0
                    for c in range(MAX_COMPONENTS):
                        gap = (self.scores[c, i] - centres[k][c]) * units[c]
                        distance += gap * gap
                    if sizes[k] and distance < nearest:
                        nearest = distance
                        classes[i] = k

    cdef int32_t medoid(
        self, const int32_t* rows, const double* weights, int32_t blank
    ) noexcept nogil:
        """Return the row, other than `blank`, whose outcomes lie nearest the mean.

        `weights` is NULL if they are all equal.
        """
        cdef double[N_TESTS] direction
        cdef int16_t* scores = &self.scores[0, 0]
        cdef double total = 0, weight
        cdef uint64_t counted
        cdef int b, i, test, best = -1
        # 1. Add up the outcomes.
        memset(direction, 0, sizeof(direction))
        if weights:
            for i in range(self.n):
                weight = weights[i] * (rows[i] != blank)
                total += weight
                for test in range(N_TESTS):
                    direction[test] += weight * self.outcome(i, test)
        else:
            for b in range(self.n_blocks):
                counted = 0
                for i in range(min(64, self.n - 64 * b)):
                    counted |= <uint64_t>(rows[64 * b + i] != blank) << i
                total += popcount(counted)
                for test in range(N_TESTS):
                    direction[test] += popcount(self.outcomes[b, test] & counted)
        # 2. For bits z, the squared distance to the mean m falls as z . (2m - 1) rises.
        for test in range(N_TESTS):
            direction[test] = 2 * direction[test] - total
        self.project(direction, self.n_blocks, scores)
        for i in range(self.n):
            if rows[i] != blank and (best < 0 or scores[i] > scores[best]):
                best = i
        return blank if best < 0 else rows[best]
