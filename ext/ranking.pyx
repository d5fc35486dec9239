"""Stable ascending order of scores that are not negative, by most-significant-digit radix sort.

The first split is linear in value, which spreads ordinary scores evenly. Later splits are over
the bits that still differ, which bounds the depth whatever the distribution.
"""

from libc.math cimport isfinite
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from buffers cimport reserve


cdef extern from * nogil:
    int __builtin_clzll(unsigned long long)

cdef enum:
    BUCKETS = 1024
    DIGIT_BITS = 12
    SMALL = 24

cdef struct Item:
    uint64_t key  # such doubles order as their bits do
    int64_t index


cdef inline void insertion_sort(uint64_t *keys, int64_t *indexes, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef Item item
    for i in range(1, n):
        if keys[i] < keys[i - 1]:
            item = Item(keys[i], indexes[i])
            j = i
            while j and keys[j - 1] > item.key:
                keys[j] = keys[j - 1]
                indexes[j] = indexes[j - 1]
                j -= 1
            keys[j] = item.key
            indexes[j] = item.index


cdef void radix_sort(uint64_t *keys, int64_t *indexes, Py_ssize_t n, Item *spare) noexcept nogil:
    cdef uint32_t ends[(1 << DIGIT_BITS) + 1]
    cdef uint64_t low = keys[0], high = keys[0]
    cdef Py_ssize_t i, place, start = 0, digits
    cdef int bits, shift
    for i in range(n):
        low = min(low, keys[i])
        high = max(high, keys[i])
    if low == high:
        return
    bits = min(<int>DIGIT_BITS, 65 - __builtin_clzll(n))
    shift = max(0, 64 - __builtin_clzll(high - low) - bits)
    digits = ((high - low) >> shift) + 1
    memset(ends, 0, (digits + 1) * sizeof(uint32_t))
    for i in range(n):
        ends[((keys[i] - low) >> shift) + 1] += 1
        spare[i] = Item(keys[i], indexes[i])
    cdef uint32_t largest = 0, total = 0
    for i in range(1, digits + 1):
        largest = max(largest, ends[i])
        total += ends[i]
        ends[i] = total
    for i in range(n):
        place = ends[(spare[i].key - low) >> shift]
        ends[(spare[i].key - low) >> shift] += 1
        keys[place] = spare[i].key
        indexes[place] = spare[i].index
    if largest > SMALL:
        for i in range(digits):
            if ends[i] - start > SMALL:
                radix_sort(keys + start, indexes + start, ends[i] - start, spare)
            start = ends[i]
    insertion_sort(keys, indexes, n)


cdef class Sorter:
    """Splits `scores` into buckets in the output arrays. `finish` then sorts each bucket."""

    cdef double[::1] ordered
    cdef int64_t[::1] indexes
    cdef Py_ssize_t starts[BUCKETS + 1]

    def __cinit__(
        self,
        const double[::1] scores not None,
        double[::1] ordered not None,
        int64_t[::1] indexes not None,
    ):
        if not 0 < scores.shape[0] == ordered.shape[0] == indexes.shape[0] < <int64_t>1 << 32:
            raise ValueError("arrays must have one length, above zero and below 2**32")
        self.ordered = ordered
        self.indexes = indexes
        with nogil:
            self.split(&scores[0], &ordered[0], &indexes[0], scores.shape[0])

    cdef void split(
        self, const double *scores, double *ordered, int64_t *indexes, Py_ssize_t n
    ) noexcept nogil:
        cdef Py_ssize_t places[BUCKETS]
        cdef Py_ssize_t i, bucket, step = n // 1024 + 1
        cdef double high = 0, scale, last = BUCKETS - 1
        # A sample sets the scale. Scores above it share the last bucket.
        i = 0
        while i < n:
            high = max(high, scores[i])
            i += step
        scale = min(last, n // 256) / high
        if not isfinite(scale):
            scale = 0
        memset(places, 0, sizeof(places))
        for i in range(n):
            places[bucket_of(scores[i], scale, last)] += 1
        for bucket in range(BUCKETS):
            self.starts[bucket + 1] = self.starts[bucket] + places[bucket]
        memcpy(places, self.starts, sizeof(places))
        for i in range(n):
            bucket = bucket_of(scores[i], scale, last)
            ordered[places[bucket]] = scores[i]
            indexes[places[bucket]] = i
            places[bucket] += 1

    def finish(self, Py_ssize_t start, Py_ssize_t stop):
        """Sorts the buckets that begin in [start, stop). Threads may take disjoint ranges."""
        cdef Item *spare = NULL
        cdef Py_ssize_t bucket, first, size, capacity = 0
        try:
            with nogil:
                for bucket in range(BUCKETS):
                    first = self.starts[bucket]
                    size = self.starts[bucket + 1] - first
                    if size > 1 and start <= first < stop:
                        reserve(<void **>&spare, &capacity, size, sizeof(Item))
                        radix_sort(
                            <uint64_t *>&self.ordered[first], &self.indexes[first], size, spare
                        )
        finally:
            free(spare)


cdef inline Py_ssize_t bucket_of(double score, double scale, double last) noexcept nogil:
    score *= scale
    return <Py_ssize_t>(score if score < last else last)
