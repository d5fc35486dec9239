"""An inverted index that grows by appending, and BM25 over it, alone or across neighbours."""

cimport cython
from cpython.array cimport array, clone
from cpython.object cimport Py_SIZE
from libc.math cimport log
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcpy, memset

from ctxsvc._core.buffers cimport reserve
from ctxsvc._core.prefetching cimport prefetch


# A posting is a document number above a saturating count.
cdef enum:
    COUNT_BITS = 8
    COUNT_MASK = 255
    MOST_DOCUMENTS = 1 << 24
    INLINE = 2  # postings that need no block of their own. Most terms have no more.
    REACH = 4
    RARE = 24  # a term in fewer than one of this many documents is scored only near them

cdef float K1 = 1.2, B = 0.75, FADE = 0.7
cdef array NO_SCORES = array("f")

cdef union Storage:
    uint32_t few[INLINE]
    uint32_t *many

cdef struct Postings:
    uint64_t term
    Storage storage
    int32_t size, capacity
    uint32_t newest  # a copy, which spares reading the end of the block. 0 after a removal.


cdef inline uint32_t *items_of(Postings *postings) noexcept nogil:
    return postings.storage.many if postings.capacity > INLINE else &postings.storage.few[0]


cdef inline const uint64_t *hashes_of(array terms) except? NULL:
    """A memoryview would take as long to make as a short text takes to index."""
    if terms.ob_descr.typecode != b"Q":
        raise ValueError("terms must be an array of type Q")
    return <const uint64_t *>terms.data.as_voidptr


@cython.final
cdef class Bm25:
    """Terms are 64-bit hashes. A document may be cleared and written again under its number."""

    cdef Postings *lists  # in order of first use, which puts the common terms close together
    cdef uint32_t *slots  # open addressing; a list's number plus one
    cdef float *lengths
    cdef Py_ssize_t size, present, term_count, list_capacity, length_capacity, block_bytes
    cdef int slot_bits
    cdef double total_length
    cdef uint64_t seed

    def __cinit__(self):
        # It differs by process, so collisions cannot be planned.
        self.seed = <uint64_t>hash("terms") | 1
        reserve(<void **>&self.lists, &self.list_capacity, 8, sizeof(Postings))
        self.rehash(6)

    def __dealloc__(self):
        cdef Py_ssize_t i
        for i in range(self.term_count):
            if self.lists[i].capacity > INLINE:
                free(self.lists[i].storage.many)
        free(self.lists)
        free(self.slots)
        free(self.lengths)

    cdef inline size_t first_place(self, uint64_t term) noexcept nogil:
        return term * self.seed >> (64 - self.slot_bits)

    cdef inline uint32_t *slot_of(self, uint64_t term) noexcept nogil:
        cdef size_t place = self.first_place(term)
        while self.slots[place] and self.lists[self.slots[place] - 1].term != term:
            place = (place + 1) & ((<size_t>1 << self.slot_bits) - 1)
        return self.slots + place

    cdef int rehash(self, int slot_bits) except -1:
        cdef uint32_t *slots = <uint32_t *>calloc(<size_t>1 << slot_bits, sizeof(uint32_t))
        cdef Py_ssize_t i
        if slots == NULL:
            raise MemoryError()
        free(self.slots)
        self.slots, self.slot_bits = slots, slot_bits
        for i in range(self.term_count):
            self.slot_of(self.lists[i].term)[0] = i + 1
        return 0

    cdef int add_list(self, uint64_t term, uint32_t first, uint32_t *slot) except -1:
        reserve(<void **>&self.lists, &self.list_capacity, self.term_count + 1, sizeof(Postings))
        cdef Postings *postings = self.lists + self.term_count
        postings.term, postings.size, postings.capacity = term, 1, INLINE
        postings.storage.few[0] = postings.newest = first
        self.term_count += 1
        slot[0] = self.term_count
        return self.rehash(self.slot_bits + 2) if self.term_count >> (self.slot_bits - 1) else 0

    cdef int grow(self, Postings *postings) except -1:
        cdef bint has_block = postings.capacity > INLINE
        cdef int32_t capacity = postings.capacity + postings.capacity // 2 + 11
        cdef void *block = realloc(postings.storage.many if has_block else NULL, 4 * capacity)
        if block == NULL:
            raise MemoryError()
        if not has_block:
            memcpy(block, postings.storage.few, 4 * INLINE)
        self.block_bytes += 4 * (capacity - postings.capacity) + (0 if has_block else 24)
        postings.storage.many, postings.capacity = <uint32_t *>block, capacity
        return 0

    cdef inline int post(self, uint64_t term, uint32_t document) except -1:
        cdef uint32_t *slot = self.slot_of(term)
        cdef uint32_t first = document << COUNT_BITS | 1
        if not slot[0]:
            return self.add_list(term, first, slot)
        cdef Postings *postings = self.lists + slot[0] - 1
        # Whether the document has had the term before is not predictable, so it takes no branch.
        cdef uint32_t repeats = postings.newest - first + 1
        cdef uint32_t is_repeat = repeats - 1 < <uint32_t>COUNT_MASK
        cdef int32_t place = postings.size - is_repeat
        if place == postings.capacity:
            self.grow(postings)
        postings.newest = first + min(repeats & -is_repeat, COUNT_MASK - 1)
        items_of(postings)[place] = postings.newest
        postings.size = place + 1
        return 0

    def write(self, Py_ssize_t document, array terms not None):
        """Indexes the next document, or one that `clear` has emptied."""
        cdef const uint64_t *hashes = hashes_of(terms)
        cdef Py_ssize_t count = Py_SIZE(terms), i
        if not 0 <= document <= min(self.size, MOST_DOCUMENTS - 1):
            raise IndexError(document)
        reserve(<void **>&self.lengths, &self.length_capacity, document + 1, sizeof(float))
        self.size = max(self.size, document + 1)
        self.lengths[document] = count
        self.total_length += count
        self.present += 1
        # A large index is not in the caches, so its slots and then its lists are fetched ahead.
        for i in range(count):
            prefetch(self.slots + self.first_place(hashes[i]))
        for i in range(count):
            prefetch(self.lists + max(1, self.slots[self.first_place(hashes[i])]) - 1)
        for i in range(count):
            self.post(hashes[i], document)

    def clear(self, Py_ssize_t document, array terms not None):
        """Takes out a document, given the terms it was written with."""
        cdef const uint64_t *hashes = hashes_of(terms)
        cdef Py_ssize_t i, j
        cdef Postings *postings
        if not 0 <= document < self.size:
            raise IndexError(document)
        for i in range(Py_SIZE(terms)):
            postings = self.find(hashes[i])
            for j in range(postings.size if postings else 0):
                if items_of(postings)[j] >> COUNT_BITS == document:
                    postings.size, postings.newest = postings.size - 1, 0
                    items_of(postings)[j] = items_of(postings)[postings.size]
                    break
        self.total_length -= Py_SIZE(terms)
        self.lengths[document] = 0
        self.present -= 1

    cdef inline Postings *find(self, uint64_t term) noexcept nogil:
        cdef uint32_t number = self.slot_of(term)[0]
        return self.lists + number - 1 if number and self.lists[number - 1].size else NULL

    cdef inline float rarity(self, double holders) noexcept nogil:
        return log(1 + (self.present - holders + 0.5) / (holders + 0.5))

    def holders(self, uint64_t term):
        """How many documents have it."""
        cdef Postings *postings = self.find(term)
        return 0 if postings == NULL else postings.size

    def score(self, array query not None, Py_ssize_t ignored=-1):
        """Each document's BM25 for the query's terms, scaled so that the best is 1.

        The document `ignored` is taken to hold none of them.
        """
        cdef const uint64_t *hashes = hashes_of(query)
        cdef Py_ssize_t asked = Py_SIZE(query), i, j
        cdef Postings *postings
        cdef const uint32_t *items
        cdef uint32_t document
        cdef float count, weight, slope = K1 * B * self.present / max(1.0, self.total_length)
        cdef float base = K1 * (1 - B)
        cdef const float *lengths = self.lengths
        cdef array row = clone(NO_SCORES, self.size, True)
        cdef float *scores = row.data.as_floats
        with nogil:
            for i in range(asked):
                postings = self.find(hashes[i])
                if postings == NULL:
                    continue
                weight, items = self.rarity(postings.size), items_of(postings)
                for j in range(postings.size):
                    document = items[j] >> COUNT_BITS
                    count = items[j] & COUNT_MASK
                    scores[document] += weight * count / (count + base + slope * lengths[document])
            if 0 <= ignored < self.size:
                scores[ignored] = 0
            scale_to_one(scores, self.size)
        return row

    def score_nearby(self, array query not None, Py_ssize_t ignored=-1):
        """As `score`, with each document standing for itself and its neighbours, faded."""
        cdef const uint64_t *hashes = hashes_of(query)
        cdef Py_ssize_t asked = Py_SIZE(query), i, j, n = self.size
        cdef Postings *postings
        cdef const uint32_t *items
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
            for i in range(asked):
                postings = self.find(hashes[i])
                if postings == NULL:
                    continue
                weight, items = self.rarity(postings.size), items_of(postings)
                if postings.size * RARE < n:
                    add_around(postings, ignored, weight, fades, counts, damping, scores, n)
                    continue
                for j in range(postings.size):
                    counts[items[j] >> COUNT_BITS] = items[j] & COUNT_MASK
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
        lists = sizeof(Postings) * self.list_capacity + self.block_bytes
        return lists + (<size_t>4 << self.slot_bits) + 4 * self.length_capacity


cdef inline float blurred(const float *at, const float *fades) noexcept nogil:
    cdef float total = at[0]
    cdef int distance
    for distance in range(1, REACH + 1):
        total += fades[distance] * ((at - distance)[0] + at[distance])
    return total


cdef void add_around(
    Postings *postings,
    Py_ssize_t ignored,
    float weight,
    const float *fades,
    float *counts,
    const float *damping,
    float *scores,
    Py_ssize_t n,
) noexcept nogil:
    """Adds one term's part to the scores within reach of it. `counts` is zero before and after."""
    cdef const uint32_t *items = items_of(postings)
    cdef Py_ssize_t i, j, document
    cdef float count
    for i in range(postings.size):
        document = items[i] >> COUNT_BITS
        count = items[i] & COUNT_MASK if document != ignored else 0
        for j in range(-REACH, REACH + 1):
            (counts + document + j)[0] += fades[j if j > 0 else -j] * count
    for i in range(postings.size):
        document = items[i] >> COUNT_BITS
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
