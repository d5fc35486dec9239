# A cut, and the overflow that a strategy is given to make one from.


@cython.final
cdef class Cut:
    """What was left of the first `end` messages. `Cut()` stands before the first cut."""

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

    cdef readonly Required budget
    cdef readonly int64_t room
    cdef readonly Priorities priorities
    cdef readonly array candidates  # the other messages that would have been sent, ascending
    cdef readonly Cut earlier
    cdef readonly bint has_gaps  # whether earlier cuts dropped anything
    cdef readonly array scratch_costs  # each message's cost, for the strategy to lower as it likes

    def refilled(self, double share):
        """The tokens that the strategy may fill. The open turn counts among them."""
        cdef int64_t open_turn = self.priorities.open_turn_tokens, free = self.budget.free
        return max(0, <int64_t>((free + open_turn) * share) - open_turn)
