"""A call as a series of requests and replies, apart from how they travel."""

import functools
import itertools
import os
import secrets
from collections.abc import Callable, Coroutine, Generator, Iterable
from typing import Any, Concatenate, NamedTuple, ParamSpec, Protocol, TypeAlias, TypeVar

from ctxsvc.base import checks
from ctxsvc.wire.rpcs import RPCS

T = TypeVar("T")
P = ParamSpec("P")


class Send(NamedTuple):
    """A streamed request is an iterable of messages, and streamed replies come gathered."""

    rpc: str
    request: bytes | Iterable[bytes]
    patience: float = 1.0  # how many timeouts it may take
    can_repeat: bool = True
    gather: Callable[[], Any] = list  # makes what streamed replies are appended to, for each try
    results: int = 0  # that a session stream will answer with


Exchange: TypeAlias = Generator[Send, Any, T]


class Runner(Protocol):
    def run(self, exchange: Exchange[Any]) -> Any: ...


class Handle:
    """A client, or a named resource on its server."""

    def __init__(self, runner: Runner, name: str = "") -> None:
        self._runner = runner
        self.name = name

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"


H = TypeVar("H", bound=Handle)


def blocking(call: Callable[Concatenate[H, P], Exchange[T]]) -> Callable[Concatenate[H, P], T]:
    @functools.wraps(call)
    def method(handle: H, /, *args: P.args, **kwargs: P.kwargs) -> T:
        result: T = handle._runner.run(call(handle, *args, **kwargs))
        return result

    return method


def awaitable(
    call: Callable[Concatenate[H, P], Exchange[T]],
) -> Callable[Concatenate[H, P], Coroutine[Any, Any, T]]:
    @functools.wraps(call)
    async def method(handle: H, /, *args: P.args, **kwargs: P.kwargs) -> T:
        result: T = await handle._runner.run(call(handle, *args, **kwargs))
        return result

    return method


def unary(rpc: str, request: Any) -> Exchange[Any]:
    return RPCS[rpc].response.FromString((yield Send(rpc, request.SerializeToString())))


def pages(rpc: str, request: Any, field: str) -> Exchange[list[Any]]:
    items: list[Any] = []
    while True:
        reply = yield from unary(rpc, request)
        items += getattr(reply, field)
        if not reply.next_page_token:
            return items
        request.page.token = reply.next_page_token


_prefix, _numbers = secrets.token_hex(8), itertools.count()


def _new_prefix() -> None:
    global _prefix
    _prefix = secrets.token_hex(8)


os.register_at_fork(after_in_child=_new_prefix)


def request_id_or_new(request_id: str | None) -> str:
    """Every write has an id, so that the client's own retries apply once."""
    if request_id is None:
        return f"{_prefix}{next(_numbers):010x}"
    return checks.name("request_id", request_id)


def guard(request_id: str | None, expected_revision: int | None) -> dict[str, Any]:
    if expected_revision is not None:
        expected_revision = checks.whole("expected_revision", expected_revision, most=2**62)
    return {"request_id": request_id_or_new(request_id), "expected_revision": expected_revision}


def names(field: str, values: str | Iterable[str]) -> list[str]:
    """One name, or several."""
    listed = [values] if isinstance(values, str) else checks.listed(field, values)
    return [checks.name(field, value) for value in listed]
