# cython: boundscheck=True, wraparound=True
"""The texts of a message, and how they are joined into the one that it is found by."""

cimport cython
from cpython.pyport cimport PY_SSIZE_T_MAX

from ctxsvc._core.escapes cimport has_escapes_to_undo, readable

cdef enum:
    MOST_COPIED = 1048576


@cython.final
@cython.no_gc
cdef class Texts:
    """Where joining has to copy a huge output, it takes the start of each of its texts.

    That is in proportion, but no less than an equal share, so a short one stays whole.
    """

    def __cinit__(self):
        self.parts, self.most = [], MOST_COPIED

    cdef int add(self, str lead, str text, bint is_own, bint has_escapes) except -1:
        self.parts.append((lead, text, is_own, has_escapes and has_escapes_to_undo(text)))
        self.output_size += 0 if is_own else len(text)
        return 0

    cdef str joined(self, is_own):
        """The speaker's own, the tools' output, or with None, both."""
        cdef list texts = []
        cdef str lead, text
        for lead, text, own, has_escapes in self.parts:
            if is_own is None or own is is_own:
                if not own and self.is_abridged():
                    share = len(text) * self.most // self.output_size
                    text = text[: max(share, self.most // len(self.parts))]
                texts.append(lead + (readable(text) if has_escapes else text))
        return "\n".join(texts)

    cdef bint is_only(self, str text) except -1:
        return len(self.parts) == 1 and self.parts[0][1] is text

    cdef bint is_abridged(self) noexcept:
        return self.output_size > self.most and (len(self.parts) > 1 or self.parts[0][3])

    cdef Texts unabridged(self):
        cdef Texts whole = Texts.__new__(Texts)
        whole.parts, whole.output_size, whole.most = self.parts, self.output_size, PY_SSIZE_T_MAX
        return whole
