"""Cards are found by when they were stated, and an embedder's range does not matter."""

import math
from datetime import UTC, datetime

import pytest

from ctxsvc import Card, CardSource
from ctxsvc.testing import Server
from tests.mock_endpoint import MockEndpoint, embeddings_by


def day(month, number):
    return datetime(2024, month, number, 12, tzinfo=UTC).timestamp()


@pytest.fixture(scope="module")
def client():
    with Server(now=day(9, 20)) as server, server.client() as client:
        yield client


def found(cards, query):
    return [hit.card.id for hit in cards.search(query)]


@pytest.mark.parametrize(
    ("when", "best"), [("on 8 March 2024", "3"), ("in June", "6"), ("last week", "9")]
)
def test_a_date_tells_like_cards_apart(client, when, best):
    cards = client.cards("runs")
    cards.put(Card(str(month), "Went running", created_at=day(month, 10)) for month in (3, 6, 9))
    hits = cards.search(f"Did I go running {when}?")
    assert hits[0].card.id == best
    assert hits[1].relevance < hits[0].relevance <= 1


def test_a_card_counts_from_when_its_fact_was_last_stated(client):
    cards = client.cards("learned")
    cards.put([Card("a", "Moved house", sources=[CardSource(time=day(3, 1))]), Card("b", "Skis")])
    assert (found(cards, "in March"), found(cards, "today")) == (["a"], ["b"])
    cards.put([Card("a", "Moved again", stated_at=day(6, 1))])
    assert (found(cards, "in March"), found(cards, "in June")) == ([], ["a"])
    cards.remove(["a"])
    assert found(cards, "in June") == []


def test_an_embedder_that_finds_everything_near_still_tells_cards_apart():
    def vector(text):
        cosine = {"cat": 1, "a kitten": 0.9}.get(text, 0.8)
        return [cosine, math.sqrt(1 - cosine**2)]

    with (
        MockEndpoint(embeddings_by(vector)) as endpoint,
        Server(embedder_url=endpoint.url, embedder_model="small") as server,
        server.client() as client,
    ):
        cards = client.cards("pets")
        cards.put([Card("kitten", "a kitten")])
        assert found(cards, "cat") == ["kitten"]
        cards.put(Card(str(n), f"invoice {n}") for n in range(30))
        assert [hit.card.id for hit in cards.search("cat") if hit.relevance > 0.01] == ["kitten"]
