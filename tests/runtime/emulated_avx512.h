/* Included before _simd.h, this makes an AVX2 build take the AVX-512 primitives, which
 * the SIMDe library computes without those instructions. On Debian it is libsimde-dev. */
#if defined(__AVX2__)
#define SIMD_AVX512
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#ifndef _mm512_cmpgt_epi16_mask /* SIMDe 0.7 lacks it */
#define _mm512_cmpgt_epi16_mask(a, b) (~_mm512_cmple_epi16_mask(a, b))
#endif
#endif
