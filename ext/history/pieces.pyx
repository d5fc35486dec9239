# cython: boundscheck=True, wraparound=True, cdivision=False
"""Splits a long text into pieces, and writes it again with only some of them. JSON stays JSON.

A piece is held as a span, and its text is made when it is read.
"""

cimport cython
from cpython.unicode cimport PyUnicode_FindChar
from libc.stdlib cimport free
from libc.string cimport memchr

from ctxsvc._core.buffers cimport reserve
from ctxsvc._core.json_outline cimport FEW_KEYS, Outline, Value, after_characters, outline_of
from ctxsvc._core.markers cimport continues_character, marker

import json
import re

import orjson

from ctxsvc.history.handles import with_page

cdef enum:
    USUAL_CHARACTERS = 400
    MOST_PIECES = 4096  # about; those of a longer text grow
    LEAD_CHARACTERS = 100  # of the first line, which says what the rest is and always stays
    PROSE_CHARACTERS = 60  # the least of a piece of prose, which goes on to the end of a sentence
    DEEPEST = 6  # below this, a value is one piece whatever its size

PIECE_CHARACTERS = USUAL_CHARACTERS

cdef object dumps = orjson.dumps, loads = orjson.loads
cdef object END_OF_SENTENCE = re.compile(r"[.!?] |[\n。！？]")
cdef bytes MARKER_KEY = '"…":'.encode()


cdef enum Kind:
    TEXT
    ITEMS
    KEYS


cdef struct Span:
    Py_ssize_t start, end  # in characters of plain text, or in bytes of compact JSON
    Py_ssize_t count  # of its characters, items or keys
    Kind kind


cdef struct Group:
    # Members that stay or go together, or one that has pieces of its own.
    Py_ssize_t key, start, end  # as in an outline
    Py_ssize_t count  # of members
    Py_ssize_t first, stop  # its pieces
    Py_ssize_t next  # the group after it and after those inside it
    Py_ssize_t namesake, namesake_end  # the value under the marker's key, if it has that
    bint is_split


cdef Py_ssize_t end_of_piece(str text, Py_ssize_t start, Py_ssize_t size) except -1:
    """At the end of a line if one is near, or else of a word."""
    cdef Py_ssize_t end = start + size, found
    cdef Py_UCS4 boundary
    if end + size // 4 >= len(text):
        return len(text)
    for boundary in "\n ":
        found = PyUnicode_FindChar(text, boundary, start + size // 8, end, -1)
        if found >= 0:
            return found + 1
    while end > start + 1 and continues_character(text, end):
        end -= 1
    return end


cdef Py_ssize_t characters_in(const char *at, Py_ssize_t size, Py_ssize_t most) noexcept:
    """It stops counting somewhere past `most`."""
    cdef Py_ssize_t place, count = 0
    for place in range(min(size, 4 * most + 4)):
        count += at[place] & 0xC0 != 0x80
    return count


cdef inline const char *after_string(const char *at) noexcept:
    at += 1
    while at[0] != c'"':
        at += 1 + (at[0] == c"\\")
    return at + 1


cdef str as_lines(const char *at, const char *end, bint has_keys):
    """Members of compact JSON, one to a line, with their keys bare and the usual escapes undone."""
    cdef bytearray room = bytearray(end - at)
    cdef char *first = room
    cdef char *out = first
    cdef const char *stop
    cdef Py_ssize_t depth = 0
    cdef bint is_key = has_keys
    while at < end:
        if at[0] != c'"':
            depth += (at[0] in b"[{") - (at[0] in b"]}")
            is_key = has_keys and at[0] == c"," and not depth
            out[0] = c"\n" if at[0] == c"," and not depth else at[0]
            at, out = at + 1, out + 1
            continue
        stop = after_string(at)
        if not is_key:
            out, at = unescape(out, at, stop), stop
            continue
        if memchr(at, c"\\", stop - at) == NULL:
            out = unescape(out, at + 1, stop - 1)
        else:
            key = loads(at[:stop - at]).encode()
            out = unescape(out, key, <const char *>key + len(key))
        out[0], out[1] = c":", c" "
        at, out, is_key = stop + 1, out + 2, False
    return first[:out - first].decode()


cdef inline char *unescape(char *out, const char *at, const char *end) noexcept:
    while at < end:
        out[0] = at[0]
        if at[0] == c"\\" and at + 1 < end and at[1] in b'nt"':
            at += 1
            out[0] = c"\n" if at[0] == c"n" else c" " if at[0] == c"t" else c'"'
        at, out = at + 1, out + 1
    return out


cdef bint keeps_any(const unsigned char *kept, Group *group) noexcept:
    cdef Py_ssize_t piece
    for piece in range(group.first, group.stop):
        if kept[piece]:
            return True
    return False


@cython.final
cdef class Pieces:
    """A sequence of each piece as it reads, without JSON's escapes."""

    cdef str text  # unless it is JSON
    cdef char *compact  # if it is
    cdef object owner  # of those bytes
    cdef Span *spans
    cdef Group *groups
    cdef Py_ssize_t count, capacity, group_count, group_capacity, compact_size, piece_size
    cdef Py_ssize_t least_prose  # or 0, if it is not prose
    cdef bint keeps_keys, is_unwieldy

    def __cinit__(self, str text not None, bint is_prose=False):
        cdef Outline outline = outline_of(text)
        self.piece_size = max(<Py_ssize_t>USUAL_CHARACTERS, len(text) // MOST_PIECES)
        if is_prose:
            self.least_prose = max(<Py_ssize_t>PROSE_CHARACTERS, len(text) // (2 * MOST_PIECES))
        if outline is None or outline.is_unwieldy:
            self.text, self.is_unwieldy = text, outline is not None
            self.split_text()
            return
        self.keeps_keys = outline.text[0] == c"{" and outline.values.items <= FEW_KEYS
        self.split_value(outline, 0, 0, True)
        self.compact, self.compact_size = outline.text, len(outline.buffer)
        self.owner = outline if outline.source is not None else outline.buffer

    def __dealloc__(self):
        free(self.spans)
        free(self.groups)

    def __len__(self):
        return self.count

    def __getitem__(self, Py_ssize_t piece):
        if not -self.count <= piece < self.count:
            raise IndexError(piece)
        cdef Span *span = &self.spans[piece % self.count]
        if self.compact == NULL:
            return self.text[span.start:span.end]
        if span.kind == TEXT:
            return loads(b'"' + self.compact[span.start:span.end] + b'"')
        return as_lines(self.compact + span.start, self.compact + span.end, span.kind == KEYS)

    @property
    def texts(self):
        return self

    @property
    def nbytes(self):
        """Beside the text that it was given."""
        tables = self.capacity * sizeof(Span) + self.group_capacity * sizeof(Group)
        return 128 + self.compact_size + tables

    cdef int add_piece(self, Span span) except -1:
        if self.piece_size > USUAL_CHARACTERS:
            with nogil:  # so that a huge text does not hold up other threads
                pass
        reserve(<void **>&self.spans, &self.capacity, self.count + 1, sizeof(Span))
        self.spans[self.count] = span
        self.count += 1
        return 0

    cdef Py_ssize_t add_group(self, Value *value, bint is_split) except -1:
        cdef Py_ssize_t index = self.group_count
        reserve(<void **>&self.groups, &self.group_capacity, index + 1, sizeof(Group))
        self.groups[index] = Group(
            value.key, value.start, value.end, 0, self.count, self.count, index + 1, 0, 0, is_split
        )
        self.group_count += 1
        return index

    cdef Py_ssize_t end_of(self, str text, Py_ssize_t start, Py_ssize_t size) except -1:
        if self.least_prose:
            found = END_OF_SENTENCE.search(text, start + self.least_prose, start + size)
            if found:
                return found.end()
        return end_of_piece(text, start, size)

    cdef int split_text(self) except -1:
        cdef Py_ssize_t start, end
        start = 0 if self.least_prose else end_of_piece(self.text, 0, LEAD_CHARACTERS)
        while start < len(self.text):
            end = self.end_of(self.text, start, self.piece_size)
            self.add_piece(Span(start, end, end - start, TEXT))
            start = end
        return 0

    cdef Py_ssize_t split_value(
        self, Outline outline, Py_ssize_t index, int depth, bint has_lead
    ) except -1:
        """Gives its group."""
        cdef Value *value = &outline.values[index]
        cdef Py_ssize_t group = self.add_group(value, True)
        if outline.text[value.start] == c'"':
            self.split_string(outline.text, value.start + 1, value.end - 1, has_lead)
        else:
            self.split_members(outline, index, depth)
        self.groups[group].stop, self.groups[group].next = self.count, self.group_count
        return group

    cdef int split_string(
        self, const char *text, Py_ssize_t start, Py_ssize_t end, bint has_lead
    ) except -1:
        """It decodes only as far ahead as the end of a piece depends on."""
        cdef Py_ssize_t size, stop, count
        has_lead = has_lead and not self.least_prose
        while start < end:
            size = LEAD_CHARACTERS if has_lead else self.piece_size
            stop = after_characters(text, start, end, size + size // 4 + 1)
            count = self.end_of(loads(b'"' + text[start:stop] + b'"'), 0, size)
            stop = after_characters(text, start, end, count)
            if not has_lead:
                self.add_piece(Span(start, stop, count, TEXT))
            start, has_lead = stop, False
        return 0

    cdef int split_members(self, Outline outline, Py_ssize_t holder, int depth) except -1:
        cdef bint is_object = outline.text[outline.values[holder].start] == c"{"
        cdef bint always_stays = self.keeps_keys and not depth
        cdef Py_ssize_t largest = USUAL_CHARACTERS // 2 if always_stays else self.piece_size
        cdef Py_ssize_t member = holder + 1, index = 0, size, filled = 0
        cdef Value *value
        cdef Group *group
        while member < outline.values[holder].next:
            value = &outline.values[member]
            size = characters_in(outline.text + value.start, value.end - value.start, largest)
            if size > largest and depth < DEEPEST and not value.is_atom:
                index, filled = self.split_value(outline, member, depth + 1, always_stays), 0
            elif always_stays:
                index = self.add_group(value, False)
            else:
                if not filled:
                    index = self.add_group(value, False)
                    self.add_piece(Span(value.key, 0, 0, KEYS if is_object else ITEMS))
                    self.groups[index].stop = self.count
                self.groups[index].end = self.spans[self.count - 1].end = value.end
                filled += size + (value.key_cost - 1 if is_object else 0)
                if filled >= self.piece_size:
                    filled = 0
            group = &self.groups[index]
            group.count += value.run
            if is_object and outline.has_key(member, MARKER_KEY, len(MARKER_KEY)):
                group.namesake, group.namesake_end = value.start, value.end
            member = value.next
        return 0

    def written(self, kept, str handle not None, bint is_paged):
        """`kept` is true for each piece that stays. A marker stands for each run of the others."""
        cdef bytes flags = bytes(kept if isinstance(kept, (bytes, bytearray)) else map(bool, kept))
        if len(flags) != self.count:
            raise ValueError("every piece needs a flag")
        if self.compact == NULL:
            text = self.written_text(flags, handle, is_paged)
            return json.dumps({"text": text}) if self.is_unwieldy else text
        # Inside JSON it is not known on which page of the original text a gap begins.
        cdef bytearray out = bytearray()
        self.write_value(out, 0, flags, handle)
        return out.decode()

    cdef Span run_from(self, Py_ssize_t *piece, Py_ssize_t stop, const unsigned char *kept):
        """Joins the pieces that stay, or go, as this one does, and moves past them."""
        cdef Span run = self.spans[piece[0]]
        cdef bint stays = kept[piece[0]] != 0
        piece[0] += 1
        while piece[0] < stop and (kept[piece[0]] != 0) == stays:
            run.end = self.spans[piece[0]].end
            run.count += self.spans[piece[0]].count
            piece[0] += 1
        return run

    cdef str written_text(self, const unsigned char *kept, str handle, bint is_paged):
        cdef str text = self.text
        cdef list parts = [text[:self.spans.start] if self.count else text]
        cdef Py_ssize_t piece = 0
        cdef Span run
        while piece < self.count:
            run = self.run_from(&piece, self.count, kept)
            if kept[piece - 1]:
                parts.append(text[run.start:run.end])
                continue
            place = with_page(handle, text, run.start) if is_paged else handle
            parts.append(marker(run.count, "chars", place))
            if piece < self.count and text[run.end - 1] == "\n":
                parts.append("\n")
        return "".join(parts)

    cdef int write_value(
        self, bytearray out, Py_ssize_t index, const unsigned char *kept, str handle
    ) except -1:
        cdef Group *group = &self.groups[index]
        if self.compact[group.start] == c'"':
            return self.write_string(out, group, kept, handle)
        out.append(self.compact[group.start])
        if self.compact[group.start] == c"[":
            self.write_items(out, index, kept, handle)
        else:
            self.write_keys(out, index, kept, handle)
        if group.next > index + 1:
            out.pop()  # the last comma
        out.append(self.compact[group.end - 1])
        return 0

    cdef int write_string(
        self, bytearray out, Group *group, const unsigned char *kept, str handle
    ) except -1:
        cdef Py_ssize_t piece = group.first
        cdef Span run
        out += self.compact[
            group.start:self.spans[piece].start if piece < group.stop else group.end - 1
        ]
        while piece < group.stop:
            run = self.run_from(&piece, group.stop, kept)
            if kept[piece - 1]:
                out += self.compact[run.start:run.end]
                continue
            out += dumps(marker(run.count, "chars", handle))[1:-1]
            if piece < group.stop and self.ends_line(run.end):
                out += b"\\n"
        out += b'"'
        return 0

    cdef bint ends_line(self, Py_ssize_t end) noexcept:
        """Inside a string: with an n after an odd number of backslashes."""
        cdef Py_ssize_t before = end - 2
        while self.compact[before] == c"\\":
            before -= 1
        return self.compact[end - 1] == c"n" and (end - before) % 2 == 1

    cdef int write_items(
        self, bytearray out, Py_ssize_t holder, const unsigned char *kept, str handle
    ) except -1:
        cdef Py_ssize_t index = holder + 1, end = self.groups[holder].next, gone = 0
        cdef Group *group
        while index < end:
            group = &self.groups[index]
            if keeps_any(kept, group):
                self.write_group(out, index, kept, handle)
            else:
                gone += group.count
                if group.next == end or keeps_any(kept, &self.groups[group.next]):
                    out += dumps(marker(gone, "items", handle)) + b","
                    gone = 0
            index = group.next
        return 0

    cdef int write_keys(
        self, bytearray out, Py_ssize_t holder, const unsigned char *kept, str handle
    ) except -1:
        cdef Py_ssize_t index = holder + 1, end = self.groups[holder].next, gone = 0
        cdef bint always_stays = self.keeps_keys and not holder
        cdef Group *group
        while index < end and not always_stays:
            group = &self.groups[index]
            gone += 0 if keeps_any(kept, group) else group.count
            index = group.next
        index = holder + 1
        while index < end:
            group = &self.groups[index]
            if always_stays or keeps_any(kept, group):
                # An object that was shortened before has the marker's key, and may hold it once.
                if gone and group.namesake:
                    out += self.compact[group.key:group.namesake]
                    out += dumps(marker(gone, "keys", handle))
                    out += self.compact[group.namesake_end:group.end] + b","
                    gone = 0
                else:
                    self.write_group(out, index, kept, handle)
            index = group.next
        if gone:
            out += MARKER_KEY + dumps(marker(gone, "keys", handle)) + b","
        return 0

    cdef int write_group(
        self, bytearray out, Py_ssize_t index, const unsigned char *kept, str handle
    ) except -1:
        cdef Group *group = &self.groups[index]
        out += self.compact[group.key:group.start if group.is_split else group.end]
        if group.is_split:
            self.write_value(out, index, kept, handle)
        out += b","
        return 0
