/* Vector primitives. Every branch gives the same results, bit for bit.
 *
 * `words` is LANES 16-bit integers. `bitmap` is 16 x 16 bits, a row to a word.
 * A pointer to bits holds one bit per lane, lowest first.
 */
#ifndef SEDGE_SIMD_H
#define SEDGE_SIMD_H

#include <stdint.h>
#include <string.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
#error "sedge needs a little-endian processor"
#endif

/* Earlier versions fuse multiplications and additions even under /fp:precise. */
#if defined(_MSC_VER) && !defined(__clang__) && _MSC_VER < 1930
#error "sedge needs Visual Studio 2022 or later"
#endif

#if defined(__AVX2__)
#include <immintrin.h>
#endif

#if defined(__GNUC__) || defined(__clang__)
#define PRIMITIVE static inline __attribute__((always_inline))
#define prefetch(address) __builtin_prefetch(address)
#else
#define PRIMITIVE static __forceinline
#define prefetch(address) ((void)0)
#endif

/* Outputs that overlap no input, which lets the compiler vectorise plain loops. */
typedef float *__restrict float_output;
typedef uint8_t *__restrict byte_output;

PRIMITIVE int popcount(uint64_t x) {
#if defined(__GNUC__) && (defined(__POPCNT__) || defined(__aarch64__))
    return __builtin_popcountll(x);
#elif defined(__AVX2__) /* MSVC defines no __POPCNT__ */
    return (int)_mm_popcnt_u64(x);
#else
    x -= x >> 1 & 0x5555555555555555u;
    x = (x & 0x3333333333333333u) + (x >> 2 & 0x3333333333333333u);
    return (int)(((x + (x >> 4)) & 0x0F0F0F0F0F0F0F0Fu) * 0x0101010101010101u >> 56);
#endif
}

#if defined(__AVX2__)
PRIMITIVE uint32_t sum_32(__m256i v) {
    __m128i s = _mm_add_epi32(_mm256_castsi256_si128(v), _mm256_extracti128_si256(v, 1));
    s = _mm_add_epi32(s, _mm_shuffle_epi32(s, 0x4E));
    return (uint32_t)_mm_cvtsi128_si32(_mm_add_epi32(s, _mm_shuffle_epi32(s, 0xB1)));
}
#endif

#if defined(__AVX512BW__)

#define LANES 32
typedef __m512i words;
#define words_splat _mm512_set1_epi16
#define words_add _mm512_add_epi16
#define words_multiply_high _mm512_mulhi_epi16
PRIMITIVE words words_add_where(words a, words b, const void *bits) {
    uint32_t mask;
    memcpy(&mask, bits, sizeof mask);
    return _mm512_mask_add_epi16(a, mask, a, b);
}
PRIMITIVE void words_greater(words a, words b, void *bits) {
    uint32_t mask = _mm512_cmpgt_epi16_mask(a, b);
    memcpy(bits, &mask, sizeof mask);
}
PRIMITIVE uint32_t words_sum(words a) {
    a = _mm512_add_epi32(_mm512_srli_epi32(a, 16), _mm512_maskz_mov_epi16(0x55555555, a));
    return sum_32(_mm256_add_epi32(_mm512_castsi512_si256(a), _mm512_extracti64x4_epi64(a, 1)));
}

#elif defined(__AVX2__)

#define LANES 16
typedef __m256i words;
#define words_splat _mm256_set1_epi16
#define words_add _mm256_add_epi16
#define words_multiply_high _mm256_mulhi_epi16
PRIMITIVE words words_add_where(words a, words b, const void *bits) {
    const words lane = _mm256_setr_epi16(
        1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, -32768);
    int16_t mask;
    memcpy(&mask, bits, sizeof mask);
    words chosen = _mm256_cmpeq_epi16(_mm256_and_si256(words_splat(mask), lane), lane);
    return words_add(a, _mm256_and_si256(b, chosen));
}
PRIMITIVE void words_greater(words a, words b, void *bits) {
    words greater = _mm256_cmpgt_epi16(a, b);
    uint16_t mask = (uint16_t)_mm_movemask_epi8(_mm_packs_epi16(
        _mm256_castsi256_si128(greater), _mm256_extracti128_si256(greater, 1)));
    memcpy(bits, &mask, sizeof mask);
}
PRIMITIVE uint32_t words_sum(words a) {
    words even = _mm256_and_si256(a, _mm256_set1_epi32(0xFFFF));
    return sum_32(_mm256_add_epi32(_mm256_srli_epi32(a, 16), even));
}

#else

/* GCC would unroll these loops before it could turn them into SSE2 or NEON. */
#if defined(__GNUC__) && !defined(__clang__)
#define FOR_LANES _Pragma("GCC unroll 1") for (int i = 0; i < 16; i++)
#else
#define FOR_LANES for (int i = 0; i < 16; i++)
#endif
#define EACH(type, value) \
    type out; \
    FOR_LANES out.lane[i] = (value); \
    return out

#define LANES 16
typedef struct { int16_t lane[16]; } words;
static const uint16_t LANE_BIT[16] = {
    1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768};
PRIMITIVE words words_splat(int16_t a) { EACH(words, a); }
PRIMITIVE words words_add(words a, words b) { EACH(words, (int16_t)(a.lane[i] + b.lane[i])); }
PRIMITIVE words words_multiply_high(words a, words b) {
    EACH(words, (int16_t)(a.lane[i] * b.lane[i] >> 16));
}
PRIMITIVE words words_add_where(words a, words b, const void *bits) {
    uint16_t mask;
    memcpy(&mask, bits, sizeof mask);
    EACH(words, (int16_t)(a.lane[i] + (b.lane[i] & -((mask & LANE_BIT[i]) != 0))));
}
PRIMITIVE void words_greater(words a, words b, void *bits) {
    uint16_t mask = 0;
    FOR_LANES mask |= LANE_BIT[i] & -(a.lane[i] > b.lane[i]);
    memcpy(bits, &mask, sizeof mask);
}
PRIMITIVE uint32_t words_sum(words a) {
    uint32_t sum = 0;
    FOR_LANES sum += (uint16_t)a.lane[i];
    return sum;
}

#endif

#if defined(__AVX2__)

typedef __m256i bitmap;
#define bitmap_and _mm256_and_si256
#define bitmap_or _mm256_or_si256
#define bitmap_without(a, b) _mm256_andnot_si256(b, a)
#define bitmap_not(a) _mm256_xor_si256(a, _mm256_set1_epi16(-1))
PRIMITIVE bitmap bitmap_dilate(bitmap a) {
    bitmap above = _mm256_alignr_epi8(a, _mm256_permute2x128_si256(a, a, 0x08), 14);
    bitmap below = _mm256_alignr_epi8(_mm256_permute2x128_si256(a, a, 0x81), a, 2);
    bitmap beside = bitmap_or(_mm256_slli_epi16(a, 1), _mm256_srli_epi16(a, 1));
    return bitmap_or(bitmap_or(a, beside), bitmap_or(above, below));
}

#else

typedef struct { uint64_t quarter[4]; } bitmap;
#define EACH_QUARTER(value) \
    bitmap out; \
    for (int i = 0; i < 4; i++) out.quarter[i] = (value); \
    return out
PRIMITIVE bitmap bitmap_and(bitmap a, bitmap b) { EACH_QUARTER(a.quarter[i] & b.quarter[i]); }
PRIMITIVE bitmap bitmap_or(bitmap a, bitmap b) { EACH_QUARTER(a.quarter[i] | b.quarter[i]); }
PRIMITIVE bitmap bitmap_without(bitmap a, bitmap b) { EACH_QUARTER(a.quarter[i] & ~b.quarter[i]); }
PRIMITIVE bitmap bitmap_not(bitmap a) { EACH_QUARTER(~a.quarter[i]); }
PRIMITIVE bitmap bitmap_dilate(bitmap a) {
    const uint64_t *q = a.quarter, inner = 0xFFFEFFFEFFFEFFFEu;
    EACH_QUARTER(q[i] | (q[i] << 1 & inner) | (q[i] & inner) >> 1 | q[i] << 16 | q[i] >> 16
                 | (i > 0 ? q[i - 1] >> 48 : 0) | (i < 3 ? q[i + 1] << 48 : 0));
}

#endif

PRIMITIVE words words_load(const void *from) { words a; memcpy(&a, from, sizeof a); return a; }
PRIMITIVE void words_store(void *to, words a) { memcpy(to, &a, sizeof a); }
PRIMITIVE bitmap bitmap_load(const void *from) { bitmap a; memcpy(&a, from, sizeof a); return a; }
PRIMITIVE void bitmap_store(void *to, bitmap a) { memcpy(to, &a, sizeof a); }
PRIMITIVE int bitmap_count(bitmap a) {
    uint64_t q[4];
    memcpy(q, &a, sizeof q);
    return popcount(q[0]) + popcount(q[1]) + popcount(q[2]) + popcount(q[3]);
}

#endif
