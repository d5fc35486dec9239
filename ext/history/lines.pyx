"""Reads a tool's output as numbered lines, and takes out what repeats down its left edge."""

cimport cython
from libc.stdlib cimport free, malloc
from libc.string cimport memchr, memcmp, memcpy

cdef enum:
    NEWLINE = 10
    TAB = 9
    SPACE = 32
    ARROW = 0x2192
    MOST_DIGITS = 9
    FEWEST_PADDED = 3  # lines
    LONGEST_PATH = 400
    HEADING_BYTES = 60  # what the heading of a group costs beside its path, with a margin


@cython.no_gc
cdef class Lines:
    """A text with hardly anything but line breaks has none, since they would outweigh it.

    What would change none of them gives back the same object.
    """

    def __cinit__(self, str text not None):
        self.text, self.data = text, text.encode("utf-8", "surrogatepass")
        cdef const char *at = self.data
        cdef const char *end = at + len(self.data)
        cdef const char *stop
        cdef Py_ssize_t count = 1, row
        for row in range(end - at):
            count += at[row] == NEWLINE
        if count > 1024 + len(self.data) // 12:
            return
        self.lines = <Line *>malloc(count * sizeof(Line))
        if self.lines == NULL:
            raise MemoryError()
        for row in range(count):
            stop = <const char *>memchr(at, NEWLINE, end - at)
            stop = end if stop == NULL else stop
            self.lines[row] = line_at(at, stop - at)
            at = stop + 1
        self.count = count

    def __dealloc__(self):
        free(self.lines)


cdef inline bint is_digit(char byte) noexcept:
    return 48 <= byte <= 57


cdef Line line_at(const char *start, Py_ssize_t size) noexcept:
    cdef Line line = Line(start, size, 0, 0, 0, -1)
    cdef Py_ssize_t padding = 0, at
    cdef int64_t number = 0
    while padding < size and start[padding] == SPACE:
        padding += 1
    at = padding
    while at < size and at - padding < MOST_DIGITS and is_digit(start[at]):
        number = 10 * number + start[at] - 48
        at += 1
    if at == padding or at == size:
        return line
    if start[at] == TAB or (not padding and start[at] in b":|"):
        return Line(start, size, padding, at + 1, start[at], number)
    if size - at >= 3 and memcmp(start + at, b"\xe2\x86\x92", 3) == 0:
        return Line(start, size, padding, at + 3, ARROW, number)
    return line


def unpadded(Lines read not None):
    """Without the spaces before the numbers of three or more lines that count up by one."""
    cdef Line *lines = read.lines
    cdef bytearray room = bytearray(len(read.data) + 1)
    cdef char *out = room
    cdef Py_ssize_t start = 0, end, row, size = 0, skipped
    while start < read.count:
        end = start + 1
        while end < read.count and 0 <= lines[end - 1].number == lines[end].number - 1:
            end += 1
        for row in range(start, end):
            skipped = lines[row].padding if end - start >= FEWEST_PADDED else 0
            memcpy(out + size, lines[row].start + skipped, lines[row].size - skipped)
            size += lines[row].size - skipped + 1
            out[size - 1] = NEWLINE
        start = end
    if not 0 < size <= len(read.data):
        return read
    return Lines(out[: size - 1].decode("utf-8", "surrogatepass"))


cdef bint has_number_at(Line *line, Py_ssize_t at) noexcept:
    """As a search writes one after a path: `:12:` for a match, and `-12-` for its context."""
    cdef Py_ssize_t end = at + 1
    if at >= line.size or line.start[at] not in b":-":
        return False
    while end < line.size and is_digit(line.start[end]):
        end += 1
    return at + 1 < end < line.size and line.start[end] == line.start[at]


cdef Py_ssize_t path_size(Line *line) noexcept:
    """Of the path that begins a line of a search's output, or 0."""
    cdef Py_ssize_t at
    cdef bint has_dot = False
    for at in range(min(line.size, LONGEST_PATH)):
        if <unsigned char>line.start[at] <= SPACE:
            return 0
        has_dot |= line.start[at] == b"."
        if has_dot and has_number_at(line, at):
            return at
    return 0


cdef bint begins_with_path(Line *line, Line *first, Py_ssize_t size) noexcept:
    return has_number_at(line, size) and memcmp(line.start, first.start, size) == 0


cdef inline bint is_divider(Line *line) noexcept:
    return line.size == 2 and memcmp(line.start, b"--", 2) == 0


def grouped_by_path(Lines read not None):
    """A path that begins many lines in a row is written once, above them."""
    cdef Line *lines = read.lines
    cdef Line *line
    cdef list parts = []
    cdef const char *copied_to = read.data
    cdef const char *last = copied_to + len(read.data)
    cdef Py_ssize_t start = 0, end, row, size, hits
    while start < read.count:
        size, end, hits = path_size(&lines[start]), start + 1, 1
        for row in range(end, read.count if size else 0):
            if begins_with_path(&lines[row], &lines[start], size):
                end, hits = row + 1, hits + 1
            elif not is_divider(&lines[row]):
                break
        if (hits - 1) * size > HEADING_BYTES:
            parts.append(copied_to[: lines[start].start - copied_to])
            path = lines[start].start[:size]
            parts.append("[… %d lines in %s …]".encode() % (end - start, path))
            for row in range(start, end):
                line = &lines[row]
                parts.append(b"\n" + line.start[0 if is_divider(line) else size + 1 : line.size])
            copied_to = lines[end - 1].start + lines[end - 1].size
        start = end
    if not parts:
        return read
    parts.append(copied_to[: last - copied_to])
    return Lines(b"".join(parts).decode("utf-8", "surrogatepass"))
