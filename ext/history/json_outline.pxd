cimport cython


cdef struct Value:
    Py_ssize_t key, start, end  # offsets in the compact text. With no key, `key` is `start`.
    Py_ssize_t key_cost  # its characters and its punctuation
    Py_ssize_t previous, next  # among its holder's members. The first follows the holder itself.
    Py_ssize_t members, last_member
    Py_ssize_t room  # that the latest pruning gave it


@cython.final
cdef class Outline:
    cdef char *text
    cdef Value *values
    cdef Py_ssize_t size, count, capacity
    cdef const char *at  # while reading
    cdef bint is_normal

    cdef bint read(self, const char *source, Py_ssize_t size) except -1
    cdef char peek(self) noexcept
    cdef bint take(self, char expected) noexcept
    cdef void copy_until(self, const char *end) noexcept
    cdef Py_ssize_t read_string(self) noexcept
    cdef bint read_value(self, Py_ssize_t key, Py_ssize_t key_cost, int depth) except -1
    cdef bint read_members(self, Py_ssize_t holder, int depth) except -1
    cdef bint may_repeat(self, Py_ssize_t holder, Py_ssize_t key) noexcept
    cdef bint has_key(self, Py_ssize_t member, const char *key, Py_ssize_t size) noexcept


cdef Outline outline_as_written(str text)
cdef Outline outline_of_value(value)
