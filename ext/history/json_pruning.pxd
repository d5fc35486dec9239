cimport cython
from libc.stdint cimport int32_t

from ctxsvc._core.json_outline cimport Outline, Value


@cython.final
cdef class Pruner:
    cdef Outline outline
    cdef str handle
    cdef dict strings  # those that have been cut, by their index, since each try asks again
    cdef char *written
    cdef Py_ssize_t *sizes
    cdef int32_t *rooms  # that the latest pruning gave each value
    cdef Py_ssize_t size, capacity, sizes_capacity, room_count

    cdef str pruned(self, Py_ssize_t room)
    cdef int write(self, const char *text, Py_ssize_t size) except -1
    cdef int copy(self, Py_ssize_t start, Py_ssize_t end) except -1
    cdef int write_bytes(self, bytes text) except -1
    cdef int prune(self, Py_ssize_t index, Py_ssize_t room) except -1
    cdef tuple ends_of(self, Value *string, Py_ssize_t each)
    cdef int prune_members(self, Py_ssize_t holder, Py_ssize_t room) except -1
    cdef Py_ssize_t with_marker_key(self, Py_ssize_t member, Py_ssize_t end) except -1
    cdef int write_member(self, Py_ssize_t member) except -1
    cdef int write_marker(self, Py_ssize_t missing, bint is_object) except -1
    cdef (Py_ssize_t, Py_ssize_t, Py_ssize_t) share_out(
        self, Py_ssize_t holder, Py_ssize_t room, bint is_object
    )
    cdef Py_ssize_t fair_cap(self, Py_ssize_t holder, Py_ssize_t room) except -1
