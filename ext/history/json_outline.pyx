# cython: boundscheck=True, wraparound=True, cdivision=False
"""JSON as compact text with the place of each value in it, so that pruning only copies spans."""

cimport cython
from libc.stdlib cimport free, malloc
from libc.string cimport memcmp, memcpy, strlen, strncmp

from ctxsvc._core.buffers cimport reserve

import orjson

cdef extern from "Python.h":
    const char *PyUnicode_AsUTF8AndSize(object text, Py_ssize_t *size) except NULL

cdef enum:
    # Past these, text is left to the parser.
    DEEPEST = 64
    MOST_KEYS_COMPARED = 64

cdef const char *WORDS[6]
WORDS[:] = [b"true", b"false", b"null", b"NaN", b"Infinity", b"-Infinity"]


cdef inline bint is_digit(char byte) noexcept:
    return c"0" <= byte <= c"9"


cdef inline const char *after_digits(const char *at) noexcept:
    """NULL if there are none."""
    if not is_digit(at[0]):
        return NULL
    while is_digit(at[0]):
        at += 1
    return at


cdef const char *after_scalar(const char *at) noexcept:
    """The end of the number or the word at `at`, or NULL."""
    cdef const char *word
    if not is_digit(at[at[0] == c"-"]):
        for word in WORDS:
            if strncmp(at, word, strlen(word)) == 0:
                return at + strlen(word)
        return NULL
    at += at[0] == c"-"
    at = at + 1 if at[0] == c"0" else after_digits(at)
    if at[0] == c".":
        at = after_digits(at + 1)
    if at != NULL and at[0] in b"eE":
        at = after_digits(at + 1 + (at[1] in b"+-"))
    return at


@cython.final
cdef class Outline:
    """The text is what orjson would write of the parsed value, with numbers as they were.

    Reading drops the space between tokens and changes nothing else. So it gives up on a repeated
    key, and on an escape that orjson might write differently, unless `is_normal` says that orjson
    wrote the text. The zero byte that ends the source matches nothing, which stops every loop.
    """

    def __dealloc__(self):
        free(self.text)
        free(self.values)

    cdef bint read(self, const char *source, Py_ssize_t size) except -1:
        self.at = source
        if self.peek() not in b'{["':
            return False
        self.text = <char *>malloc(size)
        if self.text == NULL:
            raise MemoryError()
        reserve(<void **>&self.values, &self.capacity, min(size // 12, 1024), sizeof(Value))
        return self.read_value(0, 0, 0) and self.peek() == 0 and self.at == source + size

    cdef char peek(self) noexcept:
        while self.at[0] in b" \t\r\n":
            self.at += 1
        return self.at[0]

    cdef bint take(self, char expected) noexcept:
        if self.peek() != expected:
            return False
        self.text[self.size] = expected
        self.at += 1
        self.size += 1
        return True

    cdef void copy_until(self, const char *end) noexcept:
        memcpy(self.text + self.size, self.at, end - self.at)
        self.size += end - self.at
        self.at = end

    cdef Py_ssize_t read_string(self) noexcept:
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
            elif self.is_normal:
                at += 6
            else:
                return -1
        self.copy_until(<const char *>at + 1)
        return characters

    cdef bint read_value(self, Py_ssize_t key, Py_ssize_t key_cost, int depth) except -1:
        cdef Py_ssize_t index = self.count
        cdef const char *end
        if index == self.capacity:
            reserve(<void **>&self.values, &self.capacity, index + 64, sizeof(Value))
        self.values[index] = Value(key, self.size, 0, key_cost, 0, 0, 0, 0, 0)
        self.count += 1
        if self.peek() == c'"':
            if self.read_string() < 0:
                return False
        elif self.take(c"[") or self.take(c"{"):
            if (depth == DEEPEST and not self.is_normal) or not self.read_members(index, depth):
                return False
        else:
            end = after_scalar(self.at)
            if end == NULL:
                return False
            self.copy_until(end)
        self.values[index].end, self.values[index].next = self.size, self.count
        return True

    cdef bint read_members(self, Py_ssize_t holder, int depth) except -1:
        cdef bint is_object = self.text[self.size - 1] == c"{"
        cdef Py_ssize_t key, characters, member
        while not self.take(c"}" if is_object else c"]"):
            if self.values[holder].members and not self.take(c","):
                return False
            key, member, characters = self.size, self.count, 0
            if is_object:
                characters = self.read_string()
                if characters < 0 or not self.take(c":") or self.may_repeat(holder, key):
                    return False
            if not self.read_value(key, characters + 3 if is_object else 0, depth + 1):
                return False
            self.values[member].previous = self.values[holder].last_member
            self.values[holder].last_member = member
            self.values[holder].members += 1
        return True

    cdef bint may_repeat(self, Py_ssize_t holder, Py_ssize_t key) noexcept:
        """Whether the key that has just been read may be that of an earlier member."""
        cdef Py_ssize_t member = self.values[holder].last_member
        if self.is_normal:
            return False
        if self.values[holder].members >= MOST_KEYS_COMPARED:
            return True
        while member and not self.has_key(member, self.text + key, self.size - key):
            member = self.values[member].previous
        return member != 0

    cdef bint has_key(self, Py_ssize_t member, const char *key, Py_ssize_t size) noexcept:
        """`key` has its quotes and its colon."""
        cdef Value *value = &self.values[member]
        return value.start - value.key == size and memcmp(self.text + value.key, key, size) == 0


cdef Outline outline_as_written(str text):
    """None for text that is not JSON, and for JSON that must be parsed and written first."""
    cdef Outline outline = Outline.__new__(Outline)
    cdef Py_ssize_t size = 0
    cdef const char *source
    try:
        source = PyUnicode_AsUTF8AndSize(text, &size)
    except UnicodeEncodeError:
        return None
    return outline if outline.read(source, size) else None


cdef Outline outline_of_value(value):
    cdef Outline outline = Outline.__new__(Outline)
    cdef bytes written = orjson.dumps(value)
    outline.is_normal = True
    if not outline.read(written, len(written)):
        raise AssertionError("orjson wrote JSON that cannot be outlined")
    return outline
