"""The callers of one StreamSelect call, apart from how they wait."""

import threading
from itertools import count
from typing import Any

import grpc

from ctxsvc.base.limits import SMALL_REQUEST_BYTES
from ctxsvc.client.connection import Connection
from ctxsvc.errors import Error, LimitExceeded, Unavailable
from ctxsvc.v1 import history_pb2 as pb
from ctxsvc.wire.bundles import FRAMING_BYTES, bundled, unbundled
from ctxsvc.wire.errors import error_of, from_item_error

Future = Any  # of asyncio, or of concurrent.futures
# A SelectResponse, or why there is none. None asks for a unary call instead.
Outcome = bytes | Error | None


def fits_a_message(request: bytes) -> bool:
    """A larger request gains little from a stream, delays those behind it, and would end the
    stream for everyone if the server refused its size. It goes as a unary call."""
    return len(request) + FRAMING_BYTES <= SMALL_REQUEST_BYTES


def closed() -> Error:
    return Error("the stream is closed; open another with select_stream")


class SelectQueue:
    """Each future is given an `Outcome` once. Threads may share the queue."""

    def __init__(self, connection: Connection) -> None:
        self.has_ended = False
        self._connection = connection
        self._lock = threading.Lock()
        self._unsent: dict[Future, bytes] = {}
        self._sent: dict[int, Future] = {}
        self._indexes = count()
        self._failure: grpc.RpcError | None = None

    @property
    def is_busy(self) -> bool:
        """Whether requests wait to be sent while others wait for their results."""
        return bool(self._unsent and self._sent)

    def add(self, future: Future, request: bytes) -> None:
        with self._lock:
            if self.has_ended:
                future.set_result(self._ending())
            else:
                self._unsent[future] = request

    def withdraw(self, future: Future) -> None:
        """For a caller who has left. If the request was sent, its result will be dropped."""
        with self._lock:
            self._unsent.pop(future, None)

    def next_message(self) -> bytes:
        """As many waiting requests as fit, oldest first. Empty if none is waiting."""
        taken, size = [], 0
        with self._lock:
            for future, request in self._unsent.items():
                size += len(request) + FRAMING_BYTES
                if size > SMALL_REQUEST_BYTES:
                    break
                taken.append(future)
                self._sent[next(self._indexes)] = future
            return bundled([self._unsent.pop(future) for future in taken])

    def deliver(self, response: bytes) -> None:
        self._connection.has_answered = True
        for data in unbundled(response):
            result = pb.StreamSelectResult.FromString(data)
            with self._lock:
                future = self._sent.pop(result.index, None)
            if future is not None and not future.done():
                # A result with a selection also reads as a SelectResponse.
                has_failed = result.HasField("error")
                future.set_result(from_item_error(result.error) if has_failed else data)

    def end(self, failure: grpc.RpcError | None) -> None:
        with self._lock:
            self.has_ended, self._failure = True, failure
            waiting = [*self._sent.values(), *self._unsent]
            self._sent, self._unsent = {}, {}
        for future in waiting:
            if not future.done():
                future.set_result(self._ending())

    def _ending(self) -> Outcome:
        address = self._connection.address
        if self._failure is None:
            return Unavailable(f"the stream to {address} ended before it answered; retry")
        error = error_of(self._failure, address)
        # A message was past the server's limit, and each of its requests may be within it.
        return None if isinstance(error, LimitExceeded) else error
