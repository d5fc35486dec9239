# cython: boundscheck=True, wraparound=True
"""Appends messages to a conversation: pairs, repairs and links them, and fills its columns."""

from cpython.array cimport array
from libc.stdint cimport int64_t

from ctxsvc._core.conversation cimport Columns
from ctxsvc._core.indexes cimport first_from, last_of, push, value_at
from ctxsvc._core.linking cimport Behind, Carry, link
from ctxsvc._core.messages cimport Entry, entry_at
from ctxsvc._core.pairing cimport Pairing, pair

from ctxsvc._core.messages import Role
from ctxsvc._core.pairing import ResultPlace

cdef enum:
    BROKEN = 64  # the number of the contract's DecisionReason

cdef object SYSTEM = Role.SYSTEM, MODEL = Role.MODEL, ANYWHERE = ResultPlace.ANYWHERE_LATER
cdef Pairing NO_PAIRS = Pairing()
cdef set NONE_LEFT_OUT = set()


cdef class Linked(Columns):
    """Columns that grow by appending. Only the last group is ever redone.

    A subclass has what few histories need: `_new_dependency_index()`, `is_ignored(index)`, and
    `_repair(start, previous, pairing)`,
    which gives the `Repairs` of the messages from `start`. Its `own_labels` begin our own messages.
    """

    cdef Carry carry
    cdef set lost_call_ids
    cdef readonly Py_ssize_t entry_bytes

    def __cinit__(self, format):
        self.carry, self.lost_call_ids = Carry.__new__(Carry), set()

    @property
    def settled(self):
        """How many messages an ordinary append leaves as they are."""
        return self.carry.start

    def extend(self, entries):
        cdef Py_ssize_t known = len(self.entries), start
        self.entries.extend(entries)
        if len(self.entries) == known:
            return
        if self.reopens_settled(known):
            self.carry = Carry.__new__(Carry)
        start = self.carry.start
        # Most appends leave the last group as it was, and with it a cut that was made at its end.
        cdef bint is_rested_on = known > start and self.memo.rests_beyond(start)
        grouping = self.grouping(start, known) if is_rested_on else None
        if start < known:
            self.cut_back(start)
            if self.carry.behind.previous >= 0:
                self.needs_after[self.carry.behind.previous] = -1
        self.link_from(start)
        if is_rested_on and grouping != self.grouping(start, known):
            self.memo.forget_from(start)

    cdef bint reopens_settled(self, Py_ssize_t known) except -1:
        """Takes note of the new entries, and says whether one bears on a group before the last."""
        cdef bint reopens = False
        cdef bint may_answer_late = self.lost_call_ids and self.format.rules.answers is ANYWHERE
        cdef Py_ssize_t index
        cdef Entry entry
        for index in range(known, len(self.entries)):
            entry = entry_at(self.entries, index)
            self.entry_bytes += entry.size()
            if entry.dependencies is not None and self.dependencies is None:
                self.dependencies = self._new_dependency_index()
            if may_answer_late:
                for result in entry.results:
                    reopens |= not self.lost_call_ids.isdisjoint(result.ids)
        if self.dependencies is not None:
            reopens |= self.dependencies.notice(self.entries) < self.carry.start
        return reopens

    cdef list grouping(self, Py_ssize_t start, Py_ssize_t end):
        """All that linking decided of those messages, as a selection up to `end` sees it."""
        cdef list decided = []
        cdef array column
        cdef Py_ssize_t index
        for index in range(max(0, start - 1), end):
            decided.append(min(<size_t>value_at(self.needs_after, index), <size_t>end))  # -1 too
        for index in range(start, end):
            for column in (self.costs, self.costs_without_thinking, self.needs_before):
                decided.append(value_at(column, index))
            for column in (self.pins, self.send_points):
                decided.append(first_from(column, index) == index)
            decided.append(self.repairs.get(index))
        return decided

    cdef int link_from(self, Py_ssize_t start) except -1:
        cdef Behind behind = self.carry.behind
        cdef Pairing pairing = NO_PAIRS
        cdef set left_out = NONE_LEFT_OUT
        rules, repairs = self.format.rules, None
        if self.dependencies is not None or has_rounds(self.entries, start):
            pairing = pair(self.entries, start, rules, behind.leading)
        may_be_broken = behind.previous < start - 1 or pairing.may_be_broken(rules)
        if self.dependencies is not None or may_be_broken:
            pairing = Pairing() if pairing is NO_PAIRS else pairing
            repairs = self._repair(start, behind.previous, pairing)
            left_out = repairs.left_out
        self.carry = link(self, self.carry, rules, pairing, left_out)
        self.record(start, left_out, None if repairs is None else repairs.edits, pairing)
        if repairs is not None and repairs.faults:
            self.lost_call_ids |= repairs.lost_call_ids
            self.repairs.update(repairs.edits)
            self.faults.update(sorted(repairs.faults.items()))
        return 0

    cdef int record(self, Py_ssize_t start, set left_out, dict edits, Pairing pairing) except -1:
        """Appends the messages from `start` on to each of the other columns and sets."""
        cdef int64_t total = value_at(self.running_costs, start), cost, bare
        cdef Py_ssize_t index
        cdef Entry entry
        cdef Py_ssize_t compacted_at = self.dependencies.compacted_at if self.dependencies else -1
        self.blank_marks += bytes(len(self.entries) - start)
        for index in range(start, len(self.entries)):
            entry = entry_at(self.entries, index)
            cost = bare = entry.tokens
            if left_out and index in left_out:
                cost = bare = -1
                self.blank_marks[index] = BROKEN
            elif index < compacted_at and self.is_ignored(index):
                # Nothing is gained by touching it.
                cost = bare = 0
                self.file_by_role(index, entry)
                push(self.pins, index)
            else:
                if edits and index in edits:
                    cost = bare = cost - edits[index].saved
                elif entry.thinking and self.format.rules.strips_thinking:
                    bare = 0 if entry.only_thinks() else cost - entry.thinking
                    self.with_thinking.add(index)
                total += cost
                self.file(index, entry)
                # Results of calls that the provider holds are required in every selection.
                if entry.pinned or (pairing.held_by_provider and index in pairing.held_by_provider):
                    push(self.pins, index)
            push(self.costs, cost)
            push(self.costs_without_thinking, bare)
            push(self.running_costs, total)
        return 0

    cdef int file_by_role(self, Py_ssize_t index, Entry entry) except -1:
        push(self.present, index)
        push(self.systems if entry.role is SYSTEM else self.non_system, index)
        if entry.role is MODEL:
            push(self.replies, index)
        elif entry.is_users() and not self.is_our_own(entry):
            push(self.requests, index)
        return 0

    cdef int file(self, Py_ssize_t index, Entry entry) except -1:
        """Lists a message that is present under each kind that it is of."""
        self.file_by_role(index, entry)
        if entry.bodies:
            push(self.results, index)
        if entry.images:
            push(self.with_images, index)
        if entry.estimated:
            self.estimates.add(index)
            if entry.unsized:
                self.unsized.add(index)
            if entry.loads:
                self.loads_tools.add(index)
        return 0

    cdef bint is_our_own(self, Entry entry) except -1:
        """A selection may come back as input. A user may write one of our labels too, so a label
        counts only where our message would hide the real request."""
        if last_of(self.replies) >= last_of(self.requests):
            return False
        return entry.text.startswith(self.own_labels)


cdef bint has_rounds(list entries, Py_ssize_t start) except -1:
    cdef Py_ssize_t index
    cdef Entry entry
    for index in range(start, len(entries)):
        entry = entry_at(entries, index)
        if entry.calls or entry.results or entry.is_reasoning:
            return True
    return False
