from cpython.array cimport array
from libc.stdint cimport int64_t

from ctxsvc._core.memo cimport Memo


cdef class Columns:
    cdef readonly object format
    cdef readonly list entries
    # By message, after repair. A message that is left out costs -1.
    cdef readonly array costs, costs_without_thinking, running_costs
    # The earlier and the later message without which it is not valid, or -1.
    cdef readonly array needs_before, needs_after
    cdef readonly bytearray blank_marks  # UNDECIDED, or BROKEN for a message that is left out
    # Ascending indexes.
    cdef readonly array present  # all that are not left out
    cdef readonly array systems, non_system, requests, replies, pins
    cdef readonly array results  # that have something to shorten
    cdef readonly array with_images
    cdef readonly array send_points  # lengths at which the history was, or may have been, sent
    cdef readonly dict repairs, faults
    cdef readonly set with_thinking, estimates, unsized
    cdef readonly set loads_tools  # of deferred tools
    cdef readonly object dependencies
    cdef readonly Memo memo

    cdef int cut_back(self, Py_ssize_t size) except -1
    cpdef int64_t thinking_cost(self, Py_ssize_t index) except? -1
