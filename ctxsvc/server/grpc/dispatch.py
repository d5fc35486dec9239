"""Carries each RPC through the gate to its handler, and ends streams when the server stops.

This wraps handlers itself, because grpc's interceptors cost more than a small call's own work.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from functools import partial
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from ctxsvc.base.inline import INLINE_BYTES, is_bulky
from ctxsvc.errors import Error, Unavailable, invalid
from ctxsvc.server.gate import Gate, Visit
from ctxsvc.server.grpc.handlers import HANDLERS
from ctxsvc.server.grpc.handlers.registry import Handler
from ctxsvc.service.call import Call
from ctxsvc.wire.counts import CountCheck
from ctxsvc.wire.errors import status_of
from ctxsvc.wire.rpcs import RPCS, Rpc

Context = Any  # grpc.aio.ServicerContext

# Counting is quicker than parsing, and a chunk of columns this large needs no parsing.
_SCANNED_INLINE = 2**20


class Dispatcher:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._idle_streams: set[asyncio.Task[Any]] = set()
        self._is_draining = False
        self._counts = {
            name: CountCheck(
                rpc.request.DESCRIPTOR, gate.service.limits, bool(HANDLERS[name].carries)
            )
            for name, rpc in RPCS.items()
        }

    def service_handler(self, service: str) -> grpc.GenericRpcHandler:
        """Every method is registered as taking a stream, so that a call can be refused before its
        request is read into memory."""
        methods: dict[str, Any] = {
            rpc.name: grpc.stream_stream_rpc_method_handler(self._entry(rpc))
            if rpc.gives_stream
            else grpc.stream_unary_rpc_method_handler(self._entry(rpc))
            for rpc in RPCS.values()
            if rpc.service == service
        }
        return grpc.method_handlers_generic_handler(service, methods)

    def drain(self) -> None:
        """Ends the streams that would never end, each once it has answered all that it read."""
        self._is_draining = True
        for task in self._idle_streams:
            task.cancel()

    def _entry(self, rpc: Rpc) -> Callable[[Any, Context], Any]:
        gate, handler = self._gate, HANDLERS[rpc.name]
        serve = self._stream if rpc.gives_stream else self._unary
        will_write = not (rpc.only_reads or handler.may_only_read)

        async def entry(_: Any, context: Context) -> Any:
            try:
                with gate.visit(rpc.name) as visit:
                    try:
                        token = "" if gate.tokens is None else _authorization(context)
                        call = visit.admit(token, will_write=will_write, is_stream=rpc.gives_stream)
                        return await serve(rpc, handler, visit, call, context)
                    except Exception:
                        visit.is_abandoned = context.cancelled() or context.done()
                        if visit.is_abandoned:
                            return None
                        raise
            except Error as error:
                status = status_of(error)
            return await context.abort(*status)

        return entry

    async def _unary(
        self, rpc: Rpc, handler: Handler, visit: Visit, call: Call, context: Context
    ) -> bytes:
        data = await _only_request(context)
        visit.take_request(len(data))
        return await self._answer(rpc, handler, call, data)

    async def _answer(self, rpc: Rpc, handler: Handler, call: Call, data: bytes) -> bytes:
        reply = await handler.serve(call, await self._request(rpc, handler, call, data))
        return await _reply(call, reply)

    async def _request(self, rpc: Rpc, handler: Handler, call: Call, data: bytes) -> Any:
        """A small one cannot hold enough to matter, and the service checks its counts anyway."""
        if len(data) <= INLINE_BYTES:
            return _decoded(rpc, handler, data)
        counts = self._counts[rpc.name]

        def decoded() -> Any:
            counts.check(data)
            return _decoded(rpc, handler, data)

        return await call.tenant.workers.run(len(data) > _SCANNED_INLINE, decoded, is_bulk=True)

    async def _stream(
        self, rpc: Rpc, handler: Handler, visit: Visit, call: Call, context: Context
    ) -> None:
        requests = self._requests(rpc, handler, visit, call, context)
        if handler.carries:
            carried = partial(self._answer, RPCS[handler.carries], HANDLERS[handler.carries])
            replies = handler.serve(visit, requests, carried)
        elif rpc.takes_stream:
            replies = handler.serve(call, requests)
        else:
            request = await self._request(rpc, handler, call, await _only_request(context))
            replies = handler.serve(call, request)
        is_watch = handler.is_endless and not rpc.takes_stream
        step = partial(anext, replies, None)
        async with aclosing(requests), aclosing(replies):
            while (reply := await (self._while_idle(step) if is_watch else step())) is not None:
                await context.write(await _reply(call, reply))

    async def _requests(
        self, rpc: Rpc, handler: Handler, visit: Visit, call: Call, context: Context
    ) -> Any:
        """A request counts as in flight until the handler asks for the next."""
        while True:
            data = await (self._while_idle(context.read) if handler.is_endless else context.read())
            if data is grpc.aio.EOF:
                return
            visit.take_request(len(data))
            yield await self._request(rpc, handler, call, data)
            visit.release_request()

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


async def _reply(call: Call, reply: Any) -> bytes:
    if isinstance(reply, bytes):
        return reply
    if call.has_bulky_reply or (call.size > INLINE_BYTES and is_bulky(0, call.size)):
        call.has_bulky_reply = False
        return bytes(await call.run(True, reply.SerializeToString))
    return bytes(reply.SerializeToString())


def _decoded(rpc: Rpc, handler: Handler, data: bytes) -> Any:
    try:
        return handler.decode(data, rpc.request)
    except DecodeError:
        problem = f"is not a valid {rpc.name}Request; check its stubs and its UTF-8"
        raise invalid("request", problem) from None


def _authorization(context: Context) -> str:
    return str(dict(context.invocation_metadata()).get("authorization", ""))
