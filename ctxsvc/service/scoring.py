"""Scores and rankings of cards that come with the call, as columns."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from ctxsvc.errors import check_limit
from ctxsvc.memory import ranking
from ctxsvc.memory.columns import Columns, Floats
from ctxsvc.memory.exposure import Exposure, scorer
from ctxsvc.memory.ranking import Ranking
from ctxsvc.service.call import Call

T = TypeVar("T")

_BULK = 8_192  # rows
_INLINE_SCORES = 131_072
_INLINE_SCORES_SHARED = 32_768  # as many as the clients put in a chunk
_INLINE_SORT = 16_384
_TURNS_OF_A_CALL = 3  # of the loop, in which a small call is accepted, read and answered


async def _on_chunk(call: Call, first_row: int, rows: int, work: Callable[[], T]) -> T:
    """A usual chunk is scored in less time than a hop to a thread takes, so it stays on the loop.

    While small calls are arriving, it gives way to them before and after.
    """
    if first_row == 0 and rows <= _BULK:
        return await call.run(False, work)
    is_shared = call.tenant.workers.has_small_work
    if rows > (_INLINE_SCORES_SHARED if is_shared else _INLINE_SCORES):
        return await call.run(True, work)
    if not is_shared:
        return work()  # not through `run`, or the stream would take itself for a small call
    await _give_way()
    result = work()
    await _give_way()
    return result


async def _give_way() -> None:
    for _ in range(_TURNS_OF_A_CALL):
        await asyncio.sleep(0)


class Scoring:
    """Scores cards a chunk at a time. A faulty row is counted from the first chunk's start."""

    def __init__(self, call: Call, exposure: Exposure | None, now: float | None) -> None:
        self._call = call
        self._formula = scorer(exposure, call.moment("now", now))
        self._rows = 0

    async def score(self, chunk: Columns) -> Floats:
        first_row, self._rows = self._rows, self._rows + chunk.size
        chunk.check_lengths(first_row)
        work = partial(ranking.score, chunk, self._formula, first_row)
        return await _on_chunk(self._call, first_row, chunk.size, work)


async def rank(
    call: Call,
    cards: Columns,
    exposure: Exposure | None,
    now: float | None,
    limit: int | None,
    below: float | None,
) -> Ranking:
    cards.check_lengths()
    work = partial(ranking.rank, cards, scorer(exposure, call.moment("now", now)), limit, below)
    ranked = await call.run(cards.size > _INLINE_SORT, work)
    _check_size(call, len(ranked), limit)
    return ranked


class ChunkedRanking:
    """Ranks cards that come a chunk at a time. With a limit, it holds only that many."""

    def __init__(
        self,
        call: Call,
        exposure: Exposure | None,
        now: float | None,
        limit: int | None,
        below: float | None,
    ) -> None:
        self._call = call
        self._limit = limit
        self._ranker = ranking.StreamRanker(scorer(exposure, call.moment("now", now)), limit, below)

    async def add(self, chunk: Columns) -> None:
        chunk.check_lengths(self._ranker.rows)
        add = partial(self._ranker.add, chunk)
        await _on_chunk(self._call, self._ranker.rows, chunk.size, add)
        _check_size(self._call, self._ranker.held, self._limit)

    async def finish(self) -> Ranking:
        if self._ranker.held > _INLINE_SORT:
            return await self._call.run(True, self._ranker.ranking)
        return self._ranker.ranking()


def _check_size(call: Call, cards: int, limit: int | None) -> None:
    """A ranker holds spare cards between its sweeps, and those are not the caller's concern."""
    size = cards if limit is None else min(cards, limit)
    check_limit(
        "cards", size, call.tenant.limits.cards, "cards in the ranking", "set a lower limit"
    )
