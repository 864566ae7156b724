"""Ask the processor which vector builds it can run."""

from libc.stdint cimport uint32_t

# Not __builtin_cpu_supports, which MSVC lacks and macOS does not always link.
cdef extern from *:
    """
    #if defined(__x86_64__)
    #include <cpuid.h>
    static void sedge_cpuid(uint32_t leaf, uint32_t *r) {
        __cpuid_count(leaf, 0, r[0], r[1], r[2], r[3]);
    }
    static uint32_t sedge_saved_state(void) {
        uint32_t low, high;
        __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
        return low;
    }
    #elif defined(_M_X64)
    #include <intrin.h>
    #define sedge_cpuid(leaf, r) __cpuidex((int *)(r), leaf, 0)
    #define sedge_saved_state() ((uint32_t)_xgetbv(0))
    #else
    #define sedge_cpuid(leaf, r) memset(r, 0, 4 * sizeof(uint32_t))
    #define sedge_saved_state() 0
    #endif
    """
    void cpuid "sedge_cpuid"(uint32_t leaf, uint32_t* registers)
    uint32_t saved_state "sedge_saved_state"()

cdef enum:
    EAX, EBX, ECX, EDX


def _has(flags, *bits):
    return all(flags >> bit & 1 for bit in bits)


def vector_level():
    """Return 0 for the portable build alone, 1 up to AVX2, 2 up to AVX-512."""
    cdef uint32_t[4] leaves, basic, extended
    cpuid(0, leaves)
    if leaves[EAX] < 7:
        return 0
    cpuid(1, basic)
    cpuid(7, extended)
    if not (
        _has(basic[ECX], 23, 27, 28)  # POPCNT, XGETBV, AVX
        and _has(extended[EBX], 3, 5, 8)  # BMI, AVX2, BMI2
        and _has(saved_state(), 1, 2)  # the system saves the YMM registers
    ):
        return 0
    return 1 + (
        _has(extended[EBX], 16, 17, 30, 31)  # F, DQ, BW, VL
        and _has(extended[ECX], 1)  # VBMI
        and _has(saved_state(), 5, 6, 7)  # the masks and the ZMM registers
    )
