"""`ctxsvc session` and `ctxsvc assemble`."""

import json
import os
from dataclasses import replace
from pathlib import Path

import pytest

import ctxsvc
from ctxsvc.cli.commands import demo_samples
from tests.cli.files import HOSTILE, MESSAGES, write

TYPED = [
    ctxsvc.Message("user", HOSTILE, id="own", name="a", timestamp=1.5, importance=0.5, pinned=True),
    ctxsvc.Message("assistant", tool_calls=[ctxsvc.ToolCall("c", "look", "{}")], token_count=7),
    ctxsvc.Message("tool", "found", tool_call_id="c"),
]
ANTHROPIC = [{"role": role, "content": "Hi", "n": 10**30} for role in ("user", "assistant", "user")]


def state(session):
    info = replace(session.info(), name="", revision=0, created_at=0, updated_at=0)
    return info, session.records(), session.select().messages


@pytest.mark.parametrize(
    ("messages", "settings"),
    [
        (MESSAGES, {"strategy": "summary", "options": {"summary": {"keep_recent": 2}}}),
        (TYPED, {"ttl": 90_000.5, "max_tokens": 900, "reserve_tokens": 0}),
        (
            ANTHROPIC,
            {"format": "anthropic", "system": [{"type": "text", "text": "x"}], "tools": []},
        ),
    ],
)
def test_export_then_import_loses_nothing(served, client, name, messages, settings):
    session = client.session(name)
    session.create(**settings)
    session.pin(session.append(messages).ids[-1])
    session.compress(summary=ctxsvc.Summary("Earlier things.", covers=1))
    served(f"session export {name} out.json")
    served(f"session import {name}-copy out.json")
    assert state(client.session(f"{name}-copy")) == state(session)
    assert served(f"session export {name}-copy").out == Path("out.json").read_text("utf-8")
    assert len(served("select out.json --json").json["kept"]) == len(messages)
    assert any(", pinned " in line for line in served(f"session show {name}").lines)


def test_an_empty_session_comes_back_too(served, client, name):
    client.session(name).create(model="gpt-4")
    served(f"session export {name} out.json")
    served(f"session import {name}-copy out.json")
    assert state(client.session(f"{name}-copy")) == state(client.session(name))


def test_an_ordinary_file_gives_messages_and_settings(served, client, name):
    write("chat.json", {"model": "gpt-4", "messages": MESSAGES})
    served(f"session import {name} chat.json --max-tokens 150 --ttl 2d")
    info = client.session(name).info()
    assert (info.settings, info.ttl) == ({"model": "gpt-4", "max_tokens": 150}, 172_800)
    shown = served(f"session show {name} --json").json
    assert [record["message"] for record in shown["records"]] == MESSAGES
    assert any(line.startswith(f"{name} 12 ") for line in served("session list").lines)
    assert "exists" in served(f"session import {name} chat.json", code=1).err
    assert client.session(name).info() == info
    served(f"session delete {name}")
    assert name not in [each["name"] for each in served("session list --json").json]


def test_a_fault_in_a_later_batch_is_placed_and_leaves_nothing(served, name):
    write("chat.json", [*[{"role": "user", "content": "word " * 80_000}] * 3, {"role": "cat"}])
    error = served(f"session import {name} chat.json", code=2).err
    assert error.startswith("error: chat.json: messages[3]")
    served(f"session show {name}", code=1)


@pytest.mark.parametrize(
    "damage",
    [
        {"version": 2},
        {"ctxsvc_export": "library"},
        {"messages": None},
        {"ids": ["one"]},
        {"pinned": ["unknown"]},
        {"summary": {"text": "x", "covers": 99}},
        {"summary": "x"},
        {"typed": True},
        {"ttl": "long"},
        {"options": {"colour": 1}},
        {"format": []},
    ],
    ids=str,
)
def test_a_damaged_export_is_refused_and_leaves_nothing(served, client, name, damage):
    client.session(name).append(MESSAGES)
    write("out.json", served(f"session export {name}").json | damage)
    assert served(f"session import {name}-copy out.json", code=2).err.startswith(
        "error: out.json: "
    )
    served(f"session show {name}-copy", code=1)


def test_a_failed_export_leaves_the_old_file(served, name):
    served(f"session export {name} {write('out.json', [1])}", code=1)
    assert (os.listdir(), json.loads(Path("out.json").read_text())) == (["out.json"], [1])


def test_assemble_from_a_file_or_a_session(served, client, server, name):
    client.session(name).create(max_tokens=400, reserve_tokens=50)
    client.session(name).append(MESSAGES)
    client.library(name).put(demo_samples.PROMPTS)
    client.cards(name).put(demo_samples.cards(server.clock.now()))
    command = f"assemble --library {name} --tag refund --cards {name} --max-cards 1"
    file = f"{write('chat.json', MESSAGES)} --max-tokens 400 --reserve-tokens 50"
    result = served(f"{command} {file} --read-only --json").json
    assert (result["prompts"], result["cards"]) == (["tone", "refunds"], ["payment"])
    assert sum(result["account"].values()) == result["tokens"] <= 350
    assert served(f"{command} {file} --read-only --json --shares 1:0:0").json["cards"] == []
    assert client.cards(name).get("payment").access_count == 12
    lines = served(f"{command} --session {name}").lines
    assert f"{result['tokens']} of 400 tokens" in lines
    assert lines[-1] == "/ reply reserve 50 12%"
    assert client.cards(name).get("payment").access_count == 13
    assert "give one of them" in served(command, code=2).err
    assert "--shares" in served(f"{command} {file} --shares 1:2", code=2).err


def test_select_explains_an_earlier_request(served, client, name):
    session = client.session(name)
    session.create(max_tokens=150)
    ids = session.append([*MESSAGES, {"role": "user", "content": "Said later"}]).ids
    command = f"session select {name} --until {ids[-2]}"
    kept = ctxsvc.select(MESSAGES, max_tokens=150).kept
    assert served(f"{command} --json").json["kept"] == kept
    printed = served(f"{command} --explain --html page.html").out
    page = Path("page.html").read_text("utf-8")
    for shown in printed, page:
        assert f"Kept {len(kept)} of {len(MESSAGES)} messages" in shown
        assert "Said later" not in shown
    assert f"{ids[-2]}, message {len(MESSAGES)} of {len(ids)}" in page
    assert "Said later" in served(f"session select {name} --explain").out


def test_search_and_assemble_reach_past_sessions(served, client, name, tmp_path):
    client.session(f"{name}/old").append({"role": "user", "content": "My passport is blue."})
    client.session(f"{name}/now").append({"role": "user", "content": "Which passport?"})
    (tmp_path / "rules.txt").write_text("A passport must be valid.")
    [hit] = served("session search blue --limit 1 --json --prefix", name).json
    assert (hit["session"], hit["text"]) == (f"{name}/old", "My passport is blue.")
    assert "user: My" in served("session search blue --prefix", name).out
    asked = f"assemble --session {name}/now --past {name} --passage rules.txt --shares 6:2:1:1:4"
    assert {f"Past sessions {name}/old", "Passages rules.txt"} <= set(served(asked).lines)
