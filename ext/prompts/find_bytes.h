/* Substring search that tests 16 places at once for the needle's first, middle and last byte.
 * libc's memmem builds a table on every call, which costs more than a short scan.
 */
#pragma once
#include <stddef.h>
#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

static inline const char *find_bytes(const char *at, const char *end, const char *needle,
                                     size_t length, int vector) {
#ifdef __SSE2__
#define EQUAL_AT(offset) \
    _mm_cmpeq_epi8(_mm_loadu_si128((const __m128i *)(at + (offset))), _mm_set1_epi8(needle[offset]))
    for (; vector && end - at >= (ptrdiff_t)length + 15; at += 16) {
        __m128i ends = _mm_and_si128(EQUAL_AT(0), EQUAL_AT(length - 1));
        unsigned hits = _mm_movemask_epi8(_mm_and_si128(ends, EQUAL_AT(length / 2)));
        for (; hits; hits &= hits - 1)
            if (!memcmp(at + __builtin_ctz(hits), needle, length)) return at + __builtin_ctz(hits);
    }
#endif
    for (; end - at >= (ptrdiff_t)length; at++) {
        at = memchr(at, needle[0], end - at - length + 1);
        if (!at || !memcmp(at, needle, length)) return at;
    }
    return NULL;
}
