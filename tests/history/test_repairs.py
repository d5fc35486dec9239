"""Broken histories are made valid, in the same way however they arrive."""

import random
from array import array

import pytest

import ctxsvc
from ctxsvc.adapters.models.table import builtin_models
from ctxsvc.adapters.providers.reader import Reader
from ctxsvc.base.cache import ByteCache
from ctxsvc.base.limits import DEFAULT_LIMITS
from ctxsvc.history.conversation.conversation import Conversation
from tests import conversations
from tests.history.guarantee import STRATEGIES, checked, checked_or_least, product_name
from tests.history.sketches import (
    call_item,
    calls,
    function_call,
    function_response,
    gemini,
    output_item,
    reasoning_item,
    result,
    says,
    text,
    thinking,
    tool_result,
    tool_use,
    window,
)
from tests.validity import FORMATS

USER, REPLY, SYSTEM = says("user"), says("assistant"), says("system")
LOST_RESULT = says("user", [tool_result("lost")])
PIECES = {
    "openai_chat": [USER, REPLY, SYSTEM, calls("x"), calls("x", "y", content="Looking.")]
    + [result("x"), result("y")] * 2,
    "openai_responses": [USER, REPLY, SYSTEM, reasoning_item("1")]
    + [call_item("x"), call_item("y"), output_item("x"), output_item("y")] * 2,
    "anthropic": [
        *(USER, REPLY, LOST_RESULT, says("assistant", [thinking()])),
        *(says("assistant", [thinking(), tool_use("x")]), says("user", [tool_result("x")])),
        says("assistant", [text(), tool_use("x"), tool_use("y")]),
        says("user", [tool_result("y"), tool_result("x"), text()]),
    ],
    "gemini": [
        *(gemini("user", "Hello."), gemini("model", "Hi.")),
        *(gemini("model", function_call("x")), gemini("user", function_response("x"))),
        gemini("model", "Looking.", function_call("x"), function_call("y")),
        gemini("user", function_response("y"), function_response("x"), "And then?"),
        gemini("model", "And this.", function_call("y")),
    ],
}


@pytest.mark.parametrize("format", PIECES)
def test_messages_in_any_order_give_a_valid_selection(format):
    chance = random.Random(format)
    for _ in range(400):
        messages = [*chance.choices(PIECES[format], k=chance.randrange(12)), PIECES[format][0]]
        if format == "openai_responses":  # The checker tells items apart by id.
            numbered = [m | {"id": f"item_{row}"} for row, m in enumerate(messages)]
            messages = [USER, *numbered[:-1], USER]
        ask = {"strategy": chance.choice(STRATEGIES), "max_tokens": chance.randrange(250)}
        checked_or_least(messages, format=format, **ask)


def columns(conversation):
    public = {name: value for name, value in vars(conversation).items() if name[0] != "_"}
    kinds = (array, bytearray, dict, set)
    found = {name: value for name, value in public.items() if isinstance(value, kinds)}
    return found | {"faults": list(conversation.faults.items())}


@pytest.mark.parametrize("format", FORMATS)
def test_a_conversation_extended_in_pieces_equals_one_built_at_once(format):
    chance = random.Random(format)
    reader = Reader(builtin_models(), ByteCache(0), DEFAULT_LIMITS)
    bound = reader.format(product_name(format), None)
    histories = [conversations.broken(format, seed, turns=4) for seed in range(20)]
    if format in PIECES:
        histories += [
            chance.choices([*PIECES[format], PIECES[format][2]], k=14) for _ in range(300)
        ]
    if format == "anthropic":
        histories += [chance.choices([*PIECES[format], SYSTEM, SYSTEM], k=9) for _ in range(300)]
    for messages in histories:
        entries, grown = reader.entries(bound, messages), Conversation(bound)
        while len(grown) < len(entries):
            grown.extend(entries[len(grown) : len(grown) + chance.randint(1, 3)])
            whole = Conversation(bound)
            whole.extend(entries[: len(grown)])
            assert columns(grown) == columns(whole)


def test_only_the_unanswered_call_leaves_a_message():
    messages = [USER, calls("x", "y"), result("y"), calls("z", content="Looking."), USER]
    selection = checked(messages, format="openai_chat")
    assert selection.messages == [
        USER,
        calls("y"),
        result("y"),
        says("assistant", "Looking."),
        USER,
    ]


@pytest.mark.parametrize(
    ("format", "messages"),
    [
        ("openai_chat", [USER, calls("x", "y"), result("x")]),
        ("anthropic", [USER, says("assistant", [tool_use("x")])]),
        ("openai_responses", [USER, reasoning_item("1"), call_item("x")]),
        ("openai_responses", [output_item("held by the provider"), REPLY, USER]),
        ("anthropic", [SYSTEM, USER, says("assistant", ""), USER]),
    ],
)
def test_final_calls_leading_outputs_and_faults_inside_a_message_stay(format, messages):
    selection = ctxsvc.select(messages, format=format)
    assert (selection.messages, selection.warnings) == (messages, [])


@pytest.mark.parametrize(
    ("messages", "kept"),
    [
        ([USER, REPLY, LOST_RESULT, SYSTEM, REPLY, USER], [0, 1, 4, 5]),
        ([USER, SYSTEM, says("assistant", [tool_use("never")]), USER], [0, 3]),
        ([USER, LOST_RESULT, SYSTEM, REPLY, USER], [0, 2, 3, 4]),
    ],
)
def test_an_anthropic_system_message_goes_if_repair_leaves_it_no_place(messages, kept):
    assert checked(messages, format="anthropic").kept == kept


def test_a_tool_that_the_provider_runs_needs_no_output():
    search = {"type": "tool_search_call", "call_id": "tsc_1", "execution": "server"}
    messages = [USER, search, call_item("x"), output_item("x"), REPLY, USER]
    selection = checked(messages, format="openai_responses")
    assert (selection.messages, selection.warnings) == (messages, [])


@pytest.mark.parametrize("call_id", [None, "tsc_1"])
def test_the_output_of_a_tool_that_the_provider_runs_stays_with_its_call(call_id):
    search = {"type": "tool_search_call", "call_id": call_id, "execution": "server"}
    messages = [USER, search, search | {"type": "tool_search_output"}, REPLY, USER]
    assert checked(messages, format="openai_responses", **window(3)).kept == [1, 2, 3, 4]


def test_a_history_of_nothing_but_lost_results_is_empty_and_warns_briefly():
    selection = checked([result("lost")] * 500, format="openai_chat", max_tokens=0)
    assert selection.messages == []
    assert len(selection.warnings) == 21


def test_reasoning_is_never_left_before_an_item_that_did_not_follow_it():
    call = {"type": "function_call", "name": "look", "arguments": "{}"}
    messages = [
        {"role": "user", "content": "Look twice."},
        {"type": "reasoning", "id": "rs_1", "summary": []},
        {**call, "id": "fc_1", "call_id": "lost"},
        {**call, "id": "fc_2", "call_id": "answered"},
        {"type": "function_call_output", "call_id": "answered", "output": "Seen."},
        {"role": "user", "content": "Well?"},
    ]
    selection = ctxsvc.select(messages)
    assert selection.kept == [0, 5]
    assert len(selection.warnings) == 4


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_streamed_chunk_after_a_gemini_call_gives_way_to_the_round(strategy):
    messages = [
        gemini("user", "Look it up."),
        gemini("model", function_call("x")),
        gemini("model", ""),
        gemini("model", "One moment."),
        gemini("user", function_response("x")),
    ]
    selection = checked(messages, format="gemini", strategy=strategy)
    assert selection.kept == [0, 1, 4]
    assert "stands between" in selection.warnings[0]


@pytest.mark.parametrize(
    ("answered", "kept"),
    [("xy", [0, 1, 2, 3, 4]), ("x", [0, 1, 3, 4]), ("y", [0, 2, 3, 4]), ("z", [0, 4])],
)
def test_gemini_calls_in_contents_of_their_own_are_answered_together(answered, kept):
    messages = [
        gemini("user", "Look both up."),
        gemini("model", function_call("x")),
        gemini("model", function_call("y")),
        gemini("user", *map(function_response, answered)),
        gemini("user", "Well?"),
    ]
    selection = checked(messages, format="gemini")
    assert selection.kept == kept
    assert bool(selection.warnings) == (answered != "xy")
    assert checked(messages, format="gemini", **window(2)).kept in ([4], [0, 4], kept)
