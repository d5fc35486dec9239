# cython: boundscheck=True, wraparound=True, cdivision=False
"""JSON as compact text with the place of each value in it, so that pruning only copies spans."""

cimport cython
from libc.stdint cimport INT32_MAX
from libc.stdlib cimport free
from libc.string cimport memcmp, memcpy, memmove, strlen, strncmp

from ctxsvc._core.buffers cimport reserve

from weakref import WeakValueDictionary

cdef enum:
    DEEPEST = 254  # levels, which is as many as orjson writes
    LONG_TEXT = 65536  # bytes, which are worth letting go of the GIL for
    # An outline has at most this many values, and one more for every so many bytes.
    FREE_VALUES = 32768
    BYTES_PER_VALUE = 384
    FINEST_GRAIN = 256  # bytes

cdef object in_use = WeakValueDictionary()  # the outlines of long texts, by the id of the text
cdef const char *HEX_DIGITS = b"0123456789abcdef"
cdef const char *SHORT_ESCAPES = b"btn fr"  # of the characters from 8 to 13
cdef const char *WORDS[6]
WORDS[:] = [b"true", b"false", b"null", b"NaN", b"Infinity", b"-Infinity"]


cdef inline bint is_digit(char byte) noexcept nogil:
    return c"0" <= byte <= c"9"


cdef inline const char *after_digits(const char *at) noexcept nogil:
    """NULL if there are none."""
    if not is_digit(at[0]):
        return NULL
    while is_digit(at[0]):
        at += 1
    return at


cdef const char *after_scalar(const char *at) noexcept nogil:
    """The end of the number or the word at `at`, or NULL."""
    cdef int word
    if not is_digit(at[at[0] == c"-"]):
        for word in range(6):
            if strncmp(at, WORDS[word], strlen(WORDS[word])) == 0:
                return at + strlen(WORDS[word])
        return NULL
    at += at[0] == c"-"
    at = at + 1 if at[0] == c"0" else after_digits(at)
    if at[0] == c".":
        at = after_digits(at + 1)
    if at != NULL and at[0] in b"eE":
        at = after_digits(at + 1 + (at[1] in b"+-"))
    return at


cdef int escaped_unit(const char *at) noexcept nogil:
    """What an escape with four hex digits at `at` stands for, or -1."""
    cdef int unit = 0, place
    if at[0] != c"\\" or at[1] != c"u":
        return -1
    for place in range(2, 6):
        if is_digit(at[place]):
            unit = 16 * unit + at[place] - 48
        elif c"a" <= at[place] | 32 <= c"f":
            unit = 16 * unit + (at[place] | 32) - 87
        else:
            return -1
    return unit


cdef Py_ssize_t write_character(char *out, int code) noexcept nogil:
    """As orjson does inside a string. Gives the number of bytes."""
    cdef Py_ssize_t size, place
    if code == c'"' or code == c"\\" or (8 <= code <= 13 and code != 11):
        out[0], out[1] = c"\\", code if code > 13 else SHORT_ESCAPES[code - 8]
        return 2
    if code < c" ":
        memcpy(out, b"\\u00", 4)
        out[4], out[5] = HEX_DIGITS[code >> 4], HEX_DIGITS[code & 15]
        return 6
    size = 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
    for place in range(size - 1, 0, -1):
        out[place], code = 0x80 | code & 0x3F, code >> 6
    out[0] = code | (0xF00 >> size if size > 1 else 0)
    return size


@cython.final
cdef class Outline:
    """The text is what orjson would write, with numbers and repeated keys as they were.

    Where the values are so many that their places would outweigh the text, it has a `grain`.
    Values no longer than that are not looked into, and neighbours are joined in runs up to it.

    It is written over its source. The zero byte that ends that matches nothing, which stops every
    loop.
    """

    def __dealloc__(self):
        free(self.values)

    cdef bint take_over(self, bytes source) except -1:
        """Nothing else may refer to the source. Gives whether it is JSON."""
        cdef Py_ssize_t size = len(source)
        cdef bint is_json
        self.buffer, self.text = source, source
        if size < LONG_TEXT:
            return self.read(size)
        with nogil:
            is_json = self.read(size)
        return is_json

    cdef bint read(self, Py_ssize_t size) except -1 nogil:
        cdef Py_ssize_t unread
        self.most = FREE_VALUES + size // BYTES_PER_VALUE
        reserve(<void **>&self.values, &self.capacity, min(size // 12, 1024), sizeof(Value))
        while True:
            self.at, self.size, self.count = self.text, 0, 0
            if self.read_value(0, 0, 0):
                return self.peek() == 0 and self.at == self.text + size
            if not self.is_full:
                return False
            unread = self.text + size - self.at
            memmove(self.text + self.size, self.at, unread + 1)
            size, self.is_full = self.size + unread, False
            self.grain = max(<Py_ssize_t>FINEST_GRAIN, 4 * self.grain)

    cdef char peek(self) noexcept nogil:
        while self.at[0] in b" \t\r\n":
            self.at += 1
        return self.at[0]

    cdef bint take(self, char expected) noexcept nogil:
        if self.peek() != expected:
            return False
        self.text[self.size] = expected
        self.at += 1
        self.size += 1
        return True

    cdef void copy_until(self, const char *end) noexcept nogil:
        if self.text + self.size != self.at:
            memmove(self.text + self.size, self.at, end - self.at)
        self.size += end - self.at
        self.at = end

    cdef Py_ssize_t read_string(self) noexcept nogil:
        """Its length in characters, or -1."""
        if self.peek() != c'"':
            return -1
        cdef const unsigned char *at = <const unsigned char *>self.at + 1
        cdef Py_ssize_t characters = 0
        while at[0] != c'"':
            characters += at[0] & 0xC0 != 0x80
            if at[0] < c" ":
                return -1
            if at[0] != c"\\":
                at += 1
            elif at[1] in b'"\\bfnrt':
                at += 2
            else:
                self.copy_until(<const char *>at)
                if not self.read_escape():
                    return -1
                at = <const unsigned char *>self.at
        self.copy_until(<const char *>at + 1)
        return characters

    cdef bint read_escape(self) noexcept nogil:
        """One that orjson may write differently, though never at greater length."""
        cdef bint is_slash = self.at[1] == c"/"
        cdef int code = 47 if is_slash else escaped_unit(self.at), low
        if code < 0:
            return False
        self.at += 2 if is_slash else 6
        low = escaped_unit(self.at) if 0xD800 <= code < 0xDC00 else -1
        if 0xDC00 <= low < 0xE000:
            code = 0x10000 + ((code - 0xD800) << 10) + low - 0xDC00
            self.at += 6
        self.is_unwieldy |= 0xD800 <= code < 0xE000
        self.size += write_character(self.text + self.size, code)
        return True

    cdef bint read_value(self, Py_ssize_t key, Py_ssize_t key_cost, int depth) except -1 nogil:
        cdef Py_ssize_t index = self.count
        cdef const char *end
        cdef Value *value
        if index == self.most:
            self.is_full = True
            return False
        if index == self.capacity:
            reserve(<void **>&self.values, &self.capacity, index + 64, sizeof(Value))
        self.values[index] = Value(key, self.size, 0, key_cost, 0, 0, 0, 0, 0, 1, False)
        self.count += 1
        if self.peek() == c'"':
            if self.read_string() < 0:
                return False
        elif self.take(c"[") or self.take(c"{"):
            if not self.read_members(index, depth):
                return False
        else:
            end = after_scalar(self.at)
            if end == NULL:
                return False
            self.copy_until(end)
            self.values[index].is_atom = True
        value = &self.values[index]
        if depth and self.size - value.start <= self.grain:
            value.is_atom, value.members, self.count = True, 0, index + 1
        value.end, value.next = self.size, self.count
        return True

    cdef bint read_members(self, Py_ssize_t holder, int depth) except -1 nogil:
        cdef bint is_object = self.text[self.size - 1] == c"{"
        cdef Py_ssize_t key, characters, member, last = 0
        if depth == DEEPEST:
            self.is_unwieldy = self.is_too_deep = True
            return False
        while not self.take(c"}" if is_object else c"]"):
            if last and not self.take(c","):
                return False
            key, member, characters = self.size, self.count, 0
            if is_object:
                characters = self.read_string()
                if characters < 0 or not self.take(c":"):
                    return False
            if not self.read_value(key, characters + 3 if is_object else 0, depth + 1):
                return False
            self.values[holder].items += 1
            if last and (depth or self.values[holder].items > FEW_KEYS):
                if self.joins_run(last, member):
                    continue
            self.values[member].previous = last
            self.values[holder].last_member = last = member
            self.values[holder].members += 1
        return True

    cdef bint joins_run(self, Py_ssize_t last, Py_ssize_t member) noexcept nogil:
        """Adds the member that has just been read to the one before, if the grain allows."""
        cdef Value *run = &self.values[last]
        if self.size - run.key > self.grain:
            return False
        run.end, run.run, self.count = self.size, run.run + 1, member
        return True

    cdef bint has_key(self, Py_ssize_t member, const char *key, Py_ssize_t size) noexcept:
        """`key` has its quotes and its colon."""
        cdef Value *value = &self.values[member]
        if value.run > 1 or value.start - value.key != size:
            return False
        return memcmp(self.text + value.key, key, size) == 0


cdef bint may_be_json(str text):
    cdef Py_UCS4 character
    for character in text:
        if character not in " \t\r\n":
            return character in '{["'
    return False


cdef Outline outline_of(str text):
    """None unless the text is a JSON string, array or object.

    One that `is_unwieldy` has nothing else to go by: it nests too deeply to be written again, is
    too long, or holds half of a surrogate pair.
    """
    if len(text) < 2 or not may_be_json(text):  # Python shares the bytes of one character
        return None
    if len(text) < LONG_TEXT:
        return read_outline(text)
    # It holds a copy of the text, so all who use a long one at once share it.
    cdef Outline outline = in_use.get(id(text))
    if outline is None and (outline := read_outline(text)) is not None:
        outline.source, in_use[id(text)] = text, outline
    return outline


cdef Outline read_outline(str text):
    cdef Outline outline = Outline.__new__(Outline)
    cdef bytes source
    try:
        source = text.encode()
    except UnicodeEncodeError:
        source, outline.is_unwieldy = text.encode("utf-8", "surrogatepass"), True
    if len(source) > INT32_MAX:
        outline.is_unwieldy = True
        return outline
    return outline if outline.take_over(source) or outline.is_too_deep else None


def compact_text(bytes text not None, Py_ssize_t start, Py_ssize_t end):
    """Of the JSON value at that span, as a view of bytes. None if it cannot be had so."""
    if not 0 <= start < end - 1 < len(text) <= INT32_MAX:
        return None
    cdef Outline outline = Outline.__new__(Outline)
    outline.grain = INT32_MAX
    if not outline.take_over((<const char *>text)[start:end]) or outline.is_unwieldy:
        return None
    return memoryview(outline.buffer)[:outline.size]
