from libc.stdint cimport uint64_t

ctypedef const unsigned char *Place

cdef enum:
    VARINT = 0
    FIXED_64 = 1
    SIZED = 2
    GROUP_START = 3
    GROUP_END = 4
    FIXED_32 = 5


cdef inline Place varint(Place at, Place end, uint64_t *value) noexcept nogil:
    """The place after it, or NULL."""
    cdef int shift = 0
    value[0] = 0
    while at < end and shift < 70:
        value[0] |= <uint64_t>(at[0] & 127) << shift
        at += 1
        if (at - 1)[0] < 128:
            return at
        shift += 7
    return NULL


cdef struct Field:
    uint64_t number, kind
    uint64_t value  # a varint, the bits of a double, or a length
    Place content


cdef inline Place short_varint(Place at, Place end, uint64_t *value) noexcept nogil:
    """For a tag or a length, which protobuf refuses if it is padded past five bytes."""
    return varint(at, at + min(5, end - at), value)


cdef inline Place read_field(Place at, Place end, Field *field) noexcept nogil:
    """The place after it. NULL if it is cut short, or is a group or a 32-bit number."""
    cdef uint64_t tag, size = 0
    cdef int i
    at = short_varint(at, end, &tag)
    field.number, field.kind, field.value = tag >> 3, tag & 7, 0
    if at == NULL or field.kind > SIZED:
        return NULL
    if field.kind == VARINT:
        at = varint(at, end, &field.value)
    elif field.kind == SIZED:
        at = short_varint(at, end, &size)
        field.value = size
    else:
        size = 8
    if at == NULL or size > <uint64_t>(end - at):
        return NULL
    field.content = at
    if field.kind == FIXED_64:
        for i in range(8):
            field.value |= <uint64_t>at[i] << 8 * i
    return at + size
