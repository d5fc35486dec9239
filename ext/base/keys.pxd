from libc.stdint cimport int32_t, int64_t, uint64_t


cdef class KeyTable:
    cdef char *text  # the keys, each followed by a space
    cdef int64_t *starts  # one more than there are keys
    cdef int32_t *slots  # open addressing; a key's number plus one
    cdef Py_ssize_t size, text_capacity, start_capacity, slot_count
    cdef uint64_t seed

    cdef int32_t *slot_of(self, const char *key, Py_ssize_t length) noexcept nogil
    cdef int32_t intern(self, const char *key, Py_ssize_t length) except -1 nogil
    cdef int32_t push(self, const char *key, Py_ssize_t length, int32_t *slot) except -1 nogil
    cdef int rehash(self, Py_ssize_t slot_count) except -1 nogil
