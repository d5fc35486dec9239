# cython: boundscheck=True, nonecheck=True
"""The steps of a replay: where a history next overflows, the cut made there, and its changes."""

cimport cython
from cpython.array cimport array, clone, resize
from libc.stdint cimport int64_t

from ctxsvc._core.budget cimport Required
from ctxsvc._core.conversation cimport Columns
from ctxsvc._core.cut cimport Cut, Overflow
from ctxsvc._core.indexes cimport count_below, first_from, last_below, last_of, push, value_at

from ctxsvc._core.messages import Role

# A cut that keeps this many messages and leaves this little room is *crowded*.
CROWD, CROWDED_SHARE = 256, 0.97
KEPT_FOR_EACH_SKIPPED = 32

cdef object MODEL = Role.MODEL
cdef array NO_INDEXES = array("q")


cpdef Py_ssize_t previous_request(Columns conversation, Py_ssize_t end) except -1:
    """How many messages there were when the model last replied, before `end`.

    Only a reply proves that a request was sent. After tool results, one only may have been.
    """
    cdef array points = conversation.send_points
    cdef Py_ssize_t point = last_below(points, end)
    while point > 0 and conversation.entries[point].role is not MODEL:
        point = last_below(points, point)
    return max(0, point)


@cython.final
cdef class Steps:
    """For one replay of a conversation, which must not change meanwhile. A place of 0 is none."""

    def __cinit__(self, Columns conversation not None, rooms):
        self.conversation, self.rooms = conversation, rooms
        self.dependencies = conversation.dependencies
        self.points, self.present = conversation.send_points, conversation.present
        self.running_costs = conversation.running_costs
        self.room_now, self.earlier_rooms = rooms.now, rooms.earlier
        self.has_thinking = bool(conversation.with_thinking)
        self.scratch_marks, self.scratch_costs = bytearray(), clone(NO_INDEXES, 0, False)

    cdef int64_t room_at(self, Py_ssize_t end) except? -1:
        return self.rooms.at(end) if self.earlier_rooms else self.room_now

    cdef Py_ssize_t open_reply(self, Py_ssize_t end) except -2:
        return self.conversation.open_reply(end) if self.has_thinking else -1

    cpdef int64_t used(self, Cut cut, Py_ssize_t end) except? -1:
        """What the messages up to `end` cost after that cut."""
        cdef int64_t used = cut.used + value_at(self.running_costs, end)
        cdef Py_ssize_t held = self.open_reply(end)
        if 0 <= held < cut.end:
            used += self.conversation.thinking_cost(held)
        return used - value_at(self.running_costs, cut.end)

    cpdef Py_ssize_t next_cut(self, Cut cut) except -1:
        """The send point at which the replay cuts next."""
        cdef Py_ssize_t end = self.next_overflow(cut), stretch
        if not end or not self.is_crowded(cut):
            return end
        stretch = len(cut.kept) // KEPT_FOR_EACH_SKIPPED
        return max(0, first_from(self.points, max(end, cut.end + stretch)))

    cdef bint holds_until(self, Cut cut, Py_ssize_t end) except -1:
        """Whether a request of `end` messages can do without a new cut."""
        if self.used(cut, end) > self.room_at(end):
            return False
        return self.first_lacking(cut, end) < 0 and not self.skips(cut, end)

    cdef bint skips(self, Cut cut, Py_ssize_t end) except -1:
        """Whether a request between the two had a cut of its own, which the replay passed over."""
        return self.is_crowded(cut) and 0 < self.next_overflow(cut) < end

    cdef bint is_crowded(self, Cut cut) except -1:
        return len(cut.kept) >= CROWD and cut.used > CROWDED_SHARE * self.room_at(cut.end)

    cdef Py_ssize_t first_lacking(self, Cut cut, Py_ssize_t end) except -2:
        """The first later message that needs one which the cut dropped, or -1."""
        if not cut.end:
            return -1
        found = None
        if self.dependencies:
            found = self.dependencies.first_lacking(cut.end, end, cut.marks)
        if len(self.conversation.results):
            standing = self.conversation.standing
            found = standing.first_dangling(cut.end, found or end, cut.marks, cut.edits) or found
        return -1 if found is None else found

    cdef Py_ssize_t next_overflow(self, Cut cut) except -1:
        """The first send point that is over the budget, or that needs a dropped message."""
        cdef Py_ssize_t over = self.next_over_budget(cut)
        cdef Py_ssize_t lacking = self.first_lacking(cut, over or max(0, last_of(self.points)))
        return over if lacking < 0 else value_at(self.points, count_below(self.points, lacking + 1))

    cdef Py_ssize_t next_over_budget(self, Cut cut) except -1:
        """The first send point after the cut at which the history did not fit."""
        cdef Py_ssize_t after = cut.end, place, point, until
        # Thinking that the cut had to hold counts until the next reply.
        for place in range(count_below(self.points, after + 1), len(self.points)):
            point = value_at(self.points, place)
            if not 0 <= self.open_reply(point) < cut.end:
                break
            if self.used(cut, point) > self.room_at(point):
                return point
            after = point
        for until, room in self.earlier_rooms:
            point = self.first_over(cut, after, room)
            if 0 < point <= until:
                return point
            after = max(after, until)
        return self.first_over(cut, after, self.room_now)

    cdef Py_ssize_t first_over(self, Cut cut, Py_ssize_t after, int64_t room) except -1:
        """The first send point past `after` at which the cut and the later messages pass `room`."""
        cdef int64_t most = value_at(self.running_costs, cut.end) + room - cut.used
        cdef Py_ssize_t too_many = count_below(self.running_costs, most + 1)
        return max(0, first_from(self.points, max(after + 1, too_many)))

    cpdef bytearray blank_marks(self, Py_ssize_t end):
        """Every cut writes in the same marks and wipes them, as a copy each would be quadratic."""
        self.scratch_marks += self.conversation.blank_marks[len(self.scratch_marks) : end]
        return self.scratch_marks

    cpdef Cut cut(self, Cut earlier, Required budget, thin):
        """Takes the priorities into a budget over `blank_marks`, and has `thin` choose the rest."""
        cdef Cut cut = Cut.__new__(Cut)
        cdef Py_ssize_t place
        cdef array costs = self.conversation.costs
        cdef array bare_costs = self.conversation.costs_without_thinking
        cdef bytearray marks = budget.marks
        cut.end, cut.earlier_end, cut.priorities = budget.end, earlier.end, budget.take_priorities()
        for place in range(len(self.scratch_costs), cut.end):
            push(self.scratch_costs, value_at(bare_costs, place))
        taken, edits, cut.set_aside, cut.additions, cut.carried = thin(
            self.overflow(earlier, cut, budget)
        )
        cut.shortfall, cut.edits = budget.shortfall, {**budget.neighbours, **budget.edits, **edits}
        cut.kept = budget.taking.taken() + taken
        cut.kept.sort()
        cut.first_change = cut.end
        if earlier.set_aside or cut.set_aside:  # a summary stands for the first gap
            cut.first_change = self.conversation.place_at_gap(max(0, marks.find(0)))
        cut.used = cut.set_aside
        for index in cut.kept:
            cut.marks[index], marks[<Py_ssize_t>index] = marks[<Py_ssize_t>index], 0
            cut.kept_cost += value_at(costs, index)
            cut.used += value_at(bare_costs, index)
        for addition in cut.additions:
            cut.used += addition.tokens
        for edit in cut.edits.values():
            cut.used -= edit.saved
        return cut

    cdef Overflow overflow(self, Cut earlier, Cut cut, Required budget):
        cdef Overflow made = Overflow.__new__(Overflow)
        cdef bytearray marks = budget.marks
        cdef list sent = self.sent(earlier, cut.end)
        cdef Py_ssize_t index, count = 0
        made.candidates = clone(NO_INDEXES, len(sent), False)
        for index in sent:
            made.candidates.data.as_longlongs[count] = index
            count += marks[index] == 0
        resize(made.candidates, count)
        made.budget, made.room, made.priorities = budget, self.room_at(cut.end), cut.priorities
        made.earlier, made.scratch_costs = earlier, self.scratch_costs
        made.has_gaps = len(earlier.kept) < count_below(self.present, earlier.end)
        return made

    cpdef list sent(self, Cut cut, Py_ssize_t end):
        """What a request of `end` messages holds after that cut, with no new one."""
        cdef Py_ssize_t place
        cdef list sent = cut.kept.copy()
        for place in range(count_below(self.present, cut.end), count_below(self.present, end)):
            sent.append(value_at(self.present, place))
        return sent

    cdef Py_ssize_t first_difference(self, Cut earlier, Cut cut) except -1:
        """The first place at which the cut sends something else than the earlier one would have."""
        cdef Py_ssize_t first = cut.end, held = self.open_reply(cut.end)
        cdef bint loses_thinking
        with_thinking = self.conversation.with_thinking
        for index in self.sent(earlier, cut.end):
            loses_thinking = index in with_thinking and index >= earlier.end and index != held
            is_edited = cut.edits.get(index) != earlier.edits.get(index)
            if index not in cut.marks or loses_thinking or is_edited:
                first = index
                break
        for index in cut.kept:
            if index < earlier.end and index not in earlier.marks:  # it was brought back
                first = min(first, <Py_ssize_t>index)
                break
        if cut.additions != earlier.additions:
            for addition in (*cut.additions, *earlier.additions):
                first = min(first, <Py_ssize_t>addition.place)
        if earlier.end > previous_request(self.conversation, cut.end):
            first = min(first, earlier.first_change)  # no reply has seen that one either
        return first
