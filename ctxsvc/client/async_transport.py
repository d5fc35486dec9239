"""Carries exchanges over an asyncio channel."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Any

import grpc

from ctxsvc.client.async_status import TrueStatus
from ctxsvc.client.calls.live import LiveReplies, Watching, silence
from ctxsvc.client.connection import Attempts, Connection, Outbox
from ctxsvc.client.exchange import Exchange, Send
from ctxsvc.client.results import SessionEvent
from ctxsvc.errors import Error
from ctxsvc.wire.rpcs import RPCS


async def _drive(
    exchange: Exchange[Any],
    connection: Connection,
    attempt: Callable[[Send, float], Awaitable[Any]],
) -> Any:
    reply = None
    while True:
        try:
            send = exchange.send(reply)
        except StopIteration as finished:
            return finished.value
        attempts = Attempts(connection, send.patience)
        while True:
            try:
                reply = await attempt(send, attempts.time_left)
                connection.has_answered = True
                break
            except (grpc.RpcError, Error) as failure:
                await asyncio.sleep(attempts.pause_after(failure, send.can_repeat))
                send = attempts.aged(send)


class AsyncTransport:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def run(self, exchange: Exchange[Any]) -> Awaitable[Any]:
        return _drive(exchange, self.connection, self._attempt)

    async def _attempt(self, send: Send, timeout: float) -> Any:
        stub, metadata = self.connection.stub(send.rpc), self.connection.metadata
        if not RPCS[send.rpc].gives_stream:
            return await stub(send.request, timeout=timeout, metadata=metadata)
        outbox = None if isinstance(send.request, bytes) else Outbox(send.request)
        call = stub(iter(outbox) if outbox else send.request, timeout=timeout, metadata=metadata)
        status = TrueStatus(call)
        try:
            replies = send.gather()
            async for reply in call:
                replies.append(reply)
        except grpc.RpcError as failure:
            raise await status.behind(failure) from None
        finally:
            call.cancel()
        if outbox:
            outbox.check()
        return replies

    async def watch(self, watching: Watching) -> AsyncIterator[SessionEvent]:
        attempts = Attempts(self.connection)
        while True:
            call = self.connection.stub("WatchSession")(
                watching.request(), metadata=self.connection.metadata
            )
            was_open = False
            try:
                async for reply in call:
                    was_open = self.connection.has_answered = True
                    for event in watching.events(reply):
                        yield event
                return
            except grpc.RpcError as failure:
                attempts = Attempts(self.connection) if was_open else attempts
                await asyncio.sleep(attempts.pause_after(failure))
            finally:
                call.cancel()


class AsyncStreamTransport:
    """One session stream, opened again whenever it breaks. Tasks take turns on it."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._turn = asyncio.Lock()
        self._call: Any = None
        self._status: TrueStatus

    async def run(self, exchange: Exchange[Any]) -> Any:
        async with self._turn:
            return await _drive(exchange, self._connection, self._attempt)

    async def _attempt(self, send: Send, timeout: float) -> LiveReplies:
        connection, replies = self._connection, LiveReplies(send.results)
        if self._call is None:
            self._call = connection.stub("StreamSession")(metadata=connection.metadata)
            self._status = TrueStatus(self._call)
        call = self._call
        try:
            async with asyncio.timeout(timeout):
                # A write fails if the call has ended, and it is the read that tells why.
                with suppress(asyncio.InvalidStateError, grpc.RpcError):
                    await call.write(send.request)
                while not replies.add(await call.read() or None):
                    pass
            return replies
        except grpc.RpcError as failure:
            self._call = None
            raise await self._status.behind(failure) from None
        except BaseException as error:
            self.close()  # a reply may still be on its way, and would answer the wrong request
            if isinstance(error, TimeoutError):
                raise silence(connection.address) from None
            raise

    def close(self) -> None:
        if self._call is not None:
            self._call.cancel()
            self._call = None
