# cython: boundscheck=True
"""What is known of a message's pieces: their costs, and the names and lines that they hold."""

cimport cython
from cpython.array cimport array
from libc.stdint cimport int64_t

from ctxsvc._core.indexes cimport push, value_at
from ctxsvc._core.keys cimport KeyTable
from ctxsvc._core.names cimport MOST_NAMES, Found, number_of, numbered, scan_lines


@cython.final
cdef class PieceTable:
    """Each of the `parts` is the texts of its pieces, and the tokens of the whole part.

    A piece's cost is its share of those by an estimate, which spares counting the text again.
    """

    def __cinit__(self, str text not None, int64_t frame_tokens, list parts not None):
        cdef Found found = Found()
        cdef KeyTable numbers = KeyTable()
        cdef array last_holder = array("q"), weights
        cdef Py_ssize_t row, number, part, piece
        cdef int64_t total
        self.names, self.name_starts, self.name_stops = array("q"), array("q"), array("q")
        found.scan(text)
        for row in range(found.count):
            if numbered(numbers, found.names[row].hash) == len(self.names):
                push(self.names, <int64_t>found.names[row].hash)
                push(self.name_starts, found.names[row].start)
                push(self.name_stops, found.names[row].end)
                push(last_holder, 0)

        self.tokens, self.part_of = array("q", [frame_tokens]), array("q", [-1])
        self.piece_names, self.lines, self.part_starts = array("q"), array("q"), array("q", [1])
        if not parts:
            scan_lines(text, self.lines)
        self.name_ends, self.line_ends = array("q", [0]), array("q", [len(self.lines)])
        for part in range(len(parts)):
            texts, tokens = parts[part]
            weights, total = array("q"), 0
            for each in texts:
                piece = len(self.part_of)
                push(self.part_of, part)
                found.scan(each)
                if piece % 256 == 0:
                    with nogil:  # so that a huge text does not hold up other threads
                        pass
                for row in range(found.count):
                    if numbers.size >= MOST_NAMES and number_of(numbers, found.names[row].hash) < 0:
                        continue
                    number = numbered(numbers, found.names[row].hash)
                    if number == len(last_holder):
                        push(last_holder, 0)
                    if last_holder.data.as_longlongs[number] != piece:
                        last_holder.data.as_longlongs[number] = piece
                        push(self.piece_names, <int64_t>found.names[row].hash)
                push(weights, scan_lines(each, self.lines))
                total += value_at(weights, len(weights) - 1)
                push(self.name_ends, len(self.piece_names))
                push(self.line_ends, len(self.lines))
            for row in range(len(weights)):
                push(self.tokens, 1 + <int64_t>tokens * value_at(weights, row) // total)
            push(self.part_starts, len(self.tokens))
        self.count = len(self.tokens)
        self.is_in_part = bytearray(len(self.names))
        for row in range(len(self.names)):
            self.is_in_part[row] = value_at(last_holder, row) > 0

    def __len__(self):
        return self.count

    @property
    def frame_tokens(self):
        return value_at(self.tokens, 0)

    @property
    def nbytes(self):
        hashes = len(self.piece_names) + len(self.lines)
        return 1500 + 40 * self.count + 10 * hashes + 30 * len(self.names)

    def tokens_without(self, Py_ssize_t part, const unsigned char[::1] stays not None):
        """Of the pieces of that part which do not stay."""
        cdef Py_ssize_t first = value_at(self.part_starts, part), piece
        cdef int64_t gone = 0
        for piece in range(stays.shape[0]):
            gone += 0 if stays[piece] else value_at(self.tokens, first + piece)
        return gone


@cython.final
cdef class ShownNames:
    """The names that a request holds."""

    def __cinit__(self):
        self.table = KeyTable()

    def add(self, PieceTable message not None, bytes kept=None):
        """Those of its frame and of the pieces that are `kept`, or else of all of it."""
        cdef Py_ssize_t row, piece
        for row in range(len(message.names)):
            if kept is None or not message.is_in_part[row]:
                numbered(self.table, value_at(message.names, row))
        for piece in range(1, len(kept) if kept is not None else 0):
            if kept[piece]:
                for row in range(
                    value_at(message.name_ends, piece - 1), value_at(message.name_ends, piece)
                ):
                    numbered(self.table, value_at(message.piece_names, row))

    def add_text(self, str text not None):
        cdef Found found = Found()
        cdef Py_ssize_t row
        found.scan(text)
        for row in range(found.count):
            numbered(self.table, found.names[row].hash)
