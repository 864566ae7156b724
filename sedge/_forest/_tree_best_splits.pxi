# The exhaustive splitter: sort the samples by a feature, and try every threshold.
#
# It takes classes of equal weight. Its sums are integers, so they are exact.

cdef enum:
    MAX_CLASSES = 256  # a class shares a sort key with a value, and has one byte of it
    INSERTION_SORT_LIMIT = 16  # so few samples do not repay a counting sort's buckets
    ENTROPY_UNIT = 65536  # entropies are in fixed point, with this for one bit
    ROW_PADDING = 32  # keeps the rows of `values` from sharing a cache set


@cython.final
@cython.auto_pickle(False)
cdef class BestSplitter:
    """Find the threshold that leaves the classes purest."""

    cdef int n_classes, min_leaf
    cdef bint entropy
    # What a class of c samples adds to the purity of a side: c * c for Gini impurity,
    # and c log c for entropy.
    cdef const int64_t[::1] purity
    cdef int n
    cdef const int32_t* classes
    cdef int32_t[MAX_CLASSES] class_counts
    cdef int64_t node_purity
    cdef int16_t[:, ::1] values  # (feature of the batch, sample)
    cdef int32_t[::1] keys  # 256 x value + class, sorted by value

    def __init__(self, settings, capacity):
        self.n_classes = settings.n_classes
        self.min_leaf = settings.min_samples_leaf
        self.entropy = settings.criterion == "entropy"
        counts = np.arange(capacity + 1, dtype=np.int64)
        if self.entropy:
            purity = <int>ENTROPY_UNIT * counts * np.log2(counts.clip(1))
            self.purity = np.rint(purity).astype(np.int64)
        else:
            self.purity = counts**2
        self.values = np.empty((FEATURES_AT_ONCE, capacity + ROW_PADDING), np.int16)
        self.keys = np.empty(capacity, np.int32)

    cdef void start_node(self, const int32_t* classes, int n) noexcept nogil:
        """Take the classes of a node's chosen samples."""
        cdef int i
        self.classes, self.n = classes, n
        memset(self.class_counts, 0, self.n_classes * sizeof(int32_t))
        for i in range(n):
            self.class_counts[classes[i]] += 1
        self.node_purity = 0
        for i in range(self.n_classes):
            self.node_purity += self.purity[self.class_counts[i]]

    cdef int commonest_class(self) noexcept nogil:
        cdef int k, commonest = 0
        for k in range(self.n_classes):
            if self.class_counts[k] > self.class_counts[commonest]:
                commonest = k
        return commonest

    cdef double gain(self, double score) noexcept nogil:
        """Turn a split's score into its fall in impurity, times the samples."""
        if self.entropy:
            return (score - self.node_purity + self.purity[self.n]) / <int>ENTROPY_UNIT
        return score - <double>self.node_purity / self.n

    cdef void search(
        self,
        const uint8_t* data,
        const int64_t* addresses,
        const FeatureBatch* batch,
        Split* best,
    ) noexcept nogil:
        """Replace `best` if a feature of the batch has a better split."""
        cdef int16_t* values = &self.values[0, 0]
        cdef Py_ssize_t pitch = self.values.shape[1]
        cdef const uint8_t* sample
        cdef int i, f, size = batch.size
        # Sample by sample, since one sample's features share cache lines.
        for i in range(self.n):
            sample = data + addresses[i]
            for f in range(size):
                values[f * pitch + i] = sample[batch.a[f]] - sample[batch.b[f]]
        for f in range(size):
            if self.sort_by_value(values + f * pitch):
                self.sweep(batch.feature[f], best)

    cdef bint sort_by_value(self, const int16_t* values) noexcept nogil:
        """Fill `keys`, unless the values are all equal. Return whether they vary."""
        cdef int32_t[2 * MAX_VALUE + 2] buckets
        cdef int32_t* starts = buckets + <int>MAX_VALUE  # indexed by a signed value
        cdef int32_t* keys = &self.keys[0]
        cdef const int32_t* classes = self.classes
        cdef int16_t low = values[0], high = values[0]
        cdef int n = self.n, i, j, key
        for i in range(n):
            low = min(low, values[i])
            high = max(high, values[i])
        if low == high:
            return False

        if n <= INSERTION_SORT_LIMIT:
            # Each key is carried along the sorted ones, with no branch on their order.
            for i in range(n):
                key = 256 * values[i] + classes[i]
                for j in range(i):
                    keys[j], key = min(keys[j], key), max(keys[j], key)
                keys[i] = key
            return True

        # A counting sort: count each value, find where its run starts, fill the runs.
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

    cdef void sweep(self, int feature, Split* best) noexcept nogil:
        """Move the sorted samples left one by one, keeping the purest split."""
        cdef int32_t[MAX_CLASSES] moved
        cdef const int64_t* purity = &self.purity[0]
        cdef const int32_t* keys = &self.keys[0]
        cdef int64_t left = 0, right = self.node_purity
        cdef double score
        cdef int n = self.n, i, k, count, n_left, value, next_value
        memset(moved, 0, self.n_classes * sizeof(int32_t))
        for i in range(n - self.min_leaf):
            # One class gains a sample on the left, and loses one on the right.
            k = keys[i] & 255
            count = moved[k]
            moved[k] = count + 1
            left += purity[count + 1] - purity[count]
            count = self.class_counts[k] - count
            right += purity[count - 1] - purity[count]

            n_left = i + 1
            value, next_value = keys[i] >> 8, keys[i + 1] >> 8
            if value == next_value or n_left < self.min_leaf:
                continue
            if self.entropy:
                score = left + right - purity[n_left] - purity[n - n_left]
            else:
                score = <double>left / n_left + <double>right / (n - n_left)
            if score > best.score:  # the threshold lies midway between the two values
                best[0] = Split(feature, (value + next_value - 1) >> 1, score)
