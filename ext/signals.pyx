"""Rows of scores, one column for each item: marking by time or group, and adding them up."""

from libc.stdint cimport int32_t, int64_t

import numpy as np


def mark_within(const double[::1] times not None, list spans not None, float[::1] out not None):
    """Writes 1 where the time is in one of the [start, end) spans, and 0 elsewhere."""
    cdef double start, end
    cdef Py_ssize_t i
    if out.shape[0] != times.shape[0]:
        raise ValueError("out must have a place for each time")
    out[:] = 0
    for start, end in spans:
        with nogil:
            for i in range(times.shape[0]):
                out[i] = 1 if (times[i] >= start) & (times[i] < end) else out[i]


def mark_members(const int32_t[::1] groups not None, chosen not None, float[::1] out not None):
    """Writes 1 where the group is one of those chosen, and 0 elsewhere."""
    cdef int32_t group
    cdef Py_ssize_t i
    if out.shape[0] != groups.shape[0]:
        raise ValueError("out must have a place for each item")
    out[:] = 0
    for group in chosen:
        with nogil:
            for i in range(groups.shape[0]):
                out[i] = 1 if groups[i] == group else out[i]


def add_up(float[:, ::1] rows not None, list weights not None):
    """Scales each of the first rows by its weight, and writes their sum in the row after them."""
    cdef Py_ssize_t row, i, last = len(weights), size = rows.shape[1]
    cdef float weight
    if last >= rows.shape[0] or not size:
        raise ValueError("there must be a row for the sum, and a column")
    cdef float *total = &rows[last, 0]
    cdef float *values
    rows[last, :] = 0
    for row in range(last):
        weight, values = weights[row], &rows[row, 0]
        with nogil:
            for i in range(size):
                values[i] *= weight
                total[i] += values[i]


def pick(const float[:, ::1] rows not None, Py_ssize_t count, list items not None):
    """The items as an array, and a matrix with the first `count` scores of each."""
    cdef Py_ssize_t place, row, item
    if not 0 <= count <= rows.shape[0]:
        raise IndexError(count)
    indexes, values = np.empty(len(items), np.int64), np.empty((len(items), count), np.float32)
    cdef int64_t[::1] index_view = indexes
    cdef float[:, ::1] value_view = values
    for place in range(index_view.shape[0]):
        item = index_view[place] = items[place]
        if not 0 <= item < rows.shape[1]:
            raise IndexError(item)
        for row in range(count):
            value_view[place, row] = rows[row, item]
    return indexes, values
