"""A long message that is held as JSON text is read and cut as its objects would be."""

import json
import random
import re

import orjson
import pytest

import ctxsvc
from ctxsvc.adapters.providers.body_text import read_body
from ctxsvc.adapters.providers.values import as_object
from ctxsvc.base.limits import DEFAULT_LIMITS
from ctxsvc.history import json_messages
from ctxsvc.history.json_messages import JSON_TEXT, for_reading
from tests.large_results import JSON_SHAPES, request_with

ROWS = [{"id": number, "note": f"cat {number}\n🙂 \\ é", "ok": True} for number in range(400)]
TEXT = "".join(f'line {number} of the log, with "é" and 🙂\n' for number in range(400))
ASKED = {"role": "user", "content": "And cat 77?"}


def gemini(result):
    response = {"functionResponse": {"name": "f", "response": {"found": result}}}
    return [
        {"role": "user", "parts": [{"text": "Find it."}]},
        {"role": "model", "parts": [{"functionCall": {"name": "f", "args": {"rows": ROWS[:9]}}}]},
        {"role": "user", "parts": [response]},
    ]


def bedrock(result):
    content = [{"json": result}, {"text": TEXT}]
    return [
        {"role": "user", "content": [{"text": "Find it."}]},
        {
            "role": "assistant",
            "content": [{"toolUse": {"toolUseId": "c", "name": "f", "input": {}}}],
        },
        {"role": "user", "content": [{"toolResult": {"toolUseId": "c", "content": content}}]},
    ]


def ai_sdk(output):
    call = {"toolCallId": "c", "toolName": "f"}
    return [
        ASKED,
        {"role": "assistant", "content": [{"type": "tool-call", **call, "input": {}}]},
        {"role": "tool", "content": [{"type": "tool-result", **call, "output": output}]},
    ]


def anthropic(*texts):
    ids = [f"c{number}" for number in range(len(texts))]
    calls = [{"type": "tool_use", "id": key, "name": "f", "input": {}} for key in ids]
    results = [
        {"type": "tool_result", "tool_use_id": key, "content": text}
        for key, text in zip(ids, texts, strict=True)
    ]
    return [ASKED, {"role": "assistant", "content": calls}, {"role": "user", "content": results}]


def openai_chat(result):
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    return [
        ASKED,
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": result},
    ]


HISTORIES = {
    "anthropic object": anthropic({"rows": ROWS}),
    "chat object": orjson.loads(request_with({"rows": ROWS}))["messages"][:3],
    "chat, with the keys of ai_sdk 4": openai_chat({"result": ROWS}),
    "chat, with the keys of ai_sdk": openai_chat({"output": {"type": "json", "value": ROWS}}),
    "chat, with the keys of bedrock": openai_chat({"toolResult": {"content": [{"json": ROWS}]}}),
    "gemini": gemini(ROWS),
    "gemini text": gemini(TEXT),
    "bedrock": bedrock({"rows": ROWS}),
    "ai_sdk": ai_sdk({"type": "json", "value": ROWS}),
    "ai_sdk parts": ai_sdk({"type": "content", "value": [{"type": "text", "text": TEXT}] * 2}),
    "anthropic": anthropic(TEXT, TEXT[:900], json.dumps(ROWS)),
}


@pytest.fixture
def all_are_long(monkeypatch):
    monkeypatch.setattr(json_messages, "_LONG", 400)
    monkeypatch.setattr(json_messages, "_SLICE", 37)


@pytest.mark.parametrize("ensure_ascii", [False, True])
@pytest.mark.parametrize("budget", [2000, 10**6])
@pytest.mark.parametrize("name", HISTORIES)
def test_it_is_cut_and_marked_as_its_objects_are(all_are_long, name, budget, ensure_ascii):
    messages = HISTORIES[name]
    texts = [json.dumps(each, ensure_ascii=ensure_ascii).encode() for each in messages]
    asked = {"max_tokens": budget, "strategy": "agent", "cache_breakpoints": True}
    model = None if name.startswith("gemini") else "claude-sonnet-4-5"
    expected = ctxsvc.select(messages, model=model, **asked)
    found = ctxsvc.select(texts, model=model, **asked)
    assert (expected.messages != messages) >= (budget == 2000)
    assert list(map(orjson.loads, found.messages)) == expected.messages
    assert found.tokens == expected.tokens


def test_a_long_result_is_not_made_into_objects():
    [*_, message] = gemini(ROWS * 40)
    [part] = for_reading(json.dumps(message, indent=1).encode())["parts"]
    assert part["functionResponse"]["response"] == orjson.dumps({"found": ROWS * 40}).decode()


@pytest.mark.parametrize("name", ["gemini", "bedrock", "ai_sdk"])
def test_each_formats_long_result_is_read_as_text(all_are_long, name):
    read = for_reading(orjson.dumps(HISTORIES[name][-1]))
    assert orjson.dumps(orjson.dumps(ROWS).decode())[1:-1] in orjson.dumps(read)


@pytest.mark.parametrize("number", ["1e-05", "-1.5E3", "0.000001", "2.50", "1e22", "1.0"])
def test_a_handle_works_however_a_number_was_spelled(all_are_long, number):
    spelled = gemini([*ROWS, "1e-05", True, orjson.Fragment(number), 100, orjson.Fragment(number)])
    texts = list(map(orjson.dumps, spelled))
    sent = ctxsvc.select(texts, max_tokens=2000, strategy="agent").messages[-1].decode()
    handle = re.search(r"cut:\w+", sent)[0]
    assert ctxsvc.fetch(list(map(json.loads, texts)), handle) == ctxsvc.fetch(texts, handle)


def test_a_short_result_is_searched_whole_beside_a_huge_one(client, name):
    messages = anthropic("x " * 2**20, "The last of the lines in it names the okapi")
    client.session(name).append(messages)
    [hit] = client.search_sessions("okapi", prefix=name, limit=1)
    assert hit.text.endswith("the okapi")


def any_value(chance, depth=0):
    if depth > 3 or chance.random() < 0.3:
        units = ["a", "é", "🙂", "\\", '"', "\n", "中", "u", "d83d", " ", ":", "]"]
        return "".join(chance.choices(units, k=chance.choice([1, 30, 600])))
    members = [any_value(chance, depth + 1) for _ in range(chance.randrange(4))]
    if chance.random() < 0.5:
        return members
    return {any_value(chance, 9): member for member in members}


@pytest.mark.parametrize("seed", range(40))
def test_any_other_value_comes_through_whole(all_are_long, seed):
    chance = random.Random(seed)
    message = {"role": "user", "content": any_value(chance), "more": any_value(chance)}
    text = json.dumps(message, ensure_ascii=seed % 2, indent=seed % 3 or None).encode()
    assert for_reading(text) == message
    outline, closed = JSON_TEXT.outline(text)
    assert orjson.loads(closed(outline | {"added": 1})) == message | {"added": 1}


@pytest.mark.parametrize("fault", [b"\xff", b"\\x", b'"', b"\n"])
@pytest.mark.parametrize("name", ["gemini", "anthropic"])
def test_a_fault_inside_a_long_value_is_refused(all_are_long, name, fault):
    text = orjson.dumps(HISTORIES[name][-1])
    at = text.rindex(b"cat 3")
    with pytest.raises(ctxsvc.InvalidArgument, match=r"messages\[2\]: is not valid JSON"):
        as_object(text[:at] + fault + text[at:], 2)


def test_a_huge_result_that_was_dropped_is_fetched_whole():
    result = JSON_SHAPES["rows with an emoji"](2**20 + 2**16)
    messages = orjson.loads(request_with(result, *["word " * 300] * 30))["messages"]
    selection = ctxsvc.select(messages, max_tokens=1500, strategy="agent")
    assert 2 not in selection.kept
    note = next(m["content"] for m in selection.messages if "left out (" in (m["content"] or ""))
    fetched = ctxsvc.fetch(messages, note.partition("left out (")[2].partition(")")[0])
    assert result.replace("\\u00e9", "é") in fetched


def test_a_long_blank_text_is_still_seen_to_be_blank(all_are_long):
    outline, _ = JSON_TEXT.outline(orjson.dumps({"role": "user", "content": " \n" * 900}))
    assert outline["content"].isspace()


def test_messages_that_the_named_format_would_not_read_must_still_be_json():
    with pytest.raises(ctxsvc.InvalidArgument, match="not valid JSON"):
        read_body(b'{"input": "a", "messages": [{oops}]}', "openai_responses", DEFAULT_LIMITS)
