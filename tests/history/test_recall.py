"""Recall spends a small budget on the message that answers the query."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

import ctxsvc
from ctxsvc import Message
from tests.history.guarantee import checked, cold
from tests.history.sketches import calls, result, says, words
from tests.mock_endpoint import MockEndpoint, Reply, embeddings_by

ENGLISH = ["The weather is mild.", "Lunch was late again.", "We should get a user study done."]
CHINESE = ["今天天气很好。", "我们中午吃了面条。", "下午还要开会。"]
JAPANESE = ["今日はいい天気ですね。", "昼ごはんはうどんでした。", "午後は会議があります。"]


def haystack(needle, filler=ENGLISH):
    """The needle is message 40 of 121."""
    messages = [says(("user", "assistant")[n % 2], filler[n % 3]) for n in range(121)]
    messages[40] = says("user", needle)
    return messages


def recalled(messages, query, max_tokens=90, format="openai_chat", **asked):
    return checked(messages, format=format, query=query, max_tokens=max_tokens, **asked)


def best(selection):
    return max(selection.decisions, key=lambda decision: decision.score or 0).index


@pytest.mark.parametrize(
    ("needle", "query", "filler"),
    [
        ("I adopted two puppies.", "When did she adopt a puppy?", ENGLISH),
        ("It fails in getUserProfile().", "get_user_profile", ENGLISH),
        ("Set MAX_RETRY_COUNT to 5.", "what is the retry count", ENGLISH),
        ("See src/billing/invoice.py:88.", "invoice.py", ENGLISH),
        ("We run on Kubernetes.", "kuberntes", ENGLISH),
        ("Die Reisekostenabrechnung fehlt.", "Abrechnung", ENGLISH),
        ("The code is ＺＦＡ０４Ｙ.", "zfa04y", ENGLISH),
        ("我的护照号码是E1234。", "护照号码是多少？", CHINESE),
        ("我养了一只猫。", "猫", CHINESE),
        ("パスポートは机の引き出しにあります。", "パスポートはどこですか", JAPANESE),
        (
            "제 여권번호는 M1234입니다.",
            "여권",
            ["날씨가 좋네요.", "점심을 먹었어요.", "회의가 있어요."],
        ),
    ],
)
def test_the_answer_is_found(needle, query, filler):
    selection = recalled(haystack(needle, filler), query)
    assert best(selection) == 40
    assert selection.decisions[40].reason == "relevant"


def test_tool_output_is_searched_and_brings_its_call():
    messages = haystack("Look it up.")
    messages[41:43] = calls("x"), result("x", '{"reservation_id": "HAT136", "cabin": "economy"}')
    assert {41, 42} <= {*recalled(messages, "Which cabin is HAT136?", 120).kept}


@pytest.mark.parametrize("word", ["东京塔餐厅", "Казань", "𠮷野家", "refund"])
@pytest.mark.parametrize("place", ["result", "nested result", "arguments"])
def test_json_escapes_hide_nothing_from_search_or_summaries(word, place):
    escaped = json.dumps({"note": f"Done.\n{word} ZFA04Y"})
    call, output = calls("x"), {"result": escaped, "nested result": json.dumps([escaped])}
    if place == "arguments":
        call["tool_calls"][0]["function"]["arguments"] = escaped
    if place == "nested result":
        output[place] = output[place].replace("\\\\n", " ")
    messages = haystack("Look it up.")
    messages[41:43] = call, result("x", output.get(place, "done"))
    selection = recalled(messages, word, 160)
    assert best(selection) == (41 if place == "arguments" else 42)
    assert word in ctxsvc.select(messages, strategy="summary").summary.text


def test_a_backslash_in_plain_output_is_no_escape():
    messages = haystack("Look it up.")
    messages[41:43] = calls("x"), result("x", r"Wrote C:\temp\notes4471.txt")
    assert r"C:\temp\notes4471.txt" in ctxsvc.select(messages, strategy="summary").summary.text


def test_the_reply_to_a_matching_question_comes_too():
    messages = haystack("What is your favourite colour?")
    messages[41] = says("assistant", "Teal.")
    assert 41 in recalled(messages, "favourite colour").kept


def test_a_match_that_does_not_fit_is_skipped_and_the_tail_is_kept():
    messages = haystack("A zebra. " + words(500))
    messages[80] = says("user", "One more zebra.")
    selection = recalled(messages, "zebra", 200)
    assert selection.decisions[40].reason == "outranked"
    assert {80, 117, 118, 119, 120} <= {*selection.kept}
    assert selection.tokens > 190


@pytest.mark.parametrize("when", ["on 10 February 2024", "Feb 10th", "2024-02-10", "2024年2月10日"])
def test_a_date_in_the_query_finds_what_was_said_then(when):
    start = datetime(2024, 1, 1, 12, tzinfo=UTC)
    messages = [
        Message("user", "I went running.", timestamp=start + timedelta(n)) for n in range(121)
    ]
    selection = recalled(messages, f"Did I go running {when}?", format="typed", explain=True)
    assert [d.index for d in selection.decisions if d.parts["date"]] == list(range(40, 48))
    assert {*selection.kept} <= {0, *range(40, 48), *range(116, 121)}


def test_a_speaker_named_in_the_query_is_preferred():
    names = ["Ben"] * 121
    names[40] = "Ana Lopez"
    messages = [Message("user", "I like tea.", name=name) for name in names]
    assert best(recalled(messages, "What does Ana like?", format="typed")) == 40


def test_decisions_show_the_parts_of_a_score_and_explain_adds_the_dropped():
    messages = haystack("A zebra.")
    plain, explained = (recalled(messages, "zebra", explain=flag) for flag in (False, True))
    assert plain.decisions[40].parts.keys() >= {"message", "nearby"}
    assert plain.decisions[40].score == pytest.approx(sum(plain.decisions[40].parts.values()))
    assert (plain.decisions[9].score, explained.decisions[9].score) == (None, 0)


def test_an_index_that_grew_ranks_as_a_new_one_does():
    messages = haystack("A zebra had lunch.")
    for end in range(30, 122, 13):
        grown, fresh = (recalled(messages[:end], "zebra lunch", **cache) for cache in ({}, cold()))
        assert list(grown.decisions) == list(fresh.decisions)


def meaning_of(text):
    return [1.0, 0.0] if "puppy" in text or "dog" in text else [0.0, 1.0]


@pytest.mark.parametrize("strategy", ["recall", "relevance"])
def test_an_embedder_finds_what_keywords_miss(strategy):
    messages = haystack("I got a puppy.")
    asked = {"strategy": strategy, "max_tokens": 200}
    assert 40 not in recalled(messages, "dog", **asked).kept
    supplied = ctxsvc.SuppliedVectors([meaning_of(m["content"]) for m in messages], [1, 0])
    with MockEndpoint(embeddings_by(meaning_of)) as server:
        for embedder in (supplied, *[ctxsvc.EndpointEmbedder(server.url, "model")] * 2):
            assert 40 in recalled(messages, "dog", embedder=embedder, **asked).kept
    assert len(server.requests) == 1


class Unsound:
    def embed(self, texts):
        return np.full((len(texts), 2), np.nan)


@pytest.mark.parametrize("strategy", ["recall", "relevance"])
def test_an_embedder_that_fails_gives_way_to_keywords(strategy):
    messages = haystack("A zebra.")
    with MockEndpoint(Reply(status=401)) as server:
        for embedder in (ctxsvc.EndpointEmbedder(server.url, "model"), Unsound()):
            selection = recalled(messages, "zebra", strategy=strategy, embedder=embedder)
            assert selection.kept == recalled(messages, "zebra", strategy=strategy).kept
            assert "keywords were used" in selection.warnings[0]


def test_the_request_that_asks_the_query_does_not_outscore_its_answer():
    question = "Where did the striped zebra sleep last night?"
    messages = [*haystack("A zebra."), says("user", question)]
    parts = recalled(messages, question).decisions[40].parts
    assert (parts["message"], parts["nearby"]) == (1, 2)


def test_an_embedder_prefers_a_message_whose_surroundings_are_near_too():
    nearness = np.full(121, 0.1)
    nearness[[20, 80]], nearness[[77, 78, 79, 81, 82, 83]] = 0.6, 0.4
    vectors = ctxsvc.SuppliedVectors(np.stack([nearness, np.sqrt(1 - nearness**2)], axis=1), [1, 0])
    decisions = recalled(haystack("Hello."), "dog", embedder=vectors, explain=True).decisions
    assert decisions[80].parts["meaning"] > decisions[20].parts["meaning"] > 0
