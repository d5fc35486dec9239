"""Which documents of a catalog a request is about, if it is about any."""

from cpython.array cimport array, clone
from libc.stdint cimport uint8_t


cdef enum:
    MOST_RELEVANT = 10

# What the best document must reach, or else the request is about none.
cdef double FLOOR = 0.1, FLOOR_WITH_MEANING = 0.12
cdef double SHARE_OF_BEST = 0.3  # that each other document must reach
cdef array NO_SCORES = array("d")


def relevance(
    const double[::1] cosines not None,
    const uint8_t[::1] is_telling not None,
    const double[::1] meaning,
    const uint8_t[::1] is_open not None,
):
    """1 for the best of those that are open to a request, and 0 for those under the floor."""
    cdef Py_ssize_t n = cosines.shape[0], count = 0, i, place
    cdef bint has_meaning = meaning is not None
    if is_telling.shape[0] != n or is_open.shape[0] != n or has_meaning and meaning.shape[0] != n:
        raise ValueError("each row must have a value for each document")
    cdef Py_ssize_t leaders[MOST_RELEVANT + 1]
    cdef double scores[MOST_RELEVANT + 1]
    cdef double score, best = 0
    cdef array kept = clone(NO_SCORES, n, True)
    for i in range(n):
        if not is_open[i]:
            continue
        score = (cosines[i] + meaning[i]) / 2 if has_meaning else cosines[i]
        best = max(best, score * (has_meaning | (is_telling[i] != 0)))
        if score <= (scores[count - 1] if count == MOST_RELEVANT else 0):
            continue
        place = count
        while place and scores[place - 1] < score:
            leaders[place], scores[place] = leaders[place - 1], scores[place - 1]
            place -= 1
        leaders[place], scores[place] = i, score
        count = min(count + 1, MOST_RELEVANT)
    if best >= (FLOOR_WITH_MEANING if has_meaning else FLOOR):
        for place in range(count):
            if scores[place] >= SHARE_OF_BEST * best:
                kept.data.as_doubles[leaders[place]] = scores[place] / scores[0]
    return kept
