# cython: boundscheck=True, wraparound=True, cdivision=False
"""Takes the middle out of a text, between whole characters, and marks the gap."""

import unicodedata


cpdef str marker(Py_ssize_t count, str unit, str handle):
    return f"[… {count} {unit} in {handle} …]" if handle else f"[… {count} {unit} cut …]"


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


cdef str cut_text(str text, Py_ssize_t size, str handle, Py_ssize_t hidden=0):
    """`hidden` characters have already been taken from its middle."""
    if size >= len(text):
        return text
    cdef Py_ssize_t head = size - size // 3, tail = len(text) - size // 3
    while head and continues_character(text, head):
        head -= 1
    while tail < len(text) and continues_character(text, tail):
        tail += 1
    return f"{text[:head]}{marker(hidden + tail - head, 'chars', handle)}{text[tail:]}"
