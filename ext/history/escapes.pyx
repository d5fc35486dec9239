# cython: boundscheck=True, wraparound=True
"""Undoes the escapes in a tool's JSON, since they hide words from search and summaries."""

from libc.string cimport memchr, memcpy

cdef enum:
    BACKSLASH = 92
    REPLACEMENT = 0xFFFD


cdef bint has_escapes_to_undo(str text) except -1:
    cdef Py_UCS4 character
    for character in text:
        if not character.isspace():
            return character in '{["' and "\\" in text
    return False


cpdef str readable(str text):
    """Text that is not JSON stays as it is. Half of a surrogate pair, if escaped, is replaced."""
    if not has_escapes_to_undo(text):
        return text
    cdef bytes given = text.encode("utf-8", "surrogatepass")
    cdef bytearray room = bytearray(len(given))  # a character is shorter than its escape
    cdef const char *at = given
    cdef const char *end = at + len(given)
    cdef const char *escape
    cdef char *start = room
    cdef char *out = start
    while at < end:
        escape = <const char *>memchr(at, BACKSLASH, end - at)
        escape = end if escape == NULL else escape
        memcpy(out, at, escape - at)
        out, at = out + (escape - at), escape
        if at < end:
            out += write_utf8(take_escape(&at, end), out)
    return start[: out - start].decode("utf-8", "surrogatepass")


cdef int take_escape(const char **at, const char *end) noexcept:
    """What the backslash there begins, which is itself if it begins no escape."""
    cdef int unit = take_unit(at, end), low
    cdef const char *ahead = at[0]
    if 0xD800 <= unit < 0xDC00:
        low = take_unit(&ahead, end)
        if 0xDC00 <= low < 0xE000:
            at[0] = ahead
            return 0x10000 + ((unit - 0xD800) << 10) + low - 0xDC00
    if unit >= 0:
        return REPLACEMENT if 0xD800 <= unit < 0xE000 else unit
    cdef char letter = at[0][1] if end - at[0] > 1 else 0
    if letter not in b'nrt"/\\':
        at[0] += 1
        return BACKSLASH
    at[0] += 2
    return 10 if letter == b"n" else 13 if letter == b"r" else 9 if letter == b"t" else letter


cdef int take_unit(const char **at, const char *end) noexcept:
    """The number of a u escape there, or -1. JSON inside a JSON string has two backslashes."""
    cdef const char *letter = at[0] + 1
    cdef int unit = 0, place
    if end - at[0] < 6 or at[0][0] != BACKSLASH:
        return -1
    letter += letter[0] == BACKSLASH
    if end - letter < 5 or letter[0] != b"u":
        return -1
    for place in range(1, 5):
        if letter[place] not in b"0123456789abcdefABCDEF":
            return -1
        unit = 16 * unit + (letter[place] & 15) + (9 if letter[place] > b"9" else 0)
    at[0] = letter + 5
    return unit


cdef int write_utf8(int character, char *out) noexcept:
    """Returns how many bytes it took."""
    cdef int size = 1 + (character >= 0x80) + (character >= 0x800) + (character >= 0x10000), place
    for place in range(size - 1, 0, -1):
        out[place] = 0x80 | character & 0x3F
        character >>= 6
    out[0] = character if size == 1 else 0xF00 >> size | character
    return size
