"""The rule of which cards may go, as `evict` and `compact` apply it."""

import pytest

from ctxsvc import Card
from ctxsvc.testing import Server
from tests.mock_endpoint import MockEndpoint, chat_reply

LONG = "The first sentence is short. " + "The others go on about servers and invoices. " * 12


@pytest.fixture
def cards(client, name):
    collection = client.cards(name)
    collection.put(
        [
            Card("allergy", "Allergic to peanuts.", created_at=0),
            Card("boston", "Lives in Boston.", access_count=900, replaced_by="denver"),
            Card("denver", LONG, access_count=50, created_at=0),
            Card("kept", "Lived in Oslo.", created_at=0, pinned=True, replaced_by="boston"),
            Card("always", LONG, created_at=0, always=True),
            Card("new", LONG),
        ]
    )
    return collection


def test_a_replaced_card_goes_first_whatever_its_age_or_exposure(cards):
    assert cards.evict(below=0.5, dry_run=True).ids == ["boston", "allergy"]
    assert cards.evict(limit=9, dry_run=True).ids == ["boston", "allergy", "denver"]
    assert len(cards.rank()) == 6
    assert cards.evict(limit=1).ids == ["boston"]
    assert cards.get("allergy").text == "Allergic to peanuts."


def test_totals_and_targets_are_of_what_the_model_would_see(cards):
    before = cards.evict(limit=1, dry_run=True)
    assert before.tokens_after == before.tokens_before
    assert cards.evict(target_tokens=before.tokens_before, dry_run=True).ids == []
    one_less = cards.evict(target_tokens=before.tokens_before - 1, dry_run=True)
    assert one_less.ids == ["boston", "allergy"]
    cards.remove(["boston", "kept"])
    assert cards.evict(limit=0).tokens_before == before.tokens_before


def test_compaction_spends_nothing_on_a_replaced_card():
    with (
        MockEndpoint(chat_reply("Short.")) as model,
        Server(summarizer_url=model.url, summarizer_model="gpt-4o") as server,
        server.client() as client,
    ):
        cards = client.cards("c")
        cards.put([Card("old", f"Old. {LONG}", created_at=0, replaced_by="live")])
        cards.put([Card("live", LONG, created_at=0, access_count=1)])
        assert cards.compact(limit=1).ids == ["live"]
        cards.compact(target_tokens=0)
        assert (cards.get("old").level, len(model.requests)) == ("full", 1)


def test_ids_are_a_bound_within_the_rule(cards):
    named = ["new", "denver", "gone", "always", "kept", "denver"]
    assert cards.compact(ids=named, below=1.0).ids == []
    assert cards.compact(ids=named).ids == ["denver"]
    assert cards.evict(ids=named).ids == ["denver", "boston"]  # which it had replaced
    assert cards.evict(ids="denver").ids == []


def test_no_ids_are_no_cards(cards):
    before = cards.list()
    assert cards.evict(ids=[], limit=5).count == cards.compact(ids=iter([]), below=9).count == 0
    assert cards.list() == before
