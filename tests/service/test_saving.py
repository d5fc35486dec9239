"""`save` and `cold_at` mean the same by every way in, and a session finds its own pauses."""

import json
import math

import httpx
import pytest

import ctxsvc
from ctxsvc.history.pauses import cold_lengths
from ctxsvc.testing import Server
from tests.proxy import histories

MODEL, DAYS = "claude-sonnet-4-5", 2 * 86_400
BODY = histories.claude(60)
MESSAGES, COLD_AT = BODY["messages"], [113]
CAREFUL = {"model": MODEL, "save": "careful"}


@pytest.fixture(scope="module")
def server():
    with Server(http="127.0.0.1:0") as running:
        yield running


@pytest.fixture(scope="module")
def expected():
    cut = ctxsvc.select(MESSAGES, cold_at=COLD_AT, **CAREFUL)
    assert cut.tokens < ctxsvc.select(MESSAGES, **CAREFUL).tokens
    return cut.messages


def post(server, **parameters):
    return httpx.post(f"{server.url}/v1/fit", json=BODY, params=parameters, trust_env=False)


async def test_every_stateless_way_makes_the_same_cold_cut(server, client, expected):
    asked = CAREFUL | {"cold_at": COLD_AT}
    unmarked = asked | {"cache_breakpoints": False}
    async with ctxsvc.AsyncClient(server.address) as awaited:
        assert (await awaited.select(MESSAGES, **asked)).messages == expected
    assert ctxsvc.fit(BODY, **unmarked).messages == expected
    assert client.fit(BODY, **unmarked).messages == expected
    assert client.select(MESSAGES, **asked).messages == expected
    assert client.select_batch([{"messages": MESSAGES, **asked}])[0].messages == expected
    assert client.assemble(MESSAGES, **asked).messages == expected
    assert post(server, **unmarked).json()["body"]["messages"] == expected


def test_a_session_cuts_after_a_pause_and_keeps_that_cut(server, client, name, expected):
    chat = client.session(name)
    chat.create(**CAREFUL)
    for size, message in enumerate(MESSAGES, 1):
        server.clock.advance(DAYS if size in COLD_AT else 5)
        chat.append(message)
        if size % 2:
            stateless = ctxsvc.select(MESSAGES[:size], cold_at=COLD_AT, **CAREFUL)
            assert chat.select().messages == stateless.messages
    server.clock.advance(DAYS)
    server.stop()
    server.start()
    assert chat.select().messages == expected
    assert client.assemble(session=name).messages == expected
    assert chat.fork(f"{name}-fork").select().messages == expected
    assert chat.select(save="off").messages == MESSAGES


@pytest.mark.parametrize(
    ("roles", "times", "cold"),
    [
        ("uauau", [0, 1, 500, 501, 502], (3,)),
        ("uauau", [0, 500, 500, 501, 501], (3,)),  # each reply is stored with its result
        ("uauau", [0, 500, 501, 502, 503], ()),  # the first request may have been sent late
        ("uaauua", [0, 1, 2, 3, 500, 501], (5,)),
        ("uaua", [0, 1, 2, 500], ()),
        ("uu", [0, 500], ()),
        ("uauau", [0, math.nan, 500, 501, math.nan], ()),
        ("", [], ()),
    ],
)
def test_a_request_is_cold_if_its_times_show_a_pause(roles, times, cold):
    assert cold_lengths([role == "a" for role in roles], times.__getitem__, 300) == cold


@pytest.mark.parametrize(
    "bad", [{"save": "all"}, {"save": True}, {"cold_at": 3}, {"cold_at": [-1]}, {"cold_at": [1.5]}]
)
def test_a_bad_value_is_named(server, client, name, bad):
    [field] = bad
    calls = [(ctxsvc.fit, BODY), (client.fit, BODY)]
    calls += [(call, MESSAGES) for call in (ctxsvc.select, client.select, client.assemble)]
    for call, given in calls:
        with pytest.raises(ctxsvc.InvalidArgument, match=f"^{field}"):
            call(given, **bad)
    if bad != {"cold_at": 3}:  # which is how a query gives a list of one
        reply = post(server, **bad)
        assert reply.status_code == 400 and field in reply.text


def test_a_session_takes_no_cold_at(client, name):
    client.session(name).append(MESSAGES)
    with pytest.raises(ctxsvc.InvalidArgument, match="its messages' times"):
        client.session(name).select(cold_at=[3])
    with pytest.raises(ctxsvc.InvalidArgument, match="its messages' times"):
        client.assemble(session=name, cold_at=[3])


THINKING, RESULTS = {"type": "clear_thinking_20251015"}, {"type": "clear_tool_uses_20250919"}


def bedrock(rounds, **native):
    messages = [{"role": "user", "content": [{"text": histories.TASK}]}]
    for number in range(rounds):
        call = {"toolUseId": f"t{number}", "name": "read_log", "input": {}}
        result = {"toolUseId": f"t{number}", "content": [{"text": histories.page(number)}]}
        messages.append({"role": "assistant", "content": [{"toolUse": call}]})
        messages.append({"role": "user", "content": [{"toolResult": result}]})
    return {"modelId": MODEL, "messages": messages, "additionalModelRequestFields": native}


@pytest.mark.parametrize(
    ("body_after", "fields", "may_drop"),
    [
        (histories.responses, {"truncation": "disabled", "context_management": []}, False),
        (histories.responses, {"truncation": "auto"}, True),
        (histories.responses, {"context_management": [{"type": "compaction"}]}, True),
        (histories.claude, {"context_management": None}, False),
        (histories.claude, {"context_management": {"edits": [THINKING]}}, False),
        (histories.claude, {"context_management": {"edits": [THINKING, RESULTS]}}, True),
        (histories.claude, {"context_management": {"edits": 7}}, True),
        (histories.claude, {"context_management": "new"}, True),
        (bedrock, {}, False),
        (bedrock, {"context_management": {"edits": [RESULTS]}}, True),
    ],
)
def test_nothing_points_at_what_the_provider_may_drop(monkeypatch, body_after, fields, may_drop):
    page = histories.page(0)
    monkeypatch.setattr(histories, "page", lambda _: page)
    sent = json.dumps(ctxsvc.fit(body_after(2, **fields), save="lossless").body)
    assert sent.count(json.dumps(page)) == 1 + may_drop
