"""Fills a token budget with items that depend on each other.

Each item may need one item before it and one after it, and a few need more. Taking an item
takes everything it needs, directly or not, or else nothing.
"""

cimport cython
from cpython.array cimport array
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memset

from ctxsvc._core.buffers cimport reserve
from ctxsvc._core.indexes cimport value_at, values_of
from ctxsvc._core.orders cimport Scored, sort_ascending, sort_best_first


cdef enum:
    MOST_BUCKETS = 4096


@cython.final
cdef class Window:
    """Chooses among the first `len(marks)` items, writing a non-zero mark for each one taken.

    A link of -1, or to an item past the end, is no link. An item of negative cost is never taken.
    Items taken only because another needs them get the mark `needed`.

    `distant_needs` ascend. Each has an item in its upper 32 bits, and one it needs in the lower.
    """

    def __cinit__(
        self,
        array costs not None,
        array before not None,
        array after not None,
        bytearray marks not None,
        uint8_t needed,
        array distant_needs=None,
    ):
        if distant_needs is not None and distant_needs.ob_descr.typecode != b"q":
            raise ValueError("distant_needs must be an array of type q")
        if not needed:
            raise ValueError("a mark cannot be zero")
        self.columns = costs, before, after
        self.distant_array = distant_needs
        self.given_marks = marks
        self.size = len(marks)
        self.needed = needed

    def __dealloc__(self):
        free(self.order)

    cdef const int64_t *column(self, array values) except? NULL:
        if len(values) < self.size:
            raise ValueError("costs, links and partners must have a value for each item")
        return values_of(values)

    cdef const float *scores_of(self, array values) except? NULL:
        if values.ob_descr.typecode != b"f" or len(values) < self.size:
            raise ValueError("scores must be an array of type f, with a value for each item")
        return values.data.as_floats

    cdef int locate(self, array partners=None) except -1:
        if len(self.given_marks) < self.size:
            raise ValueError("the marks have been cut short")
        self.marks = self.given_marks
        self.costs = self.column(self.columns[0])
        self.before, self.after = self.column(self.columns[1]), self.column(self.columns[2])
        self.partners = self.column(partners) if partners is not None else <const int64_t *>NULL
        if self.distant_array is not None:
            self.distant_needs = <const int64_t *>self.distant_array.data.as_voidptr
            self.distant_count = len(self.distant_array)
        return 0

    cdef int64_t visit(self, int64_t item) except -1 nogil:
        if not 0 <= item < self.size or self.marks[item] or self.costs[item] < 0:
            return 0
        reserve(<void **>&self.order, &self.capacity, self.count + 1, sizeof(int64_t))
        self.order[self.count] = item
        self.count += 1
        self.marks[item] = self.needed
        return self.costs[item]

    cdef int64_t visit_tied(self, int64_t item) except -1 nogil:
        cdef Py_ssize_t low = 0, high = self.distant_count, middle
        cdef int64_t cost = 0
        while low < high:
            middle = (low + high) // 2
            if self.distant_needs[middle] >> 32 < item:
                low = middle + 1
            else:
                high = middle
        while low < self.distant_count and self.distant_needs[low] >> 32 == item:
            cost += self.visit(<uint32_t>self.distant_needs[low])
            low += 1
        return cost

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
            if self.distant_count:
                used += self.visit_tied(self.order[i])
            i += 1
        if used > limit:
            self.give_back(first, self.used)
            if self.misfits:
                self.misfits[item] = True
            return 0
        self.marks[item] = mark
        self.used = used
        return 1

    cdef void give_back(self, Py_ssize_t count, int64_t used) noexcept nogil:
        while self.count > count:
            self.count -= 1
            self.marks[self.order[self.count]] = 0
        self.used = used

    cdef int take_pair(self, int64_t item, int64_t limit, uint8_t mark) except -1 nogil:
        """The item with its partner, or neither. One that is taken already asks for nothing."""
        cdef Py_ssize_t count = self.count
        cdef int64_t used = self.used
        if self.partners == NULL or not 0 <= item < self.size or self.marks[item]:
            return self.take(item, limit, mark)
        if not self.take(item, limit, mark):
            return 0
        # A partner that fails only beside the item may yet fit alone.
        cdef uint8_t *misfits = self.misfits
        self.misfits = NULL
        cdef int fits = self.take(self.partners[item], limit, mark)
        self.misfits = misfits
        if not fits:
            self.give_back(count, used)
        return fits

    cdef int take_scored(self, int64_t item, int64_t limit, uint8_t mark) except -1 nogil:
        if not self.take_pair(item, limit, mark) and self.alone != NULL and self.alone[item] >= 0.5:
            self.take(item, limit, mark)
        return 0

    cpdef require(self, int64_t item, uint8_t mark):
        """Takes the item whatever it costs."""
        self.locate()
        self.take(item, INT64_MAX, mark)

    cpdef bint take_all(self, array items, int64_t limit, uint8_t mark) except -1:
        """Takes every item, or none if they would bring `used` over `limit`. Says which."""
        cdef Py_ssize_t count = self.count, i
        cdef int64_t used = self.used
        self.locate()
        for i in range(len(items)):
            if not self.take(value_at(items, i), limit, mark):
                self.give_back(count, used)
                return False
        return True

    cpdef take_each(self, array items, int64_t limit, uint8_t mark):
        """Takes each item in turn, skipping those that would bring `used` over `limit`."""
        cdef Py_ssize_t i
        self.locate()
        for i in range(len(items)):
            self.take(value_at(items, i), limit, mark)

    def fill(
        self,
        array items not None,
        int64_t limit,
        uint8_t mark,
        array partners=None,
        Py_ssize_t count=-1,
    ):
        """Takes items from the last back, until one would bring `used` over `limit`.

        Returns how many it did not reach, counting that one. With `partners`, an item comes only
        together with its own. With `count`, it looks at only that many from the start.
        """
        cdef const int64_t *wanted = values_of(items)
        cdef Py_ssize_t left = len(items) if count < 0 else min(count, len(items))
        self.locate(partners)
        while left and self.take_pair(wanted[left - 1], limit, mark):
            left -= 1
        return left

    def fill_best(
        self,
        array scores not None,
        int64_t limit,
        uint8_t mark,
        float floor=0,
        array partners=None,
        array alone=None,
    ):
        """Takes items from the highest score down, later ones first on a tie, skipping misfits.

        It leaves those that score nothing, or less than `floor`. An item comes together with
        its partner. If only the item fits, it needs a half or more in `alone`.
        """
        cdef const float *values = self.scores_of(scores)
        self.locate(partners)
        self.alone = self.scores_of(alone) if alone is not None else <const float *>NULL
        self.misfits = <uint8_t *>calloc(self.size + 1, 1)
        cdef Scored *bucket = <Scored *>malloc((self.size + 1) * (sizeof(Scored) + sizeof(int)))
        try:
            if self.misfits == NULL or bucket == NULL:
                raise MemoryError()
            if self.size:
                with nogil:
                    self.take_best(values, bucket, limit, mark, floor)
        finally:
            free(bucket)
            free(self.misfits)
            self.misfits = NULL

    cdef int take_best(
        self, const float *scores, Scored *bucket, int64_t limit, uint8_t mark, float floor
    ) except -1 nogil:
        """Items are chained into buckets by score. Only those that could still fit are sorted."""
        cdef int newest[MOST_BUCKETS]
        cdef int *earlier = <int *>(bucket + self.size)
        cdef int i, size, place, top = min(self.size // 2, MOST_BUCKETS - 1)
        cdef int32_t best = 0
        cdef uint64_t cheapest = INT64_MAX
        for i in range(self.size):
            best = max(best, (<const int32_t *>scores)[i])  # such floats order as their bits do
        cdef float scale = top / max(1e-30, (<float *>&best)[0])
        memset(newest, -1, (top + 1) * sizeof(int))
        for i in range(self.size):
            place = <int>min(<float>top, max(<float>0, scores[i] * scale))
            earlier[i] = newest[place]
            newest[place] = i
            cheapest = min(cheapest, <uint64_t>self.costs[i])
        for place in range(top, -1, -1):
            if limit - self.used < <int64_t>cheapest:
                break
            i, size = newest[place], 0
            while i >= 0:
                bucket[size] = Scored(scores[i], i)
                size += (
                    (self.costs[i] <= limit - self.used) & (scores[i] > 0) & (scores[i] >= floor)
                )
                i = earlier[i]
            sort_best_first(bucket, size)
            for i in range(size):
                self.take_scored(bucket[i].index, limit, mark)
        return 0

    cpdef list taken(self):
        """The items taken, ascending."""
        cdef Py_ssize_t i
        sort_ascending(self.order, self.count)
        return [self.order[i] for i in range(self.count)]

    def marked(self):
        """As `taken`, with the items that had a mark already. It reads every mark."""
        cdef Py_ssize_t i, count = 0
        cdef int64_t *found = <int64_t *>malloc((self.size + 1) * sizeof(int64_t))
        try:
            if found == NULL:
                raise MemoryError()
            self.locate()
            for i in range(self.size):
                found[count] = i
                count += self.marks[i] != 0
            return [found[i] for i in range(count) if self.costs[found[i]] >= 0]
        finally:
            free(found)
