# cython: boundscheck=True
"""What is known of a message's pieces: their costs, and the names and lines that they hold."""

cimport cython
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport free

from ctxsvc._core.buffers cimport reserve
from ctxsvc._core.hash_numbers cimport HashNumbers, number_of, numbered
from ctxsvc._core.names cimport MOST_NAMES, Found, Name, add_hash, scan_lines


@cython.final
@cython.no_gc
cdef class Holders:
    """Which piece last held each name, while a table is made."""

    def __dealloc__(self):
        free(self.last.values)


@cython.final
@cython.no_gc
cdef class PieceTable:
    """Each of the `parts` is the texts of its pieces, and the tokens of the whole part.

    A piece's cost is its share of those by an estimate, which spares counting the text again.
    """

    def __cinit__(self, str text not None, int64_t frame_tokens, list parts not None):
        cdef Holders holders = Holders.__new__(Holders)
        cdef Py_ssize_t capacity = 0, count = 1, part, row
        cdef list starts = [1]
        for texts, _ in parts:
            count += len(texts)
            starts.append(count)
        self.part_starts = tuple(starts)
        reserve(<void **>&self.pieces, &capacity, count, sizeof(Piece))
        self.note_names(text, holders)
        if not parts:
            scan_lines(text, &self.lines)
        self.pieces[0], self.count = Piece(frame_tokens, -1, 0, 0, 0, self.lines.count), 1
        for part in range(len(parts)):
            texts, tokens = parts[part]
            self.add_part(texts, tokens, part, holders)
        self.is_in_part = bytearray(self.name_count)
        for row in range(self.name_count):
            self.is_in_part[row] = holders.last.values[row] > 0

    def __dealloc__(self):
        free(self.pieces)
        free(self.names)
        free(self.piece_names.values)
        free(self.lines.values)

    cdef int note_names(self, str text, Holders holders) except -1:
        cdef Found found = Found.__new__(Found)
        cdef Py_ssize_t row, capacity = 0
        found.scan(text)
        holders.found, holders.numbers = found, HashNumbers.__new__(HashNumbers, found.count // 2)
        for row in range(found.count):
            if numbered(holders.numbers, found.names[row].hash) == self.name_count:
                found.names[self.name_count] = found.names[row]
                self.name_count += 1
                add_hash(&holders.last, 0)
        reserve(<void **>&self.names, &capacity, self.name_count, sizeof(Name))
        for row in range(self.name_count):
            self.names[row] = found.names[row]
        return 0

    cdef int add_part(self, texts, int64_t tokens, Py_ssize_t part, Holders holders) except -1:
        cdef Found found = holders.found
        cdef Py_ssize_t first = self.count, stop = self.part_starts[part + 1], row, number, at
        cdef Piece *piece
        cdef int64_t total = 0
        cdef uint64_t hash
        for at in range(first, stop):
            text, piece = texts[at - first], &self.pieces[at]
            piece.part, piece.names_start = part, self.piece_names.count
            piece.lines_start = self.lines.count
            found.scan(text)
            if at % 256 == 0:
                with nogil:  # so that a huge text does not hold up other threads
                    pass
            for row in range(found.count):
                hash = found.names[row].hash
                if holders.numbers.size >= MOST_NAMES and number_of(holders.numbers, hash) < 0:
                    continue
                number = numbered(holders.numbers, hash)
                if number == holders.last.count:
                    add_hash(&holders.last, 0)
                if holders.last.values[number] != <uint64_t>at:
                    holders.last.values[number] = at
                    add_hash(&self.piece_names, hash)
            piece.tokens = scan_lines(text, &self.lines)
            piece.names_end, piece.lines_end = self.piece_names.count, self.lines.count
            total += piece.tokens
        for at in range(first, stop):
            self.pieces[at].tokens = 1 + tokens * self.pieces[at].tokens // total
        self.count = stop
        return 0

    def __len__(self):
        return self.count

    @property
    def frame_tokens(self):
        return self.pieces[0].tokens

    @property
    def nbytes(self):
        hashes = self.piece_names.capacity + self.lines.capacity
        return 400 + sizeof(Piece) * self.count + 8 * hashes + 17 * self.name_count

    def tokens_without(self, Py_ssize_t part, stays not None):
        """Of the pieces of that part which do not stay."""
        cdef Py_ssize_t first = self.part_starts[part], piece
        cdef bytes flags = bytes(stays)
        cdef int64_t gone = 0
        for piece in range(first, self.part_starts[part + 1]):
            gone += 0 if flags[piece - first] else self.pieces[piece].tokens
        return gone


@cython.final
cdef class ShownNames:
    """The names that a request holds."""

    def __cinit__(self):
        self.table = HashNumbers(1024)

    def add(self, PieceTable message not None, bytes kept=None):
        """Those of its frame and of the pieces that are `kept`, or else of all of it."""
        cdef Py_ssize_t row, piece
        for row in range(message.name_count):
            if kept is None or not message.is_in_part[row]:
                numbered(self.table, message.names[row].hash)
        for piece in range(1, min(len(kept), message.count) if kept is not None else 0):
            if not kept[piece]:
                continue
            for row in range(message.pieces[piece].names_start, message.pieces[piece].names_end):
                numbered(self.table, message.piece_names.values[row])

    def add_text(self, str text not None):
        cdef Found found = Found()
        cdef Py_ssize_t row
        found.scan(text)
        for row in range(found.count):
            numbered(self.table, found.names[row].hash)
