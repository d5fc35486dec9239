"""Makes one text of slices that are decoded as they are needed."""

from cpython.unicode cimport PyUnicode_CopyCharacters, PyUnicode_New

cdef extern from "Python.h":
    Py_UCS4 PyUnicode_MAX_CHAR_VALUE(object text)


def concatenated(decode, list slices not None):
    """Each is decoded twice, so that nothing but one slice is held beside the result.

    Python's own decoder begins at one byte a character, and copies all that it has at a wider one.
    """
    cdef Py_ssize_t size = 0, at = 0
    cdef Py_UCS4 widest = 0
    cdef str part
    if len(slices) == 1:
        return decode(slices[0])
    for each in slices:
        part = decode(each)
        size, widest = size + len(part), max(widest, PyUnicode_MAX_CHAR_VALUE(part))
    cdef str whole = PyUnicode_New(size, widest)
    for each in slices:
        part = decode(each)
        at += PyUnicode_CopyCharacters(whole, at, part, 0, len(part))
    if at != size:
        raise ValueError("a slice changed")
    return whole
