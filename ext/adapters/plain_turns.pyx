# cython: boundscheck=True, wraparound=True
"""Reads turns of plain text, without going through their format's reader.

That reader has the rules, and this must give what it would.
"""

cimport cython
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.stdint cimport int64_t

from ctxsvc._core.messages cimport Entry

import orjson

cdef object load_json = orjson.loads


cdef inline str text_at(dict holder, str key):
    value = holder.get(key)
    return value if type(value) is str else None


cdef str plain_text(message):
    """The text of a user's or a model's message that holds nothing else. Otherwise None."""
    if type(message) is not dict or len(<dict>message) != 2:
        return None
    role = text_at(message, "role")
    return text_at(message, "content") if role == "user" or role == "assistant" else None


cdef opened(message):
    """JSON text as its value. Plain messages hold no numbers, so none of theirs is rounded."""
    if type(message) is not bytes:
        return message
    try:
        return load_json(message)
    except orjson.JSONDecodeError:
        return None


def open_plain_turns(list messages not None, Py_ssize_t start, Py_ssize_t end):
    """Puts each plain turn in place as an object. Returns the first place with more, or `end`."""
    while start < end:
        message = opened(messages[start])
        if plain_text(message) is None:
            break
        messages[start] = message
        start += 1
    return start


@cython.final
cdef class PlainMessages:
    """Reads turns of plain text.

    `openings` gives the role and the overhead for each role's name. With none, nothing is read.
    """

    cdef object count
    cdef dict openings

    def __cinit__(self, model, dict openings not None):
        self.count, self.openings = model.tokenizer.count, openings

    def read(self, message):
        """None for any other message."""
        return self.entry_of(message, PY_SSIZE_T_MAX)

    def read_each(self, list messages not None, Py_ssize_t longest):
        """The entry of each plain one with less text than that, and the places of the others."""
        cdef list entries = [self.entry_of(message, longest) for message in messages]
        cdef Py_ssize_t place
        return entries, [place for place in range(len(entries)) if entries[place] is None]

    cdef Entry entry_of(self, message, Py_ssize_t longest):
        cdef int64_t overhead
        if not self.openings or (type(message) is bytes and len(<bytes>message) >= longest):
            return None
        message = opened(message)
        text = plain_text(message)
        if not text or len(text) >= longest:
            return None
        role, overhead = self.openings[(<dict>message)["role"]]
        return Entry.__new__(Entry, role, overhead + <int64_t>self.count(text), text)
