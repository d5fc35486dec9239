"""Takes one request from a caller to the upstream, and its reply back."""

import logging
import time
from collections.abc import AsyncIterable, AsyncIterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from aiohttp import ClientError, ClientResponse, web
from aiohttp.http import HttpProcessingError

from ctxsvc._core.json_split import count_values
from ctxsvc.adapters.providers import FORMATS, refusals
from ctxsvc.adapters.providers.replies import ParsedReply
from ctxsvc.adapters.providers.reply_parser import ReplyParser
from ctxsvc.base.codings import decoded
from ctxsvc.base.workers import Workers
from ctxsvc.errors import InvalidArgument, Overloaded
from ctxsvc.proxy import headers
from ctxsvc.proxy.attempts import Attempt, Attempts, Destination, Retry
from ctxsvc.proxy.callers import Callers
from ctxsvc.proxy.costs import Unpriced
from ctxsvc.proxy.routes import Route, route_of, unfitted_api
from ctxsvc.proxy.savings import Savings
from ctxsvc.proxy.served_windows import ServedWindows
from ctxsvc.proxy.upstream import Upstream, start_of
from ctxsvc.server.admission import ITEM_BYTES, Admission
from ctxsvc.server.http.listening import StalledBody, invite_body, next_chunk, take_joined

if TYPE_CHECKING:
    from ctxsvc.server.metrics import Metrics

log = logging.getLogger("ctxsvc")

_REFUSAL_BYTES = 64 * 1024  # of a longer one, only the start is read
_UNCOUNTED_BYTES = 2**20
_BROKEN = ClientError, HttpProcessingError, OSError
_OTHER_ROUTE = Attempt("it is not a request for a model's reply")
_HAS_DIGEST = Attempt("a header holds a digest of its body")
_TOO_LARGE = Attempt("its body is over max_request_bytes")


class Relay(NamedTuple):
    upstream: Upstream
    windows: ServedWindows
    callers: Callers
    workers: Workers
    admission: Admission
    savings: Savings
    metrics: "Metrics | None"
    checks_host: bool
    body_timeout: float

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        started, passage = time.perf_counter(), _Passage(self, request)
        try:
            return await passage.run()
        finally:
            # Neither the path nor the query is recorded, since either may hold a key.
            method = passage.route.format if passage.route else "other"
            seconds = time.perf_counter() - started
            if self.metrics:
                self.metrics.observe(method, passage.outcome, seconds)
            level = logging.WARNING if passage.outcome.startswith("UPSTREAM_") else logging.DEBUG
            if log.isEnabledFor(level):
                facts = {"method": method, "reason": passage.outcome, "seconds": round(seconds, 6)}
                log.log(level, "call", extra=facts)


class _Answer(NamedTuple):
    attempt: Attempt
    reply: ClientResponse
    start: bytes = b""  # what has been read of its body


class _Passage:
    """One request. If its caller hangs up it is cancelled, which closes the upstream's call."""

    def __init__(self, relay: Relay, request: web.BaseRequest) -> None:
        self._relay = relay
        self._request = request
        target = request.raw_path
        # An absolute target names a host, which is not for a request to choose.
        self._target = target if target.startswith("/") else request.rel_url.raw_path_qs
        self._attempts: Attempts | None = None
        self._replies: list[ClientResponse] = []
        self._held_bytes = 0
        self._stall: StalledBody | None = None
        self.route: Route | None = route_of(request.method, self._target)
        self.outcome = "CANCELLED"

    async def run(self) -> web.StreamResponse:
        request, admission = self._request, self._relay.admission
        if self._relay.checks_host and headers.is_rebound(request.headers):
            return self._refuse(403, "FOREIGN_HOST", "a browser must call the proxy as localhost")
        if request.method == "CONNECT" or not self._target.startswith("/"):
            return self._refuse(400, "NOT_A_PATH", "give the proxy's address as the base URL")
        if request.headers.get("upgrade", "").lower() == "websocket":
            return self._refuse(426, "WEBSOCKET", "WebSockets are not relayed; use HTTP")
        try:
            admission.begin_call()
            try:
                return await self._pass_back(await self._answer())
            finally:
                admission.calls -= 1
                self._hold(0)
                for reply in self._replies:
                    reply.release()  # which closes the connection of one that has not ended
        except Overloaded as error:
            return self._refuse(503, error.reason, str(error))
        except (StalledBody, *_BROKEN) as error:
            if self._stall:  # aiohttp wraps it, if the body was being passed on as it came
                response = self._refuse(408, "BODY_STALLED", str(self._stall))
                response.force_close()
                return response
            # Its own text may quote the URL.
            problem = f"the upstream did not answer ({type(error).__name__})"
            status = 504 if isinstance(error, TimeoutError) else 502
            return self._refuse(status, "UPSTREAM_UNREACHABLE", problem)

    async def _answer(self) -> _Answer:
        request, most = self._request, self._relay.callers.limits.request_bytes
        await invite_body(request)
        if self.route is None or headers.has_digest(request.headers):
            stream = self._chained([]) if request.body_exists else None
            return await self._send(_HAS_DIGEST if self.route else self._unrouted(), stream)
        chunks, size, stated = [], 0, request.content_length or 0
        while max(size, stated) <= most and (chunk := await self._next_chunk()):
            chunks.append(chunk)
            size += len(chunk)
            self._hold(size)
        if max(size, stated) > most:
            return await self._send(_TOO_LARGE, self._chained(chunks))
        data = take_joined(chunks)
        return await self._fitted_answer(self.route, data)

    async def _next_chunk(self) -> bytes:
        try:
            return await next_chunk(self._request, self._relay.body_timeout)
        except StalledBody as stall:
            self._stall = stall
            raise

    async def _chained(self, read: list[bytes]) -> AsyncIterator[bytes]:
        while read:
            yield read.pop(0)
        while chunk := await self._next_chunk():
            yield chunk

    def _unrouted(self) -> Attempt:
        if (api := unfitted_api(self._request.method, self._target)) is None:
            return _OTHER_ROUTE
        reason = f"the proxy does not fit requests to {api}"
        self._relay.savings.warn(reason)
        return Attempt(reason)

    async def _fitted_answer(self, route: Route, data: bytes) -> _Answer:
        request, workers = self._request, self._relay.workers
        caller = self._relay.callers.with_key(headers.credentials(request))
        await self._relay.windows.refresh(headers.keys(request.headers))
        destination = Destination(
            self._relay.upstream.is_known_provider,
            self._relay.windows.of,
            headers.asked_window(request.headers),
        )
        self._attempts = attempts = Attempts(caller, route, destination)
        attempt = await self._first_attempt(attempts, data)
        answer, refused = await self._send(attempt, data), list[_Answer]()
        while answer.attempt.fit and answer.reply.status in refusals.STATUSES:
            answer, refusal = await _with_refusal(answer)
            if answer.attempt.retry is Retry.ORIGINAL and refusal.is_too_long:
                return refused[0]  # which names the fault that no fitting would mend
            refused.append(answer)
            tried = [each.attempt for each in refused]
            following = await workers.run(True, partial(attempts.after_refusal, tried, refusal))
            if following is None:
                break
            answer = await self._send(following, data)
        return answer

    async def _first_attempt(self, attempts: Attempts, data: bytes) -> Attempt:
        """The body counts again, inflated and with its values, before any work is done on it."""
        workers, text = self._relay.workers, data
        if coding := self._request.headers.get("content-encoding"):
            most = self._relay.callers.limits.request_bytes
            inflate = partial(decoded, data, coding, most, must_be_whole=True)
            try:
                text = await workers.run(True, inflate)
            except InvalidArgument as error:
                return Attempt.unreadable(error)
        values = 0
        if len(text) > _UNCOUNTED_BYTES:
            values = await workers.run(True, partial(count_values, text))
        self._hold(max(len(data), len(text)) + ITEM_BYTES * values)
        return await workers.run(False, partial(attempts.first, text))

    async def _send(self, attempt: Attempt, given: bytes | AsyncIterable[bytes] | None) -> _Answer:
        request = self._request
        passed = headers.for_upstream(request.headers, has_new_body=attempt.body is not None)
        body = given if attempt.body is None else attempt.body
        reply = await self._relay.upstream.send(request.method, self._target, passed, body)
        self._replies.append(reply)
        return _Answer(attempt, reply)

    async def _pass_back(self, answer: _Answer) -> web.StreamResponse:
        attempt, reply, _ = answer
        parser = None
        if self.route and 200 <= reply.status < 300:
            coding = reply.headers.get("content-encoding", "")
            parser = ReplyParser(FORMATS[self.route.format].reply(), coding)
            if self._attempts:
                self._attempts.on_acceptance(attempt)
        try:
            return await self._stream(answer, parser)
        finally:
            # Many clients hang up at the last event, without waiting for the end of the body.
            if parser:
                self._record(attempt, parser.result())

    def _record(self, attempt: Attempt, reply: ParsedReply) -> None:
        if reply.refusal:
            self.outcome = "ERROR_IN_REPLY"
        else:
            cost = self._attempts.cost(attempt, reply) if self._attempts else Unpriced.NOT_READ
            self._relay.savings.add(attempt, cost)
        if self._attempts:
            self._attempts.after_reply(attempt, reply)

    async def _stream(self, answer: _Answer, parser: ReplyParser | None) -> web.StreamResponse:
        """Each chunk is written before it is parsed."""
        attempt, reply, chunk = answer
        passed = [*headers.for_caller(reply.headers), (headers.REPORT, attempt.report())]
        outcome = "OK" if reply.status < 400 else f"HTTP_{reply.status // 100}XX"
        response: web.StreamResponse
        whole = b""
        if reply.content.is_eof() and "content-length" in reply.headers:
            # It is all here, so the headers and the body can go in one write.
            whole, chunk = chunk + reply.content.read_nowait(), b""
            response = web.Response(
                status=reply.status, reason=reply.reason, headers=passed, body=whole
            )
        else:
            response = web.StreamResponse(status=reply.status, reason=reply.reason, headers=passed)
        try:
            await response.prepare(self._request)
            while chunk or (chunk := await reply.content.readany()):
                await response.write(chunk)
                if parser:
                    parser.feed(chunk)
                chunk = b""
            await response.write_eof()
            self.outcome = outcome
        except _BROKEN:
            if (transport := self._request.transport) and not transport.is_closing():
                self.outcome = "UPSTREAM_BROKE_OFF"
                transport.close()  # with no last chunk, so that the caller sees that too
        finally:
            if parser:
                parser.feed(whole or chunk)  # a chunk is left if the caller hung up on it
        return response

    def _hold(self, size: int) -> None:
        """Counts that many of this request's bytes as in flight, in place of the earlier count."""
        self._held_bytes = self._relay.admission.take_bytes(size, self._held_bytes)

    def _refuse(self, status: int, outcome: str, problem: str) -> web.Response:
        """In a shape from which each provider's SDK reads the message."""
        self.outcome = outcome
        error = {"type": outcome.lower(), "code": status, "message": f"ctxsvc proxy: {problem}"}
        own = {headers.REPORT: f"failed; reason={headers.quoted(problem)}"}
        if status == 503:
            own["Retry-After"] = "1"
        return web.json_response({"type": "error", "error": error}, status=status, headers=own)


async def _with_refusal(answer: _Answer) -> tuple[_Answer, refusals.Refusal]:
    reply = answer.reply
    start = await start_of(reply, _REFUSAL_BYTES)
    try:
        text = decoded(start, reply.headers.get("content-encoding", ""), _REFUSAL_BYTES)
    except InvalidArgument:
        text = b""
    return answer._replace(start=start), refusals.refusal_of(reply.status, text)
