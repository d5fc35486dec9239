cimport cython

from ctxsvc._core.messages cimport Entry


@cython.final
cdef class Pairing:
    cdef readonly dict last_answer
    cdef readonly object unanswered, orphans
    cdef readonly set held_by_provider
    cdef readonly list in_the_way  # between a call and its results
    # Results of calls left open: the position, the message that left it open, and if it is final.
    cdef readonly dict late
    cdef readonly bint has_reasoning
    cdef bint has_calls
    # A call is named by its message and its position there.
    cdef dict waiting  # id: calls
    cdef dict approvals_asked  # id: call
    cdef dict approvals_given  # call: results

    cdef bint may_be_broken(self, rules) except -1
    cdef expect(self, Entry entry, Py_ssize_t index)
    cdef answer(self, Entry entry, Py_ssize_t index)
    cdef give_up(self, list entries, Py_ssize_t before)
    cdef list answered_between(self, Py_ssize_t first, Py_ssize_t last)
    cdef spoil_round(self, list entries, list answered, Py_ssize_t answer)


cdef Pairing pair(list entries, Py_ssize_t start, rules, bint leading)
