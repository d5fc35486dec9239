"""Scores and rankings of cards that are sent as columns, in chunks when they are many."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from ctxsvc.base import checks
from ctxsvc.client.exchange import Exchange, Handle, Send
from ctxsvc.errors import invalid
from ctxsvc.memory.columns import Columns, Floats, as_columns
from ctxsvc.memory.exposure import Exposure
from ctxsvc.memory.ranking import Ranking, cutoffs
from ctxsvc.v1 import memory_pb2 as pb
from ctxsvc.wire.cards import exposure_fields
from ctxsvc.wire.columns import read_replies, read_reply, write_request

T = TypeVar("T")
Moment = float | datetime | np.datetime64 | None

CHUNK_ROWS = 32_768
_ROWS_PER_TIMEOUT = 10_000_000
_ENDLESS_PATIENCE = 1000.0


def bounds(now: Moment, limit: int | None = None, below: float | None = None) -> dict[str, Any]:
    most, under = cutoffs(limit, below)
    return {
        "now": None if now is None else checks.moment("now", now),
        "limit": None if limit is None else most,
        "below": None if below is None else under,
    }


class _Chunks:
    """Encodes as it is read, and can be read again for a retry if its source can."""

    def __init__(self, source: Iterable[Columns], settings: bytes) -> None:
        self._source = source
        self._settings = settings

    def __iter__(self) -> Iterator[bytes]:
        settings = self._settings
        for columns in self._source:
            for start in range(0, columns.size, CHUNK_ROWS):
                yield write_request(columns.rows(start, start + CHUNK_ROWS), settings)
                settings = b""


class _Scores:
    """Copies each reply into place as it arrives, while the next is on its way."""

    def __init__(self, rows: int) -> None:
        self.scores = np.empty(rows)
        self._filled = 0

    def append(self, reply: bytes) -> None:
        [chunk] = read_reply(reply, pb.ScoreCardsResponse)
        self.scores[self._filled : self._filled + len(chunk)] = chunk
        self._filled += len(chunk)


def _sent(
    unary: str, streamed: str, columns: Columns, settings: bytes, gather: Callable[[], T]
) -> Exchange[T]:
    """The unary and the streamed request have the same fields."""
    replies: Any
    if columns.size <= CHUNK_ROWS:
        replies = gather()
        replies.append((yield Send(unary, write_request(columns, settings))))
    else:
        patience = 1 + columns.size / _ROWS_PER_TIMEOUT
        replies = yield Send(streamed, _Chunks([columns], settings), patience, gather=gather)
    return cast(T, replies)


def score_cards(
    self: Handle,
    access_count: ArrayLike,
    last_accessed: ArrayLike,
    dwell: ArrayLike,
    *,
    now: Moment = None,
    exposure: Exposure | None = None,
) -> Exchange[Floats]:
    """As `ctxsvc.score_cards`. With no `now`, the server's clock is used."""
    columns = as_columns(access_count, last_accessed, dwell)
    settings = pb.ScoreCardsRequest(now=bounds(now)["now"], exposure=exposure_fields(exposure))
    rest, gather = settings.SerializeToString(), partial(_Scores, columns.size)
    return (yield from _sent("ScoreCards", "StreamScores", columns, rest, gather)).scores


def _rank_settings(
    now: Moment, limit: int | None, below: float | None, exposure: Exposure | None
) -> bytes:
    request = pb.RankCardsRequest(**bounds(now, limit, below), exposure=exposure_fields(exposure))
    return request.SerializeToString()


def _ranking(replies: list[bytes]) -> Ranking:
    scores, indexes = read_replies(replies, pb.RankCardsResponse)
    return Ranking(indexes, scores)


def rank_cards(
    self: Handle,
    access_count: ArrayLike,
    last_accessed: ArrayLike,
    dwell: ArrayLike,
    *,
    now: Moment = None,
    limit: int | None = None,
    below: float | None = None,
    exposure: Exposure | None = None,
) -> Exchange[Ranking]:
    """As `ctxsvc.rank_cards`. With no `now`, the server's clock is used."""
    columns = as_columns(access_count, last_accessed, dwell)
    settings = _rank_settings(now, limit, below, exposure)
    return _ranking(
        (yield from _sent("RankCards", "StreamRanking", columns, settings, list[bytes]))
    )


def rank_chunks(
    self: Handle,
    chunks: Iterable[tuple[ArrayLike, ArrayLike, ArrayLike]],
    *,
    now: Moment = None,
    limit: int | None = None,
    below: float | None = None,
    exposure: Exposure | None = None,
) -> Exchange[Ranking]:
    """`rank_cards` over chunks of (access_count, last_accessed, dwell), read as they are sent.

    Indexes count from the first chunk. The chunks can be read only once, so it is never retried.
    """
    if not isinstance(chunks, Iterable):
        raise invalid("chunks", f"is {checks.kind_of(chunks)}; give a list or a generator")

    def checked() -> Iterator[Columns]:
        rows = 0
        for number, chunk in enumerate(chunks):
            try:
                access_count, last_accessed, dwell = chunk
            except (TypeError, ValueError):
                problem = "is not three columns; give (access_count, last_accessed, dwell)"
                raise invalid("chunks", problem, row=number) from None
            yield (columns := as_columns(access_count, last_accessed, dwell, rows))
            rows += columns.size

    requests = _Chunks(checked(), _rank_settings(now, limit, below, exposure))
    return _ranking((yield Send("StreamRanking", requests, _ENDLESS_PATIENCE, can_repeat=False)))
