"""Whatever the strategy and the budget, a selection fits, is valid and keeps what is required."""

import json
import random

import pytest

import ctxsvc
from tests import conversations
from tests.history.guarantee import STRATEGIES, checked, checked_or_least, o200k, role_of
from tests.history.sketches import priced, says, words
from tests.shared_data import needs_samples
from tests.validity import FORMATS, is_request

QUERY = "refund for the Lisbon flight"


def random_ask(chance, size):
    options = {
        "preserve_system": chance.random() < 0.8,
        "sliding_window": {"window_size": chance.randrange(12)},
        "relevance": {"top_k": chance.randrange(12)},
        "summary": {"summary_threshold": chance.randrange(20), "keep_recent": chance.randrange(6)},
        "stable": {"summarize": chance.random() < 0.3, "refill": chance.choice((0, 0.6, 0.6, 1))},
    }
    return {
        "max_tokens": chance.choice((0, 150, 400, 900, 2500, 6000)) + chance.randrange(50),
        "reserve_tokens": chance.choice((0, 0, 64)),
        "query": chance.choice((None, QUERY)),
        "pin": chance.sample(range(size), min(size, chance.choice((0, 0, 2)))),
        "system": chance.choice((None, "Answer briefly.")),
        "options": options,
    }


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("make", [conversations.generate, conversations.broken])
def test_generated_conversations_turn_by_turn(make, format, strategy):
    chance = random.Random(f"{format} {strategy}")
    for _ in range(3):
        messages = make(format, chance.randrange(10**6), turns=6)
        for history in conversations.requests_sent(format, messages):
            ask = random_ask(chance, len(history))
            checked_or_least(history, format=format, strategy=strategy, **ask)


@pytest.mark.parametrize("format", FORMATS)
def test_a_history_may_end_anywhere(format):
    chance = random.Random(format)
    messages = conversations.generate(format, 5, turns=10)
    for end in range(1, len(messages)):
        ask = random_ask(chance, end) | {"strategy": chance.choice(STRATEGIES)}
        checked_or_least(messages[:end], format=format, **ask)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("format", FORMATS)
def test_one_long_turn_is_cut_between_its_steps(format, strategy):
    messages = conversations.long_turn(format)
    selection = checked(messages, format=format, strategy=strategy, max_tokens=3000, query=QUERY)
    assert 3 < len(selection.kept) < len(messages)


@pytest.mark.parametrize("format", FORMATS)
def test_a_two_megabyte_result_is_shortened(format):
    messages = conversations.huge_result(format)
    assert len(repr(messages[-1])) > 2_000_000
    for strategy, least in (("stable", 2000), ("sliding_window", 3600)):
        selection = checked(messages, format=format, strategy=strategy, max_tokens=4000)
        assert selection.decisions[-1].reason == "result_cut"
        assert selection.tokens > least


@pytest.mark.parametrize("format", ["anthropic", "gemini", "bedrock", "ai_sdk"])
def test_output_opens_with_a_user_turn_where_that_is_safest(format):
    messages = conversations.generate(format, 2)
    for strategy in STRATEGIES:
        for budget in (700, 1500, 3000):
            selection = checked_or_least(
                messages, format=format, strategy=strategy, max_tokens=budget, query=QUERY
            )
            turns = [message for message in selection.messages if message["role"] != "system"]
            assert is_request(format, turns[0])


@needs_samples
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_tau_bench_conversation(strategy):
    samples = conversations.transcripts("openai_chat/tau-bench")
    assert len(samples) == 198
    for sample in samples:
        checked(
            sample.messages, format=sample.format, strategy=strategy, max_tokens=3000, query=QUERY
        )


@needs_samples
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_real_transcripts_turn_by_turn(strategy):
    chance = random.Random(strategy)
    for pattern, size in (("*/pydantic-ai", 40), ("*/tau-bench", 3), ("*/swe-agent", 1)):
        for sample in chance.sample(conversations.transcripts(pattern), size):
            whole = ctxsvc.count_tokens(sample.messages, **sample.settings).tokens
            for history in conversations.requests_sent(sample.format, sample.messages):
                for share in (0.3, 0.6, 0.9):
                    ask = {"strategy": strategy, "max_tokens": int(whole * share)}
                    checked_or_least(history, **sample.settings, **ask)


@needs_samples
@pytest.mark.parametrize("strategy", ["stable", "recall"])
def test_an_accepted_request_that_fits_is_returned_as_it_is(strategy):
    for sample in conversations.transcripts("*/pydantic-ai"):
        whole = ctxsvc.count_tokens(sample.messages, **sample.settings).tokens
        selection = checked(sample.messages, **sample.settings, strategy=strategy, max_tokens=whole)
        assert selection.messages == sample.messages, sample.source


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_plain_chat_costs_what_a_second_tokenizer_says(strategy):
    messages = conversations.generate("openai_chat", 3, turns=40, steps=(0, 0))
    for budget in (300, 700, 1500):
        selection = checked_or_least(
            messages, format="openai_chat", strategy=strategy, max_tokens=budget
        )
        each = [3 + o200k(m["role"]) + o200k(m["content"]) for m in selection.messages]
        assert selection.tokens == 3 + sum(each)
        assert not selection.estimated


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_no_messages_give_an_empty_selection(strategy):
    selection = ctxsvc.select([], strategy=strategy, max_tokens=0, query=QUERY)
    assert (selection.messages, selection.tokens, len(selection.decisions)) == ([], 0, 0)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("role", ["system", "user"])
def test_system_and_user_text_is_never_cut(role, strategy):
    with pytest.raises(ctxsvc.BudgetTooSmall) as raised:
        ctxsvc.select([says(role, words(100))], strategy=strategy, max_tokens=0)
    assert raised.value.needed == 107


def test_a_pinned_message_survives_and_a_system_message_may_be_let_go():
    messages = [priced("system", 10), priced("user", 10, pinned=True), *[priced("user", 10)] * 5]
    options = {"preserve_system": False}
    assert checked(messages, format="typed", max_tokens=20, options=options).kept == [1, 6]


def test_a_summary_of_ours_is_not_taken_for_the_request():
    messages = [says("user", "Why?"), says("user", "[Summary of earlier messages]\nNothing.")]
    messages += [says("assistant", words(50)), says("assistant", "Because.")]
    assert ctxsvc.select(messages, max_tokens=20).kept == [0, 3]


def test_the_query_is_neither_charged_nor_returned():
    messages = conversations.generate("openai_chat", 1)
    selection = checked(messages, format="openai_chat", max_tokens=1500, query=words(5000, "zebra"))
    assert "zebra" not in json.dumps(selection.messages)
    assert role_of(selection.messages[-1]) == role_of(messages[-1])
