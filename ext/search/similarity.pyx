"""Jaccard similarity between a query and many texts, over sets of hashed words."""

from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport free, qsort

from ctxsvc._core.buffers cimport reserve
from ctxsvc._core.hashing cimport mix
from ctxsvc._core.scripts cimport is_letter_or_digit, is_unspaced


cdef enum:
    SHORTEST_WORD = 3


cdef int compare_words(const void *a, const void *b) noexcept nogil:
    return ((<uint64_t *>a)[0] > (<uint64_t *>b)[0]) - ((<uint64_t *>a)[0] < (<uint64_t *>b)[0])


cdef class WordSets:
    """The distinct words of each text. Scripts without spaces give pairs of characters."""

    cdef uint64_t *words  # sorted within each text
    cdef int64_t *ends
    cdef Py_ssize_t size, word_count, word_capacity, end_capacity

    def __dealloc__(self):
        free(self.words)
        free(self.ends)

    cdef inline int push(self, uint64_t word) except -1:
        reserve(<void **>&self.words, &self.word_capacity, self.word_count + 1, 8)
        self.words[self.word_count] = word
        self.word_count += 1
        return 0

    def append(self, str text not None):
        cdef Py_ssize_t first = self.word_count, length = 0, i, distinct
        cdef uint64_t word = 0, previous = 0
        cdef Py_UCS4 character
        cdef bint in_word
        cdef str lowered = text.lower() + " "
        for character in lowered:
            in_word = is_letter_or_digit(character) or character == "_"
            if in_word and not is_unspaced(character):
                word = mix(word, <uint64_t>character)
                length += 1
                previous = 0
                continue
            if length >= SHORTEST_WORD:
                self.push(word)
            word = length = 0
            if in_word and previous:
                self.push(mix(mix(0, previous), <uint64_t>character))
            previous = <uint64_t>character if in_word else 0
        if self.word_count > first:
            qsort(self.words + first, self.word_count - first, 8, compare_words)
            distinct = first + 1
            for i in range(first + 1, self.word_count):
                if self.words[i] != self.words[distinct - 1]:
                    self.words[distinct] = self.words[i]
                    distinct += 1
            self.word_count = distinct
        reserve(<void **>&self.ends, &self.end_capacity, self.size + 1, 8)
        self.ends[self.size] = self.word_count
        self.size += 1

    def jaccard(self, str query not None, double[::1] out not None):
        """Writes each text's similarity to the query: 0 where either has no words."""
        cdef WordSets asked = WordSets()
        cdef Py_ssize_t text, i, low, high, middle, start = 0, shared
        if out.shape[0] != self.size:
            raise ValueError("out must have a place for each text")
        asked.append(query)
        with nogil:
            for text in range(self.size):
                shared = low = 0
                for i in range(start, self.ends[text]):
                    high = asked.word_count
                    while low < high:
                        middle = (low + high) // 2
                        if asked.words[middle] < self.words[i]:
                            low = middle + 1
                        else:
                            high = middle
                    shared += low < asked.word_count and asked.words[low] == self.words[i]
                out[text] = <double>shared / max(
                    1, asked.word_count + self.ends[text] - start - shared
                )
                start = self.ends[text]

    def __len__(self):
        return self.size

    @property
    def nbytes(self):
        return 8 * (self.word_capacity + self.end_capacity)
