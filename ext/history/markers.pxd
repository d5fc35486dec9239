cpdef str marker(Py_ssize_t count, str unit, str handle)
cdef str cut_text(str text, Py_ssize_t size, str handle)
