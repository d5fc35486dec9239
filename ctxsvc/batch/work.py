"""What is done to one part, on a thread or on a Dask worker."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from ctxsvc.batch.parts import Part
from ctxsvc.batch.scored import ScoredCards, Shortlist
from ctxsvc.memory import ranking
from ctxsvc.memory.columns import Columns, Floats
from ctxsvc.memory.exposure import Exposure, scorer
from ctxsvc.memory.ranking import Ranking


class Server(Protocol):
    """The calls of `ctxsvc.Client` that a job uses."""

    def score_cards(
        self,
        access_count: ArrayLike,
        last_accessed: ArrayLike,
        dwell: ArrayLike,
        *,
        now: float,
        exposure: Exposure | None,
    ) -> Floats: ...

    def rank_cards(
        self,
        access_count: ArrayLike,
        last_accessed: ArrayLike,
        dwell: ArrayLike,
        *,
        now: float,
        limit: int | None,
        below: float | None,
        exposure: Exposure | None,
    ) -> Ranking: ...


@dataclass(frozen=True, slots=True)
class Kernels:
    """The kernels, in this process or on `server`, with the settings of one job."""

    now: float
    exposure: Exposure | None
    server: Server | None

    def score(self, columns: Columns) -> Floats:
        if self.server is None:
            return ranking.score(columns, scorer(self.exposure, self.now))
        return self.server.score_cards(*columns, now=self.now, exposure=self.exposure)

    def rank(self, columns: Columns, limit: int, below: float) -> Ranking:
        if self.server is None:
            return ranking.rank(columns, scorer(self.exposure, self.now), limit, below)
        return self.server.rank_cards(
            *columns,
            now=self.now,
            limit=min(limit, columns.size),
            below=None if below == math.inf else below,
            exposure=self.exposure,
        )


def score_part(part: Part, kernels: Kernels) -> ScoredCards:
    columns = Columns(*map(np.concatenate, zip(*part.blocks(), strict=True)))
    rows = np.arange(part.size)
    ids = np.array(part.ids(rows), object)
    return ScoredCards(part.start + rows, ids, kernels.score(columns), *columns)


def rank_part(
    part: Part, kernels: Kernels, limit: int, below: float, with_ids: bool
) -> ScoredCards:
    """The part's lowest cards in rank order. Ids that are left for later are None."""
    shortlist, start = Shortlist(limit, below), part.start
    for columns in part.blocks():
        if found := kernels.rank(columns, limit, shortlist.bar):
            rows, unnamed = found.indexes, np.empty(len(found), object)
            inputs = columns.access_count[rows], columns.last_accessed[rows], columns.dwell[rows]
            shortlist.add(ScoredCards(start + rows, unnamed, found.scores, *inputs))
        start += columns.size
    cards = shortlist.cards()
    if with_ids:
        in_order = cards.indexes.argsort()
        cards.ids[in_order] = part.ids(cards.indexes[in_order] - part.start)
    return cards
