"""A long message that is held as JSON text is read and cut as its objects would be."""

import json
import random

import orjson
import pytest

import ctxsvc
from ctxsvc.adapters.providers.values import as_object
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


HISTORIES = {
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
