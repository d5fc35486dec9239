"""Splits and measures JSON text without parsing it."""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.string cimport memchr, memcmp

cdef enum:  # the most that are sure to be kept
    WHOLE_DIGITS = 18
    FLOAT_DIGITS = 15
    EXPONENT_DIGITS = 2


cdef inline const char *string_end(const char *at, const char *end) noexcept nogil:
    """The quote that closes a string whose first character is at `at`, or NULL."""
    cdef const char *before
    while True:
        at = <const char *>memchr(at, 34, end - at)
        if at == NULL:
            return NULL
        before = at - 1
        while before[0] == b"\\":
            before -= 1
        if (at - before) % 2:
            return at
        at += 1


def split_array(bytes text not None, Py_ssize_t most, tuple span=None):
    """The elements, trimmed, and the deepest nesting among them. Stops after `most` + 1.

    Returns None if the text, or that span of it, is not shaped like an array. Elements may still be
    malformed.
    """
    cdef const char *at
    cdef const char *end
    trim_span(text, span or (0, len(text)), &at, &end)
    if end - at < 2 or at[0] != b"[" or (end - 1)[0] != b"]":
        return None
    at, end = at + 1, end - 1
    cdef const char *start = at
    cdef Py_ssize_t depth = 0, deepest = 0
    cdef list elements = []
    while at < end:
        if at[0] == b'"':
            at = string_end(at + 1, end)
            if at == NULL:
                return None
        elif at[0] == b"[" or at[0] == b"{":
            depth += 1
            deepest = max(deepest, depth)
        elif at[0] == b"]" or at[0] == b"}":
            depth -= 1
            if depth < 0:
                return None
        elif at[0] == b"," and depth == 0:
            elements.append(trimmed(start, at))
            if len(elements) > most:
                return elements, deepest
            start = at + 1
        at += 1
    if depth:
        return None
    last = trimmed(start, end)
    if last or elements:
        elements.append(last)
    return elements, deepest


def long_values(bytes text not None, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t least):
    """The spans of the values of that many bytes or more, in the object or array at that span.

    The text may still be malformed.
    """
    cdef const char *first = text
    cdef const char *at
    cdef const char *end
    cdef const char *opened = NULL
    cdef Py_ssize_t depth = 0
    cdef list spans = []
    trim_span(text, (start, stop), &at, &end)
    while at < end:
        if at[0] in b'"[{' and depth == 1:
            opened = at
        if at[0] == b'"':
            at = string_end(at + 1, end)
            if at == NULL:
                break
        depth += (at[0] in b"[{") - (at[0] in b"]}")
        at += 1
        if depth == 1 and opened != NULL:
            if at - opened >= least and not is_key(at, end):
                spans.append((opened - first, at - first))
            opened = NULL
    return spans


cdef bint is_key(const char *after, const char *end) noexcept:
    while after < end and after[0] in b" \t\r\n":
        after += 1
    return after < end and after[0] == b":"


def find_list(bytes text not None, bytes key not None):
    """The span between the brackets of the first list that an object has under that key, or None.

    The key must be spelled with no escapes. The text may still be malformed.
    """
    cdef const char *first = text
    cdef const char *end = first + len(text)
    cdef const char *at = first
    cdef const char *name
    cdef const char *opened = NULL
    cdef Py_ssize_t depth = 0
    cdef bint is_named = False
    while at < end:
        if at[0] == b'"':
            name = at + 1
            at = string_end(name, end)
            if at == NULL:
                return None
            is_named = depth == 1 and at - name == len(key) and name[:at - name] == key
        elif at[0] not in b" \t\r\n:":
            if at[0] == b"[" and is_named:
                opened = at + 1
            is_named = False
            depth += (at[0] == b"[" or at[0] == b"{") - (at[0] == b"]" or at[0] == b"}")
            if opened != NULL and depth == 1:
                return (opened - first, at - first) if at[0] == b"]" else None
        at += 1
    return None


def count_containers(bytes text not None):
    """The objects and arrays in any JSON text."""
    return count_in(text, False)


def count_values(bytes text not None):
    """The values inside any JSON text. An empty object or array counts as holding one."""
    return count_in(text, True)


def has_long_number(text not None):
    """Whether any JSON text has a number that 64 bits may not hold, by its digits or exponent."""
    cdef Py_buffer view
    PyObject_GetBuffer(text, &view, PyBUF_SIMPLE)
    cdef bint found = has_long(<const char *>view.buf, <const char *>view.buf + view.len)
    PyBuffer_Release(&view)
    return found


cdef bint has_long(const char *at, const char *end) noexcept:
    cdef Py_ssize_t digits = 0, most = WHOLE_DIGITS
    while at < end and digits <= most:
        if 48 <= at[0] <= 57:
            digits += 1
        elif at[0] == b".":
            most = FLOAT_DIGITS
        elif at[0] in b"eE" and digits:
            if digits > FLOAT_DIGITS:
                return True
            digits, most = 0, EXPONENT_DIGITS
        elif at[0] not in b"+-":
            digits, most = 0, WHOLE_DIGITS
            if at[0] == b'"':
                at = string_end(at + 1, end)
                if at == NULL:
                    break
        at += 1
    return digits > most


def respelled(text not None, spell):
    """JSON text with what `spell` gives for each number that writers spell in several ways.

    It is the same view if nothing changes.
    """
    cdef const unsigned char[::1] view = text
    cdef const char *at = <const char *>&view[0] if len(view) else NULL
    cdef const char *end = at + len(view)
    cdef const char *copied = at
    cdef const char *start
    cdef bytearray written = bytearray()
    while at < end:
        start, at = at, at + 1
        if start[0] == b'"':
            at = string_end(at, end)
            if at == NULL:
                break
            at += 1
        elif 48 <= start[0] <= 57:
            while at < end and at[0] in b"0123456789.eE+-":
                at += 1
            if has_other_spellings(start, at):
                number = start[:at - start]
                if (spelled := spell(number)) != number:
                    written += copied[:start - copied]
                    written += spelled
                    copied = at
    if not written:
        return text
    written += copied[:end - copied]
    return memoryview(written)


cdef bint has_other_spellings(const char *start, const char *end) noexcept:
    """It has an exponent or a needless last zero, or is small enough to be given an exponent."""
    cdef Py_ssize_t size = end - start
    if memchr(start, c"e", size) or memchr(start, c"E", size):
        return True
    if size > 7 and memcmp(start, b"0.00000", 7) == 0:
        return True
    return memchr(start, c".", size) != NULL and start[size - 1] == b"0" and start[size - 2] != b"."


cdef Py_ssize_t count_in(bytes text, bint with_commas):
    cdef const char *at = text
    cdef Py_ssize_t size = len(text), found
    with nogil:
        found = count_marks(at, at + size, with_commas)
    return found


cdef Py_ssize_t count_marks(const char *at, const char *end, bint with_commas) noexcept nogil:
    cdef Py_ssize_t found = 0
    while at < end:
        if at[0] == b'"':
            at = string_end(at + 1, end)
            if at == NULL:
                break
        elif at[0] == b"[" or at[0] == b"{" or (with_commas and at[0] == b","):
            found += 1
        at += 1
    return found


cdef inline void trim(const char **start, const char **end) noexcept:
    while start[0] < end[0] and start[0][0] in b" \t\r\n":
        start[0] += 1
    while start[0] < end[0] and (end[0] - 1)[0] in b" \t\r\n":
        end[0] -= 1


cdef int trim_span(bytes text, tuple span, const char **start, const char **end) except -1:
    cdef Py_ssize_t first, stop
    first, stop = span
    if not 0 <= first <= stop <= len(text):
        raise ValueError("the span is not within the text")
    start[0], end[0] = <const char *>text + first, <const char *>text + stop
    trim(start, end)
    return 0


cdef bytes trimmed(const char *start, const char *end):
    trim(&start, &end)
    return start[:end - start]
