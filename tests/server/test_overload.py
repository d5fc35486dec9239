"""A full server refuses at once, a slow model holds up nobody else, and abandoned work stops."""

import json
import queue
from concurrent.futures import ThreadPoolExecutor

import pytest

import ctxsvc
from tests.server.gated_models import USES_OF_A_MODEL, waiting_request
from tests.server.probes import (
    MIB,
    MeteredServer,
    ask,
    code_of,
    detail,
    eventually,
    health_of,
    start_call,
    user,
)
from tests.soak import IS_SOAK

pytestmark = pytest.mark.usefixtures("counters_return_to_zero")

MAX_CALLS = 48
MAX_STREAMS = 3


@pytest.fixture(scope="module")
def server(endpoint):
    settings = {"max_calls": MAX_CALLS, "max_streams": MAX_STREAMS, "max_bytes_in_flight": MIB}
    for kind in USES_OF_A_MODEL:
        settings |= {f"{kind}_url": endpoint.url, f"{kind}_model": "m", f"{kind}_timeout": 120}
    with MeteredServer(**settings) as running:
        yield running
        assert "internal error" not in running.log


def is_refusal(outcome, limit):
    info = detail(outcome)
    found = code_of(outcome), info.reason, int(info.metadata["limit"])
    return found == ("RESOURCE_EXHAUSTED", "ERROR_REASON_OVERLOADED", limit)


@pytest.mark.parametrize("model", USES_OF_A_MODEL)
def test_calls_that_wait_on_a_model_hold_up_no_others(server, channel, endpoint, name, model):
    waiting = [
        start_call(channel, "Select", [waiting_request(f"{name}-{number}", model)], timeout=120)
        for number in range(MAX_CALLS - 1)
    ]
    eventually(lambda: server.metric("calls_in_progress") == len(waiting))
    with server.client() as client:
        assert client.select([user("a")]).kept == [0]
        assert client.select([user("large " * 10_000)]).kept == [0]
        assert client.select_batch([{"messages": [user("a")]}])[0].kept == [0]
        assert client.session(name).append(user("a")).revision == 1
    assert not any(call.done() for call in waiting)
    endpoint.gate.set()
    assert not any(next(call).selection.warnings for call in waiting)


@pytest.mark.soak
def test_one_call_too_many_is_refused_and_a_client_waits_for_room(server, channel):
    never = queue.SimpleQueue()
    held = [start_call(channel, "Select", iter(never.get, None)) for _ in range(MAX_CALLS)]
    eventually(lambda: server.metric("calls_in_progress") == MAX_CALLS)
    assert is_refusal(ask(channel, "ShouldCompress", {}), MAX_CALLS)
    assert health_of(channel) == "SERVING"
    if IS_SOAK:  # the refusal has to come within the second
        with server.client(timeout=1) as hasty, pytest.raises(ctxsvc.Overloaded):
            hasty.should_compress(999)
    with server.client() as client, ThreadPoolExecutor(1) as pool:
        answer = pool.submit(client.count_tokens, [user("a")])
        eventually(lambda: server.metric("call_seconds_count", method="CountTokens"))
        for call in held:
            call.cancel()
            never.put(None)
        assert answer.result().tokens


def test_one_stream_too_many_is_refused_and_calls_go_on(channel, client):
    held = [start_call(channel, "WatchSession", [{"session": "s"}]) for _ in range(MAX_STREAMS)]
    assert [next(call).revision for call in held] == [0] * MAX_STREAMS
    assert is_refusal(ask(channel, "StreamScores", {}), MAX_STREAMS)
    assert client.should_compress(999)
    for call in held:
        call.cancel()


def test_past_the_bytes_in_flight_large_requests_are_refused_and_small_ones_are_not(
    server, channel, client, endpoint, name
):
    held = start_call(channel, "Select", [waiting_request(name, padding=2 * MIB)])
    eventually(lambda: server.metric("bytes_in_flight") > 2 * MIB)
    columns = {name: [0] * 9000 for name in ("access_count", "last_accessed", "dwell")}
    for rpc in ("ScoreCards", "StreamScores"):
        assert is_refusal(ask(channel, rpc, {"cards": columns}), MIB)
    assert client.should_compress(999)
    endpoint.gate.set()
    assert next(held).selection.kept


@pytest.mark.parametrize(
    "ending", ["CANCELLED", pytest.param("DEADLINE_EXCEEDED", marks=pytest.mark.timed)]
)
def test_work_stops_when_nobody_wants_it(server, channel, endpoint, name, ending):
    """A call keeps its place until its thread has stopped, and the model never answers."""
    batch = {"requests": [waiting_request(f"{name}-{number}") for number in range(5)]}
    call = start_call(channel, "BatchSelect", [batch], timeout=120 if ending == "CANCELLED" else 2)
    eventually(lambda: endpoint.requests)
    if ending == "CANCELLED":
        call.cancel()
    assert call.code().name == ending
    eventually(server.is_idle)
    assert len(endpoint.requests) == 1


def test_a_request_of_many_small_values_counts_as_more_than_its_bytes(
    server, channel, endpoint, name
):
    def asking(messages):
        return {"messages": {"json": json.dumps(messages)}}

    held = start_call(channel, "Select", [waiting_request(name, padding=MIB // 4)])
    eventually(lambda: server.metric("bytes_in_flight") > MIB // 4)
    many, one = asking([user("a")] * 15_000), asking([user("a, [b] " * 80_000)])
    assert len(many["messages"]["json"]) < len(one["messages"]["json"])
    assert is_refusal(ask(channel, "Select", many), MIB)
    assert code_of(ask(channel, "Select", one)) == "OK"
    endpoint.gate.set()
    assert next(held).selection.kept
