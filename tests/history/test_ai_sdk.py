"""The model messages of Vercel's AI SDK."""

import pytest

import ctxsvc
from ctxsvc.adapters.providers import FORMATS, format_of_body
from ctxsvc.adapters.providers.bodies import RequestParts
from tests import conversations
from tests.history.guarantee import (
    NOTE_LABEL,
    RECALL_LABEL,
    STRATEGIES,
    SUMMARY_LABEL,
    checked,
    checked_or_least,
)
from tests.history.sketches import says, text, words
from tests.validity import faults

ASK, REPLY, LONG = says("user"), says("assistant"), words(3000)
FILE = "QUJD" * 20_000


def call(id, **more):
    return {"type": "tool-call", "toolCallId": id, "toolName": "search", "input": {}} | more


def result(id, **output):
    fields = output or {"output": {"type": "text", "value": "done"}}
    return {"type": "tool-result", "toolCallId": id, "toolName": "search", **fields}


def request(id):
    return {"type": "tool-approval-request", "approvalId": f"a-{id}", "toolCallId": id}


def response(id, approved=True):
    return {"type": "tool-approval-response", "approvalId": f"a-{id}", "approved": approved}


def reply(*parts):
    return says("assistant", list(parts))


def tool(*parts):
    return says("tool", list(parts))


BY_PROVIDER = call("x", providerExecuted=True)
DENIED = result("x", output={"type": "execution-denied"})


@pytest.mark.parametrize(
    "rest",
    [
        [reply(call("x")), tool(result("x"))],
        [reply(call("x"), request("x")), tool(response("x"))],
        [reply(call("x"), request("x")), tool(response("x")), tool(result("x")), REPLY, ASK],
        [reply(call("x"), request("x")), tool(response("x", False), DENIED), ASK],
        [reply(call("x"), request("x")), tool(result("x")), REPLY, ASK],
        [reply(call("x")), reply(text(), request("x")), tool(response("x"), result("x")), ASK],
        [reply(BY_PROVIDER, result("x"), text()), ASK],
        [reply(BY_PROVIDER, request("x")), tool(response("x")), reply(result("x"), text()), ASK],
        [reply(BY_PROVIDER, request("x")), tool(response("x", False)), tool(DENIED), ASK],
    ],
)
def test_a_valid_list_is_recognised_comes_back_unchanged_and_is_never_parted(rest):
    messages = [ASK, *rest]
    selection = ctxsvc.select(messages)
    assert (selection.format, selection.messages, selection.warnings) == ("ai_sdk", messages, [])
    for strategy in (*STRATEGIES, "agent"):
        for budget in range(0, selection.tokens, 25):
            checked_or_least(messages, format="ai_sdk", strategy=strategy, max_tokens=budget)


def test_a_call_that_never_ran_takes_its_approval_with_it():
    made = reply(call("x"), call("y"), request("x"), request("y"))
    messages = [ASK, made, tool(response("x"), response("y")), tool(result("y")), ASK]
    repaired = [reply(call("y"), request("y")), tool(response("y")), tool(result("y"))]
    assert checked(messages, format="ai_sdk").messages == [ASK, *repaired, ASK]


def outline(value):
    if isinstance(value, dict):
        return {key: item if key == "type" else outline(item) for key, item in value.items()}
    return list(map(outline, value)) if isinstance(value, list) else type(value)


@pytest.mark.parametrize(
    "fields",
    [
        *({"output": {"type": kind, "value": LONG}} for kind in ("text", "error-text", "json")),
        *({"output": {"type": kind, "value": {"a": [LONG]}}} for kind in ("json", "error-json")),
        {"output": {"type": "content", "value": [{"type": "custom"}, text(LONG), text()]}},
        {"output": {"type": "content", "value": [{"type": "file", "data": text(LONG)}]}},
        {"output": {"type": "execution-denied", "reason": LONG}},
        {"result": LONG, "isError": True},
        {"result": {"a": LONG}, "experimental_content": [text(LONG)]},
    ],
)
def test_a_long_result_of_each_kind_is_shortened_and_keeps_its_structure(fields):
    messages = [ASK, reply(call("x")), tool(result("x", **fields))]
    sent = checked(messages, format="ai_sdk", max_tokens=400).messages
    assert "chars cut" in repr(sent)
    assert outline(sent) == outline(messages)


@pytest.mark.parametrize(
    "part",
    [
        {"type": "image", "image": FILE},
        {"type": "file", "data": FILE, "mediaType": "image/png"},
        {"type": "file", "data": {"type": "data", "data": FILE}, "mediaType": "image"},
        {"type": "image-data", "data": FILE, "mediaType": "image/png"},
        {"type": "media", "data": FILE, "mediaType": "image/png"},
        {"type": "image-url", "url": "https://example.com/a.png"},
    ],
)
def test_an_image_is_priced_as_one_and_can_leave_a_result(part):
    messages = [
        ASK,
        reply(call("x")),
        tool(result("x", output={"type": "content", "value": [part]})),
    ]
    assert 700 < ctxsvc.count_tokens(messages, model="openai/gpt-4o").tokens < 1600
    sent = checked(messages, format="ai_sdk", max_tokens=200).messages
    assert sent[2]["content"][0]["output"]["value"] == [text("[… media cut …]")]


@pytest.mark.parametrize(
    ("seal", "stays"),
    [
        ({"providerOptions": {"anthropic": {"signature": FILE[:800]}}}, False),
        ({"providerOptions": {"bedrock": {"redactedData": FILE[:800]}}}, False),
        ({"signature": FILE[:800]}, False),
        ({"providerOptions": {"openai": {"reasoningEncryptedContent": FILE[:800]}}}, True),
        ({"providerOptions": {"google": {"thoughtSignature": FILE[:800]}}}, True),
    ],
)
def test_sealed_reasoning_is_charged_and_only_claudes_goes_at_a_cut(seal, stays):
    thought = {"type": "reasoning", "text": "Hm.", **seal}
    costs = [ctxsvc.count_tokens([reply(*p)], format="ai_sdk").tokens for p in ([thought], [])]
    assert 200 <= costs[0] - costs[1] < 210
    messages = [ASK, says("assistant", LONG), ASK, reply(thought, text()), ASK]
    sent = checked(messages, format="ai_sdk", max_tokens=900, strategy="sliding_window").messages
    assert sent[-2] == (messages[-2] if stays else reply(text()))


@pytest.mark.parametrize("key", ["input", "args"])
def test_agent_shortens_arguments_unless_they_are_signed_or_approved(key):
    def selected(*more, **fields):
        made = {"type": "tool-call", "toolCallId": "x", key: {"text": LONG}, **fields}
        messages = [ASK, reply(made, *more), tool(result("x"))]
        return checked(messages, format="ai_sdk", strategy="agent", max_tokens=900).messages

    assert "cut:" in selected()[-2]["content"][0][key]["text"]
    with pytest.raises(ctxsvc.BudgetTooSmall):
        selected(providerOptions={"google": {"thoughtSignature": "c2ln"}})
    with pytest.raises(ctxsvc.BudgetTooSmall):
        selected(request("x"))


@pytest.mark.parametrize("format", [None, *FORMATS])
def test_ui_messages_are_refused_with_the_mend(format):
    for part in (text(), {"type": "tool-search", "state": "output-available"}):
        with pytest.raises(ctxsvc.InvalidArgument, match=r"messages\[0\].*convertToModelMessages"):
            ctxsvc.select([{"id": "m1", "role": "user", "parts": [part]}], format=format)


@pytest.mark.parametrize("other", sorted(FORMATS.keys() - {"ai_sdk"}))
def test_other_formats_refuse_its_messages_by_name(other):
    for message in (reply(call("x")), tool(result("x")), tool(response("x"))):
        with pytest.raises(ctxsvc.InvalidArgument, match=r"messages\[0\].*belongs to ai_sdk"):
            ctxsvc.select([message], format=other)


@pytest.mark.parametrize("other", ["openai_chat", "anthropic", "gemini", "bedrock"])
def test_it_refuses_the_messages_of_other_formats(other):
    with pytest.raises(ctxsvc.InvalidArgument, match=r"messages\[\d+\]"):
        ctxsvc.select(conversations.generate(other, 1), format="ai_sdk")


def test_a_whole_request_is_split_and_joined_and_its_tools_are_charged():
    listed = ctxsvc.fetch_tool("ai_sdk")
    schema = {"jsonSchema": listed["inputSchema"]}
    tools = {listed["name"]: {"description": listed["description"], "inputSchema": schema}}
    system = {"role": "system", "content": "Be brief."}
    body = {"model": "openai/gpt-4o", "instructions": system, "messages": [ASK], "tools": tools}
    body |= {"maxOutputTokens": 900, "toolChoice": "required"}
    format, extras = FORMATS[format_of_body(body)], {"toolChoice": "required"}
    assert format.split(body) == RequestParts([ASK], system, tools, extras, "openai/gpt-4o", 900)
    assert format.join(body, []) == body | {"messages": []}

    def cost(**beside):
        return ctxsvc.count_tokens([ASK], format="ai_sdk", model="gpt-4o", **beside).tokens

    assert cost(tools=tools) == cost(tools=[listed]) > cost() + 80
    assert cost(system=system) == cost(system=[system]) == cost(system="Be brief.") > cost()


@pytest.mark.parametrize(
    "messages",
    [
        [ASK, reply(), ASK],
        [ASK, reply(call("x")), says("tool", "done")],
        [ASK, reply(call("x")), tool(response("x"))],
        [ASK, reply(text(), request("x"))],
        [ASK, reply(result("x"))],
        [says("user", [call("x")])],
        [ASK, reply(call("x")), tool(result("x", output={"type": "text", "value": {}}))],
    ],
)
def test_each_rule_of_the_checker_can_fail(messages):
    assert faults("ai_sdk", messages)


@pytest.mark.parametrize("model", ["gpt-4o", "house-model"])
@pytest.mark.parametrize(
    ("asked", "label"),
    [
        ({"strategy": "agent"}, NOTE_LABEL),
        ({"strategy": "agent", "query": "topic3"}, RECALL_LABEL),
        ({"strategy": "summary"}, SUMMARY_LABEL),
    ],
)
def test_what_is_added_has_parts_as_a_middlewares_prompt_must(asked, label, model):
    roles = ("user", "assistant") * 20
    prompt = [says(role, [text(f"On topic{n}. {words(80)}")]) for n, role in enumerate(roles)]
    sent = ctxsvc.select(
        prompt[:-1], max_tokens=2000, format="ai_sdk", model=model, **asked
    ).messages
    assert all(isinstance(each["content"], list) for each in sent)
    assert any(part["text"].startswith(label) for each in sent for part in each["content"])


def test_so_has_the_block_of_cards(client, name):
    client.cards(name).put([ctxsvc.Card("rule", "Never restart the database.", always=True)])
    asked = says("user", [text("Mend it.")])
    block, last = client.assemble([asked], cards=name, format="ai_sdk", max_tokens=2000).messages
    [part] = block["content"]
    assert (part["type"], "Never restart" in part["text"], last) == ("text", True, asked)


def claudes_summary(said):
    return text(said) | {"providerOptions": {"anthropic": {"type": "compaction"}}}


OPENAIS_SUMMARY = {
    "type": "custom",
    "kind": "openai.compaction",
    "providerOptions": {"openai": {"itemId": "cmp_1", "encryptedContent": "QUJD" * 100}},
}


def rounds(name, count):
    output = {"type": "text", "value": words(200)}
    ids = [f"{name}{number}" for number in range(count)]
    return [each for id in ids for each in (reply(call(id)), tool(result(id, output=output)))]


def compacted(summary):
    return [ASK, *rounds("old", 40), reply(summary, text("On we go.")), ASK, *rounds("new", 30)]


@pytest.mark.parametrize(
    ("summary", "model", "is_free"),
    [
        (claudes_summary("So far."), "claude-opus-4-6", True),
        (claudes_summary("So far."), None, True),
        (claudes_summary(""), "claude-opus-4-6", False),
        (claudes_summary("So far."), "gpt-5", False),
        (claudes_summary("So far."), "house-model", False),
        (OPENAIS_SUMMARY, "gpt-5", True),
        (OPENAIS_SUMMARY, "claude-opus-4-6", False),
    ],
)
def test_what_stands_before_a_compaction_is_free_for_the_provider_that_made_it(
    summary, model, is_free
):
    costs = ctxsvc.count_tokens(compacted(summary), model=model).per_message
    assert {cost == 0 for cost in costs[:81]} == {is_free}
    assert all(costs[81:])


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(
    ("summary", "model"),
    [(claudes_summary(words(1500)), "claude-opus-4-6"), (OPENAIS_SUMMARY, "gpt-5")],
)
def test_a_cut_leaves_a_compaction_whole_and_adds_nothing_before_it(summary, model, strategy):
    messages = compacted(summary)
    sent = checked(messages, format="ai_sdk", model=model, strategy=strategy, max_tokens=4000)
    assert sent.messages[:82] == messages[:82] and sent.messages != messages


@pytest.mark.parametrize(
    ("options", "may_drop"),
    [
        ({"anthropic": {"contextManagement": {"edits": [{"type": "compact_20260112"}]}}}, True),
        ({"anthropic": {"contextManagement": {"edits": [{"type": "clear_thinking_1"}]}}}, False),
        ({"openai": {"contextManagement": [{"type": "compaction"}]}}, True),
        ({"openai": {"truncation": "auto"}}, True),
        ({"openai": {"truncation": "disabled"}}, False),
    ],
)
def test_no_pointer_is_written_where_the_provider_may_drop_history(options, may_drop):
    output = {"type": "text", "value": "\n".join(f"job {n} ended well" for n in range(100))}
    messages = [
        ASK,
        *(m for id in "ab" for m in (reply(call(id)), tool(result(id, output=output)))),
    ]
    sent = ctxsvc.fit({"messages": messages, "providerOptions": options}, save="lossless").messages
    assert (sent == messages) == may_drop
