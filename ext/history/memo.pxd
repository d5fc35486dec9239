cimport cython


@cython.final
cdef class Memo:
    cdef dict values
    cdef readonly Py_ssize_t nbytes

    cpdef get(self, key)
    cpdef put(self, key, value, Py_ssize_t rests_on, Py_ssize_t nbytes=*, Py_ssize_t key_bytes=*)
    cdef bint rests_beyond(self, Py_ssize_t start) except -1
    cdef int forget_from(self, Py_ssize_t start) except -1
    cdef forget(self, key)
