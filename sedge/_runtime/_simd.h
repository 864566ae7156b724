/* Vector primitives. Every branch gives the same results, bit for bit.
 *
 * `words` is LANES 16-bit integers. `bitmap` is 16 x 16 bits, a row to a word.
 * A pointer to bits holds one bit per lane, lowest first.
 *
 * The last branch of each group is plain C. It defines what the others must compute,
 * and tests/runtime/test_primitives.py compares them with it.
 */
#ifndef SEDGE_SIMD_H
#define SEDGE_SIMD_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
#error "sedge needs a little-endian processor"
#endif

/* Earlier versions fuse multiplications and additions even under /fp:precise. */
#if defined(_MSC_VER) && !defined(__clang__) && _MSC_VER < 1930
#error "sedge needs Visual Studio 2022 or later"
#endif

/* Every x86-64 processor has SSE2 and every 64-bit Arm has NEON, so the portable build
 * uses them. SIMD_AVX512 implies SIMD_AVX2, and the others exclude each other. */
#if defined(SIMD_PLAIN)
#elif defined(__AVX2__)
#include <immintrin.h>
#define SIMD_AVX2
#if defined(__AVX512BW__)
#define SIMD_AVX512
#endif
#elif defined(__x86_64__) || defined(_M_X64)
#include <emmintrin.h>
#define SIMD_SSE2
#elif defined(__aarch64__) || defined(_M_ARM64)
#include <arm_neon.h>
#define SIMD_NEON
#else
#define SIMD_PLAIN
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
#elif defined(SIMD_AVX2) /* MSVC defines no __POPCNT__ */
    return (int)_mm_popcnt_u64(x);
#else
    x -= x >> 1 & 0x5555555555555555u;
    x = (x & 0x3333333333333333u) + (x >> 2 & 0x3333333333333333u);
    return (int)(((x + (x >> 4)) & 0x0F0F0F0F0F0F0F0Fu) * 0x0101010101010101u >> 56);
#endif
}

/* Return a vector that spans two registers, by an expression in the register's index i. */
#define EACH_HALF(type, value) \
    type out; \
    { const int i = 0; out.half[i] = (value); } \
    { const int i = 1; out.half[i] = (value); } \
    return out

static const uint16_t LANE_BIT[16] = {
    1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768};

#if defined(SIMD_SSE2) || defined(SIMD_AVX2)
PRIMITIVE uint32_t sum_four(__m128i s) {
    s = _mm_add_epi32(s, _mm_shuffle_epi32(s, 0x4E));
    return (uint32_t)_mm_cvtsi128_si32(_mm_add_epi32(s, _mm_shuffle_epi32(s, 0xB1)));
}
#endif
#if defined(SIMD_AVX2)
PRIMITIVE uint32_t sum_32(__m256i v) {
    return sum_four(_mm_add_epi32(_mm256_castsi256_si128(v), _mm256_extracti128_si256(v, 1)));
}
#endif

/* ---- words ---- */

/* A kernel that works on runs of 16 words defines SIMD_16_LANES before this file. */
#if defined(SIMD_AVX512) && !defined(SIMD_16_LANES)

#define LANES 32
typedef __m512i words;
#define words_splat _mm512_set1_epi16
#define words_add _mm512_add_epi16
#define words_subtract _mm512_sub_epi16
#define words_and _mm512_and_si512
#define words_multiply_high _mm512_mulhi_epi16
PRIMITIVE words words_add_where(words a, words b, const void *bits) {
    uint32_t mask;
    memcpy(&mask, bits, sizeof mask);
    return _mm512_mask_add_epi16(a, mask, a, b);
}
PRIMITIVE words words_greater(words a, words b) {
    return _mm512_movm_epi16(_mm512_cmpgt_epi16_mask(a, b));
}
PRIMITIVE uint32_t words_sum(words a) {
    a = _mm512_add_epi32(_mm512_srli_epi32(a, 16), _mm512_maskz_mov_epi16(0x55555555, a));
    return sum_32(_mm256_add_epi32(_mm512_castsi512_si256(a), _mm512_extracti64x4_epi64(a, 1)));
}

#elif defined(SIMD_AVX2)

#define LANES 16
typedef __m256i words;
#define words_splat _mm256_set1_epi16
#define words_add _mm256_add_epi16
#define words_subtract _mm256_sub_epi16
#define words_and _mm256_and_si256
#define words_greater _mm256_cmpgt_epi16
#define words_multiply_high _mm256_mulhi_epi16
PRIMITIVE words words_add_where(words a, words b, const void *bits) {
    const words lane = _mm256_loadu_si256((const words *)LANE_BIT);
    int16_t mask;
    memcpy(&mask, bits, sizeof mask);
    words chosen = _mm256_cmpeq_epi16(_mm256_and_si256(words_splat(mask), lane), lane);
    return words_add(a, _mm256_and_si256(b, chosen));
}
PRIMITIVE uint32_t words_sum(words a) {
    words even = _mm256_and_si256(a, _mm256_set1_epi32(0xFFFF));
    return sum_32(_mm256_add_epi32(_mm256_srli_epi32(a, 16), even));
}

#elif defined(SIMD_SSE2)

#define LANES 16
typedef struct { __m128i half[2]; } words;
PRIMITIVE words words_splat(int16_t a) { EACH_HALF(words, _mm_set1_epi16(a)); }
PRIMITIVE words words_add(words a, words b) { EACH_HALF(words, _mm_add_epi16(a.half[i], b.half[i])); }
PRIMITIVE words words_subtract(words a, words b) { EACH_HALF(words, _mm_sub_epi16(a.half[i], b.half[i])); }
PRIMITIVE words words_and(words a, words b) { EACH_HALF(words, _mm_and_si128(a.half[i], b.half[i])); }
PRIMITIVE words words_multiply_high(words a, words b) {
    EACH_HALF(words, _mm_mulhi_epi16(a.half[i], b.half[i]));
}
PRIMITIVE words words_add_where(words a, words b, const void *bits) {
    int16_t mask;
    memcpy(&mask, bits, sizeof mask);
    for (int i = 0; i < 2; i++) {
        __m128i lane = _mm_loadu_si128((const __m128i *)LANE_BIT + i);
        __m128i chosen = _mm_cmpeq_epi16(_mm_and_si128(_mm_set1_epi16(mask), lane), lane);
        b.half[i] = _mm_and_si128(b.half[i], chosen);
    }
    return words_add(a, b);
}
PRIMITIVE words words_greater(words a, words b) { EACH_HALF(words, _mm_cmpgt_epi16(a.half[i], b.half[i])); }
PRIMITIVE __m128i sum_pairs(__m128i a) {
    return _mm_add_epi32(_mm_srli_epi32(a, 16), _mm_and_si128(a, _mm_set1_epi32(0xFFFF)));
}
PRIMITIVE uint32_t words_sum(words a) {
    return sum_four(_mm_add_epi32(sum_pairs(a.half[0]), sum_pairs(a.half[1])));
}

#elif defined(SIMD_NEON)

#define LANES 16
typedef struct { int16x8_t half[2]; } words;
PRIMITIVE words words_splat(int16_t a) { EACH_HALF(words, vdupq_n_s16(a)); }
PRIMITIVE words words_add(words a, words b) { EACH_HALF(words, vaddq_s16(a.half[i], b.half[i])); }
PRIMITIVE words words_subtract(words a, words b) { EACH_HALF(words, vsubq_s16(a.half[i], b.half[i])); }
PRIMITIVE words words_and(words a, words b) { EACH_HALF(words, vandq_s16(a.half[i], b.half[i])); }
PRIMITIVE words words_multiply_high(words a, words b) {
    /* Not vqdmulhq_s16, which saturates on -32768 squared. */
    EACH_HALF(words, vuzp2q_s16(
        vreinterpretq_s16_s32(vmull_s16(vget_low_s16(a.half[i]), vget_low_s16(b.half[i]))),
        vreinterpretq_s16_s32(vmull_high_s16(a.half[i], b.half[i]))));
}
PRIMITIVE words words_add_where(words a, words b, const void *bits) {
    uint16_t mask;
    memcpy(&mask, bits, sizeof mask);
    EACH_HALF(words, vaddq_s16(a.half[i], vandq_s16(b.half[i], vreinterpretq_s16_u16(
        vtstq_u16(vdupq_n_u16(mask), vld1q_u16(LANE_BIT + 8 * i))))));
}
PRIMITIVE words words_greater(words a, words b) {
    EACH_HALF(words, vreinterpretq_s16_u16(vcgtq_s16(a.half[i], b.half[i])));
}
PRIMITIVE uint32_t words_sum(words a) {
    uint32x4_t pairs = vpaddlq_u16(vreinterpretq_u16_s16(a.half[0]));
    return vaddvq_u32(vpadalq_u16(pairs, vreinterpretq_u16_s16(a.half[1])));
}

#else

/* GCC would unroll these loops before it could vectorise them. */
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
PRIMITIVE words words_splat(int16_t a) { EACH(words, a); }
PRIMITIVE words words_add(words a, words b) { EACH(words, (int16_t)(a.lane[i] + b.lane[i])); }
PRIMITIVE words words_subtract(words a, words b) { EACH(words, (int16_t)(a.lane[i] - b.lane[i])); }
PRIMITIVE words words_and(words a, words b) { EACH(words, (int16_t)(a.lane[i] & b.lane[i])); }
PRIMITIVE words words_multiply_high(words a, words b) {
    EACH(words, (int16_t)(a.lane[i] * b.lane[i] >> 16));
}
PRIMITIVE words words_add_where(words a, words b, const void *bits) {
    uint16_t mask;
    memcpy(&mask, bits, sizeof mask);
    EACH(words, (int16_t)(a.lane[i] + (b.lane[i] & -((mask & LANE_BIT[i]) != 0))));
}
PRIMITIVE words words_greater(words a, words b) { EACH(words, -(a.lane[i] > b.lane[i])); }
PRIMITIVE uint32_t words_sum(words a) {
    uint32_t sum = 0;
    FOR_LANES sum += (uint16_t)a.lane[i];
    return sum;
}

#endif

/* ---- bitmap ---- */

#if defined(SIMD_AVX2)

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

#elif defined(SIMD_SSE2)

typedef struct { __m128i half[2]; } bitmap;
PRIMITIVE bitmap bitmap_and(bitmap a, bitmap b) { EACH_HALF(bitmap, _mm_and_si128(a.half[i], b.half[i])); }
PRIMITIVE bitmap bitmap_or(bitmap a, bitmap b) { EACH_HALF(bitmap, _mm_or_si128(a.half[i], b.half[i])); }
PRIMITIVE bitmap bitmap_without(bitmap a, bitmap b) { EACH_HALF(bitmap, _mm_andnot_si128(b.half[i], a.half[i])); }
PRIMITIVE bitmap bitmap_not(bitmap a) { EACH_HALF(bitmap, _mm_xor_si128(a.half[i], _mm_set1_epi16(-1))); }
PRIMITIVE bitmap bitmap_dilate(bitmap a) {
    __m128i across[2] = {_mm_slli_si128(a.half[1], 14), _mm_srli_si128(a.half[0], 14)};
    EACH_HALF(bitmap, _mm_or_si128(
        _mm_or_si128(a.half[i], across[i]),
        _mm_or_si128(
            _mm_or_si128(_mm_slli_si128(a.half[i], 2), _mm_srli_si128(a.half[i], 2)),
            _mm_or_si128(_mm_slli_epi16(a.half[i], 1), _mm_srli_epi16(a.half[i], 1)))));
}

#elif defined(SIMD_NEON)

typedef struct { uint16x8_t half[2]; } bitmap;
PRIMITIVE bitmap bitmap_and(bitmap a, bitmap b) { EACH_HALF(bitmap, vandq_u16(a.half[i], b.half[i])); }
PRIMITIVE bitmap bitmap_or(bitmap a, bitmap b) { EACH_HALF(bitmap, vorrq_u16(a.half[i], b.half[i])); }
PRIMITIVE bitmap bitmap_without(bitmap a, bitmap b) { EACH_HALF(bitmap, vbicq_u16(a.half[i], b.half[i])); }
PRIMITIVE bitmap bitmap_not(bitmap a) { EACH_HALF(bitmap, vmvnq_u16(a.half[i])); }
PRIMITIVE bitmap bitmap_dilate(bitmap a) {
    uint16x8_t rows[4] = {vdupq_n_u16(0), a.half[0], a.half[1], vdupq_n_u16(0)};
    EACH_HALF(bitmap, vorrq_u16(
        vorrq_u16(vextq_u16(rows[i], a.half[i], 7), vextq_u16(a.half[i], rows[i + 2], 1)),
        vorrq_u16(a.half[i], vorrq_u16(vshlq_n_u16(a.half[i], 1), vshrq_n_u16(a.half[i], 1)))));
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

/* ---- loading, storing and counting ---- */

PRIMITIVE void copy_vector(void *to, const void *from, size_t size) {
#if defined(SIMD_SSE2) || defined(SIMD_NEON)
    /* By halves, or else GCC moves the pair of registers through the stack. */
    memcpy(to, from, size / 2);
    memcpy((char *)to + size / 2, (const char *)from + size / 2, size / 2);
#else
    memcpy(to, from, size);
#endif
}
PRIMITIVE words words_load(const void *from) { words a; copy_vector(&a, from, sizeof a); return a; }
PRIMITIVE void words_store(void *to, words a) { copy_vector(to, &a, sizeof a); }
PRIMITIVE bitmap bitmap_load(const void *from) { bitmap a; copy_vector(&a, from, sizeof a); return a; }
PRIMITIVE void bitmap_store(void *to, bitmap a) { copy_vector(to, &a, sizeof a); }

#if defined(SIMD_SSE2)
PRIMITIVE __m128i count_in_nibbles(__m128i x) {
    const __m128i fives = _mm_set1_epi8(0x55), threes = _mm_set1_epi8(0x33);
    x = _mm_sub_epi8(x, _mm_and_si128(_mm_srli_epi16(x, 1), fives));
    return _mm_add_epi8(_mm_and_si128(x, threes), _mm_and_si128(_mm_srli_epi16(x, 2), threes));
}
PRIMITIVE int bitmap_count(bitmap a) {
    const __m128i low = _mm_set1_epi8(0x0F);
    __m128i x = _mm_add_epi8(count_in_nibbles(a.half[0]), count_in_nibbles(a.half[1]));
    x = _mm_add_epi8(_mm_and_si128(x, low), _mm_and_si128(_mm_srli_epi16(x, 4), low));
    x = _mm_sad_epu8(x, _mm_setzero_si128());
    return _mm_cvtsi128_si32(x) + _mm_extract_epi16(x, 4);
}
#elif defined(SIMD_NEON)
PRIMITIVE int bitmap_count(bitmap a) {
    return vaddlvq_u8(vaddq_u8(
        vcntq_u8(vreinterpretq_u8_u16(a.half[0])), vcntq_u8(vreinterpretq_u8_u16(a.half[1]))));
}
#else
PRIMITIVE int bitmap_count(bitmap a) {
    uint64_t q[4];
    memcpy(q, &a, sizeof q);
    return popcount(q[0]) + popcount(q[1]) + popcount(q[2]) + popcount(q[3]);
}
#endif

#endif
