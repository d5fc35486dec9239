"""The proxy beside a bare aiohttp relay, on a tool loop whose history grows by a turn.

The upstream, the relay and the proxy are each a process. One client sends the same bytes to both.
"""

import asyncio
import http.client
import json
import random
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from typing import Any, NamedTuple

import aiohttp
import orjson
import uvloop
from aiohttp import web

from benchmarks.chats import sentence
from benchmarks.report import Report

_CONVERSATIONS = 20
_UNTIMED = 2  # requests of each conversation, with which the proxy first sees it
_FROM_BYTES, _TO_BYTES = 385_000, 415_000
_TOOL = {"name": "read_log", "description": "Reads a page of the log."}
_SCHEMA = {"type": "object", "properties": {"page": {"type": "integer"}}}
_call_numbers = count()  # so that no conversation has a message that was read for another


class Api(NamedTuple):
    title: str
    path: str
    list_key: str
    fields: dict[str, Any]


_CHAT = Api(
    "Chat Completions",
    "/v1/chat/completions",
    "messages",
    {
        "model": "gpt-5",
        "tools": [{"type": "function", "function": _TOOL | {"parameters": _SCHEMA}}],
    },
)
_RESPONSES = Api(
    "Responses",
    "/v1/responses",
    "input",
    {"model": "gpt-5", "tools": [_TOOL | {"type": "function", "parameters": _SCHEMA}]},
)
_ANTHROPIC = Api(
    "Anthropic",
    "/v1/messages",
    "messages",
    {
        "model": "claude-sonnet-4-5",
        "max_tokens": 1024,
        "tools": [_TOOL | {"input_schema": _SCHEMA}],
    },
)
_GEMINI = Api(
    "Gemini",
    "/v1beta/models/gemini-2.5-pro:generateContent",
    "contents",
    {"tools": [{"functionDeclarations": [_TOOL | {"parameters": _SCHEMA}]}]},
)


def _turn(api: Api, number: int) -> list[dict[str, Any]]:
    text, id = "\n".join(sentence(12) for _ in range(14)), f"call_{number}"
    arguments = {"page": number}
    if api is _ANTHROPIC:
        call = {"type": "tool_use", "id": id, "name": "read_log", "input": arguments}
        result = {"type": "tool_result", "tool_use_id": id, "content": text}
        return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    if api is _GEMINI:
        call = {"functionCall": {"name": "read_log", "args": arguments}}
        result = {"functionResponse": {"name": "read_log", "response": {"output": text}}}
        return [{"role": "model", "parts": [call]}, {"role": "user", "parts": [result]}]
    function = {"name": "read_log", "arguments": json.dumps(arguments)}
    if api is _RESPONSES:
        result = {"type": "function_call_output", "call_id": id, "output": text}
        return [function | {"type": "function_call", "call_id": id}, result]
    calls = [{"id": id, "type": "function", "function": function}]
    result = {"role": "tool", "tool_call_id": id, "content": text}
    return [{"role": "assistant", "content": None, "tool_calls": calls}, result]


def _bodies(api: Api) -> list[bytes]:
    task = {"parts": [{"text": sentence()}]} if api is _GEMINI else {"content": sentence()}
    messages, bodies = [{"role": "user"} | task], []
    while len(body := orjson.dumps({api.list_key: messages} | api.fields)) < _TO_BYTES:
        bodies += [body] * (len(body) >= _FROM_BYTES)
        messages += _turn(api, next(_call_numbers))
    return bodies


def run(report: Report) -> None:
    with ExitStack() as stack:
        upstream = stack.enter_context(_started("benchmarks.proxy"))
        relay = stack.enter_context(_started("benchmarks.proxy", upstream))
        where = "--listen", "127.0.0.1:0", "--upstream", upstream
        proxy = stack.enter_context(_started("ctxsvc", "proxy", *where))
        with report.table("a 400 KB history that grew by a turn"):
            for api in (_CHAT, _RESPONSES, _ANTHROPIC, _GEMINI):
                ours, bare = map(statistics.median, _times(api, proxy, relay))
                report.costlier(api.title, ours, "a bare relay", bare, at_most=2)


def _times(api: Api, proxy: str, relay: str) -> tuple[list[float], list[float]]:
    """The seconds of each request, through the proxy and through the relay."""
    times: dict[str, list[float]] = {proxy: [], relay: []}
    order = random.Random(0)
    for _ in range(_CONVERSATIONS):
        bodies = _bodies(api)
        for url in order.sample(list(times), 2):
            with closing(http.client.HTTPConnection(url.removeprefix("http://"))) as connection:
                calls = [_call(connection, api, body) for body in bodies]
            times[url] += [seconds for seconds, _ in calls[_UNTIMED:]]
            for body, (_, arrived) in zip(bodies, calls, strict=True):
                if url == proxy and api is _ANTHROPIC:
                    assert len(body) < arrived < len(body) + 200  # its cache breakpoints
                else:
                    assert arrived == len(body)
    return times[proxy], times[relay]


def _call(connection: http.client.HTTPConnection, api: Api, body: bytes) -> tuple[float, int]:
    headers = {"Authorization": "Bearer made-up", "Content-Type": "application/json"}
    started = time.perf_counter()
    connection.request("POST", api.path, body, headers)
    reply = connection.getresponse().read()
    return time.perf_counter() - started, json.loads(reply)["bytes"]


@contextmanager
def _started(module: str, *arguments: str) -> Iterator[str]:
    """Gives the URL that it prints."""
    command = [sys.executable, "-m", module, *arguments]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        try:
            assert process.stdout
            yield process.stdout.readline().split()[-1]
        finally:
            process.kill()


async def _serve(upstream: str | None) -> None:
    """Plays the provider, or with an upstream the bare relay."""

    async def answer(request: web.BaseRequest) -> web.Response:
        size = len(await request.content.read())
        usage = {"input_tokens": size // 3}
        return web.json_response({"bytes": size, "text": "A short reply. " * 20, "usage": usage})

    async def relay(request: web.BaseRequest) -> web.Response:
        headers = {name: value for name, value in request.headers.items() if name != "Host"}
        body = await request.content.read()
        async with session.post(f"{upstream}{request.raw_path}", data=body, headers=headers) as got:
            return web.Response(status=got.status, headers=got.headers, body=await got.read())

    async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as session:
        runner = web.ServerRunner(web.Server(relay if upstream else answer, access_log=None))
        await runner.setup()
        listener = socket.create_server(("127.0.0.1", 0))
        await web.SockSite(runner, listener).start()
        print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(_serve(sys.argv[1] if sys.argv[1:] else None))
