# cython: boundscheck=True, nonecheck=True
"""Finds where a growing history was cut, for strategies that cut rarely and deeply.

Nothing is stored between calls. The history is replayed from its start, and at each point where a
request was sent it is checked against the budget. If it overflows there, the strategy thins it
out, and that is a *cut*. After a cut, messages are only appended, until the next overflow.

A cut is also made when a new message needs one that was dropped, to bring that one back.

So the same arguments always give the same cuts. The last one is kept in the conversation's memo
only to spare the next call the replay.

After a crowded cut nearly every request overflows, and replaying them all would be quadratic. So
for a stretch each is cut by itself, from the crowded cut, and the replay passes over them.
"""

cimport cython
from cpython.array cimport array
from libc.stdint cimport int64_t

from ctxsvc._core.budget cimport Required
from ctxsvc._core.conversation cimport Columns
from ctxsvc._core.cut cimport Cut
from ctxsvc._core.cut_steps cimport Steps, previous_request
from ctxsvc._core.indexes cimport value_at

from ctxsvc.base.cancellation import checkpoint
from ctxsvc.base.sizes import footprint
from ctxsvc.history import priorities
from ctxsvc.history.budget import Budget, Shortfall
from ctxsvc.history.choice import Change, Choice
from ctxsvc.history.decisions import Mark

cdef enum:
    MANY_CUTS = 4
    FITS = 8  # the number of the contract's DecisionReason

cdef Cut BEFORE_ANY_CUT = Cut()


def first_overflow(Columns conversation not None, rooms):
    """The first send point at which the whole history did not fit, or 0."""
    return Steps(conversation, rooms).next_over_budget(BEFORE_ANY_CUT)


@cython.final
cdef class Replay:
    """Required messages that do not fit the room may take up to `overdraft` more."""

    cdef Columns conversation
    cdef Steps steps
    cdef object request, cutter
    cdef int64_t overdraft
    cdef tuple key
    cdef dict parsed

    def __cinit__(self, Columns conversation not None, request, rooms, cutter, int64_t overdraft=0):
        self.conversation, self.request, self.cutter = conversation, request, cutter
        self.steps, self.overdraft = Steps.__new__(Steps, conversation, rooms), overdraft
        preserves_system, self.parsed = request.options.preserve_system, {}
        self.key = "cut", rooms, request.pins, preserves_system, cutter.options, cutter.summary

    def last_cut(self):
        """The cut that is in force, and what it keeps with all the messages after it.

        Messages that it dropped are still unmarked.
        """
        cdef Py_ssize_t size = len(self.conversation.entries)
        cdef Cut cut = self.conversation.memo.get(self.key) or BEFORE_ANY_CUT
        if self.steps.next_cut(cut):
            cut = self.last_cut_at_a_send_point(cut)
        if not self.steps.holds_until(cut, size):
            cut = self.cut_at_the_end(cut, size)
        if cut.end == size:
            self.check(cut.shortfall)
        return cut, self.with_later_messages(cut, size)

    def used(self, Cut cut not None, Py_ssize_t end):
        """What the messages up to `end` cost after that cut."""
        return self.steps.used(cut, end)

    cdef Cut last_cut_at_a_send_point(self, Cut cut):
        """Goes on from one that is known."""
        cdef Cut at_an_end = self.conversation.memo.get((self.key, "end"))
        cdef list unseen = [cut]  # the last cut that a reply has seen, and those after it
        cdef Py_ssize_t cuts = 0, end = self.steps.next_cut(cut), place
        while end:
            if cut.end <= previous_request(self.conversation, end):
                unseen = [cut]
            cut = at_an_end if is_made_from(at_an_end, cut, end) else self.cut(cut, end)
            unseen.append(cut)
            cuts += 1
            if cuts == MANY_CUTS:
                # With too much that is required, every turn is a cut and the last one fails.
                self.check(self.budget(len(self.conversation.entries), None).shortfall)
            end = self.steps.next_cut(cut)
            if end:
                checkpoint()
        for place in range(1, len(unseen)):
            self.find_first_change(unseen[place - 1], unseen[place])
        self.remember(self.key, cut)
        return cut

    cdef Cut cut_at_the_end(self, Cut earlier, Py_ssize_t size):
        """The end is no send point until a reply follows it, so its cut is remembered apart."""
        key = self.key, "end"
        cdef Cut cut = self.conversation.memo.get(key)
        if not is_made_from(cut, earlier, size):
            cut = self.cut(earlier, size)
            self.find_first_change(earlier, cut)
            self.remember(key, cut)
        return cut

    cdef int check(self, int64_t shortfall) except -1:
        if shortfall > self.overdraft:
            raise Shortfall(shortfall - self.overdraft)
        return 0

    cdef Required budget(self, Py_ssize_t end, bytearray marks):
        share, shortenable = self.cutter.required_share, self.cutter.shortenable
        room = self.steps.room_at(end)
        return Budget(
            self.conversation, self.request, room, end, share, marks, shortenable, self.parsed
        )

    cdef Cut cut(self, Cut earlier, Py_ssize_t end):
        cdef Required budget = self.budget(end, self.steps.blank_marks(end))
        return self.steps.cut(earlier, budget, self.cutter.thin)

    cdef int find_first_change(self, Cut earlier, Cut cut) except -1:
        """Only the newest cuts of a replay need this."""
        cut.first_change = min(cut.first_change, self.steps.first_difference(earlier, cut))
        if self.steps.skips(earlier, cut.end):
            cut.first_change = min(cut.first_change, after_fixed_opening(self.conversation, cut))
        return 0

    cdef int remember(self, tuple key, Cut cut) except -1:
        cut.lay_out(self.conversation.blank_marks, self.cutter.edited)
        cdef Py_ssize_t nbytes = cut.end + 16 * cut.used
        if cut.carried is not None:
            nbytes += cut.carried.nbytes
        # To measure the whole key would take longer than to make a small cut.
        cdef Py_ssize_t key_bytes = 1024 + 40 * len(self.request.pins)
        key_bytes += sum([100 + 4 * len(each) for each in self.request.options.agent.keep_tools])
        key_bytes += 128 * len(self.steps.earlier_rooms)
        if self.cutter.summary:
            key_bytes += footprint(self.cutter.summary)
        self.conversation.memo.put(key, cut, cut.end, nbytes, key_bytes)
        return 0

    cdef with_later_messages(self, Cut cut, Py_ssize_t size):
        cdef array running = self.conversation.running_costs
        cdef bytearray marks = cut.all_marks + self.conversation.blank_marks[cut.end :]
        cdef unsigned char *mark = marks
        cdef Py_ssize_t index
        for index in range(cut.end, len(marks)):
            mark[index] = mark[index] or FITS
        changes = [Change(cut.first_change, cut.end)] if cut.end else []
        warnings, lost = [], 0
        if cut.end:
            warnings, lost = priorities.losses(
                self.conversation, cut.priorities, cut.all_marks, cut.edits
            )
        kept_cost = cut.kept_cost + value_at(running, size) - value_at(running, cut.end)
        kept, summary, scores = self.steps.sent(cut, size), None, None
        edits, additions = cut.edits, cut.additions
        return Choice(
            kept, marks, edits, changes, additions, summary, scores, warnings, kept_cost, lost
        )


cdef inline bint is_made_from(Cut cut, Cut earlier, Py_ssize_t end) noexcept:
    """Whether it is the cut that comes after that one, when the history has `end` messages."""
    return cut is not None and cut.earlier_end == earlier.end and cut.end == end


cdef Py_ssize_t after_fixed_opening(Columns conversation, Cut cut) except -1:
    """Where the messages end that every cut sends first and untouched."""
    for index, entry in enumerate(conversation.entries):
        has_long_request = entry.parts and entry.is_from_user
        may_change = entry.calls or entry.results or has_long_request or entry.thinking
        is_fixed = cut.marks.get(index) in (Mark.SYSTEM, Mark.PINNED)
        if may_change or entry.dependencies or entry.bodies or not is_fixed:
            return index
    return cut.end
