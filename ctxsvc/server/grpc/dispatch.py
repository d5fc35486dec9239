"""Carries each RPC through the gate to its handler, and ends streams when the server stops.

This wraps handlers itself, because grpc's interceptors cost more than a small call's own work.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from functools import partial
from typing import Any

import grpc

from ctxsvc.errors import Error, Unavailable, invalid
from ctxsvc.server.allocation import release_free_memory
from ctxsvc.server.answers import RpcRunner, encoded, will_write
from ctxsvc.server.gate import Gate, Visit
from ctxsvc.server.handlers import HANDLERS
from ctxsvc.server.handlers.registry import Handler
from ctxsvc.service.call import Call
from ctxsvc.wire.errors import status_of
from ctxsvc.wire.rpcs import RPCS, Rpc

Context = Any  # grpc.aio.ServicerContext

_NO_HEADERS: dict[str, str] = {}


class Dispatcher:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._idle_streams: set[asyncio.Task[Any]] = set()
        self._is_draining = False
        self._answers = RpcRunner(gate.service.limits)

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
        writes = will_write(rpc)

        async def entry(_: Any, context: Context) -> Any:
            try:
                with gate.visit(rpc.name, context.peer) as visit:
                    try:
                        headers = _metadata(context) if gate.reads_headers else _NO_HEADERS
                        call = visit.admit(headers, will_write=writes, is_stream=rpc.gives_stream)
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
        return await self._answers.answer(rpc, call, _taken(visit, await _only_request(context)))

    async def _stream(
        self, rpc: Rpc, handler: Handler, visit: Visit, call: Call, context: Context
    ) -> None:
        requests = self._requests(rpc, handler, visit, call, context)
        if handler.carries:
            carried = partial(self._answers.answer, RPCS[handler.carries])
            replies = handler.serve(visit, requests, carried)
        elif rpc.takes_stream:
            replies = handler.serve(call, requests)
        else:
            request = await self._answers.request(rpc, call, await _only_request(context))
            replies = handler.serve(call, request)
        is_watch = handler.is_endless and not rpc.takes_stream
        step = partial(anext, replies, None)
        async with aclosing(requests), aclosing(replies):
            while (reply := await (self._while_idle(step) if is_watch else step())) is not None:
                visit.check_token()
                await context.write(await encoded(call, reply))

    async def _requests(
        self, rpc: Rpc, handler: Handler, visit: Visit, call: Call, context: Context
    ) -> Any:
        """A request counts as in flight until the handler asks for the next."""
        while True:
            data = await (self._while_idle(context.read) if handler.is_endless else context.read())
            if data is grpc.aio.EOF:
                return
            visit.check_token()
            request = await self._answers.request(rpc, call, _taken(visit, data))
            del data
            yield request
            del request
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


def _taken(visit: Visit, data: bytes) -> bytes:
    visit.take_request(len(data))
    release_free_memory(len(data))  # the pieces in which grpc received it
    return data


def _stopping() -> Unavailable:
    return Unavailable("the server is stopping; reconnect and resume")


async def _only_request(context: Context) -> bytes:
    data: bytes = await context.read()
    if not isinstance(data, bytes):
        raise invalid("request", "is missing or too large; send one message within the size limit")
    return data


def _metadata(context: Context) -> dict[str, str]:
    return dict(context.invocation_metadata())
