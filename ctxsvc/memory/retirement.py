"""Which cards may go, and in what order. Eviction, compaction and rankings of files all ask here.

Pinned and always cards are spared. Of the others, a replaced card goes first, whatever its age or
exposure. A live card is spared while it is new, and after that goes by its exposure.
"""

import math
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ctxsvc.memory.columns import Flags, Floats
from ctxsvc.memory.ranking import Ranking

DEFAULT_GRACE_PERIOD = 86_400.0

_LOWEST_BITS = np.array(-math.inf).view(np.uint64)


class Candidates(NamedTuple):
    """Masks of the cards that may go. A card that is in neither is spared."""

    replaced: Flags
    live: Flags

    def among(self, cards: Flags) -> "Candidates":
        return Candidates(self.replaced & cards, self.live & cards)

    def rows(self, rows: slice) -> "Candidates":
        return Candidates(self.replaced[rows], self.live[rows])

    def ranked(self, rank: Callable[[Flags, float], Ranking], below: float) -> Ranking:
        """In the order in which they go, with sort keys for scores.

        `rank` ranks the cards of a mask that score under a bound.
        """
        live = rank(self.live, below)
        if not self.replaced.any():
            return live
        first = rank(self.replaced, math.inf)
        return Ranking(
            np.concatenate([first.indexes, live.indexes]),
            np.concatenate([_keys_of_replaced(first.scores), live.scores]),
        )

    def sort_keys(self, scores: Floats) -> Floats:
        """A live card's key is its score. A replaced card's is negative, so it sorts first."""
        if not self.replaced.any():
            return scores
        return np.where(self.replaced, _keys_of_replaced(scores), scores)


def candidates(is_pinned: Flags, is_replaced: Flags, is_new: Flags) -> Candidates:
    """`is_pinned` covers `always` too, and `is_new` comes from `in_grace_period`."""
    return Candidates(is_replaced & ~is_pinned, ~(is_pinned | is_replaced | is_new))


def in_grace_period(created_at: Floats, now: float, grace_period: float) -> Flags:
    """A card of unknown age, which is NaN, is not new."""
    return (created_at > now - grace_period) & (grace_period > 0)


def key_bound(below: float) -> float:
    """A bound on scores as one on sort keys, which every replaced card is under."""
    return max(below, 0.0)


def scores_of(sort_keys: Floats) -> Floats:
    if not (is_replaced := sort_keys < 0).any():
        return sort_keys
    return np.where(is_replaced, _mirrored(sort_keys), sort_keys)


def _keys_of_replaced(scores: Floats) -> Floats:
    # Infinity would become -0.0, which is not under 0.
    return _mirrored(np.minimum(scores, sys.float_info.max))


def _mirrored(numbers: Floats) -> Floats:
    """Maps [0, inf) to [-inf, 0) in order, and back. A subtraction would round the scores."""
    mirrored: Floats = (_LOWEST_BITS - numbers.view(np.uint64)).view(np.float64)
    return mirrored
