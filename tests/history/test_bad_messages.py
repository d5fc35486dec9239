"""Bad input gets an error that names its place, and changed input is never served from a cache."""

import copy
import gc
import random
import sys
from decimal import Decimal
from unittest.mock import Mock

import numpy as np
import pydantic
import pytest

import ctxsvc
from ctxsvc import Message
from tests import conversations
from tests.history.guarantee import STRATEGIES, cold, product_name
from tests.history.sketches import calls, gemini, says, tool_result, tool_use, words
from tests.validity import FORMATS

USER = says("user")
ODD_VALUES = [
    *(None, True, 0, -1, 1.5, float("nan"), 10**30, "", "text", "\ud83d", b"\xff"),
    *([], [None], [[]], ["text"], [{}], {}, {"type": []}, {1: 2}, {(1, 2): 3}, {"text": {}}),
    *({1}, object(), Decimal(1), np.longdouble(1), np.array([1, 2]), pydantic.BaseModel),
    *("tool", "system", "assistant", "tool_result", "image", "document", "reasoning"),
    words(400),
]
ODD_KEYS = """
    role content type id name tool_calls tool_call_id tool_call_ids function_call parts text source
    output call_id timestamp token_count importance pinned image_url inlineData response summary
"""


def places(value):
    """Each (holder, key) inside a value."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def spoil(message, chance):
    fields = dict(vars(message)) if isinstance(message, Message) else copy.deepcopy(message)
    holder, key = chance.choice(list(places(fields)))
    if isinstance(holder, dict) and not isinstance(message, Message) and chance.random() < 0.4:
        del holder[key]
        key = chance.choice(ODD_KEYS.split())
    holder[key] = chance.choice(ODD_VALUES)
    return Message(**fields) if isinstance(message, Message) else fields


@pytest.mark.parametrize("format", FORMATS)
def test_any_value_anywhere_is_served_or_refused_by_row(format):
    chance, refused = random.Random(format), 0
    histories = [conversations.generate(format, seed, turns=2, steps=(1, 1)) for seed in range(9)]
    for _ in range(1500):
        messages = list(chance.choice(histories))
        row = chance.randrange(len(messages))
        messages[row] = spoil(messages[row], chance)
        asked = {"strategy": chance.choice(STRATEGIES), "max_tokens": chance.choice((200, 500))}
        try:
            selection = ctxsvc.select(messages, format=product_name(format), **asked)
        except ctxsvc.InvalidArgument as error:
            assert (error.field, error.row) == ("messages", row)
            assert str(error).startswith(f"messages[{row}]")
            refused += 1
        except ctxsvc.BudgetTooSmall:
            continue
        else:
            recount = ctxsvc.count_tokens(selection.messages, format=selection.format).tokens
            assert recount <= selection.tokens <= asked["max_tokens"]
    assert 100 < refused < 1400


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("field", ["system", "tools"])
def test_any_system_or_tools_value_is_served_or_refused_by_name(format, field):
    refused = 0
    for odd in ODD_VALUES:
        for value in (odd, [odd], [{"text": odd, "function": {"parameters": {"properties": odd}}}]):
            try:
                ctxsvc.select([], format=product_name(format), **{field: value})
            except ctxsvc.InvalidArgument as error:
                assert error.field == field
                refused += 1
    assert refused


def holding_itself():
    message = says("user", [])
    message["content"].append(message)
    return message


@pytest.mark.parametrize(
    ("message", "words_of_error"),
    [
        ("Hello.", "give an object"),
        (None, "give an object"),
        ({}, "role"),
        (says("human"), "'human'"),
        (says("user", 5), "content"),
        (says("user", Mock()), "nests deeper"),
        (holding_itself(), "nests deeper"),
        (says("user", [10**5000]), "number too long"),
        (b"{", "not valid JSON"),
        pytest.param(
            b'{"role":"user","content":' + b"[" * 1000 + b"]" * 1000 + b"}",
            "nests deeper",
            marks=pytest.mark.skipif(sys.version_info >= (3, 12), reason="json can go that deep"),
        ),
        pytest.param(b'{"content":' + b"[" * 10**5 + b"]" * 10**5 + b"}", "recursion", id="abyss"),
        (gemini("user", "Hello."), "belongs to gemini"),
        (says("user", [tool_result("x")]), "belongs to anthropic"),
    ],
)
def test_a_bad_message_is_named_by_its_row(message, words_of_error):
    for call in (ctxsvc.select, ctxsvc.count_tokens):
        with pytest.raises(ctxsvc.InvalidArgument, match=rf"^messages\[2\].*{words_of_error}"):
            call([USER, calls("x"), message])


@pytest.mark.parametrize(
    "fields",
    [{"token_count": -1}, {"importance": float("nan")}, {"timestamp": "soon"}, {"pinned": "yes"}],
)
def test_a_bad_field_of_a_typed_message_is_named(fields):
    with pytest.raises(ctxsvc.InvalidArgument, match=rf"^messages\[1\]\.{next(iter(fields))}"):
        ctxsvc.select([Message("user"), Message("user", **fields)])


def test_typed_and_provider_messages_do_not_mix():
    for messages in ([Message("user"), USER], [gemini("user", "Hello."), Message("user")]):
        with pytest.raises(ctxsvc.InvalidArgument, match=r"^messages\[1\]"):
            ctxsvc.select(messages)


@pytest.mark.parametrize(
    "asked",
    [
        *({"max_tokens": value} for value in (-1, 1.5, "100", True, 2**63)),
        *({"strategy": value} for value in ("hybrid", None, ["stable"])),
        *({"pin": value} for value in ([1], [-1], ["m1"], 0)),
        *({"options": value} for value in ("x", {"top_k": 1}, {"relevance": {"top_k": -1}})),
        {"options": {"adaptive_threshold_low": 60}},
        {"options": {"stable": {"refill": 1.5}}},
        {"reserve_tokens": "5"},
        {"query": ["refund"]},
        {"format": "openai"},
        {"format": []},
        {"model": 4},
        {"summary": "Earlier."},
        {"summary": ctxsvc.Summary("Earlier.", covers=2)},
        {"embedder": ctxsvc.SuppliedVectors([[1], [2]], [1])},
        {"messages": USER},
        {"messages": "Hello."},
        {"messages": [USER] * 200_001},
    ],
)
def test_a_bad_argument_is_named(asked):
    with pytest.raises(ctxsvc.InvalidArgument) as raised:
        ctxsvc.select(**{"messages": [USER]} | asked)
    assert raised.value.field == next(iter(asked))


def test_a_message_changed_in_place_is_read_again():
    call = tool_use("x")
    messages = [says("user"), says("assistant", [call]), says("user", [tool_result("x")])]
    tools = [{"name": "search", "input_schema": {}}]
    changes = [
        (messages[0], "content", words(50)),
        *((call["input"], "n", value) for value in (1, 1.0, True, "1", -1, -2, [1], 2**61, None)),
        (tools[0], "description", words(50)),
        (call, "id", "y"),
    ]
    for holder, key, value in changes:
        ctxsvc.select(messages, tools=tools)
        holder[key] = value
        warm, fresh = (ctxsvc.select(messages, tools=tools, **cache) for cache in ({}, cold()))
        assert (warm.tokens, warm.messages) == (fresh.tokens, fresh.messages)


def test_changing_a_selection_does_not_change_the_next():
    messages = conversations.generate("openai_chat", 4)
    first = ctxsvc.select(messages, max_tokens=900)
    expected = copy.deepcopy((first.messages, first.kept, first.warnings))
    for column in (first.messages, first.kept, first.warnings):
        column.append(0)
    second = ctxsvc.select(messages, max_tokens=900)
    assert (second.messages, second.kept, second.warnings) == expected


def test_a_model_table_is_never_served_the_counts_of_one_that_is_gone(tmp_path):
    path, counts = tmp_path / "models.toml", set()
    for number in range(40):
        path.write_text(f'[[model]]\nnames = ["ours"]\ntool_prompt_tokens = {number}\n')
        asked = {"model": "ours", "tools": [{"name": "search"}]}
        counts.add(ctxsvc.count_tokens([USER], **asked, models=ctxsvc.load_models(path)).tokens)
        gc.collect(1)
    assert len(counts) == 40
