# cython: boundscheck=True
"""How likely the agent is to need each piece of an old message.

A piece's score is the product of three things: how much its names are used, how recent it is, and
how little of it a later message repeats.
"""

cimport cython
from cpython.array cimport array, clone
from libc.math cimport sqrt
from libc.stdint cimport uint64_t

from ctxsvc._core.indexes cimport push, value_at
from ctxsvc._core.hash_numbers cimport HashNumbers, number_of, numbered
from ctxsvc._core.messages cimport entry_at
from ctxsvc._core.name_weights cimport NameWeights
from ctxsvc._core.piece_table cimport PieceTable

from ctxsvc._core.messages import Role
from ctxsvc._core.names import smoothed

cdef enum:
    MOST_LINES = 131072  # of one message, that count as repeating earlier ones

cdef double NEIGHBOURS = 0.5  # how much of a piece's use the next one gets
cdef double HALVING_AGE = 10  # messages after which a piece is worth half
cdef double REPEAT_DISCOUNT = 0.9
cdef double OWN_WEIGHT = 0.3  # the agent could write its own words again, but not what it was told
cdef double PIECE_TOKENS = 100
cdef object MODEL = Role.MODEL
cdef array NO_SCORES = array("f"), NO_INDEXES = array("q")


@cython.final
cdef class PieceScores:
    """`tables` are by message, ascending."""

    def __cinit__(
        self,
        dict tables not None,
        list entries not None,
        Py_ssize_t end,
        NameWeights names not None,
    ):
        cdef PieceTable table
        cdef Py_ssize_t index, piece, row, first
        cdef array groups = clone(NO_INDEXES, 0, False)
        cdef double size, worth
        self.messages, self.pieces, self.starts = array("q"), array("q"), {}
        for index, table in tables.items():
            self.starts[index] = first = len(self.pieces)
            for piece in range(table.count):
                push(self.messages, index)
                push(self.pieces, piece)
                push(groups, first + 1 + table.pieces[piece].part)
        self.scores = smoothed(use_of(tables, names, len(groups)), groups, NEIGHBOURS)
        cdef float *scores = self.scores.data.as_floats
        cdef HashNumbers later_lines = HashNumbers(4 * len(groups))
        for index, table in reversed(tables.items()):
            first = self.starts[index]
            worth = 1 / (1 + (end - index) / HALVING_AGE)
            worth *= OWN_WEIGHT if entry_at(entries, index).role is MODEL else 1
            for piece in range(table.count):
                row, size = first + piece, max(1, table.pieces[piece].tokens / PIECE_TOKENS)
                scores[row] = worth * (1 + scores[row] / size)
                scores[row] *= 1 - REPEAT_DISCOUNT * share_repeated(table, piece, later_lines)
            for row in range(min(table.lines.count, MOST_LINES)):
                numbered(later_lines, table.lines.values[row])

    def reaching(self, Py_ssize_t index, Py_ssize_t first, Py_ssize_t end, double bar):
        """For each of those pieces of a message, whether it scores as much as the bar."""
        cdef const float *scores = self.scores.data.as_floats
        cdef Py_ssize_t start = self.starts[index], piece
        if not 0 <= first <= end <= len(self.scores) - start:
            raise IndexError("there are no such pieces")
        cdef bytearray reached = bytearray(end - first)
        for piece in range(first, end):
            reached[piece - first] = 1 if scores[start + piece] >= bar else 0
        return reached


cdef double share_repeated(PieceTable table, Py_ssize_t piece, HashNumbers later) except -1:
    cdef Py_ssize_t first = table.pieces[piece].lines_start, end = table.pieces[piece].lines_end
    cdef Py_ssize_t row, known = 0
    for row in range(first, end):
        known += number_of(later, table.lines.values[row]) >= 0
    return <double>known / (end - first) if known else 0


cdef array use_of(dict tables, NameWeights names, Py_ssize_t count):
    """How much each piece's names are used. A name's worth is shared by the pieces that hold it."""
    cdef array rows = array("q"), numbers = array("q")
    cdef array holders = clone(NO_INDEXES, names.count, True), use = clone(NO_SCORES, count, True)
    cdef PieceTable table
    cdef Py_ssize_t first = 0, piece, place, number
    for table in tables.values():
        for place in range(table.name_count):
            if not table.is_in_part[place]:
                note_use(names, table.names[place].hash, first, rows, numbers)
        for piece in range(1, table.count):
            for place in range(table.pieces[piece].names_start, table.pieces[piece].names_end):
                note_use(names, table.piece_names.values[place], first + piece, rows, numbers)
        first += table.count
    for place in range(len(numbers)):
        holders.data.as_longlongs[value_at(numbers, place)] += 1
    for place in range(len(numbers)):
        number = value_at(numbers, place)
        use.data.as_floats[value_at(rows, place)] += sqrt(
            names.weights[number].used / value_at(holders, number)
        )
    return use


cdef inline int note_use(
    NameWeights names, uint64_t hash, Py_ssize_t row, array rows, array numbers
) except -1:
    cdef Py_ssize_t number = number_of(names.numbers, hash)
    if number >= 0 and names.weights[number].used > 0:
        push(rows, row)
        push(numbers, number)
    return 0
