cimport cython
from libc.stdint cimport int32_t, int64_t


cdef struct Line:
    const char *start
    int32_t size  # in bytes, without its line break
    int32_t padding  # spaces before its number
    int32_t prefix  # bytes before what it says: the padding, a number and a separator
    int32_t separator
    int64_t number  # or -1


@cython.no_gc
cdef class Lines:
    cdef readonly str text
    cdef bytes data
    cdef Line *lines
    cdef Py_ssize_t count
