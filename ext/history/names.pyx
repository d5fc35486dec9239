"""Finds the names and lines in a text, and scores pieces of text by them.

A name is a path or an identifier that no dictionary has, so one that a model cannot guess:
`src/app.py`, `get_user`, `HttpError`, `HB4471`.
"""

from cpython.array cimport array, clone, resize_smart
from libc.math cimport sqrt
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport calloc, free

from ctxsvc._core.hashing cimport mix
from ctxsvc._core.scripts cimport (
    is_digit, is_letter_or_digit, is_lower, is_space, is_unspaced, is_upper
)


cdef enum:
    SHORTEST_NAME = 4
    LONGEST_IDENTIFIER = 64  # anything longer is encoded data
    LONGEST_PATH = 160
    LONGEST_EXTENSION = 4
    SHORTEST_LINE = 12  # without its spaces; shorter lines recur by chance

cdef array NO_HASHES = array("Q"), NO_SCORES = array("f")


cdef inline bint in_word(Py_UCS4 character) noexcept:
    return character == "_" or is_letter_or_digit(character) and not is_unspaced(character)


cdef inline bint joins_words(Py_UCS4 character) noexcept:
    return character == "/" or character == "." or character == "-"


cdef bint is_identifier(str text, Py_ssize_t start, Py_ssize_t end) noexcept:
    cdef bint has_letter = False, is_odd = False
    cdef Py_ssize_t i
    if not SHORTEST_NAME <= end - start <= LONGEST_IDENTIFIER:
        return False
    for i in range(start, end):
        if text[i] == "_" or is_digit(text[i]):
            is_odd = True
        else:
            has_letter = True
            if i > start and is_upper(text[i]):
                is_odd |= is_lower(text[i - 1]) or i + 1 < end and is_lower(text[i + 1])
    return has_letter and is_odd


cdef bint is_path(str text, Py_ssize_t start, Py_ssize_t end) noexcept:
    """Words around a slash, or a word and a short extension."""
    cdef Py_ssize_t i, dot = -1, dots = 0
    cdef bint has_slash = False, has_letter = False
    if not SHORTEST_NAME <= end - start <= LONGEST_PATH:
        return False
    for i in range(start, end):
        if text[i] == ".":
            dot, dots = i, dots + 1
        has_slash |= text[i] == "/"
        has_letter |= is_lower(text[i]) or is_upper(text[i])
    if has_slash or dots != 1:
        return has_slash and has_letter
    return dot - start > 1 and end - dot - 1 <= LONGEST_EXTENSION and is_lower(text[dot + 1])


def names_in(str text not None):
    """Each name once, in order of first use. A path gives the identifiers inside it too."""
    cdef dict found = {}
    cdef Py_ssize_t at = 0, n = len(text), start, word
    while at < n:
        if not in_word(text[at]):
            at += 1
            continue
        start = at - (at > 0 and text[at - 1] == "/")
        while True:
            word = at
            while at < n and in_word(text[at]):
                at += 1
            if is_identifier(text, word, at):
                found[text[word:at]] = None
            if not (at + 1 < n and joins_words(text[at]) and in_word(text[at + 1])):
                break
            at += 1
        if is_path(text, start, at):
            found[text[start:at]] = None
    return tuple(found)


def lines_in(str text not None):
    """A hash for each line that is long enough to tell. Spaces and a line number do not count."""
    cdef array hashes = clone(NO_HASHES, 0, False)
    cdef Py_ssize_t at, n = len(text), length = 0, count = 0
    cdef uint64_t line = 0
    cdef Py_UCS4 character
    for at in range(n + 1):
        character = text[at] if at < n else "\n"
        if character == "\n":
            if length >= SHORTEST_LINE:
                resize_smart(hashes, count + 1)
                hashes.data.as_ulonglongs[count] = line | 1
                count += 1
            line = length = 0
        elif not is_space(character) and (length or not (is_digit(character) or character == ":")):
            line = mix(line, <uint64_t>character)
            length += 1
    return hashes


def use_of(list pieces not None, dict uses not None):
    """How much each piece's names are used. A name's worth is shared by the pieces that hold it."""
    cdef array scores = clone(NO_SCORES, len(pieces), True)
    cdef dict holders = {}
    cdef Py_ssize_t i
    cdef double total
    for names in pieces:
        for name in <tuple?>names:
            if name in uses:
                holders[name] = <Py_ssize_t>holders.get(name, 0) + 1
    for i in range(len(scores)):
        total = 0
        for name in <tuple?>pieces[i]:
            count = holders.get(name)
            if count is not None:
                total += sqrt(<double>uses[name] / <double>count)
        scores.data.as_floats[i] = total
    return scores


def smoothed(const float[::1] scores not None, const int64_t[::1] groups not None, float fade):
    """Each score with those of its group's other members, which fade with each step away."""
    cdef Py_ssize_t n = scores.shape[0], i
    if groups.shape[0] != n:
        raise ValueError("every score needs a group")
    cdef array result = clone(NO_SCORES, n, True)
    cdef float carried = 0
    for i in range(n):
        carried = scores[i] + (fade * carried if i and groups[i] == groups[i - 1] else 0)
        result.data.as_floats[i] = carried
    for i in range(n - 1, -1, -1):
        carried = fade * carried if i + 1 < n and groups[i] == groups[i + 1] else 0
        result.data.as_floats[i] += carried
        carried += scores[i]
    return result


cdef class Lines:
    """A set of the hashes that `lines_in` gives."""

    cdef uint64_t *slots
    cdef size_t mask, count

    def __dealloc__(self):
        free(self.slots)

    cdef inline uint64_t *slot(self, uint64_t line) noexcept:
        cdef size_t place = (line >> 8) & self.mask
        while self.slots[place] and self.slots[place] != line:
            place = (place + 1) & self.mask
        return &self.slots[place]

    cdef int grow(self) except -1:
        cdef uint64_t *old = self.slots
        cdef size_t size = self.mask + 1 if old else 0, i
        cdef uint64_t *grown = <uint64_t *>calloc(max(1024, 4 * size), sizeof(uint64_t))
        if grown == NULL:
            raise MemoryError()
        self.slots, self.mask = grown, max(1024, 4 * size) - 1
        for i in range(size):
            if old[i]:
                self.slot(old[i])[0] = old[i]
        free(old)
        return 0

    def add(self, const unsigned long long[::1] lines not None):
        cdef Py_ssize_t i
        cdef uint64_t *place
        for i in range(lines.shape[0]):
            if 2 * self.count >= self.mask:
                self.grow()
            place = self.slot(lines[i])
            self.count += place[0] == 0
            place[0] = lines[i]

    def share_of(self, const unsigned long long[::1] lines not None):
        """The part of these lines that is in the set, from 0 to 1."""
        cdef Py_ssize_t i, known = 0
        if self.slots == NULL or not lines.shape[0]:
            return 0.0
        for i in range(lines.shape[0]):
            known += self.slot(lines[i])[0] != 0
        return <double>known / lines.shape[0]
