"""Replaces lines that the model has been shown already with a pointer to them.

A pointer stands between the first and the last line of what repeats, and says how many lie between.
It is written only if every earlier place that fits that description has the same lines.
"""

cimport cython
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memchr, memcmp, memcpy

from ctxsvc._core.buffers cimport reserve
from ctxsvc._core.hashing cimport mix
from ctxsvc._core.lines cimport Line, Lines

cdef enum:
    FEWEST_LINES = 6
    FEWEST_BYTES = 160  # between the two ends, or the pointer would cost as much
    SHORTEST_ANCHOR = 8  # bytes, after the indentation
    MOST_PLACES = 48  # a line that has been shown more often is no landmark
    MOST_RETREATS = 4
    END = -1  # the size of what stands between texts, and for a marker


cdef struct Shown:
    const char *text  # without its number
    int32_t size
    int32_t earlier  # the place of the same line before this one, or 0
    uint32_t hash  # 0 for a line that is too short to be found by
    int32_t source


cdef uint32_t hash_of(const char *text, Py_ssize_t size) noexcept:
    cdef Py_ssize_t at = 0
    cdef uint64_t state = size, word
    while at < size and <unsigned char>text[at] <= 32:
        at += 1
    if size - at < SHORTEST_ANCHOR:
        return 0
    while at + 8 < size:
        memcpy(&word, text + at, 8)
        state, at = mix(state, word), at + 8
    memcpy(&word, text + size - 8, 8)
    return <uint32_t>(mix(state, word) >> 8) | 0x80000000U


cdef bint has_marker(Line *line) noexcept:
    cdef const char *at = line.start
    cdef const char *end = at + line.size
    while True:
        at = <const char *>memchr(at, b"[", end - at)
        if at == NULL or end - at < 4:
            return False
        if memcmp(at, b"[\xe2\x80\xa6", 4) == 0:
            return True
        at += 1


cdef inline bint says(Shown *shown, Line *line) noexcept:
    cdef Py_ssize_t size = line.size - line.prefix
    return shown.size == size and memcmp(shown.text, line.start + line.prefix, size) == 0


cdef inline bint follows(Line *line, Line *before) noexcept:
    """Whether its number, if it has one, can be told from that of the line before."""
    if before.number < 0:
        return line.number < 0
    return line.number == before.number + 1 and line.separator == before.separator


@cython.final
cdef class Visible:
    """The lines that a request shows, in order."""

    cdef Shown *shown
    cdef Py_ssize_t count, capacity, indexed, text_bytes
    cdef int32_t *newest  # by hash, the last place of each line
    cdef size_t mask
    cdef list texts, sources

    def __cinit__(self):
        self.texts, self.sources = [], []
        self.grow()
        self.append(Shown(NULL, END, 0, 0, 0))

    def __dealloc__(self):
        free(self.shown)
        free(self.newest)

    @property
    def nbytes(self):
        tables = self.capacity * sizeof(Shown) + 4 * (self.mask + 1)
        return tables + self.text_bytes + 160 * len(self.texts)

    cdef int32_t *slot(self, uint32_t hash) noexcept:
        cdef size_t place = hash & self.mask
        while self.newest[place] and self.shown[self.newest[place]].hash != hash:
            place = (place + 1) & self.mask
        return &self.newest[place]

    cdef int grow(self) except -1:
        cdef size_t size = 4 * (self.mask + 1) if self.mask else 256
        cdef int32_t *grown = <int32_t *>calloc(size, sizeof(int32_t))
        cdef Py_ssize_t place
        if grown == NULL:
            raise MemoryError()
        free(self.newest)
        self.newest, self.mask = grown, size - 1
        for place in range(self.count):
            if self.shown[place].hash:
                self.slot(self.shown[place].hash)[0] = place
        return 0

    cdef int append(self, Shown line) except -1:
        cdef int32_t *slot
        reserve(<void **>&self.shown, &self.capacity, self.count + 1, sizeof(Shown))
        if line.hash:
            if 2 * <size_t>self.indexed > self.mask:
                self.grow()
            slot = self.slot(line.hash)
            self.indexed += slot[0] == 0
            line.earlier, slot[0] = slot[0], self.count
        self.shown[self.count] = line
        self.count += 1
        return 0

    def add(self, Lines read not None, str source not None):
        """`source` is what a pointer calls it."""
        cdef Line *line
        cdef Py_ssize_t row, size
        cdef const char *said
        if read.count < FEWEST_LINES:
            return
        self.texts.append(read.data)
        self.sources.append(source.encode(errors="replace"))
        self.text_bytes += len(read.data)
        for row in range(read.count):
            line = &read.lines[row]
            said, size = line.start + line.prefix, line.size - line.prefix
            if has_marker(line):
                self.append(Shown(NULL, END, 0, 0, 0))
            else:
                self.append(Shown(said, size, 0, hash_of(said, size), len(self.texts) - 1))
        self.append(Shown(NULL, END, 0, 0, 0))

    cdef Py_ssize_t repeat_at(self, Line *lines, Py_ssize_t count, Py_ssize_t *source) noexcept:
        """How many of the lines, from the first, a pointer can stand for."""
        cdef uint32_t hash = hash_of(lines.start + lines.prefix, lines.size - lines.prefix)
        cdef int32_t[MOST_PLACES] places
        cdef Py_ssize_t[MOST_PLACES] lengths
        cdef Py_ssize_t found = 0, best = 0, length, each, last
        cdef int32_t place = self.slot(hash)[0] if hash else 0
        cdef bint is_in_doubt
        while place:
            if found == MOST_PLACES:
                return 0
            length = 0
            while length < count and says(&self.shown[place + length], &lines[length]):
                if length and not follows(&lines[length], &lines[length - 1]):
                    break
                length += 1
            if length > best:
                best, source[0] = length, self.shown[place].source
            places[found], lengths[found] = place, length
            place, found = self.shown[place].earlier, found + 1
        for length in range(best, max(FEWEST_LINES, best - MOST_RETREATS) - 1, -1):
            is_in_doubt = False
            for each in range(found):
                last = places[each] + length - 1
                if lengths[each] < length and last < self.count:
                    is_in_doubt |= says(&self.shown[last], &lines[length - 1])
            if not is_in_doubt:
                return length
        # Passing over them all keeps the cost linear.
        return -best

    def with_pointers(self, Lines read not None):
        cdef Line *lines = read.lines
        cdef list parts = []
        cdef const char *copied_to = read.data
        cdef const char *end = copied_to + len(read.data)
        cdef Py_ssize_t row = 0, length, source = 0
        while row + FEWEST_LINES <= read.count:
            length = self.repeat_at(&lines[row], read.count - row, &source)
            if length > 0 and lines[row + length - 1].start - lines[row + 1].start >= FEWEST_BYTES:
                parts.append(copied_to[: lines[row + 1].start - copied_to])
                parts.append(POINTER % (length - 2, self.sources[source]))
                copied_to = lines[row + length - 1].start
            row += length if length > 0 else max(1, -length // 2)
        if not parts:
            return read
        parts.append(copied_to[: end - copied_to])
        return Lines(b"".join(parts).decode("utf-8", "surrogatepass"))


cdef bytes POINTER = "[… %d lines, as between these two in %s …]\n".encode()
