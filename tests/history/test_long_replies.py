"""Recall excerpts long replies, where their whole would crowd out other matches."""

import pytest

import ctxsvc
from ctxsvc import Message
from tests.history.guarantee import checked

PROSE = "Some people like to plan well ahead, while others leave it all to the day itself. " * 15
PETS = range(6)


def fact(number):
    return f"The zebra in pen {number} is called Stripe{number}, and was born in spring."


def turns():
    said = []
    for number in range(40):
        inside = fact(number // 5) if number % 5 == 2 and number // 5 in PETS else ""
        said += [("user", f"Go on, part {number}."), ("assistant", f"{PROSE}{inside} {PROSE}")]
    return [*said, ("user", "What are the zebras called?")]


def in_blocks(role, text, kind="text", **more):
    return {"role": role, "content": [{"type": kind, "text": text, **more}]}


WRITERS = {
    "typed": Message,
    "openai_chat": lambda role, text: {"role": role, "content": text},
    "anthropic": in_blocks,
    "ai_sdk": in_blocks,
    "openai_responses": lambda role, text: in_blocks(
        role, text, "input_text" if role == "user" else "output_text"
    ),
    "gemini": lambda role, text: {
        "role": role.replace("assistant", "model"),
        "parts": [{"text": text}],
    },
    "bedrock": lambda role, text: {"role": role, "content": [{"text": text}]},
}


def recalled(max_tokens, format="openai_chat", write=None, **asked):
    messages = [(write or WRITERS[format])(*turn) for turn in turns()]
    return checked(messages, format=format, strategy="recall", max_tokens=max_tokens, **asked)


def excerpted(selection):
    return [each.index for each in selection.decisions if each.reason == "parts_cut"]


@pytest.mark.parametrize("format", WRITERS)
def test_every_matching_sentence_is_sent_where_three_replies_would_fill_the_budget(format):
    selection = recalled(2000, format)
    assert all(fact(number) in repr(selection.messages) for number in PETS)
    assert {turns()[index][0] for index in excerpted(selection)} == {"assistant"}


def test_the_best_match_and_a_pinned_reply_are_whole():
    decisions = recalled(2500, query="Stripe3 zebra", pin=[5]).decisions
    assert (decisions[35].fate, decisions[5].fate) == ("kept", "kept")


def test_with_room_for_them_the_matches_are_whole():
    decisions = recalled(12_000).decisions
    assert {decisions[10 * number + 5].fate for number in PETS} == {"kept"}


def test_a_reply_too_long_for_the_budget_gives_its_matching_sentence():
    assert fact(3) in repr(recalled(300, query="Stripe3").messages)


def test_text_that_citations_point_into_is_not_excerpted():
    def write(role, text):
        cited = {"annotations": [{"type": "url_citation", "start_index": 0, "end_index": 9}]}
        return in_blocks(role, text, "input_text" if role == "user" else "output_text", **cited)

    assert not excerpted(recalled(2000, "openai_responses", write))


def test_agent_leaves_a_reply_as_it_was_written():
    messages = [WRITERS["openai_chat"](*turn) for turn in turns()]
    assert not excerpted(ctxsvc.select(messages, strategy="agent", max_tokens=3000))
