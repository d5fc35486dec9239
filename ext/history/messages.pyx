# cython: boundscheck=True, wraparound=True
"""A message as selection sees it, whatever its format.

These hold only text, numbers and each other, never in a cycle, so the garbage collector need not
look at them.
"""

cimport cython
from libc.math cimport NAN
from libc.stdint cimport int64_t

from ctxsvc._core.texts cimport Texts

from enum import Enum

cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object text)
    int PyUnicode_KIND(object text)


cdef object USER


class Role(Enum):
    SYSTEM = "system"
    USER = "user"
    MODEL = "assistant"
    TOOL = "tool"


USER = Role.USER


cdef inline Py_ssize_t text_size(str text):
    """Text beyond ASCII also keeps the UTF-8 that it was counted in."""
    if text is None:
        return 0
    return 64 + len(text) * (1 if PyUnicode_IS_ASCII(text) else PyUnicode_KIND(text) + 2)


@cython.final
@cython.no_gc
cdef class Call:
    def __cinit__(self, str id not None, int64_t tokens, str name="", str arguments=""):
        self.id, self.tokens, self.name, self.arguments = id, tokens, name, arguments


@cython.final
@cython.no_gc
cdef class Result:
    def __cinit__(self, tuple ids not None, int64_t tokens):
        self.ids, self.tokens = ids, tokens


@cython.final
@cython.no_gc
cdef class Body:
    """A part of a tool result that may be shortened. Media has no text, and can only be removed."""

    def __cinit__(
        self,
        Py_ssize_t result,
        str text,
        int64_t tokens,
        str handle="",
        part=None,
        bint is_paged=False,
    ):
        self.result, self.text, self.tokens = result, text, tokens
        self.handle, self.part, self.is_paged = handle, part, is_paged


@cython.final
@cython.no_gc
cdef class Entry:
    """Costs add up: taking out a call, a result or thinking saves exactly its tokens."""

    def __cinit__(self, role, int64_t tokens, str text not None=""):
        self.role, self.tokens, self.held_text = role, tokens, text
        self.calls = self.results = self.bodies = self.parts = self.images = self.loads = ()
        self.has_own_content = True
        self.timestamp = NAN

    cdef int set_texts(self, Texts texts, bint has_two_voices) except -1:
        """With one emoji a text takes four bytes a character, so such a copy is not held."""
        cdef str text = texts.joined(None)
        if PyUnicode_KIND(text) < 4 or texts.is_only(text):
            self.held_text = text
        else:
            self.held_text = None
        if has_two_voices or self.held_text is None or texts.is_abridged():
            self.texts = texts
        self.has_two_voices = has_two_voices
        return 0

    @property
    def text(self):
        """What it is found by: all its texts, with JSON's escapes undone."""
        return self.texts.joined(None) if self.held_text is None else self.held_text

    @property
    def voices(self):
        """The tools' output and its speaker's own text, if it holds both."""
        return (self.texts.joined(False), self.texts.joined(True)) if self.has_two_voices else None

    def unabridged(self):
        """A copy of its texts and its speaker, in which no huge result is cut short."""
        if self.texts is None:
            return self
        cdef Entry entry = Entry.__new__(Entry, self.role, self.tokens)
        entry.name, entry.results = self.name, self.results
        entry.has_own_content = self.has_own_content
        entry.set_texts(self.texts.unabridged(), self.has_two_voices)
        return entry

    cdef bint only_thinks(self):
        return self.thinking != 0 and not (self.has_own_content or self.calls)

    cdef bint is_users(self):
        return self.role is USER and (self.has_own_content or not self.results)

    cdef Py_ssize_t size(self):
        cdef Py_ssize_t size = 400 + text_size(self.held_text) + text_size(self.name)
        cdef Call call
        cdef Result result
        cdef Body body
        for lead, text, _, _ in self.texts.parts if self.texts is not None else ():
            size += 100 + text_size(lead) + text_size(text)
        for call in self.calls:
            size += 80 + text_size(call.id) + text_size(call.approval)
            size += text_size(call.name) + text_size(call.arguments)
        for result in self.results:
            size += 112
            for key in result.ids:
                size += text_size(key)
        size += 300 * len(self.images)
        for key in self.loads:
            size += text_size(key)
        if self.dependencies is not None:
            for keys in self.dependencies:
                for key in keys:
                    size += 100 + text_size(key if isinstance(key, str) else key[1])
        # Each of these may be kept cut as well.
        for body in self.bodies:
            size += 200 + 2 * text_size(body.text)
        for part in self.parts:
            size += 300
            # A reply's excerpts are not kept.
            if self.role is USER or part.text is not self.held_text:
                size += 2 * text_size(part.text)
        return size

    @property
    def is_only_thinking(self):
        return self.only_thinks()

    @property
    def is_from_user(self):
        return self.is_users()

    @property
    def speaker(self):
        if self.results and not self.has_own_content:
            return "tool"
        return f"{self.role.value} ({self.name[:32]})" if self.name else self.role.value

    @property
    def nbytes(self):
        return self.size()
