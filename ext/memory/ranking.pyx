"""Stable ascending order of scores that are not negative, by most-significant-digit radix sort.

The first split is linear in value, which spreads ordinary scores evenly. Later splits are over
the bits that still differ, which bounds the depth whatever the distribution.
"""

from libc.math cimport isfinite
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

from ctxsvc._core.buffers cimport reserve


cdef extern from * nogil:
    int __builtin_clzll(unsigned long long)
    Py_ssize_t __atomic_fetch_add(Py_ssize_t *, Py_ssize_t, int)
    int __ATOMIC_RELAXED

cdef enum:
    BUCKETS = 1024
    TURN = 16  # buckets that a thread takes at a time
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
    """Sorts `scores` into the output arrays in three steps: `count`, `split` and `finish`.

    Each step is taken once for every part, and ends before the next begins. Within a step, each
    part may have a thread of its own.
    """

    cdef const double[::1] scores
    cdef double[::1] ordered
    cdef int64_t[::1] indexes
    cdef Py_ssize_t parts, next_bucket
    cdef double scale
    cdef uint32_t *counts  # by part and then bucket
    cdef Py_ssize_t starts[BUCKETS + 1]
    cdef bytearray begun  # how many steps each part has begun
    cdef Py_ssize_t ended  # steps, of all parts

    def __cinit__(
        self,
        const double[::1] scores not None,
        double[::1] ordered not None,
        int64_t[::1] indexes not None,
        Py_ssize_t parts,
    ):
        cdef Py_ssize_t i = 0, n = scores.shape[0]
        cdef double high = 0
        if not 0 < n == ordered.shape[0] == indexes.shape[0] < <int64_t>1 << 32:
            raise ValueError("arrays must have one length, above zero and below 2**32")
        if not 0 < parts < 1 << 16:
            raise ValueError("parts must be above zero and below 2**16")
        self.scores, self.ordered, self.indexes = scores, ordered, indexes
        self.parts, self.begun = parts, bytearray(parts)
        self.counts = <uint32_t *>calloc(parts * BUCKETS, sizeof(uint32_t))
        if self.counts == NULL:
            raise MemoryError()
        # A sample sets the scale. Scores above it share the last bucket.
        while i < n:
            high = max(high, scores[i])
            i += n // 1024 + 1
        self.scale = min(<double>(BUCKETS - 1), n // 256) / high
        if not isfinite(self.scale):
            self.scale = 0

    def __dealloc__(self):
        free(self.counts)

    cdef int begin(self, int step, Py_ssize_t part) except -1:
        """A step out of turn would write outside the arrays."""
        if not (
            0 <= part < self.parts and self.begun[part] == step == self.ended // self.parts
        ):
            raise ValueError("count, split and finish each part once, in that order")
        self.begun[part] = step + 1
        return 0

    cdef inline Py_ssize_t first_row(self, Py_ssize_t part) noexcept nogil:
        return self.scores.shape[0] * part // self.parts

    def count(self, Py_ssize_t part):
        """Counts how many of the part's scores fall in each bucket."""
        self.begin(0, part)
        cdef const double *scores = &self.scores[0]
        cdef uint32_t *counts = self.counts + part * BUCKETS
        cdef double scale = self.scale
        cdef Py_ssize_t i, bucket
        with nogil:
            for i in range(self.first_row(part), self.first_row(part + 1)):
                counts[bucket_of(scores[i], scale)] += 1
        self.ended += 1
        if self.ended == self.parts:
            for bucket in range(BUCKETS):
                self.starts[bucket + 1] = self.starts[bucket]
                for i in range(self.parts):
                    self.starts[bucket + 1] += self.counts[i * BUCKETS + bucket]

    def split(self, Py_ssize_t part):
        """Copies the part's scores to their buckets, behind those of earlier parts."""
        self.begin(1, part)
        cdef const double *scores = &self.scores[0]
        cdef double *ordered = &self.ordered[0]
        cdef int64_t *indexes = &self.indexes[0]
        cdef double scale = self.scale
        cdef Py_ssize_t places[BUCKETS]
        cdef Py_ssize_t i, bucket, place
        with nogil:
            memcpy(places, self.starts, sizeof(places))
            for i in range(part * BUCKETS):
                places[i % BUCKETS] += self.counts[i]
            for i in range(self.first_row(part), self.first_row(part + 1)):
                bucket = bucket_of(scores[i], scale)
                place = places[bucket]
                places[bucket] = place + 1
                ordered[place] = scores[i]
                indexes[place] = i
        self.ended += 1

    def finish(self, Py_ssize_t part):
        """Sorts buckets until none is left, since their cost cannot be told from their size."""
        self.begin(2, part)
        cdef Item *spare = NULL
        cdef Py_ssize_t bucket, first, size, capacity = 0
        try:
            with nogil:
                while True:
                    bucket = __atomic_fetch_add(&self.next_bucket, TURN, __ATOMIC_RELAXED)
                    if bucket >= BUCKETS:
                        break
                    for bucket in range(bucket, bucket + TURN):
                        first = self.starts[bucket]
                        size = self.starts[bucket + 1] - first
                        if size > 1:
                            reserve(<void **>&spare, &capacity, size, sizeof(Item))
                            radix_sort(
                                <uint64_t *>&self.ordered[first], &self.indexes[first], size, spare
                            )
        finally:
            free(spare)


cdef inline Py_ssize_t bucket_of(double score, double scale) noexcept nogil:
    cdef double last = BUCKETS - 1
    score *= scale
    return <Py_ssize_t>(score if score < last else last)
