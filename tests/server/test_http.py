"""JSON over HTTP: the Connect protocol, the plain form, /v1/fit, and who may call."""

import gzip
import json
import re
import socket
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

import ctxsvc
from ctxsvc.wire.rpcs import RPCS
from tests.server.connect import ask_connect
from tests.server.gated_models import server_on, waiting_request
from tests.server.probes import MIB, ask, code_of, detail, eventually, user
from tests.server.random_requests import stock, valid_request
from tests.tools.catalogs import body_of

SELECT = RPCS["Select"].path
JSON = {"content-type": "application/json"}
CHAT = [
    {"role": role, "content": f"Line {n} 座席. " * 9, "n": 2**70}
    for n, role in enumerate(["user", "assistant"] * 10 + ["user"])
]


@pytest.fixture(scope="module")
def server(endpoint):
    with server_on(
        endpoint, http="127.0.0.1:0", max_request_bytes=2 * MIB, max_messages=500
    ) as running:
        yield running
        assert "internal error" not in running.log


@pytest.fixture
def http(server, endpoint):
    endpoint.gate.set()
    with httpx.Client(base_url=server.url, trust_env=False, timeout=30) as client:
        yield client
    eventually(server.is_idle)


def reason_of(reply):
    return reply.json()["details"][0]["debug"]["reason"].removeprefix("ERROR_REASON_")


@pytest.mark.parametrize("is_binary", [False, True], ids=["json", "protobuf"])
def test_every_read_answers_as_over_grpc(server, http, client, channel, name, is_binary):
    stock(client, name)
    for rpc in RPCS.values():
        if rpc.only_reads and not (rpc.takes_stream or rpc.gives_stream):
            request = valid_request(rpc.name, name)
            expected = ask(channel, rpc.name, request)
            assert code_of(expected) == "OK"
            assert ask_connect(server.url, rpc.name, request, is_binary=is_binary) == expected


def test_an_error_has_the_same_code_text_and_details(server, http, channel):
    for request in (
        {"pin": [9]},
        {"messages": {"json": json.dumps(CHAT)}, "settings": {"max_tokens": 3}},
    ):
        ours, theirs = ask_connect(server.url, "Select", request), ask(channel, "Select", request)
        assert code_of(ours) == code_of(theirs) != "OK"
        assert (ours.details(), detail(ours)) == (theirs.details(), detail(theirs))


def test_messages_can_be_plain_json_both_ways(http):
    expected = ctxsvc.select(CHAT, max_tokens=300)
    reply = http.post(SELECT, json={"messages": CHAT, "settings": {"max_tokens": 300}})
    selection = reply.json()["selection"]
    assert (selection["messages"], selection["tokens"]) == (expected.messages, expected.tokens)
    as_text = {"messages": {"json": json.dumps(CHAT)}, "settings": {"maxTokens": 300}}
    selection = http.post(SELECT, json=as_text).json()["selection"]
    assert json.loads(selection["messages"]["json"]) == expected.messages


def test_stored_things_can_be_plain_json_both_ways(http, name):
    def call(rpc, query="", **fields):
        reply = http.post(RPCS[rpc].path + query, json=fields)
        assert reply.status_code == 200, reply.text
        return reply.json()

    call(
        "AppendMessages", session=name, messages=CHAT[:2], ids=["a", "b"], times=[{"seconds": 5.5}]
    )
    listed = call("ListMessages", "?plain", session=name)
    assert listed == {
        "revision": 1,
        "messages": [
            {"id": k, "json": m, "time": {"seconds": 5.5}} for k, m in zip("ab", CHAT, strict=False)
        ],
    }
    call("PutCards", collection=name, cards=[{"id": "c", "text": "x", "metadataJson": {"k": [1]}}])
    [card] = call("ListCards", collection=name, whereJson={"k": 1})["cards"]
    assert card["metadataJson"] == {"k": [1]}
    [result] = call("BatchSelect", requests=[{"messages": CHAT, "settings": {"maxTokens": 3}}])[
        "results"
    ]
    assert result["error"]["details"]["needed"] > 3


def test_tools_are_chosen_and_searched(http):
    body = body_of("openai_chat", [{"role": "user", "content": "Archive the glacier."}])
    fitted = http.post("/v1/fit?tool_tokens=2000", json=body).json()
    assert fitted["body"] == ctxsvc.fit(body, tool_tokens=2000).body != body
    asked = {"body_json": json.dumps(body), "query": "kennel"}
    found = http.post("/ctxsvc.v1.HistoryService/SearchTools", json=asked).json()
    assert found["text"] == ctxsvc.search_tools(body, "kennel")


def test_fit_takes_the_providers_body_as_it_is(http):
    body = {"model": "claude-sonnet-4-5", "max_tokens": 50, "system": "Be brief.", "messages": CHAT}
    expected = ctxsvc.fit(body, max_tokens=600, pin=[3], strategy="stable")
    fitted = http.post("/v1/fit?max_tokens=600&pin=3&strategy=stable", json=body).json()
    assert (fitted["body"], fitted["tokens"], fitted["kept"]) == (
        expected.body,
        expected.tokens,
        expected.kept,
    )
    assert len(expected.kept) < len(CHAT)
    assert reason_of(http.post("/v1/fit?max_tokens=3", json=body)) == "BUDGET_TOO_SMALL"


def test_an_empty_list_does_not_hide_the_messages_that_follow_it(http):
    body = b'{"messages":[],"messages":%b}' % json.dumps(CHAT).encode()
    assert http.post("/v1/fit", content=body, headers=JSON).json()["body"] == {"messages": CHAT}


FLOOD = b'{"pin":[%b0]}' % (b"0," * 900_000)
REFUSED = {
    "a misspelt field": (
        SELECT,
        b'{"settings":{"maxToken":5}}',
        {},
        400,
        "settings.maxToken: is not a field",
    ),
    "not JSON": (SELECT, b"{", {}, 400, "one JSON value"),
    "a message not JSON": (SELECT, b'{"messages":[{"role":}]}', {}, 400, "messages[0]"),
    "messages not UTF-8": (SELECT, b'{"messages":["\xff"]}', {}, 400, "not UTF-8"),
    "one message": (SELECT, b'{"messages":{"role":"user"}}', {}, 400, "even for one"),
    "bare system": (SELECT, b'{"settings":{"system":"x"}}', {}, 400, "fields are text, json"),
    "messages twice": (SELECT, b'{"messages":[],"messages":[1]}', {}, 400, "given twice"),
    "two histories": (RPCS["Assemble"].path, b'{"messages":[],"session":"a"}', {}, 400, "one of"),
    "not an object": (SELECT, b"[]", {}, 400, "not a JSON object"),
    "half a pair": (SELECT, b'{"query":"\\ud800"}', {}, 400, "surrogate"),
    "a huge number": (SELECT, b'{"settings":{"maxTokens":1e999}}', {}, 400, "give a whole number"),
    "a wrong shape": (SELECT, b'{"settings":7,"pin":{"a":1}}', {}, 400, "give an object"),
    "too deep": (SELECT, b"[" * 9999 + b"]" * 9999, {}, 400, "levels of nesting"),
    "too many values": (SELECT, FLOOD, {}, 400, "values is over the limit"),
    "too many items": (SELECT, FLOOD[:140_008] + b"0]}", {}, 400, "items is over the limit"),
    "too large": (SELECT, bytes(2 * MIB + 1), {}, 400, "bytes is over the limit"),
    "a bomb": (
        SELECT,
        gzip.compress(bytes(9 * MIB)),
        {"content-encoding": "gzip"},
        400,
        "over the limit",
    ),
    "cut short": (
        SELECT,
        gzip.compress(b"{}")[:-4],
        {"content-encoding": "gzip"},
        400,
        "Content-Encoding",
    ),
    "a bad timeout": (SELECT, b"{}", {"connect-timeout-ms": "soon"}, 400, "whole number"),
    "a misspelt parameter": ("/v1/fit?maxtokens=9", b"{}", {}, 400, "is not a parameter"),
    "a bad parameter": ("/v1/fit?max_tokens=9k", b"{}", {}, 400, "whole number"),
    "a form": (SELECT, b"{}", {"content-type": "text/plain"}, 415, "application/json"),
    "a stream": (RPCS["WatchSession"].path, b"{}", {}, 501, "over gRPC"),
    "no such path": ("/select", b"{}", {}, 404, "/v1/fit"),
    "another origin": (SELECT, b"{}", {"origin": "https://example.com"}, 403, "web page"),
    "a sandboxed page": ("/v1/fit", b"{}", {"origin": "null"}, 403, "web page"),
    "a rebound name": (SELECT, b"{}", {"host": "example.com"}, 403, "as localhost"),
}


@pytest.mark.parametrize(
    ("path", "body", "headers", "status", "words"), REFUSED.values(), ids=REFUSED
)
def test_a_refusal_names_its_cause(http, path, body, headers, status, words):
    reply = http.post(path, content=body, headers=JSON | headers)
    assert reply.status_code == status and words in reply.json()["message"]


def test_no_page_is_given_leave_to_call(http):
    asked = {"origin": "https://example.com", "access-control-request-method": "POST"}
    reply = http.options(SELECT, headers=asked)
    assert reply.status_code == 403 and not [h for h in reply.headers if h.startswith("access-")]
    assert http.get(SELECT).status_code == 405


def test_an_upload_with_no_length_stops_at_the_limit(http):
    reply = http.post(SELECT, content=iter([bytes(MIB)] * 3), headers=JSON)
    assert reason_of(reply) == "LIMIT_EXCEEDED"


def test_a_deadline_ends_the_work(server, http, endpoint):
    endpoint.gate.clear()
    late = http.post(
        SELECT, json=waiting_request(uuid.uuid4().hex), headers={"connect-timeout-ms": "50"}
    )
    assert (late.status_code, reason_of(late)) == (504, "DEADLINE_EXCEEDED")
    eventually(server.is_idle)


@pytest.mark.timed
def test_a_hang_up_ends_the_work(server, http, endpoint):
    endpoint.gate.clear()
    with pytest.raises(httpx.ReadTimeout):
        http.post(SELECT, json=waiting_request(uuid.uuid4().hex), timeout=0.3)
    eventually(server.is_idle)
    assert server.metric("call_seconds_count", method="Select", outcome="CANCELLED") == 1


def test_a_call_under_way_finishes_when_the_server_stops(endpoint):
    endpoint.gate.clear()
    with (
        server_on(endpoint, http="127.0.0.1:0", max_calls=1) as server,
        ThreadPoolExecutor() as pool,
    ):
        url, request = server.url + SELECT, waiting_request(uuid.uuid4().hex)
        waiting = pool.submit(httpx.post, url, json=request, trust_env=False, timeout=60)
        eventually(lambda: server.metric("calls_in_progress"))
        assert httpx.post(url, json={}, trust_env=False).status_code == 429
        assert httpx.get(f"{server.url}/readyz", trust_env=False).text == "at its limit of calls\n"
        stopping = pool.submit(server.stop)
        probe = ["curl", "-s", "--noproxy", "*", f"{server.url}/readyz"]
        eventually(
            lambda: subprocess.run(probe, capture_output=True).stdout in (b"", b"stopping\n")
        )
        endpoint.gate.set()
        assert waiting.result().status_code == 200
        stopping.result()


def test_the_curl_examples_print_what_the_page_shows(server, http, tmp_path):
    page = (Path(__file__).parents[2] / "docs/http.md").read_text()
    examples = re.findall(r"```sh\n(curl .*?)```\n\n```json\n(.*?)```", page, re.S)
    assert len(examples) >= 3
    for command, shown in examples:
        command = command.replace("curl ", "curl --noproxy '*' ", 1).replace(
            "http://127.0.0.1:8080", server.url
        )
        printed = subprocess.run(command, shell=True, capture_output=True, check=True).stdout
        assert json.loads(printed) == json.loads(shown)
    # With a body this large, curl waits for leave to send it.
    (tmp_path / "large").write_text(json.dumps({"messages": [user("word " * 250_000)]}))
    large = ["--expect100-timeout", "60", "--max-time", "30", "--json", f"@{tmp_path}/large"]
    command = ["curl", "--noproxy", "*", "--fail", *large, server.url + RPCS["CountTokens"].path]
    assert (
        json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["tokens"]
        > 250_000
    )


@pytest.mark.parametrize("rest", [b"2\r\n{}\r\nzz\r\n", b"9\r\n{"], ids=["garbled", "cut short"])
def test_a_broken_upload_is_no_fault_of_the_servers(server, http, rest):
    head = f"POST {SELECT} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    with socket.create_connection(("127.0.0.1", http.base_url.port), timeout=30) as connection:
        connection.sendall(f"{head}Transfer-Encoding: chunked\r\n\r\n".encode())
        eventually(lambda: server.metric("calls_in_progress"))
        connection.sendall(rest)
        connection.shutdown(socket.SHUT_WR)
        connection.recv(4096)
    eventually(server.is_idle)
    assert "internal error" not in server.log
