"""Bounds the work in progress, refusing more at once rather than queueing it."""

from typing import Protocol

from ctxsvc.base.limits import SMALL_REQUEST_BYTES
from ctxsvc.errors import Overloaded

# A small JSON value or an item of a list is held as an object, in many times its text.
ITEM_BYTES = 32


class Bounds(Protocol):
    """The server's settings, or the proxy's."""

    @property
    def max_calls(self) -> int: ...
    @property
    def max_streams(self) -> int: ...
    @property
    def max_bytes_in_flight(self) -> int: ...


class Admission:
    """Use it on the event loop only."""

    def __init__(self, config: Bounds) -> None:
        self.calls = self.streams = self.bytes = 0
        self._config = config

    @property
    def is_full(self) -> bool:
        """Whether even a small call would be refused."""
        return self.calls >= self._config.max_calls

    def begin_call(self) -> None:
        if self.is_full:
            raise _refusal("calls in progress", self._config.max_calls)
        self.calls += 1

    def begin_stream(self) -> None:
        if self.streams >= self._config.max_streams:
            raise _refusal("open streams", self._config.max_streams)
        self.streams += 1

    def take_bytes(self, size: int, held: int = 0) -> int:
        """In place of what the request has `held` so far, which it keeps if it is refused.

        One request is let in whatever its size, so that none is refused for ever.
        """
        others = self.bytes - held
        is_among_large = size > SMALL_REQUEST_BYTES and others > SMALL_REQUEST_BYTES
        if is_among_large and others + size > self._config.max_bytes_in_flight:
            raise _refusal("bytes in flight", self._config.max_bytes_in_flight)
        self.bytes = others + size
        return size


def _refusal(what: str, limit: int) -> Overloaded:
    text = f"the server is at its limit of {limit:,} {what}; retry after a pause"
    return Overloaded(text, limit=int(limit))
