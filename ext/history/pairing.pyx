# cython: boundscheck=True, wraparound=True
"""Pairs tool results with their calls, and finds those that have no partner."""

cimport cython

from ctxsvc._core.messages cimport Call, Entry, Result, entry_at

from collections import defaultdict
from enum import Enum, auto

from ctxsvc._core.messages import Role

cdef object SYSTEM = Role.SYSTEM, MODEL = Role.MODEL


class ResultPlace(Enum):
    """Where the results of a turn's calls may stand."""

    NEXT_MESSAGES = auto()
    NEXT_MESSAGE = auto()  # all of them, in one message
    ANYWHERE_LATER = auto()  # and leading results answer calls that the provider holds


cdef object AT_ONCE_ONLY = ResultPlace.NEXT_MESSAGE, ANYWHERE = ResultPlace.ANYWHERE_LATER


@cython.final
cdef class Pairing:
    """Keys are message indexes, and the sets hold positions within a message."""

    def __cinit__(self):
        self.unanswered, self.orphans = defaultdict(set), defaultdict(set)
        self.last_answer, self.held_by_provider, self.in_the_way = {}, set(), []
        self.late = {}
        self.waiting, self.approvals_asked, self.approvals_given = {}, {}, {}

    cdef bint may_be_broken(self, rules) except -1:
        """Whether there is anything here for repair to look at."""
        if self.unanswered or self.orphans or self.in_the_way or self.has_reasoning:
            return True
        return self.has_calls and rules.call_follows_user

    cdef expect(self, Entry entry, Py_ssize_t index):
        cdef Call call
        for position, call in enumerate(entry.calls):
            self.waiting.setdefault(call.id, []).append((index, position))
            if call.approval is not None:
                self.approvals_asked[call.approval] = index, position

    cdef answer(self, Entry entry, Py_ssize_t index):
        cdef Result result
        cdef list calls
        cdef bint is_answer
        for position, result in enumerate(entry.results):
            is_answer = False
            for call_id in result.ids:
                calls = self.waiting.get(call_id)
                if calls:
                    self.last_answer[calls.pop()[0]], is_answer = index, True
            call = self.approvals_asked.get(result.ids[0]) if self.approvals_asked else None
            if call:
                self.approvals_given.setdefault(call, []).append((index, position))
                self.last_answer[call[0]], is_answer = index, True
            if not is_answer:
                self.orphans[index].add(position)

    cdef give_up(self, list entries, Py_ssize_t before):
        cdef Py_ssize_t index
        for calls in self.waiting.values():
            for index, position in calls:
                if index < before and not entry_at(entries, index).calls[position].is_optional:
                    self.unanswered[index].add(position)
                    for answer, place in self.approvals_given.get((index, position), ()):
                        self.orphans[answer].add(place)
        self.waiting.clear()
        self.approvals_asked.clear()

    cdef list answered_between(self, Py_ssize_t first, Py_ssize_t last):
        return [index for index in range(first, last + 1) if index in self.last_answer]

    cdef spoil_round(self, list entries, list answered, Py_ssize_t answer):
        """A signature covers a message's calls together, so one missing result takes them all out.

        The rest of the round stays if the messages that lack a result have none at all.
        """
        lacking = {index for calls in self.waiting.values() for index, _ in calls}
        if lacking.isdisjoint(answered):
            self.in_the_way += [index for index in lacking if answered and index > answered[0]]
        else:
            lacking.update(answered)
            self.orphans[answer].update(range(len(entry_at(entries, answer).results)))
        for index in lacking:
            self.last_answer.pop(index, None)
            self.unanswered[index].update(range(len(entry_at(entries, index).calls)))


cdef Pairing pair(list entries, Py_ssize_t start, rules, bint leading):
    """Looks at entries from `start`. `leading` says that only system messages come before."""
    cdef Pairing pairing = Pairing()
    cdef bint anywhere = rules.answers is ANYWHERE, at_once = rules.answers is AT_ONCE_ONLY
    cdef bint merges = rules.merges_model_turns, call_follows_user = rules.call_follows_user
    cdef bint same_turn
    cdef Py_ssize_t index, turn = start
    cdef Py_ssize_t open_from = start  # calls from here on may still be answered
    cdef list trailing = []  # more of a turn whose calls must be answered at once
    cdef Entry entry
    for index in range(start, len(entries)):
        entry = entry_at(entries, index)
        pairing.has_reasoning |= entry.is_reasoning
        pairing.has_calls |= len(entry.calls) > 0
        if entry.results:
            if leading and anywhere:
                pairing.held_by_provider.add(index)
                continue
            pairing.answer(entry, index)
            if at_once:
                if any(pairing.waiting.values()):
                    pairing.spoil_round(entries, pairing.answered_between(open_from, turn), index)
                if trailing and pairing.answered_between(open_from, turn):
                    pairing.in_the_way += trailing
                pairing.waiting.clear()
                trailing = []
            if not entry.has_own_content:
                continue
        leading = leading and entry.role is SYSTEM
        same_turn = (
            entry.role is MODEL and index > start and entry_at(entries, index - 1).role is MODEL
        )
        if same_turn and call_follows_user and pairing.waiting and not (entry.calls and trailing):
            if not entry.calls:
                trailing.append(index)
        elif not (same_turn and merges):
            open_from = index
            if trailing:
                trailing = []
            if pairing.waiting and not anywhere:
                pairing.give_up(entries, index)
        if entry.calls:
            turn = index
            pairing.expect(entry, index)
    pairing.give_up(entries, len(entries) if trailing else open_from)
    return pairing
