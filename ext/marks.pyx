# cython: boundscheck=True
"""Passes over the marks that say what became of each message, where a zero is undecided."""

from cpython.array cimport array, clone, resize
from libc.stdint cimport int64_t, uint8_t

cdef array NO_INDEXES = array("q")


def runs(const uint8_t[::1] marks not None):
    """The marks as (start, length, mark) for each run of equal ones."""
    cdef Py_ssize_t start = 0, i
    found = []
    for i in range(1, marks.shape[0] + 1):
        if i == marks.shape[0] or marks[i] != marks[start]:
            found.append((start, i - start, marks[start]))
            start = i
    return found


def fill_blanks(bytearray marks not None, uint8_t mark):
    """A copy with `mark` in place of each zero."""
    cdef bytearray filled = marks.copy()
    cdef uint8_t *at = filled
    cdef Py_ssize_t i
    for i in range(len(filled)):
        at[i] = at[i] if at[i] else mark
    return filled


def unmarked(list indexes not None, bytearray marks not None):
    """Those of the indexes that have no mark, as an array."""
    cdef array found = clone(NO_INDEXES, len(indexes), False)
    cdef Py_ssize_t index, count = 0
    for place in range(len(indexes)):
        index = indexes[place]
        found.data.as_longlongs[count] = index
        count += marks[index] == 0
    resize(found, count)
    return found


def lifted(list indexes not None, bytearray marks not None):
    """The mark of each of the indexes, which is wiped."""
    cdef dict found = {}
    cdef Py_ssize_t at
    for index in indexes:
        at = index
        found[index], marks[at] = marks[at], 0
    return found


def total(const int64_t[::1] values not None, indexes):
    """The sum of the values at those indexes."""
    cdef int64_t found = 0
    cdef Py_ssize_t index
    for index in indexes:
        found += values[index]
    return found
