"""The caller's own passages, and `where` for cards."""

import random

import pytest

import ctxsvc
from ctxsvc import Card, Passage
from tests.server.probes import user

ASKED = user("What does a bicycle cost?")
PADDING = "The terminal has many shops and long corridors. " * 30


def long(count):
    texts = [f"{PADDING}A bicycle costs {number} euros. {PADDING}" for number in range(count)]
    return [Passage(f"d{number}", text) for number, text in enumerate(texts)]


def chat(size):
    turns = [{"role": ("user", "assistant")[n % 2], "content": "word " * 45} for n in range(size)]
    return [*turns, ASKED]


def test_they_go_in_the_callers_order_or_by_score(client):
    plain = [Passage("b", "Second."), Passage("a", "First </passage>"), Passage("c", " ")]
    context = client.assemble([ASKED], passages=iter(plain))
    assert context.passages == ["b", "a"]
    assert context.messages[0]["content"].partition("\n")[2] == (
        '<passage id="b">\nSecond.\n</passage>\n<passage id="a">\nFirst &lt;/passage>\n</passage>\n'
    )
    scored = [Passage("a", "x", -2), Passage("b", "y", score=0), Passage("c", "z", -1)]
    assert client.assemble([ASKED], passages=scored).passages == ["b", "c", "a"]


def test_they_are_excerpted_before_they_are_dropped(client):
    context = client.assemble([ASKED], passages=long(5), max_tokens=1500)
    block = context.messages[0]["content"]
    assert context.passages == [f"d{number}" for number in range(5)]
    assert long(1)[0].text in block and block.count("<passage-excerpt") == 4
    assert all(f"costs {number} euros" in block for number in range(5))
    unmatched = client.assemble([user("Hi.")], passages=long(5), max_tokens=1000)
    assert len(unmatched.passages) == 5


@pytest.mark.parametrize("strategy", ["stable", "recall", "agent"])
def test_the_budget_holds_and_the_best_are_kept(client, strategy):
    chance = random.Random(0)
    for _ in range(15):
        budget, passages = chance.randrange(100, 6000), long(chance.randrange(12))
        history = chat(2 * chance.randrange(60))
        context = client.assemble(history, passages=passages, max_tokens=budget, strategy=strategy)
        tokens = ctxsvc.count_tokens(context.messages).tokens
        assert tokens == sum(context.account.parts().values()) <= budget
        assert context.passages == [each.id for each in passages][: len(context.passages)]


def test_a_history_that_nearly_fills_the_budget_does_not_starve_them(client):
    for size in range(50, 90, 2):
        context = client.assemble(chat(size), passages=long(2), max_tokens=4000)
        assert all(each.text in context.messages[-2]["content"] for each in long(2))
    assert len(client.assemble(chat(50), passages=long(2), max_tokens=4000).kept) == 51


def test_the_cuts_do_not_move_with_what_was_retrieved(client):
    kept = [client.assemble(chat(200), passages=long(n), max_tokens=4000).kept for n in (0, 1, 9)]
    assert kept[0] == kept[1] == kept[2]


def test_a_held_block_lasts_only_while_they_stay_the_same(client, name):
    client.session(name).append(ASKED)

    def sent(*passages):
        return client.assemble(session=name, passages=passages).messages[0]["content"]

    assert "ten" in sent(Passage("a", "It is ten."))
    revision = client.session(name).info().revision
    assert "ten" in sent(Passage("a", "It is ten."))
    assert client.session(name).info().revision == revision
    assert "six" in sent(Passage("a", "It is six."))
    assert sent() == ASKED["content"]


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"passages": ["text"]}, "give a ctxsvc.Passage"),
        ({"passages": [Passage("", "x")]}, "id of 0 characters"),
        ({"passages": [Passage("a", "x", 1), Passage("b", "x")]}, "all or none"),
        ({"passages": [Passage("a", "x")] * 1001}, "give the best"),
        ({"where": {"user": "ann"}}, "no cards to filter"),
        ({"past": ""}, "past: has 0 bytes"),
    ],
)
def test_bad_arguments_are_named(client, arguments, problem):
    with pytest.raises(ctxsvc.Error, match=problem):
        client.assemble([ASKED], **arguments)


def test_where_holds_for_matches_filler_always_cards_and_held_blocks(client, name):
    kinds = {"always": "Be kind.", "match": "Has a bicycle.", "filler": "Likes tea."}
    client.cards(name).put(
        Card(f"{who}-{kind}", text, metadata={"user": who}, always=kind == "always")
        for who in ("ann", "bob")
        for kind, text in kinds.items()
    )
    client.session(name).append(ASKED)

    def used(who):
        return client.assemble(session=name, cards=name, where={"user": who}).cards

    for who in "ann", "bob":
        assert used(who) == [f"{who}-{kind}" for kind in kinds]
    client.cards(name).put([Card("bob-match", kinds["match"], metadata={"user": "ann"})])
    assert used("bob") == ["bob-always", "bob-filler"]
    assert used("eve") == []
