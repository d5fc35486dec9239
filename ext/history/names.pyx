"""Finds the names and lines in a text, and spreads scores over neighbours.

A name is a path or an identifier that no dictionary has, so one that a model cannot guess:
`src/app.py`, `get_user`, `HttpError`, `HB4471`.
"""

cimport cython
from cpython.array cimport array, clone
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_KIND
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free

from ctxsvc._core.buffers cimport reserve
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
    MULTIPLIER = 1000003

cdef enum:  # what a name that only a tool wrote may have, or else one that was used
    MOST_WORDS = 5
    LONGEST_WORD = 20
    MOST_WORDS_IF_USED = 16

cdef enum:  # kinds of character, as bits
    LOWER = 1
    UPPER = 2
    UNCASED = 4
    ODD = 8  # a digit or an underscore
    SPACE = 16
    JOINING = 32  # the words of a path
    LETTER = LOWER | UPPER | UNCASED
    IN_WORD = LETTER | ODD

ctypedef fused Char:
    uint8_t
    uint16_t
    uint32_t

cdef array NO_SCORES = array("f")
cdef frozenset SMALL_WORDS = frozenset("all and do must never not now please the you your".split())


cdef uint8_t looked_up(Py_UCS4 character) noexcept:
    if character == "_" or is_digit(character):
        return ODD
    if is_letter_or_digit(character) and not is_unspaced(character):
        return UPPER if is_upper(character) else LOWER if is_lower(character) else UNCASED
    return SPACE if is_space(character) else JOINING if character in "/.-" else 0


cdef uint8_t[128] ASCII_KINDS, ASCII_WEIGHTS
for _code in range(128):
    ASCII_KINDS[_code] = looked_up(_code)
    ASCII_WEIGHTS[_code] = 1 if ASCII_KINDS[_code] & (LOWER | SPACE) else 3


cdef inline uint8_t kind_of(Py_UCS4 character) noexcept:
    return ASCII_KINDS[<unsigned>character] if character < 128 else looked_up(character)


cdef bint has_inner_capital(const Char *text, Py_ssize_t start, Py_ssize_t end) noexcept:
    cdef Py_ssize_t i
    for i in range(start + 1, end):
        if kind_of(text[i]) == UPPER:
            if kind_of(text[i - 1]) == LOWER or (i + 1 < end and kind_of(text[i + 1]) == LOWER):
                return True
    return False


cdef inline bint is_identifier(
    const Char *text, Py_ssize_t start, Py_ssize_t end, int kinds
) noexcept:
    if not (kinds & (ODD | UPPER) and kinds & LETTER):
        return False
    if not SHORTEST_NAME <= end - start <= LONGEST_IDENTIFIER:
        return False
    return kinds & ODD or has_inner_capital(text, start, end)


cdef bint is_path(const Char *text, Py_ssize_t start, Py_ssize_t end, int kinds) noexcept:
    """Words around a slash, or a word and a short extension."""
    cdef Py_ssize_t i, dot = -1, dots = 0
    cdef bint has_slash = False
    if not SHORTEST_NAME <= end - start <= LONGEST_PATH:
        return False
    for i in range(start, end):
        if text[i] == c".":
            dot, dots = i, dots + 1
        has_slash |= text[i] == c"/"
    if has_slash or dots != 1:
        return has_slash and kinds & (LOWER | UPPER)
    is_short = end - dot - 1 <= LONGEST_EXTENSION
    return dot - start > 1 and is_short and kind_of(text[dot + 1]) == LOWER


cdef inline int note(Found found, const Char *text, Py_ssize_t start, Py_ssize_t end) except -1:
    cdef uint64_t state = 0
    cdef Py_ssize_t i
    for i in range(start, end):
        state = state * MULTIPLIER + text[i]
    if found.count == found.capacity:
        reserve(<void **>&found.names, &found.capacity, found.count + 64, sizeof(Name))
    found.names[found.count] = Name(mix(state, end - start), start, end)
    found.count += 1
    return 0


cdef int find_names(Found found, const Char *text, Py_ssize_t n) except -1:
    """The zero that ends a string is in no word, which stops the loops."""
    cdef Py_ssize_t at = 0, start, word, paused_at = 0
    cdef int kinds, of_word, kind
    while found.count < MOST_NAMES:
        while at < n and not kind_of(text[at]) & IN_WORD:
            at += 1
        if at == n:
            break
        if at - paused_at > 2**20:
            with nogil:  # so that a huge text does not hold up other threads
                paused_at = at
        start, kinds = at - (at > 0 and text[at - 1] == c"/"), 0
        while True:
            word, of_word, kind = at, 0, kind_of(text[at])
            while kind & IN_WORD:
                of_word, at = of_word | kind, at + 1
                kind = kind_of(text[at])
            kinds |= of_word
            if is_identifier(text, word, at, of_word):
                note(found, text, word, at)
            if not (kind == JOINING and kind_of(text[at + 1]) & IN_WORD):
                break
            at += 1
        if start < word and is_path(text, start, at, kinds):
            note(found, text, start, at)
    return 0


@cython.final
@cython.no_gc
cdef class Found:
    """The names of the text that was last scanned, with repeats."""

    def __dealloc__(self):
        free(self.names)

    cdef int scan(self, str text) except -1:
        """A path gives the identifiers inside it too."""
        cdef void *data = PyUnicode_DATA(text)
        self.count = 0
        if PyUnicode_KIND(text) == 1:
            return find_names(self, <const uint8_t *>data, len(text))
        if PyUnicode_KIND(text) == 2:
            return find_names(self, <const uint16_t *>data, len(text))
        return find_names(self, <const uint32_t *>data, len(text))


cdef int64_t find_lines(const Char *text, Py_ssize_t n, Hashes *hashes) except -1:
    cdef Py_ssize_t at = 0, length
    cdef uint64_t line
    cdef int64_t weight = 0
    cdef bint is_said
    while at <= n:
        while at < n and text[at] != c"\n" and is_before_line(text[at]):
            weight, at = weight + weight_of(text[at]), at + 1
        line = length = 0
        while at < n and text[at] != c"\n":
            # With no branch, since spaces come at random.
            is_said = kind_of(text[at]) != SPACE
            line = line * (MULTIPLIER if is_said else 1) + text[at] * is_said
            length, weight, at = length + is_said, weight + weight_of(text[at]), at + 1
        if length >= SHORTEST_LINE:
            add_hash(hashes, mix(line, length))
        weight, at = weight + weight_of(c"\n"), at + 1
    return weight


cdef inline bint is_before_line(Py_UCS4 character) noexcept:
    return kind_of(character) == SPACE or character == ":" or is_digit(character)


cdef inline int weight_of(Py_UCS4 character) noexcept:
    return ASCII_WEIGHTS[<unsigned>character] if character < 128 else 5


cdef int64_t scan_lines(str text, Hashes *hashes) except -1:
    """Adds a hash for each line that is long enough to tell. Spaces and a line number do not
    count. Gives a weight that is roughly in proportion to the text's tokens."""
    cdef void *data = PyUnicode_DATA(text)
    if PyUnicode_KIND(text) == 1:
        return find_lines(<const uint8_t *>data, len(text), hashes)
    if PyUnicode_KIND(text) == 2:
        return find_lines(<const uint16_t *>data, len(text), hashes)
    return find_lines(<const uint32_t *>data, len(text), hashes)


cpdef bint could_be_sentence(str name, bint is_used) except -1:
    """A word is two or more letters, and a capital after a small letter begins one."""
    cdef Py_ssize_t at = 0, start
    cdef list words = []
    while at < len(name):
        start, at = at, at + 1
        if kind_of(name[start]) & LETTER:
            while at < len(name) and kind_of(name[at]) & LETTER:
                if kind_of(name[at]) == UPPER and kind_of(name[at - 1]) != UPPER:
                    break
                at += 1
            if at - start > 1:
                words.append(name[start:at])
    if is_used:
        return len(words) > MOST_WORDS_IF_USED
    if len(words) > MOST_WORDS or len(name) > LONGEST_IDENTIFIER:
        return True
    for word in words:
        if len(word) > LONGEST_WORD or (len(words) > 3 and word.lower() in SMALL_WORDS):
            return True
    return False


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
