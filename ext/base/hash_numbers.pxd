cimport cython
from libc.stdint cimport int32_t, uint64_t


cdef struct Slot:
    uint64_t hash
    int32_t number  # plus one, or 0 in an empty slot


@cython.final
@cython.no_gc
cdef class HashNumbers:
    cdef Slot *slots
    cdef Py_ssize_t size, slot_count
    cdef uint64_t multiplier

    cdef int grow(self, Py_ssize_t expected) except -1


cdef inline Slot *slot_of(HashNumbers table, uint64_t hash) noexcept:
    cdef uint64_t mask = table.slot_count - 1, place = (hash * table.multiplier) >> 32 & mask
    while table.slots[place].number and table.slots[place].hash != hash:
        place = (place + 1) & mask
    return &table.slots[place]


cdef inline Py_ssize_t number_of(HashNumbers table, uint64_t hash) noexcept:
    """Or -1."""
    return slot_of(table, hash).number - 1


cdef inline Py_ssize_t numbered(HashNumbers table, uint64_t hash) except -1:
    """Gives it the next number, unless it has one."""
    cdef Slot *slot = slot_of(table, hash)
    if slot.number:
        return slot.number - 1
    table.size += 1
    slot[0] = Slot(hash, table.size)
    if 2 * table.size > table.slot_count:
        table.grow(table.size)
    return table.size - 1
