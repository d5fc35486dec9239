"""Joins what a request, paths and names say of each prompt to what its tags do."""

from cpython.array cimport array, clone
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport qsort


# What a match counts for, where a tag or a glob counts 1.
cdef double BEST_FOR_REQUEST = 2.0, CATCH_ALL = 0.25
cdef array NO_SCORES = array("d"), NO_FLAGS = array("B"), NO_PLACES = array("q")

cdef struct Scored:
    double score
    int64_t index


cdef int best_first(const void *first, const void *second) noexcept nogil:
    cdef const Scored *one = <const Scored *>first
    cdef const Scored *other = <const Scored *>second
    if one.score != other.score:
        return -1 if one.score > other.score else 1
    return -1 if one.index < other.index else 1


cdef array ordered(const double *scores, Py_ssize_t n):
    """The places of the scores above zero, highest first with ties by place."""
    cdef array pairs = clone(NO_PLACES, 2 * n, False)
    cdef Scored *matched = <Scored *>pairs.data.as_voidptr
    cdef Py_ssize_t count = 0, i
    for i in range(n):
        matched[count] = Scored(scores[i], i)
        count += scores[i] > 0
    if count:
        qsort(matched, count, sizeof(Scored), best_first)
    cdef array order = clone(NO_PLACES, count, False)
    for i in range(count):
        order.data.as_longlongs[i] = matched[i].index
    return order


cdef Py_ssize_t checked(Py_ssize_t index, Py_ssize_t n) except -1:
    if not 0 <= index < n:
        raise IndexError(index)
    return index


def widen(
    const uint8_t[:, ::1] marks not None,
    const double[::1] relevant not None,
    const uint8_t[::1] picked not None,
    const uint8_t[::1] caught not None,
    const uint8_t[::1] priorities not None,
    int always,
    list named not None,
    excluded not None,
):
    """The order, and each prompt's score, its strength and whether it was asked for.

    `marks` has a row for each tag. A path has `picked` a prompt by its glob,
    or `caught` one that is for any file.
    """
    cdef Py_ssize_t n = priorities.shape[0], row, i
    if not n == marks.shape[1] == relevant.shape[0] == picked.shape[0] == caught.shape[0]:
        raise ValueError("each row must have a value for each prompt")
    cdef array scores = clone(NO_SCORES, n, True), strengths = clone(NO_SCORES, n, False)
    cdef array asked = clone(NO_FLAGS, n, False)
    cdef double *score = scores.data.as_doubles
    cdef double *strength = strengths.data.as_doubles
    cdef uint8_t *is_asked_for = asked.data.as_uchars
    cdef double points, catch_all, best = 0
    for row in range(marks.shape[0]):
        for i in range(n):
            score[i] += marks[row, i] * priorities[i]
    for i in excluded:
        score[checked(i, n)] = 0
    for i in range(n):
        catch_all = CATCH_ALL if caught[i] else 0
        points = max(BEST_FOR_REQUEST * relevant[i], 0 if picked[i] else catch_all)
        is_asked_for[i] = score[i] > 0
        score[i] += (picked[i] + points) * priorities[i]
        if priorities[i] == always:
            score[i] = INFINITY
        elif score[i] > best:
            best = score[i]
        strength[i] = max(relevant[i] + picked[i], catch_all)
    for i in named:
        score[checked(i, n)] += 1 + best
        is_asked_for[i] = True
    for i in excluded:
        score[checked(i, n)] = 0
    return ordered(score, n), scores, strengths, asked
