"""MemoryService, for cards that are sent as columns."""

from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from ctxsvc._core.exposure import Scorer
from ctxsvc.base import checks
from ctxsvc.errors import check_limit
from ctxsvc.memory import ranking
from ctxsvc.memory.columns import Columns, as_columns
from ctxsvc.memory.exposure import scorer
from ctxsvc.server.app import Call
from ctxsvc.server.grpc.handlers.registry import serves
from ctxsvc.wire.cards import read_exposure
from ctxsvc.wire.columns import read_request, write_reply
from ctxsvc.wire.rpcs import given

Request = tuple[Any, Columns]

_INLINE_SCORES = 131_072
_INLINE_SORT = 16_384
_REPLY_ROWS = 65_536


def moment_of(call: Call, request: Any, field: str = "now") -> float:
    time = given(request, field)
    return call.app.clock() if time is None else checks.real(field, time)


def _scorer(call: Call, request: Any) -> Scorer:
    return scorer(read_exposure(request), moment_of(call, request))


async def _scores(call: Call, sent: Columns, formula: Scorer, first_row: int) -> bytes:
    columns = as_columns(*sent, first_row)
    return await call.app.workers.run(
        columns.size > _INLINE_SCORES,
        lambda: write_reply(ranking.score(columns, formula, first_row)),
    )


@serves("ScoreCards", decode=read_request)
async def score_cards(call: Call, request: Request) -> bytes:
    return await _scores(call, request[1], _scorer(call, request[0]), 0)


@serves("StreamScores", decode=read_request)
async def stream_scores(call: Call, requests: AsyncIterator[Request]) -> AsyncIterator[bytes]:
    formula, rows = None, 0
    async for request, columns in requests:
        formula = formula or _scorer(call, request)
        yield await _scores(call, columns, formula, rows)
        rows += columns.size


def _check_ranking(call: Call, cards: int, limit: int | None) -> None:
    """A ranker holds spare cards between its sweeps, and those are not the caller's concern."""
    size = cards if limit is None else min(cards, limit)
    check_limit("cards", size, call.scope.limits.cards, "cards in the ranking", "set a lower limit")


@serves("RankCards", decode=read_request)
async def rank_cards(call: Call, request: Request) -> bytes:
    settings, columns = request[0], as_columns(*request[1])
    formula, limit, below = (
        _scorer(call, settings),
        given(settings, "limit"),
        given(settings, "below"),
    )

    def work() -> bytes:
        ranked = ranking.rank(columns, formula, limit, below)
        _check_ranking(call, len(ranked), limit)
        return write_reply(ranked.scores, ranked.indexes)

    return await call.app.workers.run(columns.size > _INLINE_SORT, work)


@serves("StreamRanking", decode=read_request)
async def stream_ranking(call: Call, requests: AsyncIterator[Request]) -> AsyncIterator[bytes]:
    ranker, run = None, call.app.workers.run
    async for request, sent in requests:
        if ranker is None:
            limit = given(request, "limit")
            ranker = ranking.StreamRanker(_scorer(call, request), limit, given(request, "below"))
        columns = as_columns(*sent, ranker.rows)
        await run(columns.size > _INLINE_SCORES, partial(ranker.add, columns))
        _check_ranking(call, ranker.held, limit)
    if ranker is not None:
        ranked = await run(ranker.held > _INLINE_SORT, ranker.ranking)
        for start in range(0, len(ranked), _REPLY_ROWS):
            rows = slice(start, start + _REPLY_ROWS)
            yield write_reply(ranked.scores[rows], ranked.indexes[rows])
