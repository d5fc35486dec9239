"""Listens for HTTP, for the server and the proxy."""

import asyncio
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from aiohttp import HttpVersion11, StreamReader, web

from ctxsvc.base.addresses import address_taken, host_and_port, with_port
from ctxsvc.errors import DeadlineExceeded
from ctxsvc.server.allocation import release_free_memory

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]

_POLL_SECONDS = 0.01


@asynccontextmanager
async def listening(
    handle: Handler,
    setting: str,
    address: str,
    *,
    tls: ssl.SSLContext | None = None,
    grace: float = 1.0,
    is_shared: bool = False,
    **options: Any,
) -> AsyncIterator[str]:
    """Gives its URL. On leaving, requests get `grace` seconds to finish.

    A request whose caller hangs up is cancelled. Its body is left compressed, for the handler to
    inflate within its own limit.
    """
    uploads: set[StreamReader] = set()

    async def tracked(request: web.BaseRequest) -> web.StreamResponse:
        uploads.add(request.content)
        try:
            return await handle(request)
        finally:
            uploads.discard(request.content)

    server = web.Server(
        tracked, handler_cancellation=True, auto_decompress=False, access_log=None, **options
    )
    runner = web.ServerRunner(server)
    await runner.setup()
    try:
        host, port = host_and_port(setting, address)
        site = web.TCPSite(runner, host, port, ssl_context=tls, reuse_port=is_shared, backlog=1024)
        try:
            await site.start()
        except OSError:
            raise address_taken(setting, address) from None
        yield f"{'https' if tls else 'http'}://{with_port(address, runner.addresses[0][1])}"
    finally:
        await _drain(runner, server, uploads, grace)


async def _drain(
    runner: web.ServerRunner, server: web.Server, uploads: set[StreamReader], grace: float
) -> None:
    """aiohttp stops reading once it begins to close connections, so uploads must end first."""
    deadline = time.monotonic() + grace
    for site in runner.sites:
        await site.stop()
    while time.monotonic() < deadline:
        await asyncio.sleep(_POLL_SECONDS)
        if all(body.is_eof() for body in uploads):
            break
    server.pre_shutdown()
    # It waits that long twice, before and after it asks a request to stop. 0 would mean for ever.
    await server.shutdown(max(_POLL_SECONDS, (deadline - time.monotonic()) / 2))
    await runner.cleanup()


class StalledBody(DeadlineExceeded):
    """HTTP's status for it is 408, after which the connection is of no use."""


async def next_chunk(request: web.BaseRequest, patience: float) -> bytes:
    """Empty at the end of the body. However slow an upload is, only silence ends it."""
    if request.content.is_eof():
        return request.content.read_nowait()
    try:
        async with asyncio.timeout(patience):
            return await request.content.readany()
    except TimeoutError:
        problem = f"no more of the request's body came for {patience:g} seconds; send it again"
        raise StalledBody(problem) from None


def take_joined(chunks: list[bytes]) -> bytes:
    """Empties the list, so that the body is held once."""
    data = b"".join(chunks)
    chunks.clear()
    release_free_memory(len(data))
    return data


async def invite_body(request: web.BaseRequest) -> None:
    """Some clients wait for leave to send it, as curl does with a large one."""
    is_waiting = request.headers.get("expect", "").lower() == "100-continue"
    if is_waiting and request.version == HttpVersion11:
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
