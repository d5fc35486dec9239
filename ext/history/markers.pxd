cpdef str marker(Py_ssize_t count, str unit, str handle)
cpdef bint continues_character(str text, Py_ssize_t at) except -1
cdef str cut_text(str text, Py_ssize_t size, str handle, Py_ssize_t hidden=*)
