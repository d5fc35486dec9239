"""A loopback provider. It refuses what the real ones would, and has a prompt cache.

It shares no code with ctxsvc, and counts tokens in its own way. Each key has its own `Account`.
"""

import asyncio
import hashlib
import json
import threading
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, field
from http.client import HTTPConnection
from typing import Any, NamedTuple

from aiohttp import web

from tests import validity
from tests.proxy import replies

_LIST_KEYS = {"openai_responses": "input", "gemini": "contents"}
_LOOK_BACK = 20  # Anthropic seeks a cached prefix this far before a breakpoint


class Received(NamedTuple):
    method: str
    target: str
    headers: list[tuple[str, str]]
    body: bytes


class Served(NamedTuple):
    messages: list
    tokens: int
    cached: int


@dataclass
class Account:
    window: int = 10**9
    bytes_per_token: float = 4
    gives_numbers: bool = True  # in a refusal for length
    thinks: bool = False
    script: Any = None  # a handler that answers in the model's place, unless it gives None
    received: list[Received] = field(default_factory=list)
    served: list[Served] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    cache: set[bytes] = field(default_factory=set)
    signer: validity.ThinkingSigner = field(default_factory=validity.ThinkingSigner)

    @property
    def cached_share(self):
        return sum(each.cached for each in self.served) / sum(each.tokens for each in self.served)


class Provider:
    def __init__(self):
        self.accounts = defaultdict(Account)
        self._loop = asyncio.new_event_loop()
        self._runner = self._loop.run_until_complete(self._start())
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    async def _start(self):
        server = web.Server(
            self._handle, handler_cancellation=True, auto_decompress=False, max_field_size=2**16
        )
        runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return runner

    def post(self, path, body, key):
        """A request that goes through no proxy."""
        with closing(HTTPConnection(self.url.removeprefix("http://"), timeout=20)) as connection:
            connection.request("POST", path, json.dumps(body), {"x-api-key": key})
            assert connection.getresponse().status == 200

    def close(self):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _handle(self, request):
        names = "x-api-key", "api-key", "x-goog-api-key", "authorization"
        key = next(filter(None, map(request.headers.get, names)), request.query.get("key", ""))
        account, data = self.accounts[key.removeprefix("Bearer ")], await request.content.read()
        headers = [(name.decode(), value.decode("latin-1")) for name, value in request.raw_headers]
        account.received.append(Received(request.method, request.raw_path, headers, data))
        if account.script and (scripted := await account.script(request)) is not None:
            return scripted
        if request.method == "GET":
            return web.json_response({"error": {"message": "no such path"}}, status=404)
        return await _answer(account, request, json.loads(data))


def _format_of(path):
    path = path.removesuffix("/compact")
    endings = {"completions": "openai_chat", "responses": "openai_responses"}
    return "gemini" if ":" in path else endings.get(path.rpartition("/")[2], "anthropic")


async def _answer(account, request, body):
    format = _format_of(request.path)
    messages = body[_LIST_KEYS.get(format, "messages")]
    beside = [body.get(key) for key in ("tools", "system", "instructions", "systemInstruction")]
    digests, sizes = _prefixes(account, [beside, *messages])
    marks = [row + 1 for row, each in enumerate(messages) if "cache_control" in json.dumps(each)]
    faults = validity.faults(format, messages)
    if json.dumps(body).count('"cache_control"') > 4:
        faults.append("A maximum of 4 blocks with cache_control may be provided")
    if account.thinks and (stale := account.signer.stale(messages)):
        faults.append(f"messages.{stale[0]}.content.0: Invalid `signature` in `thinking` block")
    if sizes[-1] > account.window:
        numbers = (sizes[-1], account.window) if account.gives_numbers else None
        faults.append(replies.too_long(format, numbers))
    if faults:
        account.refusals.append(faults[0])
        error = {"type": "invalid_request_error", "code": 400, "message": faults[0]}
        return web.json_response({"type": "error", "error": error}, status=400)

    written = sought = range(len(digests))
    if format == "anthropic":
        written, sought = marks, [at for end in marks for at in sought[: end + 1][-_LOOK_BACK:]]
    cached = max((sizes[at] for at in sought if digests[at] in account.cache), default=0)
    account.cache.update(digests[at] for at in written)
    account.served.append(Served(messages, sizes[-1], cached))

    turn = replies.Turn(len(account.served), sizes[-1], cached)
    if account.thinks:
        blank = {"type": "thinking", "thinking": f"Page {turn.number} is next.", "signature": ""}
        signed = account.signer.sign(messages, {"role": "assistant", "content": [blank]})
        turn = turn._replace(thinking=signed["content"][0])
    whole, events = replies.WRITERS[format](turn)
    if body.get("stream") or "stream" in request.path:
        return await _streamed(request, format, events)
    response = web.json_response(whole)
    response.enable_compression()
    return response


async def _streamed(request, format, events):
    is_array = format == "gemini" and request.query.get("alt") != "sse"
    kind = "application/json" if is_array else "text/event-stream"
    response = web.StreamResponse(headers={"Content-Type": kind})
    await response.prepare(request)
    for chunk in replies.as_array(events) if is_array else replies.as_events(format, events):
        await response.write(chunk.encode())
    return response


def _prefixes(account, items):
    """The digest and the tokens of each prefix. Breakpoints are no part of either."""
    digest, size, digests, sizes = hashlib.sha256(), 0, [], []
    for item in items:
        text = json.dumps(_unmarked(item), sort_keys=True).encode()
        digest.update(text)
        size += len(text)
        digests.append(digest.digest())
        sizes.append(int(size / account.bytes_per_token))
    return digests, sizes


def _unmarked(item):
    content = item.get("content") if isinstance(item, dict) else None
    if content is None:
        return item
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return item | {"content": [{**block, "cache_control": None} for block in blocks]}
