from libc.stdlib cimport realloc


cdef inline int reserve(
    void **data, Py_ssize_t *capacity, Py_ssize_t needed, size_t item_size
) except -1 nogil:
    """Grows a malloc'd array by half at a time, so that appending costs constant time."""
    cdef void *grown
    if needed <= capacity[0]:
        return 0
    needed = max(needed, capacity[0] + capacity[0] // 2)
    grown = realloc(data[0], needed * item_size)
    if grown == NULL:
        with gil:
            raise MemoryError()
    data[0] = grown
    capacity[0] = needed
    return 0
