"""Sliding window, relevance, summary and their hybrids give the recorded answers."""

import json
from pathlib import Path

import pytest

import ctxsvc
from ctxsvc import Message
from tests.history.guarantee import checked
from tests.history.sketches import priced, says

VECTORS = json.loads(Path(__file__).with_name("hybrid_vectors.json").read_text())


def chat(size):
    return [says(("user", "assistant")[(size - n + 1) % 2], f"Line {n}.") for n in range(size)]


@pytest.mark.parametrize("number", range(300))
def test_recorded_case(number):
    case = VECTORS["cases"][number]
    fields = VECTORS["conversations"][case["conversation"]]
    asked = {key: case[key] for key in ("strategy", "options", "query", "max_tokens")}
    for messages in ([Message(**each) for each in fields], fields):
        selection = ctxsvc.select(messages, **asked)
        assert [fields[index]["id"] for index in selection.kept] == case["kept"]
        assert selection.has_summary == case["has_summary"]
    due = ctxsvc.should_compress(len(fields), strategy=case["strategy"], options=case["options"])
    assert due == case["should_compress"]


@pytest.mark.parametrize(
    ("size", "chosen"),
    [(19, "sliding_window"), (20, "relevance"), (49, "relevance"), (50, "summary")],
)
def test_adaptive_changes_strategy_at_its_thresholds(size, chosen):
    assert ctxsvc.select(chat(size), strategy="adaptive").strategy == chosen


def test_auto_is_recall_with_a_query_and_stable_without():
    assert ctxsvc.select(chat(3), query="line").strategy == "recall"
    assert ctxsvc.select(chat(3), query="  ").strategy == "stable"
    assert ctxsvc.select(chat(99)).messages == chat(99)


@pytest.mark.parametrize(
    ("strategy", "most"),
    [
        ("sliding_window", 20),
        ("relevance", 30),
        ("summary", 20),
        ("combined", 20),
        ("adaptive", 30),
    ],
)
def test_compression_is_due_just_past_the_threshold(strategy, most):
    assert not ctxsvc.should_compress(most, strategy=strategy)
    assert ctxsvc.should_compress(most + 1, strategy=strategy)


@pytest.mark.parametrize("strategy", ["stable", "recall", "auto"])
def test_compression_is_never_due_under_strategies_that_follow_the_budget(strategy):
    assert not ctxsvc.should_compress(10**6, strategy=strategy)


def test_too_few_older_messages_are_not_summarized():
    options = {"summary": {"summary_threshold": 8, "keep_recent": 6}}
    selection = checked(chat(10), format="openai_chat", strategy="summary", options=options)
    assert (selection.kept, selection.has_summary) == ([6, 7, 8, 9], False)


def test_combined_takes_the_most_important_first_and_stops_at_a_misfit():
    messages = [
        priced("user", 10, importance=0.9),
        priced("assistant", 50, importance=0.5),
        priced("assistant", 1),
        priced("user", 10),
    ]
    selection = checked(messages, format="typed", strategy="combined", max_tokens=30)
    assert selection.kept == [0, 3]
    assert selection.decisions[2].reason == "over_budget"


def test_relevance_shows_the_parts_of_each_score():
    messages = [says("user", "postgres backup"), says("assistant", "lunch"), says("user", "next")]
    options = ctxsvc.RelevanceOptions(top_k=1)
    selection = ctxsvc.select(
        messages, strategy="relevance", options=options, query="Postgres", explain=True
    )
    assert selection.kept == [0, 2]
    assert selection.decisions[0].parts == pytest.approx({"recency": 0, "similarity": 0.35})
    assert selection.decisions[1].parts == pytest.approx({"recency": 0.15, "similarity": 0})
