/* Vector primitives on `floats`, which is 16 single-precision numbers.
 *
 * No operation mixes lanes, so every branch gives the same results, bit for bit.
 * AVX-512 takes the AVX2 branch.
 */
#ifndef SEDGE_SIMD_FLOATS_H
#define SEDGE_SIMD_FLOATS_H

#include "_simd.h"

#define FLOAT_LANES 16

#if defined(__AVX2__)

typedef struct { __m256 half[2]; } floats;
#define EACH_HALF(value) \
    floats out; \
    { const int i = 0; out.half[i] = (value); } \
    { const int i = 1; out.half[i] = (value); } \
    return out
PRIMITIVE floats floats_splat(float a) { EACH_HALF(_mm256_set1_ps(a)); }
PRIMITIVE floats floats_load(const float *from) { EACH_HALF(_mm256_loadu_ps(from + 8 * i)); }
PRIMITIVE floats floats_load_words(const int16_t *from) {
    EACH_HALF(_mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(_mm_loadu_si128((const __m128i *)from + i))));
}
PRIMITIVE void floats_store(float *to, floats a) {
    _mm256_storeu_ps(to, a.half[0]);
    _mm256_storeu_ps(to + 8, a.half[1]);
}
PRIMITIVE floats floats_add(floats a, floats b) { EACH_HALF(_mm256_add_ps(a.half[i], b.half[i])); }
PRIMITIVE floats floats_subtract(floats a, floats b) { EACH_HALF(_mm256_sub_ps(a.half[i], b.half[i])); }
PRIMITIVE floats floats_multiply(floats a, floats b) { EACH_HALF(_mm256_mul_ps(a.half[i], b.half[i])); }
PRIMITIVE floats floats_divide(floats a, floats b) { EACH_HALF(_mm256_div_ps(a.half[i], b.half[i])); }
PRIMITIVE floats floats_min(floats a, floats b) { EACH_HALF(_mm256_min_ps(a.half[i], b.half[i])); }
PRIMITIVE floats floats_max(floats a, floats b) { EACH_HALF(_mm256_max_ps(a.half[i], b.half[i])); }
PRIMITIVE floats floats_where_greater(floats a, floats b, floats value) {
    EACH_HALF(_mm256_and_ps(_mm256_cmp_ps(a.half[i], b.half[i], _CMP_GT_OQ), value.half[i]));
}

#else

typedef struct { float lane[16]; } floats;
PRIMITIVE floats floats_splat(float a) { EACH(floats, a); }
PRIMITIVE floats floats_load(const float *from) { EACH(floats, from[i]); }
PRIMITIVE floats floats_load_words(const int16_t *from) { EACH(floats, (float)from[i]); }
PRIMITIVE void floats_store(float *to, floats a) { memcpy(to, &a, sizeof a); }
PRIMITIVE floats floats_add(floats a, floats b) { EACH(floats, a.lane[i] + b.lane[i]); }
PRIMITIVE floats floats_subtract(floats a, floats b) { EACH(floats, a.lane[i] - b.lane[i]); }
PRIMITIVE floats floats_multiply(floats a, floats b) { EACH(floats, a.lane[i] * b.lane[i]); }
PRIMITIVE floats floats_divide(floats a, floats b) { EACH(floats, a.lane[i] / b.lane[i]); }
PRIMITIVE floats floats_min(floats a, floats b) { EACH(floats, a.lane[i] < b.lane[i] ? a.lane[i] : b.lane[i]); }
PRIMITIVE floats floats_max(floats a, floats b) { EACH(floats, a.lane[i] > b.lane[i] ? a.lane[i] : b.lane[i]); }
PRIMITIVE floats floats_where_greater(floats a, floats b, floats value) {
    EACH(floats, a.lane[i] > b.lane[i] ? value.lane[i] : 0.0f);
}

#endif

#endif
