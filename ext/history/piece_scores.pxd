cimport cython
from cpython.array cimport array


@cython.final
cdef class PieceScores:
    cdef array scores  # of type f, for the pieces of each message in turn
    cdef array messages, pieces  # what each score is of
    cdef dict starts  # by message
