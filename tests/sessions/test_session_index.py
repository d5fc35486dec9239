"""When a session builds its search index, and on which thread."""

import threading
import time

import pytest

from ctxsvc.adapters.stores import open_store
from ctxsvc.base import jsontext
from ctxsvc.history.conversation.message_index import MessageIndex
from ctxsvc.history.settings import Ask, Settings
from ctxsvc.server.config import load_config
from ctxsvc.server.startup import build_service
from ctxsvc.service import sessions
from ctxsvc.service.call import Call
from ctxsvc.state.resident import NO_GUARD

SIZE = 100


def said(words):
    return jsontext.dumps({"role": "user", "content": "booking " * words})


@pytest.fixture
def indexed(monkeypatch):
    """For each time that messages are indexed: how many, and whether on the event loop."""
    times, extend = [], MessageIndex.extend

    def recording(self, entries):
        times.append((len(entries), threading.current_thread() is threading.main_thread()))
        extend(self, entries)

    monkeypatch.setattr(MessageIndex, "extend", recording)
    return times


@pytest.fixture
async def call(tmp_path, indexed):
    store = await open_store(f"sqlite:///{tmp_path}/store.db")
    service = build_service(load_config({}), store, time.time)
    call = Call(service.tenant(""), can_write=True)
    await sessions.append(call, "s", NO_GUARD, [said(60)] * SIZE, False, [])
    yield call
    await service.close()
    await store.close()


def select(call, strategy, query="", max_tokens=1000):
    settings = Settings(max_tokens=max_tokens, strategy=strategy)
    return sessions.select(call, "s", Ask(settings, query, False))


@pytest.mark.parametrize(("strategy", "query"), [("auto", ""), ("agent", ""), ("stable", "seat")])
async def test_a_session_that_is_not_searched_has_no_index(call, indexed, strategy, query):
    await select(call, strategy, query)
    assert indexed == []


async def test_the_index_is_built_on_a_thread_and_then_keeps_up(call, indexed):
    await select(call, "auto", "seat")
    _, ids = await sessions.append(call, "s", NO_GUARD, [said(3)], False, [])
    await sessions.remove(call, "s", NO_GUARD, ids)
    assert indexed == [(SIZE, False), (1, True), (SIZE, False)]
    await select(call, "auto", "seat")
    assert len(indexed) == 3


async def test_the_first_overflow_does_not_build_it_on_the_loop(call, indexed):
    for _ in range(3):
        assert len((await select(call, "recall", max_tokens=8000)).messages) == SIZE
    await sessions.append(call, "s", NO_GUARD, [said(2500)], False, [])
    assert len((await select(call, "recall", max_tokens=8000)).messages) < SIZE
    assert indexed == [(SIZE, False), (1, True)]
