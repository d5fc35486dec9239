"""An inverted index that grows by appending, and BM25 over it, alone or across neighbours."""

cimport cython
from cpython.array cimport array, clone
from libc.math cimport log
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memset

from ctxsvc._core.buffers cimport reserve
from ctxsvc._core.hashing cimport mix
from ctxsvc._core.prefetching cimport prefetch


# A posting is a document number above a saturating count.
cdef enum:
    COUNT_BITS = 8
    COUNT_MASK = 255
    MOST_DOCUMENTS = 1 << 24
    REACH = 4
    RARE = 24  # a term in fewer than one of this many documents is scored only near them

cdef float K1 = 1.2, B = 0.75, FADE = 0.7
cdef array NO_SCORES = array("f")

cdef struct Postings:
    uint64_t term
    uint32_t *items  # NULL in a free slot
    int32_t size, capacity


@cython.final
cdef class Bm25:
    """Terms are 64-bit hashes. A document may be cleared and written again under its number."""

    cdef Postings *slots  # open addressing, so that finding a term reads one line of memory
    cdef float *lengths
    cdef Py_ssize_t size, present, posting_count, term_count, slot_count, length_capacity
    cdef double total_length
    cdef uint64_t seed

    def __cinit__(self):
        self.seed = <uint64_t>hash("terms")  # differs by process, so collisions cannot be planned
        self.rehash(16)

    def __dealloc__(self):
        cdef Py_ssize_t place
        for place in range(self.slot_count):
            free(self.slots[place].items)
        free(self.slots)
        free(self.lengths)

    cdef inline Py_ssize_t first_place(self, uint64_t term) noexcept nogil:
        return mix(self.seed, term) & (self.slot_count - 1)

    cdef inline Postings *slot_of(self, uint64_t term) noexcept nogil:
        cdef Py_ssize_t place = self.first_place(term)
        while self.slots[place].items and self.slots[place].term != term:
            place = (place + 1) & (self.slot_count - 1)
        return self.slots + place

    cdef int rehash(self, Py_ssize_t slot_count) except -1:
        cdef Postings *old = self.slots
        cdef Postings *slots = <Postings *>calloc(slot_count, sizeof(Postings))
        cdef Py_ssize_t old_count = self.slot_count, place
        if slots == NULL:
            raise MemoryError()
        self.slots, self.slot_count = slots, slot_count
        for place in range(old_count):
            if old[place].items:
                self.slot_of(old[place].term)[0] = old[place]
        free(old)
        return 0

    cdef inline int post(self, uint64_t term, Py_ssize_t document) except -1:
        cdef Postings *postings = self.slot_of(term)
        cdef Py_ssize_t capacity = postings.capacity
        if postings.size and postings.items[postings.size - 1] >> COUNT_BITS == document:
            if postings.items[postings.size - 1] & COUNT_MASK != COUNT_MASK:
                postings.items[postings.size - 1] += 1
            return 0
        reserve(<void **>&postings.items, &capacity, max(4, postings.size + 1), 4)
        self.term_count += postings.capacity == 0
        postings.term, postings.capacity = term, capacity
        postings.items[postings.size] = document << COUNT_BITS | 1
        postings.size += 1
        self.posting_count += 1
        return self.rehash(2 * self.slot_count) if 4 * self.term_count > 3 * self.slot_count else 0

    def write(self, Py_ssize_t document, const uint64_t[::1] terms not None):
        """Indexes the next document, or one that `clear` has emptied."""
        cdef Py_ssize_t i
        cdef Postings *postings
        if not 0 <= document <= min(self.size, MOST_DOCUMENTS - 1):
            raise IndexError(document)
        reserve(<void **>&self.lengths, &self.length_capacity, document + 1, sizeof(float))
        self.size = max(self.size, document + 1)
        self.lengths[document] = terms.shape[0]
        self.total_length += terms.shape[0]
        self.present += 1
        # A large index is not in the caches, so its slots and then their ends are fetched ahead.
        for i in range(terms.shape[0]):
            prefetch(self.slots + self.first_place(terms[i]))
        for i in range(terms.shape[0]):
            postings = self.slots + self.first_place(terms[i])
            if postings.size:
                prefetch(postings.items + postings.size - 1)
        for i in range(terms.shape[0]):
            self.post(terms[i], document)

    def clear(self, Py_ssize_t document, const uint64_t[::1] terms not None):
        """Takes out a document, given the terms it was written with."""
        cdef Py_ssize_t i, j
        cdef Postings *postings
        if not 0 <= document < self.size:
            raise IndexError(document)
        for i in range(terms.shape[0]):
            postings = self.find(terms[i])
            for j in range(postings.size if postings else 0):
                if postings.items[j] >> COUNT_BITS == document:
                    postings.size -= 1
                    postings.items[j] = postings.items[postings.size]
                    self.posting_count -= 1
                    break
        self.total_length -= terms.shape[0]
        self.lengths[document] = 0
        self.present -= 1

    cdef inline Postings *find(self, uint64_t term) noexcept nogil:
        cdef Postings *postings = self.slot_of(term)
        return postings if postings.size else NULL

    cdef inline float rarity(self, double holders) noexcept nogil:
        return log(1 + (self.present - holders + 0.5) / (holders + 0.5))

    def holders(self, uint64_t term):
        """How many documents have it."""
        cdef Postings *postings = self.find(term)
        return 0 if postings == NULL else postings.size

    def score(self, const uint64_t[::1] query not None, Py_ssize_t ignored=-1):
        """Each document's BM25 for the query's terms, scaled so that the best is 1.

        The document `ignored` is taken to hold none of them.
        """
        cdef Py_ssize_t i, j
        cdef Postings *postings
        cdef uint32_t document
        cdef float count, weight, slope = K1 * B * self.present / max(1.0, self.total_length)
        cdef float base = K1 * (1 - B)
        cdef const float *lengths = self.lengths
        cdef array row = clone(NO_SCORES, self.size, True)
        cdef float *scores = row.data.as_floats
        with nogil:
            for i in range(query.shape[0]):
                postings = self.find(query[i])
                if postings == NULL:
                    continue
                weight = self.rarity(postings.size)
                for j in range(postings.size):
                    document = postings.items[j] >> COUNT_BITS
                    count = postings.items[j] & COUNT_MASK
                    scores[document] += weight * count / (count + base + slope * lengths[document])
            if 0 <= ignored < self.size:
                scores[ignored] = 0
            scale_to_one(scores, self.size)
        return row

    def score_nearby(self, const uint64_t[::1] query not None, Py_ssize_t ignored=-1):
        """As `score`, with each document standing for itself and its neighbours, faded."""
        cdef Py_ssize_t i, j, n = self.size
        cdef Postings *postings
        cdef float weight, count, spread = 0
        cdef float fades[REACH + 1]
        cdef array row = clone(NO_SCORES, n, True)
        cdef float *scores = row.data.as_floats
        cdef float *padded = <float *>calloc(2 * n + 2 * REACH, sizeof(float))
        if padded == NULL:
            raise MemoryError()
        cdef float *counts = padded + REACH
        cdef float *damping = counts + n + REACH
        with nogil:
            for j in range(REACH + 1):
                fades[j] = fades[j - 1] * FADE if j else 1
                spread += fades[j] * (2 if j else 1)
            weight = K1 * B * self.present / max(1.0, self.total_length * spread)
            for j in range(n):
                counts[j] = self.lengths[j]
            for j in range(n):
                damping[j] = K1 * (1 - B) + weight * blurred(counts + j, fades)
            memset(counts, 0, n * sizeof(float))
            for i in range(query.shape[0]):
                postings = self.find(query[i])
                if postings == NULL:
                    continue
                weight = self.rarity(postings.size)
                if postings.size * RARE < n:
                    add_around(postings, ignored, weight, fades, counts, damping, scores, n)
                    continue
                for j in range(postings.size):
                    counts[postings.items[j] >> COUNT_BITS] = postings.items[j] & COUNT_MASK
                if 0 <= ignored < n:
                    counts[ignored] = 0
                for j in range(n):
                    count = blurred(counts + j, fades)
                    scores[j] += weight * count / (count + damping[j])
                memset(counts, 0, n * sizeof(float))
            scale_to_one(scores, n)
        free(padded)
        return row

    def __len__(self):
        return self.size

    @property
    def nbytes(self):
        lists = 5 * self.posting_count + 32 * self.term_count
        return lists + sizeof(Postings) * self.slot_count + 4 * self.length_capacity


cdef inline float blurred(const float *at, const float *fades) noexcept nogil:
    cdef float total = at[0]
    cdef int distance
    for distance in range(1, REACH + 1):
        total += fades[distance] * ((at - distance)[0] + at[distance])
    return total


cdef void add_around(
    const Postings *postings,
    Py_ssize_t ignored,
    float weight,
    const float *fades,
    float *counts,
    const float *damping,
    float *scores,
    Py_ssize_t n,
) noexcept nogil:
    """Adds one term's part to the scores within reach of it. `counts` is zero before and after."""
    cdef Py_ssize_t i, j, document
    cdef float count
    for i in range(postings.size):
        document = postings.items[i] >> COUNT_BITS
        count = postings.items[i] & COUNT_MASK if document != ignored else 0
        for j in range(-REACH, REACH + 1):
            (counts + document + j)[0] += fades[j if j > 0 else -j] * count
    for i in range(postings.size):
        document = postings.items[i] >> COUNT_BITS
        for j in range(max(0, document - REACH), min(n, document + REACH + 1)):
            scores[j] += weight * counts[j] / (counts[j] + damping[j])
        memset(counts + document - REACH, 0, (2 * REACH + 1) * sizeof(float))


cdef void scale_to_one(float *scores, Py_ssize_t n) noexcept nogil:
    cdef int32_t bits = 0  # scores that are not negative order as their bits, which vectorizes
    cdef Py_ssize_t i
    for i in range(n):
        bits = max(bits, (<int32_t *>scores)[i])
    cdef float best = (<float *>&bits)[0]
    if bits:
        for i in range(n):
            scores[i] /= best
