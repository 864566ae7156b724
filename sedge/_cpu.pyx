"""Ask the processor which vector builds it can run."""

cdef extern from *:
    """
    #if defined(_M_X64) && defined(_MSC_VER)
    #include <intrin.h>
    static int sedge_vector_level(void) {
        int basic[4], extended[4];
        unsigned long long saved;
        __cpuid(basic, 1);
        if (!(basic[2] >> 27 & 1)) return 0;  /* no XGETBV */
        __cpuidex(extended, 7, 0);
        saved = _xgetbv(0);
        if ((saved & 0x06) != 0x06 || (extended[1] & 0x128) != 0x128) return 0;
        return 1 + ((saved & 0xE0) == 0xE0 && (extended[2] & 2)
                    && (extended[1] & 0xD0030000u) == 0xD0030000u);
    }
    #elif defined(__x86_64__)
    #define HAS __builtin_cpu_supports
    static int sedge_vector_level(void) {
        if (!(HAS("avx2") && HAS("bmi") && HAS("bmi2") && HAS("popcnt"))) return 0;
        return 1 + (HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq")
                    && HAS("avx512vl") && HAS("avx512vbmi"));
    }
    #else
    #define sedge_vector_level() 0
    #endif
    """
    int sedge_vector_level()


def vector_level():
    """Return 0 for the portable build alone, 1 up to AVX2, 2 up to AVX-512."""
    return sedge_vector_level()
