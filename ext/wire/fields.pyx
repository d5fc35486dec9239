"""Reads protobuf fields in place, with no object for each message."""

from libc.stdint cimport int64_t, uint8_t, uint64_t

from ctxsvc._core.varints cimport SIZED, Field, Place, read_field


cdef inline Place take_field(Place at, Place end, Field *field) except NULL:
    at = read_field(at, end, field)
    if at == NULL and field.kind > SIZED:
        raise ValueError("a field has a wire type that is not read")
    if at == NULL:
        raise ValueError("a field runs past its message")
    return at


def span_of(bytes data not None, uint64_t number, Py_ssize_t start, Py_ssize_t end):
    """Where the content lies of the field at `start`, if it has that number and a length."""
    cdef Place first = data
    cdef Field field
    if not 0 <= start < end <= len(data):
        return None
    cdef Place after = read_field(first + start, first + end, &field)
    if after == NULL or field.number != number or field.kind != SIZED:
        return None
    return field.content - first, after - first


def read_columns(
    bytes data not None,
    Py_ssize_t start,
    uint64_t repeated,
    Py_ssize_t text_count,
    Py_ssize_t later_text_count,
    int64_t[:, ::1] numbers not None,
    uint8_t[:, ::1] is_set not None,
):
    """Reads messages of the field `repeated`, from byte `start`, until the columns are full.

    A message has `text_count` strings, then fields that go into `numbers`, each as its 64 bits,
    and then `later_text_count` strings. Gives the strings' columns, the rows that have fields past
    those, and where to go on. `data` must be as protobuf writes it, with no unknown fields.
    """
    cdef Py_ssize_t row = 0, rows = numbers.shape[1], column
    if is_set.shape[0] != numbers.shape[0] or is_set.shape[1] != rows:
        raise ValueError("numbers and is_set must have one shape")
    if not 0 <= start <= len(data) or text_count < 0 or later_text_count < 0:
        raise ValueError("start or a count is out of range")
    cdef Place first = data
    cdef Place at = first + start
    cdef Place end = first + len(data)
    cdef Place inside
    cdef Field message, field
    cdef list texts = [[""] * rows for _ in range(text_count + later_text_count)]
    cdef set longer = set()
    while row < rows and at < end:
        at = take_field(at, end, &message)
        if message.number != repeated or message.kind != SIZED:
            continue
        inside = message.content
        while inside < at:
            inside = take_field(inside, at, &field)
            if field.number > <uint64_t>(len(texts) + numbers.shape[0]):
                longer.add(row)
                continue
            column = <Py_ssize_t>field.number - 1
            if field.kind == SIZED and column >= text_count:
                column -= numbers.shape[0]
                column = column if column >= text_count else -1
            if 0 <= column < len(texts) and field.kind == SIZED:
                (<list>texts[column])[row] = (<const char *>field.content)[:field.value].decode()
            elif 0 <= column - text_count < numbers.shape[0] and field.kind != SIZED:
                numbers[column - text_count, row] = <int64_t>field.value
                is_set[column - text_count, row] = True
            else:
                raise ValueError("a field has no column")
        row += 1
    return texts, longer, at - first
