cimport cython
from cpython.array cimport array
from libc.stdint cimport int64_t, uint8_t

from ctxsvc._core.orders cimport Scored


@cython.final
cdef class Window:
    # Arrays are read without a buffer. One takes longer to get than a small window takes to fill,
    # and would stop their owner from growing them for as long as a traceback kept this alive.
    cdef tuple columns
    cdef const int64_t *costs
    cdef const int64_t *before
    cdef const int64_t *after
    cdef array distant_array
    cdef const int64_t *distant_needs
    cdef Py_ssize_t distant_count
    cdef bytearray given_marks
    cdef uint8_t *marks
    cdef int64_t *order
    cdef uint8_t *misfits  # during `fill_best`, so that a long chain is not walked for each member
    cdef Py_ssize_t size, count, capacity
    cdef const int64_t *partners  # during a fill that has them
    cdef const float *alone
    cdef uint8_t needed
    cdef readonly int64_t used

    cdef const int64_t *column(self, array values) except? NULL
    cdef const float *scores_of(self, array values) except? NULL
    cdef int locate(self, array partners=*) except -1
    cdef int64_t visit(self, int64_t item) except -1 nogil
    cdef int64_t visit_tied(self, int64_t item) except -1 nogil
    cdef int take(self, int64_t item, int64_t limit, uint8_t mark) except -1 nogil
    cdef void give_back(self, Py_ssize_t count, int64_t used) noexcept nogil
    cdef int take_pair(self, int64_t item, int64_t limit, uint8_t mark) except -1 nogil
    cdef int take_scored(self, int64_t item, int64_t limit, uint8_t mark) except -1 nogil
    cdef int take_best(
        self, const float *scores, Scored *bucket, int64_t limit, uint8_t mark, float floor
    ) except -1 nogil

    cpdef require(self, int64_t item, uint8_t mark)
    cpdef bint take_all(self, array items, int64_t limit, uint8_t mark) except -1
    cpdef take_each(self, array items, int64_t limit, uint8_t mark)
    cpdef list taken(self)
