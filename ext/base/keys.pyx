"""Numbers byte strings in order of arrival, at about 16 bytes each beyond their text."""

from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy

from ctxsvc._core.buffers cimport reserve
from ctxsvc._core.hashing cimport mix


cdef inline bint is_same(const char *one, const char *other, Py_ssize_t length) noexcept nogil:
    # Most keys are hashes, and with a constant length the compiler needs no call.
    return not (memcmp(one, other, 8) if length == 8 else memcmp(one, other, length))


cdef class KeyTable:
    def __cinit__(self):
        self.seed = <uint64_t>hash("keys")  # differs by process, so collisions cannot be planned
        reserve(<void **>&self.starts, &self.start_capacity, 8, sizeof(int64_t))
        self.starts[0] = 0
        self.rehash(16)

    def __dealloc__(self):
        free(self.text)
        free(self.starts)
        free(self.slots)

    cdef int32_t *slot_of(self, const char *key, Py_ssize_t length) noexcept nogil:
        cdef uint64_t place = self.seed + length, word = 0
        cdef Py_ssize_t i = 0
        cdef const int64_t *span
        while i + 8 <= length:
            memcpy(&word, key + i, 8)
            place = mix(place, word)
            i += 8
        word = 0
        while i < length:
            word = word << 8 | <unsigned char>key[i]
            i += 1
        place = mix(place, word)
        while True:
            place &= self.slot_count - 1
            if not self.slots[place]:
                return &self.slots[place]
            span = &self.starts[self.slots[place] - 1]
            if span[1] - span[0] == length + 1 and is_same(self.text + span[0], key, length):
                return &self.slots[place]
            place += 1

    cdef int32_t intern(self, const char *key, Py_ssize_t length) except -1 nogil:
        cdef int32_t *slot = self.slot_of(key, length)
        return slot[0] - 1 if slot[0] else self.push(key, length, slot)

    cdef int32_t push(self, const char *key, Py_ssize_t length, int32_t *slot) except -1 nogil:
        cdef int64_t end = self.starts[self.size]
        reserve(<void **>&self.text, &self.text_capacity, end + length + 1, 1)
        reserve(<void **>&self.starts, &self.start_capacity, self.size + 2, sizeof(int64_t))
        memcpy(self.text + end, key, length)
        self.text[end + length] = b" "
        self.size += 1
        self.starts[self.size] = end + length + 1
        slot[0] = self.size
        if self.size * 3 > self.slot_count * 2:
            self.rehash(self.slot_count * 2)
        return self.size - 1

    cdef int rehash(self, Py_ssize_t slot_count) except -1 nogil:
        cdef int32_t *slots = <int32_t *>calloc(slot_count, sizeof(int32_t))
        cdef Py_ssize_t i
        if slots == NULL:
            with gil:
                raise MemoryError()
        free(self.slots)
        self.slots = slots
        self.slot_count = slot_count
        for i in range(self.size):
            self.slot_of(
                self.text + self.starts[i], self.starts[i + 1] - self.starts[i] - 1
            )[0] = i + 1
        return 0

    def append(self, str key not None):
        """Gives the key the next number, by which it is found from now on."""
        cdef bytes encoded = key.encode()
        return self.push(encoded, len(encoded), self.slot_of(encoded, len(encoded)))

    def find(self, str key not None):
        """The key's number, or -1."""
        cdef bytes encoded = key.encode()
        return self.slot_of(encoded, len(encoded))[0] - 1

    def keys(self, const int64_t[::1] numbers not None):
        cdef Py_ssize_t i
        cdef int64_t number
        found = []
        for i in range(numbers.shape[0]):
            number = numbers[i]
            if not 0 <= number < self.size:
                raise IndexError(number)
            found.append(self.text[self.starts[number]:self.starts[number + 1] - 1].decode())
        return found

    def __len__(self):
        return self.size

    @property
    def nbytes(self):
        return self.text_capacity + 8 * self.start_capacity + 4 * self.slot_count
