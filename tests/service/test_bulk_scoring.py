"""A bulk stream of cards lets other calls run while it is scored, if there are any."""

import asyncio
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from ctxsvc.base.workers import Workers
from ctxsvc.client.calls.columns import CHUNK_ROWS
from ctxsvc.memory import ranking
from ctxsvc.memory.columns import as_columns
from ctxsvc.service.scoring import Scoring


async def turns_of_another_call(monkeypatch, rows, has_small_work):
    """How many it has had as each of three chunks is scored, and whether that was on the loop."""
    workers, turns, seen, score = Workers(1), [], [], ranking.score

    def watched(*given):
        seen.append((len(turns), threading.current_thread() is threading.main_thread()))
        return score(*given)

    async def other_call():
        while True:
            turns.append(None)
            await asyncio.sleep(0)

    monkeypatch.setattr(Workers, "has_small_work", has_small_work)
    monkeypatch.setattr(ranking, "score", watched)
    tenant = SimpleNamespace(workers=workers)
    scoring = Scoring(SimpleNamespace(run=workers.run, tenant=tenant, moment=lambda *_: 0), None, 0)
    other = asyncio.create_task(other_call())
    for _ in range(3):
        assert len(await scoring.score(as_columns(*np.zeros((3, rows))))) == rows
    other.cancel()
    workers.close()
    return *zip(*seen, strict=True), len(turns)


async def test_small_calls_go_on_around_each_usual_chunk(monkeypatch):
    turns, on_loop, at_end = await turns_of_another_call(monkeypatch, CHUNK_ROWS, True)
    assert 0 < turns[0] < turns[1] < turns[2] < at_end
    assert all(on_loop)


async def test_a_stream_that_is_alone_waits_for_nothing(monkeypatch):
    _, on_loop, at_end = await turns_of_another_call(monkeypatch, 2 * CHUNK_ROWS, False)
    assert all(on_loop) and at_end == 0


@pytest.mark.parametrize(("chunks", "has_small_work"), [(2, True), (5, False)])
async def test_a_larger_chunk_leaves_the_loop(monkeypatch, chunks, has_small_work):
    _, on_loop, _ = await turns_of_another_call(monkeypatch, chunks * CHUNK_ROWS, has_small_work)
    assert not any(on_loop)
