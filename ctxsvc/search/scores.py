"""Which prompts a request is about, if it is about any."""

import numpy as np
from numpy.typing import NDArray

from ctxsvc.search.tfidf import Floats, Likeness

# What the best prompt must reach, or else the request is about none.
_FLOOR = 0.1
_FLOOR_WITH_MEANING = 0.12
_SHARE_OF_BEST = 0.3  # that each other prompt must reach
_MOST_RELEVANT = 10


def relevance(likeness: Likeness, meaning: Floats | None, is_open: NDArray[np.bool_]) -> Floats:
    """1 for the best of the prompts that are open to a request, and 0 for those under the floor."""
    if meaning is None:
        scores = likeness.cosines * is_open
        best, floor = scores.max(initial=0, where=likeness.is_telling), _FLOOR
    else:
        scores = (likeness.cosines + meaning) / 2 * is_open
        best, floor = scores.max(initial=0), _FLOOR_WITH_MEANING
    kept = np.zeros(len(scores))
    if best >= floor:
        leaders = (-scores).argsort(kind="stable")[:_MOST_RELEVANT]
        leaders = leaders[scores[leaders] >= _SHARE_OF_BEST * best]
        kept[leaders] = scores[leaders] / scores.max()
    return kept
