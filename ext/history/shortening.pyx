# cython: boundscheck=True, wraparound=True, cdivision=False
"""Shortens a text to its head and tail, around a visible marker. JSON stays JSON."""

cimport cython
from libc.stdlib cimport free, malloc, qsort
from libc.string cimport memcmp, memcpy, strlen, strncmp

from ctxsvc._core.buffers cimport reserve

import json
import unicodedata

import orjson

NOT_JSON = object()
# JSON that nests too deeply to write again, or holds half of a surrogate pair.
cdef object UNWIELDY = object()

cdef object dumps = orjson.dumps, loads = orjson.loads, Raw = orjson.Fragment
cdef object decode = json.JSONDecoder(parse_int=Raw, parse_float=Raw, parse_constant=Raw).decode


cpdef str marker(Py_ssize_t count, str unit, str handle):
    return f"[… {count} {unit} in {handle} …]" if handle else f"[… {count} {unit} cut …]"


cpdef parsed_json(str text):
    """A string, array or object, with each number as it was written. Or NOT_JSON, or UNWIELDY."""
    if not text.lstrip().startswith(("{", "[", '"')):
        return NOT_JSON
    try:
        value = decode(text)
        dumps(value)
    except ValueError:
        return NOT_JSON
    except (RecursionError, orjson.JSONEncodeError):
        return UNWIELDY
    return value


cpdef bint continues_character(str text, Py_ssize_t at) except -1:
    """Whether a cut here would split an accented letter, a flag or a joined emoji."""
    cdef unsigned character = <Py_UCS4>text[at], previous = <Py_UCS4>text[at - 1]
    if character < 128:
        return False
    return (
        unicodedata.category(text[at])[0] == "M"
        or 0x200D in (character, previous)
        or 0x1F3FB <= character <= 0x1F3FF
        or 0x1F1E6 <= min(character, previous) <= max(character, previous) <= 0x1F1FF
    )


cdef str cut_text(str text, Py_ssize_t size, str handle):
    if size >= len(text):
        return text
    cdef Py_ssize_t head = size - size // 3, tail = len(text) - size // 3
    while head and continues_character(text, head):
        head -= 1
    while tail < len(text) and continues_character(text, tail):
        tail += 1
    return f"{text[:head]}{marker(tail - head, 'chars', handle)}{text[tail:]}"


include "shortening_outline.pxi"
include "shortening_pruning.pxi"


@cython.final
cdef class Shortener:
    """Markers carry the `handle`. In plain text it is `paged(handle, text, where_the_gap_is)`."""

    cdef str text, handle
    cdef object paged
    cdef Pruner pruner  # of JSON, unless it is unwieldy
    cdef bint is_unwieldy

    def __cinit__(self, str text not None, str handle not None, paged):
        self.text, self.handle, self.paged = text, handle, paged
        outline = outline_as_written(text)
        if outline is None:
            value = parsed_json(text)
            self.is_unwieldy = value is UNWIELDY
            if value is NOT_JSON or value is UNWIELDY:
                return
            outline = outline_of_value(value)
        self.pruner = Pruner.__new__(Pruner, outline, handle)

    cpdef str in_characters(self, Py_ssize_t size):
        """The text in about that many characters, plus its markers."""
        size, handle = max(size, 0), self.handle
        if self.pruner is not None:
            return self.pruner.pruned(size)
        if self.is_unwieldy:
            return json.dumps({"text": cut_text(self.text, size, handle)})
        handle = handle and self.paged(handle, self.text, size - size // 3)
        return cut_text(self.text, size, handle)

    def in_tokens(self, cap, whole, count):
        """The text, of `whole` tokens, in `cap` or as near as its marker allows; and its tokens."""
        best = self.in_characters(0)
        least = best_tokens = count(best)
        cdef list tried = [best], counts = [least]
        low, high = 0, len(self.text)
        size = high * (cap - least) // whole
        for attempt in range(16):
            if not low < size < high or best_tokens >= cap - 2 - cap // 32:
                break
            text = self.in_characters(size)
            # JSON is cut in steps, so near sizes often give the same text.
            tokens = counts[tried.index(text)] if text in tried else count(text)
            tried.append(text)
            counts.append(tokens)
            if tokens > cap:
                high = size
            else:
                low = size
                if tokens > best_tokens:
                    best, best_tokens = text, tokens
                if attempt >= 3:
                    break
            size = size * (cap - least - 1) // max(1, tokens - least)
            if attempt >= 3 or not low < size < high:
                size = (low + high) // 2
        return best, best_tokens
