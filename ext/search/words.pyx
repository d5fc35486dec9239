"""Splits a text into words, as they are written or as they are searched for."""

from ctxsvc._core.scripts cimport is_alphanumeric, is_letter_or_digit


cdef enum:
    LONGEST_WORD = 40  # anything longer is encoded data
    MOST_SIGNS = 2  # after a word, as in C++ and C#


cdef inline bint goes_in_pairs(Py_UCS4 character) noexcept:
    """Thai to Myanmar, kana, Han and Hangul, in which a space does not end each word."""
    cdef unsigned c = character
    return c >= 0x0E00 and (
        c <= 0x0EFF
        or 0x1000 <= c <= 0x109F
        or 0x3040 <= c <= 0x30FF
        or 0x3400 <= c <= 0x9FFF
        or 0xAC00 <= c <= 0xD7A3
    )


cdef inline bint is_spelled(Py_UCS4 character) noexcept:
    if character < 128:
        return is_letter_or_digit(character)
    return is_alphanumeric(character) and not goes_in_pairs(character)


cdef Py_ssize_t word_end(str text, Py_ssize_t start) noexcept:
    """`start` itself if no word begins there."""
    cdef Py_ssize_t end = start, last = len(text)
    if goes_in_pairs(text[start]):
        while end < last and goes_in_pairs(text[end]):
            end += 1
        return end
    while end < last and is_spelled(text[end]):
        end += 1
    last = min(last, end + MOST_SIGNS)
    while start < end < last and text[end] in "+#":
        end += 1
    return end


cpdef list written_words(str text):
    """A stretch of an unspaced script counts as one."""
    cdef Py_ssize_t start = 0, end
    cdef list found = []
    while start < len(text):
        end = word_end(text, start)
        if end > start:
            found.append(text[start:end])
        start = max(end, start + 1)
    return found


cdef inline bint is_small(str word, Py_ssize_t at) noexcept:
    return at < len(word) and "a" <= word[at] <= "z"


cdef inline bint is_capital(str word, Py_ssize_t at) noexcept:
    return "A" <= word[at] <= "Z"


cpdef list parts(str word):
    """`ChatOCRTool` gives `Chat`, `OCR` and `Tool`."""
    cdef Py_ssize_t start = 0, at
    cdef list found = []
    for at in range(1, len(word)):
        if is_capital(word, at) and (
            is_small(word, at - 1)
            or is_capital(word, at - 1) and is_small(word, at + 1) and is_small(word, at + 2)
        ):
            found.append(word[start:at])
            start = at
    found.append(word[start:])
    return found


cdef bint is_folded(str word) noexcept:
    """False if it may not be."""
    cdef Py_UCS4 character
    for character in word:
        if character >= 128 or "A" <= character <= "Z":
            return False
    return True


def folded_words(str text not None):
    """In lower case. `GitHub` gives itself and its parts, and unspaced scripts give pairs."""
    cdef Py_ssize_t at
    cdef str word
    cdef list found = [], split
    for word in written_words(text):
        if goes_in_pairs(word[0]):
            for at in range(max(1, len(word) - 1)):
                found.append(word[at:at + 2])
        elif len(word) > LONGEST_WORD:
            continue
        elif is_folded(word):
            found.append(word)
        else:
            found.append(word.casefold())
            split = parts(word)
            if len(split) > 1:
                found += [part.casefold() for part in split]
    return found
