cdef extern from "Python.h" nogil:
    bint is_alphanumeric "Py_UNICODE_ISALNUM" (Py_UCS4)
    bint is_any_digit "Py_UNICODE_ISDECIMAL" (Py_UCS4)
    bint is_space "Py_UNICODE_ISSPACE" (Py_UCS4)
    bint is_any_upper "Py_UNICODE_ISUPPER" (Py_UCS4)
    bint is_lower "Py_UNICODE_ISLOWER" (Py_UCS4)
    Py_UCS4 any_to_lower "Py_UNICODE_TOLOWER" (Py_UCS4)


# Each of Python's tests is a call and a search of its tables, which ASCII can do without.
cdef inline bint is_digit(Py_UCS4 character) noexcept nogil:
    return "0" <= character <= "9" if character < 128 else is_any_digit(character)


cdef inline bint is_upper(Py_UCS4 character) noexcept nogil:
    return "A" <= character <= "Z" if character < 128 else is_any_upper(character)


cdef inline Py_UCS4 to_lower(Py_UCS4 character) noexcept nogil:
    if character < 128:
        return <unsigned>character + 32 * is_upper(character)
    return any_to_lower(character)


cdef inline bint is_letter_or_digit(Py_UCS4 character) noexcept nogil:
    if character < 128:
        return is_digit(character) or "a" <= to_lower(character) <= "z"
    return is_alphanumeric(character) or is_mark(character)


cdef inline bint is_unspaced(Py_UCS4 character) noexcept nogil:
    """Whether the character's script is written without spaces between words."""
    cdef unsigned c = character
    return c >= 0x0E00 and (
        c <= 0x0FFF  # Thai, Lao, Tibetan
        or 0x1000 <= c <= 0x109F  # Myanmar
        or 0x1780 <= c <= 0x17FF  # Khmer
        or 0x3005 <= c <= 0x3007  # Han iteration marks and zero
        or 0x3040 <= c <= 0x312F  # kana, Bopomofo
        or 0x31F0 <= c <= 0x31FF
        or 0x3400 <= c <= 0x9FFF  # Han
        or 0xF900 <= c <= 0xFAFF
        or 0xFF66 <= c <= 0xFF9F  # half-width kana
        or 0x20000 <= c <= 0x3FFFF
    )


cdef inline bint is_mark(Py_UCS4 character) noexcept nogil:
    """Accents and vowel signs, which belong to a word though Python does not call them letters."""
    cdef unsigned c = character
    return c >= 0x0300 and (
        c <= 0x036F
        or 0x05B0 <= c <= 0x05BD  # Hebrew
        or 0x064B <= c <= 0x065F  # Arabic
        or 0x0900 <= c <= 0x0EFF and not 0x0964 <= c <= 0x0965  # Indic, Thai and Lao, bar stops
        or 0x102B <= c <= 0x103E  # Myanmar
        or 0x17B6 <= c <= 0x17D3  # Khmer
    )
