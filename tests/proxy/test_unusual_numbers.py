"""A number that no float holds comes out as it went in, whichever way it comes."""

import json
import math
import subprocess
import sys
from dataclasses import dataclass

import httpx
import pytest

import ctxsvc
from ctxsvc.base import jsontext
from ctxsvc.testing import Server
from tests.history.sketches import says, thinking, tool_result, tool_use, words
from tests.proxy import histories
from tests.proxy.histories import BUDGET

NUMBERS = [
    *("1e400", "-1E+400", "1e-400", "1e99999999999999999999", "NaN", "Infinity", "-Infinity"),
    *("0.1000000000000000000001", "1234567890.123456789", "9007199254740993.0"),
    *("9007199254740993e0", str(2**64), str(-(2**63) - 1), "9" * 400),
]
LISTED = f"[{','.join(NUMBERS)}]"


def body_text():
    """They stand beside the messages, in a message that is marked, and in one that is cut."""
    body = histories.claude(0, metadata={"n": "@"})
    body["messages"] += [
        says("assistant", [tool_use("a") | {"input": {"n": "@"}}]),
        says("user", [tool_result("a", words(3 * BUDGET)) | {"n": "@"}]),
    ]
    body["messages"][0]["n"] = "@"
    return json.dumps(body).replace('"@"', LISTED)


def check(text):
    assert text.count(LISTED) == 4
    assert len(text) < len(body_text())


def test_over_http():
    with Server(http="127.0.0.1:0") as server, httpx.Client(trust_env=False) as http:
        headers, body = {"Content-Type": "application/json"}, body_text()
        url = f"{server.url}/v1/fit?max_tokens={BUDGET}"
        check(http.post(url, content=body, headers=headers).text)


def test_through_the_proxy(post, account):
    post("/v1/messages", body_text().encode())
    check(account.received[0].body.decode())


def test_over_grpc_and_in_a_session(client, name):
    body = jsontext.loads(body_text().encode())
    check(jsontext.dumps(client.fit(body, BUDGET).body).decode())
    chat = client.session(name)
    chat.create(max_tokens=BUDGET)
    chat.append(body["messages"])
    check(jsontext.dumps(body | {"messages": chat.select().messages}).decode())


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_in_a_file(tmp_path, flags):
    (file := tmp_path / "body.json").write_text(body_text())
    command = [sys.executable, "-m", "ctxsvc", "fit", file, f"--max-tokens={BUDGET}", *flags]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    check(printed.partition('"body":')[2] if flags else printed)


@pytest.mark.parametrize("number", NUMBERS)
@pytest.mark.parametrize("beside", ["null", '"\\ud800"'])
def test_each_alone(number, beside):
    text = f'{{"a":{beside},"n":{number}}}'.encode()
    assert jsontext.dumps(jsontext.loads(text)) == text


@pytest.mark.parametrize("number", ["0.5", "1.50", "1700000000.123456", "1.2345678901234566e-7"])
def test_an_ordinary_number_is_an_ordinary_float(number):
    assert type(jsontext.loads(number.encode())) is float


@pytest.mark.parametrize("number", NUMBERS[:-1])  # the last is long enough to be what is cut
def test_in_a_value_that_is_shortened(number):
    response = {"n": jsontext.loads(number.encode()), "output": words(3000)}
    body = histories.gemini(1)
    body["contents"][-1]["parts"][0]["functionResponse"]["response"] = response
    for strategy in ("stable", "agent"):
        sent = jsontext.dumps(ctxsvc.fit(body, 1500, strategy=strategy).body).decode()
        assert f'"n":{number},' in sent and len(sent) < 10_000


def test_pythons_own_floats_do_not_become_null(client):
    @dataclass
    class Block:
        type: str = "other"
        n: float = math.inf

    messages = [says("user", [Block()]), says("assistant", [thinking()]) | {"n": math.nan}]
    body = {"model": "claude-sonnet-4-5", "messages": [*messages, says("user")], "n": -math.inf}
    for way in (ctxsvc, client):
        sent = jsontext.dumps(way.fit(body).body)
        assert all(each in sent for each in (b":Infinity", b":NaN", b":-Infinity"))


def test_an_integer_too_long_to_read_is_refused():
    with pytest.raises(ctxsvc.InvalidArgument, match="4300 digits"):
        jsontext.loads(b"9" * 5000)
