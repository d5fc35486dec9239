import json

import pytest

from ctxsvc.adapters.files.conversations import read_conversations
from ctxsvc.errors import InvalidArgument, LimitExceeded
from tests.shared_data import DATA, needs_samples

CHAT = [
    {"role": "user", "content": "a\u2028b", "n": 2**80 + 1},
    {"role": "assistant", "content": None},
]
BODY = {"messages": CHAT}


def lines(*values, **options):
    return "\n\n".join(json.dumps(value, ensure_ascii=False, **options) for value in values)


@pytest.mark.parametrize(
    ("text", "count"),
    [
        (lines(CHAT), 1),
        (lines(BODY), 1),
        (lines(*CHAT), 1),
        (lines(*CHAT, indent=2), 1),
        (lines({"history": CHAT}), 1),
        (lines({"Messages": CHAT}), 1),
        (lines([BODY, BODY]), 2),
        (lines([CHAT, CHAT]), 2),
        (lines(BODY, CHAT), 2),
        (lines({"conversations": [BODY, BODY]}), 2),
        (lines(BODY, indent=1) + "\ufeff" + lines(BODY), 2),
    ],
)
def test_forms(saved, text, count):
    assert [c.messages for c in read_conversations(saved(text))] == [CHAT] * count


@pytest.mark.parametrize(
    ("key", "system"),
    [
        ("messages", "system"),
        ("input", "instructions"),
        ("contents", "systemInstruction"),
        ("contents", "system_instruction"),
    ],
)
def test_request_bodies_alone_and_in_a_batch(saved, key, system):
    body = {key: CHAT, system: [{"text": "Be brief."}], "tools": [{"name": "f"}], "model": "m"}
    found = read_conversations(saved(lines({"id": 7, **body}, {"custom_id": "b", "body": body})))
    assert [(c.id, c.source.split(", ")[-1]) for c in found] == [("7", "line 1"), ("b", "line 3")]
    for c in found:
        assert (c.messages, c.list_key, c.model) == (CHAT, key, "m")
        assert (c.system, c.tools) == (body[system], body["tools"])


@pytest.mark.parametrize(
    ("value", "messages"),
    [
        ({"input": "Hi"}, [{"role": "user", "content": "Hi"}]),
        ({"contents": "Hi"}, [{"role": "user", "parts": [{"text": "Hi"}]}]),
        (CHAT[0], CHAT[:1]),
        ([], []),
    ],
)
def test_short_forms(saved, value, messages):
    assert [c.messages for c in read_conversations(saved(lines(value)))] == [messages]


def test_a_tool_call_with_an_input_is_a_message(saved):
    items = [CHAT[0], {"type": "custom_tool_call", "call_id": "1", "input": "ls"}]
    assert [c.messages for c in read_conversations(saved(lines(*items)))] == [items]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (" \n", "is empty"),
        ('{"role": "user"}\n{"role": }', "line 2, column 10: is not valid JSON"),
        ('[\n{"role": "user"},\n]', "line [23], column .*remove the comma"),
        ('[{"role": "us', "ends too soon"),
        ("[{'role': 1}]", "double quotes"),
        ('{"a": 1}', "holds no conversation"),
        ('{"messages": 3}', '"messages" is an int'),
        ('{"messages": [], "model": 3}', '"model" is an int'),
        ('[{"role": "user"}, "hi"]', "item 2: is a str"),
        (lines(BODY, CHAT[0]), "line 3: is not a conversation"),
        pytest.param(f"[{'9' * 5000}]", "digits", id="endless integer"),
    ],
)
def test_faults_are_placed(saved, text, problem):
    with pytest.raises(InvalidArgument, match=problem):
        read_conversations(saved(text))


def nested(depth):
    return '{"role": "[[", "content":\n' + "[" * (depth - 1) + "]" * (depth - 1) + "}"


@pytest.mark.parametrize("depth", [129, 100_000])
def test_nesting_is_limited(saved, depth):
    assert read_conversations(saved(nested(128)))[0].messages == [json.loads(nested(128))]
    with pytest.raises(LimitExceeded, match=r"line 2, column 128: .* 128"):
        read_conversations(saved(nested(depth)))


@needs_samples
def test_recorded_transcripts_come_back_untouched():
    paths = sorted(DATA.glob("transcripts/*/*.jsonl"))
    assert paths
    for path in paths:
        bodies = [json.loads(line) for line in path.read_bytes().splitlines()]
        expected = [(body["source"], body.get("messages") or body["input"]) for body in bodies]
        assert [(c.id, c.messages) for c in read_conversations(path)] == expected
