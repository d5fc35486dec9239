"""Pings find connections that have gone silent, at both ends, and spare those that have not.

Under soak the real intervals pass. Otherwise every one of grpc's is made shorter in proportion.
"""

import asyncio
import struct
from contextlib import aclosing, asynccontextmanager, closing, suppress

import grpc
import pytest

import ctxsvc
from ctxsvc.base.addresses import host_and_port
from ctxsvc.server.config import load_config
from ctxsvc.server.lifecycle import serving
from ctxsvc.v1.session_pb2 import WatchSessionRequest
from ctxsvc.v1.session_pb2_grpc import SessionServiceStub
from tests.server.probes import user
from tests.soak import IS_SOAK

pytestmark = pytest.mark.soak

SPEED = 1 if IS_SOAK else 50
PATIENCE = 60 + 150 / SPEED
GRPC_DEFAULTS = {"grpc.keepalive_timeout_ms": 20_000, "grpc.http2.ping_timeout_ms": 60_000}
SETTINGS, PING, GOAWAY, ACK = 4, 6, 7, 1  # of HTTP/2


def hastened(options):
    # A bandwidth probe is a ping too, and a lost one would end the connection without keepalive.
    given = (GRPC_DEFAULTS if SPEED > 1 else {}) | dict(options) | {"grpc.http2.bdp_probe": 0}
    return [(key, value // SPEED if key.endswith("_ms") else value) for key, value in given.items()]


@pytest.fixture
def serve(tmp_path, monkeypatch):
    make = grpc.aio.server
    monkeypatch.setattr(
        grpc.aio, "server", lambda options, **rest: make(options=hastened(options), **rest)
    )
    own = {"listen": "127.0.0.1:0", "store": f"sqlite:///{tmp_path}/store.db"}
    return lambda **settings: serving(load_config(own | settings))


@asynccontextmanager
async def proxy_to(address):
    """Gives its address, and a way to silence what is open: not even a close then passes."""
    writers, silent = [], set()

    async def carry(reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(2**16):
                if writer not in silent:
                    writer.write(data)

    async def connect(from_client, to_client):
        from_server, to_server = await asyncio.open_connection(*host_and_port("listen", address))
        writers.extend((to_client, to_server))
        await asyncio.gather(carry(from_client, to_server), carry(from_server, to_client))

    async with await asyncio.start_server(connect, "127.0.0.1", 0) as proxy:
        try:
            yield f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}", lambda: silent.update(writers)
        finally:
            for writer in writers:
                writer.close()


@pytest.mark.timed
async def test_the_server_frees_the_stream_of_a_silent_client_and_keeps_an_idle_one(serve):
    def connect(address):
        return grpc.aio.insecure_channel(address, [("grpc.enable_http_proxy", 0)])

    async def watch(channel):
        call = SessionServiceStub(channel).WatchSession(WatchSessionRequest(session="chat"))
        try:
            await call.read()
        except grpc.aio.AioRpcError as error:
            assert error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
            return None
        return call

    async with (
        serve(max_streams=2) as ((address, _), _),
        proxy_to(address) as (proxy, go_silent),
        connect(address) as direct,
        connect(proxy) as relayed,
        ctxsvc.AsyncClient(address) as writer,
    ):
        idle, lost = await watch(direct), await watch(relayed)
        go_silent()
        assert not await watch(direct)
        async with asyncio.timeout(PATIENCE):
            while not await watch(direct):
                await asyncio.sleep(0.1)
        assert not lost.done()  # its client never heard, so the server alone let it go
        await writer.session("chat").append(user("Still there?"))
        assert (await idle.read()).revision == 1


async def test_a_watch_resumes_when_its_connection_goes_silent(server, client, name, monkeypatch):
    make = grpc.aio.insecure_channel
    monkeypatch.setattr(
        grpc.aio, "insecure_channel", lambda address, options: make(address, hastened(options))
    )
    client.session(name).append(user("Before."))
    async with (
        proxy_to(server.address) as (proxy, go_silent),
        ctxsvc.AsyncClient(proxy) as watcher,
        aclosing(watcher.session(name).watch()) as events,
    ):
        assert (await anext(events)).revision == 1
        go_silent()
        client.session(name).append(user("After."))
        assert (await asyncio.wait_for(anext(events), PATIENCE)).revision == 2


async def ping(address, seconds_apart):
    """Why the server ends a connection that sends eight pings and no call, or None."""
    reader, writer = await asyncio.open_connection(*host_and_port("listen", address))

    def send(kind, flags=0, body=b""):
        writer.write(struct.pack(">IBI", len(body) << 8 | kind, flags, 0) + body)

    with closing(writer):
        writer.write(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        send(SETTINGS)
        for _ in range(8):
            send(PING, body=bytes(8))
            while True:
                head, flags, _ = struct.unpack(">IBI", await reader.readexactly(9))
                kind, body = head & 255, await reader.readexactly(head >> 8)
                if kind == GOAWAY:
                    return body[8:].decode()
                if (kind, flags) == (PING, ACK):
                    break
                if kind in (SETTINGS, PING) and not flags:
                    send(kind, ACK, body if kind == PING else b"")
            await asyncio.sleep(seconds_apart / SPEED)
    return None


@pytest.mark.timed
async def test_a_client_may_ping_every_five_seconds_but_not_without_pause(serve):
    async with serve() as ((address, _), _), asyncio.timeout(PATIENCE):
        assert await ping(address, 5.25) is None
        assert await ping(address, 0) == "too_many_pings"
