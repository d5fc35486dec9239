"""Counts what a protobuf message would be parsed into, without parsing it."""

from libc.stdint cimport int64_t, uint64_t

from ctxsvc._core.json_split cimport count_marks
from ctxsvc._core.varints cimport (
    FIXED_32, FIXED_64, GROUP_END, GROUP_START, SIZED, VARINT, Place, varint
)

cpdef enum Kind:
    PLAIN = 0  # costs about its own bytes
    TEXTS = 1  # repeated strings or bytes
    VARINTS = 2  # repeated, packed or not
    MESSAGE = 3
    JSON = 4  # text whose values are counted in its own row alone, with no limit

# A row of the table: a field's number, kind and limit, and the rows of its own fields.
cdef enum:
    NUMBER, KIND, LIMIT, FIRST, STOP, WIDTH


def count_items(bytes data not None, const int64_t[::1] table, int64_t[::1] counts):
    """Adds each field's items to its row of `counts`, and all of them to row 0, the message's own.

    Stops at the first row to pass its limit, and returns it, or else -1. A field that the table
    lacks counts in row 0. Malformed data is counted as far as a parser would get.
    """
    cdef Py_ssize_t rows = counts.shape[0], row, over
    if not rows or table.shape[0] != rows * WIDTH:
        raise ValueError("the table and the counts differ in their rows")
    for row in range(rows):
        if not row < table[row * WIDTH + FIRST] <= table[row * WIDTH + STOP] <= rows:
            raise ValueError("a field's own fields must come after it in the table")
    cdef Place start = data
    cdef Place end = start + len(data)
    with nogil:
        over = scan(start, end, &table[0], 0, &counts[0])
    return over


cdef inline Py_ssize_t row_of(
    const int64_t *table, Py_ssize_t holder, uint64_t number
) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(table[holder * WIDTH + FIRST], table[holder * WIDTH + STOP]):
        if <uint64_t>table[row * WIDTH + NUMBER] == number:
            return row
    return 0


cdef inline int64_t packed_varints(Place at, Place end) noexcept nogil:
    cdef int64_t found = 0
    while at < end:
        found += at[0] < 128
        at += 1
    return found


cdef Py_ssize_t scan(
    Place at, Place end, const int64_t *table, Py_ssize_t holder, int64_t *counts
) noexcept nogil:
    cdef uint64_t tag, size
    cdef int64_t kind, items, open_groups = 0
    cdef Py_ssize_t row, over
    cdef int wire_type
    while at < end:
        at = varint(at, end, &tag)
        if at == NULL:
            return -1
        wire_type, size = tag & 7, 0
        if wire_type == VARINT or wire_type == SIZED:
            at = varint(at, end, &size)
            size = size if wire_type == SIZED else 0
        elif wire_type == FIXED_64 or wire_type == FIXED_32:
            size = 8 if wire_type == FIXED_64 else 4
        elif wire_type == GROUP_START or wire_type == GROUP_END:
            open_groups += 1 if wire_type == GROUP_START else -1
        else:
            return -1
        if at == NULL or size > <uint64_t>(end - at):
            return -1

        # No field of ours is a group, so all that one holds is unknown.
        row = 0 if open_groups else row_of(table, holder, tag >> 3)
        kind, items = table[row * WIDTH + KIND], 1
        if row and kind == JSON:
            counts[row] += count_marks(<const char *>at, <const char *>at + size, True)
            row = items = 0
        elif row and kind == PLAIN:
            items = 0
        elif row and kind == VARINTS and wire_type == SIZED:
            items = packed_varints(at, at + size)
        elif wire_type != (VARINT if kind == VARINTS else SIZED):
            row = 0
        counts[0] += items
        if row:
            counts[row] += items
            if counts[row] > table[row * WIDTH + LIMIT]:
                return row
        if counts[0] > table[LIMIT]:
            return 0
        if row and kind == MESSAGE:
            over = scan(at, at + size, table, row, counts)
            if over >= 0:
                return over
        at += size
    return -1
