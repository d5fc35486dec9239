"""What passes through the proxy arrives as it was sent."""

import asyncio
import gzip
import http.client
import json
import socket
import threading
import zlib
from contextlib import closing

import brotli
import pytest
from aiohttp import web

from ctxsvc.base.codings import zstd
from ctxsvc.proxy.upstream import joined_path
from tests.proxy.histories import CHAT, chat, claude, gemini, responses
from tests.proxy.running import eventually

COMPRESSORS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": lambda data: brotli.compress(data, quality=1),
    "zstd": zstd.compress,
}
LONG = json.dumps(chat(60)).encode()


@pytest.fixture
def anything(account):
    """The provider accepts every request."""

    async def accept(request):
        return web.Response(text="accepted")

    account.script = accept


def test_a_request_that_fits_goes_byte_for_byte_with_no_header_added(proxy, provider, key, account):
    body = json.dumps(chat(3, seed=10**30, user="é"), indent=3).encode() + b"\n"
    own = [("Authorization", f"Bearer {key}"), ("X-Tag", "a"), ("X-Tag", "b"), ("Cookie", "c=d")]
    own.append(("X-Long", "x" * 20_000))
    hops = [("Connection", "keep-alive, X-Hop"), ("X-Hop", "1"), ("TE", "trailers")]
    hops += [("Proxy-Authorization", "Basic eA=="), ("Keep-Alive", "timeout=5")]
    reply = proxy.call(CHAT, body, [*own, *hops, ("x-tag", "c")])
    assert reply.report.startswith("unchanged; before=")
    [received] = account.received
    assert received.body == body
    host, length = (
        ("Host", provider.url.removeprefix("http://")),
        ("Content-Length", f"{len(body)}"),
    )
    assert received.headers == [host, *own, ("X-Tag", "c"), length]


def test_only_the_messages_of_a_fitted_request_change(post, account):
    head, tail = b'{ "seed" : 1e400, "model":"gpt-4o",\n"messages" :[', b'], "user": "\\u00e9]" }'
    reply = post(CHAT, head + json.dumps(chat(60)["messages"]).encode()[1:-1] + tail)
    assert reply.report.startswith("fitted; before=")
    assert reply.report.endswith('reason="it was over the budget of 6000 tokens"')
    sent = account.received[0].body
    assert sent.startswith(head) and sent.endswith(tail) and len(sent) < len(LONG) / 1.5


def test_a_reply_keeps_its_status_headers_and_bytes_and_leaves_no_cookie(post, account):
    packed = gzip.compress(b"moved")
    headers = [("Location", "/v1/elsewhere"), ("Content-Encoding", "gzip")]
    headers += [("Set-Cookie", "a=1"), ("Set-Cookie", "b=2")]

    async def moved(request):
        hops = [("Connection", "X-Hop"), ("X-Hop", "1")]
        return web.Response(status=307, body=packed, headers=headers + hops)

    account.script = moved
    for _ in range(2):
        reply = post(CHAT, LONG)
        assert (reply.status, reply.body) == (307, packed)
        assert reply.headers.items()[:4] == headers and "X-Hop" not in reply.headers
    assert [each.target for each in account.received] == [CHAT, CHAT]
    assert "Cookie" not in dict(account.received[1].headers)


@pytest.mark.parametrize(
    ("target", "body", "reason"),
    [
        (CHAT, b"", "not a JSON object"),
        (CHAT, LONG[:-1] + b', "a": 0' * 1000 + b"}", "or more fields"),
        (CHAT, LONG[:-40], "not a JSON object"),
        (CHAT, LONG.replace(b'"content": null', b'"content": nul', 1), "not valid JSON"),
        (CHAT, LONG.replace(b"slow", b"sl\xffw"), "not valid JSON"),
        (CHAT, LONG[:-1] + b', "messages": [1]}', "messages twice"),
        (CHAT, LONG.replace(b'"user"', '"crític\\r\\nX: y"'.encode()), "role"),
        (CHAT, b'{"messages": [' + b"[" * 5000 + b"]" * 5000 + b"]}", "nesting"),
        (CHAT, {"messages": [{"role": "user", "content": "word " * 9000}]}, "cannot hold"),
        ("/v1/responses", {"model": "gpt-4o", "input": "Hello"}, "no list of messages"),
        ("/v1/responses", responses(60, previous_response_id="resp_1"), "provider holds"),
        ("/v1/models/g:generateContent", gemini(60, cachedContent="c"), "provider holds"),
        ("/v1/messages", claude(0), "fits the budget"),
        ("/v1/messages/count_tokens", claude(60), "not a request for"),
        ("/v1/messages/batches", claude(60), "not a request for"),
        ("/v1/responses/input_tokens", responses(60), "not a request for"),
        ("/v1/responses/compact", responses(60), "asks for a summary"),
        ("/v1beta/interactions", {"input": []}, "does not fit requests to Gemini's Interactions"),
        ("/model/a.claude-v1%3A0/converse-stream", claude(60), "does not fit requests to Bedrock"),
        ("/model/arn%3Aprofile%2Fus/invoke", claude(60), "does not fit requests to Bedrock"),
        ("/api/chat", chat(60), "does not fit requests to Ollama"),
        ("/v1/completions", {"prompt": "Hi"}, "does not fit requests to the Completions"),
        ("/v1beta/models/gemini-2.5-pro:countTokens", gemini(60), "not a request for"),
        ("/v1/publishers/anthropic/models/count-tokens:rawPredict", claude(60), "not a request"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_fitted_goes_on_unchanged(post, account, anything, target, body, reason):
    body = json.dumps(body).encode() if isinstance(body, dict) else body
    reply = post(target, body)
    assert (reply.body, account.received[0].body) == (b"accepted", body)
    assert reply.report.startswith("unchanged") and reason in reply.report


@pytest.mark.parametrize(
    ("target", "body"),
    [
        ("/chat/completions/", chat(60)),
        ("/v1beta/openai/chat/completions", chat(60)),
        ("/openai/deployments/gpt-4o/chat/completions?api-version=1", chat(60, model=None)),
        ("/backend-api/codex/responses", responses(60)),
        ("/anthropic/v1/messages?beta=true", claude(60)),
        ("/v1/projects/p/publishers/anthropic/models/claude-opus-4@1:streamRawPredict", claude(60)),
        ("/v1/projects/p/publishers/google/models/gemini-2.5-pro%3AgenerateContent", gemini(60)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_route_is_known_under_any_prefix(post, account, anything, target, body):
    assert post(target, body).report.startswith("fitted")
    assert account.received[0].target == target


@pytest.mark.parametrize("coding", COMPRESSORS)
def test_a_compressed_request_is_read_and_stays_so_if_it_fits(
    post, auth, account, anything, coding
):
    headers = auth | {"Content-Encoding": coding}
    small, bomb = (COMPRESSORS[coding](text) for text in (json.dumps(chat(2)).encode(), LONG * 30))
    bodies = COMPRESSORS[coding](LONG), small, bomb, b"not so"
    reports = [post(CHAT, body, headers=headers).report for body in bodies]
    fitted, *others = account.received
    assert json.loads(fitted.body)["messages"] and "Content-Encoding" not in dict(fitted.headers)
    assert [each.body for each in others] == [small, bomb, b"not so"]
    assert {dict(each.headers)["Content-Encoding"] for each in others} == {coding}
    assert "fits the budget" in reports[1] and "over the limit" in reports[2]


def test_a_body_with_a_digest_is_left_to_match_it(post, auth, account):
    post(CHAT, LONG, headers=auth | {"Content-Digest": "sha-256=:x:"})
    assert account.received[0].body == LONG


@pytest.mark.parametrize("target", [CHAT, "/v1/files"])
@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_body_over_the_limit_is_streamed_through(post, account, anything, target, is_chunked):
    reply = post(target, [LONG] * 60 if is_chunked else LONG * 60)
    assert reply.status == 200 and reply.report.startswith("unchanged")
    assert account.received[0].body == LONG * 60


def test_a_chunked_request_is_fitted(post):
    assert post(CHAT, [LONG[:999], LONG[999:]]).report.startswith("fitted")


@pytest.mark.parametrize("method", ["GET", "HEAD", "DELETE", "OPTIONS"])
def test_other_methods_pass(post, account, anything, method):
    reply = post(CHAT, method=method)
    assert reply.body == (b"" if method == "HEAD" else b"accepted")
    assert reply.headers["Content-Length"] == "8"
    assert "Transfer-Encoding" not in dict(account.received[0].headers)


@pytest.mark.parametrize(
    "target",
    [
        "/a%2Fb/%7e%zz/../c//d;e?x=%2f+y&&x=|",
        "//127.0.0.1:{}/a",
        "/@127.0.0.1:{}",
        "/\\127.0.0.1:{}",
    ],
)
def test_a_target_is_passed_as_written_and_never_chooses_the_host(post, account, anything, target):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        assert post(target.format(port), method="GET").body == b"accepted"
        assert post(f"http://127.0.0.1:{port}/v1/models?a=%2f", method="GET").body == b"accepted"
        assert post(f"127.0.0.1:{port}", method="CONNECT").status == 400
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()
    assert [each.target for each in account.received] == [target.format(port), "/v1/models?a=%2f"]


@pytest.mark.parametrize(
    ("base", "path", "joined"),
    [
        ("", "/v1/messages", "/v1/messages"),
        ("v1", "/v1/messages", "/v1/messages"),
        ("v1", "/responses", "/v1/responses"),
        ("api/v1", "/v1/responses", "/api/v1/responses"),
        ("api/v1", "/api/v1/responses", "/api/v1/responses"),
        ("paas/v4", "/v1/responses", "/paas/v4/responses"),
        ("v1/team/anthropic", "/v1/messages", "/v1/team/anthropic/v1/messages"),
        ("v1", "/videos", "/v1/videos"),
    ],
)
def test_the_upstream_may_be_given_with_or_without_its_version(base, path, joined):
    assert joined_path(base.split("/") if base else [], path) == joined


def test_a_websocket_is_told_to_use_http_and_another_upgrade_is_ignored(post, auth, account):
    upgrade = auth | {"Connection": "Upgrade", "Upgrade": "websocket"}
    refused = post("/v1/responses", headers=upgrade, method="GET")
    assert refused.status == 426 and b"use HTTP" in refused.body and not account.received
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AA"}
    assert post(CHAT, LONG, headers=auth | offer).report.startswith("fitted")


def test_a_client_that_waits_for_leave_to_send_gets_it(proxy, auth):
    headers = auth | {"Expect": "100-continue", "Content-Length": len(LONG)}
    with closing(proxy.begin(CHAT, headers=headers)) as connection:
        assert connection.sock.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.send(LONG)
        assert connection.getresponse().status == 200


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "rebound.test:8787", "Origin": "http://rebound.test:8787"}, 403),
        ({"Host": "localhost.rebound.test", "User-Agent": "Mozilla/5.0"}, 403),
        ({"Host": "host.docker.internal:8787"}, 200),
        ({"Host": "localhost:8787", "Origin": "https://chat.test"}, 200),
        ({"Host": "[::1]:8787", "User-Agent": "Mozilla/5.0"}, 200),
    ],
)
def test_only_a_browser_under_a_foreign_name_is_refused(post, auth, anything, headers, status):
    assert post("/v1/models", headers=auth | headers, method="GET").status == status


class Trickle:
    """A reply that takes each step only when it is let: its headers, one event, and its end."""

    def __init__(self, dies=False):
        self.steps, self.cancelled, self._dies = threading.Semaphore(0), threading.Event(), dies

    async def __call__(self, request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        try:
            await self._leave()
            await response.prepare(request)
            await self._leave()
            await response.write(b"data: 1\n\n")
            await self._leave()
        except asyncio.CancelledError:
            self.cancelled.set()
            raise
        if self._dies:
            request.transport.abort()
        return response

    async def _leave(self):
        while not self.steps.acquire(blocking=False):
            await asyncio.sleep(0.005)


@pytest.mark.parametrize("dies", [False, True])
def test_a_slow_stream_arrives_as_it_is_sent_and_ends_as_it_ends(proxy, auth, account, dies):
    account.script = trickle = Trickle(dies)
    with closing(proxy.begin(CHAT, LONG, auth)) as connection:
        assert proxy.call(CHAT, chat(1)).status == 200, "another caller does not wait"
        trickle.steps.release()
        reply = connection.getresponse()
        trickle.steps.release()
        assert reply.read1() == b"data: 1\n\n"
        trickle.steps.release()
        if dies:
            with pytest.raises(http.client.IncompleteRead):
                reply.read()
        else:
            assert reply.read() == b""
    assert len(account.received) == 1


@pytest.mark.parametrize("steps", [0, 2], ids=["before the reply", "in mid-stream"])
def test_a_caller_that_hangs_up_cancels_the_upstream_call(proxy, auth, account, steps):
    account.script = trickle = Trickle()
    with closing(proxy.begin(CHAT, LONG, auth)) as connection:
        eventually(lambda: account.received)
        if steps:
            trickle.steps.release(steps)
            assert connection.getresponse().read1()
    assert trickle.cancelled.wait(10)
    eventually(lambda: proxy.metric("calls_in_progress") == proxy.metric("bytes_in_flight") == 0)


def test_an_upstream_that_dies_at_once_gives_502_and_no_key_is_shown(proxy, key, account):
    async def dies(request):
        request.transport.write(b"nonsense\r\n\r\n")
        request.transport.close()
        return web.Response()

    account.script = dies
    reply = proxy.call(f"/v1beta/models/gemini-2.5-pro:generateContent?key={key}", gemini(2))
    assert reply.status == 502 and len(account.received) == 1
    assert "the upstream did not answer" in json.loads(reply.body)["error"]["message"]
    assert "UPSTREAM_UNREACHABLE" in proxy.log
    assert "made-up" not in f"{proxy.log}{reply.body}{reply.headers}"
