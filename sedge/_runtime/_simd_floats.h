/* Vector primitives on `floats`, which is 16 single-precision numbers.
 *
 * Every branch gives the same results, bit for bit.
 * AVX-512 takes the AVX2 branch.
 */
#ifndef SEDGE_SIMD_FLOATS_H
#define SEDGE_SIMD_FLOATS_H

#include "_simd.h"

#define FLOAT_LANES 16

/* As EACH_HALF, for a vector that spans four registers. */
#define EACH_PART(type, value) \
    type out; \
    { const int i = 0; out.part[i] = (value); } \
    { const int i = 1; out.part[i] = (value); } \
    { const int i = 2; out.part[i] = (value); } \
    { const int i = 3; out.part[i] = (value); } \
    return out

#if defined(SIMD_AVX2)

typedef struct { __m256 half[2]; } floats;
PRIMITIVE floats floats_splat(float a) { EACH_HALF(floats, _mm256_set1_ps(a)); }
PRIMITIVE floats floats_load(const float *from) { EACH_HALF(floats, _mm256_loadu_ps(from + 8 * i)); }
PRIMITIVE floats floats_load_words(const int16_t *from) {
    EACH_HALF(floats, _mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(_mm_loadu_si128((const __m128i *)from + i))));
}
PRIMITIVE void floats_store(float *to, floats a) {
    _mm256_storeu_ps(to, a.half[0]);
    _mm256_storeu_ps(to + 8, a.half[1]);
}
PRIMITIVE floats floats_add(floats a, floats b) { EACH_HALF(floats, _mm256_add_ps(a.half[i], b.half[i])); }
PRIMITIVE __m256 add_pairs(floats a) {
    __m256 sums = _mm256_add_ps(
        _mm256_shuffle_ps(a.half[0], a.half[1], 0x88), _mm256_shuffle_ps(a.half[0], a.half[1], 0xDD));
    return _mm256_castpd_ps(_mm256_permute4x64_pd(_mm256_castps_pd(sums), 0xD8));
}
PRIMITIVE floats floats_add_pairs(floats a, floats b) { EACH_HALF(floats, add_pairs(i ? b : a)); }
PRIMITIVE floats floats_subtract(floats a, floats b) { EACH_HALF(floats, _mm256_sub_ps(a.half[i], b.half[i])); }
PRIMITIVE floats floats_multiply(floats a, floats b) { EACH_HALF(floats, _mm256_mul_ps(a.half[i], b.half[i])); }
PRIMITIVE floats floats_divide(floats a, floats b) { EACH_HALF(floats, _mm256_div_ps(a.half[i], b.half[i])); }
PRIMITIVE floats floats_min(floats a, floats b) { EACH_HALF(floats, _mm256_min_ps(a.half[i], b.half[i])); }
PRIMITIVE floats floats_max(floats a, floats b) { EACH_HALF(floats, _mm256_max_ps(a.half[i], b.half[i])); }
PRIMITIVE floats floats_where_greater(floats a, floats b, floats value) {
    EACH_HALF(floats, _mm256_and_ps(_mm256_cmp_ps(a.half[i], b.half[i], _CMP_GT_OQ), value.half[i]));
}

#elif defined(SIMD_SSE2)

typedef struct { __m128 part[4]; } floats;
PRIMITIVE floats floats_splat(float a) { EACH_PART(floats, _mm_set1_ps(a)); }
PRIMITIVE floats floats_load(const float *from) { EACH_PART(floats, _mm_loadu_ps(from + 4 * i)); }
PRIMITIVE floats floats_load_words(const int16_t *from) {
    /* Put each word at the top of its lane, then shift it down with its sign. */
    EACH_PART(floats, _mm_cvtepi32_ps(_mm_srai_epi32(_mm_unpacklo_epi16(
        _mm_setzero_si128(), _mm_loadl_epi64((const __m128i *)(from + 4 * i))), 16)));
}
PRIMITIVE void floats_store(float *to, floats a) {
    for (int i = 0; i < 4; i++) _mm_storeu_ps(to + 4 * i, a.part[i]);
}
PRIMITIVE floats floats_add(floats a, floats b) { EACH_PART(floats, _mm_add_ps(a.part[i], b.part[i])); }
PRIMITIVE floats floats_add_pairs(floats a, floats b) {
    __m128 p[8] = {a.part[0], a.part[1], a.part[2], a.part[3], b.part[0], b.part[1], b.part[2], b.part[3]};
    EACH_PART(floats, _mm_add_ps(
        _mm_shuffle_ps(p[2 * i], p[2 * i + 1], 0x88), _mm_shuffle_ps(p[2 * i], p[2 * i + 1], 0xDD)));
}
PRIMITIVE floats floats_subtract(floats a, floats b) { EACH_PART(floats, _mm_sub_ps(a.part[i], b.part[i])); }
PRIMITIVE floats floats_multiply(floats a, floats b) { EACH_PART(floats, _mm_mul_ps(a.part[i], b.part[i])); }
PRIMITIVE floats floats_divide(floats a, floats b) { EACH_PART(floats, _mm_div_ps(a.part[i], b.part[i])); }
PRIMITIVE floats floats_min(floats a, floats b) { EACH_PART(floats, _mm_min_ps(a.part[i], b.part[i])); }
PRIMITIVE floats floats_max(floats a, floats b) { EACH_PART(floats, _mm_max_ps(a.part[i], b.part[i])); }
PRIMITIVE floats floats_where_greater(floats a, floats b, floats value) {
    EACH_PART(floats, _mm_and_ps(_mm_cmpgt_ps(a.part[i], b.part[i]), value.part[i]));
}

#elif defined(SIMD_NEON)

typedef struct { float32x4_t part[4]; } floats;
PRIMITIVE floats floats_splat(float a) { EACH_PART(floats, vdupq_n_f32(a)); }
PRIMITIVE floats floats_load(const float *from) { EACH_PART(floats, vld1q_f32(from + 4 * i)); }
PRIMITIVE floats floats_load_words(const int16_t *from) {
    EACH_PART(floats, vcvtq_f32_s32(vmovl_s16(vld1_s16(from + 4 * i))));
}
PRIMITIVE void floats_store(float *to, floats a) {
    for (int i = 0; i < 4; i++) vst1q_f32(to + 4 * i, a.part[i]);
}
PRIMITIVE floats floats_add(floats a, floats b) { EACH_PART(floats, vaddq_f32(a.part[i], b.part[i])); }
PRIMITIVE floats floats_add_pairs(floats a, floats b) {
    float32x4_t p[8] = {a.part[0], a.part[1], a.part[2], a.part[3], b.part[0], b.part[1], b.part[2], b.part[3]};
    EACH_PART(floats, vpaddq_f32(p[2 * i], p[2 * i + 1]));
}
PRIMITIVE floats floats_subtract(floats a, floats b) { EACH_PART(floats, vsubq_f32(a.part[i], b.part[i])); }
PRIMITIVE floats floats_multiply(floats a, floats b) { EACH_PART(floats, vmulq_f32(a.part[i], b.part[i])); }
PRIMITIVE floats floats_divide(floats a, floats b) { EACH_PART(floats, vdivq_f32(a.part[i], b.part[i])); }
/* Not vminq_f32 and vmaxq_f32, which treat NaN and -0 otherwise than x86 does. */
PRIMITIVE floats floats_min(floats a, floats b) {
    EACH_PART(floats, vbslq_f32(vcltq_f32(a.part[i], b.part[i]), a.part[i], b.part[i]));
}
PRIMITIVE floats floats_max(floats a, floats b) {
    EACH_PART(floats, vbslq_f32(vcgtq_f32(a.part[i], b.part[i]), a.part[i], b.part[i]));
}
PRIMITIVE floats floats_where_greater(floats a, floats b, floats value) {
    EACH_PART(floats, vbslq_f32(vcgtq_f32(a.part[i], b.part[i]), value.part[i], vdupq_n_f32(0)));
}

#else

typedef struct { float lane[16]; } floats;
PRIMITIVE floats floats_splat(float a) { EACH(floats, a); }
PRIMITIVE floats floats_load(const float *from) { EACH(floats, from[i]); }
PRIMITIVE floats floats_load_words(const int16_t *from) { EACH(floats, (float)from[i]); }
PRIMITIVE void floats_store(float *to, floats a) { memcpy(to, &a, sizeof a); }
PRIMITIVE floats floats_add(floats a, floats b) { EACH(floats, a.lane[i] + b.lane[i]); }
PRIMITIVE floats floats_add_pairs(floats a, floats b) {
    EACH(floats, i < 8 ? a.lane[2 * i] + a.lane[2 * i + 1] : b.lane[2 * i - 16] + b.lane[2 * i - 15]);
}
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
