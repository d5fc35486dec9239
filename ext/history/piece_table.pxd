cimport cython
from libc.stdint cimport int32_t, int64_t

from ctxsvc._core.hash_numbers cimport HashNumbers
from ctxsvc._core.names cimport Found, Hashes, Name


cdef struct Piece:
    int64_t tokens
    int32_t part  # or -1 for the frame
    int32_t names_start, names_end, lines_start, lines_end  # among the table's hashes


@cython.final
@cython.no_gc
cdef class Holders:
    cdef HashNumbers numbers
    cdef Found found
    cdef Hashes last  # by name, the last piece that holds it


@cython.final
@cython.no_gc
cdef class PieceTable:
    cdef Piece *pieces  # the frame, and then those of each part in turn
    cdef Py_ssize_t count
    cdef Hashes piece_names, lines
    # The names of the whole message, each once, with where it first stands in the text.
    cdef Name *names
    cdef bytearray is_in_part  # by name
    cdef Py_ssize_t name_count
    cdef readonly tuple part_starts  # one more than there are parts

    cdef int note_names(self, str text, Holders holders) except -1
    cdef int add_part(self, texts, int64_t tokens, Py_ssize_t part, Holders holders) except -1


@cython.final
cdef class ShownNames:
    cdef HashNumbers table
