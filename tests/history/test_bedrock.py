"""Bedrock's Converse format."""

import base64
import json

import pytest

import ctxsvc
from ctxsvc.adapters.files.conversations import read_conversations
from ctxsvc.adapters.providers import FORMATS, format_of_body
from ctxsvc.adapters.providers.bodies import RequestParts
from tests import conversations
from tests.history.guarantee import STRATEGIES, checked, checked_or_least
from tests.history.sketches import words
from tests.shared_data import DATA, needs_samples
from tests.validity import faults
from tests.writers import PIXEL

CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
CACHE_POINT = {"cachePoint": {"type": "default"}}
PNG = base64.b64decode(PIXEL)
IMAGE = {"image": {"format": "png", "source": {"bytes": PNG}}}
THOUGHT = {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "c2lnbmVk"}}}
LONG = words(3000)


def says(role, *blocks):
    return {"role": role, "content": [{"text": b} if isinstance(b, str) else b for b in blocks]}


def use(id, **arguments):
    return {"toolUse": {"toolUseId": id, "name": "search", "input": arguments}}


def result(id, *blocks):
    return {"toolResult": {"toolUseId": id, "content": says("user", *blocks)["content"]}}


def tool_round(id, *blocks):
    return [says("assistant", use(id)), says("user", result(id, *blocks))]


ASK, REPLY = says("user", "Find the order."), says("assistant", "Done.")


@pytest.mark.parametrize("strategy", [*STRATEGIES, "agent"])
def test_six_rounds_over_the_budget_keep_the_request_and_whole_rounds(strategy):
    messages = [ASK, *(m for n in range(6) for m in tool_round(f"t{n}", words(150)))]
    selection = checked(messages, format="bedrock", max_tokens=500, strategy=strategy)
    assert selection.messages[0] is ASK
    assert len(selection.kept) < len(messages)
    assert ctxsvc.select(messages, max_tokens=500, strategy=strategy).messages == selection.messages


@pytest.mark.parametrize("strategy", [*STRATEGIES, "agent"])
def test_results_never_come_to_stand_before_a_user_message(strategy):
    messages = []
    for turn in range(6):
        rounds = [m for n in range(4) for m in tool_round(f"t{turn}-{n}", f"item_{n} {words(40)}")]
        messages += [says("user", f"Ask {turn}."), *rounds, says("assistant", words(90))]
    for budget in range(700, 4000, 300):
        ask = {"max_tokens": budget, "strategy": strategy, "query": "item_1", "pin": [2]}
        sent = checked_or_least([*messages, ASK], format="bedrock", **ask).messages
        after = [sent[row + 1] for row, m in enumerate(sent) if "toolResult" in m["content"][0]]
        assert {message["role"] for message in after} == {"assistant"}


def test_a_long_result_of_each_kind_is_shortened_and_keeps_its_structure():
    found = {"source": "kb://1", "title": "Manual", "content": [{"text": LONG}, {"text": "End."}]}
    document = {"document": {"name": "a", "format": "txt", "source": {"bytes": LONG.encode()}}}
    blocks = LONG, {"json": {"rows": [LONG]}}, {"searchResult": found}, document, IMAGE
    selection = checked([ASK, *tool_round("x", *blocks)], format="bedrock", max_tokens=700)
    text, value, search, gone, image = selection.messages[2]["content"][0]["toolResult"]["content"]
    assert "chars cut" in text["text"]
    assert "chars cut" in value["json"]["rows"][0]
    assert "chars cut" in search["searchResult"]["content"][0]["text"]
    assert search["searchResult"] | {"content": found["content"]} == found
    assert gone == {"text": "[… media cut …]"}
    assert image in (IMAGE, gone)


def test_agent_shortens_arguments_and_pasted_text():
    write = [says("assistant", use("x", path="a.py", text=LONG)), says("user", result("x", "ok"))]
    messages = [says("user", LONG, IMAGE), REPLY, ASK, *write]
    sent = checked(messages, format="bedrock", strategy="agent", max_tokens=3000).messages
    arguments = sent[-2]["content"][0]["toolUse"]["input"]
    assert arguments["path"] == "a.py"
    assert "cut:" in arguments["text"]


def test_bytes_stay_bytes_and_base64_stays_base64(client):
    sealed = {"reasoningContent": {"redactedContent": b"\xff\x00"}}
    raw = [ASK, says("assistant", sealed, use("x", source={"bytes": "not base64"}))]
    raw.append(says("user", result("x", words(9000)), IMAGE))
    encoded = json.loads(json.dumps(raw, default=lambda blob: base64.b64encode(blob).decode()))
    assert ctxsvc.count_tokens(raw) == ctxsvc.count_tokens(encoded)
    assert ctxsvc.for_boto3(encoded) == raw
    for call in (ctxsvc.select, client.select, client.assemble):
        for given in (raw, encoded):
            sent = call(given, max_tokens=2500).messages
            assert sent[2] != given[2]
            assert (sent[:2], sent[2]["content"][1]) == (given[:2], given[2]["content"][1])


def test_cache_points_cost_nothing_and_move_no_cut():
    marked = conversations.generate("bedrock", 3, turns=12)
    bare = [m | {"content": [b for b in m["content"] if b != CACHE_POINT]} for m in marked]
    assert bare != marked
    system, tools = [{"text": "Be brief."}], [ctxsvc.fetch_tool("bedrock")]
    for strategy in ("stable", "agent"):
        ask = {"max_tokens": 3000, "strategy": strategy}
        one = ctxsvc.select(bare, system=system, tools=tools, **ask)
        config = {"tools": [*tools, CACHE_POINT]}
        other = ctxsvc.select(marked, system=[*system, CACHE_POINT], tools=config, **ask)
        assert (one.kept, one.tokens) == (other.kept, other.tokens)


def test_a_cut_takes_out_signed_reasoning_alone():
    unsigned = {"reasoningContent": {"reasoningText": {"text": "Hm."}}}
    redacted = {"reasoningContent": {"redactedContent": b"\xff"}}
    for thought, stays in ((THOUGHT, []), (redacted, []), (unsigned, [unsigned])):
        messages = [ASK, says("assistant", LONG), ASK, says("assistant", thought, "Done."), ASK]
        sent = checked(messages, format="bedrock", max_tokens=500, strategy="combined").messages
        assert sent[-2] == says("assistant", *stays, "Done.")


def test_a_repair_leaves_no_cache_point_at_the_start_of_a_message():
    messages = [says("user", result("lost", "x"), CACHE_POINT, "Go on.")]
    assert checked(messages, format="bedrock").messages == [says("user", "Go on.")]


@pytest.mark.parametrize("other", sorted(FORMATS.keys() - {"bedrock"}))
def test_other_formats_refuse_its_messages_by_name(other):
    for message in (*tool_round("x", "ok"), says("user", "Look.", IMAGE)):
        with pytest.raises(ctxsvc.InvalidArgument, match=r"messages\[0\].*belongs to bedrock"):
            ctxsvc.select([message], format=other)


@pytest.mark.parametrize("other", ["openai_chat", "anthropic", "gemini", "ai_sdk"])
def test_it_refuses_the_messages_of_other_formats(other):
    with pytest.raises(ctxsvc.InvalidArgument, match=r"messages\[\d+\]"):
        ctxsvc.select(conversations.generate(other, 1), format="bedrock")


@pytest.mark.parametrize(
    "model", [CLAUDE, f"arn:aws:bedrock:us-east-1:123456789012:inference-profile/{CLAUDE}"]
)
def test_a_whole_request_is_split_and_joined(model, tmp_path):
    tools, native = [ctxsvc.fetch_tool("bedrock")], {"thinking": {"type": "enabled"}}
    body = {
        "modelId": model,
        "messages": [ASK, REPLY, ASK],
        "system": [{"text": "Be brief."}],
        "inferenceConfig": {"maxTokens": 900},
        "toolConfig": {"tools": tools, "toolChoice": {"any": {}}},
        "additionalModelRequestFields": native,
    }
    format = FORMATS[format_of_body(body)]
    extras = {"toolChoice": {"any": {}}, "additionalModelRequestFields": native}
    assert format.split(body) == RequestParts(
        body["messages"],
        body["system"],
        tools,
        extras,
        model,
        900,
        False,
    )
    assert format.join(body, [ASK]) == body | {"messages": [ASK]}
    asked = [{"role": "user", "content": "Find the order."}]
    direct = {"model": "claude-sonnet-4-5", "tools": [ctxsvc.fetch_tool("anthropic")]}
    counted = ctxsvc.count_tokens([ASK], model=model, tools=tools).tokens
    assert counted == ctxsvc.count_tokens(asked, **direct).tokens
    (tmp_path / "request.json").write_text(json.dumps(body))
    [saved] = read_conversations(tmp_path / "request.json")
    assert (saved.model, saved.tools) == (model, tools)


@pytest.mark.parametrize(
    "messages",
    [
        [ASK, says("assistant"), ASK],
        [says("user", CACHE_POINT, "Hi.")],
        [ASK, says("assistant", THOUGHT, CACHE_POINT)],
        [says("user", "")],
        [ASK, *tool_round("x", {"json": "text"})],
        [ASK, says("assistant", use("x"), use("y")), *[says("user", result(i, "a")) for i in "xy"]],
        [REPLY, ASK],
        [ASK, *tool_round("x", "ok"), ASK],
    ],
)
def test_each_rule_of_the_checker_can_fail(messages):
    assert faults("bedrock", messages, given=[ASK, *tool_round("x", "ok"), REPLY, ASK])


@needs_samples
def test_recorded_requests_are_valid_and_come_back_unchanged():
    lines = (DATA / "billed/pydantic-ai.jsonl").read_text(encoding="utf-8").splitlines()
    rows = [row for row in map(json.loads, lines) if row["format"] == "bedrock"]
    assert len(rows) > 100
    for row in rows:
        parts = FORMATS[format_of_body(row["body"])].split(row["body"])
        assert faults("bedrock", parts.messages) == []
        selection = ctxsvc.select(parts.messages, system=parts.system, tools=parts.tools)
        assert (selection.format, selection.messages) == ("bedrock", parts.messages)
