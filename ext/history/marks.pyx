# cython: boundscheck=True
"""Passes over message indexes, and over the marks that say what became of each message.

A mark of zero is undecided.
"""

from cpython.array cimport array
from libc.stdint cimport int64_t, uint8_t

from ctxsvc._core.indexes cimport last_below, value_at, within


def fill_blanks(bytearray marks not None, uint8_t mark):
    """A copy with `mark` in place of each zero."""
    cdef bytearray filled = marks.copy()
    mark_the_rest(filled, mark)
    return filled


cpdef mark_the_rest(bytearray marks, uint8_t mark):
    """Likewise, in place."""
    cdef uint8_t *at = marks
    cdef Py_ssize_t i
    for i in range(len(marks)):
        at[i] = at[i] if at[i] else mark


def runs(bytearray marks not None):
    """The start, the length and the mark of each run of equal marks."""
    cdef const uint8_t *at = marks
    cdef Py_ssize_t start = 0, end, size = len(marks)
    cdef list found = []
    for end in range(1, size + 1):
        if end == size or at[end] != at[start]:
            found.append((start, end - start, at[start]))
            start = end
    return found


def total(array values not None, indexes):
    """The sum of the values at those indexes."""
    cdef int64_t found = 0
    cdef Py_ssize_t index
    for index in indexes:
        found += value_at(values, index)
    return found


def picked(list values not None, list indexes not None):
    """The values at those indexes."""
    cdef Py_ssize_t index
    return [values[index] for index in indexes]


def last_before(array indexes not None, int64_t end):
    """Of ascending indexes, or -1."""
    return last_below(indexes, end)


def between(array indexes not None, int64_t start, int64_t end):
    """Of ascending indexes, those from `start` up to but not including `end`."""
    return within(indexes, start, end)
