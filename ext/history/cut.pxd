cimport cython
from cpython.array cimport array
from libc.stdint cimport int64_t

from ctxsvc._core.budget cimport Priorities, Required


@cython.final
cdef class Cut:
    cdef readonly Py_ssize_t end
    cdef readonly Py_ssize_t earlier_end  # that of the cut which it was made from
    cdef readonly list kept  # ascending
    cdef readonly dict marks  # of the kept messages
    cdef readonly dict edits
    cdef readonly object additions
    cdef readonly int64_t set_aside  # for a summary, which is made only for the cut in force
    cdef readonly int64_t kept_cost  # of the kept messages as they were given
    # After edits, without any thinking, and with what is added or set aside.
    cdef readonly int64_t used
    cdef readonly int64_t shortfall  # by which the required messages alone overflow
    cdef Py_ssize_t first_change  # the first message dropped or edited since the last reply
    cdef readonly Priorities priorities
    cdef readonly object carried  # the strategy's own, for its next cut
    cdef readonly bytearray all_marks  # of the first `end` messages, once it has been laid out

    cdef lay_out(self, bytearray blank_marks, edited)


@cython.final
cdef class Overflow:
    cdef readonly Required budget
    cdef readonly int64_t room
    cdef readonly Priorities priorities
    cdef readonly array candidates  # the other messages that would have been sent, ascending
    cdef readonly Cut earlier
    cdef readonly bint has_gaps  # whether earlier cuts dropped anything
    cdef readonly array scratch_costs  # each message's cost, for the strategy to lower as it likes
