"""Turns text into hashed search terms: words, and runs of four characters.

An identifier gives its parts (`getUserId`, `get_user_id`), and itself as both kinds of term.
Scripts without spaces give character pairs as both kinds, and single characters as runs. So does
Korean, which joins particles and compounds to its words.
"""

from cpython.array cimport array, clone, resize_smart
from cpython.object cimport Py_SIZE
from libc.stdint cimport uint64_t
from libc.stdlib cimport calloc, free

from ctxsvc._core.hashing cimport mix
from ctxsvc._core.scripts cimport (
    is_digit, is_letter_or_digit, is_lower, is_unspaced, is_upper, to_lower
)


cdef enum:
    RUN = 4
    LONGEST_WORD = 64  # anything longer is encoded data, and is one term
    REMEMBERED = 1 << 18

cdef array NO_TERMS = array("Q")

cdef struct Stemmed:
    uint64_t word, stem


cdef inline bint goes_in_pairs(Py_UCS4 character) noexcept:
    return is_unspaced(character) or 0xAC00 <= <unsigned>character <= 0xD7A3


cdef inline int push(array terms, uint64_t term) except -1:
    cdef Py_ssize_t size = Py_SIZE(terms)
    resize_smart(terms, size + 1)
    terms.data.as_ulonglongs[size] = term
    return 0


cdef uint64_t hash_of(str text, Py_ssize_t start, Py_ssize_t end) noexcept:
    cdef uint64_t term = 0
    cdef Py_ssize_t i
    for i in range(start, end):
        if text[i] != "_":
            term = mix(term, <uint64_t>to_lower(text[i]))
    return term


cdef bint begins_part(str text, Py_ssize_t at, Py_ssize_t end) noexcept:
    cdef Py_UCS4 previous = text[at - 1], current = text[at]
    if previous == "_" or current == "_" or is_digit(previous) != is_digit(current):
        return True
    return is_upper(current) and (is_lower(previous) or at + 1 < end and is_lower(text[at + 1]))


cdef class Analyzer:
    """`stem` takes a lower-case word to its stem, or to "" if the word is too common to index."""

    cdef object stem
    cdef Stemmed *stems  # each word has one place, and takes it from any other

    def __cinit__(self, stem not None):
        self.stem = stem
        self.stems = <Stemmed *>calloc(REMEMBERED, sizeof(Stemmed))
        if self.stems == NULL:
            raise MemoryError()

    def __dealloc__(self):
        free(self.stems)

    cdef uint64_t stem_of(self, str text, Py_ssize_t start, Py_ssize_t end) except? 0:
        cdef uint64_t word = hash_of(text, start, end)
        cdef Stemmed *known = self.stems + word % REMEMBERED
        if is_digit(text[start]):
            return word  # a number has no ending
        if known.word != word:
            stem = <str>self.stem(text[start:end].lower())
            known[0] = Stemmed(word, hash_of(stem, 0, len(stem)))
        return known.stem

    cdef int add_part(
        self, str text, Py_ssize_t start, Py_ssize_t end, array words, array runs
    ) except -1:
        cdef uint64_t run, stem = self.stem_of(text, start, end)
        cdef Py_ssize_t i, j
        if not stem:
            return 0
        push(words, stem)
        # The runs take in the word's two edges, so that a short word has one too.
        for i in range(start - 1, max(start, end + 2 - RUN)):
            run = 0
            for j in range(i, i + RUN):
                run = mix(run, <uint64_t>to_lower(text[j]) if start <= j < end else 32)
            push(runs, run)
        return 0

    def terms(self, str text not None):
        """The words and the runs, in order and with repeats."""
        cdef array words = clone(NO_TERMS, 0, False), runs = clone(NO_TERMS, 0, False)
        cdef Py_ssize_t at = 0, n = len(text), start, part, i
        while at < n:
            start = at
            at += 1
            if goes_in_pairs(text[start]) and is_letter_or_digit(text[start]):
                push(runs, hash_of(text, start, at))
                if at < n and goes_in_pairs(text[at]) and is_letter_or_digit(text[at]):
                    push(words, hash_of(text, start, at + 1))
                    push(runs, hash_of(text, start, at + 1))
            elif is_letter_or_digit(text[start]):
                while at < n and (
                    is_letter_or_digit(text[at]) and not goes_in_pairs(text[at]) or text[at] == "_"
                ):
                    at += 1
                part = start
                for i in range(start + 1, at + 1 if at - start <= LONGEST_WORD else 0):
                    if i == at or begins_part(text, i, at):
                        if text[part] != "_":
                            self.add_part(text, part, i, words, runs)
                        part = i if i < at else part
                if part > start or at - start > LONGEST_WORD:
                    push(words, hash_of(text, start, at))
                    push(runs, hash_of(text, start, at))
        return words, runs


def distinct(array terms not None):
    """Each term once, in order of first use."""
    cdef Py_ssize_t size = len(terms), i, j
    if size > 256 or terms.ob_descr.typecode != b"Q":
        return array("Q", dict.fromkeys(terms))
    cdef array found = clone(NO_TERMS, size, False)
    cdef Py_ssize_t count = 0
    for i in range(size):
        j = 0
        found.data.as_ulonglongs[count] = terms.data.as_ulonglongs[i]
        while found.data.as_ulonglongs[j] != terms.data.as_ulonglongs[i]:
            j += 1
        count += j == count
    resize_smart(found, count)
    return found
