# cython: boundscheck=True, wraparound=True, cdivision=False
"""Shortens a text to its head and tail, around a visible marker. JSON stays JSON."""

cimport cython

from ctxsvc._core.json_outline cimport Outline, outline_of
from ctxsvc._core.json_pruning cimport Pruner
from ctxsvc._core.markers cimport cut_text

import json


@cython.final
cdef class Shortener:
    """Markers carry the `handle`. In plain text it may be `paged(handle, text, gap_start)`."""

    cdef str text, handle
    cdef object paged
    cdef Pruner pruner  # of JSON, unless it is unwieldy
    cdef bint is_unwieldy

    def __cinit__(self, str text not None, str handle not None, paged):
        self.text, self.handle, self.paged = text, handle, paged
        cdef Outline outline = outline_of(text)
        if outline is None:
            return
        self.is_unwieldy = outline.is_unwieldy
        if not self.is_unwieldy:
            self.pruner = Pruner.__new__(Pruner, outline, handle)

    cpdef str in_characters(self, Py_ssize_t size):
        """The text in about that many characters, plus its markers."""
        size, handle = max(size, 0), self.handle
        if self.pruner is not None:
            return self.pruner.pruned(size)
        if self.is_unwieldy:
            return json.dumps({"text": cut_text(self.text, size, handle)})
        if self.paged is not None:
            handle = self.paged(handle, self.text, size - size // 3)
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
