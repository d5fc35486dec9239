"""Carries the selections of many tasks over one stream."""

import asyncio
import time
from contextlib import suppress
from typing import Any

import grpc

from ctxsvc.client.async_status import TrueStatus
from ctxsvc.client.async_transport import AsyncTransport
from ctxsvc.client.calls.live import silence
from ctxsvc.client.connection import Connection
from ctxsvc.client.exchange import Send
from ctxsvc.client.select_queue import Outcome, SelectQueue, closed, fits_a_message
from ctxsvc.errors import Error


class AsyncSelectTransport(AsyncTransport):
    """One StreamSelect call, opened again whenever it breaks."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._open: _OpenStream | None = None
        self._is_closed = False

    async def _attempt(self, send: Send, timeout: float) -> Any:
        assert isinstance(send.request, bytes)
        deadline, outcome = time.monotonic() + timeout, None
        if self._is_closed:
            raise closed()
        if fits_a_message(send.request):
            if self._open is None or self._open.queue.has_ended:
                self._open = _OpenStream(self.connection)
            outcome = await self._open.ask(send.request, timeout)
        if isinstance(outcome, Error):
            raise outcome
        return outcome or await super()._attempt(send, deadline - time.monotonic())

    async def close(self) -> None:
        self._is_closed = True
        if self._open is not None and not self._open.queue.has_ended:
            await self._open.close()


class _OpenStream:
    """Its own tasks read and write, since grpc ends a call when either is cancelled."""

    def __init__(self, connection: Connection) -> None:
        self.queue = SelectQueue(connection)
        self._address = connection.address
        self._has_news = asyncio.Event()
        self._call = connection.stub("StreamSelect")(metadata=connection.metadata)
        self._status = TrueStatus(self._call)
        self._writing = asyncio.create_task(self._write())
        self._reading = asyncio.create_task(self._read())

    async def ask(self, request: bytes, timeout: float) -> Outcome:
        future: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        self.queue.add(future, request)
        self._has_news.set()
        try:
            async with asyncio.timeout(timeout):
                return await future
        except TimeoutError:
            return silence(self._address)
        finally:
            self.queue.withdraw(future)

    async def close(self) -> None:
        self._call.cancel()
        await asyncio.wait([self._reading, self._writing])

    async def _write(self) -> None:
        # A write fails if the call has ended, and it is the read that tells why.
        with suppress(asyncio.InvalidStateError, grpc.RpcError):
            while await self._has_news.wait():
                self._has_news.clear()
                while message := self.queue.next_message():
                    await self._call.write(message)

    async def _read(self) -> None:
        failure = None
        try:
            async for response in self._call:
                self.queue.deliver(response)
        except grpc.RpcError as error:
            failure = await self._status.behind(error)
        finally:
            self._call.cancel()
            self._writing.cancel()
            self.queue.end(failure)
