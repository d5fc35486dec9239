"""What surrounds every call: its token, admission, decoding, errors, metrics and the drain.

This wraps handlers itself, because grpc's interceptors cost more than a small call's own work.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from functools import partial
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from ctxsvc.errors import Error, Unavailable, invalid
from ctxsvc.server.admission import Admission
from ctxsvc.server.app import App, Call
from ctxsvc.server.grpc.handlers import HANDLERS
from ctxsvc.server.grpc.handlers.registry import Handler
from ctxsvc.server.metrics import Metrics
from ctxsvc.server.tokens import OPEN_ACCESS, Tokens
from ctxsvc.wire.errors import status_of
from ctxsvc.wire.rpcs import RPCS, Rpc

log = logging.getLogger("ctxsvc")

Context = Any  # grpc.aio.ServicerContext


class Dispatcher:
    def __init__(
        self, app: App, admission: Admission, tokens: Tokens | None, metrics: Metrics | None
    ) -> None:
        self._app = app
        self._admission = admission
        self._tokens = tokens
        self._metrics = metrics
        self._idle_streams: set[asyncio.Task[Any]] = set()
        self._is_draining = False

    def method_handlers(self, service: str) -> dict[str, Any]:
        """Every method is registered as taking a stream, so that a call can be refused before its
        request is read into memory."""
        return {
            rpc.name: grpc.stream_stream_rpc_method_handler(self._entry(rpc, self._stream))
            if rpc.gives_stream
            else grpc.stream_unary_rpc_method_handler(self._entry(rpc, self._unary))
            for rpc in RPCS.values()
            if rpc.service == service
        }

    def drain(self) -> None:
        """Ends the streams that would never end, each once it has answered all that it read."""
        self._is_draining = True
        for task in self._idle_streams:
            task.cancel()

    def _entry(
        self, rpc: Rpc, serve: Callable[[Rpc, Handler, Call, Context], Awaitable[Any]]
    ) -> Callable[[Any, Context], Any]:
        handler = HANDLERS[rpc.name]
        needs_write = not (rpc.only_reads or handler.checks_access)

        async def entry(_: Any, context: Context) -> Any:
            started, outcome, call = time.perf_counter(), "CANCELLED", None
            try:
                call = self._authenticate(context)
                if needs_write:
                    call.require_write()
                reply = await serve(rpc, handler, call, context)
                outcome = "OK"
                return reply
            except Exception as raised:
                if context.cancelled() or context.done():
                    return None
                error = as_error(raised, rpc.name)
                outcome, status = error.reason, status_of(error)
            finally:
                self._record(rpc.name, call, outcome, time.perf_counter() - started)
            return await context.abort(*status)

        return entry

    def _authenticate(self, context: Context) -> Call:
        grant = OPEN_ACCESS
        if self._tokens is not None:
            grant = self._tokens.grant(dict(context.invocation_metadata()).get("authorization", ""))
        tenant = self._app.tenant(grant.tenant)
        return Call(self._app, tenant, tenant.scope, grant.can_write)

    def _record(self, method: str, call: Call | None, outcome: str, seconds: float) -> None:
        if self._metrics is not None:
            self._metrics.observe(method, outcome, seconds)
        level = logging.WARNING if outcome.startswith("STORE_") else logging.DEBUG
        if log.isEnabledFor(level):
            facts = {"method": method, "reason": outcome, "seconds": round(seconds, 6)}
            log.log(level, "call", extra=facts | {"tenant": call and call.scope.tenant})

    async def _unary(self, rpc: Rpc, handler: Handler, call: Call, context: Context) -> bytes:
        admission, held = self._admission, 0
        admission.begin_call()
        try:
            data = await _only_request(context)
            held = call.size = admission.take_bytes(len(data))
            return _encoded(await handler.serve(call, handler.decode(data, rpc.request)))
        finally:
            admission.calls -= 1
            admission.bytes -= held

    async def _stream(self, rpc: Rpc, handler: Handler, call: Call, context: Context) -> None:
        self._admission.begin_stream()
        requests = self._requests(rpc, handler, call, context)
        try:
            if rpc.takes_stream:
                replies = handler.serve(call, requests)
            else:
                replies = handler.serve(
                    call, handler.decode(await _only_request(context), rpc.request)
                )
            is_watch = handler.is_endless and not rpc.takes_stream
            step = partial(anext, replies, None)
            async with aclosing(requests), aclosing(replies):
                while True:
                    reply = await (self._while_idle(step) if is_watch else step())
                    if reply is None:
                        return
                    await context.write(_encoded(reply))
        finally:
            self._admission.streams -= 1

    async def _requests(self, rpc: Rpc, handler: Handler, call: Call, context: Context) -> Any:
        """A request counts as in flight until the handler asks for the next."""
        while True:
            data = await (self._while_idle(context.read) if handler.is_endless else context.read())
            if data is grpc.aio.EOF:
                return
            size = call.size = self._admission.take_bytes(len(data))
            try:
                yield handler.decode(data, rpc.request)
            finally:
                self._admission.bytes -= size

    async def _while_idle(self, step: Callable[[], Awaitable[Any]]) -> Any:
        if self._is_draining:
            raise _stopping()
        task = asyncio.current_task()
        assert task is not None
        self._idle_streams.add(task)
        try:
            return await step()
        except asyncio.CancelledError:
            if not self._is_draining:
                raise
            task.uncancel()
            raise _stopping() from None
        finally:
            self._idle_streams.discard(task)


def _stopping() -> Unavailable:
    return Unavailable("the server is stopping; reconnect and resume")


async def _only_request(context: Context) -> bytes:
    data: bytes = await context.read()
    if not isinstance(data, bytes):
        raise invalid("request", "is missing or too large; send one message within the size limit")
    return data


def _encoded(reply: Any) -> bytes:
    return reply if isinstance(reply, bytes) else bytes(reply.SerializeToString())


def as_error(raised: Exception, method: str) -> Error:
    if isinstance(raised, Error):
        return raised
    if isinstance(raised, DecodeError):
        return invalid("request", f"is not a valid {method}Request; check its stubs and its UTF-8")
    log.error("internal error", exc_info=raised, extra={"method": method})
    return Error("the server failed on this call; its log says where")
