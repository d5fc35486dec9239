"""The service config, through a plain grpcio channel that has no retry code of ours."""

import json
import queue
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import pytest

from ctxsvc.wire.rpcs import RPCS
from ctxsvc.wire.service_config import service_config
from tests.server.crashing import LONGER_THAN_THE_RETRIES, CrashingRelay
from tests.server.probes import MeteredServer, channel_to, detail, eventually, start_call, user

ENTRIES = service_config()["methodConfig"]
SETTINGS = {name["method"]: entry for entry in ENTRIES for name in entry["name"]}
TEXT = "Please change my seat."


def configured(address, *more):
    options = [
        ("grpc.service_config", json.dumps(service_config())),
        ("grpc.enable_http_proxy", 0),
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.max_reconnect_backoff_ms", 1000),
        *more,
    ]
    return grpc.insecure_channel(address, options)


def call(channel, name, **fields):
    rpc = RPCS[name]
    stub = channel.unary_unary(rpc.path, rpc.request.SerializeToString, rpc.response.FromString)
    return stub(rpc.request(**fields))


def append(channel, request_id):
    messages, guard = {"typed": [user(TEXT)]}, {"request_id": request_id}
    return call(channel, "AppendMessages", session="chat", messages=messages, guard=guard)


@contextmanager
def kept_busy(server):
    """Takes the server's one place with a call whose request never comes."""
    never = queue.SimpleQueue()
    with channel_to(server.address) as channel:
        held = start_call(channel, "Select", iter(never.get, None))
        eventually(lambda: server.metric("calls_in_progress"))
        try:
            yield
        finally:
            held.cancel()
            never.put(None)
    eventually(server.is_idle)


@pytest.fixture(scope="module")
def running():
    with MeteredServer(max_calls=1) as started:
        yield started


@pytest.fixture
def server(running):
    running.start()
    with running.client() as client:
        client.erase("chat")
    return running


def test_every_rpc_is_named_once():
    named = [f"/{name['service']}/{name['method']}" for each in ENTRIES for name in each["name"]]
    assert sorted(named) == sorted(rpc.path for rpc in RPCS.values())


def test_only_the_write_that_takes_no_request_id_is_never_retried():
    assert [name for name, entry in SETTINGS.items() if "retryPolicy" not in entry] == ["Erase"]


def test_streams_alone_have_no_timeout():
    endless = {name for name, entry in SETTINGS.items() if "timeout" not in entry}
    assert endless == {name for name in RPCS if name.startswith(("Stream", "Watch"))}


@pytest.mark.parametrize(
    ("request_id", "outage", "copies"), [("turn-1", LONGER_THAN_THE_RETRIES, 1), ("", 0, 2)]
)
def test_a_write_whose_answer_was_lost_in_a_crash_applies_once_if_it_has_an_id(
    server, request_id, outage, copies
):
    def appends():
        """To ask by a call would take the server's one place from the write."""
        return server.metric("call_seconds_count", method="AppendMessages", outcome="OK")

    before = appends()
    with CrashingRelay(server, TEXT, lambda: appends() > before, outage) as relay:
        with configured(relay.address) as channel:
            assert append(channel, request_id).revision == copies
            assert len(call(channel, "ListMessages", session="chat").messages) == copies
        assert (relay.has_crashed, relay.times_sent) == (True, 2)


def test_a_large_request_is_retried_only_with_a_larger_buffer(server):
    def times_sent(*options):
        before = server.metric("call_seconds_count", method="GetCard")
        with configured(server.address, *options) as channel, pytest.raises(grpc.RpcError):
            call(channel, "GetCard", id="x" * 300_000)
        return server.metric("call_seconds_count", method="GetCard") - before

    with kept_busy(server):
        assert times_sent() == 1
        assert times_sent(("grpc.per_rpc_retry_buffer_size", 2**20)) == 5


def test_calls_and_new_streams_wait_for_a_stopped_server(server):
    with configured(server.address) as channel, ThreadPoolExecutor(1) as pool:
        append(channel, "turn-1")
        server.stop()
        with channel_to(server.address) as plain, pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
            call(plain, "GetSession", session="chat")
        erased = pool.submit(call, channel, "Erase", prefix="chat", dry_run=True)
        watch = start_call(channel, "WatchSession", [{"session": "chat"}])
        server.start()
        assert erased.result().sessions == ["chat"]
        assert next(watch).revision == 1


def test_a_stream_that_has_answered_is_not_opened_again(server):
    with configured(server.address) as channel:
        watch = start_call(channel, "WatchSession", [{"session": "chat"}])
        next(watch)
        server.restart()
        with pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
            next(watch)


def test_an_overloaded_server_is_asked_again_but_a_bad_request_is_not(server):
    def answers(method):
        return server.metric("call_seconds_count", method=method)

    with configured(server.address) as channel:
        with pytest.raises(grpc.RpcError, match="NOT_FOUND"):
            call(channel, "GetLibrary", library="none")
        assert answers("GetLibrary") == 1

        with kept_busy(server):
            with pytest.raises(grpc.RpcError) as refused:
                call(channel, "ListLibraries")
            assert detail(refused.value).reason == "ERROR_REASON_OVERLOADED"
            assert answers("ListLibraries") == 5


@pytest.mark.timed
def test_a_retry_gets_in_when_the_server_has_room_again(server):
    with configured(server.address) as channel, ThreadPoolExecutor(1) as pool:
        with kept_busy(server):
            answer = pool.submit(call, channel, "ListCollections")
            eventually(lambda: server.metric("call_seconds_count", method="ListCollections"))
        assert not answer.result().collections
