"""Splits and measures JSON text without parsing it."""

from libc.string cimport memchr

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


def split_array(bytes text not None, Py_ssize_t most):
    """The elements, trimmed, and the deepest nesting among them. Stops after `most` + 1.

    Returns None if the text is not shaped like an array. Elements may still be malformed.
    """
    text = text.strip(b" \t\r\n")
    if len(text) < 2 or not text.startswith(b"[") or not text.endswith(b"]"):
        return None
    cdef const char *at = <const char *>text + 1
    cdef const char *end = <const char *>text + len(text) - 1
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
    return count_marks(text, False)


def count_values(bytes text not None):
    """The values inside any JSON text. An empty object or array counts as holding one."""
    return count_marks(text, True)


def has_long_number(bytes text not None):
    """Whether any JSON text has a number that 64 bits may not hold, by its digits or exponent."""
    cdef const char *at = text
    cdef const char *end = at + len(text)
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


cdef Py_ssize_t count_marks(bytes text, bint with_commas):
    cdef const char *at = text
    cdef const char *end = at + len(text)
    cdef Py_ssize_t found = 0
    with nogil:
        while at < end:
            if at[0] == b'"':
                at = string_end(at + 1, end)
                if at == NULL:
                    break
            elif at[0] == b"[" or at[0] == b"{" or (with_commas and at[0] == b","):
                found += 1
            at += 1
    return found


cdef bytes trimmed(const char *start, const char *end):
    while start < end and start[0] in b" \t\r\n":
        start += 1
    while start < end and (end - 1)[0] in b" \t\r\n":
        end -= 1
    return start[:end - start]
