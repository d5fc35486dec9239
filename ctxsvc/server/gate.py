"""What surrounds every call, whichever transport it comes by: its token, admission and record."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from types import TracebackType
from typing import TYPE_CHECKING, Self

from ctxsvc.errors import Error
from ctxsvc.history.plan import Plan
from ctxsvc.server.admission import ITEM_BYTES, Admission
from ctxsvc.server.refusals import REFUSALS, RefusalLog
from ctxsvc.server.tokens import OPEN_ACCESS, Tokens
from ctxsvc.service.call import Call
from ctxsvc.service.tenants import Service

if TYPE_CHECKING:
    from ctxsvc.server.metrics import Metrics
    from ctxsvc.server.traces import Traces

log = logging.getLogger("ctxsvc")


@dataclass(slots=True)
class Gate:
    service: Service
    admission: Admission
    tokens: Tokens | None  # replaced when the file is read again
    metrics: "Metrics | None" = None
    traces: "Traces | None" = None
    refusals: RefusalLog = field(default_factory=RefusalLog)

    @property
    def reads_headers(self) -> bool:
        """If it does not, a transport need not fetch them."""
        return self.tokens is not None or self.traces is not None

    def visit(self, method: str, peer: Callable[[], str | None]) -> "Visit":
        """`peer` gives the caller's address, and is asked only if the call is refused."""
        return Visit(self, method, peer)


class Visit:
    """One call, from `with` to its end. Any exception leaves the block as one of our errors."""

    __slots__ = (
        "_bytes",
        "_call",
        "_gate",
        "_grant",
        "_headers",
        "_is_stream",
        "_kept",
        "_method",
        "_peer",
        "_started",
        "_tokens",
        "is_abandoned",
    )

    def __init__(self, gate: Gate, method: str, peer: Callable[[], str | None]) -> None:
        self._gate = gate
        self._method = method
        self._peer = peer
        self._headers: Mapping[str, str] | None = None
        self._grant = OPEN_ACCESS
        self._tokens = Counter[str]() if gate.traces else None  # of its selections
        self._started = time.perf_counter()
        self._call: Call | None = None
        self._is_stream: bool | None = None  # None until it is admitted
        self._bytes = self._kept = 0
        self.is_abandoned = False  # the transport sets it when the caller has gone

    def admit(
        self, headers: Mapping[str, str], *, will_write: bool, is_stream: bool = False
    ) -> Call:
        """Ask this before reading the request, so that a refusal costs no memory."""
        gate, self._headers = self._gate, headers
        if gate.tokens is not None:
            self._grant = gate.tokens.grant(headers.get("authorization", ""))
            self._grant.check_time(gate.service.clock())
        self._call = call = Call(gate.service.tenant(self._grant.tenant), self._grant.can_write)
        if gate.metrics or gate.traces:
            call.on_plan = partial(_count_plan, gate.metrics, self._tokens)
        call.on_items = self._take_items
        if will_write:
            call.require_write()
        if is_stream:
            gate.admission.begin_stream()
        else:
            gate.admission.begin_call()
        self._is_stream = is_stream
        return call

    def check_token(self) -> None:
        """For a stream, which may outlast its token."""
        if (tokens := self._gate.tokens) is not None:
            tokens.check_standing(self._grant, self._gate.service.clock())

    def take_request(self, size: int) -> None:
        """Its bytes count as in flight until `release_request`, or the end of the visit."""
        assert self._call is not None
        self._bytes = self._call.size = self._gate.admission.take_bytes(size, self._bytes)

    def _take_items(self, count: int) -> None:
        assert self._call is not None
        size = max(self._bytes, self._call.size + ITEM_BYTES * count)
        self._bytes = self._gate.admission.take_bytes(size, self._bytes)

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
        admission, taken = self._gate.admission, 0

        def take_items(count: int) -> None:
            nonlocal taken
            taken = admission.take_bytes(size + ITEM_BYTES * count, size) - size

        admission.begin_call()
        try:
            yield replace(self._call, size=size, on_items=take_items)
        except Error:
            raise
        except Exception as raised:
            raise self._internal_error(raised) from None
        finally:
            admission.calls -= 1
            admission.bytes -= taken

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, raised: BaseException | None, trace: TracebackType | None
    ) -> None:
        admission = self._gate.admission
        admission.bytes -= self._bytes + self._kept
        if self._call is not None:
            self._call.on_items = None  # which refers to this visit
        if self._is_stream:
            admission.streams -= 1
        elif self._is_stream is not None:
            admission.calls -= 1
        if raised is None and not self.is_abandoned:
            self._record("OK")
        elif self.is_abandoned or not isinstance(raised, Exception):
            self._record("CANCELLED")
        elif isinstance(raised, Error):
            self._record(raised.reason)
        else:
            self._record(Error.reason)
            raise self._internal_error(raised) from None

    def _internal_error(self, raised: Exception) -> Error:
        log.error("internal error", exc_info=raised, extra={"method": self._method})
        return Error("the server failed on this call; its log says where")

    def _record(self, outcome: str) -> None:
        gate, seconds = self._gate, time.perf_counter() - self._started
        if gate.metrics is not None:
            gate.metrics.observe(self._method, outcome, seconds)
        if gate.traces is not None:
            gate.traces.add(self._method, outcome, seconds, self._headers or {}, self._tokens or {})
        level = logging.WARNING if outcome.startswith("STORE_") else logging.DEBUG
        if outcome in REFUSALS:
            gate.refusals.add(outcome, lambda: self._facts(outcome) | {"peer": self._peer()})
        if log.isEnabledFor(level):
            log.log(level, "call", extra=self._facts(outcome) | {"seconds": round(seconds, 6)})

    def _facts(self, outcome: str) -> dict[str, object]:
        facts = {"method": self._method, "reason": outcome}
        token = {"token": self._grant.name} if self._grant.digest else {}
        return {**facts, "tenant": self._call and self._call.tenant.name, **token}


def _count_plan(metrics: "Metrics | None", traced: Counter[str] | None, plan: Plan) -> None:
    counts = {"given": plan.given_tokens, "sent": plan.tokens, "unchanged": plan.unchanged_tokens}
    if metrics is not None:
        metrics.count_tokens(counts)
        metrics.count_losses(plan.marks, plan.lost_instructions)
        if plan.has_block is not None:
            metrics.count_block(plan.has_block)
    if traced is not None:
        traced.update(counts)
