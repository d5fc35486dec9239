"""Where a request is fitted, and how much is held between requests."""

import json
import threading
from contextlib import closing

from ctxsvc.adapters.models.table import builtin_models
from ctxsvc.base.workers import Workers
from ctxsvc.proxy.attempts import Attempts, Destination
from ctxsvc.proxy.callers import Callers
from ctxsvc.proxy.routes import Route
from ctxsvc.proxy.settings import load_settings
from tests.proxy.histories import chat


def callers(**flags):
    return Callers(load_settings({"upstream": "unused", **flags}), builtin_models())


def first_attempt(caller, body):
    destination = Destination(True, lambda model: None, None)
    return Attempts(caller, Route("openai_chat"), destination).first(json.dumps(body).encode())


async def test_only_a_small_step_that_needs_no_cut_is_fitted_on_the_loop():
    shared = callers(max_tokens=30_000)

    async def is_on_loop(body, key=b"a"):
        def work():
            assert first_attempt(shared.with_key(key), body).fit
            return threading.current_thread() is threading.main_thread()

        return await workers.run(False, work)

    with closing(Workers(1)) as workers:
        assert not await is_on_loop(chat(120))
        assert await is_on_loop(chat(121))
        assert not await is_on_loop(chat(122), key=b"b"), "another key has seen none of it"
        assert not await is_on_loop(chat(160)), "it overflows"
        assert await is_on_loop(chat(161))


def test_what_is_held_stays_within_the_cache_size():
    shared = callers(max_tokens=2000, cache_bytes="200KB")
    for number in range(100):
        assert first_attempt(shared.with_key(b"%d" % number), chat(12)).action == "fitted"
    assert 150_000 < shared.cache.size + shared.states.size <= 200_000
    assert len(shared.states) < 100
