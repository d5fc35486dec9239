# cython: boundscheck=True, wraparound=True
"""Finds the user messages that set tool work going."""

cimport cython
from cpython.array cimport array

from ctxsvc._core.messages cimport Entry, entry_at

from bisect import bisect_left

cdef enum:
    FEWEST_BYTES = 24  # of a message that says what to do, rather than "yes, go on"
    LOOKED_AT = 32  # of each kind, so that a selection costs the same however many there are


@cython.final
cdef class Instructions:
    """Reads a conversation as far as it is asked to, and never again.

    A message is *weighty* if it is more than a few words, holds no media, and is not an earlier one
    said again, as a harness's nudges are. Tool work is put down to the last two weighty messages
    before it, since the nearer one often only approves a plan, and to the slight ones since.
    """

    cdef Py_ssize_t read_to
    cdef set wordings
    cdef list waiting_weighty, weighty
    cdef list waiting_slight, slight  # with their wordings
    # For each of those two lists, the call that showed each message to be an instruction.
    cdef list weighty_calls, slight_calls

    def __cinit__(self):
        self.wordings = set()
        self.waiting_weighty, self.weighty, self.weighty_calls = [], [], []
        self.waiting_slight, self.slight, self.slight_calls = [], [], []

    def before(self, Py_ssize_t end, list entries not None):
        """As the first `end` messages show them: weighty ones first, and of each the newest."""
        cdef Py_ssize_t index, count
        cdef Entry entry
        for index in range(self.read_to, end):
            entry = entry_at(entries, index)
            if entry.calls:
                self.confirm(index)
            elif entry.is_users():
                self.note(index, entry)
        self.read_to = max(self.read_to, end)
        count = bisect_left(self.weighty_calls, end)
        weighty = self.weighty[max(0, count - LOOKED_AT) : count]
        count = bisect_left(self.slight_calls, end)
        slight = {
            wording: place for place, wording in self.slight[max(0, count - LOOKED_AT) : count]
        }
        return array("q", weighty[::-1] + sorted(slight.values(), reverse=True))

    cdef note(self, Py_ssize_t index, Entry entry):
        cdef bytes said = entry.text.encode("utf-8", "ignore")
        wording = hash(said.translate(None, b"0123456789"))
        if len(said) >= FEWEST_BYTES and not entry.has_media and wording not in self.wordings:
            self.wordings.add(wording)
            self.waiting_weighty = [*self.waiting_weighty[-1:], index]
            earliest = self.waiting_weighty[0]
            self.waiting_slight = [each for each in self.waiting_slight if each[0] > earliest]
        elif entry.text:
            self.waiting_slight.append((index, wording))

    cdef confirm(self, call):
        if self.waiting_weighty or self.waiting_slight:
            self.weighty += self.waiting_weighty
            self.weighty_calls += [call] * len(self.waiting_weighty)
            self.slight += self.waiting_slight
            self.slight_calls += [call] * len(self.waiting_slight)
            self.waiting_weighty, self.waiting_slight = [], []
