cimport cython


@cython.final
@cython.no_gc
cdef class Texts:
    cdef list parts  # each a lead, a text, whether it is the speaker's own, and if it has escapes
    cdef Py_ssize_t output_size, most  # characters of tools' output, and the most to copy of that

    cdef int add(self, str lead, str text, bint is_own, bint has_escapes) except -1
    cdef str joined(self, is_own)
    cdef bint is_only(self, str text) except -1
    cdef bint is_abridged(self) noexcept
    cdef Texts unabridged(self)
