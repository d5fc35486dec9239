"""Numbers keys from 0 in the order in which they are first seen."""

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy

from ctxsvc._core.buffers cimport reserve
from ctxsvc._core.hashing cimport mix
from ctxsvc._core.prefetching cimport BLOCK, prefetch


cdef struct Slot:
    uint64_t hash
    int64_t place  # the key's number plus 1, or 0 in an empty slot


cdef inline uint64_t hash_of(uint64_t seed, const uint8_t *key, Py_ssize_t size) noexcept nogil:
    cdef uint64_t state = seed + size, word = 0
    cdef Py_ssize_t at = 0
    if size < 8:
        for at in range(size):
            word = word << 8 | key[at]
        return mix(state, word)
    while at + 8 < size:
        memcpy(&word, key + at, 8)
        state = mix(state, word)
        at += 8
    memcpy(&word, key + size - 8, 8)
    return mix(state, word)


cdef class Numbering:
    """For keys that are all integers, or all strings of bytes. Null is a key like any other."""

    cdef Slot *slots
    cdef uint8_t *text  # the strings, end to end
    cdef int64_t *edges  # where each number's string starts in `text`, and where the last ends
    cdef uint64_t seed, mask
    cdef Py_ssize_t size, null_number, text_capacity, edges_capacity

    def __cinit__(self, uint64_t seed):
        self.seed, self.null_number = seed, -1
        reserve(<void **>&self.text, &self.text_capacity, 1, 1)
        reserve(<void **>&self.edges, &self.edges_capacity, 1, sizeof(int64_t))
        self.edges[0] = 0
        self.spread_over(4 * BLOCK)

    def __dealloc__(self):
        free(self.slots)
        free(self.text)
        free(self.edges)

    def __len__(self):
        return self.size

    def add(
        self,
        const int64_t[::1] values not None,
        const uint8_t[::1] text,
        const uint8_t[::1] nulls,
        int64_t[::1] numbers not None,
        int64_t[::1] new_rows not None,
    ):
        """Fills `numbers`. Lists the rows whose keys are new in `new_rows`, and returns how many.

        `values` are the keys, or with `text`, the offsets in it between which they lie.
        """
        cdef bint is_text = text is not None, has_nulls = nulls is not None
        cdef Py_ssize_t n = numbers.shape[0], before = self.size, start = 0, stop, row, size = 0
        cdef const uint8_t *first = &text[0] if is_text and text.shape[0] else <uint8_t *>""
        cdef const uint8_t *key = NULL
        cdef uint64_t hashes[BLOCK]
        cdef Py_ssize_t unsettled[BLOCK]
        cdef Py_ssize_t known, count, i
        cdef Slot slot
        if values.shape[0] != n + is_text or new_rows.shape[0] != n:
            raise ValueError("the arrays must have a place for each key")
        if has_nulls and nulls.shape[0] != n:
            raise ValueError("nulls must have a place for each key")
        with nogil:
            while start < n:
                stop = min(start + BLOCK, n)
                if 2 * <uint64_t>(self.size + BLOCK) > self.mask:
                    self.spread_over(2 * (self.mask + 1))
                for row in range(start, stop):
                    if not is_text:
                        # No two integers have one hash, so the hash can stand for the key.
                        hashes[row - start] = mix(self.seed, values[row])
                    elif 0 <= values[row] <= values[row + 1] <= text.shape[0]:
                        size = values[row + 1] - values[row]
                        hashes[row - start] = hash_of(self.seed, first + values[row], size)
                    else:
                        raise ValueError("an offset is out of range")
                    prefetch(&self.slots[hashes[row - start] & self.mask])
                # Most integers are in the first slot tried, which is found with no branch.
                count = 0
                for row in range(start, stop):
                    slot = self.slots[hashes[row - start] & self.mask]
                    numbers[row], unsettled[count] = slot.place - 1, row
                    count += (
                        (slot.hash != hashes[row - start]) | (slot.place == 0) | is_text
                        | (has_nulls and nulls[row] != 0)
                    )
                for i in range(count):
                    row, known = unsettled[i], self.size
                    if has_nulls and nulls[row]:
                        if self.null_number < 0:
                            self.null_number = self.append(NULL, 0)
                        numbers[row] = self.null_number
                    else:
                        if is_text:
                            key, size = first + values[row], values[row + 1] - values[row]
                        numbers[row] = self.number(hashes[row - start], key, size)
                    if self.size > known:
                        new_rows[known - before] = row
                start = stop
        return self.size - before

    cdef inline Py_ssize_t number(
        self, uint64_t hash, const uint8_t *key, Py_ssize_t size
    ) except -1 nogil:
        cdef uint64_t at = hash & self.mask
        cdef Py_ssize_t place
        while self.slots[at].place:
            place = self.slots[at].place
            if self.slots[at].hash == hash and (key == NULL or self.holds(place - 1, key, size)):
                return place - 1
            at = (at + 1) & self.mask
        place = self.append(key, size) + 1
        self.slots[at] = Slot(hash, place)
        return place - 1

    cdef inline bint holds(
        self, Py_ssize_t number, const uint8_t *key, Py_ssize_t size
    ) noexcept nogil:
        cdef int64_t start = self.edges[number]
        return self.edges[number + 1] - start == size and memcmp(self.text + start, key, size) == 0

    cdef Py_ssize_t append(self, const uint8_t *key, Py_ssize_t size) except -1 nogil:
        cdef int64_t end = self.edges[self.size]
        reserve(<void **>&self.edges, &self.edges_capacity, self.size + 2, sizeof(int64_t))
        if size:
            reserve(<void **>&self.text, &self.text_capacity, end + size, 1)
            memcpy(self.text + end, key, size)
        self.size += 1
        self.edges[self.size] = end + size
        return self.size - 1

    cdef int spread_over(self, uint64_t count) except -1 nogil:
        cdef Slot *slots = <Slot *>calloc(count, sizeof(Slot))
        cdef uint64_t old, at
        if slots == NULL:
            raise MemoryError()
        for old in range(self.mask + 1 if self.slots else 0):
            if self.slots[old].place:
                at = self.slots[old].hash & (count - 1)
                while slots[at].place:
                    at = (at + 1) & (count - 1)
                slots[at] = self.slots[old]
        free(self.slots)
        self.slots, self.mask = slots, count - 1
        return 0
