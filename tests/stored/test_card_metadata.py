"""Metadata, filters, `always` cards, several collections, and the unit of times."""

import math
import random
from datetime import UTC, datetime

import pytest

import ctxsvc
from ctxsvc import Card, Prompt
from tests.server.probes import user

SNACK = [user("Order me a snack")]
TALK = [{"role": role, "content": "Chatter. " * 20} for role in ("user", "assistant") * 20]
NUTS = Card("nuts", "Severe peanut allergy. " * 25, always=True)


@pytest.fixture
def cards(client, name):
    collection = client.cards(name)
    collection.configure(grace_period=0)
    collection.put(
        [
            Card("fish", "Eats no fish.", metadata={"kind": "diet", "year": 2024, "sure": True}),
            Card("nuts", "Eats no nuts.", metadata={"kind": ["diet", "health"], "sure": 1}),
            Card("seat", "Eats in an aisle seat.", metadata={"kind": "travel", "year": "2024"}),
            Card("bare", "Eats late."),
        ]
    )
    return collection


@pytest.mark.parametrize(
    ("where", "ids"),
    [
        ({}, ["fish", "nuts", "seat", "bare"]),
        ({"kind": "diet"}, ["fish", "nuts"]),
        ({"kind": ["health", "travel"]}, ["nuts", "seat"]),
        ({"kind": "diet", "year": 2024.0}, ["fish"]),
        ({"year": "2024"}, ["seat"]),
        ({"sure": True}, ["fish"]),
        ({"kind": []}, []),
        ({"unknown": "diet"}, []),
    ],
)
def test_a_filter_means_the_same_in_every_call(cards, where, ids):
    assert [card.id for card in cards.list(where=where)] == ids
    assert cards.rank(where=where).ids == cards.rank(where=where, limit=9).ids == ids
    assert {hit.card.id for hit in cards.search("eats", where=where)} == set(ids)
    assert cards.evict(below=9, where=where).ids == ids
    assert cards.info().card_count == 4 - len(ids)


def test_a_filter_applies_before_the_limit(cards):
    assert [
        hit.card.id for hit in cards.search("no fish eats", limit=1, where={"kind": "travel"})
    ] == ["seat"]


def test_filters_follow_every_change(client, name):
    chance, cards, held = random.Random(3), client.cards(name), {}
    for _ in range(40):
        keys = [f"c{number}" for number in chance.sample(range(90), 12)]
        if chance.random() < 0.4 and (gone := [key for key in keys if held.pop(key, None)]):
            cards.remove(gone)
        else:
            new = {key: {"a": chance.randrange(3), "b": [chance.randrange(3), 0]} for key in keys}
            cards.put([Card(key, "text", metadata=metadata) for key, metadata in new.items()])
            held |= new
        a, b = chance.randrange(3), chance.randrange(3)
        expected = {key for key, each in held.items() if each["a"] == a and b in each["b"]}
        assert {card.id for card in cards.list(where={"a": a, "b": b})} == expected


def test_a_put_keeps_what_it_leaves_out(cards):
    metadata = {"big": 2**70, "nested": {"é": [1.5, None]}}
    cards.put([Card("fish", "Eats no fish at all, " * 20, metadata=metadata, always=True)])
    cards.put([Card("fish", "Eats no cod at all. " * 20, pinned=False)])
    assert (cards.get("fish").metadata, cards.get("fish").always) == (metadata, True)
    assert "fish" not in cards.evict(below=9, dry_run=True).ids
    cards.put([Card("fish", "Eats no cod at all. " * 20, always=False)])
    assert "fish" in cards.compact(below=9).ids
    cards.record_access("fish")
    assert cards.get("fish").metadata == metadata
    cards.put([Card("fish", "Eats fish.", metadata={})])
    assert cards.get("fish").metadata == {}


def test_cards_are_equal_by_all_that_they_hold():
    assert {Card("a", "x", metadata={}, always=False)} == {Card("a", "x")}
    others = Card("a", "x", metadata={"k": 1}), Card("a", "x", always=True), Card("a", "y")
    assert Card("a", "x") not in others


@pytest.mark.parametrize("where", [{"kind": {"in": []}}, {"kind": None}, {1: 2}, "kind"])
def test_a_filter_that_could_be_misread_is_refused(cards, where):
    with pytest.raises(ctxsvc.InvalidArgument, match=r"^where"):
        cards.evict(below=9, where=where)


def test_a_replaced_card_is_kept_and_not_found(client, cards):
    cards.put([Card("fish", "Eats no fish.", always=True, replaced_by="nuts")])
    assert cards.get("fish").replaced_by == "nuts"
    assert "fish" not in [hit.card.id for hit in cards.search("eats fish")]
    assert "fish" not in client.assemble([user("fish")], cards=cards.name).cards


@pytest.mark.parametrize("model", ["gpt-4o", "claude-sonnet-4-5"])
@pytest.mark.parametrize("strategy", ["stable", "recall", "agent"])
def test_always_cards_outrank_the_shares(client, name, model, strategy):
    rules = [Card(f"r{n}", f"Severe allergy number {n}. " * 8, always=True) for n in range(6)]
    client.cards(name).put([*rules, Card("snack", "Likes a salty snack.")])
    client.library(name).put([Prompt("long", "Snack rules. " * 60, summary="snack")])
    asked = {"cards": name, "library": name, "tags": ["snack"], "model": model, "max_cards": 0}
    context = client.assemble(TALK + SNACK, max_tokens=900, strategy=strategy, **asked)
    assert context.cards == [card.id for card in rules]
    assert context.tokens <= 900 and context.account.cards > 900 * 0.15
    crowded = client.assemble(TALK + SNACK, max_tokens=200, strategy=strategy, **asked)
    assert crowded.tokens <= 200 and crowded.messages[-1] == SNACK[0]
    assert "not all the cards marked always fit; raise max_tokens" in crowded.warnings


@pytest.mark.parametrize("strategy", ["stable", "recall", "agent"])
@pytest.mark.parametrize("others", [0, 30])
def test_history_that_outgrows_its_share_leaves_room_for_always_cards(
    client, name, strategy, others
):
    rules = [Card(f"r{n}", f"Rule number {n}. " * 25, always=True) for n in range(others)]
    client.cards(name).put([NUTS, *rules])
    shares = ctxsvc.Shares(history=0.3, prompts=0, cards=0.7)
    asked = {"max_tokens": 2000, "strategy": strategy, "shares": shares}
    context = client.assemble([*TALK, user("Hungry. " * 250)], cards=name, **asked)
    assert "nuts" in context.cards and context.tokens <= 2000
    assert any("marked always" in text for text in context.warnings) == bool(others)


@pytest.mark.parametrize("strategy", ["stable", "recall", "agent"])
def test_an_always_card_that_can_never_fit_costs_nothing_else(client, name, strategy):
    cards, chat = client.cards(name), client.session(name)
    cards.put([NUTS])
    chat.append(TALK + SNACK)
    asked = {"cards": name, "max_tokens": 1000, "strategy": strategy}
    before = client.assemble(TALK + SNACK, **asked)
    cards.put([Card("huge", "Far too long. " * 1000, always=True)])
    after = client.assemble(TALK + SNACK, **asked)
    assert (after.messages, after.cards) == (before.messages, ["nuts"])
    assert "not all the cards marked always fit; raise max_tokens" in after.warnings
    held = client.assemble(session=name, **asked)
    cards.put([Card("snack", "A snack.")])
    assert client.assemble(session=name, **asked).messages == held.messages


def test_a_new_always_card_does_not_wait_for_the_next_request(client, name):
    client.session(name).append(SNACK)
    assert client.assemble(session=name, cards=name, missing_ok=True).cards == []
    client.cards(name).put([Card("nuts", "Severe peanut allergy", always=True)])
    assert client.assemble(session=name, cards=name, missing_ok=True).cards == ["nuts"]


@pytest.mark.parametrize("in_session", [False, True])
def test_several_collections_share_the_block_and_record_their_own_use(client, name, in_session):
    mine, ours = client.cards(f"{name}/me"), client.cards(f"{name}/org")
    mine.put([Card("c1", "Likes a salty snack."), Card("c2", "Has a dog.")])
    ours.put([Card("c1", "Holidays are in May."), Card("c2", "A snack may cost $5.")])
    client.session(name).append(SNACK)
    history = {"session": name} if in_session else {"messages": SNACK}
    names = [f"{name}/new", mine.name, ours.name]
    with pytest.raises(ctxsvc.NotFound):
        client.assemble(**history, cards=names)
    for _ in range(2):
        context = client.assemble(**history, cards=names, missing_ok=True)
        sent = list(zip(context.card_collections, context.cards, strict=True))
        assert set(sent[:2]) == {(mine.name, "c1"), (ours.name, "c2")}
        assert sent[2:] == [(mine.name, "c2"), (ours.name, "c1")]
    assert [card.access_count for card in mine.list() + ours.list()] == [2, 0, 0, 2]
    assert len(client.list_collections(prefix=name)) == 2


@pytest.mark.parametrize("in_session", [False, True])
def test_assemble_matches_prompts_to_the_request_and_the_paths(client, name, in_session):
    client.library(name).put(
        [
            Prompt("snacks", "Under $5.", summary="Ordering snacks"),
            Prompt("deploys", "Weekdays.", summary="Releases", globs=["deploy/**"]),
        ]
    )
    client.session(name).append(SNACK)
    history = {"session": name} if in_session else {"messages": SNACK}

    def used(**asked):
        return client.assemble(**history, library=name, read_only=True, **asked).prompts

    assert used() == []
    assert used(match_request=True) == ["snacks"]
    assert used(match_request=True, query="When is the release?") == ["deploys"]
    assert used(match_request=True, paths=["deploy/a.yaml"]) == ["snacks", "deploys"]
    with pytest.raises(ctxsvc.InvalidArgument, match=r"^library"):
        client.assemble(**history, match_request=True)


MILLISECONDS = 1_800_000_000_000
IN_MILLISECONDS = {
    "put": lambda client, cards: cards.put([Card("a", "x", last_accessed=MILLISECONDS)]),
    "created": lambda client, cards: cards.put([Card("a", "x", created_at=MILLISECONDS)]),
    "access": lambda client, cards: cards.record_access("fish", at=MILLISECONDS),
    "now": lambda client, cards: cards.rank(now=MILLISECONDS),
    "scores": lambda client, cards: client.score_cards([1], [MILLISECONDS], [0]),
    "bottom": lambda client, cards: client.rank_cards(
        [1] * 5000, [0] * 4999 + [MILLISECONDS], [0] * 5000, limit=1
    ),
    "in process": lambda client, cards: ctxsvc.rank_cards([1], [MILLISECONDS], [0]),
}


@pytest.mark.parametrize("call", IN_MILLISECONDS.values(), ids=IN_MILLISECONDS)
def test_a_time_in_milliseconds_is_refused_by_name(client, cards, call):
    with pytest.raises(ctxsvc.InvalidArgument, match="looks like milliseconds; give Unix seconds"):
        call(client, cards)


def test_the_last_date_and_infinity_still_mean_just_now():
    times = [datetime.max.replace(tzinfo=UTC).timestamp(), math.inf]
    assert ctxsvc.score_cards([0, 0], times, [0, 0]).tolist() == [0.4, 0.4]
