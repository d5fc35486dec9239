# cython: boundscheck=True, wraparound=True, cdivision=False
"""Shortens a text to its head and tail, around a visible marker. JSON stays JSON."""

cimport cython

import json
import unicodedata

import orjson

cdef enum:
    SMALLEST_MEMBER = 24  # characters worth giving to one member of an array or object

NOT_JSON = object()
# JSON that nests too deeply to write again, or holds half of a surrogate pair.
cdef object UNWIELDY = object()

cdef object dumps = orjson.dumps, Raw = orjson.Fragment
cdef object decode = json.JSONDecoder(parse_int=Raw, parse_float=Raw, parse_constant=Raw).decode


cpdef str marker(Py_ssize_t count, str unit, str handle):
    return f"[… {count} {unit} in {handle} …]" if handle else f"[… {count} {unit} cut …]"


cpdef parsed_json(str text):
    """A string, array or object, with each number as it was written. Or NOT_JSON, or UNWIELDY."""
    if not text.lstrip().startswith(("{", "[", '"')):
        return NOT_JSON
    try:
        value = decode(text)
        dumps(value)
    except ValueError:
        return NOT_JSON
    except (RecursionError, orjson.JSONEncodeError):
        return UNWIELDY
    return value


cpdef bint continues_character(str text, Py_ssize_t at) except -1:
    """Whether a cut here would split an accented letter, a flag or a joined emoji."""
    cdef unsigned character = <Py_UCS4>text[at], previous = <Py_UCS4>text[at - 1]
    if character < 128:
        return False
    return (
        unicodedata.category(text[at])[0] == "M"
        or 0x200D in (character, previous)
        or 0x1F3FB <= character <= 0x1F3FF
        or 0x1F1E6 <= min(character, previous) <= max(character, previous) <= 0x1F1FF
    )


cdef str cut_text(str text, Py_ssize_t size, str handle):
    if size >= len(text):
        return text
    cdef Py_ssize_t head = size - size // 3, tail = len(text) - size // 3
    while head and continues_character(text, head):
        head -= 1
    while tail < len(text) and continues_character(text, tail):
        tail += 1
    return f"{text[:head]}{marker(tail - head, 'chars', handle)}{text[tail:]}"


cdef Py_ssize_t length_of(value, dict known) except -1:
    """Each try at a size asks again, so those of arrays and objects are `known` by identity."""
    if type(value) is not dict and type(value) is not list:
        return len(dumps(value))
    length = known.get(<size_t><void *>value)
    if length is None:
        length = known[<size_t><void *>value] = len(dumps(value))
    return length


cdef prune(value, Py_ssize_t size, str handle, dict known):
    cdef list head, tail, keys
    cdef Py_ssize_t missing
    if type(value) is str:
        shorter = cut_text(value, size, handle)
        return shorter if len(shorter) < len(<str>value) else value
    if type(value) is list and value:
        head, tail = ends(value, None, size, handle, known)
        missing = len(<list>value) - len(head) - len(tail)
        return head + [marker(missing, "items", handle)] + tail if missing else head + tail
    if type(value) is dict and value:
        keys = list(<dict>value)
        head, tail = ends(list((<dict>value).values()), keys, size, handle, known)
        pruned = {keys[place]: item for place, item in enumerate(head)}
        missing = len(keys) - len(head) - len(tail)
        if missing:
            pruned["…"] = marker(missing, "keys", handle)
        for place, item in enumerate(tail, len(keys) - len(tail)):
            pruned[keys[place]] = item
        return pruned
    return value


cdef tuple ends(list members, list keys, Py_ssize_t size, str handle, dict known):
    """The members kept from each end. An array has no `keys`.

    An object's members differ, so the large ones shrink to let the rest in. An array's are alike,
    so whole ones are worth more than many stumps.
    """
    cdef Py_ssize_t cap = size, left = size, place, key, length, room
    cdef list head = [], tail = [], lengths = None
    cdef bint from_head
    if keys is not None and len(members) * 4 < size:
        lengths = [length_of(item, known) for item in members]
        for name in keys:
            left -= len(name) + 3
        cap = max(2 * SMALLEST_MEMBER, fair_cap(lengths, left))
    while len(head) + len(tail) < len(members):
        from_head = len(head) <= 2 * len(tail)
        place = len(head) if from_head else -1 - len(tail)
        item = members[place]
        key = 0 if keys is None else len(keys[place]) + 3
        length = length_of(item, known) if lengths is None else lengths[place]
        room = min(cap, size - key)
        if length > room:
            if room < SMALLEST_MEMBER or type(item) is Raw:
                break
            item, length = prune(item, room, handle, known), room
        (head if from_head else tail).append(item)
        size -= key + length
    tail.reverse()
    return head, tail


cdef Py_ssize_t fair_cap(list sizes, Py_ssize_t room) except -1:
    """The highest cap under which the sizes, each cut down to it, fit the room."""
    cdef Py_ssize_t size = 0, share, waiting = len(sizes)
    for size in sorted(sizes):
        share = room // waiting
        if size > share:
            return max(0, share)
        room, waiting = room - size, waiting - 1
    return size


@cython.final
cdef class Shortener:
    """Markers carry the `handle`. In plain text it is `paged(handle, text, where_the_gap_is)`."""

    cdef str text, handle
    cdef object value, paged
    cdef dict lengths

    def __cinit__(self, str text not None, str handle not None, paged):
        self.text, self.handle, self.paged = text, handle, paged
        self.value, self.lengths = parsed_json(text), {}

    cpdef str in_characters(self, Py_ssize_t size):
        """The text in about that many characters, plus its markers."""
        size, handle = max(size, 0), self.handle
        if self.value is NOT_JSON:
            handle = handle and self.paged(handle, self.text, size - size // 3)
            return cut_text(self.text, size, handle)
        if self.value is UNWIELDY:
            return json.dumps({"text": cut_text(self.text, size, handle)})
        return dumps(prune(self.value, size, handle, self.lengths)).decode()

    def in_tokens(self, cap, whole, count):
        """The text, of `whole` tokens, in `cap` or as near as its marker allows; and its tokens."""
        best = self.in_characters(0)
        least = best_tokens = count(best)
        low, high = 0, len(self.text)
        size = high * (cap - least) // whole
        for attempt in range(16):
            if not low < size < high or best_tokens >= cap - 2 - cap // 32:
                break
            text = self.in_characters(size)
            tokens = count(text)
            if tokens > cap:
                high = size
            else:
                low = size
                if tokens > best_tokens:
                    best, best_tokens = text, tokens
                if attempt >= 3:
                    break
            size = size * (cap - least - 1) // max(1, tokens - least)
            if attempt >= 3 or not low < size < high:
                size = (low + high) // 2
        return best, best_tokens
