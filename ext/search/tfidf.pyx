"""TF-IDF vectors over stems and over runs of three letters, and their cosines with a request."""

cimport cython
from cpython.array cimport array, clone
from libc.math cimport log, sqrt
from libc.stdint cimport int32_t, uint64_t
from libc.stdlib cimport free

from ctxsvc._core.buffers cimport reserve
from ctxsvc._core.hashing cimport mix
from ctxsvc._core.keys cimport KeyTable


cdef enum:
    RUN = 3
    REMEMBERED = 50_000

cdef double EVERYDAY_WEIGHT = 0.25
cdef double TELLING_RUNS = 0.2  # a cosine that unrelated words seldom reach by their letters alone
cdef array NO_TERMS = array("Q"), NO_NUMBERS = array("q")
cdef array NO_COSINES = array("d"), NO_FLAGS = array("B")

cdef struct Count:
    uint64_t term
    double weight
    double telling_weight  # the part that is not from everyday words

cdef struct Posting:
    int32_t document
    float value

cdef struct Entry:
    int32_t term
    Posting posting


@cython.final
@cython.internal
cdef class Word:
    """Its terms, as hashes."""

    cdef array stem, runs
    cdef bint is_everyday

    def __cinit__(self, str stem not None, bint is_everyday):
        cdef Py_ssize_t size = len(stem), at
        cdef str edged = f" {stem} "
        self.stem, self.runs = clone(NO_TERMS, 1, False), clone(NO_TERMS, size, False)
        self.stem.data.as_ulonglongs[0] = hash_of(stem, 0, size)
        for at in range(size):
            self.runs.data.as_ulonglongs[at] = hash_of(edged, at, at + RUN)
        self.is_everyday = is_everyday


cdef uint64_t hash_of(str text, Py_ssize_t start, Py_ssize_t end) noexcept:
    cdef uint64_t term = 0
    cdef Py_ssize_t at
    for at in range(start, end):
        term = mix(term, <uint64_t>text[at])
    return term


@cython.final
@cython.internal
cdef class Bag:
    """The weight of each distinct term of one text."""

    cdef KeyTable terms
    cdef Count *counts
    cdef Py_ssize_t capacity

    def __cinit__(self):
        self.terms = KeyTable()

    def __dealloc__(self):
        free(self.counts)

    cdef int add(self, array terms, double weight, bint is_everyday) except -1:
        """A word shares its weight among its terms."""
        cdef Py_ssize_t size = len(terms), i
        cdef double share = weight * (EVERYDAY_WEIGHT if is_everyday else 1) / size
        cdef Count *count
        reserve(<void **>&self.counts, &self.capacity, self.terms.size + size, sizeof(Count))
        for i in range(size):
            self.counts[self.terms.size] = Count(terms.data.as_ulonglongs[i], 0, 0)
            count = self.counts + self.terms.intern(<const char *>&terms.data.as_ulonglongs[i], 8)
            count.weight += share
            count.telling_weight += 0 if is_everyday else share
        return 0


cdef class Vocabulary:
    """`stem` gives a word's stem, or "" to leave the word out. `is_everyday` is asked of stems."""

    cdef object stem, is_everyday
    cdef dict known  # by hash, so that nobody's words are kept

    def __cinit__(self, stem not None, is_everyday not None):
        self.stem, self.is_everyday, self.known = stem, is_everyday, {}

    cdef Word word(self, str text):
        key = hash(text)
        word = self.known.get(key)
        if word is None:
            stem = self.stem(text)
            if len(self.known) >= REMEMBERED:
                self.known.clear()
            word = self.known[key] = Word(stem, self.is_everyday(stem))
        return word

    cdef int weigh(self, list words, double weight, Bag stems, Bag runs) except -1:
        cdef Word word
        for text in words:
            word = self.word(text)
            if len(word.runs):
                stems.add(word.stem, weight, word.is_everyday)
                runs.add(word.runs, weight, word.is_everyday)
        return 0


@cython.final
@cython.internal
cdef class Space:
    """Vectors of unit length, listed by term once they have all been added."""

    cdef KeyTable terms
    cdef Entry *entries
    cdef Posting *postings
    cdef array starts  # of each term's postings, and their end
    cdef Py_ssize_t size, entry_count, entry_capacity, posting_capacity

    def __cinit__(self):
        self.terms = KeyTable()

    def __dealloc__(self):
        free(self.entries)
        free(self.postings)

    cdef int add(self, Bag bag) except -1:
        cdef Py_ssize_t i, needed = self.entry_count + bag.terms.size
        reserve(<void **>&self.entries, &self.entry_capacity, needed, sizeof(Entry))
        for i in range(bag.terms.size):
            self.entries[self.entry_count + i] = Entry(
                self.terms.intern(<const char *>&bag.counts[i].term, 8),
                Posting(self.size, bag.counts[i].weight),
            )
        self.entry_count = needed
        self.size += 1
        return 0

    cdef int list_by_term(self) except -1:
        cdef Py_ssize_t i
        cdef Entry *entry
        cdef Posting *posting
        cdef array totals = clone(NO_COSINES, self.size, True)
        cdef array rarities = clone(NO_COSINES, self.terms.size, False)
        cdef double *total = totals.data.as_doubles
        cdef double *rarity = rarities.data.as_doubles
        self.starts = clone(NO_NUMBERS, self.terms.size + 1, True)
        cdef long long *starts = self.starts.data.as_longlongs
        reserve(<void **>&self.postings, &self.posting_capacity, self.entry_count, sizeof(Posting))
        with nogil:
            for i in range(self.entry_count):
                starts[self.entries[i].term] += 1
            for i in range(self.terms.size):
                rarity[i] = self.rarity(starts[i])
                starts[i] += starts[i - 1] if i else 0
            starts[self.terms.size] = self.entry_count
            for i in range(self.entry_count):
                entry = self.entries + i
                total[entry.posting.document] += entry.posting.value * rarity[entry.term]
            # Each term's place moves back from the end of its postings to their start.
            for i in reversed(range(self.entry_count)):
                entry = self.entries + i
                starts[entry.term] -= 1
                posting = self.postings + starts[entry.term]
                posting[0] = entry.posting
                posting.value = sqrt(posting.value * rarity[entry.term] / total[posting.document])
        free(self.entries)
        self.entries = NULL
        return 0

    cdef inline double rarity(self, Py_ssize_t holders) noexcept nogil:
        return log((max(1, self.size) + 1) / (max(1, holders) + 0.5))

    cdef void compare(self, Bag request, double *cosines, double *telling) noexcept nogil:
        """Each document's cosine with the request, and with its telling words. Both begin as 0."""
        cdef const long long *starts = self.starts.data.as_longlongs
        cdef const Count *count
        cdef Py_ssize_t i, j, term, start, end
        cdef double rarity, total = 0, telling_total = 0
        cdef float value, telling_value
        for i in range(request.terms.size):
            count = request.counts + i
            term = self.terms.slot_of(<const char *>&count.term, 8)[0] - 1
            start = end = 0
            if term >= 0:
                start, end = starts[term], starts[term + 1]
            # A term that no document has counts too: it shows that the request is about more.
            rarity = self.rarity(end - start)
            total += count.weight * rarity
            telling_total += count.telling_weight * rarity
            value, telling_value = sqrt(count.weight * rarity), sqrt(count.telling_weight * rarity)
            for j in range(start, end):
                cosines[self.postings[j].document] += value * self.postings[j].value
                telling[self.postings[j].document] += telling_value * self.postings[j].value
        total, telling_total = sqrt(total) or 1, sqrt(telling_total) or 1
        for j in range(self.size):
            cosines[j] /= total
            telling[j] /= telling_total

    cdef Py_ssize_t nbytes(self) except -1:
        return sizeof(Posting) * self.posting_capacity + 8 * len(self.starts) + self.terms.nbytes


cdef class Tfidf:
    """A document is some lists of words, each with a weight. Threads may share it."""

    cdef Vocabulary vocabulary
    cdef Space stems, runs

    def __cinit__(self, Vocabulary vocabulary not None, documents):
        cdef Bag stems, runs
        cdef list words
        self.vocabulary, self.stems, self.runs = vocabulary, Space(), Space()
        for document in documents:
            stems, runs = Bag(), Bag()
            for words, weight in document:
                vocabulary.weigh(words, weight, stems, runs)
            self.stems.add(stems)
            self.runs.add(runs)
        self.stems.list_by_term()
        self.runs.list_by_term()

    def likeness(self, list words not None):
        """The mean of each document's two cosines, and whether it shares anything telling."""
        cdef Py_ssize_t n = self.stems.size, i
        cdef Bag stems = Bag(), runs = Bag()
        cdef array means = clone(NO_COSINES, n, True), is_telling = clone(NO_FLAGS, n, False)
        cdef array scratch = clone(NO_COSINES, 3 * n, True)
        cdef double *mean = means.data.as_doubles
        cdef double *by_runs = scratch.data.as_doubles
        cdef double *telling_stems = by_runs + n
        cdef double *telling_runs = by_runs + 2 * n
        self.vocabulary.weigh(words, 1, stems, runs)
        self.stems.compare(stems, mean, telling_stems)
        self.runs.compare(runs, by_runs, telling_runs)
        for i in range(n):
            mean[i] = (mean[i] + by_runs[i]) / 2
            is_telling.data.as_uchars[i] = telling_stems[i] > 0 or telling_runs[i] > TELLING_RUNS
        return means, is_telling

    @property
    def nbytes(self):
        return 2000 + self.stems.nbytes() + self.runs.nbytes()
