"""Carries each HTTP request through the gate: a unary RPC by the Connect protocol, or a fit."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial

from aiohttp import web

from ctxsvc._core.json_split import count_values
from ctxsvc.base.addresses import is_foreign_host
from ctxsvc.base.codings import decoded
from ctxsvc.base.inline import INLINE_BYTES, is_bulky
from ctxsvc.errors import (
    DeadlineExceeded,
    Error,
    InvalidArgument,
    LimitExceeded,
    PermissionDenied,
    check_limit,
    invalid,
)
from ctxsvc.server.answers import RpcRunner, will_write
from ctxsvc.server.gate import Gate, Visit
from ctxsvc.server.health import Health
from ctxsvc.server.http import fit, probes
from ctxsvc.server.http.failures import failure, refusal
from ctxsvc.server.http.listening import StalledBody, invite_body, next_chunk, take_joined
from ctxsvc.service.call import Call
from ctxsvc.wire.json_form import read_request, write_reply
from ctxsvc.wire.rpcs import RPCS, Rpc

_JSON, _PROTOBUF = "application/json", "application/proto"
_BY_PATH = {rpc.path: rpc for rpc in RPCS.values()}
# Protobuf's JSON is read and written in Python, a value at a time.
_INLINE_VALUES = 1000


class HttpDispatcher:
    """`checks_host` is for a server that only its address keeps private."""

    def __init__(self, gate: Gate, health: Health, checks_host: bool, body_timeout: float) -> None:
        self._body_timeout = body_timeout
        self._gate = gate
        self._health = health
        self._checks_host = checks_host
        self._limits = gate.service.limits
        self._answers = RpcRunner(self._limits)

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        path, rpc = request.path, _BY_PATH.get(request.path)
        if path in probes.PATHS:
            return await probes.answer_probe(self._health, request)
        if rpc is None and path != fit.PATH:
            mend = f"use {fit.PATH}, or an RPC such as {RPCS['Select'].path}"
            return refusal(404, "unimplemented", f"there is nothing at this path; {mend}")
        if rpc and (rpc.takes_stream or rpc.gives_stream):
            return refusal(501, "unimplemented", f"{rpc.name} is a stream; call it over gRPC")
        try:
            with self._gate.visit(rpc.name if rpc else fit.PATH, lambda: request.remote) as visit:
                self._check_origin(request.headers)
                call = visit.admit(request.headers, will_write=bool(rpc and will_write(rpc)))
                return await _in_time(request, partial(self._serve, request, rpc, visit, call))
        except _Unsupported as unsupported:
            return unsupported.response()
        except StalledBody as error:
            response = failure(error)
            response.set_status(408)
            response.force_close()
            return response
        except Error as error:
            return failure(error)

    def _check_origin(self, headers: Mapping[str, str]) -> None:
        """The server has no pages, so any page that calls it is somebody else's."""
        if "origin" in headers:
            raise PermissionDenied("a web page may not call this server; call it from a backend")
        if self._checks_host and is_foreign_host(headers.get("host", "localhost")):
            raise PermissionDenied("call this server as localhost, or start it with tokens")

    async def _serve(
        self, request: web.BaseRequest, rpc: Rpc | None, visit: Visit, call: Call
    ) -> web.Response:
        if request.method != "POST":
            raise _Unsupported("method: use POST", status=405)
        kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if kind != _JSON and not (rpc and kind == _PROTOBUF):
            raise _Unsupported(f"content-type: send the header Content-Type: {_JSON}", status=415)
        # The body gets no name here, so that it is freed once it has been taken apart.
        body = self._body(request, visit, call, is_json=kind == _JSON)
        if rpc is None:
            reply = await fit.answer(call, request.query.items(), await body)
        elif kind == _PROTOBUF:
            reply = await self._answers.answer(rpc, call, await body)
        else:
            reply = await self._answer_json(request, rpc, call, await body)
        return web.Response(body=reply, content_type=kind)

    async def _body(
        self, request: web.BaseRequest, visit: Visit, call: Call, is_json: bool
    ) -> bytes:
        """Its bytes count as they arrive, and again once they are inflated."""

        def hold(size: int) -> None:
            check_limit("request", size, most, "or more bytes", "send less in one call")
            visit.take_request(size)

        most, chunks, size = self._limits.request_bytes, [], 0
        check_limit("request", request.content_length or 0, most, "bytes", "send less in one call")
        await invite_body(request)
        while chunk := await next_chunk(request, self._body_timeout):
            chunks.append(chunk)
            hold(size := size + len(chunk))
        data = take_joined(chunks)
        if (coding := request.headers.get("content-encoding")) and data:
            data = await _inflated(call, data, coding, most)
            hold(len(data))
        if is_json and call.is_large:
            call.admit_items(await call.run(is_bulky(0, len(data)), partial(count_values, data)))
        return data

    async def _answer_json(
        self, request: web.BaseRequest, rpc: Rpc, call: Call, text: bytes
    ) -> bytes:
        is_slow = call.is_large or text.count(b",") > _INLINE_VALUES
        data, was_plain = await call.run(
            is_slow, partial(read_request, text, rpc.request, self._limits)
        )
        answering = self._answers.answer(rpc, call, data)
        del text, data
        reply = await answering
        is_plain = was_plain or ("?" in request.raw_path and "plain" in request.query)
        write = partial(write_reply, reply, rpc.response, is_plain)
        return await call.run(len(reply) > INLINE_BYTES // 8, write)


class _Unsupported(InvalidArgument):
    """A fault that HTTP has a status of its own for."""

    def response(self) -> web.Response:
        response = refusal(self.details["status"], "unimplemented", str(self))
        response.headers.update({"Allow": "POST", "Accept-Post": f"{_JSON}, {_PROTOBUF}"})
        return response


async def _inflated(call: Call, data: bytes, coding: str, most: int) -> bytes:
    """Some clients compress every request, and a small one is not worth a thread."""
    inflate = partial(decoded, data, coding, must_be_whole=True)
    if not call.is_large:
        with suppress(LimitExceeded):
            return inflate(min(most, INLINE_BYTES))
    return await call.run(True, partial(inflate, most))


async def _in_time(
    request: web.BaseRequest, serve: Callable[[], Awaitable[web.Response]]
) -> web.Response:
    if (milliseconds := request.headers.get("connect-timeout-ms")) is None:
        return await serve()
    if not re.fullmatch(r"[0-9]{1,10}", milliseconds):
        raise invalid("connect-timeout-ms", "is not a whole number; give up to ten digits")
    try:
        async with asyncio.timeout(int(milliseconds) / 1000):
            return await serve()
    except TimeoutError:
        raise DeadlineExceeded("the call ran out of time; retry, or raise its timeout") from None
