/* Print a digest of what each vector primitive gives for the same random inputs.
 *
 * A new primitive needs one CHECK line. Its statement runs at every `step`th lane `at`
 * of the inputs, and leaves its result in `out`.
 */
#include <math.h>
#include <stdio.h>

#include "_simd.h"
#include "_simd_floats.h"

enum { SIZE = 1 << 14 };

static int16_t word_inputs[2][SIZE];
static float float_inputs[3][SIZE];
static uint8_t bits[SIZE];
static union {
    uint8_t bytes[4 * SIZE];
    int16_t words[SIZE];
    uint32_t sums[SIZE];
    float floats[SIZE];
} out;

static uint32_t draw(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(state >> 32);
}

/* Half of the values are those on which instruction sets tend to disagree. */
static void draw_inputs(void) {
    const int16_t odd_words[] = {0, 1, -1, 255, 256, INT16_MAX, INT16_MIN, INT16_MIN + 1};
    const float odd_floats[] = {0, -0.0f, 1, -1, 1e-40f, INFINITY, -INFINITY, NAN};
    for (int at = 0; at < SIZE; at++) {
        for (int k = 0; k < 2; k++)
            word_inputs[k][at] = draw() % 2 ? odd_words[draw() % 8] : (int16_t)draw();
        for (int k = 0; k < 3; k++)
            float_inputs[k][at] = draw() % 2 ? odd_floats[draw() % 8] : (int32_t)draw() / 9e5f;
        bits[at] = (uint8_t)draw();
    }
    /* One empty vector and one full one. */
    memset(word_inputs[0], 0, 64);
    memset(word_inputs[0] + 32, 0xFF, 64);
}

static void report(const char *name) {
    uint64_t digest = 0;
    for (int at = 0; at < SIZE; at++) {
        /* Processors differ in the sign of the NaN that they make. */
        int is_nan = strstr(name, "floats") && isnan(out.floats[at]);
        digest = (digest ^ digest >> 29 ^ (is_nan ? 1 : out.sums[at])) * 1099511628211u;
    }
    printf("%016llx %s\n", (unsigned long long)digest, name);
}

#define RUN(name, step, statement) \
    memset(&out, 0, sizeof out); \
    for (int at = 0; at < SIZE; at += step) statement; \
    report(name)

#define W(k) words_load(word_inputs[k] + at)
#define B(k) bitmap_load(word_inputs[k] + at)
#define F(k) floats_load(float_inputs[k] + at)
#define CHECK(step, statement) RUN(#statement, step, statement)
#define CHECK_WORDS(value) RUN(#value, LANES, words_store(out.words + at, value))
#define CHECK_BITMAP(value) RUN(#value, 16, bitmap_store(out.words + at, value))
#define CHECK_FLOATS(value) RUN(#value, FLOAT_LANES, floats_store(out.floats + at, value))

/* LANES is 16 or 32, so what spans a vector is taken over runs of 32 lanes. */
int main(void) {
    draw_inputs();

    CHECK(1, out.sums[at] = popcount((uint64_t)draw() << 32 | (uint32_t)word_inputs[0][at]));

    CHECK_WORDS(words_splat(word_inputs[0][at / 32]));
    CHECK_WORDS(words_add(W(0), W(1)));
    CHECK_WORDS(words_subtract(W(0), W(1)));
    CHECK_WORDS(words_and(W(0), W(1)));
    CHECK_WORDS(words_add_where(W(0), W(1), bits + at / 8));
    CHECK_WORDS(words_multiply_high(W(0), W(1)));
    CHECK_WORDS(words_greater(W(0), W(1)));
    CHECK(LANES, out.sums[at / 32] += words_sum(W(0)));

    CHECK_BITMAP(bitmap_and(B(0), B(1)));
    CHECK_BITMAP(bitmap_or(B(0), B(1)));
    CHECK_BITMAP(bitmap_without(B(0), B(1)));
    CHECK_BITMAP(bitmap_not(B(0)));
    CHECK_BITMAP(bitmap_dilate(bitmap_and(B(0), B(1))));
    CHECK(16, out.sums[at] = bitmap_count(B(0)));

    CHECK_FLOATS(floats_splat(float_inputs[0][at]));
    CHECK_FLOATS(floats_load_words(word_inputs[0] + at));
    CHECK_FLOATS(floats_add(F(0), F(1)));
    CHECK_FLOATS(floats_add_pairs(F(0), F(1)));
    CHECK_FLOATS(floats_subtract(F(0), F(1)));
    CHECK_FLOATS(floats_multiply(F(0), F(1)));
    CHECK_FLOATS(floats_divide(F(0), F(1)));
    CHECK_FLOATS(floats_min(F(0), F(1)));
    CHECK_FLOATS(floats_max(F(0), F(1)));
    CHECK_FLOATS(floats_where_greater(F(0), F(1), F(2)));
    return 0;
}
