# Writes a Select request, and the fields that every Selection has.


def selection_bytes(
    list kept not None,
    list sources not None,
    int64_t tokens,
    bint estimated,
    str strategy not None,
    int format,
    Py_ssize_t unchanged_prefix,
    bytearray marks not None,
):
    """`marks` become runs of decisions."""
    cdef Writer out = Writer.__new__(Writer)
    cdef bytes name = strategy.encode()
    out.packed(SOURCES, sources, True)
    out.packed(KEPT, kept, False)
    out.number(TOKENS, tokens)
    out.number(ESTIMATED, estimated)
    out.sized(STRATEGY, name, len(name))
    out.number(FORMAT, format)
    out.number(UNCHANGED_PREFIX, unchanged_prefix)
    write_runs(out, marks, len(marks))
    return out.written()


def request_bytes(bytes messages_json, int format, bytes settings not None, query, bint explain):
    """A SelectRequest that asks for changes only. With no `messages_json` it has no messages."""
    cdef Writer out = Writer.__new__(Writer)
    if messages_json is not None:
        out.header(REQUEST_MESSAGES, 1 + varint_size(len(messages_json)) + len(messages_json))
        out.sized(JSON, messages_json, len(messages_json))
    out.number(REQUEST_FORMAT, format)
    out.sized(SETTINGS, settings, len(settings))
    if query:
        text = PyUnicode_AsUTF8String(query)  # it may be of a subclass
        out.sized(QUERY, text, len(text))
    out.number(EXPLAIN, explain)
    out.number(CHANGES_ONLY, True)
    return out.written()


def as_field(int number, bytes message not None):
    """A message that has this one as its only field."""
    cdef Writer out = Writer.__new__(Writer)
    out.sized(number, message, len(message))
    return out.written()


cdef int write_runs(Writer out, const uint8_t *marks, Py_ssize_t size) except -1:
    cdef Writer run = Writer.__new__(Writer)
    cdef Py_ssize_t start = 0, end
    for end in range(1, size + 1):
        if end == size or marks[end] != marks[start]:
            run.size = 0
            run.number(START, start)
            run.number(COUNT, end - start)
            run.number(FATE, marks[start] // MARKS_OF_A_FATE + 1)
            run.number(REASON, marks[start])
            out.sized(DECISIONS, run.data, run.size)
            start = end
    return 0


cdef int varint_size(uint64_t value) noexcept:
    return 1 if value < 128 else 1 + varint_size(value >> 7)


@cython.final
@cython.internal
cdef class Writer:
    """As protobuf does, it leaves out a number that is zero and a list that is empty."""

    cdef char *data
    cdef Py_ssize_t size, capacity

    def __dealloc__(self):
        free(self.data)

    cdef bytes written(self):
        return self.data[: self.size] if self.size else b""

    cdef int varint(self, uint64_t value) except -1:
        reserve(<void **>&self.data, &self.capacity, max(self.size + 10, LEAST_ROOM), 1)
        while value > 127:
            self.data[self.size] = value & 127 | 128
            self.size += 1
            value >>= 7
        self.data[self.size] = value
        self.size += 1
        return 0

    cdef int number(self, int field, int64_t value) except -1:
        if value:
            self.varint(field << 3 | VARINT)
            self.varint(value)
        return 0

    cdef int header(self, int field, Py_ssize_t size) except -1:
        self.varint(field << 3 | SIZED)
        return self.varint(size)

    cdef int sized(self, int field, const char *content, Py_ssize_t size) except -1:
        self.header(field, size)
        reserve(<void **>&self.data, &self.capacity, self.size + size, 1)
        memcpy(self.data + self.size, content, size)
        self.size += size
        return 0

    cdef int packed(self, int field, list values, bint is_zigzag) except -1:
        cdef Writer items = Writer.__new__(Writer)
        cdef int64_t value
        for value in values:
            items.varint((<uint64_t>value << 1) ^ (value >> 63) if is_zigzag else value)
        return self.sized(field, items.data, items.size) if items.size else 0
