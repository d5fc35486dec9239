"""Joins what a request, paths and names say of each prompt to what its tags do."""

from cpython.array cimport array, clone, resize_smart
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t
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
    const int32_t[::1] by_tags not None,
    const double[::1] relevant not None,
    const uint8_t[::1] picked not None,
    const uint8_t[::1] caught not None,
    const uint8_t[::1] priorities not None,
    int always,
    list named not None,
    list excluded not None,
):
    """The order, and each prompt's score, its strength and whether it was asked for.

    A path has `picked` a prompt by its glob, or `caught` one that is for any file.
    """
    cdef Py_ssize_t n = priorities.shape[0], i
    if not n == by_tags.shape[0] == relevant.shape[0] == picked.shape[0] == caught.shape[0]:
        raise ValueError("each row must have a value for each prompt")
    cdef array scores = clone(NO_SCORES, n, False), strength = clone(NO_SCORES, n, False)
    cdef array is_asked_for = clone(NO_FLAGS, n, False)
    cdef double *score = scores.data.as_doubles
    cdef double points, best = 0
    for i in range(n):
        points = max(BEST_FOR_REQUEST * relevant[i], CATCH_ALL * (caught[i] and not picked[i]))
        if priorities[i] == always:
            score[i] = INFINITY
        else:
            score[i] = by_tags[i] + (picked[i] + points) * priorities[i]
            best = max(best, score[i])
        strength.data.as_doubles[i] = max(relevant[i] + picked[i], CATCH_ALL * caught[i])
        is_asked_for.data.as_uchars[i] = by_tags[i] > 0
    for i in named:
        score[checked(i, n)] += 1 + best
        is_asked_for.data.as_uchars[i] = True
    for i in excluded:
        score[checked(i, n)] = 0
    return ordered(score, n), scores, strength, is_asked_for


def without_weak(
    const int64_t[::1] order not None,
    const uint8_t[::1] fits not None,
    const double[::1] strength not None,
    const uint8_t[::1] is_asked_for not None,
):
    """The places in `order` that may have room.

    When a good match is too large, the room that it leaves is not for one half as good.
    """
    cdef Py_ssize_t size = order.shape[0], count = 0, place
    cdef double bar = 0
    if fits.shape[0] != size or is_asked_for.shape[0] != strength.shape[0]:
        raise ValueError("the rows differ in length")
    cdef array places = clone(NO_PLACES, size, False)
    for place in range(size):
        checked(order[place], strength.shape[0])
        if not fits[place]:
            bar = max(bar, strength[order[place]] / 2)
    for place in range(size):
        places.data.as_longlongs[count] = place
        count += is_asked_for[order[place]] or strength[order[place]] >= bar
    resize_smart(places, count)
    return places


def without(const int64_t[::1] order not None, indexes):
    """The rest of `order`."""
    cdef Py_ssize_t count = 0, place
    cdef set unwanted = set(indexes)
    cdef array rest = clone(NO_PLACES, order.shape[0], False)
    for place in range(order.shape[0]):
        rest.data.as_longlongs[count] = order[place]
        count += order[place] not in unwanted
    resize_smart(rest, count)
    return rest
