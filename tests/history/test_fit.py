"""A whole request body goes in, and comes out with only its messages changed."""

import copy
import json

import pytest

import ctxsvc
from tests.history.sketches import gemini, says, text, thinking, tool_result, tool_use, words
from tests.shared_data import DATA, needs_samples

SCHEMA = {"type": "object", "properties": {f"f{n}": {"description": words(30)} for n in range(30)}}
MARK = {"type": "ephemeral"}


@pytest.fixture(params=["in process", "client"])
def door(request, client):
    return client if request.param == "client" else ctxsvc


def turns(count, say=says, roles=("user", "assistant"), size=100):
    return [say(roles[n % 2], f"Turn {n}. {words(size)}") for n in range(2 * count + 1)]


def claude(messages, **more):
    return {"model": "claude-sonnet-4-5", "max_tokens": 1000, "messages": messages, **more}


def converse(role, said):
    return {"role": role, "content": [{"text": said}]}


BODIES = {
    "openai_chat": (
        "messages",
        {"model": "gpt-4o", "messages": turns(40), "seed": 2**70, "temperature": 1.0},
        {
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "x", "schema": SCHEMA},
            }
        },
    ),
    "openai_responses": (
        "input",
        {"model": "gpt-5", "input": turns(40), "instructions": "Be brief.", "store": False},
        {"text": {"format": {"type": "json_schema", "name": "x", "schema": SCHEMA}}},
    ),
    "anthropic": (
        "messages",
        claude(turns(40), system="Be brief.", metadata={"user_id": "7"}),
        {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}},
    ),
    "bedrock": (
        "messages",
        {"modelId": "meta.llama3-3-70b-instruct-v1:0", "messages": turns(40, converse)},
        {"toolConfig": {"tools": [{"toolSpec": {"name": "x", "inputSchema": {"json": SCHEMA}}}]}},
    ),
    "gemini": (
        "contents",
        {"contents": turns(40, gemini, ("user", "model")), "safetySettings": []},
        {"tools": [{"functionDeclarations": [{"name": "x", "parameters": SCHEMA}]}]},
    ),
}


def without_marks(messages):
    def bare(message):
        if not isinstance(message.get("content"), list | str):
            return message
        content = message["content"]
        blocks = [text(content)] if isinstance(content, str) else content
        blocks = [{k: v for k, v in b.items() if k != "cache_control"} for b in blocks]
        return message | {"content": [block for block in blocks if "cachePoint" not in block]}

    return list(map(bare, messages))


def marked(fitted):
    return [n for n, message in enumerate(fitted.messages) if "ephemeral" in json.dumps(message)]


@pytest.mark.parametrize("format", BODIES)
def test_only_the_messages_change_and_all_that_is_billed_is_charged(door, format):
    key, plain, billed = BODIES[format]
    body = plain | billed
    before = copy.deepcopy(body)
    fitted = door.fit(body, max_tokens=5000)
    assert body == before
    assert (fitted.format, fitted.strategy) == (format, "agent")
    assert list(fitted.body) == list(body)
    assert all(fitted.body[name] is body[name] for name in body if name != key)
    assert fitted.body[key] == fitted.messages
    assert 3 < len(fitted.kept) < len(body[key])
    assert fitted.tokens == ctxsvc.fit(fitted.body, 10**6).tokens <= 5000
    assert door.fit(body, 10**6).tokens > door.fit(plain, 10**6).tokens + 900
    assert fitted == ctxsvc.fit(body, max_tokens=5000)


def test_the_raw_rpc_answers_with_the_body_as_json(server):
    import grpc

    from ctxsvc.v1 import history_pb2, history_pb2_grpc

    body = BODIES["openai_chat"][1]
    request = history_pb2.FitRequest(body_json=json.dumps(body), settings={"max_tokens": 900})
    with grpc.insecure_channel(server.address) as channel:
        reply = history_pb2_grpc.HistoryServiceStub(channel).Fit(request, timeout=30)
    assert json.loads(reply.body_json) == ctxsvc.fit(body, 900).body


@pytest.mark.parametrize(
    ("model", "cap", "budget"),
    [
        ("gpt-4", {"max_tokens": 2000}, 8192 - 2000 - 163),
        ("gpt-4", {}, 8192 - 2048 - 163),
        ("openai/gpt-4o-2024-08-06", {"max_completion_tokens": 16_000}, 128_000 - 16_000 - 2560),
        ("gpt-5", {"max_completion_tokens": 1000}, 272_000 - 8000),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", {}, 200_000 - 4096 - 4000),
    ],
)
def test_with_no_budget_it_takes_the_window_less_the_reply_and_a_margin(door, model, cap, budget):
    body = {"model": model, "messages": [says("user", words(400_000))], **cap}
    with pytest.raises(ctxsvc.BudgetTooSmall, match=f"max_tokens: {budget:,} cannot"):
        door.fit(body)


def test_a_table_of_models_overrides_the_window(tmp_path):
    (tmp_path / "models.toml").write_text(
        '[[model]]\nnames = ["gpt-4o"]\nlike = "gpt-4o"\ncontext_window = 4000\n'
    )
    models = ctxsvc.load_models(tmp_path / "models.toml")
    assert 1500 < ctxsvc.fit(BODIES["openai_chat"][1], models=models).tokens < 3000


@pytest.mark.parametrize(
    ("more", "why"),
    [
        ({"model": "homemade-7b"}, "is not known"),
        ({"model": "gpt-4", "max_tokens": 9000}, "no room"),
    ],
)
def test_with_no_usable_window_nothing_is_cut_and_that_is_said(door, more, why):
    body = {"messages": turns(60), **more}
    fitted = door.fit(body)
    assert fitted.body == body
    assert why in fitted.warnings[-1]


def test_select_with_no_budget_says_when_it_passes_the_window(door):
    messages = [says("user", words(237_000))]
    [warning] = door.select(messages, model="gpt-4o").warnings
    assert "passes the model's window of 128,000" in warning
    assert door.select(messages, model="gpt-4.1").warnings == []


@pytest.mark.parametrize(
    "body",
    [
        claude(
            [says("user", [tool_result("x", words(900))])], thread={"type": "continue", "id": "t"}
        ),
        {"model": "gpt-5", "previous_response_id": "r", "input": turns(9)},
        {"model": "gpt-5", "conversation": "c"},
        {"cachedContent": "cachedContents/c", "contents": turns(9, gemini, ("user", "model"))},
    ],
)
def test_a_body_that_continues_the_providers_state_is_left_alone(door, body):
    fitted = door.fit(body, max_tokens=100)
    assert fitted.body == body
    assert "the provider holds" in fitted.warnings[0]


def test_a_string_input_stays_a_string(door):
    assert door.fit({"model": "gpt-5", "input": "Hello."}).body["input"] == "Hello."


@pytest.mark.parametrize(
    ("body", "arguments", "fault"),
    [
        ([says("user")], {}, "body: is a list"),
        ([says("user")], {"format": "anthropic"}, "body: is a list"),
        ({"prompt": "Hello."}, {}, "no messages"),
        ({"messages": "Hello."}, {}, "messages: is a str"),
        ({"messages": []}, {"format": "message"}, "no provider takes"),
    ],
)
def test_what_is_no_request_is_refused(door, body, arguments, fault):
    with pytest.raises(ctxsvc.InvalidArgument, match=fault):
        door.fit(body, **arguments)


def test_breakpoints_stand_at_the_end_the_last_requests_end_and_the_opening(door):
    fitted = door.fit(claude(turns(5)))
    assert marked(fitted) == [0, 8, 10]
    assert fitted.messages[10]["content"][-1]["cache_control"] == MARK
    assert without_marks(fitted.messages) == without_marks(turns(5))
    assert door.fit(claude(turns(5)), cache_breakpoints=False).body == claude(turns(5))
    assert door.fit({"model": "gpt-4o", "messages": turns(5)}).messages == turns(5)


def test_each_request_finds_a_breakpoint_that_the_one_before_wrote():
    history, written = turns(60), set()
    for end in range(1, len(history) + 1, 2):
        fitted = ctxsvc.fit(claude(history[:end]), max_tokens=4000)
        bare = without_marks(fitted.messages)
        prefixes = {json.dumps(bare[: position + 1]) for position in marked(fitted)}
        assert end <= 3 or prefixes & written  # a first request writes none
        written |= prefixes


def test_one_stands_before_the_recalled_block():
    fitted = ctxsvc.fit(claude(turns(60)), max_tokens=4000, query="Turn 7")
    assert "Quoted from earlier" in repr(fitted.messages[-2])
    assert len(fitted.messages) - 3 in marked(fitted)


@pytest.mark.parametrize(
    ("own", "more", "expected"),
    [
        ({2: MARK}, {}, [0, 2, 8, 10]),
        ({10: MARK}, {}, [10]),
        ({2: MARK, 4: MARK, 6: MARK}, {}, [2, 4, 6, 10]),
        ({2: MARK, 4: MARK}, {"system": [text() | {"cache_control": MARK}]}, [2, 4, 10]),
        ({}, {"tools": [{"name": "x", "input_schema": {}, "cache_control": MARK}] * 4}, []),
        ({}, {"tools": [{"name": "x", "input_schema": {"cache_control": MARK}}] * 4}, [0, 8, 10]),
        ({}, {"cache_control": MARK}, [0, 8]),
        ({}, {"cache_control": MARK | {"ttl": "1h"}}, [0, 8]),
        ({4: MARK | {"ttl": "1h"}}, {}, [0, 4, 8, 10]),
    ],
)
def test_they_go_around_the_callers_own_and_within_four(door, own, more, expected):
    messages = turns(5)
    for position, mark in own.items():
        messages[position] = says("user", [text() | {"cache_control": mark}])
    fitted = door.fit(claude(messages, **more))
    assert marked(fitted) == expected
    assert all(fitted.messages[position] is messages[position] for position in own)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", [0, 6, 8]),
        ("meta.llama3-3-70b-instruct-v1:0", []),
    ],
)
def test_bedrock_gets_cache_points_for_the_models_that_take_them(door, model, expected):
    image = {"image": {"format": "png", "source": {"bytes": b"not really a picture"}}}
    messages = turns(9, converse)[:9]
    messages[0]["content"].insert(0, image)
    fitted = door.fit({"modelId": model, "messages": messages}, 50_000)
    point = {"cachePoint": {"type": "default"}}
    assert [n for n, each in enumerate(fitted.messages) if point in each["content"]] == expected
    assert without_marks(fitted.messages) == messages


def test_none_goes_on_thinking_or_on_empty_text():
    for last in (thinking(), text(" ")):
        assert marked(ctxsvc.fit(claude([says("user"), says("assistant", [last])]))) == [0]


def test_select_a_session_and_assemble_place_them_when_asked(client, name):
    messages = [*turns(2), says("assistant", [tool_use("x")]), says("user", [tool_result("x")])]
    client.session(name).create(cache_breakpoints=True)
    client.session(name).append(messages)
    assert marked(ctxsvc.select(messages)) == []
    for selection in (
        ctxsvc.select(messages, cache_breakpoints=True),
        client.select(messages, cache_breakpoints=True),
        client.session(name).select(),
        client.assemble(session=name),
    ):
        assert marked(selection) == [0, 4, 6]


@needs_samples
def test_every_recorded_body_passes_through_unchanged():
    with (DATA / "billed/pydantic-ai.jsonl").open(encoding="utf-8") as lines:
        records = list(map(json.loads, lines))
    assert len(records) == 1049
    for record in records:
        body = copy.deepcopy(record["body"])
        fitted = ctxsvc.fit(body, model=record["model"], cache_breakpoints=False)
        assert fitted.body == body == record["body"], record["source"]
        assert {decision.fate for decision in fitted.decisions} <= {"kept"}, record["source"]
        with_marks = ctxsvc.fit(body, model=record["model"])
        assert without_marks(with_marks.messages) == without_marks(fitted.messages)
        assert json.dumps(with_marks.body).count('"ephemeral"') <= 4
