"""A shape that no format knows is refused, and the error names the message."""

import pytest

import ctxsvc
from ctxsvc.adapters.providers import FORMATS
from tests.history.sketches import call_item, gemini, output_item, says

USER = says("user")
STRANGERS = {
    "pydantic ai": {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": "Hi."}]},
    "pydantic ai call": {"kind": "response", "parts": [{"part_kind": "tool-call", "args": {}}]},
    "telemetry": {"role": "user", "parts": [{"type": "text", "content": "Hi."}]},
    "log line": {"type": "user", "uuid": "1", "message": USER},
    "log line with an id": {"type": "message", "id": "1", "message": USER},
    "log line with a role": {"role": "user", "message": {"content": "Hi."}},
    "log payload": {"timestamp": "2026-01-01", "type": "response_item", "payload": USER},
    "log heading": {"type": "summary", "summary": "A chat.", "leafUuid": "1"},
    "log event": {"type": "queue-operation", "operation": "enqueue"},
    "langchain": {"type": "human", "content": "Hi."},
    "langchain stored": {"type": "ai", "data": {"content": "Hi."}},
    "langchain serialized": {"lc": 1, "type": "constructor", "id": ["AIMessage"], "kwargs": {}},
    "agents in javascript": {"type": "function_call", "callId": "x", "name": "search"},
    "table row": {"id": "1", "sender": "user", "text": "Hi."},
    "text for content": {"role": "user", "text": "Hi."},
}
every_stranger = pytest.mark.parametrize("stranger", STRANGERS.values(), ids=STRANGERS)


@every_stranger
@pytest.mark.parametrize("format", [None, *FORMATS])
def test_it_is_refused_in_any_format(stranger, format):
    with pytest.raises(ctxsvc.InvalidArgument, match=r"^messages\[0\].*no format has that shape"):
        ctxsvc.select([stranger, stranger], format=format)


@every_stranger
def test_the_first_that_does_not_fit_is_named(stranger):
    for before in ([USER, USER], [gemini("user", "Hi.")] * 2, [call_item("x"), output_item("x")]):
        with pytest.raises(ctxsvc.InvalidArgument, match=r"^messages\[2\]"):
            ctxsvc.select([*before, stranger, stranger])


def test_a_session_stores_none_of_them(client, name):
    session = client.session(name)
    session.append([USER])
    for stranger in STRANGERS.values():
        with pytest.raises(ctxsvc.InvalidArgument, match="no format has that shape"):
            session.append([stranger])
    assert session.select().messages == [USER]


@pytest.mark.parametrize(
    "messages",
    [
        [USER, {"type": "weather_report", "id": "wr_1", "sky": "clear"}, {"id": "msg_1"}, USER],
        [USER, call_item("x") | {"createdAt": 1}, output_item("x") | {"data": {}}],
        [gemini("user", {"hologram": {"uri": "a"}}), {"parts": [{"text": "Hi."}]}],
    ],
)
def test_new_items_parts_and_fields_of_a_known_format_pass(messages):
    assert ctxsvc.select(messages).messages == messages


STEPS = [
    {"type": "user_input", "content": [{"type": "text", "text": "Weather?"}]},
    {"type": "function_call", "id": "c", "name": "weather", "arguments": {}},
    {"type": "function_result", "call_id": "c", "name": "weather", "result": "Rain."},
    {"type": "model_output", "content": [{"type": "text", "text": "It rains."}]},
]


@pytest.mark.parametrize("format", [None, "openai_responses"])
@pytest.mark.parametrize(
    "fields",
    [
        *({"input": STEPS[start:]} for start in range(4)),
        {"input": "Weather?", "system_instruction": "Be brief."},
        {"input": "And now?", "previous_interaction_id": "v1_a"},
    ],
)
def test_a_gemini_interaction_is_refused_by_name(fields, format, client):
    for way in (ctxsvc, client):
        with pytest.raises(ctxsvc.InvalidArgument, match="Gemini's Interactions API"):
            way.fit({"model": "gemini-3-flash", **fields}, 1000, format=format)


def test_so_are_its_steps_alone():
    with pytest.raises(ctxsvc.InvalidArgument, match="Gemini's Interactions API"):
        ctxsvc.select(STEPS)
