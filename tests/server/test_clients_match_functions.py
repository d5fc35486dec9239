"""Both clients give what the plain functions give: the same results and the same errors."""

import inspect
import json
import math
import random
from enum import Enum
from pathlib import Path

import numpy as np
import orjson
import pytest

import ctxsvc
from ctxsvc import Message, Prompt
from ctxsvc.client.calls.columns import CHUNK_ROWS
from ctxsvc.history.strategies import STRATEGIES
from tests.conversations import WRITERS, broken, generate
from tests.server.probes import user

NOW = 1_700_000_000.0
CHAT = [user("Where is my order?"), {"role": "assistant", "content": "In Oslo."}, user("Thanks")]
PROMPTS = [
    Prompt(name="rules", content="Be kind.", priority=10),
    Prompt(name="refunds", content="é" * 30, summary="Refunds and billing", priority=7),
    Prompt(name="big", content="# Billing\nPay.\n# Other\n" + "x" * 500, chapters=["Billing"]),
    Prompt(name="deploys", content="Ship.", summary="Rebilling"),
]


def outcome(call, *args, **kwargs):
    try:
        return call(*args, **kwargs)
    except ctxsvc.Error as error:
        return type(error), str(error), error.field, error.row, error.details


def cards(size):
    chance = np.random.default_rng(size)
    times = np.where(chance.random(size) < 0.1, np.nan, NOW - chance.integers(0, 9, size) * 1e5)
    return chance.integers(0, 9, size), times, chance.integers(0, 4, size) / 2


def test_the_recorded_hybrid_cases(client):
    vectors = json.loads((Path(__file__).parents[1] / "history/hybrid_vectors.json").read_text())
    assert len(vectors["cases"]) == 300
    for case in vectors["cases"]:
        messages = [Message(**each) for each in vectors["conversations"][case["conversation"]]]
        how = {key: case[key] for key in ("strategy", "options")}
        selection = client.select(
            messages, query=case["query"], max_tokens=case["max_tokens"], **how
        )
        assert [messages[index].id for index in selection.kept] == case["kept"]
        assert selection.has_summary == case["has_summary"]
        assert client.should_compress(len(messages), **how) == case["should_compress"]


def random_arguments(chance, size):
    options = {
        "sliding_window": {"window_size": chance.randrange(9)},
        "relevance": {"top_k": chance.randrange(9), "recency_weight": chance.choice([0, 0.5])},
        "summary": {"summary_threshold": chance.randrange(30), "keep_recent": chance.randrange(6)},
        "stable": {"refill": chance.random(), "summarize": chance.random() < 0.5},
        "recall": {"keep_recent": chance.randrange(6)},
        "adaptive_threshold_low": chance.randrange(30),
        "preserve_system": chance.random() < 0.5,
        "summary_share": chance.random(),
    }
    rows = np.random.default_rng(size).normal(size=(size + 1, 3))
    arguments = {
        "options": options,
        "query": "refund for the flight to Oslo",
        "model": chance.choice(["gpt-4o", "claude-sonnet-4-5", "unheard-of"]),
        "system": "Be brief.",
        "reserve_tokens": 50,
        "pin": [chance.randrange(size)],
        "summary": ctxsvc.Summary("They spoke of flights.", covers=3, made_at=5),
        "explain": True,
        "embedder": ctxsvc.SuppliedVectors(rows[1:], rows[0]),
    }
    some = {key: value for key, value in arguments.items() if chance.random() < 0.4}
    return some | {"max_tokens": chance.choice([None, 0, 400, 900, 2000])}


@pytest.mark.parametrize("format", WRITERS)
def test_selections_and_counts(either_client, format):
    chance, results = random.Random(format), []
    for seed, strategy in enumerate(STRATEGIES * 5):
        messages = chance.choice([generate, broken])(format, seed)
        arguments = random_arguments(chance, len(messages)) | {"strategy": strategy}
        results.append(outcome(either_client.select, messages, **arguments))
        assert results[-1] == outcome(ctxsvc.select, messages, **arguments)
        counting = {key: arguments.get(key) for key in ("model", "system")}
        counted = either_client.count_tokens(messages, **counting)
        assert counted == ctxsvc.count_tokens(messages, **counting)
    assert {type(result) for result in results} == {ctxsvc.Selection, tuple}


@pytest.mark.parametrize(
    ("messages", "arguments"),
    [
        ([], {}),
        ([], {"format": "gemini", "max_tokens": 0}),
        ([user("half \ud83d of a pair") | {"id": 2**80}], {}),
        (CHAT, {"tools": [{"name": "f", "input_schema": {"type": "object"}}]}),
        (CHAT, {"format": "anthropic", "system": [{"type": "text", "text": "Be brief."}]}),
        ([Message("user", "a", token_count=0, importance=0, timestamp=0, id="")], {}),
        ("hello", {}),
        ([*CHAT, 7], {}),
        ([*CHAT, {"role": "wizard", "content": "x"}], {}),
        ([*CHAT, user(object())], {}),
        ([Message("user", "a"), user("b")], {}),
        ([Message("user", "a"), Message("", "b")], {}),
        ([Message("user", "a"), Message("user", "b", token_count=-1)], {}),
        ([Message("user", "a"), Message("user", "b", importance=math.nan)], {}),
        ([Message("user", "a"), Message("user", "b", importance=math.inf)], {}),
        (CHAT, {"max_tokens": -1}),
        (CHAT, {"max_tokens": 2**31}),
        (CHAT, {"max_tokens": 3}),
        (CHAT, {"strategy": "newest"}),
        (CHAT, {"format": "xml"}),
        (CHAT, {"pin": [3]}),
        (CHAT, {"options": {"adaptive_threshold_low": 51}}),
        (CHAT, {"system": 7}),
        (CHAT, {"tools": "search"}),
        (CHAT, {"summary": ctxsvc.Summary("x", covers=9)}),
        (CHAT, {"embedder": ctxsvc.SuppliedVectors([[1.0]], [1.0])}),
    ],
)
def test_odd_and_bad_selections(either_client, messages, arguments):
    expected = outcome(ctxsvc.select, messages, **arguments)
    assert outcome(either_client.select, messages, **arguments) == expected


def test_a_bad_item_of_a_batch_fails_alone(either_client):
    requests = [
        {"messages": CHAT, "max_tokens": 20},
        {"messages": CHAT, "max_tokens": -1},
        {"messages": [user("a"), {"role": "wizard"}]},
        {"messages": CHAT, "max_tokens": 1},
        {"messages": []},
        {"messages": generate("gemini", 1), "strategy": "summary", "max_tokens": 900},
    ]
    *results, misspelt = either_client.select_batch([*requests, {"mesages": CHAT}])
    for request, result in zip(requests, results, strict=True):
        if isinstance(result, ctxsvc.Error):
            result = type(result), str(result), result.field, result.row, result.details
        assert result == outcome(ctxsvc.select, **request)
    assert (misspelt.field, misspelt.row) == ("requests", 6)


@pytest.mark.parametrize("size", [0, 1, CHUNK_ROWS, CHUNK_ROWS + 1, 5 * CHUNK_ROWS])
def test_scores_and_rankings(either_client, size):
    columns = cards(size)
    how = {"now": NOW, "exposure": ctxsvc.Exposure(dwell_weight=0, frequency_half_life=1e6)}
    scores = either_client.score_cards(*columns, **how)
    assert np.array_equal(scores, ctxsvc.score_cards(*columns, **how))
    assert scores.flags.writeable
    for bounds in ({}, {"limit": 0}, {"limit": 1000}, {"below": 0.5}, {"below": 0}):
        expected = ctxsvc.rank_cards(*columns, **how, **bounds)
        chunks = zip(*(np.array_split(column, 3) for column in columns), strict=True)
        for ranked in (
            either_client.rank_cards(*columns, **how, **bounds),
            either_client.rank_chunks(chunks, **how, **bounds),
        ):
            assert np.array_equal(ranked.indexes, expected.indexes)
            assert np.array_equal(ranked.scores, expected.scores)


@pytest.mark.parametrize("call", ["score_cards", "rank_cards"])
def test_a_bad_card_is_named_while_later_chunks_are_still_being_sent(either_client, call):
    for row in range(0, 9 * CHUNK_ROWS, 2 * CHUNK_ROWS - 1):
        columns = np.zeros((3, 10 * CHUNK_ROWS))
        columns[2, row] = -1
        expected = outcome(getattr(ctxsvc, call), *columns)
        assert expected[2:4] == ("dwell", row)
        assert outcome(getattr(either_client, call), *columns) == expected


def test_a_stream_that_cannot_be_sent_again_still_names_its_bad_card(either_client):
    good, bad = np.zeros((3, 2000)), np.full((3, 1), -1)
    for before in range(20):
        failure = outcome(either_client.rank_chunks, [good] * before + [bad] + [good] * 500)
        assert (failure[0], failure[3]) == (ctxsvc.InvalidArgument, 2000 * before)


@pytest.mark.parametrize("chunks", [7, [7], [([1], [1])], [([1], [1], [1], [1])]])
def test_chunks_of_the_wrong_shape(either_client, chunks):
    with pytest.raises(ctxsvc.InvalidArgument, match=r"^chunks"):
        either_client.rank_chunks(chunks)


def test_an_error_in_the_callers_own_chunks_reaches_the_caller(either_client):
    def chunks():
        yield cards(5)
        raise OSError("the disk went away")

    with pytest.raises(OSError, match="went away"):
        either_client.rank_chunks(chunks())


@pytest.mark.parametrize(
    ("tags", "prompts", "arguments"),
    [
        (["BILLING", " refunds ", ""], PROMPTS, {}),
        (["billing"], PROMPTS, {"byte_budget": 0}),
        (["billing"], PROMPTS, {"byte_budget": 100, "chapters": True, "whole_words": True}),
        (["billing"], PROMPTS, {"byte_budget": 9, "max_names": 1, "exclude": ["rules"]}),
        ([], PROMPTS, {"max_names": 0}),
        (["a"], [], {}),
        ("billing", PROMPTS, {}),
        (["a", 7], PROMPTS, {}),
        (["a", "x" * 257], PROMPTS, {}),
        (["a"], [*PROMPTS, "text"], {}),
        (["a"], PROMPTS * 2, {}),
        (["a"], PROMPTS, {"byte_budget": -1}),
    ],
)
def test_prompt_matches(either_client, tags, prompts, arguments):
    expected = outcome(ctxsvc.match_prompts, tags, prompts, **arguments)
    assert outcome(either_client.match_prompts, tags, prompts, **arguments) == expected


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return [(each.name, each.kind, each.default) for each in found if each.name != "self"]


@pytest.mark.parametrize(
    "kind", ["Client", "SelectStream", "Session", "SessionStream", "Collection", "Library"]
)
def test_the_two_clients_have_the_same_methods(kind):
    def methods(owner):
        return {n: parameters(f) for n, f in vars(owner).items() if n[0] != "_" or n == "__init__"}

    assert methods(getattr(ctxsvc, kind)) == methods(getattr(ctxsvc, f"Async{kind}"))


@pytest.mark.parametrize(
    "call",
    ["select", "should_compress", "count_tokens", "score_cards", "rank_cards", "match_prompts"],
)
def test_a_method_takes_what_its_function_takes_but_for_what_the_server_owns(call):
    # A client's `select` has an embedder too, since it can send vectors.
    owned = ("embedder",) if call == "match_prompts" else ("summarizer", "models")
    plain = [p for p in parameters(getattr(ctxsvc, call)) if p[0] not in owned]
    assert parameters(getattr(ctxsvc.Client, call)) == plain


def test_settings_are_not_taken_for_equal_or_earlier_ones(client):
    tools = [{"type": "function", "function": {"name": "track"}}]
    for settings in (
        *({"max_tokens": 100, "reserve_tokens": each} for each in (1, True, 1.0, [1])),
        *({"cache_breakpoints": each} for each in (True, 1)),
        *({"tools": tools} for _ in range(2)),
    ):
        expected = outcome(ctxsvc.select, CHAT, **settings)
        assert outcome(client.select, CHAT, **settings) == expected
        tools[0]["function"]["name"] += "_the_order"


@pytest.mark.parametrize("kind", [np.str_, lambda text: Enum("Text", {"A": text}, type=str).A])
def test_text_may_be_of_a_subclass(client, kind):
    how = {"query": "Oslo", "model": "gpt-4o", "system": "Be kind.", "format": "openai_chat"}
    expected = ctxsvc.select(CHAT, strategy="recall", **how)
    how = {name: kind(text) for name, text in (how | {"strategy": "recall"}).items()}
    assert [client.select(CHAT, **how)] == client.select_batch([{"messages": CHAT, **how}])
    assert client.select(CHAT, **how) == expected


@pytest.mark.parametrize("pin", [(), (0,)])
def test_a_message_that_is_written_as_bad_bytes_fails_alone(client, pin):
    bad = {"messages": [orjson.Fragment(b'"\xff"')], "pin": pin}
    error, selection = client.select_batch([bad, {"messages": CHAT}])
    assert (type(error), error.field, error.row) == (ctxsvc.InvalidArgument, "messages", 0)
    assert selection == ctxsvc.select(CHAT)
