"""Cards with their scores, and the lowest of many."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctxsvc.memory.columns import Floats, Integers
from ctxsvc.memory.ranking import UNLIMITED, Ranking, merge
from ctxsvc.memory.retirement import scores_of


@dataclass(frozen=True, slots=True, eq=False)
class ScoredCards:
    """Parallel arrays. `indexes` counts the input's cards from 0, and `ids` holds strings.

    While they are being ranked, `scores` holds their sort keys.
    """

    indexes: Integers
    ids: NDArray[np.object_]
    scores: Floats
    access_count: Integers
    last_accessed: Floats
    dwell: Floats

    def __len__(self) -> int:
        return len(self.indexes)

    def __getitem__(self, rows: slice | Integers) -> "ScoredCards":
        return ScoredCards(*(array[rows] for array in _arrays(self)))

    def with_scores(self) -> "ScoredCards":
        return replace(self, scores=scores_of(self.scores))

    @property
    def order(self) -> Floats:
        return self.scores

    @staticmethod
    def joined(batches: Sequence["ScoredCards"]) -> "ScoredCards":
        return joined(batches)

    @staticmethod
    def ranked(batches: Sequence["ScoredCards"]) -> "ScoredCards":
        return by_score(batches)


def _arrays(cards: ScoredCards) -> list[NDArray[Any]]:
    return [getattr(cards, name) for name in ScoredCards.__slots__]


def joined(batches: Sequence[ScoredCards]) -> ScoredCards:
    if not batches:
        whole, real = np.empty(0, np.int64), np.empty(0)
        return ScoredCards(whole, np.empty(0, object), real, whole, real, real)
    if len(batches) == 1:
        return batches[0]
    return ScoredCards(*map(np.concatenate, zip(*map(_arrays, batches), strict=True)))


def by_score(batches: Sequence[ScoredCards], limit: int = UNLIMITED) -> ScoredCards:
    """The `limit` lowest, from the lowest up. Ties stay in the order given."""
    cards = joined(batches)
    if (cards.scores < 0).any():  # replaced cards, whose keys the radix sort cannot take
        return cards[cards.scores.argsort(kind="stable")[:limit]]
    return cards[merge([Ranking(np.arange(len(cards)), cards.scores)], limit).indexes]


class Shortlist:
    """The `limit` lowest of batches that arrive in input order.

    A later card can be among them only if it scores under `bar`, since it would lose a tie.
    """

    def __init__(self, limit: int, bar: float) -> None:
        self.bar = bar
        self._limit = limit
        self._batches: list[ScoredCards] = []
        self._unsorted = 0

    def add(self, cards: ScoredCards) -> None:
        if not cards:
            return
        self._batches.append(cards)
        self._unsorted += len(cards)
        if self._unsorted >= self._limit:
            lowest = self.cards()
            self._batches, self._unsorted, self.bar = [lowest], 0, float(lowest.scores[-1])

    def cards(self) -> ScoredCards:
        return by_score(self._batches, self._limit)
