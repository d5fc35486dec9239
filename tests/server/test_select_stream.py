"""StreamSelect on the wire: unary answers, items that fail alone, limits, and its ending."""

import asyncio
import json
import os
import queue
import signal
from contextlib import contextmanager

import grpc
import pytest

import ctxsvc
from ctxsvc.base.limits import REPLY_BYTES
from ctxsvc.server.config import load_config
from ctxsvc.server.lifecycle import serving
from ctxsvc.server.token_file import add_token
from ctxsvc.service.selector import Selector
from ctxsvc.v1 import errors_pb2
from ctxsvc.v1 import history_pb2 as pb
from ctxsvc.wire.bundles import bundled
from tests.server.gated_models import server_on, waiting_request
from tests.server.probes import (
    MIB,
    ask,
    channel_to,
    detail,
    eventually,
    start_call,
    user,
)

pytestmark = pytest.mark.usefixtures("counters_return_to_zero")

MAX_CALLS = 130
MOST_UNANSWERED = 128


@pytest.fixture(scope="module")
def server(endpoint):
    with server_on(endpoint, max_calls=MAX_CALLS, max_bytes_in_flight=MIB) as running:
        yield running
        assert '"level":"error"' not in running.log


def plain(text, **fields):
    return {"messages": {"json": json.dumps([user(text)])}, **fields}


@contextmanager
def opened(channel, token=None):
    """The call, and a function that sends its arguments as one message."""
    messages = queue.SimpleQueue()
    call = start_call(channel, "StreamSelect", iter(messages.get, None), token)
    try:
        yield call, lambda *requests: messages.put({"requests": requests})
    finally:
        call.cancel()
        messages.put(None)


def take(call, number):
    results = []
    while len(results) < number:
        results += next(call).results
    by_index = {result.index: result for result in results}
    assert len(results) == len(by_index) == number
    return by_index


def reason(result):
    return errors_pb2.ErrorReason.Name(result.error.reason)


def test_each_result_is_what_a_unary_call_gives_and_a_bad_request_fails_alone(channel):
    requests = [
        plain("a"),
        plain("b", settings={"max_tokens": 1}),
        {"messages": {"typed": [user("c")]}, "explain": True},
        {"messages": {"json": "["}},
        plain("large " * 20_000, changes_only=True),
        {},
        plain("d", pin=[7]),
    ]
    sent = [pb.SelectRequest(**fields).SerializeToString() for fields in requests]
    sent[2:2] = [b"\xff", b"\x22\x01\xff"]  # not protobuf, and a query that is not UTF-8
    call = start_call(channel, "StreamSelect", [bundled(sent[:4]), b"", bundled(sent[4:])])
    results = take(call, len(sent))
    assert list(call) == []
    assert {index for index in results if results[index].HasField("selection")} == {0, 4, 6, 7}
    for index, request in enumerate(sent):
        unary, result = ask(channel, "Select", request), results[index]
        if isinstance(unary, grpc.RpcError):
            assert (reason(result), result.error.message) == (detail(unary).reason, unary.details())
        else:
            assert result.selection == unary.selection


def test_a_message_holds_ten_thousand_requests_and_results_share_responses(channel):
    call = start_call(channel, "StreamSelect", [bundled([b""] * n) for n in (10_000, 10_001)])
    sizes = []
    with pytest.raises(grpc.RpcError) as raised:
        for response in call:
            assert all(result.HasField("selection") for result in response.results)
            sizes.append(len(response.results))
    assert sum(sizes) == 10_000 > len(sizes)
    assert detail(raised.value).metadata["limit"] == "10000"


def test_large_results_come_within_a_default_clients_limit(channel):
    requests = [plain("word " * 200_000)] * 12
    responses = list(start_call(channel, "StreamSelect", [{"requests": requests}]))
    assert sum(len(response.results) for response in responses) == 12
    assert max(response.ByteSize() for response in responses) <= REPLY_BYTES


def test_a_request_that_waits_on_a_model_is_overtaken(server, channel, endpoint, name):
    with opened(channel) as (call, send):
        send(waiting_request(name), plain("a"))
        send(plain("large " * 7000))
        assert take(call, 2).keys() == {1, 2}
        assert server.metric("calls_in_progress") == server.metric("streams_open") == 1
        endpoint.gate.set()
        assert take(call, 1)[0].selection == ask(channel, "Select", waiting_request(name)).selection
        eventually(lambda: server.metric("bytes_in_flight") == 0)


def test_a_full_stream_waits_and_past_the_servers_calls_a_request_is_refused_alone(
    server, channel, endpoint, name
):
    slow = waiting_request(name)
    with opened(channel) as (full, fill), opened(channel) as (other, send):
        fill(*[slow] * 200)
        eventually(lambda: server.metric("calls_in_progress") == MOST_UNANSWERED)
        send(slow, slow, plain("a"))
        refused = take(other, 1)[2]
        assert reason(refused) == "ERROR_REASON_OVERLOADED"
        assert refused.error.details["limit"] == MAX_CALLS
        endpoint.gate.set()
        for call, number in ((full, 200), (other, 2)):
            assert all(result.selection.kept for result in take(call, number).values())


def test_a_message_is_in_flight_until_its_last_result(server, channel, endpoint, name):
    with opened(channel) as (call, send):
        send(waiting_request(name, padding=2 * MIB))
        send(plain("a"))
        assert take(call, 1).keys() == {1}
        assert server.metric("bytes_in_flight") > 2 * MIB
        refusal = ask(channel, "StreamSelect", {"requests": [plain("large " * 20_000)]})
        assert detail(refusal).reason == "ERROR_REASON_OVERLOADED"


def test_work_stops_when_the_stream_is_cancelled(server, channel, endpoint, name):
    before = server.metric("call_seconds_count", method="StreamSelect", outcome="CANCELLED")
    with opened(channel) as (_, send):
        send(*[waiting_request(name)] * 200)
        eventually(lambda: endpoint.requests)
    eventually(server.is_idle)  # though the model never answers
    after = server.metric("call_seconds_count", method="StreamSelect", outcome="CANCELLED")
    assert after == before + 1


def test_a_stopping_server_answers_what_it_has_read_and_then_ends_the_stream(endpoint, name):
    with (
        server_on(endpoint, grace=120) as server,
        channel_to(server.address) as channel,
        opened(channel) as (busy, send),
        opened(channel) as (idle, _),
    ):
        send(*[waiting_request(name)] * 150)
        eventually(lambda: endpoint.requests and server.metric("streams_open") == 2)
        os.kill(server.pid, signal.SIGTERM)
        assert detail(idle.exception()).reason == "ERROR_REASON_UNAVAILABLE"
        endpoint.gate.set()
        assert all(result.selection.kept for result in take(busy, 150).values())
        assert detail(busy.exception()).reason == "ERROR_REASON_UNAVAILABLE"
        eventually(lambda: '"stopped"' in server.log)
        assert '"level":"error"' not in server.log


def test_a_stream_uses_its_own_tenants_cache(endpoint, tmp_path, name):
    ours, theirs = (add_token(tmp_path / "tokens", tenant, "read") for tenant in ("a", "b"))
    request, asked = waiting_request(name), []
    endpoint.gate.set()
    with (
        server_on(endpoint, tokens=tmp_path / "tokens") as server,
        channel_to(server.address) as channel,
    ):
        ask(channel, "Select", request, ours)
        for token in (ours, theirs):
            assert ask(channel, "StreamSelect", {"requests": [request]}, token).results
            asked.append(len(endpoint.requests))
    assert asked == [1, 2]


async def test_a_fault_in_the_server_fails_one_request(tmp_path, monkeypatch, caplog):
    def plan(self, messages, *rest):
        return sound(self, messages, *rest) if len(messages) == 1 else 1 / 0

    sound = Selector.run
    monkeypatch.setattr(Selector, "run", plan)
    config = load_config({"listen": "127.0.0.1:0", "store": f"sqlite:///{tmp_path}/store.db"})
    async with (
        serving(config) as ((address, _), _),
        ctxsvc.AsyncClient(address) as client,
        client.select_stream() as stream,
    ):
        asked = stream.select([user("a"), user("b")]), stream.select([user("a")])
        failed, selected = await asyncio.gather(*asked, return_exceptions=True)
    assert (type(failed), selected.kept) == (ctxsvc.Error, [0])
    assert caplog.messages == ["internal error"]
