cimport cython
from cpython.array cimport array
from libc.stdint cimport int64_t

from ctxsvc._core.conversation cimport Columns
from ctxsvc._core.window cimport Window


@cython.final
@cython.no_gc
cdef class Priorities:
    cdef readonly array open_turn, task
    cdef readonly int64_t open_turn_tokens, left_for_task
    cdef readonly list tiers


cdef class Required:
    cdef readonly Columns conversation
    cdef readonly object request
    cdef readonly Py_ssize_t end
    cdef readonly bint is_cut
    cdef readonly bytearray marks
    cdef readonly tuple pins  # the caller's, and the settings that are in force
    cdef readonly list strictly_required  # without the priorities
    cdef readonly int64_t room
    cdef public int64_t free, shortfall
    cdef public bint is_tight
    cdef public dict edits, neighbours
    cdef readonly double share
    cdef readonly object shortenable, parsed
    cdef int64_t free_at_first
    cdef Window taking

    cpdef Window window(self, array costs=*)
    cpdef Priorities take_priorities(self)
    cdef list marks_of_required(self)
    cdef int keep_tiers(self, Priorities wanted) except -1
    cdef int64_t left_of(self, double share, int64_t cost_before) except? -1
    cdef int keep_turn(self, array turn, double share, bint may_shorten) except -1
    cdef int keep(self, array indexes, double share, int mark, bint may_shorten) except -1
    cdef int keep_each(self, array indexes, double share, int mark) except -1
    cdef int64_t limit(self, double share, int64_t slack) except? -1
    cdef int settle(self, int64_t cost_before) except -1
