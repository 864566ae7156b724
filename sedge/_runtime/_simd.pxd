from libc.stdint cimport int16_t, uint8_t, uint32_t, uint64_t


cdef extern from "_simd.h" nogil:
    enum: LANES

    ctypedef float* float_output
    ctypedef uint8_t* byte_output

    void prefetch(const void* address)
    int popcount(uint64_t x)

    ctypedef struct words:
        pass

    words words_load(const void* source)
    void words_store(void* target, words a)
    words words_splat(int16_t a)
    words words_add(words a, words b)
    words words_subtract(words a, words b)
    words words_and(words a, words b)
    words words_add_where(words a, words b, const void* bits)
    words words_multiply_high(words a, words b)
    words words_greater(words a, words b)  # -1 or 0 in each lane
    uint32_t words_sum(words a)  # of the lanes as unsigned

    ctypedef struct bitmap:
        pass

    bitmap bitmap_load(const void* source)
    void bitmap_store(void* target, bitmap a)
    bitmap bitmap_and(bitmap a, bitmap b)
    bitmap bitmap_or(bitmap a, bitmap b)
    bitmap bitmap_without(bitmap a, bitmap b)
    bitmap bitmap_not(bitmap a)
    bitmap bitmap_dilate(bitmap a)  # by the four neighbours
    int bitmap_count(bitmap a)
