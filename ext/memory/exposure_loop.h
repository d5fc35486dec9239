/* The exposure formula as branch-free loops, compiled once for each instruction set.
 *
 * Compilers do not vectorize calls into libm, so exp2 and log1p are polynomials here. They were
 * interpolated at Chebyshev nodes, are within about 1e-13 relative, and are summed in pairs to
 * shorten the chain of dependent steps. For the same reason a few rows at a time go through several
 * short loops, which is twice as fast as one long one. Vector lanes, a loop's tail and the table of
 * logarithms all come from the same operations, so a score does not depend on where a card stands.
 */
#pragma once
#include <float.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))

enum { STRIP = 128, TABLED_COUNTS = 4096 };

typedef struct {
    double frequency_weight, recency_weight, dwell_weight;
    double now, half_lives_per_second, count_half_lives_per_second;
    double latest; /* a finite time past this is invalid */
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
    const double rounder = 0x1.8p52 + 64;
    double shifted = x + rounder, r = x - (shifted - rounder), r2 = r * r;
    double p01 = mul_add(0.6931471805599453, r, 1.0, fused);
    double p23 = mul_add(0.055504108664760424, r, 0.2402265069581299, fused);
    double p45 = mul_add(0.0013333558179043112, r, 0.009618129159402558, fused);
    double p67 = mul_add(1.525268684626772e-05, r, 0.00015403455852453838, fused);
    double p89 = mul_add(1.0203121063391729e-07, r, 1.3255224878668817e-06, fused);
    double p = mul_add(mul_add(p89, r2, p67, fused), r2, p45, fused);
    p = mul_add(mul_add(p, r2, p23, fused), r2, p01, fused);
    /* Scaling in two steps lets the result underflow gradually, as libm's does. */
    uint64_t visible = -(uint64_t)(x > -1076.0);
    return double_of((bits_of(p) + (bits_of(shifted) << 52)) & visible) * 0x1p-64;
}

/* Turns each c >= 0 into ln(1 + c), from ln(m) = 2 atanh((m - 1) / (m + 1)) with m near 1. */
INLINE void log_one_plus(double *restrict values, size_t n, int fractional, int fused) {
    const uint64_t root_half = 0x3fe6a09e667f3bcd;
    double exponents[STRIP];
    for (size_t i = 0; i < n; i++) {
        uint64_t above = bits_of(1.0 + values[i]) - root_half;
        exponents[i] = double_of((above >> 52) | 0x4330000000000000) - 0x1p52;
        double f = double_of((above & 0xfffffffffffff) + root_half) - 1.0;
        if (fractional) f = exponents[i] == 0.0 ? values[i] : f; /* 1 + c rounds a tiny c away */
        values[i] = f / (2.0 + f);
    }
    for (size_t i = 0; i < n; i++) {
        double s = values[i], z = s * s, z2 = z * z;
        double p01 = mul_add(0.666666666673751, z, 2.0, fused);
        double p23 = mul_add(0.285717545362024, z, 0.3999999879733618, fused);
        double p45 = mul_add(0.1936265406936319, z, 0.22191400812029222, fused);
        double p = mul_add(mul_add(p45, z2, p23, fused), z2, p01, fused);
        values[i] = mul_add(exponents[i], 6.931471805599453e-01, s * p, fused);
    }
}

INLINE void fill_table(double *table, int fused) {
    for (int count = 0; count < TABLED_COUNTS; count++) table[count] = count;
    for (int start = 0; start < TABLED_COUNTS; start += STRIP)
        log_one_plus(table + start, STRIP, 0, fused);
}

/* Returns 0, with `logs` of no use, if a count is outside the table. */
INLINE int look_up(const double *table, const char *counts, size_t n, double *restrict logs) {
    uint64_t all = cell(counts, 0);
    if (all >= TABLED_COUNTS) return 0;
    for (size_t i = 0; i < n; i++) all |= cell(counts, i);
    if (all >= TABLED_COUNTS) return 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < n; i++) {
        uint64_t count = cell(counts, i);
        __asm__("" : "+r"(count)); /* keeps this scalar, since vector gathers are slower */
        logs[i] = table[count];
    }
    return 1;
}

/* Seconds from now back to the last access: at most 0, or NaN for never. */
INLINE double since(const char *last_accessed, size_t row, double now) {
    double seconds = double_of(cell(last_accessed, row)) - now;
    return seconds > 0.0 ? 0.0 : seconds;
}

/* The top bit of the result is set if a row is invalid. */
INLINE uint64_t score_strip(formula_t f, columns_t in, size_t n, const double *table,
                            double *restrict out, int aged, int fused, int converts) {
    double lasting[STRIP], ages[STRIP];
    uint64_t faults = 0;
    if (aged || !look_up(table, in.counts, n, lasting)) {
        for (size_t i = 0; i < n; i++) {
            faults |= cell(in.counts, i);
            lasting[i] = count_as_double(cell(in.counts, i), converts);
            if (aged) {
                double age = since(in.last_accessed, i, f.now) * f.count_half_lives_per_second;
                double seconds = double_of(cell(in.last_accessed, i));
                lasting[i] *= seconds == seconds ? decay(age, fused) : 1;
            }
        }
        log_one_plus(lasting, n, aged, fused);
    }
    for (size_t i = 0; i < n; i++) {
        double dwell = double_of(cell(in.dwell, i)) + 0.0; /* -0 becomes 0 */
        /* The top bit is set by a negative dwell, and by the carry from inf or NaN. */
        faults |= bits_of(dwell) | (bits_of(dwell) + 0x0010000000000000);
        double time = double_of(cell(in.last_accessed, i));
        faults |= (time > f.latest) & (time <= DBL_MAX) ? ~(uint64_t)0 : 0;
        lasting[i] = mul_add(f.dwell_weight, dwell, f.frequency_weight * lasting[i], fused);
        ages[i] = since(in.last_accessed, i, f.now) * f.half_lives_per_second;
    }
    for (size_t i = 0; i < n; i++)
        out[i] = mul_add(f.recency_weight, decay(ages[i], fused), lasting[i], fused);
    return faults;
}

INLINE int score_rows(formula_t f, columns_t in, size_t start, size_t n, const double *table,
                      double *out, int aged, int fused, int converts) {
    uint64_t faults = 0;
    for (size_t done = 0; done < n; done += STRIP) {
        size_t at = 8 * (start + done), size = n - done < STRIP ? n - done : STRIP;
        columns_t strip = {in.counts + at, in.last_accessed + at, in.dwell + at};
        faults |= score_strip(f, strip, size, table, out + done, aged, fused, converts);
    }
    return !(faults >> 63);
}

/* Returns 0 if any row is invalid. */
typedef int (*score_loop_t)(const formula_t *, const columns_t *, size_t, size_t, double *);

/* Defines `name`, which makes its loop ready and returns it. The caller holds the GIL. */
#define SCORE_LOOP(name, attributes, fused, converts)                                             \
    static double name##_table[TABLED_COUNTS];                                                    \
    attributes static int name##_loop(const formula_t *f, const columns_t *in, size_t start,      \
                                      size_t n, double *out) {                                    \
        if (f->count_half_lives_per_second)                                                       \
            return score_rows(*f, *in, start, n, name##_table, out, 1, fused, converts);          \
        return score_rows(*f, *in, start, n, name##_table, out, 0, fused, converts);              \
    }                                                                                             \
    attributes static score_loop_t name(void) {                                                   \
        if (!name##_table[1]) fill_table(name##_table, fused);                                    \
        return name##_loop;                                                                       \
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
    if (!strcmp(name, "avx512") && __builtin_cpu_supports("avx512dq")) return score_avx512();
    if (!strcmp(name, "avx2") && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return score_avx2();
#endif
    return strcmp(name, "portable") ? NULL : score_portable();
}
