from libc.stdint cimport int16_t


cdef extern from "_simd_floats.h" nogil:
    enum: FLOAT_LANES

    ctypedef struct floats:
        pass

    floats floats_splat(float a)
    floats floats_load(const float* source)
    floats floats_load_words(const int16_t* source)
    void floats_store(float* target, floats a)
    floats floats_add(floats a, floats b)
    floats floats_add_pairs(floats a, floats b)  # of neighbours, in a and then in b
    floats floats_subtract(floats a, floats b)
    floats floats_multiply(floats a, floats b)
    floats floats_divide(floats a, floats b)
    floats floats_min(floats a, floats b)
    floats floats_max(floats a, floats b)
    floats floats_where_greater(floats a, floats b, floats value)  # or else 0
