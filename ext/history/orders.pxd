# Sorts for the orders in which a window meets its items, which are mostly sorted already.

from libc.stdint cimport int64_t
from libc.stdlib cimport qsort


cdef enum:
    FEW = 48

cdef struct Scored:
    float score
    int index


cdef inline int compare_indexes(const void *a, const void *b) noexcept nogil:
    return ((<int64_t *>a)[0] > (<int64_t *>b)[0]) - ((<int64_t *>a)[0] < (<int64_t *>b)[0])


cdef inline bint is_nearly_ascending(const int64_t *items, Py_ssize_t n) noexcept nogil:
    """Whether each is greater than all but the few just before it, so that insertion is quick."""
    cdef Py_ssize_t i
    cdef int64_t highest = -1
    for i in range(FEW, n):
        highest = max(highest, items[i - FEW])
        if items[i] < highest:
            return False
    return True


cdef inline bint better(Scored a, Scored b) noexcept nogil:
    return (a.score > b.score) | ((a.score == b.score) & (a.index > b.index))


cdef inline int compare_scored(const void *a, const void *b) noexcept nogil:
    return -1 if better((<Scored *>a)[0], (<Scored *>b)[0]) else 1


cdef inline void sort_best_first(Scored *items, Py_ssize_t n) noexcept nogil:
    """Quick for the usual cases: a few items, or many that tie and so are in order already."""
    cdef Py_ssize_t i, j
    cdef Scored item
    for i in range(1, n):
        if better(items[i], items[i - 1]):
            if n > FEW:
                qsort(items, n, sizeof(Scored), compare_scored)
                return
            item, j = items[i], i
            while j and better(item, items[j - 1]):
                items[j] = items[j - 1]
                j -= 1
            items[j] = item


cdef inline void sort_ascending(int64_t *items, Py_ssize_t n) noexcept nogil:
    """Quick for items that nearly ascend, or nearly descend."""
    cdef Py_ssize_t i, j
    cdef int64_t item
    if n and items[0] > items[n - 1]:
        for i in range(n // 2):
            items[i], items[n - 1 - i] = items[n - 1 - i], items[i]
    if n > 4 * FEW and not is_nearly_ascending(items, n):
        qsort(items, n, sizeof(int64_t), compare_indexes)
    for i in range(1, n):
        item, j = items[i], i
        while j and items[j - 1] > item:
            items[j] = items[j - 1]
            j -= 1
        items[j] = item
