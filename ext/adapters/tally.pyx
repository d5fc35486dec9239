# cython: boundscheck=True, wraparound=True
"""Adds up the text, calls and results of a message, as a format's reader meets them."""

from libc.stdint cimport int64_t

from ctxsvc._core.messages cimport Body, Call, Entry, Result
from ctxsvc._core.texts cimport Texts

import orjson

from ctxsvc._core.fingerprint import has_nonfinite
from ctxsvc.base.jsontext import exact_text
from ctxsvc.errors import InvalidArgument

cdef enum:
    LONG = 500  # characters
    USUAL_ARGUMENTS = 4
    LONGEST_NAME = 64  # of a tool. The LangChain adapter puts arguments that must stay after it.

LONG_PART = LONG

cdef object dump_json = orjson.dumps, load_json = orjson.loads


cpdef json_text(value):
    """Compact JSON with no character escaped that need not be, as a model would read it."""
    if isinstance(value, str):
        return value
    try:
        text = dump_json(value).decode()
        if "null" not in text or not has_nonfinite(value):
            return text
    except orjson.JSONEncodeError:
        pass
    try:
        return exact_text(value, ensure_ascii=False)
    except ValueError:
        raise InvalidArgument("holds a number too long for JSON; give it as text") from None
    except RecursionError:
        raise InvalidArgument("nests deeper than JSON can; flatten it") from None


def string(holder, key):
    value = holder.get(key)
    return "" if value is None else json_text(value)


def member(holder, key):
    """An object inside another, or an empty one."""
    value = holder.get(key)
    return value if isinstance(value, dict) else {}


cdef Py_ssize_t argument_count(str arguments) except -1:
    """Shortening must not change it, so it is fixed for long ones, and for any with a marker."""
    if len(arguments) >= LONG or "…" in arguments or "\\u2026" in arguments:
        return USUAL_ARGUMENTS
    try:
        value = load_json(arguments)
    except orjson.JSONDecodeError:
        return 1
    return len(value) if isinstance(value, dict) else 1


cdef class Tally:
    """Between `begin_result` and `end_result`, text and media become bodies of that result."""

    cdef readonly Entry entry
    cdef readonly object model, count
    cdef readonly list bodies
    cdef readonly bint is_in_result
    cdef readonly list calls
    cdef list results
    cdef Texts texts
    cdef int64_t result_from

    def __cinit__(self, model, role, int64_t overhead):
        self.entry = Entry.__new__(Entry, role, overhead)
        self.entry.has_own_content = False
        self.model, self.count = model, model.tokenizer.count
        self.calls, self.results, self.bodies = [], [], []
        self.texts = Texts.__new__(Texts)

    def finish(self):
        cdef Entry entry = self.entry
        cdef bint has_tool_output = bool(self.results or self.bodies)
        entry.set_texts(self.texts, has_tool_output and (entry.has_own_content or self.calls))
        if self.calls or self.results or self.bodies:
            entry.calls, entry.results = tuple(self.calls), tuple(self.results)
            entry.bodies = tuple(self.bodies)
        return entry

    def text(self, str text):
        if text and self.is_in_result:
            self.texts.add("", text, is_own=False, has_escapes=True)
        elif text:
            self.texts.add("", text, is_own=True, has_escapes=False)
        self.content(text, self.count(text))

    def searchable(self, str text not None, bint has_escapes=False):
        """Text to find the message by, which is charged in some other way."""
        self.texts.add("", text, is_own=False, has_escapes=has_escapes)

    cpdef content(self, str text, int64_t tokens):
        self.entry.tokens += tokens
        if self.is_in_result:
            self.add_body(text, tokens)
        elif tokens:
            self.entry.has_own_content = True

    cpdef add_body(self, str text, int64_t tokens):
        self.bodies.append(Body.__new__(Body, len(self.results), text, tokens))

    def call(self, str call_id, str name, str arguments, int64_t extra_tokens=0):
        """The model never sees an id. Where a result is headed by the name, the call pays."""
        count, framing = self.count, self.model.framing
        cdef int64_t named = count(name)
        # A call's cost cannot depend on its neighbours, so each is charged as one of several.
        cdef int64_t tokens = framing.call + framing.parallel_call + count(arguments)
        tokens += named + extra_tokens
        if framing.names_results:
            tokens += named if len(name) <= LONGEST_NAME else count(name[:LONGEST_NAME])
        if framing.argument:
            tokens += framing.argument * argument_count(arguments)
        self.texts.add(f"{name} ", arguments, is_own=True, has_escapes=True)
        self.entry.tokens += tokens
        self.entry.estimated = True
        self.calls.append(Call.__new__(Call, call_id, tokens, name.partition(" ")[0], arguments))

    def add_call(self, str call_id not None, int64_t tokens):
        """One that has been charged in some other way."""
        self.calls.append(Call.__new__(Call, call_id, tokens))

    def begin_result(self):
        self.is_in_result, self.result_from = True, self.entry.tokens

    def end_result(self, *ids):
        self.entry.tokens += self.model.framing.result
        self.entry.estimated = True
        self.results.append(Result.__new__(Result, ids, self.entry.tokens - self.result_from))
        self.is_in_result, self.result_from = False, 0
