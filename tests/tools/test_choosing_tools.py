import copy
import json
import random
from itertools import pairwise

import pytest

import ctxsvc
from ctxsvc.adapters.models.table import builtin_models
from tests.tools.catalogs import (
    MODELS,
    NAMES,
    SEARCH,
    body_of,
    forcing,
    say,
    tool_cost,
    tool_round,
    tools_of,
    whole_names,
)

BUDGET = 2000
ASK = "Please archive the glacier."
CLAUDE = "claude-sonnet-4-5"
every_format = pytest.mark.parametrize("format", MODELS)


def fit(body, budget=BUDGET, **more):
    return ctxsvc.fit(body, tool_tokens=budget, **more)


def asking(format, model=None):
    return body_of(format, [say(format, ASK)], model)


@every_format
def test_the_tools_that_matter_are_sent_within_the_budget(format):
    body = asking(format)
    given, fitted = copy.deepcopy(body), fit(body)
    names = whole_names(fitted.body)
    assert {"archive_glacier", "cancel_glacier", SEARCH} <= set(names) and len(names) < 50
    assert tool_cost(format, fitted.body) <= BUDGET < tool_cost(format, body)
    assert fitted.tokens == ctxsvc.fit(fitted.body).tokens and not fitted.warnings
    assert body == given


@every_format
def test_tools_are_left_alone_unless_asked_and_when_all_fit(format):
    body = asking(format)
    assert ctxsvc.fit(body).body == fit(body, tool_cost(format, body)).body == body


@every_format
def test_what_a_search_finds_is_loaded_after_the_earlier_tools(format):
    before = whole_names(fit(asking(format)).body)
    answer = ctxsvc.search_tools(asking(format), "export a kennel")
    found = [line[2:].partition(":")[0] for line in answer.splitlines()[1:]]
    assert found[0] == "export_kennel" and "export_kennel" not in before
    messages = [say(format, ASK), *tool_round(format, SEARCH, {"query": "export a kennel"}, answer)]
    fitted = fit(body_of(format, messages))
    assert whole_names(fitted.body) == before + [name for name in found if name not in before]
    assert fitted.unchanged_prefix == 0

    messages += tool_round(format, "export_kennel", {}, "Done.", id="call_2")
    following = fit(body_of(format, messages))
    assert tools_of(following.body) == tools_of(fitted.body) and following.unchanged_prefix == 3


@every_format
def test_a_called_or_forced_tool_is_sent_even_past_the_budget(format):
    messages = [say(format, ASK), *tool_round(format, "rename_kennel", {}, "Done.")]
    fitted = fit(forcing(format, body_of(format, messages), "approve_voyage"), 0)
    assert whole_names(fitted.body) == [SEARCH, "rename_kennel", "approve_voyage"]
    assert "passes tool_tokens" in fitted.warnings[0]


@pytest.mark.parametrize("seed", range(3))
def test_the_list_grows_until_it_is_cut_and_depends_on_the_body_alone(seed):
    format, wanted = "openai_chat", random.Random(seed).sample(NAMES, 30)
    messages, bodies, lists = [], [], []
    for name in wanted:
        messages = [*messages, say(format, f"Now {name.replace('_', ' the ')}.")]
        bodies.append(body_of(format, messages))
        lists.append(whole_names(sent := fit(bodies[-1]).body))
        assert name in lists[-1] and tool_cost(format, sent) <= BUDGET
        messages = [*messages, say(format, "Done.", "assistant")]
    cuts = [(old, new) for old, new in pairwise(lists) if new[: len(old)] != old]
    assert 0 < len(cuts) <= 10
    for old, new in cuts:
        staying = [name for name in old if name in new]
        assert new[: len(staying)] == staying
    # From the longest down, no call finds an earlier one to go on from.
    assert [whole_names(fit(body).body) for body in bodies[::-1]] == lists[::-1]


@pytest.mark.parametrize("text", ["Yes please.", "The reference is 1234", "Cancel that glacier"])
def test_a_request_that_needs_nothing_new_leaves_the_list_as_it_was(text):
    format = "openai_chat"
    messages = [say(format, ASK), say(format, "Are you sure?", "assistant"), say(format, text)]
    assert fit(body_of(format, messages)).body["tools"] == fit(asking(format)).body["tools"]


@pytest.mark.parametrize(
    ("format", "model", "search"),
    [
        ("anthropic", CLAUDE, "tool_search_tool_bm25_20251119"),
        ("openai_responses", "gpt-5.4", "tool_search"),
    ],
)
def test_a_provider_that_can_search_gets_the_rest_deferred_and_one_list(format, model, search):
    body = asking(format, model)
    first = fit(body, 4000).body
    assert first["tools"][0]["type"] == search and tool_cost(format, first) <= 4000
    assert sorted(tool["name"] for tool in first["tools"][1:]) == sorted(NAMES)
    assert "archive_glacier" in whole_names(first) and "export_kennel" not in whole_names(first)

    later = [say(format, ASK), say(format, "Done.", "assistant"), say(format, "Export the kennel.")]
    if format == "anthropic":
        reference = {"type": "tool_reference", "tool_name": "export_kennel"}
        result = {"type": "tool_search_tool_search_result", "tool_references": [reference]}
        call, answer = tool_round(format, "export_kennel", {}, "Done.")
        call["content"][:0] = [
            {"type": "server_tool_use", "id": "s", "name": "tool_search_tool_bm25", "input": {}},
            {"type": "tool_search_tool_result", "tool_use_id": "s", "content": result},
        ]
        later += [call, answer]
    else:
        loaded = [tool for tool in first["tools"] if tool.get("name") == "export_kennel"]
        later += [
            {"type": "tool_search_call", "execution": "server", "arguments": {}},
            {"type": "tool_search_output", "execution": "server", "tools": loaded},
            *tool_round(format, "export_kennel", {}, "Done."),
        ]
    assert fit(body_of(format, later, model), 4000).body["tools"] == first["tools"]


def test_our_search_stands_in_where_the_providers_listing_would_take_the_budget():
    fitted = fit(asking("openai_responses", "gpt-5.4"), 1000)
    assert SEARCH in whole_names(fitted.body) and tool_cost("openai_responses", fitted.body) <= 1000


def test_which_models_defer():
    defer = ["claude-haiku-4-5-20251001", "claude-opus-4-6", "claude-opus-5", "gpt-5.4", "gpt-6"]
    others = ["claude-opus-4-1", "claude-sonnet-4-20250514", "gpt-5.2", "gpt-5.4-nano", "gemini-3"]
    assert [name for name in defer + others if builtin_models().find(name).defers_tools] == defer


def test_a_change_of_tools_takes_out_the_thinking_before_it_and_no_other():
    def reply(signature):
        thought = {"type": "thinking", "thinking": "Hm.", "signature": signature}
        return {"role": "assistant", "content": [thought, {"type": "text", "text": "Done."}]}

    def kept(messages):
        sent = json.dumps(fit(body_of("anthropic", messages)).messages)
        return [signature for signature in ("first", "second") if f'"{signature}"' in sent]

    start, thanks = [say("anthropic", ASK), reply("first")], say("anthropic", "Thanks.")
    changed = [*start, say("anthropic", "Export the kennel.")]
    assert kept([*start, thanks]) == ["first"]
    assert kept(changed) == []
    assert kept([*changed, reply("second"), thanks]) == ["second"]


def test_the_providers_tools_the_fetch_tool_and_those_marked_by_the_caller_stay():
    body = asking("anthropic", CLAUDE)
    own = [
        {"type": "web_search_20250305", "name": "web_search"},
        ctxsvc.fetch_tool("anthropic"),
        {"name": "ping", "input_schema": {}, "defer_loading": False},
        {"name": "archive_all_glaciers", "input_schema": {}, "defer_loading": True},
        {"type": "tool_search_tool_regex_20251119", "name": "tool_search_tool_regex"},
    ]
    sent = fit(body | {"tools": body["tools"] + own}, 4000).body["tools"]
    assert sent[:5] == own and len(sent) == len(NAMES) + 5


def test_the_callers_cache_breakpoint_moves_to_the_last_tool_that_is_shown():
    body, mark = asking("anthropic", CLAUDE), {"type": "ephemeral", "ttl": "1h"}
    body["tools"][-1]["cache_control"] = mark
    sent = fit(body).body
    marked = [(t["name"], t["cache_control"]) for t in sent["tools"] if "cache_control" in t]
    assert marked == [(whole_names(sent)[-1], mark)]

    body, point = asking("bedrock"), {"cachePoint": {"type": "default"}}
    tools_of(body).append(point)
    assert tools_of(fit(body).body)[-1] == point


def test_geminis_tools_go_back_where_the_sdk_keeps_them():
    body = asking("gemini")
    body["config"] = {"tools": [{"googleSearch": {}} | body.pop("tools")[0]], "temperature": 0}
    sent = fit(body).body
    assert "tools" not in sent and sent["config"]["temperature"] == 0
    assert tools_of(sent)[0] == {"googleSearch": {}} and "archive_glacier" in whole_names(sent)


def test_the_search_tool_names_the_tools_when_that_is_cheap():
    def description(budget):
        return fit(asking("openai_chat"), budget).body["tools"][0]["function"]["description"]

    assert all(name in description(4000) for name in NAMES)
    assert NAMES[0] not in description(1000)


def test_a_search_goes_by_names_and_parameters_and_says_when_nothing_matches():
    body = asking("openai_chat")
    body["tools"][7]["function"]["parameters"]["properties"]["unit"] = {"enum": ["fahrenheit"]}
    for query, name in ("fahrenheit", NAMES[7]), ("rename_tenant", "rename_tenant"):
        assert ctxsvc.search_tools(body, query).splitlines()[1].startswith(f"- {name}: ")
    for query in "", "zebra":
        assert ctxsvc.search_tools(body, query).startswith("No tool matches")


@pytest.mark.parametrize("arguments", [[], {}, {"query": 7}, "kennel"])
def test_a_malformed_search_loads_nothing(arguments):
    format = "openai_chat"
    messages = [say(format, ASK), *tool_round(format, SEARCH, arguments, "Give a query.")]
    assert fit(body_of(format, messages)).body["tools"] == fit(asking(format)).body["tools"]


def test_a_body_that_continues_keeps_its_tools():
    body = asking("openai_responses") | {"previous_response_id": "resp_1"}
    assert fit(body).body == body


def test_a_budget_that_tools_overfill_names_the_way_out():
    body = asking("openai_chat")
    with pytest.raises(ctxsvc.BudgetTooSmall, match="tool_tokens"):
        ctxsvc.fit(body, 4000)
    assert fit(body, max_tokens=4000).tokens <= 4000
    with pytest.raises(ctxsvc.BudgetTooSmall) as raised:
        ctxsvc.fit(body | {"messages": [say("openai_chat", "word " * 40_000)]}, 4000)
    assert "tool_tokens" not in str(raised.value)


def test_bad_arguments_are_refused_by_name():
    body = asking("openai_chat")
    for budget in -1, "many", 1.5:
        with pytest.raises(ctxsvc.InvalidArgument, match="tool_tokens"):
            fit(body, budget)
    with pytest.raises(ctxsvc.InvalidArgument, match="query"):
        ctxsvc.search_tools(body, None)
    with pytest.raises(ctxsvc.InvalidArgument, match="tools"):
        fit(body | {"tools": ["hammer"]})
