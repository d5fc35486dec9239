"""Numbers 64-bit hashes in order of arrival."""

cimport cython
from libc.stdint cimport uint64_t
from libc.stdlib cimport calloc, free

# It differs by process, so collisions cannot be planned.
cdef uint64_t MULTIPLIER = <uint64_t>hash("hash numbers") | 1


@cython.final
@cython.no_gc
cdef class HashNumbers:
    def __cinit__(self, Py_ssize_t expected=0):
        self.multiplier = MULTIPLIER
        self.grow(expected)

    def __dealloc__(self):
        free(self.slots)

    cdef int grow(self, Py_ssize_t expected) except -1:
        cdef Py_ssize_t count = 16, earlier_count = self.slot_count, place
        cdef Slot *earlier = self.slots
        while count < 2 * expected:
            count *= 2
        cdef Slot *slots = <Slot *>calloc(count, sizeof(Slot))
        if slots == NULL:
            raise MemoryError()
        self.slots, self.slot_count = slots, count
        for place in range(earlier_count):
            if earlier[place].number:
                slot_of(self, earlier[place].hash)[0] = earlier[place]
        free(earlier)
        return 0
