"""Which documents of a catalog a request is about, if it is about any."""

import numpy as np
from numpy.typing import NDArray

from ctxsvc.search.scores import best_first, fused
from ctxsvc.search.tfidf import Likeness
from ctxsvc.search.vectors import Floats

# What the best document must reach, or else the request is about none.
_FLOOR = 0.1
_FLOOR_WITH_MEANING = 0.12
_SHARE_OF_BEST = 0.3  # that each other document must reach
_MOST_RELEVANT = 10


def relevance(likeness: Likeness, meaning: Floats | None, is_open: NDArray[np.bool_]) -> Floats:
    """1 for the best of those that are open to a request, and 0 for those under the floor."""
    scores = fused(likeness.cosines, meaning) * is_open
    if meaning is None:
        best, floor = scores.max(initial=0, where=likeness.is_telling), _FLOOR
    else:
        best, floor = scores.max(initial=0), _FLOOR_WITH_MEANING
    kept = np.zeros(len(scores))
    if best >= floor:
        leaders = best_first(scores)[:_MOST_RELEVANT]
        leaders = leaders[scores[leaders] >= _SHARE_OF_BEST * best]
        kept[leaders] = scores[leaders] / scores.max()
    return kept
