"""What is done to one part, on a thread or on a Dask worker."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from ctxsvc._core.exposure import Scorer
from ctxsvc.base.checks import LATEST_SECONDS
from ctxsvc.batch.parts import Block, FilePart
from ctxsvc.batch.scored import ScoredCards, Shortlist
from ctxsvc.memory import ranking
from ctxsvc.memory.columns import Columns, Flags, Floats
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

    def of(self, block: Block) -> "Kernels":
        """An export's own weights apply unless the job has some."""
        is_own = self.exposure is None and block.exposure is not None
        return replace(self, exposure=block.exposure) if is_own else self

    def score(self, columns: Columns) -> Floats:
        if self.server is None:
            return ranking.score(columns, self._scorer())
        return self.server.score_cards(*_for_server(columns), now=self.now, exposure=self.exposure)

    def rank(self, columns: Columns, limit: int, below: float) -> Ranking:
        if self.server is None:
            return ranking.rank(columns, self._scorer(), limit, below)
        return self.server.rank_cards(
            *_for_server(columns),
            now=self.now,
            limit=min(limit, columns.size),
            below=None if below == math.inf else below,
            exposure=self.exposure,
        )

    def rank_among(self, columns: Columns, limit: int, among: Flags, below: float) -> Ranking:
        if self.server is None:
            return ranking.rank(columns, self._scorer(), limit, below, (~among).view(np.uint8))
        if not len(rows := np.flatnonzero(among)):
            return ranking.merge([], limit)
        found = self.rank(Columns._make(column[rows] for column in columns), limit, below)
        return Ranking(rows[found.indexes], found.scores)

    def _scorer(self) -> Scorer:
        # The readers have settled each time's unit, so the year 9999 is not milliseconds.
        return scorer(self.exposure, self.now, is_stored=True)


def _for_server(columns: Columns) -> Columns:
    """A server refuses a far future as milliseconds. Any time after `now` scores the same."""
    return columns._replace(last_accessed=np.minimum(columns.last_accessed, LATEST_SECONDS))


def score_part(part: FilePart, kernels: Kernels) -> ScoredCards:
    blocks = list(part.blocks())
    columns = Columns(*map(np.concatenate, zip(*(block.columns for block in blocks), strict=True)))
    rows = np.arange(part.size)
    ids = np.array(part.ids(rows), object)
    return ScoredCards(part.start + rows, ids, kernels.of(blocks[0]).score(columns), *columns)


def rank_part(
    part: FilePart, kernels: Kernels, limit: int, below: float, with_ids: bool
) -> ScoredCards:
    """The part's lowest cards in order, with sort keys. Ids that are left for later are None."""
    shortlist, start = Shortlist(limit, below), part.start
    for block in part.blocks():
        columns = block.columns
        if found := _lowest(block, kernels.of(block), limit, shortlist.bar):
            rows, unnamed = found.indexes, np.empty(len(found), object)
            inputs = columns.access_count[rows], columns.last_accessed[rows], columns.dwell[rows]
            shortlist.add(ScoredCards(start + rows, unnamed, found.scores, *inputs))
        start += columns.size
    cards = shortlist.cards()
    if with_ids:
        in_order = cards.indexes.argsort()
        cards.ids[in_order] = part.ids(cards.indexes[in_order] - part.start)
    return cards


def _lowest(block: Block, kernels: Kernels, limit: int, below: float) -> Ranking:
    if block.candidates is None:
        return kernels.rank(block.columns, limit, below)
    return block.candidates.ranked(partial(kernels.rank_among, block.columns, limit), below)
