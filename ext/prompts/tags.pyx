"""Substring search for tags over many texts, and the order of the texts by their tags.

A tag with no space lies inside one space-separated word. So only the distinct words are scanned,
and each hit names the texts that hold that word. A tag with spaces is looked up by its longest
word and confirmed in the texts found.

The distinct words are scanned in blocks, and only in those that hold every trigram of the tag.
"""

from cpython.array cimport array, clone
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.stdlib cimport free
from libc.string cimport memchr

from ctxsvc._core.buffers cimport reserve
from ctxsvc._core.indexes cimport shorten
from ctxsvc._core.keys cimport KeyTable
from ctxsvc._core.scripts cimport is_letter_or_digit, is_unspaced

import numpy as np


cdef extern from "find_bytes.h" nogil:
    const char *find_bytes(const char *, const char *, const char *, size_t, bint)

cdef enum:
    BLOCK_WORDS = 64
    TRIGRAM_BITS = 12

cdef array NO_SCORES = array("i"), NO_INDEXES = array("q")


cdef inline uint32_t trigram_at(const char *at) noexcept nogil:
    cdef const uint8_t *three = <const uint8_t *>at
    cdef uint32_t spread = (three[0] | three[1] << 8 | three[2] << 16) * 0x9E3779B1U
    return spread >> (32 - TRIGRAM_BITS)


cdef inline Py_UCS4 character_at(const uint8_t *at) noexcept nogil:
    cdef int extra = (at[0] >= 0xC0) + (at[0] >= 0xE0) + (at[0] >= 0xF0), i
    cdef unsigned code = at[0] & (0x3F >> extra) if extra else at[0]
    for i in range(1, extra + 1):
        code = code << 6 | at[i] & 0x3F
    return code


cdef inline bint continues_word(const char *at) noexcept nogil:
    cdef const uint8_t *lead = <const uint8_t *>at
    while lead[0] & 0xC0 == 0x80:
        lead -= 1
    cdef Py_UCS4 character = character_at(lead)
    return not is_unspaced(character) and is_letter_or_digit(character)


cdef class TagIndex:
    """Texts and tags are UTF-8 that the caller has already folded."""

    cdef KeyTable words
    cdef bytes joined
    cdef const char *text
    cdef int64_t[::1] text_starts, holder_starts
    cdef int32_t[::1] holders  # for each word, the texts that hold it
    cdef uint8_t[:, ::1] trigrams  # for each hashed trigram, a bit for each block that holds it
    cdef Py_ssize_t size
    cdef bint vector

    def __cinit__(self, list texts not None, bint vector=True):
        self.vector = vector
        self.size = len(texts)
        self.words = KeyTable()
        self.joined = b" ".join(texts) + b" "
        self.text = self.joined
        self.text_starts = np.cumsum([0] + [len(text) + 1 for text in texts], dtype=np.int64)
        self.index_words()
        self.index_trigrams()

    cdef index_words(self):
        cdef int32_t *pairs = NULL  # word, text
        cdef int32_t *last_text = NULL
        cdef Py_ssize_t count = 0, capacity = 0, word_capacity = 0, text, i, known
        cdef const char *at
        cdef const char *end
        cdef const char *space
        cdef int32_t word
        cdef int64_t[::1] starts
        try:
            with nogil:
                for text in range(self.size):
                    at = self.text + self.text_starts[text]
                    end = self.text + self.text_starts[text + 1]
                    while at < end:
                        space = <const char *>memchr(at, 32, end - at)
                        known = self.words.size
                        word = self.words.intern(at, space - at)
                        at = space + 1
                        reserve(<void **>&last_text, &word_capacity, word + 1, 4)
                        if word == known or last_text[word] != text:
                            last_text[word] = text
                            reserve(<void **>&pairs, &capacity, count + 1, 8)
                            pairs[2 * count] = word
                            pairs[2 * count + 1] = text
                            count += 1
            starts = self.holder_starts = np.zeros(self.words.size + 2, np.int64)
            self.holders = np.empty(count, np.int32)
            with nogil:
                for i in range(count):
                    starts[pairs[2 * i] + 2] += 1
                for i in range(self.words.size):
                    starts[i + 2] += starts[i + 1]
                for i in range(count):
                    self.holders[starts[pairs[2 * i] + 1]] = pairs[2 * i + 1]
                    starts[pairs[2 * i] + 1] += 1
        finally:
            free(pairs)
            free(last_text)

    cdef index_trigrams(self):
        cdef Py_ssize_t stripes = self.words.size // (8 * BLOCK_WORDS) + 1, word, block, at
        self.trigrams = np.zeros((1 << TRIGRAM_BITS, stripes), np.uint8)
        with nogil:
            for word in range(self.words.size):
                block = word // BLOCK_WORDS
                for at in range(self.words.starts[word], self.words.starts[word + 1] - 3):
                    self.trigrams[trigram_at(self.words.text + at), block // 8] |= 1 << block % 8

    cdef const char *find(
        self, const char *start, const char *end, const char *tag, size_t length, bint whole
    ) noexcept nogil:
        """The first hit in a span that begins a word and ends in a space."""
        cdef const char *at = start
        while True:
            at = find_bytes(at, end - 1, tag, length, self.vector)
            if at == NULL or not whole:
                return at
            if not (at > start and continues_word(at - 1) or continues_word(at + length)):
                return at
            at += 1

    cdef void mark_holders(
        self, const char *piece, Py_ssize_t length, bint whole, uint8_t *marks
    ) noexcept nogil:
        cdef Py_ssize_t stripe, i
        cdef uint8_t blocks
        for stripe in range(self.trigrams.shape[1]):
            blocks = 0xFF
            for i in range(length - 2):
                blocks &= self.trigrams[trigram_at(piece + i), stripe]
            for i in range(8 if blocks else 0):
                if blocks >> i & 1:
                    self.mark_block((8 * stripe + i) * BLOCK_WORDS, piece, length, whole, marks)

    cdef void mark_block(
        self, Py_ssize_t word, const char *piece, size_t length, bint whole, uint8_t *marks
    ) noexcept nogil:
        cdef const char *words = self.words.text
        cdef const int64_t *starts = self.words.starts
        cdef const int32_t *holders = &self.holders[0]
        cdef const char *hit
        cdef Py_ssize_t stop = min(word + BLOCK_WORDS, self.words.size), i
        while word < stop:
            hit = self.find(words + starts[word], words + starts[stop], piece, length, whole)
            if hit == NULL:
                return
            while words + starts[word + 1] <= hit:
                word += 1
            for i in range(self.holder_starts[word], self.holder_starts[word + 1]):
                marks[holders[i]] = 1
            word += 1

    def search(self, list tags not None, bint whole_words):
        """A matrix of 0 and 1, with a row for each tag and a column for each text."""
        found = np.zeros((len(tags), self.size), np.uint8)
        cdef uint8_t[:, ::1] marks = found
        cdef bytes tag, piece
        cdef const char *tag_text
        cdef const char *piece_text
        cdef Py_ssize_t row, tag_length, piece_length, i
        for row in range(len(tags) if self.size else 0):
            tag = tags[row]
            piece = max(tag.split(b" "), key=len)
            tag_text, tag_length, piece_text, piece_length = tag, len(tag), piece, len(piece)
            if not piece_length:
                raise ValueError("a tag must not be blank")
            with nogil:
                self.mark_holders(piece_text, piece_length, whole_words, &marks[row, 0])
                for i in range(self.size if piece_length < tag_length else 0):
                    if marks[row, i]:
                        marks[row, i] = NULL != self.find(
                            self.text + self.text_starts[i],
                            self.text + self.text_starts[i + 1],
                            tag_text,
                            tag_length,
                            whole_words,
                        )
        return found

    @property
    def nbytes(self):
        lists = self.holders.nbytes + self.holder_starts.nbytes + self.trigrams.nbytes
        return len(self.joined) + self.words.nbytes + lists


def rank(const uint8_t[:, ::1] marks not None, const uint8_t[::1] weights not None, int always):
    """Scores each column as its marks times its weight, and orders those above zero.

    A weight of `always` outranks every score. Returns the order, highest first with ties by
    index, and the scores.
    """
    cdef Py_ssize_t n = weights.shape[0], row, i, matched = 0
    cdef int32_t top = marks.shape[0] * always + 1, score
    if marks.shape[1] != n:
        raise ValueError("marks must have a column for each weight")
    cdef array result = clone(NO_SCORES, n, True), ordered = clone(NO_INDEXES, n, False)
    cdef array scratch = clone(NO_INDEXES, n + top + 3, True)
    cdef int32_t *scores = <int32_t *>result.data.as_voidptr
    cdef long long *order = ordered.data.as_longlongs
    cdef long long *hits = scratch.data.as_longlongs
    cdef long long *places = hits + n + 1
    with nogil:
        for row in range(marks.shape[0] if n else 0):
            add_row(scores, &marks[row, 0], n)
        for i in range(n):
            score = top if weights[i] >= always else min(top, scores[i] * weights[i])
            scores[i] = score
            hits[matched] = i
            matched += score > 0
        for i in range(matched):
            places[top - scores[hits[i]] + 1] += 1
        for i in range(top):
            places[i + 1] += places[i]
        for i in range(matched):
            score = top - scores[hits[i]]
            order[places[score]] = hits[i]
            places[score] += 1
    shorten(ordered, matched)
    return ordered, result


cdef inline void add_row(int32_t *totals, const uint8_t *row, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        totals[i] += row[i]
