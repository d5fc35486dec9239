cimport cython
from libc.stdint cimport int64_t, uint64_t

from ctxsvc._core.buffers cimport reserve


cdef enum:
    MOST_NAMES = 131072  # that are noted of one message, since each takes many times its text


cdef struct Name:
    uint64_t hash
    int start
    int end


cdef struct Hashes:
    uint64_t *values
    Py_ssize_t count, capacity


@cython.final
@cython.no_gc
cdef class Found:
    cdef Name *names
    cdef Py_ssize_t count, capacity

    cdef int scan(self, str text) except -1


cdef int64_t scan_lines(str text, Hashes *hashes) except -1
cpdef bint could_be_sentence(str name, bint is_used) except -1


cdef inline int add_hash(Hashes *hashes, uint64_t hash) except -1:
    if hashes.count == hashes.capacity:
        reserve(<void **>&hashes.values, &hashes.capacity, hashes.count + 16, sizeof(uint64_t))
    hashes.values[hashes.count] = hash
    hashes.count += 1
    return 0
