"""Fills a token budget with items that depend on each other.

Each item may need one item before it and one after it. Taking an item takes everything it needs,
directly or not, or else nothing.
"""

from cpython.array cimport array
from libc.stdint cimport INT64_MAX, int64_t, uint8_t
from libc.stdlib cimport calloc, free, qsort

from buffers cimport reserve


cdef enum:
    FIRST_ROUND = 96
    LAST_ROUND = 8

cdef struct Scored:
    float score
    int index


cdef int compare_indexes(const void *a, const void *b) noexcept nogil:
    return ((<int64_t *>a)[0] > (<int64_t *>b)[0]) - ((<int64_t *>a)[0] < (<int64_t *>b)[0])


cdef inline bint worse(Scored a, Scored b) noexcept nogil:
    return (a.score < b.score) | ((a.score == b.score) & (a.index < b.index))


cdef inline void replace_worst(Scored *heap, Py_ssize_t size, Scored item) noexcept nogil:
    cdef Py_ssize_t at = 0, child = 1
    while child < size:
        if child + 1 < size:
            child += worse(heap[child + 1], heap[child])
        if not worse(heap[child], item):
            break
        heap[at] = heap[child]
        at = child
        child = 2 * at + 1
    heap[at] = item


cdef class Window:
    """Chooses among the first `len(marks)` items, writing a non-zero mark for each one taken.

    A link of -1, or to an item past the end, is no link. An item of negative cost is never taken.
    Items taken only because another needs them get the mark `needed`.
    """

    # The arrays are held without a buffer, which would stop their owner from growing them for as
    # long as a traceback kept this object alive.
    cdef tuple columns
    cdef const int64_t *costs
    cdef const int64_t *before
    cdef const int64_t *after
    cdef uint8_t[::1] marks
    cdef int64_t *order
    cdef uint8_t *misfits  # during `fill_best`, so that a long chain is not walked for each member
    cdef Py_ssize_t size, count, capacity
    cdef uint8_t needed
    cdef readonly int64_t used

    def __cinit__(
        self,
        array costs not None,
        array before not None,
        array after not None,
        uint8_t[::1] marks not None,
        uint8_t needed,
    ):
        if not needed:
            raise ValueError("a mark cannot be zero")
        self.columns = costs, before, after
        self.marks = marks
        self.size = marks.shape[0]
        self.needed = needed

    def __dealloc__(self):
        free(self.order)

    cdef const int64_t *column(self, Py_ssize_t which) except? NULL:
        cdef array values = self.columns[which]
        if values.ob_descr.typecode != b"q" or len(values) < self.size:
            raise ValueError("costs and links must be arrays of type q, with a value for each item")
        return <const int64_t *>values.data.as_voidptr

    cdef int locate(self) except -1:
        self.costs, self.before, self.after = self.column(0), self.column(1), self.column(2)
        return 0

    cdef inline int64_t visit(self, int64_t item) except -1 nogil:
        if not 0 <= item < self.size or self.marks[item] or self.costs[item] < 0:
            return 0
        reserve(<void **>&self.order, &self.capacity, self.count + 1, sizeof(int64_t))
        self.order[self.count] = item
        self.count += 1
        self.marks[item] = self.needed
        return self.costs[item]

    cdef int take(self, int64_t item, int64_t limit, uint8_t mark) except -1 nogil:
        """Returns 0 if the item does not fit."""
        if not 0 <= item < self.size or self.costs[item] < 0:
            return 1
        if self.marks[item]:
            if self.marks[item] == self.needed:
                self.marks[item] = mark
            return 1
        cdef Py_ssize_t first = self.count, i = self.count
        cdef int64_t used = self.used + self.visit(item)
        while i < self.count and used <= limit:
            if self.misfits and self.misfits[self.order[i]]:
                used = limit + 1
            used += self.visit(self.before[self.order[i]])
            used += self.visit(self.after[self.order[i]])
            i += 1
        if used > limit:
            for i in range(first, self.count):
                self.marks[self.order[i]] = 0
            self.count = first
            if self.misfits:
                self.misfits[item] = True
            return 0
        self.marks[item] = mark
        self.used = used
        return 1

    def require(self, int64_t item, uint8_t mark):
        """Takes the item whatever it costs."""
        self.locate()
        self.take(item, INT64_MAX, mark)

    def fill(self, const int64_t[::1] items not None, int64_t limit, uint8_t mark):
        """Takes items from the last back, until one would bring `used` over `limit`.

        Returns how many it did not reach, counting that one.
        """
        cdef Py_ssize_t left = items.shape[0]
        self.locate()
        with nogil:
            while left and self.take(items[left - 1], limit, mark):
                left -= 1
        return left

    def fill_best(self, const float[::1] scores not None, int64_t limit, uint8_t mark):
        """Takes items from the highest score down, later ones first on a tie, skipping misfits."""
        cdef Scored *heap = NULL
        cdef Scored best, bar = Scored(1e38, 0)
        cdef Py_ssize_t capacity = 0, wanted = FIRST_ROUND, rounds = 0, i
        if scores.shape[0] < self.size:
            raise ValueError("every item needs a score")
        self.locate()
        self.misfits = <uint8_t *>calloc(self.size + 1, 1)
        if self.misfits == NULL:
            raise MemoryError()
        try:
            with nogil:
                # A budget holds few of the items, so each round sorts only the next best that fit.
                while self.size:
                    reserve(<void **>&heap, &capacity, wanted, sizeof(Scored))
                    self.gather(&scores[0], bar, limit - self.used, heap, wanted)
                    bar = heap[0]
                    for i in range(wanted - 1, 0, -1):
                        best = heap[0]
                        replace_worst(heap, i, heap[i])
                        heap[i] = best
                    for i in range(wanted):
                        self.take(heap[i].index, limit, mark)
                    if bar.index < 0:
                        break
                    # Little room is soon filled, unless the small items need large ones.
                    rounds += 1
                    wanted = FIRST_ROUND if limit - self.used > 64 else LAST_ROUND
                    wanted = min(wanted << min(rounds, 32), self.size + 1)
        finally:
            free(heap)
            free(self.misfits)
            self.misfits = NULL

    cdef void gather(
        self, const float *scores, Scored bar, int64_t room, Scored *heap, Py_ssize_t wanted
    ) noexcept nogil:
        """Leaves the best items that rank under `bar` in a heap, with the worst on top."""
        cdef Py_ssize_t i
        cdef const int64_t *costs = self.costs
        cdef float floor = -1e38
        for i in range(wanted):
            heap[i] = Scored(floor, -1)
        for i in range(self.size - 1, -1, -1):
            if (scores[i] > floor) & (costs[i] <= room) and worse(Scored(scores[i], i), bar):
                replace_worst(heap, wanted, Scored(scores[i], i))
                floor = heap[0].score

    def taken(self):
        """The items taken, ascending."""
        if self.count:
            qsort(self.order, self.count, sizeof(int64_t), compare_indexes)
        return [self.order[i] for i in range(self.count)]


def runs(const uint8_t[::1] marks not None):
    """The marks as (start, length, mark) for each run of equal ones."""
    cdef Py_ssize_t start = 0, i
    found = []
    for i in range(1, marks.shape[0] + 1):
        if i == marks.shape[0] or marks[i] != marks[start]:
            found.append((start, i - start, marks[start]))
            start = i
    return found
