"""A summary is real text within its share of the budget, whatever a model does."""

import pytest

import ctxsvc
from ctxsvc.history.extractive import ExtractiveSummarizer
from tests.history.guarantee import checked, o200k, role_of, summary_place
from tests.history.sketches import says, words
from tests.mock_endpoint import MockEndpoint, Reply, chat_reply

FILLER = "Well, that is all very nice and I think so too."
FACTS = ["My booking code is ZFA04Y.", "We decided to fly to Lisbon.", "The fare was 1,249 euros."]


def chat(size=30):
    lines = [FILLER] * size
    lines[2:12:4] = FACTS
    return [says("system"), *(says(("user", "assistant")[n % 2], t) for n, t in enumerate(lines))]


def summarized(messages, **asked):
    return checked(messages, format="openai_chat", strategy="summary", **asked)


def extract(passages, max_tokens):
    summary = ExtractiveSummarizer(o200k).summarize(passages, max_tokens)
    assert o200k(summary) <= max_tokens
    return summary


def test_facts_are_preferred_to_filler_and_keep_their_order_and_speaker():
    passages = [f"{message['role']}: {message['content']}" for message in chat()[1:]]
    assert extract(passages, 28) == "user: " + " ".join(FACTS)


def test_a_repeat_is_said_once():
    assert extract([f"user: {FACTS[0]}"] * 20, 200).count("ZFA04Y") == 1


def test_chinese_is_cut_into_sentences_and_decisions_come_first():
    passages = [
        "user: 好的，好的。我们决定周五去上海。哈哈，是啊。",
        "assistant: 嗯嗯。订单号是A12345。好的。",
    ]
    assert extract(passages, 24) == "user: 我们决定周五去上海。\nassistant: 订单号是A12345。"


def test_identifiers_are_picked_out_of_tool_output():
    output = '{"note": "' + words(60) + '", "reservation_id": "HAT136", "status": "ok"}'
    assert "HAT136" in extract([f"tool: {output}"], 20)


@pytest.mark.parametrize("text", ["a" * 5000, "北" * 5000, "🙂" * 2000, "?! " * 999, "\0\t\u2028x"])
@pytest.mark.parametrize("max_tokens", [8, 100])
def test_text_without_sentences_still_gives_a_summary(text, max_tokens):
    assert extract([f"user: {text}"], max_tokens)


def test_the_summary_is_a_user_message_at_the_first_message_it_replaces():
    selection = summarized(chat())
    assert summary_place(selection) == 1
    assert role_of(selection.messages[1]) == "user"
    assert selection.kept == [0, 26, 27, 28, 29, 30]
    assert all(fact in selection.summary.text for fact in FACTS)


def test_a_pinned_message_is_kept_rather_than_summarized():
    assert summarized(chat(), pin=[3]).decisions[3].fate == "kept"


def test_a_summary_that_is_fed_back_is_reused_and_then_rolled_forward():
    first = summarized(chat()).summary
    assert summarized(chat(35), summary=first).summary == first
    longer = chat(60)
    longer[3] = says("user", FILLER)  # Only the first summary knows the booking code now.
    longer[40] = says("assistant", "Your seat is 14C on flight TP1234.")
    rolled = summarized(longer, summary=first).summary
    assert rolled.covers == 56
    assert "ZFA04Y" in rolled.text
    assert "TP1234" in rolled.text


@pytest.mark.parametrize("strategy", ["summary", "recall", "stable", "sliding_window"])
def test_a_given_summary_that_is_too_big_is_cut_to_fit(strategy):
    given = ctxsvc.Summary(
        "\n".join(f"user: Order A{n}0001 shipped." for n in range(300)), covers=20
    )
    ask = {"strategy": strategy, "max_tokens": 300, "summary": given}
    assert "shipped" in checked(chat(), format="openai_chat", **ask).summary.text


def test_a_models_summary_is_used_and_asked_for_once():
    with MockEndpoint(chat_reply("They fly to Lisbon.")) as server:
        summarizer = ctxsvc.EndpointSummarizer(server.url, "model")
        selections = [summarized(chat(), summarizer=summarizer) for _ in range(2)]
    assert [each.summary.text for each in selections] == ["They fly to Lisbon."] * 2
    assert len(server.requests) == 1
    assert "ZFA04Y" in str(server.requests[0].json)


def test_a_models_summary_that_overruns_its_share_is_cut_down():
    with MockEndpoint(chat_reply(" ".join(f"Fact F{n}01." for n in range(60)))) as server:
        summarizer = ctxsvc.EndpointSummarizer(server.url, "model")
        assert "Fact" in summarized(chat(), summarizer=summarizer, max_tokens=200).summary.text


@pytest.mark.parametrize(
    "reply",
    [
        Reply(status=500),
        Reply(status=429, headers={"Retry-After": "60"}),
        Reply(b"<html>"),
        chat_reply(" "),
        chat_reply(words(2000)),
        chat_reply("Too late.", delay=600),
    ],
)
def test_a_model_that_fails_gives_way_to_the_extractive_summary(reply):
    with MockEndpoint(reply) as server:
        summarizer = ctxsvc.EndpointSummarizer(server.url, "model", api_key="sk-hush", timeout=0.2)
        selection = summarized(chat(), summarizer=summarizer)
    assert selection.summary == summarized(chat()).summary
    (warning,) = selection.warnings
    assert "the summary is extractive" in warning
    assert "sk-hush" not in warning
