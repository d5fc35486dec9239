cpdef str readable(str text)
cdef bint has_escapes_to_undo(str text) except -1
