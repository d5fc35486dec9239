cimport cython
from cpython.array cimport array
from libc.stdint cimport int64_t, uint64_t

from ctxsvc._core.keys cimport KeyTable


cdef enum:
    MOST_NAMES = 131072  # that are noted of one message, since each takes many times its text


cdef struct Name:
    uint64_t hash
    int start
    int end


@cython.final
cdef class Found:
    cdef Name *names
    cdef Py_ssize_t count, capacity

    cdef int scan(self, str text) except -1
    cdef int note(self, Py_ssize_t start, Py_ssize_t end, uint64_t hash) except -1


cdef int64_t scan_lines(str text, array hashes) except -1
cpdef bint could_be_sentence(str name, bint is_used) except -1


cdef inline Py_ssize_t number_of(KeyTable table, uint64_t hash) noexcept:
    """Or -1."""
    return table.slot_of(<const char *>&hash, 8)[0] - 1


cdef inline Py_ssize_t numbered(KeyTable table, uint64_t hash) except -1:
    return table.intern(<const char *>&hash, 8)
