"""Which models get breakpoints in which format, and the blocks that may not carry one."""

import json

import pytest

import ctxsvc
from tests.history import distant_runs as runs
from tests.history.sketches import says, text, tool_result, tool_use
from tests.proxy import histories

CLAUDE, ROUTED = "claude-sonnet-4-5", "anthropic/claude-sonnet-4.5"
MARK = {"type": "ephemeral"}
PROGRAM = {"type": "code_execution_20260120", "tool_id": "p"}
OPENING = [says("user", "Hello."), says("assistant", "Hello."), says("user", "Add them up.")]


def fitted(messages, model, **more):
    body = {"model": model, "messages": messages, **more}
    return ctxsvc.fit(body, 50_000).body["messages"]


def marked(messages):
    return [row for row, message in enumerate(messages) if "ephemeral" in json.dumps(message)]


def sdk_round(id, **options):
    named = {"toolCallId": id, "toolName": "look"}
    output = {"type": "text", "value": "Seen."}
    return [
        says("assistant", [{"type": "tool-call", **named, "input": {}, **options}]),
        says("tool", [{"type": "tool-result", **named, "output": output}]),
    ]


@pytest.mark.parametrize(("caller", "rows"), [(PROGRAM, [0, 2]), ({"type": "direct"}, [0, 4, 6])])
def test_none_stands_on_a_call_that_claudes_code_made_or_on_its_result(caller, rows):
    messages = OPENING.copy()
    for id, first in (("a", [runs.server_use("p")] * (caller is PROGRAM)), ("b", [])):
        messages.append(says("assistant", [*first, tool_use(id) | {"caller": caller}]))
        messages.append(says("user", [tool_result(id)]))
    assert marked(fitted(messages, CLAUDE)) == rows


def test_they_return_when_the_program_has_ended():
    call = says("assistant", [runs.server_use("p"), tool_use("a") | {"caller": PROGRAM}])
    end = says("assistant", [runs.server_result("p"), text()])
    messages = [*OPENING, call, says("user", [tool_result("a")]), end, says("user", "Thanks.")]
    assert marked(fitted(messages, CLAUDE)) == [0, 2, 6]


def test_nor_does_one_in_the_ai_sdk():
    options = {"anthropic": {"caller": {"type": PROGRAM["type"], "toolId": "p"}}}
    assert marked(fitted([*OPENING, *sdk_round("a", providerOptions=options)], CLAUDE)) == [0, 2]


@pytest.mark.parametrize("model", [ROUTED, f"openrouter/{ROUTED}"])
def test_claude_behind_a_gateway_gets_them_on_text_parts(model):
    given = histories.chat(3)["messages"]
    sent = fitted(given, model)
    assert marked(sent) == [0, 5, 7]
    part = {"type": "text", "text": given[7]["content"], "cache_control": MARK}
    assert sent[7] == given[7] | {"content": [part]}


@pytest.mark.parametrize("model", ["gpt-4o", "openai/gpt-4o", CLAUDE, "mistral-large", "mine"])
def test_no_other_chat_request_does(model):
    given = histories.chat(3)["messages"]
    assert fitted(given, model) == given


def test_a_gateways_other_spellings_count_as_the_callers_own():
    given = histories.chat(6)["messages"]
    for row in (1, 3, 5):
        given[row]["cache_control"] = MARK
    assert marked(fitted(given, ROUTED)) == [1, 3, 5, 13]
    assert fitted(given, ROUTED, cache_control=MARK) == given


@pytest.mark.parametrize(
    ("model", "providers"),
    [
        (CLAUDE, ["anthropic"]),
        (ROUTED, ["anthropic"]),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", ["anthropic", "bedrock"]),
        ("gpt-5", []),
    ],
)
def test_the_ai_sdk_gets_them_under_the_providers_that_serve_the_model(model, providers):
    sent = fitted([*OPENING, *sdk_round("a")], model)
    assert list(sent[-1].get("providerOptions", ())) == providers
    assert marked(sent) == ([0, 2, 4] if providers else [])


def test_the_ai_sdks_own_options_stay_and_its_own_breakpoints_count():
    own = {"providerOptions": {"openrouter": {"cacheControl": MARK}}}
    messages = [*OPENING, *sdk_round("a", **own), *sdk_round("b"), *sdk_round("c")]
    messages[-1]["providerOptions"] = {"anthropic": {"other": 1}}
    tools = {name: {"description": "Looks.", **own} for name in ("look", "see")}
    sent = fitted(messages, CLAUDE, tools=tools)
    assert marked(sent) == [3, 8]
    assert sent[-1]["providerOptions"] == {"anthropic": {"other": 1, "cacheControl": MARK}}
