"""The k lowest scores of each of many groups, in memory proportional to groups times k.

`GroupLowest` keeps a heap for each group, and beside the heaps a dense array of bars, so that most
rows are turned away by one read that hits the cache.
"""

from libc.math cimport INFINITY, nextafter
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport free

from ctxsvc._core.buffers cimport reserve
from ctxsvc._core.prefetching cimport BLOCK, prefetch

cdef enum:
    FIRST_HEAP = 16


cdef struct Item:
    double score
    int64_t index

cdef struct Heap:
    Item *items  # in no order until there are `limit`, and then with the highest first
    Py_ssize_t size
    Py_ssize_t capacity


cdef inline bint precedes(Item a, Item b) noexcept nogil:
    return (a.score < b.score) | ((a.score == b.score) & (a.index < b.index))


cdef inline void sink(Item *items, Py_ssize_t size, Py_ssize_t at, Item item) noexcept nogil:
    """Puts `item` into the hole at `at`, or under it."""
    cdef Py_ssize_t child = 2 * at + 1
    while child < size:
        if child + 1 < size:
            child += precedes(items[child], items[child + 1])
        if not precedes(item, items[child]):
            break
        items[at] = items[child]
        at, child = child, 2 * child + 1
    items[at] = item


cdef void heapify(Item *items, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t at
    for at in range(size // 2 - 1, -1, -1):
        sink(items, size, at, items[at])


cdef void sort(Item *items, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t last
    cdef Item item
    heapify(items, size)
    for last in range(size - 1, 0, -1):
        item = items[last]
        items[last] = items[0]
        sink(items, last, 0, item)


cdef class GroupLowest:
    """Keeps each group's `limit` lowest scores under `below`. Ties go by index."""

    cdef Heap *heaps
    cdef double *bars  # the highest score that each group might still take
    cdef double first_bar
    cdef Py_ssize_t limit, size, groups, heaps_capacity, bars_capacity

    def __cinit__(self, Py_ssize_t limit, double below):
        self.limit = limit
        self.first_bar = below if below == INFINITY else nextafter(below, -INFINITY)

    def __dealloc__(self):
        cdef Py_ssize_t group
        for group in range(self.groups):
            free(self.heaps[group].items)
        free(self.heaps)
        free(self.bars)

    def __len__(self):
        return self.size

    def add(
        self,
        const int64_t[::1] groups not None,
        const double[::1] scores not None,
        const int64_t[::1] indexes not None,
        Py_ssize_t group_count,
    ):
        """Offers rows in any order. Groups are numbered from 0 to under `group_count`."""
        cdef Py_ssize_t n = groups.shape[0], start = 0, row, count, i
        cdef Py_ssize_t hopeful[BLOCK]
        cdef Item *items
        if not scores.shape[0] == indexes.shape[0] == n:
            raise ValueError("the arrays must be of one length")
        if self.limit <= 0:
            return
        with nogil:
            self.open_groups(group_count)
            while start < n:
                count = 0
                for row in range(start, min(start + BLOCK, n)):
                    if <uint64_t>groups[row] >= <uint64_t>self.groups:
                        raise ValueError("a group's number is out of range")
                    hopeful[count] = row
                    count += scores[row] <= self.bars[groups[row]]
                for i in range(count):
                    prefetch(&self.heaps[groups[hopeful[i]]])
                for i in range(count):
                    items = self.heaps[groups[hopeful[i]]].items
                    prefetch(items)
                    prefetch(<char *>items + 64)
                    prefetch(<char *>items + 128)
                for i in range(count):
                    row = hopeful[i]
                    self.offer(groups[row], Item(scores[row], indexes[row]))
                start += BLOCK

    cdef int open_groups(self, Py_ssize_t count) except -1 nogil:
        reserve(<void **>&self.heaps, &self.heaps_capacity, count, sizeof(Heap))
        reserve(<void **>&self.bars, &self.bars_capacity, count, sizeof(double))
        while self.groups < count:
            self.heaps[self.groups] = Heap(NULL, 0, 0)
            self.bars[self.groups] = self.first_bar
            self.groups += 1
        return 0

    cdef inline int offer(self, Py_ssize_t group, Item item) except -1 nogil:
        cdef Heap *heap = &self.heaps[group]
        cdef Py_ssize_t room
        if heap.size < self.limit:
            room = max(heap.size + 1, min(self.limit, <Py_ssize_t>FIRST_HEAP))
            reserve(<void **>&heap.items, &heap.capacity, room, sizeof(Item))
            heap.items[heap.size] = item
            heap.size += 1
            self.size += 1
            if heap.size < self.limit:
                return 0
            heapify(heap.items, heap.size)
        elif precedes(item, heap.items[0]):
            sink(heap.items, heap.size, 0, item)
        self.bars[group] = heap.items[0].score
        return 0

    def read(
        self,
        int64_t[::1] groups not None,
        double[::1] scores not None,
        int64_t[::1] indexes not None,
        bint ranked,
    ):
        """Writes what is kept, a group at a time, to arrays of length `len(self)`.

        With `ranked`, each group runs from its lowest up.
        """
        cdef Py_ssize_t group, i, at = 0
        cdef Heap heap
        cdef Item item
        if not groups.shape[0] == scores.shape[0] == indexes.shape[0] == self.size:
            raise ValueError("arrays must be as long as what is kept")
        with nogil:
            for group in range(self.groups):
                heap = self.heaps[group]
                if ranked:
                    sort(heap.items, heap.size)
                for i in range(heap.size):
                    item = heap.items[i]
                    groups[at], scores[at], indexes[at] = group, item.score, item.index
                    at += 1
                if ranked:
                    heapify(heap.items, heap.size)
