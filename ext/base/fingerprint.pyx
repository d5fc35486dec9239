"""Fingerprints of JSON-like values, for caches that live no longer than the process.

Strings carry their own keyed hash, which Python computes once, so a value seen before costs a few
nanoseconds a string however long its text is.
"""

from cpython.array cimport array, clone
from cpython.dict cimport PyDict_Next
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.object cimport PyObject, PyObject_Hash
from cpython.unicode cimport PyUnicode_GET_LENGTH
from libc.math cimport isfinite
from libc.stdint cimport uint64_t

from ctxsvc._core.hashing cimport mix

from ctxsvc.errors import InvalidArgument


cdef enum:
    MOST_CONVERSIONS = 8

cdef array NO_PRINTS = array("Q")
cdef frozenset WALKED = frozenset([str, bytes, bool, int, float, dict, list, tuple, type(None)])


class Unreadable(ValueError):
    """Its arguments are the position of the value, and the error that it gave."""


class TooDeep(ValueError):
    """A value nests too deeply, or holds itself."""


cdef object converted(object value, object convert):
    """Some objects, such as mocks, only ever convert to more of their own kind."""
    for _ in range(MOST_CONVERSIONS):
        value = convert(value)
        if type(value) in WALKED:
            return value
    raise TooDeep()


cdef uint64_t walk(object value, uint64_t state, int depth, object convert) except? 0:
    cdef Py_ssize_t position = 0
    cdef PyObject *key
    cdef PyObject *item
    cdef double number
    cdef uint64_t whole
    cdef int overflow
    kind = type(value)
    if kind is str:
        # Strings of different widths can share their bytes and so their hash, but not their length.
        return mix(state + PyUnicode_GET_LENGTH(value), <uint64_t>PyObject_Hash(value))
    if value is None:
        return mix(state, 1)
    if kind is bytes:
        return mix(mix(state, 2), <uint64_t>PyObject_Hash(value))
    if kind is bool:
        return mix(state, 3 if value else 4)
    if kind is float:
        number = value
        return mix(mix(state, 5), (<uint64_t *>&number)[0])
    if kind is int:
        whole = PyLong_AsLongLongAndOverflow(value, &overflow)
        if overflow:
            return walk(hex(value), mix(state, 6), depth, convert)
        return mix(mix(state, 7), whole)
    if kind is not dict and kind is not list and kind is not tuple:
        return walk(converted(value, convert), state, depth, convert)
    if depth <= 0:
        raise TooDeep()
    if kind is dict:
        state = mix(state, 9)
        while PyDict_Next(value, &position, &key, &item):
            element = <object>item  # owned from here, since `convert` may change the dict
            state = walk(<object>key, state, depth - 1, convert)
            state = walk(element, state, depth - 1, convert)
    else:
        state = mix(state, 10)
        for element in value:
            state = walk(element, state, depth - 1, convert)
    return mix(state, 11)


def fingerprints(list values not None, uint64_t seed, int depth, convert):
    """The fingerprint of each value, and of the list up to and including it.

    `convert` turns an object of any other type into a value of a JSON type. A value that it refuses
    or that nests too deeply raises `Unreadable`.
    """
    cdef Py_ssize_t i = 0, size = len(values)
    cdef array each = clone(NO_PRINTS, size, True), prefixes = clone(NO_PRINTS, size, True)
    cdef uint64_t prefix = seed, own
    try:
        while i < min(len(values), size):
            own = walk(values[i], seed, depth, convert)
            prefix = mix(prefix, own)
            each.data.as_ulonglongs[i], prefixes.data.as_ulonglongs[i] = own, prefix
            i += 1
    except (TooDeep, InvalidArgument) as error:
        raise Unreadable(i, error) from None
    return each, prefixes


cpdef bint has_nonfinite(value, int depth=256) except -1:
    """Whether it holds a NaN or an infinity, within that many levels."""
    if isinstance(value, float):
        return not isfinite(value)
    if depth and isinstance(value, (dict, list, tuple)):
        for item in value.values() if isinstance(value, dict) else value:
            if type(item) is not str and has_nonfinite(item, depth - 1):
                return True
    return False


def is_plain(value):
    """Whether a value, known not to nest too deeply, holds JSON's own types and no others."""
    kind = type(value)
    if kind is dict:
        for key, item in (<dict>value).items():
            if type(key) is not str or type(item) is not str and not is_plain(item):
                return False
        return True
    if kind is list:
        for item in <list>value:
            if not is_plain(item):
                return False
        return True
    return value is None or kind is str or kind is int or kind is float or kind is bool
