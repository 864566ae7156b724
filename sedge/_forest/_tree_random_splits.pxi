# The random splitter: try a few thresholds of each feature, 16 features at a time.
#
# Each feature has one lane of a vector, so nothing is sorted. Samples may be weighted,
# and have a class or a vector of targets. Gini impurity is the variance of the classes'
# indicators, so both are split by one formula: with W the node's weight, L and R that
# of each side, and S the weighted sum of the right side's deviations from the node's
# mean, a split removes |S|^2 W / (L R) of squared error.

from libc.math cimport fabs, floor, log2

from sedge._runtime._simd_floats cimport (
    FLOAT_LANES,
    floats,
    floats_add,
    floats_divide,
    floats_load,
    floats_load_words,
    floats_max,
    floats_min,
    floats_multiply,
    floats_splat,
    floats_store,
    floats_subtract,
    floats_where_greater,
)

cdef enum:
    ALL_THRESHOLDS = 2 * MAX_VALUE
    WEIGHT = 0  # the row of `terms` and of `sums` that holds weights
    FIRST_TARGET = 1
    MAX_TARGETS = 64  # as in `sedge._forest._settings`

# Single precision cannot tell a side that is lighter than this share from an empty one.
cdef float LEAST_SHARE = 1e-6


cdef inline double information(double weight) noexcept nogil:
    return weight * log2(weight) if weight > 0 else 0


cdef inline floats add_if_right(
    floats total, floats value, floats threshold, float term
) noexcept nogil:
    """Add a sample's term in the lanes in which it goes right."""
    return floats_add(total, floats_where_greater(value, threshold, floats_splat(term)))


@cython.final
@cython.auto_pickle(False)
cdef class RandomSplitter:
    """Find the best of some evenly spaced thresholds, which start at random."""

    cdef const double[:, ::1] targets
    cdef int n_targets  # 0 for classes
    cdef int min_leaf, max_thresholds
    cdef double min_leaf_weight
    cdef bint entropy
    cdef uint64_t random

    # The node: its chosen samples' rows, and what each adds to the sums of its side.
    # Weights and targets are scaled to at most 1, which single precision can square.
    cdef int n, n_thresholds
    cdef const int32_t* rows
    cdef float[:, ::1] terms  # (weight, then each weighted deviation; sample)
    cdef double weight, min_weight, weight_unit, target_unit
    cdef bint limits_leaves, met_limit
    # The classes in the node, numbered in the order in which they appear.
    cdef int n_present
    cdef int32_t[::1] present, class_numbers, sample_classes
    cdef double[::1] class_weights

    cdef int16_t[:, ::1] values  # (sample, lane)
    cdef float[:, ::1] sums  # (row of `terms` or class, lane), on the right side

    def __init__(self, samples, settings, capacity, seed):
        self.min_leaf = settings.min_samples_leaf
        total = len(samples.rows) if samples.weights is None else samples.weights.sum()
        self.min_leaf_weight = settings.min_weight_fraction_leaf * total
        self.limits_leaves = self.min_leaf > 1 or self.min_leaf_weight > 0
        self.max_thresholds = min(settings.n_thresholds, ALL_THRESHOLDS)
        self.entropy = settings.criterion == "entropy" and samples.targets is None
        self.random = seed
        if samples.targets is None:
            self.class_numbers = np.full(settings.n_classes, -1, np.int32)
            self.present = np.empty(settings.n_classes, np.int32)
            self.class_weights = np.empty(settings.n_classes)
            self.sample_classes = np.empty(capacity, np.int32)
        else:
            self.targets, self.n_targets = samples.targets, samples.targets.shape[1]
        # Terms are summed in pairs, so there is a spare row.
        n_terms = FIRST_TARGET + self.n_targets + 1
        self.terms = np.zeros((n_terms, capacity + ROW_PADDING), np.float32)
        n_sums = n_terms if self.n_targets else settings.n_classes
        self.sums = np.empty((n_sums, FLOAT_LANES), np.float32)
        self.values = np.zeros((capacity + 1, FLOAT_LANES), np.int16)  # see `search`

    cdef void start_node(
        self, const int32_t* rows, const double* weights, int n, int count
    ) noexcept nogil:
        """Take the `n` chosen samples of a node that has `count`."""
        cdef float* scaled = &self.terms[WEIGHT, 0]
        cdef double heaviest = 0, total = 0, scale
        cdef int i
        self.rows, self.n, self.met_limit = rows, n, False
        self.n_thresholds = min(n - 1, self.max_thresholds)
        for i in range(n):
            heaviest = max(heaviest, weights[i])
        scale = 1 / heaviest
        for i in range(n):
            scaled[i] = <float>(weights[i] * scale)
            total += scaled[i]
        self.weight, self.weight_unit, self.target_unit = total, heaviest, 1
        self.min_weight = self.min_leaf_weight * scale * n / count
        if self.n_targets:
            self.centre_targets()
        else:
            self.number_classes()

    cdef void centre_targets(self) noexcept nogil:
        """Fill `terms` with the weighted deviations from the node's mean."""
        cdef const float* weights = &self.terms[WEIGHT, 0]
        cdef const int32_t* rows = self.rows
        cdef Py_ssize_t n = self.n, n_targets = self.n_targets, i, k
        cdef double[MAX_TARGETS] means, spreads
        cdef const double* first = &self.targets[rows[0], 0]
        cdef const double* target
        cdef double spread = 1e-150, scale  # above 0, even when squared
        # Differences from the first sample stay exact beside a large offset.
        for k in range(n_targets):
            means[k] = spreads[k] = 0
        for i in range(n):
            target = &self.targets[rows[i], 0]
            for k in range(n_targets):
                means[k] += weights[i] * (target[k] - first[k])
                spreads[k] = max(spreads[k], fabs(target[k] - first[k]))
        for k in range(n_targets):
            means[k] = first[k] + means[k] / self.weight
            spread = max(spread, spreads[k])
        self.target_unit, scale = spread, 1 / spread
        for i in range(n):
            target = &self.targets[rows[i], 0]
            for k in range(n_targets):
                self.terms[FIRST_TARGET + k, i] = <float>(
                    (target[k] - means[k]) * (scale * weights[i])
                )

    cdef void number_classes(self) noexcept nogil:
        """List the classes in the node, so that absent ones cost nothing."""
        cdef int i, number
        for number in range(self.n_present):  # forget the previous node's
            self.class_numbers[self.present[number]] = -1
        self.n_present = 0
        for i in range(self.n):
            number = self.class_numbers[self.rows[i]]
            if number < 0:
                number = self.class_numbers[self.rows[i]] = self.n_present
                self.present[number], self.class_weights[number] = self.rows[i], 0
                self.n_present += 1
            self.sample_classes[i] = number
            self.class_weights[number] += self.terms[WEIGHT, i]
        if self.n_present == 2:
            for i in range(self.n):
                self.terms[FIRST_TARGET, i] = (
                    self.terms[WEIGHT, i] * self.sample_classes[i]
                )

    cdef int32_t medoid(self) noexcept nogil:
        """Return the heaviest class, or the row whose target lies nearest the mean."""
        cdef int i, k, best = 0
        cdef double distance, deviation, nearest = INFINITY
        if not self.n_targets:
            for k in range(self.n_present):
                if self.class_weights[k] > self.class_weights[best]:
                    best = k
            return self.present[best]
        for i in range(self.n):
            distance = 0
            for k in range(self.n_targets):
                deviation = self.terms[FIRST_TARGET + k, i] / self.terms[WEIGHT, i]
                distance += deviation * deviation
            if distance < nearest:
                nearest, best = distance, i
        return self.rows[best]

    cdef double gain(self, double score) noexcept nogil:
        """Turn a split's score into its fall in impurity, times the weight."""
        return score * self.weight_unit * self.target_unit * self.target_unit

    cdef bint widen_search(self) noexcept nogil:
        """Go over to all thresholds, if those tried made too small a leaf."""
        if not self.met_limit or self.n_thresholds == ALL_THRESHOLDS:
            return False
        self.n_thresholds = ALL_THRESHOLDS
        return True

    cdef void search(
        self,
        const uint8_t* data,
        const int64_t* addresses,
        const FeatureBatch* batch,
        Split* best,
    ) noexcept nogil:
        """Replace `best` if a feature of the batch has a better split."""
        cdef int16_t* values = &self.values[0, 0]
        cdef const uint8_t* sample
        cdef Py_ssize_t n = self.n, i, f
        cdef int16_t level

        # 1. Read the features, and find the range of each. A few features take several
        # lanes each, which share out their thresholds. Lanes beyond `size` keep old
        # values, and are never looked at.
        cdef int n_copies = min(FLOAT_LANES // batch.size, self.n_thresholds), copy
        cdef int size = batch.size * n_copies
        if n_copies == 1:
            for i in range(n):
                sample = data + addresses[i]
                for f in range(size):
                    level = sample[batch.a[f]] - sample[batch.b[f]]
                    values[i * FLOAT_LANES + f] = level
        else:
            # Each feature fills a whole vector, and the next overwrites the surplus.
            for i in range(n):
                sample = data + addresses[i]
                for f in range(batch.size):
                    level = sample[batch.a[f]] - sample[batch.b[f]]
                    for copy in range(FLOAT_LANES):
                        values[i * FLOAT_LANES + f * n_copies + copy] = level
        cdef floats low = floats_load_words(values), high = low, value
        for i in range(1, n):
            value = floats_load_words(values + i * FLOAT_LANES)
            low, high = floats_min(low, value), floats_max(high, value)
        cdef float[FLOAT_LANES] ranges, highs, phases, thresholds, scores, right_weights
        floats_store(highs, high)
        floats_store(ranges, floats_subtract(high, low))
        cdef float widest = 0
        for f in range(size):
            widest = max(widest, ranges[f])
        if widest == 0:
            return
        cdef int n_rounds = (min(self.n_thresholds, <int>widest) - 1) // n_copies + 1

        # 2. Cut each range into equal steps, and start at a random point of the first.
        # A byte for each lane can reach any of a table's levels.
        cdef uint64_t[2] noise
        noise[0] = draw_bits(&self.random)
        noise[1] = draw_bits(&self.random)
        for f in range(FLOAT_LANES):
            phases[f] = ((<uint8_t*>noise)[f] + <float>0.5) / 256
        if n_copies > 1:
            for f in range(size):
                copy = f % n_copies
                phases[f] = phases[f - copy] + copy
        cdef floats step, steps
        step = floats_divide(floats_load(ranges), floats_splat(n_rounds * n_copies))

        # 3. Score one threshold in every lane at a time.
        for i in range(n_rounds):
            steps = floats_add(floats_load(phases), floats_splat(i * n_copies))
            floats_store(thresholds, floats_add(low, floats_multiply(steps, step)))
            if self.n_targets:
                self.score_targets(thresholds, right_weights, scores)
            else:
                self.score_classes(thresholds, size, right_weights, scores)
            for f in range(size):
                if scores[f] <= best.score or thresholds[f] >= highs[f]:
                    continue
                if self.limits_leaves and self.is_lopsided(
                    f, thresholds[f], right_weights[f]
                ):
                    self.met_limit = True
                    continue
                best[0] = Split(
                    batch.feature[f // n_copies], <int>floor(thresholds[f]), scores[f]
                )

    cdef bint is_lopsided(
        self, int lane, float threshold, float right_weight
    ) noexcept nogil:
        """Tell whether one side of a split has too few samples or too little weight."""
        cdef int i, n_right = 0
        if self.min_weight > 0 and (
            min(right_weight, self.weight - right_weight) < self.min_weight
        ):
            return True
        for i in range(self.n):
            n_right += self.values[i, lane] > threshold
        return min(n_right, self.n - n_right) < self.min_leaf

    cdef inline floats removed_error(
        self, floats squared_sum, floats right
    ) noexcept nogil:
        """Apply the formula at the top of this file to |S|^2 and R."""
        cdef floats whole = floats_splat(<float>self.weight)
        cdef floats least = floats_splat(<float>self.weight * LEAST_SHARE)
        cdef floats left = floats_max(floats_subtract(whole, right), least)
        return floats_divide(
            floats_multiply(squared_sum, whole),
            floats_multiply(left, floats_max(right, least)),
        )

    cdef void sum_pair(self, const float* thresholds, int first_row) noexcept nogil:
        """Add up two rows of `terms` on the right side, into those rows of `sums`.

        The two share each comparison, and their additions overlap.
        """
        cdef const int16_t* values = &self.values[0, 0]
        cdef const float* first_terms = &self.terms[first_row, 0]
        cdef const float* second_terms = &self.terms[first_row + 1, 0]
        cdef floats threshold = floats_load(thresholds), value
        cdef floats first = floats_splat(0), second = first
        cdef Py_ssize_t i
        for i in range(self.n):
            value = floats_load_words(values + i * FLOAT_LANES)
            first = add_if_right(first, value, threshold, first_terms[i])
            second = add_if_right(second, value, threshold, second_terms[i])
        floats_store(&self.sums[first_row, 0], first)
        floats_store(&self.sums[first_row + 1, 0], second)

    cdef void sum_classes(self, const float* thresholds) noexcept nogil:
        """Add up the weight of each class on the right side, into `sums`."""
        cdef const int16_t* values = &self.values[0, 0]
        cdef const float* weights = &self.terms[WEIGHT, 0]
        cdef const int32_t* classes = &self.sample_classes[0]
        cdef floats threshold = floats_load(thresholds), value
        cdef float* sums = &self.sums[0, 0]
        cdef float* class_sum
        cdef Py_ssize_t i
        if self.n_present == 2:
            # Two sums stay in registers: the whole weight, and that of class 1.
            self.sum_pair(thresholds, WEIGHT)
            value = floats_load(sums + FLOAT_LANES)
            floats_store(sums, floats_subtract(floats_load(sums), value))
            return
        memset(sums, 0, self.n_present * FLOAT_LANES * sizeof(float))
        for i in range(self.n):
            value = floats_load_words(values + i * FLOAT_LANES)
            class_sum = sums + classes[i] * FLOAT_LANES
            value = add_if_right(floats_load(class_sum), value, threshold, weights[i])
            floats_store(class_sum, value)

    cdef void score_targets(
        self, const float* thresholds, float* right_weights, float* scores
    ) noexcept nogil:
        """Fill in each lane's weight on the right, and the error that it removes."""
        cdef int k
        for k in range(self.terms.shape[0] // 2):
            self.sum_pair(thresholds, 2 * k)
        cdef floats value
        cdef floats squared_sum = floats_splat(0)
        for k in range(self.n_targets):
            value = floats_load(&self.sums[FIRST_TARGET + k, 0])
            squared_sum = floats_add(squared_sum, floats_multiply(value, value))
        cdef floats right = floats_load(&self.sums[WEIGHT, 0])
        floats_store(right_weights, right)
        floats_store(scores, self.removed_error(squared_sum, right))

    cdef void score_classes(
        self, const float* thresholds, int size, float* right_weights, float* scores
    ) noexcept nogil:
        """Do as `score_targets` for classes, or give the entropy that is removed."""
        cdef const float* sums = &self.sums[0, 0]
        cdef int n_present = self.n_present, i, k
        self.sum_classes(thresholds)
        cdef floats value
        cdef floats right = floats_splat(0), squared_sum = floats_splat(0), expected
        for k in range(n_present):
            right = floats_add(right, floats_load(sums + k * FLOAT_LANES))
        floats_store(right_weights, right)
        if self.entropy:
            for i in range(size):
                scores[i] = <float>self.removed_entropy(i, right_weights[i])
            return
        cdef double scale = 1 / self.weight
        for k in range(n_present):
            expected = floats_multiply(
                right, floats_splat(<float>(self.class_weights[k] * scale))
            )
            value = floats_subtract(floats_load(sums + k * FLOAT_LANES), expected)
            squared_sum = floats_add(squared_sum, floats_multiply(value, value))
        floats_store(scores, self.removed_error(squared_sum, right))

    cdef double removed_entropy(self, int lane, double right) noexcept nogil:
        """Return the bits that one lane's split gains, times the weight."""
        cdef double whole = self.weight
        cdef double gain = (
            information(whole) - information(right) - information(whole - right)
        )
        cdef int k
        for k in range(self.n_present):
            whole, right = self.class_weights[k], self.sums[k, lane]
            gain -= information(whole) - information(right) - information(whole - right)
        return gain

    cdef int place_threshold(
        self,
        const uint8_t* a,
        const uint8_t* b,
        const int64_t* addresses,
        int threshold,
    ) noexcept nogil:
        """Move a threshold to a random point of the gap between the samples around it.

        Of several thresholds in one gap, `search` keeps the lowest. Random ones let the
        forest's prediction change gradually across the gap.
        """
        cdef int below = -<int>MAX_VALUE, above = MAX_VALUE, i, value, side
        if self.n_thresholds == 1:
            return threshold
        for i in range(self.n):
            value = a[addresses[i]] - b[addresses[i]]
            side = value > threshold
            # A value on the other side is moved out of range, which needs no branch.
            below = max(below, value - side * <int>ALL_THRESHOLDS)
            above = min(above, value + (1 - side) * <int>ALL_THRESHOLDS)
        return below + <int>draw_below(&self.random, above - below)
