"""How a client reaches its server, and how long it keeps trying."""

import asyncio
import os
import random
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import grpc

from ctxsvc.base import checks
from ctxsvc.base.addresses import is_local
from ctxsvc.base.locks import fork_safe_lock
from ctxsvc.client.exchange import Send
from ctxsvc.errors import Error, Overloaded, Unavailable, invalid
from ctxsvc.wire.errors import error_of
from ctxsvc.wire.rpcs import RPCS

# A server that has never answered is more likely a wrong address than a restart.
_FIRST_CONTACT_SECONDS = 2.0
# grpc takes a deadline that is centuries away for one that has passed.
_LONGEST_WAIT_SECONDS = 1e9
# Of the pause before it. A try with less time would only run out, and hide why the last one failed.
_LEAST_TRY = 0.25


@dataclass(frozen=True, kw_only=True, slots=True)
class Tls:
    """Paths of PEM files. With no `ca`, public authorities are trusted. `cert` and `key` are for
    a server that asks for the client's certificate."""

    ca: str | os.PathLike[str] | None = None
    cert: str | os.PathLike[str] | None = None
    key: str | os.PathLike[str] | None = None


def _credentials(tls: Tls) -> grpc.ChannelCredentials:
    if bool(tls.cert) != bool(tls.key):
        raise invalid("tls", "has only one of cert and key; give both")
    try:
        files = [Path(path).read_bytes() if path else None for path in (tls.ca, tls.key, tls.cert)]
    except OSError as error:
        raise invalid("tls", f"cannot read {error.filename} ({error.strerror}); check it") from None
    return grpc.ssl_channel_credentials(*files)


class Connection:
    """`api` is `grpc` or `grpc.aio`."""

    def __init__(
        self, api: Any, address: str, token: str | None, tls: Tls | None, timeout: float | timedelta
    ) -> None:
        self.address = checks.text("address", address)
        self.timeout = checks.seconds("timeout", timeout)
        if token is not None and not (
            checks.text("token", token).isascii() and token.isprintable()
        ):
            raise invalid("token", "has characters that a token cannot; check how it was copied")
        self.metadata = (("authorization", f"Bearer {token}"),) if token else None
        self.has_answered = self.is_closed = False
        self._api = api
        self._credentials = None if tls is None else _credentials(checks.instance("tls", tls, Tls))
        self._opening = fork_safe_lock()
        self._channel: Any = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._stubs: dict[str, Any] = {}

    def stub(self, name: str) -> Any:
        """The channel opens at the first call, so that an async one belongs to the running loop."""
        if self._api is grpc.aio and self._loop is not asyncio.get_running_loop():
            self._loop, self._channel, self._stubs = asyncio.get_running_loop(), None, {}
        if self.is_closed:
            raise Error("the client is closed; make a new one")
        if name not in self._stubs:
            with self._opening:
                self._channel = self._channel or self._open()
            rpc = RPCS[name]
            shape = [
                "stream" if streams else "unary" for streams in (rpc.takes_stream, rpc.gives_stream)
            ]
            self._stubs[name] = getattr(self._channel, "_".join(shape))(rpc.path)
        return self._stubs[name]

    def _open(self) -> Any:
        options = [
            ("grpc.max_receive_message_length", -1),
            ("grpc.initial_reconnect_backoff_ms", 100),
            ("grpc.max_reconnect_backoff_ms", 1000),
            ("grpc.keepalive_time_ms", 30_000),
            ("grpc.http2.ping_timeout_ms", 20_000),
            ("grpc.http2.max_pings_without_data", 0),
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.enable_http_proxy", int(not is_local(self.address))),
        ]
        if self._credentials is None:
            return self._api.insecure_channel(self.address, options)
        return self._api.secure_channel(self.address, self._credentials, options)

    def close(self) -> Any:
        self.is_closed = True
        return self._channel and self._channel.close()


class Attempts:
    """One call's deadline, and its pauses between tries."""

    __slots__ = ("_aged_at", "_connection", "_deadline", "_started", "_tries")

    def __init__(self, connection: Connection, patience: float = 1.0) -> None:
        self._connection = connection
        self._started = self._aged_at = time.monotonic()
        self._deadline = self._started + min(connection.timeout * patience, _LONGEST_WAIT_SECONDS)
        self._tries = 0

    @property
    def time_left(self) -> float:
        return self._deadline - time.monotonic()

    def aged(self, send: Send) -> Send:
        """For the next try. A write says how old it is, so that it cannot undo an erasure."""
        rpc = RPCS[send.rpc]
        if rpc.only_reads or not isinstance(send.request, bytes):
            return send
        request, now = rpc.request.FromString(send.request), time.monotonic()
        appends = (item.append for item in getattr(request, "items", ()) if item.HasField("append"))
        for write in appends if rpc.takes_stream else [request]:
            if hasattr(write, "guard"):
                write.guard.age += now - self._aged_at
        self._aged_at = now
        return send._replace(request=request.SerializeToString())

    def pause_after(self, failure: Exception, can_repeat: bool = True) -> float:
        """Seconds to wait before the next try. With none left, raises the failure as ours."""
        connection = self._connection
        error = failure if isinstance(failure, Error) else error_of(failure, connection.address)
        pause = min(1.0, 0.02 * 2**self._tries) * random.uniform(0.5, 1)
        self._tries = min(self._tries + 1, 8)
        if isinstance(failure, grpc.RpcError) and failure.trailing_metadata():
            connection.has_answered = True  # if only to say that its store is away
        is_stranger = not connection.has_answered and isinstance(error, Unavailable)
        if (
            not (can_repeat and isinstance(error, Unavailable | Overloaded))
            or pause * (1 + _LEAST_TRY) >= self.time_left
            or (is_stranger and time.monotonic() - self._started > _FIRST_CONTACT_SECONDS)
        ):
            raise error from None
        return pause


class Outbox:
    """Keeps the error of a request iterator, which grpc would log and turn into UNKNOWN."""

    def __init__(self, requests: Iterable[bytes]) -> None:
        self._requests = requests
        self._error: Exception | None = None

    def __iter__(self) -> Iterator[bytes]:
        try:
            yield from self._requests
        except Exception as error:
            self._error = error

    def check(self) -> None:
        if self._error is not None:
            raise self._error
