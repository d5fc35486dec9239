"""Chooses the spans of some texts that say the most for their length.

Texts are cut into sentences, lines and JSON fields. Each distinct term has a worth that its shape
decides. Spans are taken greedily by the worth of their terms not yet covered, per token, so a
repeat is worth nothing.
"""

from libc.math cimport log
from libc.stdint cimport int32_t, uint64_t
from libc.stdlib cimport free

from ctxsvc._core.buffers cimport reserve
from ctxsvc._core.hashing cimport mix
from ctxsvc._core.keys cimport KeyTable
from ctxsvc._core.scripts cimport (
    is_digit, is_letter_or_digit, is_space, is_unspaced, is_upper, to_lower
)


cdef enum:
    LONGEST_SPAN = 200  # characters, before it is cut at a space
    SPAN_TOKENS = 4  # what a span costs beyond its text, so that fragments do not always win

cdef float IDENTIFIER = 8, NAME = 2, NUMBER = 1, WORD = 0.5, CUE = 4

cdef struct Term:
    float worth
    int32_t texts, last_text, last_span
    bint cue

cdef struct Span:
    int32_t text, start, end, first_use, last_use
    float tokens, bonus, gain


cdef inline bint joins_word(Py_UCS4 character) noexcept:
    return is_letter_or_digit(character) and not is_unspaced(character) or character == "_"


cdef class Extractor:
    """`cues` are lower-case words, or character pairs, that mark a decision or an open task."""

    cdef KeyTable numbers
    cdef Term *terms
    cdef Span *spans
    cdef int32_t *uses
    cdef Py_ssize_t texts, span_count, use_count, term_capacity, span_capacity, use_capacity

    def __cinit__(self, cues not None):
        cdef uint64_t key
        cdef Py_UCS4 character
        cdef int32_t number
        self.numbers = KeyTable()
        for cue in cues:
            key = 0
            for character in <str>cue:
                key = mix(key, <uint64_t>character)
            number = self.term(key)
            self.terms[number].cue = True

    def __dealloc__(self):
        free(self.terms)
        free(self.spans)
        free(self.uses)

    cdef int32_t term(self, uint64_t key) except -1:
        cdef Py_ssize_t known = self.numbers.size
        cdef int32_t number = self.numbers.intern(<char *>&key, 8)
        if number == known:
            reserve(<void **>&self.terms, &self.term_capacity, known + 1, sizeof(Term))
            self.terms[number] = Term(0, 0, -1, -1, False)
        return number

    cdef int use(self, Span *span, uint64_t key, float worth, float weight) except -1:
        cdef int32_t number = self.term(key)
        cdef Term *term = &self.terms[number]
        if term.cue:
            span.bonus = CUE * weight
        if worth and term.last_span != self.span_count:
            term.worth = max(term.worth, worth * weight)
            term.texts += worth > WORD and term.last_text != span.text
            term.last_text, term.last_span = span.text, self.span_count
            reserve(<void **>&self.uses, &self.use_capacity, self.use_count + 1, 4)
            self.uses[self.use_count] = number
            self.use_count += 1
        return 0

    cdef Py_ssize_t read_word(
        self, str text, Py_ssize_t start, Span *span, float weight
    ) except -1:
        cdef Py_ssize_t at = start, n = min(len(text), start + LONGEST_SPAN)
        cdef Py_ssize_t digits = 0, letters = 0, capitals = 0, joins = 0
        cdef uint64_t key = 0
        cdef Py_UCS4 character
        cdef float worth = 0
        while at < n:
            character = text[at]
            if character == "_" or character in "-./@:" and at + 1 < n and joins_word(text[at + 1]):
                joins += character != "-"
            elif not joins_word(character):
                break
            elif is_digit(character):
                digits += 1
            else:
                letters += 1
                capitals += at > start and is_upper(character)
            key = mix(key, <uint64_t>to_lower(character))
            at += 1
        span.tokens += 1 + letters / 8.0 + digits / 3.0 + capitals / 2.0 + joins
        if at + 1 < n and text[at] == '"' and text[at + 1] == ":" and not digits:
            worth = 0  # a JSON key
        elif at - start > 80:
            worth = 0  # encoded data
        elif digits * 2 > at - start and letters < 2:
            worth = IDENTIFIER if digits == at - start >= 5 else NUMBER * min(digits, 3)
        elif letters and at - start > 3 and (digits or joins or capitals):
            worth = IDENTIFIER if digits or capitals >= 4 else 2 * NAME
        elif letters > 2 and is_upper(text[start]) and start > span.start:
            worth = NAME
        elif letters > 3:
            worth = WORD
        self.use(span, key, worth, weight)
        return at

    def add(self, str text not None, float weight):
        """`weight` scales the worth of what the text says."""
        cdef Py_ssize_t at = 0, n = len(text)
        cdef Py_UCS4 character, previous, following
        cdef Span span
        while at < n:
            if is_space(text[at]):
                at += 1
                continue
            span = Span(self.texts, at, at, self.use_count, 0, SPAN_TOKENS, 0, 0)
            while at < n and at - span.start < 2 * LONGEST_SPAN:
                character = text[at]
                if joins_word(character):
                    at = self.read_word(text, at, &span, weight)
                    continue
                previous = text[at - 1] if at else " "
                at += 1
                following = text[at] if at < n else " "
                if is_space(character):
                    if character == "\n" or at - span.start > LONGEST_SPAN:
                        break
                    continue
                span.tokens += 0.5 if character < 128 else 1
                if is_unspaced(character) and is_unspaced(previous):
                    self.use(
                        &span, mix(mix(0, <uint64_t>previous), <uint64_t>character), WORD, weight
                    )
                if character in "。！？" or character in ".!?" and is_space(following):
                    break
                if character == "," and (
                    previous in '"]}' or following == '"' or at + 1 < n and text[at + 1] == '"'
                ):
                    break
            span.end, span.last_use = at, self.use_count
            reserve(<void **>&self.spans, &self.span_capacity, self.span_count + 1, sizeof(Span))
            self.spans[self.span_count] = span
            self.span_count += 1
        self.texts += 1

    cdef float gain(self, const Span *span) noexcept nogil:
        cdef float total = 0
        cdef Py_ssize_t i
        cdef const Term *term
        for i in range(span.first_use, span.last_use):
            term = &self.terms[self.uses[i]]
            # What comes up in several texts is likely to come up again.
            total += term.worth * (1 + log(term.texts)) if term.texts > 1 else term.worth
        return (total + span.bonus) / span.tokens if total else 0

    cdef void sift(self, Py_ssize_t at) noexcept nogil:
        cdef Span span = self.spans[at]
        cdef Py_ssize_t child = 2 * at + 1
        while child < self.span_count:
            child += child + 1 < self.span_count and ahead(self.spans[child + 1], self.spans[child])
            if not ahead(self.spans[child], span):
                break
            self.spans[at] = self.spans[child]
            at, child = child, 2 * child + 1
        self.spans[at] = span

    cdef bint pop_best(self, float room, Span *best) noexcept nogil:
        cdef Py_ssize_t i
        cdef float gain
        while self.span_count and self.spans[0].gain > 0:
            # Gains only fall, so a span that is still worth what it was is the best.
            gain = self.gain(&self.spans[0]) if self.spans[0].tokens <= room else 0
            best[0] = self.spans[0]
            self.spans[0].gain = gain if gain < best.gain else 0
            self.sift(0)
            if gain >= best.gain:
                for i in range(best.first_use, best.last_use):
                    self.terms[self.uses[i]].worth = 0
                return True
        return False

    def choose(self, float room):
        """Spans as (text, start, end), best first, of about `room` tokens. Call it once."""
        cdef Py_ssize_t i
        cdef Span best
        cdef bint found
        with nogil:
            for i in range(self.span_count):
                self.spans[i].gain = self.gain(&self.spans[i])
            for i in range(self.span_count // 2 - 1, -1, -1):
                self.sift(i)
        chosen = []
        while True:
            with nogil:
                found = self.pop_best(room + SPAN_TOKENS, &best)
            if not found:
                return chosen
            room -= best.tokens - SPAN_TOKENS
            chosen.append((best.text, best.start, best.end))


cdef inline bint ahead(Span a, Span b) noexcept nogil:
    return a.gain > b.gain or a.gain == b.gain and a.first_use > b.first_use
