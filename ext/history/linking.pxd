cimport cython

from ctxsvc._core.conversation cimport Columns
from ctxsvc._core.pairing cimport Pairing


cdef struct Behind:
    Py_ssize_t previous  # the last message that is present
    Py_ssize_t spoken  # and the last that is no system message
    Py_ssize_t user_turn
    Py_ssize_t reasoning
    Py_ssize_t open_from  # the first results since the last closing reply, if they need one
    bint leading  # only system messages and results of the provider's calls came before


@cython.final
cdef class Carry:
    cdef Py_ssize_t start
    cdef Behind behind


cdef Carry link(Columns columns, Carry carry, rules, Pairing pairing, set left_out)
