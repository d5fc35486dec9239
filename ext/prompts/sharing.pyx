"""Shares a budget among ranked prompts. An order is an array of their indexes, of type q."""

from cpython.array cimport array, clone
from cpython.object cimport Py_SIZE
from libc.stdint cimport INT32_MAX, int64_t, uint8_t

from ctxsvc._core.indexes cimport shorten, value_at, values_of


cdef enum:
    # Finding chapters means parsing Markdown, and the budget is long spent by then.
    MOST_EXCERPT_TRIES = 32

cdef array NO_FLAGS = array("B"), NO_INDEXES = array("q")


def fill(array order, array sizes, int64_t room, excerpt_of=None):
    """Takes each that fits what is left. Gives those taken, the excerpts among them, and the room.

    Of one that does not fit, `excerpt_of(index, room)` may give a text and its size, or "" and 0.
    """
    cdef Py_ssize_t count = 0, tries = 0 if excerpt_of is None else MOST_EXCERPT_TRIES, place
    cdef int64_t index, size
    cdef const int64_t *indexes = values_of(order)
    cdef const int64_t *size_of = values_of(sizes)
    cdef size_t prompt_count = Py_SIZE(sizes)
    cdef array taken = clone(NO_INDEXES, Py_SIZE(order), False)
    cdef dict excerpts = {}
    for place in range(Py_SIZE(taken)):
        index = indexes[place]
        if <size_t>index >= prompt_count:
            raise IndexError(index)
        size = size_of[index]
        if size > room:
            if not tries or room <= 0:
                continue
            tries -= 1
            text, size = excerpt_of(index, room)
            if not text:
                continue
            excerpts[index] = text
        taken.data.as_longlongs[count] = index
        count += 1
        room -= size
    shorten(taken, count)
    return taken, excerpts, room


def without_weak(
    array order,
    array sizes,
    int64_t room,
    const double[::1] strength not None,
    const uint8_t[::1] is_asked_for not None,
):
    """When a good match is too large, the room that it leaves is not for one half as good."""
    cdef const int64_t *indexes = values_of(order)
    cdef Py_ssize_t count = 0, place
    cdef int64_t size
    cdef double bar = 0
    if not len(sizes) == strength.shape[0] == is_asked_for.shape[0]:
        raise ValueError("each row must have a value for each prompt")
    cdef array rest = clone(NO_INDEXES, Py_SIZE(order), False)
    for place in range(Py_SIZE(order)):
        size = value_at(sizes, indexes[place])
        if size <= room:
            room -= size
        else:
            bar = max(bar, strength[indexes[place]] / 2)
    for place in range(Py_SIZE(order)):
        rest.data.as_longlongs[count] = indexes[place]
        count += is_asked_for[indexes[place]] != 0 or strength[indexes[place]] >= bar
    shorten(rest, count)
    return rest


def without(array order, array unwanted):
    """The rest of `order`."""
    cdef const int64_t *indexes = values_of(order)
    cdef const int64_t *others = values_of(unwanted)
    cdef Py_ssize_t count = 0, place
    cdef int64_t bits = 0  # no less than the greatest, and quicker to find
    for place in range(Py_SIZE(unwanted)):
        bits |= others[place]
    if not 0 <= bits < INT32_MAX:
        raise IndexError("no prompt has such an index")
    cdef size_t end = bits + 1
    cdef array flags = clone(NO_FLAGS, end + 1, True)
    cdef array rest = clone(NO_INDEXES, Py_SIZE(order), False)
    cdef uint8_t *is_unwanted = flags.data.as_uchars
    cdef long long *kept = rest.data.as_longlongs
    for place in range(Py_SIZE(unwanted)):
        is_unwanted[others[place]] = True
    for place in range(Py_SIZE(rest)):
        kept[count] = indexes[place]
        count += not is_unwanted[min(<size_t>indexes[place], end)]
    shorten(rest, count)
    return rest


def total_size(array order, array sizes):
    cdef Py_ssize_t place
    cdef int64_t total = 0
    for place in range(len(order)):
        total += value_at(sizes, value_at(order, place))
    return total
