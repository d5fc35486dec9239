# Checked use of arrays of type q, and searches in those that hold ascending indexes.

from cpython.array cimport array, clone, resize
from cpython.object cimport Py_SIZE
from libc.stdint cimport int64_t
from libc.string cimport memcpy


cdef extern from "Python.h":
    void Py_SET_SIZE(void *sized, Py_ssize_t size)

cdef extern from *:
    ctypedef struct Storage "arrayobject":  # the fields that cpython.array leaves out
        Py_ssize_t allocated
        int ob_exports


cdef inline const int64_t *values_of(array column) except? NULL:
    if column is None or column.ob_descr.typecode != b"q":
        raise ValueError("a column must be an array of type q")
    return <const int64_t *>column.data.as_voidptr


cdef inline int64_t value_at(array column, Py_ssize_t place) except? -1:
    cdef const int64_t *values = values_of(column)
    if not 0 <= place < Py_SIZE(column):
        raise IndexError("the column has no such place")
    return values[place]


cdef inline Py_ssize_t count_below(array ascending, int64_t bound) except -1:
    cdef const int64_t *values = values_of(ascending)
    cdef Py_ssize_t low = 0, high = Py_SIZE(ascending), middle
    while low < high:
        middle = (low + high) // 2
        if values[middle] < bound:
            low = middle + 1
        else:
            high = middle
    return low


cdef inline int64_t last_below(array ascending, int64_t bound) except? -2:
    """Or -1."""
    cdef Py_ssize_t count = count_below(ascending, bound)
    return value_at(ascending, count - 1) if count else -1


cdef inline int64_t first_from(array ascending, int64_t bound) except? -2:
    """The first that is not below the bound, or -1."""
    cdef Py_ssize_t place = count_below(ascending, bound)
    return value_at(ascending, place) if place < Py_SIZE(ascending) else -1


cdef inline array within(array ascending, int64_t start, int64_t end):
    cdef Py_ssize_t first = count_below(ascending, start)
    cdef Py_ssize_t count = max(0, count_below(ascending, end) - first)
    cdef array found = clone(ascending, count, False)
    if count:
        memcpy(found.data.as_voidptr, values_of(ascending) + first, count * sizeof(int64_t))
    return found


cdef inline int64_t last_of(array column) except? -2:
    """Or -1."""
    return value_at(column, Py_SIZE(column) - 1) if Py_SIZE(column) else -1


cdef inline int push(array column, int64_t value) except -1:
    """As `append`, which takes fifty times as long."""
    cdef Py_ssize_t size = Py_SIZE(column)
    values_of(column)
    if size >= (<Storage *><void *>column).allocated:
        if (<Storage *><void *>column).ob_exports:
            raise BufferError("a column cannot grow while there is a view of it")
        resize(column, size + size // 8 + 24)
    column.data.as_longlongs[size] = value
    Py_SET_SIZE(<void *>column, size + 1)
    return 0


cdef inline void shorten(array column, Py_ssize_t size) noexcept:
    if 0 <= size < Py_SIZE(column):
        Py_SET_SIZE(<void *>column, size)
