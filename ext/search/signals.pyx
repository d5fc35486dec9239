"""Rows of scores, each an array of type f: marking by time or group, adding up, and picking."""

from cpython.array cimport array, clone, resize_smart
from cpython.object cimport Py_SIZE
from libc.stdint cimport int32_t


cdef array NO_SCORES = array("f")


cdef const float *scores_of(array row, Py_ssize_t size) except? NULL:
    if row is None or row.ob_descr.typecode != b"f" or Py_SIZE(row) != size:
        raise ValueError("rows must be arrays of type f, all of one length")
    return row.data.as_floats


def within(const double[::1] times not None, list spans not None):
    """1 where the time is in one of the [start, end) spans, and 0 elsewhere."""
    cdef array row = clone(NO_SCORES, times.shape[0], True)
    cdef float *out = row.data.as_floats
    cdef double start, end
    cdef Py_ssize_t i
    for start, end in spans:
        with nogil:
            for i in range(times.shape[0]):
                out[i] = 1 if (times[i] >= start) & (times[i] < end) else out[i]
    return row


def members(const int32_t[::1] groups not None, list chosen not None):
    """1 where the group is one of those chosen, and 0 elsewhere."""
    cdef array row = clone(NO_SCORES, groups.shape[0], True)
    cdef float *out = row.data.as_floats
    cdef int32_t group
    cdef Py_ssize_t i
    for group in chosen:
        with nogil:
            for i in range(groups.shape[0]):
                out[i] = 1 if groups[i] == group else out[i]
    return row


def taken_from(const float[::1] row not None, const int32_t[::1] sources not None):
    """Each item gets the score of its source, or 0 if it has none."""
    cdef array taken = clone(NO_SCORES, sources.shape[0], False)
    cdef float *out = taken.data.as_floats
    cdef Py_ssize_t i
    with nogil:
        for i in range(sources.shape[0]):
            out[i] = row[sources[i]] if 0 <= sources[i] < row.shape[0] else 0
    return taken


def add_up(dict rows not None, dict weights not None, Py_ssize_t size):
    """The sum of the rows, each times the weight of its name."""
    cdef array total = clone(NO_SCORES, size, True)
    cdef float *out = total.data.as_floats
    cdef const float *scores
    cdef float weight
    cdef Py_ssize_t i
    for name, row in rows.items():
        weight, scores = weights[name], scores_of(row, size)
        with nogil:
            for i in range(size):
                out[i] += weight * scores[i]
    return total


def pick(dict rows not None, dict weights not None, list items not None):
    """The terms of that sum for the first item, then for the second, and so on."""
    cdef Py_ssize_t width = len(rows), part = 0, place, item, size
    cdef array picked = clone(NO_SCORES, width * len(items), False)
    cdef const float *scores
    cdef float weight
    for name, row in rows.items():
        size = len(row)
        weight, scores = weights[name], scores_of(row, size)
        for place in range(len(items)):
            item = items[place]
            if not 0 <= item < size:
                raise IndexError(item)
            picked.data.as_floats[place * width + part] = weight * scores[item]
        part += 1
    return picked


def near_best(const float[::1] scores not None, Py_ssize_t count, float reach, float least_share):
    """The items within `reach` of the best `count` that score over a share of the very best."""
    cdef Py_ssize_t n = scores.shape[0], i, found = 0
    if count <= 0 or not n:
        return array("q")
    cdef array heap_array = clone(NO_SCORES, min(count, n), True)
    cdef float *heap = heap_array.data.as_floats
    cdef Py_ssize_t size = len(heap_array)
    cdef float best = 0
    with nogil:
        for i in range(n):
            if scores[i] > heap[0]:
                best = max(best, scores[i])
                replace_lowest(heap, size, scores[i])
    cdef float near = heap[0] - reach, weak = best * least_share
    cdef array items = array("q")
    for i in range(n):
        if (scores[i] >= near) & (scores[i] > weak):
            resize_smart(items, found + 1)
            items.data.as_longlongs[found] = i
            found += 1
    return items


cdef void replace_lowest(float *heap, Py_ssize_t size, float score) noexcept nogil:
    cdef Py_ssize_t at = 0, child = 1
    while child < size:
        child += child + 1 < size and heap[child + 1] < heap[child]
        if heap[child] >= score:
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = score
