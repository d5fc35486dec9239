cimport cython
from libc.stdint cimport uint64_t

from ctxsvc._core.hash_numbers cimport HashNumbers


cdef struct Weight:
    uint64_t hash
    double used  # by the agent or the user
    double seen  # anywhere else
    int message  # with the two below, where it can be read
    int start
    int stop
    int tokens  # in a list, once they are known


@cython.final
cdef class NameWeights:
    cdef HashNumbers numbers
    cdef Weight *weights
    cdef Py_ssize_t count, capacity

    cdef Weight *put(self, Weight weight) except NULL
