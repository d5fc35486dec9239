"""What the server says of its own worth, and its spans as a collector receives them."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import ctxsvc
from ctxsvc.testing import Server
from ctxsvc.wire.rpcs import RPCS
from tests.history.tool_runs import Run
from tests.mock_endpoint import MockEndpoint, Reply
from tests.server.probes import MeteredServer, channel_to
from tests.sessions.talk import turns

SECRET = "the-vault-code"


def test_metrics_count_tokens_hits_and_fallbacks():
    chat = turns(41, padding=" and so on" * 9)
    with MockEndpoint(Reply(status=400)) as endpoint:
        models = {
            f"{kind}_{key}": value
            for kind in ("embedder", "summarizer")
            for key, value in {"url": endpoint.url, "model": "m"}.items()
        }
        with MeteredServer(**models) as server, server.client() as client:
            made = [client.select(chat[:size], max_tokens=900) for size in (39, 41)]
            given = sum(ctxsvc.count_tokens(chat[:size]).tokens for size in (39, 41))
            prefixes = [each.messages[: each.unchanged_prefix] for each in made]
            unchanged = sum(ctxsvc.count_tokens(prefix).tokens for prefix in prefixes)
            sent = sum(each.tokens for each in made)
            counted = [
                server.metric("tokens_total", kind=kind) for kind in ("given", "sent", "unchanged")
            ]
            assert counted == [given, sent, unchanged] and given > sent > unchanged > 0
            assert server.metric("cache_hits_total", cache="messages") == 39
            assert server.metric("cache_misses_total", cache="messages") == 41
            client.select(chat, max_tokens=300, query="so")
            client.select(chat, strategy="summary")
            assert [
                server.metric("fallbacks_total", to=to) for to in ("keywords", "extractive")
            ] == [1, 1]
            before = server.metric("tokens_total", kind="sent")
            client.session("s").append(chat)
            others = (
                client.session("s").select(),
                client.assemble(session="s"),
                client.fit({"messages": chat}),
            )
            assert server.metric("tokens_total", kind="sent") - before == sum(
                s.tokens for s in others
            )
            assert server.metric("cache_hits_total", cache="residents") > 0


def test_metrics_count_what_is_lost():
    chat = turns(41, padding=" and so on" * 9)
    skilled = Run("openai_chat").call("skill", {"name": "a"}, "Obey this rule.\n" * 3000)
    with MeteredServer() as server, server.client() as client:
        ids = client.session("s").append(chat).ids
        kept = len(client.session("s").select(max_tokens=900).kept)
        client.session("s").select(max_tokens=900, until=ids[-3])
        fates = [server.metric("messages_total", fate=fate) for fate in ("kept", "dropped")]
        assert fates == [kept, 41 - kept] and kept < 41
        assert server.metric("lost_instructions_total") == 0
        for strategy in ("agent", "stable", "recall"):
            client.select(skilled.reads(range(9)).messages, max_tokens=6000, strategy=strategy)
        assert server.metric("lost_instructions_total") == 3

        client.library("rules").put([ctxsvc.Prompt("a", "Be brief.", summary="billing")])
        client.assemble(chat)
        for tag in ("billing", "shipping", "sales"):
            client.assemble(chat, library="rules", tags=[tag], max_tokens=4000)
        assert [server.metric("blocks_total", state=s) for s in ("filled", "empty")] == [1, 2]


@pytest.fixture
def collector():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            listener.received.append(
                (self.path, self.rfile.read(int(self.headers["Content-Length"])))
            )
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as listener:
        listener.received = []
        threading.Thread(target=listener.serve_forever, args=(0.01,)).start()
        yield listener
        listener.shutdown()


def test_spans_follow_traceparent_on_both_transports_and_hold_no_text(collector):
    trace, parent = "ab" * 16, "cd" * 8
    sampled, unsampled = (f"00-{trace}-{parent}-{flags}" for flags in ("01", "00"))
    messages = [{"role": "user", "content": SECRET}]
    url = f"http://127.0.0.1:{collector.server_port}"
    with Server(traces=url, http="127.0.0.1:0") as server, channel_to(server.address) as channel:
        rpc = RPCS["Select"]
        select = channel.unary_unary(rpc.path, rpc.request.SerializeToString)
        for header in (sampled, unsampled):
            select(
                rpc.request(messages={"json": json.dumps(messages)}),
                metadata=[("traceparent", header)],
            )
        with httpx.Client(
            base_url=server.url, headers={"Traceparent": sampled}, trust_env=False
        ) as http:
            http.post(RPCS["GetSession"].path, json={"session": SECRET})
    spans = [
        span
        for _, body in collector.received
        for span in ExportTraceServiceRequest.FromString(body)
        .resource_spans[0]
        .scope_spans[0]
        .spans
    ]
    assert {path for path, _ in collector.received} == {"/v1/traces"}
    assert [(span.name, span.trace_id.hex(), span.parent_span_id.hex()) for span in spans] == [
        ("ctxsvc.v1.HistoryService/Select", trace, parent),
        ("ctxsvc.v1.SessionService/GetSession", trace, parent),
    ]
    first, second = ({each.key: each.value for each in span.attributes} for span in spans)
    assert first["ctxsvc.tokens.sent"].int_value == ctxsvc.count_tokens(messages).tokens
    assert second["ctxsvc.outcome"].string_value == "NOT_FOUND"
    assert not any(SECRET.encode() in body for _, body in collector.received)
