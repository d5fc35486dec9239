"""Carries the selections of many threads over one stream."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any

import grpc

from ctxsvc.client.blocking_transport import Transport
from ctxsvc.client.calls.live import silence
from ctxsvc.client.connection import Connection
from ctxsvc.client.exchange import Send
from ctxsvc.client.select_queue import Outcome, SelectQueue, closed, fits_a_message
from ctxsvc.errors import Error

# Threads ask one at a time, and without this pause most would get a message to themselves.
_GATHERING_SECONDS = 0.001


class SelectTransport(Transport):
    """One StreamSelect call, opened again whenever it breaks."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._opening = threading.Lock()
        self._open: _OpenStream | None = None
        self._is_closed = False

    def _attempt(self, send: Send, timeout: float) -> Any:
        assert isinstance(send.request, bytes)
        deadline = time.monotonic() + timeout
        with self._opening:
            if self._is_closed:
                raise closed()
            if self._open is None or self._open.queue.has_ended:
                self._open = _OpenStream(self.connection)
            stream = self._open
        outcome = stream.ask(send.request, timeout) if fits_a_message(send.request) else None
        if isinstance(outcome, Error):
            raise outcome
        return outcome or super()._attempt(send, deadline - time.monotonic())

    def close(self) -> None:
        with self._opening:
            self._is_closed = True
            if self._open is not None:
                self._open.call.cancel()


class _OpenStream:
    def __init__(self, connection: Connection) -> None:
        self.queue = SelectQueue(connection)
        self._address = connection.address
        self._has_news = threading.Event()
        self.call = connection.stub("StreamSelect")(self._messages(), metadata=connection.metadata)
        threading.Thread(target=self._read, name="ctxsvc-selections", daemon=True).start()

    def ask(self, request: bytes, timeout: float) -> Outcome:
        future: Future[Outcome] = Future()
        self.queue.add(future, request)
        self._has_news.set()
        try:
            return future.result(timeout)
        except TimeoutError:
            return silence(self._address)
        finally:
            self.queue.withdraw(future)

    def _messages(self) -> Iterator[bytes]:
        """grpc asks for the next once the last is written, and requests gather meanwhile."""
        while not self.queue.has_ended:
            self._has_news.wait()
            self._has_news.clear()
            if self.queue.is_busy:
                time.sleep(_GATHERING_SECONDS)
            if message := self.queue.next_message():
                self._has_news.set()  # for any that did not fit
                yield message

    def _read(self) -> None:
        failure = None
        try:
            for response in self.call:
                self.queue.deliver(response)
        except grpc.RpcError as error:
            failure = error
        finally:
            self.call.cancel()
            self.queue.end(failure)
            self._has_news.set()
