"""The first release stored messages that it misread. Those sessions still open, whole."""

import json
import sqlite3
from contextlib import closing

import pytest

import ctxsvc
from ctxsvc.testing import Server
from tests.history.sketches import says

CALL = {"toolCallId": "x", "toolName": "find"}
AI_SDK = [
    says("user"),
    {"role": "assistant", "content": [{"type": "tool-call", **CALL, "input": {}}]},
    {
        "role": "tool",
        "content": [{"type": "tool-result", **CALL, "output": {"type": "text", "value": "ok"}}],
    },
]
BEDROCK = [
    {"role": "user", "content": [{"text": "Find it."}]},
    {"role": "assistant", "content": [{"toolUse": {"toolUseId": "x", "name": "f", "input": {}}}]},
    {"role": "user", "content": [{"toolResult": {"toolUseId": "x", "content": [{"text": "ok"}]}}]},
]
PYDANTIC_AI = [
    {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": "Find it."}]},
    {"kind": "response", "parts": [{"part_kind": "text", "content": "Found."}]},
    {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": "Thanks."}]},
]
# With the format that the release took each for.
STORED = {
    "ai_sdk": (AI_SDK, "openai_chat"),
    "bedrock": (BEDROCK, None),
    "unknown": (PYDANTIC_AI, "gemini"),
}


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    path = tmp_path_factory.mktemp("misread") / "store.db"
    with Server(store=f"sqlite:///{path}") as server, server.client() as client:
        for name in STORED:
            client.session(name).append([says("user")] * 3, ids=["0", "1", "2"])
    with closing(sqlite3.connect(path)) as database, database:
        for name, (messages, format) in STORED.items():
            meta = json.dumps({"typed": False} | ({"format": format} if format else {}))
            database.execute("UPDATE things SET meta = ? WHERE name = ?", [meta.encode(), name])
            database.executemany(
                "UPDATE items SET body = ? "
                "WHERE key = ? AND thing = (SELECT id FROM things WHERE name = ?)",
                [(b"-" + json.dumps(m).encode(), str(n), name) for n, m in enumerate(messages)],
            )
    with Server(store=f"sqlite:///{path}") as server, server.client() as client:
        yield client


@pytest.mark.parametrize("format", ["ai_sdk", "bedrock"])
def test_one_in_a_format_that_is_now_known_is_read_in_it(upgraded, format):
    session, (messages, _) = upgraded.session(format), STORED[format]
    selection = session.select()
    assert (selection.format, selection.messages) == (format, messages)
    session.append(messages)
    assert session.select().messages == messages * 2
    assert session.info().format == format


def test_one_in_no_format_can_be_listed_and_emptied_but_is_not_selected_from(upgraded):
    session = upgraded.session("unknown")
    assert [record.message for record in session.records()] == PYDANTIC_AI
    with pytest.raises(ctxsvc.InvalidArgument, match=r"messages\[0\]"):
        session.select()
    session.remove(["0", "1", "2"])
    assert session.records() == []
