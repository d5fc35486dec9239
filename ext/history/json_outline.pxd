cimport cython
from libc.stdint cimport int32_t


cdef struct Value:
    int32_t key, start, end  # offsets in the compact text. With no key, `key` is `start`.
    int32_t key_cost  # its characters and its punctuation
    int32_t previous, next  # among its holder's members. The first follows the holder itself.
    int32_t members, last_member  # in the outline, where a run is one
    int32_t items  # its members in the text
    int32_t run  # how many of its holder's it stands for
    bint is_atom  # it stays or goes whole


@cython.final
cdef class Outline:
    cdef object __weakref__
    cdef str source  # if it is shared
    cdef bytes buffer
    cdef char *text  # in the buffer
    cdef Value *values
    cdef Py_ssize_t size, count, capacity, most, grain
    cdef const char *at  # while reading
    cdef bint is_unwieldy, is_too_deep, is_full

    cdef bint take_over(self, bytes source) except -1
    cdef bint read(self, Py_ssize_t size) except -1 nogil
    cdef char peek(self) noexcept nogil
    cdef bint take(self, char expected) noexcept nogil
    cdef void copy_until(self, const char *end) noexcept nogil
    cdef Py_ssize_t read_string(self) noexcept nogil
    cdef bint read_escape(self) noexcept nogil
    cdef bint read_value(self, Py_ssize_t key, Py_ssize_t key_cost, int depth) except -1 nogil
    cdef bint read_members(self, Py_ssize_t holder, int depth) except -1 nogil
    cdef bint joins_run(self, Py_ssize_t last, Py_ssize_t member) noexcept nogil
    cdef bint has_key(self, Py_ssize_t member, const char *key, Py_ssize_t size) noexcept


cdef enum:
    FEW_KEYS = 16  # an object at the top with no more than this is a record, not a collection

cdef Outline outline_of(str text)


cdef inline Py_ssize_t after_characters(
    const char *text, Py_ssize_t at, Py_ssize_t end, Py_ssize_t count
) noexcept:
    """Inside a string of compact JSON, where an escape is one character."""
    while count and at < end:
        at += 1 if text[at] != c"\\" else 6 if text[at + 1] == c"u" else 2
        while text[at] & 0xC0 == 0x80:
            at += 1
        count -= 1
    return at
