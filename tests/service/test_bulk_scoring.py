"""Which thread scores a chunk of cards."""

import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest

from ctxsvc.base import workers
from ctxsvc.base.limits import DEFAULT_LIMITS
from ctxsvc.client.calls.columns import CHUNK_ROWS
from ctxsvc.memory import ranking
from ctxsvc.memory.columns import Columns
from ctxsvc.service import scoring
from ctxsvc.service.call import Call


def cards(size):
    return Columns(np.arange(size), np.zeros(size), np.ones(size))


@pytest.fixture
def call():
    tenant = SimpleNamespace(workers=workers.Workers(2), clock=time.time, limits=DEFAULT_LIMITS)
    yield Call(tenant, can_write=False)
    tenant.workers.close()


async def test_a_stream_leaves_the_loop_only_while_small_calls_are_arriving(call, monkeypatch):
    on_loop, score, now = [], ranking.score, 1000.0

    def recording(*arguments):
        on_loop.append(threading.current_thread() is threading.main_thread())
        return score(*arguments)

    async def stream():
        on_loop.clear()
        scorer = scoring.Scoring(call, None, 0.0)
        scores = [await scorer.score(cards(size)) for size in (CHUNK_ROWS, CHUNK_ROWS, 10)]
        return on_loop.copy(), np.concatenate(scores).tolist()

    monkeypatch.setattr(ranking, "score", recording)
    monkeypatch.setattr(workers, "time", SimpleNamespace(perf_counter=lambda: now))
    alone, scores = await stream()
    assert alone == [True, True, True]
    assert await stream() == (alone, scores)
    await scoring.Scoring(call, None, 0.0).score(cards(100))
    assert await stream() == ([False, False, True], scores)
    now += 1
    assert await stream() == (alone, scores)
