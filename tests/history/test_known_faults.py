"""Faults that users of similar tools have hit."""

import pytest

import ctxsvc
from tests.history import sketches
from tests.history.guarantee import STRATEGIES, checked, o200k
from tests.history.sketches import (
    calls,
    gemini,
    priced,
    result,
    says,
    text,
    thinking,
    window,
    words,
)
from tests.mock_endpoint import MockEndpoint, chat_reply

every_strategy = pytest.mark.parametrize("strategy", STRATEGIES)


@every_strategy
def test_a_cut_never_goes_through_a_group(strategy):
    messages = [priced("user", 10), *sketches.priced_round(50, 10)]
    messages += [priced("assistant", 10), priced("user", 10)]
    kept = checked(messages, format="typed", strategy=strategy, max_tokens=35).kept
    assert not {1, 2} & {*kept}


def test_a_gemini_call_brings_the_turn_before_it():
    messages = [
        gemini("user", "Weather?"),
        gemini("model", sketches.function_call("weather")),
        gemini("user", sketches.function_response("weather")),
        gemini("model", "Sunny."),
        gemini("user", "Thanks."),
    ]
    assert checked(messages, format="gemini", **window(4)).kept == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("role", ["system", "developer"])
@pytest.mark.parametrize("size", [0, 1])
def test_the_smallest_windows_keep_the_required_messages_once(role, size):
    messages = [says(role), says("user"), says("assistant"), says("user")]
    assert checked(messages, format="openai_chat", **window(size)).kept == [0, 3]


@every_strategy
def test_reasoning_stays_or_goes_with_its_call(strategy):
    group = [sketches.reasoning_item("1"), sketches.call_item("1"), sketches.output_item("1")]
    messages = [says("user"), *group, says("assistant"), says("user")]
    room = ctxsvc.count_tokens(messages[2:], format="openai_responses").tokens
    kept = checked(messages, format="openai_responses", strategy=strategy, max_tokens=room).kept
    assert len({1, 2, 3} & {*kept}) in (0, 3)


def test_signed_thinking_does_not_outlive_its_prefix():
    messages = [says("user", words(200)), says("assistant"), says("user")]
    messages += [says("assistant", [thinking(), text("Answer.")]), says("user", words(60))]
    room = ctxsvc.count_tokens(messages).tokens - 1
    for _ in range(3):
        selection = checked(messages, format="anthropic", max_tokens=room)
        assert selection.kept[:2] == [2, 3]
        assert selection.messages[1] == says("assistant", [text("Answer.")])
        messages = [*messages, says("assistant"), says("user")]


def test_a_repeated_call_id_pairs_with_the_nearest_call():
    turn = [says("user"), calls("x"), result("x"), says("assistant")]
    selection = checked([*turn, *turn, says("user")], format="openai_chat", **window(3))
    assert (selection.kept, selection.warnings) == ([5, 6, 7, 8], [])


@every_strategy
def test_a_broken_history_is_served_with_a_warning(strategy):
    messages = [says("user"), result("lost"), calls("never"), says("user")]
    selection = checked(messages, format="openai_chat", strategy=strategy)
    assert selection.kept == [0, 3]
    assert [warning[:11] for warning in selection.warnings] == ["messages[1]", "messages[2]"]


def test_a_small_summarizer_gets_real_content_in_pieces_and_no_empty_reply_is_kept():
    story = " ".join(f"Order {number} shipped." for number in range(180))
    messages = [says("user", words(10)), says("assistant", story), says("user")]
    options = {"stable": {"summarize": True}}
    with MockEndpoint(chat_reply("")) as server:
        summarizer = ctxsvc.EndpointSummarizer(server.url, "small", max_input_tokens=500)
        selection = checked(
            messages, format="openai_chat", max_tokens=400, options=options, summarizer=summarizer
        )
    sent = ["".join(m["content"] for m in request.json["messages"]) for request in server.requests]
    assert any("Order 1 shipped." in piece for piece in sent)
    assert max(map(o200k, sent)) <= 500
    assert "shipped" in selection.summary.text
    assert "summarizer failed" in selection.warnings[-1]


def test_the_budget_has_one_accounting():
    tools = [{"type": "function", "function": {"name": "search", "description": words(380)}}]
    history = [says("user", words(26)) for _ in range(20)]
    selection = checked(
        history,
        format="openai_chat",
        max_tokens=1000,
        reserve_tokens=200,
        system=words(96),
        tools=tools,
        **window(20),
    )
    assert 270 <= 30 * len(selection.messages) <= 300


@pytest.mark.parametrize("format", ["openai_chat", "openai_responses", "anthropic", "gemini"])
def test_an_unknown_block_is_passed_through_and_charged(format):
    block = {"type": "hologram", "frames": words(500)}
    message = gemini("user", block) if format == "gemini" else says("user", [block])
    selection = checked([message], format=format)
    assert selection.messages == [message]
    assert selection.tokens > 500


@pytest.mark.parametrize("model", [None, "gpt-4o", "claude-opus-4-8", "gemini-2.5-pro", "unheard"])
def test_han_text_is_not_counted_as_english(model):
    han = "".join(chr(0x4E00 + 7 * step) for step in range(1000))
    with pytest.raises(ctxsvc.BudgetTooSmall):
        ctxsvc.select([says("user", han)], max_tokens=400, model=model)


def test_a_shortened_result_is_measured_with_its_marker():
    frame = [says("user"), calls("x")]
    room = ctxsvc.count_tokens([*frame, result("x", "")]).tokens + 20
    messages = [*frame, result("x", words(500))]
    body = checked(messages, format="openai_chat", max_tokens=room, **window(1)).messages[-1]
    assert "cut" in body["content"]
    assert o200k(body["content"]) <= 20


def test_a_shortened_result_keeps_its_text_when_a_small_message_follows():
    messages = [says("user"), calls("x"), result("x", words(5000))]
    first = checked(messages, format="openai_chat", max_tokens=1000)
    for added in ([says("user", words(20))], [says("assistant"), says("user", words(20))]):
        second = checked(messages + added, format="openai_chat", max_tokens=1000)
        assert second.messages == first.messages + added
        # Only a reply proves that the first selection was sent.
        assert second.unchanged_prefix == (3 if added[0]["role"] == "assistant" else 1)
