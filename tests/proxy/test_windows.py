"""With no budget the proxy cuts only what the upstream's real window cannot hold."""

import json
import socket
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from aiohttp import web

import ctxsvc
from ctxsvc.proxy.upstream import is_known_provider
from tests.proxy.histories import CHAT, TASK, chat, claude, responses
from tests.proxy.provider import Provider
from tests.proxy.running import Proxy, eventually
from tests.proxy.test_learning import in_turn, refuse, too_long_in_the_stream

MODEL, WINDOW = "home-made", 4096
LISTINGS = {
    "/v1/models": {
        "data": [{"id": "other", "max_model_len": 999}, {"id": MODEL, "max_model_len": WINDOW}]
    },
    "/props": {"default_generation_settings": {"n_ctx": WINDOW}},
    "/api/ps": {"models": [{"name": f"{MODEL}:latest", "context_length": WINDOW}]},
    "/api/v1/models": {
        "models": [{"key": MODEL, "loaded_instances": [{"config": {"context_length": WINDOW}}]}]
    },
}


@pytest.fixture(scope="module")
def unbudgeted(provider, tmp_path_factory):
    models = tmp_path_factory.mktemp("windows") / "models.toml"
    models.write_text(
        '[[model]]\nnames = ["claude-small"]\nlike = "claude-sonnet-4-5"\ncontext_window = 20000\n'
    )
    with Proxy(provider.url, "--models", models) as running:
        yield running


@pytest.fixture
def local():
    with closing(Provider()) as running:
        yield running


def small_claude(rounds):
    return claude(rounds, model="claude-small", max_tokens=8000)


def test_a_tool_sees_its_usage_reach_the_window(unbudgeted, account, auth):
    account.window, account.bytes_per_token = 20_000, 4.3
    reports = [unbudgeted.call("/v1/messages", small_claude(n), auth) for n in range(2, 110, 2)]
    assert {each.status for each in reports} == {200} and len(account.refusals) == 1
    first_cut = next(n for n, each in enumerate(reports) if each.report.startswith("fitted"))
    assert "retry=tighter" in reports[first_cut].report
    assert account.served[first_cut - 1].tokens > 19_500


def test_a_cap_is_set_aside_once_a_refusal_shows_that_it_counts(unbudgeted, account, auth):
    body = chat(60, max_tokens=8000)
    account.script = in_turn(
        lambda: refuse("prompt is too long: 11500 tokens > 11000 maximum"),
        lambda: refuse("input length and `max_tokens` exceed context limit: 4000 + 8000 > 11000"),
    )
    assert unbudgeted.call(CHAT, body, auth).status == 200
    first, second, third = (len(each.body) for each in account.received)
    assert first > second > third


def test_a_larger_window_that_was_asked_for_is_used(unbudgeted, auth):
    beta = auth | {"anthropic-beta": "a,context-1m-2025-08-07"}
    assert unbudgeted.call("/v1/messages", small_claude(150), auth).report.startswith("fitted")
    assert unbudgeted.call("/v1/messages", small_claude(150), beta).report.startswith("marked")


def test_a_stream_that_would_refuse_too_late_is_fitted_first(unbudgeted, auth):
    def body(rounds):
        return responses(rounds, model="claude-small")

    rounds = next(
        n
        for n in range(60, 150, 5)
        if ctxsvc.fit(body(n), model="claude-sonnet-4-5").tokens > 20_000
    )
    streamed = unbudgeted.call("/v1/responses", body(rounds) | {"stream": True}, {"api-key": "s"})
    assert streamed.report.startswith("fitted")
    assert unbudgeted.call("/v1/responses", body(rounds), auth).report.startswith("unchanged")


def telling(path, listing):
    async def script(request):
        if request.method == "GET" and request.path == path:
            return web.json_response(listing())
        return None

    return script


@pytest.mark.parametrize("path", LISTINGS)
def test_the_served_window_is_asked_for_once_and_kept_to(local, auth, key, path):
    local.accounts[""].script = telling(path, lambda: LISTINGS[path])
    account = local.accounts[key]
    account.window = WINDOW
    with Proxy(f"{local.url}/v1") as proxy:
        for rounds in range(20, 60):
            proxy.call(CHAT, chat(rounds, MODEL, max_tokens=32_000 if rounds == 59 else 99), auth)
    assert (account.refusals, len(account.received)) == ([], 40)
    assert max(each.tokens for each in account.served) > 0.75 * WINDOW
    assert sorted(each.target for each in local.accounts[""].received) == sorted(LISTINGS)


def test_a_model_is_asked_about_until_it_is_loaded_and_its_window_bounds_a_budget(local, auth, key):
    async def wants_a_key(request):
        return web.Response(status=401)

    account = local.accounts[key]
    local.accounts[""].script = wants_a_key
    account.script = telling(
        "/api/ps", lambda: LISTINGS["/api/ps"] if account.served else {"models": []}
    )
    with Proxy(local.url, "--max-tokens", 8000) as proxy:
        proxy.call(CHAT, chat(1, MODEL), auth)
        proxy.call(CHAT, chat(60, MODEL), auth)
    assert account.served[-1].tokens < WINDOW


@pytest.mark.parametrize("listing", [[], {"models": [7, {"name": MODEL, "context_length": "9"}]}])
def test_an_odd_answer_sets_no_window(local, auth, listing):
    local.accounts[""].script = telling("/api/ps", lambda: listing)
    with Proxy(local.url) as proxy:
        assert proxy.call(CHAT, chat(60, MODEL), auth).report.startswith("unchanged")


def test_which_upstreams_are_not_asked():
    assert all(map(is_known_provider, ["api.openai.com", "x.openai.azure.com", "openrouter.ai"]))
    others = "localhost", "notopenai.com", "ec2-1.compute-1.amazonaws.com", "a.cloudapp.azure.com"
    assert not any(map(is_known_provider, others))


def tokens_of(messages):
    return len(json.dumps(messages)) // 4


@pytest.mark.parametrize("start", [0, 45])
@pytest.mark.parametrize("has_budget", [False, True])
def test_a_level_bill_sets_a_ceiling(proxy, unbudgeted, account, auth, start, has_budget):
    window, lost, sent = 2500, [], []

    async def drops_the_oldest(request):
        messages = json.loads(account.received[-1].body)["messages"]
        sent.append(tokens_of(messages))
        while tokens_of(messages) > window:
            del messages[1]
        lost.append(TASK not in json.dumps(messages))
        return web.json_response({"usage": {"prompt_tokens": tokens_of(messages)}})

    account.script = drops_the_oldest
    for rounds in range(start, start + 60):
        (proxy if has_budget else unbudgeted).call(CHAT, chat(rounds, MODEL), auth)
    assert 1 <= sum(lost) <= 4 and not any(lost[20:])
    assert 0.75 * window < max(sent[20:]) <= window
    assert not has_budget or max(sent) <= 6000


def billing(account, usage_for):
    async def script(request):
        counted = ctxsvc.fit(json.loads(account.received[-1].body)).tokens
        return web.json_response({"usage": usage_for(counted)})

    account.script = script


@pytest.mark.parametrize(
    "usage_for",
    [
        lambda n: {"input_tokens": n, "cache_read_input_tokens": n * 9 // 10},
        lambda n: {"input_tokens": n * 9},
        lambda n: {"input_tokens": n // 9},
        lambda n: {"input_tokens": 10},
    ],
    ids=["cached twice", "far too high", "far too low", "a constant"],
)
def test_an_implausible_bill_teaches_nothing(post, account, usage_for):
    billing(account, usage_for)
    for rounds in range(10, 26):
        report = post(CHAT, chat(rounds)).report
        assert report.startswith(f"unchanged; before={ctxsvc.fit(chat(rounds)).tokens};")


def test_low_bills_that_follow_the_requests_size_are_believed(post, account):
    billing(account, lambda n: {"input_tokens": n * 6 // 10})
    assert all(post(CHAT, chat(rounds)).report.startswith("unchanged") for rounds in range(10, 48))
    assert ctxsvc.fit(chat(47)).tokens > 8000


def test_a_request_known_to_be_too_long_is_not_sent_as_it_came(post, account):
    account.window = 3000
    assert "retry=tighter" in post(CHAT, chat(25)).report
    account.script = in_turn(lambda: refuse("no"))
    assert post(CHAT, chat(26)).status == 400 and len(account.received) == 3


def overloaded_in_the_stream():
    start = {"type": "message_start", "message": {"usage": {"input_tokens": 9000}}}
    events = start, {"type": "error", "error": {"type": "overloaded_error"}}
    return web.Response(text="".join(f"data: {json.dumps(each)}\n\n" for each in events))


@pytest.mark.parametrize("answer", [too_long_in_the_stream, overloaded_in_the_stream])
def test_an_error_in_a_stream_is_not_an_accepted_request(proxy, post, account, answer):
    failed = 'call_seconds_count{method="anthropic",outcome="ERROR_IN_REPLY"}'
    fitted = 'proxy_requests_total{action="fitted"}'
    account.script, before = in_turn(answer), (proxy.metric(failed), proxy.metric(fitted))
    assert post("/v1/messages", claude(60)).report.startswith("fitted")
    eventually(lambda: proxy.metric(failed) == before[0] + 1)
    assert proxy.metric(fitted) == before[1]


class ClosesUnannounced(BaseHTTPRequestHandler):
    """Answers one request, and closes the connection as the next arrives."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.answered += 1
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}")
        self.connection.recv(1, socket.MSG_PEEK)
        self.close_connection = True


def test_a_pooled_connection_that_was_closed_costs_no_request():
    with ThreadingHTTPServer(("127.0.0.1", 0), ClosesUnannounced) as server:
        server.answered = 0
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with Proxy(f"http://127.0.0.1:{server.server_port}") as proxy:
            statuses = [proxy.call(path, chat(1)).status for path in [CHAT, CHAT, "/api/chat"] * 7]
        server.shutdown()
    assert statuses == [200] * 21 and server.answered == 21
