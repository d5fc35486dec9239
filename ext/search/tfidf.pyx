"""TF-IDF vectors over stems and over runs of three letters, and their cosines with a request."""

cimport cython
from cpython.array cimport array, clone
from cpython.object cimport Py_SIZE
from libc.math cimport log, sqrt
from libc.stdint cimport int32_t, uint64_t
from libc.stdlib cimport calloc, free

from ctxsvc._core.buffers cimport reserve
from ctxsvc._core.hashing cimport mix


cdef enum:
    RUN = 3
    REMEMBERED = 50_000

cdef double EVERYDAY_WEIGHT = 0.25
cdef double TELLING_RUNS = 0.2  # a cosine that unrelated words seldom reach by their letters alone
cdef uint64_t SEED = <uint64_t>hash("bags") | 1  # by process, so collisions cannot be planned
cdef array NO_TERMS = array("Q"), NO_NUMBERS = array("q")
cdef array NO_COSINES = array("d"), NO_FLAGS = array("B")

cdef struct Count:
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
cdef class TermTable:
    """Numbers terms in order of first use."""

    cdef uint64_t *terms
    cdef int32_t *slots  # open addressing; a term's number plus one
    cdef Py_ssize_t size, capacity
    cdef int slot_bits

    def __dealloc__(self):
        free(self.terms)
        free(self.slots)

    cdef inline int32_t *slot_of(self, uint64_t term) noexcept nogil:
        cdef size_t place = term * SEED >> (64 - self.slot_bits)
        while self.slots[place] and self.terms[self.slots[place] - 1] != term:
            place = (place + 1) & ((<size_t>1 << self.slot_bits) - 1)
        return self.slots + place

    cdef int make_room(self, Py_ssize_t more) except -1:
        cdef Py_ssize_t needed = self.size + more + 1, i
        reserve(<void **>&self.terms, &self.capacity, needed, sizeof(uint64_t))
        cdef int slot_bits = self.slot_bits
        while 4 * needed >> slot_bits:
            slot_bits += 1
        if slot_bits == self.slot_bits:
            return 0
        cdef int32_t *slots = <int32_t *>calloc(<size_t>1 << slot_bits, sizeof(int32_t))
        if slots == NULL:
            raise MemoryError()
        free(self.slots)
        self.slots, self.slot_bits = slots, slot_bits
        for i in range(self.size):
            self.slot_of(self.terms[i])[0] = i + 1
        return 0

    cdef inline int32_t find(self, uint64_t term) noexcept nogil:
        """Or -1."""
        return self.slot_of(term)[0] - 1 if self.size else -1

    cdef inline int32_t number(self, uint64_t term) noexcept:
        """A new term needs room to have been made."""
        cdef int32_t *slot = self.slot_of(term)
        if not slot[0]:
            self.terms[self.size] = term
            self.size += 1
            slot[0] = self.size
        return slot[0] - 1

    cdef Py_ssize_t nbytes(self) noexcept:
        return 8 * self.capacity + (<size_t>4 << self.slot_bits)


@cython.final
@cython.internal
cdef class Bag:
    """The weight of each distinct term of one text."""

    cdef TermTable table
    cdef Count *counts
    cdef Py_ssize_t capacity

    def __cinit__(self):
        self.table = TermTable.__new__(TermTable)

    def __dealloc__(self):
        free(self.counts)

    cdef int make_room(self, Py_ssize_t more) except -1:
        self.table.make_room(more)
        return reserve(<void **>&self.counts, &self.capacity, self.table.capacity, sizeof(Count))

    cdef void add(self, array terms, double weight, bint is_everyday) noexcept:
        """A word shares its weight among its terms, for which room has been made."""
        cdef Py_ssize_t size = Py_SIZE(terms), i
        cdef double share = weight * (EVERYDAY_WEIGHT if is_everyday else 1) / size
        cdef Count *count
        for i in range(size):
            self.counts[self.table.size] = Count(0, 0)
            count = self.counts + self.table.number(terms.data.as_ulonglongs[i])
            count.weight += share
            count.telling_weight += 0 if is_everyday else share


@cython.final
cdef class Vocabulary:
    """`stem` gives a word's stem, or "" to leave the word out. `is_everyday` is asked of stems."""

    cdef object stem, is_everyday
    cdef TermTable hashes  # of the words that are known, so that nobody's words are kept
    cdef list known

    def __cinit__(self, stem not None, is_everyday not None):
        self.stem, self.is_everyday = stem, is_everyday
        self.hashes, self.known = TermTable(), []

    cdef Word word(self, str text):
        cdef uint64_t key = <uint64_t>hash(text)
        cdef int32_t number = self.hashes.find(key)
        if number >= 0:
            return <Word>self.known[number]
        stem = self.stem(text)
        word = Word(stem, self.is_everyday(stem))
        if len(self.known) >= REMEMBERED:
            self.hashes, self.known = TermTable(), []
        self.hashes.make_room(1)
        if self.hashes.number(key) == len(self.known):  # or else another thread has just added it
            self.known.append(word)
        return word

    cdef int weigh(self, list words, double weight, Bag stems, Bag runs) except -1:
        cdef Word word
        cdef list known = [self.word(text) for text in words]
        cdef Py_ssize_t run_count = 0
        for word in known:
            run_count += Py_SIZE(word.runs)
        stems.make_room(len(known))
        runs.make_room(run_count)
        for word in known:
            if Py_SIZE(word.runs):
                stems.add(word.stem, weight, word.is_everyday)
                runs.add(word.runs, weight, word.is_everyday)
        return 0


@cython.final
@cython.internal
cdef class Space:
    """Vectors of unit length, listed by term once they have all been added."""

    cdef TermTable terms
    cdef Entry *entries
    cdef Posting *postings
    cdef array starts  # of each term's postings, and their end
    cdef array rarities  # by the number of documents that have a term
    cdef Py_ssize_t size, entry_count, entry_capacity, posting_capacity

    def __cinit__(self):
        self.terms = TermTable()

    def __dealloc__(self):
        free(self.entries)
        free(self.postings)

    cdef int add(self, Bag bag) except -1:
        cdef Py_ssize_t i, needed = self.entry_count + bag.table.size
        reserve(<void **>&self.entries, &self.entry_capacity, needed, sizeof(Entry))
        self.terms.make_room(bag.table.size)
        for i in range(bag.table.size):
            self.entries[self.entry_count + i] = Entry(
                self.terms.number(bag.table.terms[i]),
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
        self.rarities = clone(NO_COSINES, self.size + 1, False)
        for i in range(self.size + 1):
            self.rarities.data.as_doubles[i] = log((max(1, self.size) + 1) / (max(1, i) + 0.5))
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
        return self.rarities.data.as_doubles[holders]

    cdef void compare(self, Bag request, double *cosines, double *telling) noexcept nogil:
        """Each document's cosine with the request, and with its telling words. Both begin as 0."""
        cdef const long long *starts = self.starts.data.as_longlongs
        cdef const Posting *postings = self.postings
        cdef Posting posting
        cdef const Count *count
        cdef Py_ssize_t n = self.size, i, j, term, start, end
        cdef double rarity, total = 0, telling_total = 0
        cdef float value, telling_value
        for i in range(request.table.size):
            count = request.counts + i
            term = self.terms.find(request.table.terms[i])
            start = end = 0
            if term >= 0:
                start, end = starts[term], starts[term + 1]
            # A term that no document has counts too: it shows that the request is about more.
            rarity = self.rarity(end - start)
            total += count.weight * rarity
            telling_total += count.telling_weight * rarity
            value, telling_value = sqrt(count.weight * rarity), sqrt(count.telling_weight * rarity)
            for j in range(start, end):
                posting = postings[j]
                cosines[posting.document] += value * posting.value
                telling[posting.document] += telling_value * posting.value
        total, telling_total = sqrt(total) or 1, sqrt(telling_total) or 1
        for j in range(n):
            cosines[j] /= total
            telling[j] /= telling_total

    cdef Py_ssize_t nbytes(self) except -1:
        numbers = len(self.starts) + len(self.rarities)
        return sizeof(Posting) * self.posting_capacity + 8 * numbers + self.terms.nbytes()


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
