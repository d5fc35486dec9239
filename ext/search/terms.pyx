"""Turns text into hashed search terms: words, and runs of four characters.

An identifier gives its parts (`getUserId`, `get_user_id`), and itself as both kinds of term.
Scripts without spaces give character pairs as both kinds, and single characters as runs. So does
Korean, which joins particles and compounds to its words.
"""

cimport cython
from cpython.array cimport array, clone, resize_smart
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_KIND
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

from ctxsvc._core.buffers cimport reserve
from ctxsvc._core.hashing cimport mix
from ctxsvc._core.prefetching cimport prefetch
from ctxsvc._core.scripts cimport (
    is_digit, is_letter_or_digit, is_lower, is_unspaced, is_upper, to_lower
)

from unicodedata import normalize


cdef extern from "Python.h":
    bint is_ascii "PyUnicode_IS_ASCII" (object)

cdef enum:
    RUN = 4
    LONGEST_WORD = 64  # anything longer is encoded data, and is one term
    REMEMBERED_STEMS = 1 << 18
    REMEMBERED_TOKENS = 1 << 16
    REMEMBERED_TERMS = 1 << 18  # of those tokens
    AHEAD = 32  # tokens whose memory is asked for before any of it is needed
    STRIDE = 8  # terms are copied this many at a time, so most tokens take no branch on their size

cdef array NO_TERMS = array("Q")
cdef uint8_t IS_IN_TOKEN[129]  # for ASCII, and then for all the rest
IS_IN_TOKEN = [chr(code).isalnum() or chr(code) == "_" for code in range(128)] + [True]

ctypedef fused Character:
    uint8_t
    uint16_t
    uint32_t

cdef struct Stemmed:
    uint64_t word, stem

cdef struct Spelled:
    uint64_t spelling  # its hash
    Py_ssize_t start, end

cdef struct Token:
    uint64_t spelling
    uint32_t first  # the place of its words, which its runs follow
    uint16_t word_count, run_count

cdef struct Terms:
    uint64_t *items
    Py_ssize_t size, capacity


cdef inline bint goes_in_pairs(Py_UCS4 character) noexcept:
    return is_unspaced(character) or 0xAC00 <= <unsigned>character <= 0xD7A3


cdef inline int push(Terms *terms, uint64_t term) except -1:
    reserve(<void **>&terms.items, &terms.capacity, terms.size + 1, 8)
    terms.items[terms.size] = term
    terms.size += 1
    return 0


cdef inline int push_all(Terms *terms, const uint64_t *more, Py_ssize_t count) except -1:
    """Reads up to `STRIDE` past the end of `more`."""
    cdef Py_ssize_t done = 0
    reserve(<void **>&terms.items, &terms.capacity, terms.size + count + STRIDE, 8)
    while True:
        memcpy(terms.items + terms.size + done, more + done, 8 * STRIDE)
        done += STRIDE
        if done >= count:
            terms.size += count
            return 0


cdef array as_array(const Terms *terms):
    cdef array copy = clone(NO_TERMS, terms.size, False)
    if terms.size:
        memcpy(copy.data.as_voidptr, terms.items, 8 * terms.size)
    return copy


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


@cython.final
cdef class Analyzer:
    """`stem` takes a lower-case word to its stem, or to "" if the word is too common to index.

    A token is what stands between ASCII's spaces and signs. Most have been seen before, so the
    terms of each are remembered. Only hashes are kept, and threads may share them.
    """

    cdef object stem
    cdef uint64_t seed
    # Each word and each token has one place, and takes it from any other.
    cdef Stemmed *stems
    cdef Token *tokens
    cdef uint64_t *token_terms
    cdef Py_ssize_t token_term_count

    def __cinit__(self, stem not None):
        self.stem = stem
        self.seed = <uint64_t>hash("tokens")  # differs by process, so collisions cannot be planned
        self.stems = <Stemmed *>calloc(REMEMBERED_STEMS, sizeof(Stemmed))
        self.tokens = <Token *>calloc(REMEMBERED_TOKENS, sizeof(Token))
        self.token_terms = <uint64_t *>calloc(REMEMBERED_TERMS + STRIDE, 8)
        if self.stems == NULL or self.tokens == NULL or self.token_terms == NULL:
            raise MemoryError()

    def __dealloc__(self):
        free(self.stems)
        free(self.tokens)
        free(self.token_terms)

    cdef uint64_t stem_of(self, str text, Py_ssize_t start, Py_ssize_t end) except? 0:
        cdef uint64_t word = hash_of(text, start, end)
        cdef Stemmed *known = self.stems + word % REMEMBERED_STEMS
        if is_digit(text[start]):
            return word  # a number has no ending
        if known.word != word:
            stem = <str>self.stem(text[start:end].lower())
            known[0] = Stemmed(word, hash_of(stem, 0, len(stem)))
        return known.stem

    cdef int add_part(
        self, str text, Py_ssize_t start, Py_ssize_t end, Terms *words, Terms *runs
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

    cdef int analyze(
        self, str text, Py_ssize_t at, Py_ssize_t n, Terms *words, Terms *runs
    ) except -1:
        cdef Py_ssize_t start, part, i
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
        return 0

    cdef inline Token *place_of(self, uint64_t spelling) noexcept:
        return self.tokens + spelling % REMEMBERED_TOKENS

    cdef void remember(
        self,
        uint64_t spelling,
        const uint64_t *words,
        Py_ssize_t word_count,
        const uint64_t *runs,
        Py_ssize_t run_count,
    ) noexcept:
        if self.token_term_count + word_count + run_count > REMEMBERED_TERMS:
            memset(self.tokens, 0, REMEMBERED_TOKENS * sizeof(Token))
            self.token_term_count = 0
        cdef Py_ssize_t first = self.token_term_count
        memcpy(self.token_terms + first, words, 8 * word_count)
        memcpy(self.token_terms + first + word_count, runs, 8 * run_count)
        self.token_term_count += word_count + run_count
        self.place_of(spelling)[0] = Token(spelling, first, word_count, run_count)

    cdef inline int add_token(
        self, str text, const Spelled *token, Terms *words, Terms *runs
    ) except -1:
        cdef Token known = self.place_of(token.spelling)[0]
        cdef Py_ssize_t old_words = words.size, old_runs = runs.size
        if known.spelling == token.spelling:
            push_all(words, self.token_terms + known.first, known.word_count)
            known.first += known.word_count
            return push_all(runs, self.token_terms + known.first, known.run_count)
        self.analyze(text, token.start, token.end, words, runs)
        if token.end - token.start <= LONGEST_WORD:
            self.remember(
                token.spelling,
                words.items + old_words,
                words.size - old_words,
                runs.items + old_runs,
                runs.size - old_runs,
            )
        return 0

    cdef int add_text(
        self, str text, const Character *characters, Terms *words, Terms *runs
    ) except -1:
        cdef Py_ssize_t at = 0, n = len(text), start, count, i
        cdef uint64_t spelling
        cdef Spelled found[AHEAD]
        while at < n:
            count = 0
            while at < n and count < AHEAD:
                start, spelling = at, self.seed
                # A str ends in a null character.
                while IS_IN_TOKEN[min(characters[at], 128)]:
                    spelling = (spelling ^ spelling >> 32 ^ characters[at]) * 0x9E3779B97F4A7C15ULL
                    at += 1
                spelling ^= spelling >> 32
                prefetch(self.place_of(spelling))
                found[count] = Spelled(spelling, start, at)
                count += at > start
                at += 1
            for i in range(count):
                prefetch(self.token_terms + self.place_of(found[i].spelling).first)
            for i in range(count):
                self.add_token(text, found + i, words, runs)
        return 0

    def terms(self, str text not None):
        """The words and the runs, in order and with repeats."""
        cdef Terms words = Terms(NULL, 0, 0), runs = Terms(NULL, 0, 0)
        if not is_ascii(text):
            text = normalize("NFKC", text)
        cdef const void *characters = PyUnicode_DATA(text)
        try:
            reserve(<void **>&words.items, &words.capacity, len(text) // 4 + 2 * STRIDE, 8)
            reserve(<void **>&runs.items, &runs.capacity, len(text) + 2 * STRIDE, 8)
            if PyUnicode_KIND(text) == 1:
                self.add_text(text, <const uint8_t *>characters, &words, &runs)
            elif PyUnicode_KIND(text) == 2:
                self.add_text(text, <const uint16_t *>characters, &words, &runs)
            else:
                self.add_text(text, <const uint32_t *>characters, &words, &runs)
            return as_array(&words), as_array(&runs)
        finally:
            free(words.items)
            free(runs.items)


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
