"""Both clients' streams of selections, each shared by many callers."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import pytest

import ctxsvc
from ctxsvc.client import select_queue
from ctxsvc.server.token_file import add_token
from ctxsvc.testing import Server
from tests.server.gated_models import server_on
from tests.server.probes import eventually, user


@contextmanager
def blocking_stream(address, **options):
    """Gives `start`, which begins a selection and returns its future, and `close`."""
    with (
        ThreadPoolExecutor(32) as pool,
        ctxsvc.Client(address, **options) as client,
        client.select_stream() as stream,
    ):
        yield partial(pool.submit, stream.select), stream.close


@contextmanager
def asyncio_stream(address, **options):
    loop, client = asyncio.new_event_loop(), ctxsvc.AsyncClient(address, **options)
    run = partial(asyncio.run_coroutine_threadsafe, loop=loop)
    stream, thread = client.select_stream(), threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield lambda *a, **k: run(stream.select(*a, **k)), lambda: run(stream.close()).result()
    finally:
        run(stream.close()).result()
        run(client.close()).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@pytest.fixture(params=[blocking_stream, asyncio_stream])
def stream_to(request):
    return request.param


@pytest.fixture(scope="module")
def server(endpoint):
    with server_on(endpoint, max_request_bytes=20_000) as running:
        yield running


@pytest.fixture(autouse=True)
def nothing_is_left_running(counters_return_to_zero):
    yield
    eventually(lambda: all(each.name != "ctxsvc-selections" for each in threading.enumerate()))


def slow(mark):
    """Arguments of a selection that waits on the embedder."""
    messages = [user(f"{mark} line {number} " * 3) for number in range(30)]
    return {"messages": messages, "query": "line", "strategy": "recall", "max_tokens": 900}


def outcome(call):
    try:
        return call()
    except ctxsvc.Error as error:
        return type(error), str(error), error.field, error.row, error.details


def test_many_callers_share_messages_and_each_gets_its_own_answer(stream_to, monkeypatch):
    def bundled(requests):
        sizes.append(len(requests))
        return real(requests)

    sizes, real = [], select_queue.bundled
    monkeypatch.setattr(select_queue, "bundled", bundled)
    asked = [
        {"messages": [user(f"{n} says {row}") for row in range(n % 17)], "max_tokens": 1 + n % 90}
        for n in range(400)
    ]
    asked[9] = {"messages": [7]}
    asked[99] = {"messages": [user("large " * 20_000)]}
    asked[199] = {"messages": [ctxsvc.Message(role="user", content="typed")], "explain": True}
    with Server() as server, server.client() as client, stream_to(server.address) as (start, _):
        futures = [start(**each) for each in asked]
        answers = [outcome(future.result) for future in futures]
        assert answers == [outcome(partial(client.select, **each)) for each in asked]
    assert 10 < sum(isinstance(answer, tuple) for answer in answers) < 200
    assert sum(sizes) == len(asked) - 1 and max(sizes) > 1  # the large one went by itself


def test_only_a_request_that_is_itself_too_large_is_refused_for_its_size(server, stream_to):
    sizes = [6000] * 10 + [30_000, 100_000] + [6000] * 10
    with stream_to(server.address) as (start, _):
        futures = [start([user("word " * (size // 5))]) for size in sizes]
        failures = [type(future.exception()) for future in futures]
    assert failures == [ctxsvc.LimitExceeded if size > 20_000 else type(None) for size in sizes]


@pytest.mark.timed
def test_a_caller_who_times_out_disturbs_nobody(server, endpoint, stream_to, name):
    with stream_to(server.address, timeout=2) as (start, _):
        late = start(**slow(name))
        assert start([user("a")]).result().kept == [0]
        assert isinstance(late.exception(), ctxsvc.DeadlineExceeded)
        assert server.metric("calls_in_progress") == 1  # so the stream was kept
        endpoint.gate.set()
        eventually(lambda: server.metric("bytes_in_flight") == 0)
        assert start([user("b")]).result().messages == [user("b")]


async def test_a_cancelled_task_disturbs_nobody(server, endpoint, name):
    async with ctxsvc.AsyncClient(server.address) as client, client.select_stream() as stream:
        sent, kept = (asyncio.create_task(stream.select(**slow(f"{name}{n}"))) for n in range(2))
        await asyncio.to_thread(eventually, lambda: len(endpoint.requests) == 2)
        unsent = asyncio.create_task(stream.select([user("a")]))
        await asyncio.sleep(0)
        sent.cancel()
        unsent.cancel()
        assert (await stream.select([user("b")])).messages == [user("b")]
        endpoint.gate.set()
        assert await kept == await client.select(**slow(f"{name}1"))
        assert sent.cancelled() and unsent.cancelled()


def test_closing_tells_waiting_callers_and_stops_their_work(server, endpoint, stream_to, name):
    with stream_to(server.address) as (start, close):
        waiting = start(**slow(name))
        eventually(lambda: endpoint.requests)
        close()
        for future in (waiting, start([user("a")])):
            assert "the stream is closed" in str(future.exception())
        eventually(server.is_idle)


def test_callers_carry_on_through_a_restart_and_a_crash(endpoint, stream_to, name):
    with server_on(endpoint) as server, stream_to(server.address, timeout=60) as (start, _):
        assert start([user("a")]).result().kept == [0]
        server.restart()
        waiting = [start(**slow(f"{name}{number}")) for number in range(4)]
        eventually(lambda: server.metric("calls_in_progress") == 4)
        server.kill()
        endpoint.gate.set()
        server.start()
        with server.client() as client:
            for number, future in enumerate(waiting):
                assert future.result() == client.select(**slow(f"{name}{number}"))


@pytest.mark.timed
def test_if_the_server_stays_away_each_waiting_caller_gets_unavailable(endpoint, stream_to, name):
    with server_on(endpoint) as server, stream_to(server.address, timeout=3) as (start, _):
        assert start([user("a")]).result().kept == [0]
        waiting = [start(**slow(f"{name}{number}")) for number in range(4)]
        eventually(lambda: endpoint.requests)
        server.kill()
        errors = [future.exception() for future in waiting]
    assert {type(error) for error in errors} == {ctxsvc.Unavailable}
    assert all(server.address in str(error) for error in errors)


def test_a_token_that_reads_is_enough_and_a_wrong_one_is_named(stream_to, tmp_path):
    token = add_token(tmp_path / "tokens", "acme", "read")
    with Server(tokens=tmp_path / "tokens") as server:
        with stream_to(server.address, token=token) as (start, _):
            assert start([user("a")]).result().kept == [0]
        with stream_to(server.address, token="ctx_unknown") as (start, _):
            for _ in range(10):
                futures = [start([user("x" * 30_000)]) for _ in range(8)]
                assert {type(each.exception()) for each in futures} == {ctxsvc.Unauthenticated}
