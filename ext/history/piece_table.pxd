cimport cython
from cpython.array cimport array

from ctxsvc._core.keys cimport KeyTable


@cython.final
cdef class PieceTable:
    # By piece. The frame is piece 0, and those of each part follow in turn.
    cdef array tokens, part_of, name_ends, line_ends
    cdef array piece_names, lines  # hashes, which the two columns of ends divide
    # The names of the whole message, each once, with where it first stands in the text.
    cdef array names, name_starts, name_stops
    cdef readonly array part_starts  # one more than there are parts
    cdef bytearray is_in_part  # by name
    cdef Py_ssize_t count


@cython.final
cdef class ShownNames:
    cdef KeyTable table
