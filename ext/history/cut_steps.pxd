cimport cython
from cpython.array cimport array
from libc.stdint cimport int64_t

from ctxsvc._core.budget cimport Required
from ctxsvc._core.conversation cimport Columns
from ctxsvc._core.cut cimport Cut, Overflow


cpdef Py_ssize_t previous_request(Columns conversation, Py_ssize_t end) except -1


@cython.final
cdef class Steps:
    cdef Columns conversation
    cdef object rooms, dependencies
    cdef tuple earlier_rooms
    cdef array points, running_costs, present
    cdef int64_t room_now
    cdef bint has_thinking
    cdef bytearray scratch_marks
    cdef array scratch_costs

    cdef int64_t room_at(self, Py_ssize_t end) except? -1
    cdef Py_ssize_t open_reply(self, Py_ssize_t end) except -2
    cpdef int64_t used(self, Cut cut, Py_ssize_t end) except? -1
    cpdef Py_ssize_t next_cut(self, Cut cut) except -1
    cdef bint holds_until(self, Cut cut, Py_ssize_t end) except -1
    cdef bint skips(self, Cut cut, Py_ssize_t end) except -1
    cdef bint is_crowded(self, Cut cut) except -1
    cdef Py_ssize_t first_lacking(self, Cut cut, Py_ssize_t end) except -2
    cdef Py_ssize_t next_overflow(self, Cut cut) except -1
    cdef Py_ssize_t next_over_budget(self, Cut cut) except -1
    cdef Py_ssize_t first_over(self, Cut cut, Py_ssize_t after, int64_t room) except -1
    cpdef bytearray blank_marks(self, Py_ssize_t end)
    cpdef Cut cut(self, Cut earlier, Required budget, thin)
    cdef Overflow overflow(self, Cut earlier, Cut cut, Required budget)
    cpdef list sent(self, Cut cut, Py_ssize_t end)
    cdef Py_ssize_t first_difference(self, Cut earlier, Cut cut) except -1
