# cython: boundscheck=True, nonecheck=True
"""A cut, and the overflow that a strategy is given to make one from."""

cimport cython
from libc.stdint cimport int64_t

from ctxsvc._core.budget cimport Priorities

cdef Priorities NOTHING_WANTED = Priorities()


@cython.final
cdef class Cut:
    """What was left of the first `end` messages. `Cut()` stands before the first cut."""

    def __cinit__(self):
        self.kept, self.marks, self.edits, self.additions = [], {}, {}, ()
        self.priorities, self.all_marks = NOTHING_WANTED, bytearray()

    cdef lay_out(self, bytearray blank_marks, edited):
        """Makes `all_marks`. Only the last cut of a replay needs them."""
        self.all_marks = blank_marks[: self.end]
        for index, mark in self.marks.items():
            self.all_marks[<Py_ssize_t>index] = edited if index in self.edits else mark


@cython.final
cdef class Overflow:
    """A history that is to be thinned out. Its required messages and priorities are taken."""

    def refilled(self, double share):
        """The tokens that the strategy may fill. The open turn counts among them."""
        cdef int64_t open_turn = self.priorities.open_turn_tokens, free = self.budget.free
        return max(0, <int64_t>((free + open_turn) * share) - open_turn)
