"""Carries exchanges over a blocking channel."""

import math
import queue
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import grpc

from ctxsvc.client.calls.live import LiveReplies, Watching, silence
from ctxsvc.client.connection import Attempts, Connection, Outbox
from ctxsvc.client.exchange import Exchange, Send
from ctxsvc.client.results import SessionEvent
from ctxsvc.errors import Error
from ctxsvc.wire.rpcs import RPCS


def _drive(
    exchange: Exchange[Any], connection: Connection, attempt: Callable[[Send, float], Any]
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
                reply = attempt(send, attempts.time_left)
                connection.has_answered = True
                break
            except (grpc.RpcError, Error) as failure:
                time.sleep(attempts.pause_after(failure, send.can_repeat))
                send = attempts.aged(send)


class Transport:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def run(self, exchange: Exchange[Any]) -> Any:
        return _drive(exchange, self.connection, self._attempt)

    def _attempt(self, send: Send, timeout: float) -> Any:
        stub, metadata = self.connection.stub(send.rpc), self.connection.metadata
        if isinstance(send.request, bytes):
            reply = stub(send.request, timeout=timeout, metadata=metadata)
            return list(reply) if RPCS[send.rpc].gives_stream else reply
        outbox = Outbox(send.request)
        replies = send.gather()
        for reply in stub(iter(outbox), timeout=timeout, metadata=metadata):
            replies.append(reply)
        outbox.check()
        return replies

    def watch(self, watching: Watching) -> Iterator[SessionEvent]:
        attempts = Attempts(self.connection)
        while True:
            call = self.connection.stub("WatchSession")(
                watching.request(), metadata=self.connection.metadata
            )
            was_open = False
            try:
                for reply in call:
                    was_open = self.connection.has_answered = True
                    yield from watching.events(reply)
                return
            except grpc.RpcError as failure:
                attempts = Attempts(self.connection) if was_open else attempts
                time.sleep(attempts.pause_after(failure))
            finally:
                call.cancel()


class StreamTransport:
    """One session stream, opened again whenever it breaks. Threads take turns on it."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._turn = threading.Lock()
        self._open: _OpenStream | None = None

    def run(self, exchange: Exchange[Any]) -> Any:
        with self._turn:
            return _drive(exchange, self._connection, self._attempt)

    def _attempt(self, send: Send, timeout: float) -> LiveReplies:
        self._open = self._open or _OpenStream(self._connection)
        try:
            return self._open.ask(send, timeout)
        except BaseException:
            self.close()  # a reply may still be on its way, and would answer the wrong request
            raise

    def close(self) -> None:
        if self._open is not None:
            self._open.close()
            self._open = None


class _OpenStream:
    def __init__(self, connection: Connection) -> None:
        self._address = connection.address
        self._requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
        stub = connection.stub("StreamSession")
        self._call = stub(iter(self._requests.get, None), metadata=connection.metadata)
        self._deadline = math.inf
        self._closed = threading.Event()
        threading.Thread(target=self._keep_time, name="ctxsvc-deadline", daemon=True).start()

    def _keep_time(self) -> None:
        """A blocking read has no timeout of its own, and a timer for each would cost too much."""
        while not self._closed.wait(0.25) and not self._call.done():
            if time.monotonic() > self._deadline:
                self._call.cancel()

    def ask(self, send: Send, timeout: float) -> LiveReplies:
        self._deadline = time.monotonic() + timeout
        self._requests.put(send.request)
        replies = LiveReplies(send.results)
        try:
            while not replies.add(next(self._call, None)):
                pass
        except grpc.RpcError:
            if time.monotonic() > self._deadline:
                raise silence(self._address) from None
            raise
        self._deadline = math.inf
        return replies

    def close(self) -> None:
        self._closed.set()
        self._requests.put(None)
        self._call.cancel()
