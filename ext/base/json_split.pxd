cdef Py_ssize_t count_marks(const char *at, const char *end, bint with_commas) noexcept nogil
