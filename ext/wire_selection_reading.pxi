# Reads the usual Select request and reply. Anything else gives None, and is protobuf's to parse.


@cython.final
@cython.no_gc
cdef class UsualRequest:
    """A SelectRequest with its messages in JSON, and no pins, summary or vectors."""

    cdef readonly bytes messages_json
    cdef readonly int32_t format
    cdef readonly bytes settings  # still to be parsed, so they may be malformed
    cdef readonly str query
    cdef readonly bint explain, changes_only


def usual_request(bytes data not None):
    cdef UsualRequest request = UsualRequest.__new__(UsualRequest)
    cdef Place at = data, end = at + len(data)
    cdef uint64_t last = 0
    cdef Field field, json
    request.settings, request.query = b"", ""
    while at < end:
        at = next_field(at, end, &field, &last)
        if at == NULL:
            return None
        if is_a(&field, REQUEST_MESSAGES, SIZED):
            if not holds_only_json(&field, &json) or not json.value or text_of(&json) is None:
                return None
            request.messages_json = json.content[: json.value]
        elif is_a(&field, REQUEST_FORMAT, VARINT):
            request.format = <int32_t>field.value
        elif is_a(&field, SETTINGS, SIZED):
            request.settings = field.content[: field.value]
        elif is_a(&field, QUERY, SIZED):
            request.query = text_of(&field)
        elif is_a(&field, EXPLAIN, VARINT):
            request.explain = field.value != 0
        elif is_a(&field, CHANGES_ONLY, VARINT):
            request.changes_only = field.value != 0
        else:
            return None
    return None if request.messages_json is None or request.query is None else request


@cython.final
@cython.no_gc
cdef class UsualReply:
    """A Selection with no message of its own, no summary and no warning."""

    cdef readonly list sources, kept
    cdef readonly int64_t tokens
    cdef readonly bint estimated
    cdef readonly str strategy
    cdef readonly int32_t format, unchanged_prefix


def usual_reply(bytes data not None):
    """From a SelectResponse or a StreamSelectResult. Decisions and scores are passed over."""
    cdef Place at = data, end = at + len(data)
    cdef uint64_t last = 0
    cdef Field selection, index
    at = next_field(at, end, &selection, &last)
    if at == NULL or not is_a(&selection, SELECTION, SIZED):
        return None
    if at < end and not (next_field(at, end, &index, &last) == end and is_a(&index, INDEX, VARINT)):
        return None
    return usual_selection(selection.content, at)


cdef UsualReply usual_selection(Place at, Place end):
    cdef UsualReply reply = UsualReply.__new__(UsualReply)
    cdef uint64_t last = 0
    cdef Field field, json
    reply.sources, reply.kept, reply.strategy = [], [], ""
    while at < end:
        last -= last == DECISIONS  # the one field that comes again
        at = next_field(at, end, &field, &last)
        if at == NULL:
            return None
        if is_a(&field, MESSAGES, SIZED):
            if field.value and not (holds_only_json(&field, &json) and is_empty_list(&json)):
                return None
        elif is_a(&field, SOURCES, SIZED):
            reply.sources = unpacked(&field, True)
        elif is_a(&field, KEPT, SIZED):
            reply.kept = unpacked(&field, False)
        elif is_a(&field, TOKENS, VARINT):
            reply.tokens = <int64_t>field.value
        elif is_a(&field, ESTIMATED, VARINT):
            reply.estimated = field.value != 0
        elif is_a(&field, STRATEGY, SIZED):
            reply.strategy = text_of(&field)
        elif is_a(&field, FORMAT, VARINT):
            reply.format = <int32_t>field.value
        elif is_a(&field, UNCHANGED_PREFIX, VARINT):
            reply.unchanged_prefix = <int32_t>field.value
        elif not (is_a(&field, DECISIONS, SIZED) or is_a(&field, SCORES, SIZED)):
            return None
    return None if reply.sources is None or reply.kept is None or reply.strategy is None else reply


cdef Place next_field(Place at, Place end, Field *field, uint64_t *last) noexcept:
    """NULL unless it comes after the `last` in number, since a field that comes twice merges."""
    cdef Place after = read_field(at, end, field)
    if after == NULL or field.number <= last[0]:
        return NULL
    last[0] = field.number
    return after


cdef inline bint is_a(Field *field, uint64_t number, uint64_t kind) noexcept:
    return field.number == number and field.kind == kind


cdef bint holds_only_json(Field *transcript, Field *json) noexcept:
    cdef Place end = transcript.content + transcript.value
    cdef uint64_t last = 0
    return next_field(transcript.content, end, json, &last) == end and is_a(json, JSON, SIZED)


cdef inline bint is_empty_list(Field *json) noexcept:
    return json.value == 2 and json.content[0] == b"[" and json.content[1] == b"]"


cdef str text_of(Field *field):
    """None if it is not UTF-8."""
    try:
        return field.content[: field.value].decode("utf-8")
    except UnicodeDecodeError:
        return None


cdef list unpacked(Field *field, bint is_zigzag):
    """None unless each is an index."""
    cdef Place at = field.content, end = at + field.value
    cdef uint64_t value
    cdef list indexes = []
    while at < end:
        at = varint(at, end, &value)
        if at == NULL or value > INT32_MAX or (is_zigzag and value & 1):
            return None
        indexes.append(<Py_ssize_t>(value >> is_zigzag))
    return indexes
