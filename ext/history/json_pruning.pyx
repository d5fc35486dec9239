# cython: boundscheck=True, wraparound=True, cdivision=False
"""Writes outlined JSON again in less room, with markers for what is left out."""

cimport cython
from libc.stdint cimport int32_t
from libc.stdlib cimport free, qsort
from libc.string cimport memcpy

from ctxsvc._core.buffers cimport reserve
from ctxsvc._core.json_outline cimport Outline, Value, after_characters
from ctxsvc._core.markers cimport cut_text, marker

import orjson

cdef object dumps = orjson.dumps, loads = orjson.loads

cdef enum:
    SMALLEST_MEMBER = 24  # characters worth giving to one member of an array or object
    FEW_MISSING = 32
    SPARE_CHARACTERS = 4096

cdef bytes MARKER_KEY = '"…":'.encode()


cdef bytes quoted_marker(Py_ssize_t missing, bint is_object, str handle):
    return dumps(marker(missing, "keys" if is_object else "items", handle))


# Making one takes as long as pruning a small object.
cdef list USUAL_MARKERS = [
    [quoted_marker(missing, is_object, "") for missing in range(FEW_MISSING)]
    for is_object in (False, True)
]


cdef int compare_sizes(const void *a, const void *b) noexcept nogil:
    return ((<Py_ssize_t *>a)[0] > (<Py_ssize_t *>b)[0]) - (
        (<Py_ssize_t *>a)[0] < (<Py_ssize_t *>b)[0]
    )


@cython.final
cdef class Pruner:
    def __cinit__(self, Outline outline not None, str handle not None):
        self.outline, self.handle, self.strings = outline, handle, {}
        reserve(<void **>&self.rooms, &self.room_count, outline.count, sizeof(int32_t))

    def __dealloc__(self):
        free(self.written)
        free(self.sizes)
        free(self.rooms)

    cdef str pruned(self, Py_ssize_t room):
        self.size = 0
        self.prune(0, room)
        return self.written[:self.size].decode()

    cdef int write(self, const char *text, Py_ssize_t size) except -1:
        if self.size + size > self.capacity:
            reserve(<void **>&self.written, &self.capacity, self.size + size + 512, 1)
        memcpy(self.written + self.size, text, size)
        self.size += size
        return 0

    cdef int copy(self, Py_ssize_t start, Py_ssize_t end) except -1:
        return self.write(self.outline.text + start, end - start)

    cdef int write_bytes(self, bytes text) except -1:
        return self.write(text, len(text))

    cdef int prune(self, Py_ssize_t index, Py_ssize_t room) except -1:
        cdef Value *value = &self.outline.values[index]
        if value.members:
            return self.prune_members(index, room)
        if self.outline.text[value.start] != c'"':
            return self.copy(value.start, value.end)
        ends, hidden = self.strings.get(index, ("", 1))
        if hidden and len(ends) < 2 * room + SPARE_CHARACTERS:
            ends, hidden = self.strings[index] = self.ends_of(value, 2 * room + SPARE_CHARACTERS)
        shorter = cut_text(ends, room, self.handle, hidden)
        return self.write_bytes(dumps(shorter if len(shorter) < len(ends) else ends))

    cdef tuple ends_of(self, Value *string, Py_ssize_t each):
        """That many characters from each end of it, and the number between them."""
        cdef const char *text = self.outline.text
        cdef Py_ssize_t end = string.end - 1, hidden = 0
        cdef Py_ssize_t head = after_characters(text, string.start + 1, end, each), tail
        cdef Py_ssize_t ahead = after_characters(text, head, end, each)
        while ahead < end:
            ahead, hidden = after_characters(text, ahead, end, 1), hidden + 1
        tail = after_characters(text, head, end, hidden)
        return loads(text[string.start:head] + text[tail:string.end]), hidden

    cdef int prune_members(self, Py_ssize_t holder, Py_ssize_t room) except -1:
        cdef Value *values = self.outline.values
        cdef bint is_object = self.outline.text[values[holder].start] == c"{"
        cdef Py_ssize_t gap, tail, missing, member = holder + 1, end = values[holder].next
        cdef Py_ssize_t namesake = 0
        gap, tail, missing = self.share_out(holder, room, is_object)
        # An object that was shortened before has the marker's key already, and may hold it once.
        if missing and is_object:
            namesake = self.with_marker_key(member, gap) or self.with_marker_key(tail, end)
        self.write("{" if is_object else "[", 1)
        while member < gap:
            if member == namesake:
                self.write_marker(missing, is_object)
            else:
                self.write_member(member)
            member = values[member].next
        if namesake >= tail:
            self.write_member(namesake)
        elif missing and not namesake:
            self.write_marker(missing, is_object)
        while tail < end:
            if tail != namesake:
                self.write_member(tail)
            tail = values[tail].next
        self.size -= 1  # the last comma
        return self.write("}" if is_object else "]", 1)

    cdef Py_ssize_t with_marker_key(self, Py_ssize_t member, Py_ssize_t end) except -1:
        while member < end and not self.outline.has_key(member, MARKER_KEY, len(MARKER_KEY)):
            member = self.outline.values[member].next
        return member if member < end else 0

    cdef int write_member(self, Py_ssize_t member) except -1:
        cdef Value *value = &self.outline.values[member]
        if value.end - value.start > self.rooms[member]:
            self.copy(value.key, value.start)
            self.prune(member, self.rooms[member])
        else:
            self.copy(value.key, value.end)
        return self.write(",", 1)

    cdef int write_marker(self, Py_ssize_t missing, bint is_object) except -1:
        if is_object:
            self.write_bytes(MARKER_KEY)
        if missing < FEW_MISSING and not self.handle:
            self.write_bytes(USUAL_MARKERS[is_object][missing])
        else:
            self.write_bytes(quoted_marker(missing, is_object, self.handle))
        return self.write(",", 1)

    cdef (Py_ssize_t, Py_ssize_t, Py_ssize_t) share_out(
        self, Py_ssize_t holder, Py_ssize_t room, bint is_object
    ):
        """Gives room to members from each end. Says where the gap and the tail begin, and how many
        members the gap has.

        An object's members differ, so the large ones shrink to let the rest in. An array's are
        alike, so whole ones are worth more than many stumps.
        """
        cdef Value *values = self.outline.values
        cdef Value *value
        cdef Py_ssize_t members = values[holder].members, in_head = 0, in_tail = 0, cap = room
        cdef Py_ssize_t gap = holder + 1, last = values[holder].last_member
        cdef Py_ssize_t tail = values[holder].next
        cdef Py_ssize_t missing = values[holder].items, size, given
        cdef bint from_head
        if is_object and members * 4 < room:
            cap = max(2 * SMALLEST_MEMBER, self.fair_cap(holder, room))
        while in_head + in_tail < members:
            from_head = in_head <= 2 * in_tail
            value = &values[gap if from_head else last]
            size = value.end - value.start
            # A cap is for long members, and an atom may be a run of short ones.
            if value.is_atom and size <= self.outline.grain:
                given = min(size, room - value.key_cost)
            else:
                given = min(size, cap, room - value.key_cost)
            if given < size and (given < SMALLEST_MEMBER or value.is_atom):
                break
            room -= value.key_cost + given
            self.rooms[gap if from_head else last] = given
            missing -= value.run
            if from_head:
                in_head, gap = in_head + 1, value.next
            else:
                in_tail, tail, last = in_tail + 1, last, value.previous
        return gap, tail, missing

    cdef Py_ssize_t fair_cap(self, Py_ssize_t holder, Py_ssize_t room) except -1:
        """The highest cap under which an object's members, each cut down to it, fit the room."""
        cdef Value *values = self.outline.values
        cdef Py_ssize_t members = values[holder].members, member = holder + 1, place, share
        reserve(<void **>&self.sizes, &self.sizes_capacity, members, sizeof(Py_ssize_t))
        for place in range(members):
            self.sizes[place] = values[member].end - values[member].start
            room -= values[member].key_cost
            member = values[member].next
        qsort(self.sizes, members, sizeof(Py_ssize_t), compare_sizes)
        for place in range(members):
            share = room // (members - place)
            if self.sizes[place] > share:
                return max(0, share)
            room -= self.sizes[place]
        return self.sizes[members - 1]
