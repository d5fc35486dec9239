# cython: boundscheck=True
"""Passes over message indexes, and over the marks that say what became of each message.

A mark of zero is undecided.
"""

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
    mark_the_rest(filled, mark)
    return filled


cpdef mark_the_rest(bytearray marks, uint8_t mark):
    """Likewise, in place."""
    cdef uint8_t *at = marks
    cdef Py_ssize_t i
    for i in range(len(marks)):
        at[i] = at[i] if at[i] else mark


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


def picked(list values not None, list indexes not None):
    """The values at those indexes."""
    cdef Py_ssize_t index
    return [values[index] for index in indexes]


cdef Py_ssize_t place_of(array indexes, int64_t index) except -1:
    """How many of the ascending indexes are below it."""
    cdef Py_ssize_t low = 0, high = len(indexes), middle
    if indexes.ob_descr.typecode != b"q":
        raise ValueError("indexes must be an array of type q")
    while low < high:
        middle = (low + high) // 2
        if indexes.data.as_longlongs[middle] < index:
            low = middle + 1
        else:
            high = middle
    return low


def last_before(array indexes not None, int64_t end):
    """Of ascending indexes, or -1."""
    cdef Py_ssize_t place = place_of(indexes, end)
    return indexes.data.as_longlongs[place - 1] if place else -1


def between(array indexes not None, int64_t start, int64_t end):
    """Of ascending indexes, those from `start` up to but not including `end`."""
    return indexes[place_of(indexes, start) : place_of(indexes, end)]
