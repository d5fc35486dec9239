# cython: boundscheck=True
"""How likely the agent is to need each name."""

cimport cython
from libc.math cimport pow, sqrt
from libc.stdint cimport int64_t
from libc.stdlib cimport free, malloc, qsort

from ctxsvc._core.buffers cimport reserve
from ctxsvc._core.hash_numbers cimport HashNumbers, number_of, numbered
from ctxsvc._core.messages cimport Entry, entry_at
from ctxsvc._core.names cimport Name, could_be_sentence
from ctxsvc._core.piece_table cimport PieceTable, ShownNames

from ctxsvc._core.messages import Role

cdef enum:
    MOST_NAMES = 4000  # of one message, and that outlast a thinning
    MOST_TEXTS = 8
    UNCOUNTED = 0
    UNLISTED = -1

cdef double FADE = 0.5 ** (1 / 40.0)  # for each message
cdef double SEEN_WEIGHT = 0.3  # of a name in a result, beside one that the agent or the user wrote
cdef object MODEL = Role.MODEL


cdef int heavier_first(const void *a, const void *b) noexcept nogil:
    """Ties do not fall in the order in which a result had them, or they could make a sentence."""
    cdef Weight *one = (<Weight **>a)[0]
    cdef Weight *other = (<Weight **>b)[0]
    if one.used + one.seen != other.used + other.seen:
        return -1 if one.used + one.seen > other.used + other.seen else 1
    return -1 if one.hash < other.hash else 1


@cython.final
cdef class NameWeights:
    """Weights that fade as the history grows."""

    def __cinit__(self, Py_ssize_t expected=0):
        self.numbers = HashNumbers(expected)

    def __dealloc__(self):
        free(self.weights)

    @property
    def nbytes(self):
        return sizeof(Weight) * self.capacity + 16 * self.numbers.slot_count

    cdef Weight *put(self, Weight weight) except NULL:
        """Unless it is there already."""
        cdef Py_ssize_t number = numbered(self.numbers, weight.hash)
        if number == self.count:
            reserve(<void **>&self.weights, &self.capacity, number + 1, sizeof(Weight))
            self.weights[number] = weight
            self.count += 1
        return &self.weights[number]

    def after(self, list entries not None, indexes, list tables not None):
        """The weights once those messages have followed."""
        cdef NameWeights later = faded(self, pow(FADE, len(tables)))
        cdef Py_ssize_t age = len(tables), row, index
        cdef PieceTable table
        cdef Entry entry
        cdef Weight *name
        cdef Name found
        cdef double weight
        cdef bint is_said, is_known
        for index, table in zip(indexes, tables):
            entry, age = entry_at(entries, index), age - 1
            weight, is_said = pow(FADE, age), entry.role is MODEL or entry.is_users()
            if not is_said:
                # One of a few names in a result is likelier to matter than one of a thousand.
                weight *= SEEN_WEIGHT / sqrt(max(1, table.name_count))
            for row in range(min(table.name_count, MOST_NAMES)):
                found = table.names[row]
                name = later.put(Weight(found.hash, 0, 0, index, found.start, found.end, UNCOUNTED))
                # A file that is pasted does not count as a use of its own names.
                is_known = name.used + name.seen > 0
                if is_said and (is_known or not table.is_in_part[row]):
                    name.tokens = UNCOUNTED if name.tokens == UNLISTED else name.tokens
                    name.used += weight
                else:
                    name.seen += weight
        return later

    def most_needed(self, list entries not None, ShownNames shown not None, int64_t room, count):
        """Those that are not shown, while a list of them fits the room.

        The note has the user's role, so a name that could be a sentence is left out.
        """
        cdef Weight **order = in_order(self, shown.table)
        cdef Weight *name
        cdef Py_ssize_t place = 0
        cdef list listed = []
        cdef dict texts = {}  # by message, since one may be made each time that it is read
        try:
            while order[place] != NULL:
                name, place = order[place], place + 1
                if name.tokens == UNLISTED:
                    continue
                if name.message not in texts:
                    if len(texts) == MOST_TEXTS:
                        texts.clear()
                    texts[name.message] = entry_at(entries, name.message).text
                text = texts[name.message][name.start : name.stop]
                if name.tokens == UNCOUNTED:
                    is_unlisted = could_be_sentence(text, name.used > 0)
                    name.tokens = UNLISTED if is_unlisted else count(f" {text}")
                if name.tokens > room:
                    break
                if name.tokens > 0:
                    room -= name.tokens
                    listed.append(text)
        finally:
            free(order)
        return listed


cdef Weight **in_order(NameWeights names, HashNumbers without) except NULL:
    """The heaviest first, and then NULL. The caller frees it."""
    cdef Weight **order = <Weight **>malloc((names.count + 1) * sizeof(Weight *))
    cdef Py_ssize_t number, count = 0
    if order == NULL:
        raise MemoryError()
    for number in range(names.count):
        if without is None or number_of(without, names.weights[number].hash) < 0:
            order[count] = &names.weights[number]
            count += 1
    qsort(order, count, sizeof(Weight *), heavier_first)
    order[count] = NULL
    return order


cdef NameWeights faded(NameWeights names, double by):
    cdef NameWeights copy = NameWeights(min(names.count, 2 * MOST_NAMES))
    cdef bint is_thinned = names.count > 2 * MOST_NAMES
    cdef Weight **order = in_order(names, None) if is_thinned else NULL
    cdef Weight *name
    cdef Py_ssize_t place
    try:
        for place in range(MOST_NAMES if is_thinned else names.count):
            name = copy.put(order[place][0] if is_thinned else names.weights[place])
            name.used, name.seen = name.used * by, name.seen * by
    finally:
        free(order)
    return copy
