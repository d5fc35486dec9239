"""The k lowest scores of a stream of columns, in memory proportional to k.

Cards are scored a cache-sized block at a time. Those under the current bar go into a buffer, and
when it holds 2k a quickselect halves it and lowers the bar.
"""

from libc.math cimport INFINITY
from libc.stdint cimport INT64_MAX, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from ctxsvc._core.buffers cimport reserve
from ctxsvc._core.exposure cimport Scorer, columns_of, columns_t


cdef enum:
    BLOCK = 1024
    GROUP = 32  # compilers unroll 16 or fewer before they can vectorize them
    FEW = BLOCK // 8

cdef struct Item:
    int64_t key  # a score's bits, which order as it does because it is not negative
    int64_t index


cdef inline int64_t key_of(double score) noexcept nogil:
    cdef int64_t key
    memcpy(&key, &score, 8)
    return key


cdef inline bint precedes(Item a, Item b) noexcept nogil:
    return (a.key < b.key) | ((a.key == b.key) & (a.index < b.index))


cdef inline bint any_under(const int64_t *keys, int64_t ceiling) noexcept nogil:
    cdef int64_t signs = 0
    cdef Py_ssize_t i
    for i in range(GROUP):
        signs |= keys[i] - ceiling
    return signs < 0


cdef inline bint any_floor_under(const float *floors, float ceiling) noexcept nogil:
    cdef int under = 0
    cdef Py_ssize_t i
    for i in range(GROUP):
        under |= floors[i] < ceiling
    return under


cdef void quickselect(Item *items, Py_ssize_t n, Py_ssize_t k) noexcept nogil:
    """Puts the item of rank k at k, with the lower ones before it."""
    cdef Py_ssize_t low = 0, high = n - 1, i, split
    cdef uint64_t random = n
    cdef Item pivot, item
    while low < high:
        random = random * 6364136223846793005ULL + 1442695040888963407ULL
        i = low + (random >> 24) % (high - low + 1)
        pivot = items[i]
        items[i] = items[high]
        split = low
        for i in range(low, high):
            item = items[i]
            items[i] = items[split]
            items[split] = item
            split += precedes(item, pivot)
        items[high] = items[split]
        items[split] = pivot
        if split <= k:
            low = split + 1
        if split >= k:
            high = split - 1


cdef class Lowest:
    """Keeps the `limit` lowest scores under `below`, which may be infinite. Ties go by index."""

    cdef Item *items
    cdef Item bar
    cdef Py_ssize_t size, capacity, limit

    def __cinit__(self, Py_ssize_t limit, double below):
        self.limit = limit
        if limit <= 0 or below <= 0:
            self.bar = Item(0, -1)
        else:
            self.bar = Item(key_of(below), INT64_MAX if below == INFINITY else -1)

    def __dealloc__(self):
        free(self.items)

    def add(
        self,
        Scorer scorer not None,
        const int64_t[::1] counts not None,
        const double[::1] last_accessed not None,
        const double[::1] dwell not None,
        int64_t first_index,
        const uint8_t[::1] skip=None,
        const float[::1] floors=None,
    ):
        """Offers rows numbered from `first_index`. Returns False if one of them is invalid.

        With `floors`, which no row scores under, only rows that could be kept are read.
        """
        cdef columns_t columns = columns_of(counts, last_accessed, dwell)
        cdef int64_t keys[BLOCK]
        cdef Py_ssize_t n = counts.shape[0], blocks = (n + BLOCK - 1) // BLOCK
        cdef Py_ssize_t stride, step, block, start, size
        cdef const uint8_t *skipped = NULL
        cdef const float *lows = NULL
        cdef bint valid = True
        if floors is not None:
            if floors.shape[0] != n:
                raise ValueError("floors must be as long as the columns")
            lows = &floors[0]
        if skip is not None:
            if skip.shape[0] != n:
                raise ValueError("skip must be as long as the columns")
            skipped = &skip[0]
        with nogil:
            # Both ends go first, so that sorted input sets a low bar at once.
            stride = min(blocks // 2, self.limit // BLOCK + 2) if self.limit < n // 4 else 0
            for step in range(blocks):
                if step < stride or step >= 2 * stride:
                    block = step if step < stride else step - stride
                else:
                    block = blocks - 2 * stride + step
                start = block * BLOCK
                size = min(<Py_ssize_t>BLOCK, n - start)
                if lows and self.offer_hopeful(
                    scorer, &columns, lows, skipped, start, size, first_index
                ):
                    continue
                if not scorer.loop(&scorer.formula, &columns, start, size, <double *>keys):
                    valid = False
                    break
                self.offer(keys, size, first_index + start, skipped + start if skipped else NULL)
        return valid

    cdef int offer_hopeful(
        self,
        Scorer scorer,
        const columns_t *columns,
        const float *floors,
        const uint8_t *skipped,
        Py_ssize_t start,
        Py_ssize_t size,
        int64_t first_index,
    ) except -1 nogil:
        """Scores only a block's hopeful rows. Returns 0, having done nothing, if many are."""
        cdef int64_t keys[FEW]
        cdef int64_t cells[3][FEW]
        cdef Py_ssize_t rows[FEW + GROUP]
        cdef Py_ssize_t count = 0, group = start, row, i
        cdef int64_t key = self.bar.key + (first_index + start < self.bar.index)
        cdef double bar
        if key >= key_of(1e38):
            return 0
        memcpy(&bar, &key, 8)
        cdef float ceiling = <float>(bar * 1.000001 + 1e-37) if key else 0
        while group < start + size:
            if group + GROUP > start + size or any_floor_under(floors + group, ceiling):
                for row in range(group, min(group + GROUP, start + size)):
                    rows[count] = row
                    count += floors[row] < ceiling
                if count > FEW:
                    return 0
            group += GROUP
        for i in range(count):
            memcpy(&cells[0][i], columns.counts + 8 * rows[i], 8)
            memcpy(&cells[1][i], columns.last_accessed + 8 * rows[i], 8)
            memcpy(&cells[2][i], columns.dwell + 8 * rows[i], 8)
        cdef columns_t hopeful = columns_t(<char *>cells[0], <char *>cells[1], <char *>cells[2])
        scorer.loop(&scorer.formula, &hopeful, 0, count, <double *>keys)
        for i in range(count):
            self.offer(&keys[i], 1, first_index + rows[i], skipped + rows[i] if skipped else NULL)
        return 1

    cdef int offer(
        self, const int64_t *keys, Py_ssize_t n, int64_t first, const uint8_t *skipped
    ) except -1 nogil:
        cdef int64_t ceiling = self.bar.key + (first < self.bar.index)
        cdef Py_ssize_t start = 0, i, size = self.size
        cdef Item item
        reserve(<void **>&self.items, &self.capacity, size + n, sizeof(Item))
        while start < n:
            if start + GROUP > n or any_under(keys + start, ceiling):
                for i in range(start, min(start + GROUP, n)):
                    if keys[i] < ceiling and (skipped == NULL or not skipped[i]):
                        item = self.items[size] = Item(keys[i], first + i)
                        size += precedes(item, self.bar)
            start += GROUP
        self.size = size
        if size // 2 >= self.limit:
            self.trim()
        return 0

    cdef void trim(self) noexcept nogil:
        if self.size > self.limit > 0:
            quickselect(self.items, self.size, self.limit - 1)
            self.size = self.limit
            self.bar = self.items[self.limit - 1]

    def __len__(self):
        return min(self.size, self.limit)

    def read(self, double[::1] scores not None, int64_t[::1] indexes not None):
        """Writes what is kept, in no particular order, to arrays of length `len(self)`."""
        cdef Py_ssize_t i
        if not scores.shape[0] == indexes.shape[0] == len(self):
            raise ValueError("arrays must be as long as what is kept")
        with nogil:
            self.trim()
            for i in range(self.size):
                memcpy(&scores[i], &self.items[i].key, 8)
                indexes[i] = self.items[i].index
