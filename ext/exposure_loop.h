/* The exposure formula as one branch-free loop, compiled once for each instruction set.
 *
 * Compilers do not vectorize calls into libm, so exp2 and log1p are polynomials here. They were
 * interpolated at Chebyshev nodes, are within about 1e-13 relative, and are summed in pairs
 * (Estrin's scheme) to shorten the chain of dependent steps. Vector lanes and the loop's tail run
 * the same operations in the same order, so a card's score does not depend on where it stands.
 */
#pragma once
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))

typedef struct {
    double frequency_weight, recency_weight, dwell_weight;
    double now, half_lives_per_second, count_half_lives_per_second;
} formula_t;

/* Columns may be views into a request, so they are read without assuming alignment. */
typedef struct {
    const char *counts, *last_accessed, *dwell;
} columns_t;

INLINE uint64_t bits_of(double x) { uint64_t b; memcpy(&b, &x, 8); return b; }
INLINE double double_of(uint64_t b) { double x; memcpy(&x, &b, 8); return x; }
INLINE uint64_t cell(const char *column, size_t row) {
    uint64_t b;
    memcpy(&b, column + 8 * row, 8);
    return b;
}
INLINE double mul_add(double a, double b, double c, int fused) {
    return fused ? __builtin_fma(a, b, c) : a * b + c;
}

/* Where vectors cannot convert 64-bit integers, each half is planted in a double's mantissa. */
INLINE double count_as_double(uint64_t count, int converts) {
    if (converts) return (double)(int64_t)count;
    double high = double_of((count >> 32) | 0x4530000000000000) - (0x1p84 + 0x1p52);
    return high + double_of((count & 0xffffffff) | 0x4330000000000000);
}

/* 2^x for x <= 0, and 0 for NaN. */
INLINE double decay(double x, int fused) {
    int visible = x > -1076.0;
    x = visible ? x : 0.0;
    double shifted = x + 0x1.8p52;
    double r = x - (shifted - 0x1.8p52);
    double r2 = r * r, r4 = r2 * r2;
    double p01 = mul_add(0.6931471805599453, r, 1.0, fused);
    double p23 = mul_add(0.055504108664760424, r, 0.2402265069581299, fused);
    double p45 = mul_add(0.0013333558179043112, r, 0.009618129159402558, fused);
    double p67 = mul_add(1.525268684626772e-05, r, 0.00015403455852453838, fused);
    double p89 = mul_add(1.0203121063391729e-07, r, 1.3255224878668817e-06, fused);
    double p = mul_add(p89, r4, mul_add(p67, r2, p45, fused), fused);
    p = mul_add(p, r4, mul_add(p23, r2, p01, fused), fused);
    /* Scaling in two steps lets the result underflow gradually, as libm's does. */
    p = double_of(bits_of(p) + ((bits_of(shifted) + 64) << 52));
    return p * (visible ? 0x1p-64 : 0.0);
}

/* ln(1 + c) for c >= 0, from ln(m) = 2 atanh((m - 1) / (m + 1)) with m near 1. */
INLINE double log_one_plus(double c, int fractional, int fused) {
    const uint64_t root_half = 0x3fe6a09e667f3bcd;
    uint64_t above = bits_of(1.0 + c) - root_half;
    double exponent = double_of((above >> 52) | 0x4330000000000000) - 0x1p52;
    double f = double_of((above & 0xfffffffffffff) + root_half) - 1.0;
    if (fractional) f = exponent == 0.0 ? c : f; /* 1 + c rounds a tiny c away */
    double s = f / (2.0 + f), z = s * s, z2 = z * z;
    double p01 = mul_add(0.666666666673751, z, 2.0, fused);
    double p23 = mul_add(0.285717545362024, z, 0.3999999879733618, fused);
    double p45 = mul_add(0.1936265406936319, z, 0.22191400812029222, fused);
    double p = mul_add(mul_add(p45, z2, p23, fused), z2, p01, fused);
    return mul_add(exponent, 6.931471805599453e-01, s * p, fused);
}

INLINE int score_rows(formula_t f, columns_t in, size_t start, size_t n, double *restrict out,
                      int aged, int fused, int converts) {
    uint64_t faults = 0;
    for (size_t i = 0; i < n; i++) {
        uint64_t count = cell(in.counts, start + i);
        double since = double_of(cell(in.last_accessed, start + i)) - f.now;
        double dwell = double_of(cell(in.dwell, start + i)) + 0.0; /* -0 becomes 0 */
        /* The top bit is set by a negative count or dwell, and by the carry from inf or NaN. */
        faults |= count | bits_of(dwell) | (bits_of(dwell) + 0x0010000000000000);
        since = since > 0.0 ? 0.0 : since;
        double hits = count_as_double(count, converts);
        if (aged) hits *= since == since ? decay(since * f.count_half_lives_per_second, fused) : 1;
        double score = f.frequency_weight * log_one_plus(hits, aged, fused);
        score = mul_add(f.recency_weight, decay(since * f.half_lives_per_second, fused), score,
                        fused);
        out[i] = mul_add(f.dwell_weight, dwell, score, fused);
    }
    return !(faults >> 63);
}

/* Returns 0 if any row is invalid. */
typedef int (*score_loop_t)(const formula_t *, const columns_t *, size_t, size_t, double *);

#define SCORE_LOOP(name, attributes, fused, converts)                                           \
    attributes static int name(const formula_t *f, const columns_t *in, size_t start, size_t n, \
                               double *out) {                                                   \
        if (f->count_half_lives_per_second)                                                     \
            return score_rows(*f, *in, start, n, out, 1, fused, converts);                      \
        return score_rows(*f, *in, start, n, out, 0, fused, converts);                          \
    }

#ifdef __aarch64__
SCORE_LOOP(score_portable, , 1, 1)
#else
SCORE_LOOP(score_portable, , 0, 0)
#endif

#ifdef __x86_64__
SCORE_LOOP(score_avx2, __attribute__((target("avx2,fma"))), 1, 0)
SCORE_LOOP(score_avx512, __attribute__((target("avx512f,avx512dq,fma"))), 1, 1)
#endif

/* The loop for an instruction set, or NULL where this processor lacks it. */
static inline score_loop_t score_loop(const char *name) {
#ifdef __x86_64__
    if (!strcmp(name, "avx512") && __builtin_cpu_supports("avx512dq")) return score_avx512;
    if (!strcmp(name, "avx2") && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return score_avx2;
#endif
    return strcmp(name, "portable") ? NULL : score_portable;
}
