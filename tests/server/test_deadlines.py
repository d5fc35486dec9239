"""Clients never wait for ever, and say plainly when there is no server."""

import asyncio
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import grpc
import pytest

import ctxsvc
from ctxsvc.client import connection
from tests.server.probes import user


@pytest.fixture
def mute():
    """The address of a server that answers nothing, and the seconds that each call gave it."""
    allowed = []

    def wait_for_the_end(requests, context):
        allowed.append(context.time_remaining())
        list(requests)
        while context.is_active() and context.time_remaining() < 5:
            time.sleep(0.01)
        context.abort(grpc.StatusCode.UNIMPLEMENTED, "mute")

    class Everything(grpc.GenericRpcHandler):
        def service(self, _):
            return grpc.stream_unary_rpc_method_handler(wait_for_the_end)

    server = grpc.server(ThreadPoolExecutor(4), handlers=[Everything()])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    yield f"127.0.0.1:{port}", allowed
    server.stop(None).wait()


async def test_a_call_has_a_deadline_by_default(mute):
    address, allowed = mute
    with ctxsvc.Client(address) as client, pytest.raises(ctxsvc.Error, match="UNIMPLEMENTED"):
        client.should_compress(1)
    async with ctxsvc.AsyncClient(address) as client:
        with pytest.raises(ctxsvc.Error, match="UNIMPLEMENTED"):
            await client.should_compress(1)
    assert [5 < seconds < 31 for seconds in allowed] == [True, True]


def test_a_blocking_call_or_stream_gives_up_at_its_deadline(mute):
    with ctxsvc.Client(mute[0], timeout=0.2) as client, client.session("s").stream() as stream:
        for call in (client.select, stream.append):
            with pytest.raises(ctxsvc.DeadlineExceeded):
                call([user("a")])


async def test_an_asyncio_call_or_stream_gives_up_at_its_deadline(mute):
    async with ctxsvc.AsyncClient(mute[0], timeout=0.2) as client:
        for call in (client.select, client.session("s").stream().append):
            with pytest.raises(ctxsvc.DeadlineExceeded):
                await asyncio.wait_for(call([user("a")]), 30)


def test_a_timeout_of_centuries_is_no_deadline_in_the_past(server):
    with server.client(timeout=1e18) as client:
        assert client.should_compress(999)


def test_an_address_where_nothing_listens_is_named():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{held.getsockname()[1]}"
        with ctxsvc.Client(address) as client, pytest.raises(ctxsvc.Unavailable, match=address):
            client.should_compress(1)


def test_a_closed_client_says_so(client):
    client.close()
    with pytest.raises(ctxsvc.Error, match="closed"):
        client.should_compress(1)


def test_no_try_begins_with_only_a_moment_left(monkeypatch):
    monkeypatch.setattr(connection, "time", SimpleNamespace(monotonic=lambda: 0))
    monkeypatch.setattr(connection, "random", SimpleNamespace(uniform=max))

    def first_pause(timeout):
        attempts = connection.Attempts(connection.Connection(grpc, "a", None, None, timeout))
        return attempts.pause_after(ctxsvc.Unavailable("it is away"))

    assert first_pause(0.03) == 0.02
    with pytest.raises(ctxsvc.Unavailable, match="it is away"):
        first_pause(0.0201)
