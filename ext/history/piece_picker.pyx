# cython: boundscheck=True
"""Takes a message at the cost of its frame, and then pieces of it."""

cimport cython
from libc.stdint cimport int64_t
from libc.stdlib cimport free, malloc

from ctxsvc._core.indexes cimport value_at
from ctxsvc._core.orders cimport Scored, sort_best_first
from ctxsvc._core.piece_scores cimport PieceScores
from ctxsvc._core.piece_table cimport PieceTable
from ctxsvc._core.window cimport Window

from ctxsvc.history.decisions import Mark

cdef enum:
    MARKER_TOKENS = 18
    SMALLEST_PIECE = 24  # tokens of room below which the search for one that fits ends

cdef int RELEVANT = Mark.RELEVANT


@cython.final
cdef class PiecePicker:
    """A limit is on `used`. `kept` says, by message, which of its pieces have been taken."""

    cdef Window window
    cdef dict tables
    cdef readonly dict kept
    cdef public int64_t in_pieces  # tokens

    def __cinit__(self, Window window not None, dict tables not None):
        self.window, self.tables, self.kept = window, tables, {}

    @property
    def used(self):
        return self.window.used + self.in_pieces

    cpdef bint take_frame(self, Py_ssize_t index, int64_t limit, int mark) except -1:
        self.window.locate()
        return self.window.take(index, limit - self.in_pieces, mark)

    cpdef bytearray pieces_of(self, Py_ssize_t index):
        if index not in self.kept:
            self.kept[index] = bytearray((<PieceTable?>self.tables[index]).count)
        return self.kept[index]

    cpdef bint take_piece(self, Py_ssize_t index, Py_ssize_t piece, int64_t limit) except -1:
        cdef PieceTable table = self.tables[index]
        cdef bytearray kept = self.kept.get(index)
        if not 0 < piece < table.count:
            raise IndexError("there is no such piece")
        cdef Py_ssize_t part = table.pieces[piece].part, near
        if kept is not None and kept[piece]:
            return True
        # It splits a gap in two, narrows one, or closes one.
        cdef int64_t tokens = table.pieces[piece].tokens - MARKER_TOKENS
        for near in range(piece - 1, min(piece + 2, table.count), 2):
            if table.pieces[near].part == part and (kept is None or not kept[near]):
                tokens += MARKER_TOKENS
        if self.window.used + self.in_pieces + tokens > limit:
            return False
        if not self.take_frame(index, limit - tokens, RELEVANT):
            return False
        self.pieces_of(index)[piece] = 1
        self.in_pieces += tokens
        return True

    def take_best(self, PieceScores scores not None, int64_t limit, among, frames):
        """Pieces of the messages that it is `among`, and the frames of those in `frames`."""
        cdef Py_ssize_t total = len(scores.pieces), count = 0, place, row, index, piece
        cdef Scored *order = <Scored *>malloc((total + 1) * sizeof(Scored))
        if order == NULL:
            raise MemoryError()
        try:
            for row in range(total):
                index, piece = value_at(scores.messages, row), value_at(scores.pieces, row)
                if index in (among if piece else frames):
                    # Of equals, the earlier piece comes first.
                    order[count] = Scored(scores.scores.data.as_floats[row], -row)
                    count += 1
            sort_best_first(order, count)
            for place in range(count):
                if limit - self.window.used - self.in_pieces < SMALLEST_PIECE:
                    return
                row = -order[place].index
                index, piece = value_at(scores.messages, row), value_at(scores.pieces, row)
                if piece:
                    self.take_piece(index, piece, limit)
                elif not self.window.given_marks[index]:
                    self.take_frame(index, limit, RELEVANT)
        finally:
            free(order)
