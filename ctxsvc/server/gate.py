"""What surrounds every call, whichever door it comes by: its token, admission and metrics."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from types import TracebackType
from typing import TYPE_CHECKING, Self

from ctxsvc.errors import Error
from ctxsvc.server.admission import Admission
from ctxsvc.server.tokens import OPEN_ACCESS, Tokens
from ctxsvc.service.call import Call
from ctxsvc.service.tenants import Service

if TYPE_CHECKING:
    from ctxsvc.server.metrics import Metrics

log = logging.getLogger("ctxsvc")


class Gate:
    def __init__(
        self,
        service: Service,
        admission: Admission,
        tokens: Tokens | None,
        metrics: "Metrics | None",
    ) -> None:
        self.service = service
        self.admission = admission
        self.tokens = tokens
        self.metrics = metrics

    def visit(self, method: str) -> "Visit":
        return Visit(self, method)


class Visit:
    """One call, from `with` to its end. Any exception leaves the block as one of our errors."""

    __slots__ = (
        "_bytes",
        "_call",
        "_gate",
        "_is_stream",
        "_kept",
        "_method",
        "_started",
        "is_abandoned",
    )

    def __init__(self, gate: Gate, method: str) -> None:
        self._gate = gate
        self._method = method
        self._started = time.perf_counter()
        self._call: Call | None = None
        self._is_stream: bool | None = None  # None until it is admitted
        self._bytes = self._kept = 0
        self.is_abandoned = False  # the door sets it when the caller has gone

    def admit(self, authorization: str, *, will_write: bool, is_stream: bool = False) -> Call:
        """Ask this before reading the request, so that a refusal costs no memory."""
        gate = self._gate
        grant = OPEN_ACCESS if gate.tokens is None else gate.tokens.grant(authorization)
        self._call = call = Call(gate.service.tenant(grant.tenant), grant.can_write)
        if will_write:
            call.require_write()
        if is_stream:
            gate.admission.begin_stream()
        else:
            gate.admission.begin_call()
        self._is_stream = is_stream
        return call

    def take_request(self, size: int) -> None:
        """Its bytes count as in flight until `release_request`, or the end of the visit."""
        assert self._call is not None
        self._bytes = self._call.size = self._gate.admission.take_bytes(size)

    def release_request(self) -> None:
        self._gate.admission.bytes -= self._bytes
        self._bytes = 0

    def keep_request(self) -> int:
        """Leaves the request in flight while later ones are read. Give its size, which this
        returns, to `release_kept`."""
        size, self._bytes = self._bytes, 0
        self._kept += size
        return size

    def release_kept(self, size: int) -> None:
        self._gate.admission.bytes -= size
        self._kept -= size

    @contextmanager
    def item(self, size: int) -> Iterator[Call]:
        """For an item that runs beside others of its stream, and so is admitted as a call. Any
        exception leaves the block as one of our errors."""
        assert self._call is not None
        self._gate.admission.begin_call()
        try:
            yield replace(self._call, size=size)
        except Error:
            raise
        except Exception as raised:
            raise self._internal_error(raised) from None
        finally:
            self._gate.admission.calls -= 1

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, raised: BaseException | None, trace: TracebackType | None
    ) -> None:
        admission = self._gate.admission
        admission.bytes -= self._bytes + self._kept
        if self._is_stream:
            admission.streams -= 1
        elif self._is_stream is not None:
            admission.calls -= 1
        if self.is_abandoned or not isinstance(raised, Exception | None):
            self._record("CANCELLED")
        elif raised is None or isinstance(raised, Error):
            self._record(raised.reason if raised else "OK")
        else:
            self._record(Error.reason)
            raise self._internal_error(raised) from None

    def _internal_error(self, raised: Exception) -> Error:
        log.error("internal error", exc_info=raised, extra={"method": self._method})
        return Error("the server failed on this call; its log says where")

    def _record(self, outcome: str) -> None:
        seconds = time.perf_counter() - self._started
        if self._gate.metrics is not None:
            self._gate.metrics.observe(self._method, outcome, seconds)
        level = logging.WARNING if outcome.startswith("STORE_") else logging.DEBUG
        if log.isEnabledFor(level):
            facts = {"method": self._method, "reason": outcome, "seconds": round(seconds, 6)}
            log.log(level, "call", extra=facts | {"tenant": self._call and self._call.tenant.name})
