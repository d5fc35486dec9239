"""What a released version stored opens whole, on SQLite and on PostgreSQL."""

import asyncio
import sqlite3
from contextlib import closing
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import pytest

from ctxsvc import Card, Exposure, Message, Prompt, Summary, ToolCall
from ctxsvc.adapters.stores import postgres_schema
from ctxsvc.adapters.stores.transfer import copy
from ctxsvc.testing import Server
from tests.mock_endpoint import MockEndpoint, embeddings_by

NOW = 1_800_000_000
CHAT = {
    "a": {"role": "user", "content": "My booking is HB4471."},
    "b": {
        "role": "assistant",
        "content": [{"type": "tool_use", "id": "t1", "name": "find", "input": {"n": 1}}],
    },
    "c": {
        "role": "user",
        "content": [{"type": "tool_result", "tool_use_id": "t1", "content": "Found."}],
    },
    "e": {"role": "user", "content": "Which seat? 座席"},
}


def restored(request, tmp_path_factory, format):
    """The URL of a store of that format. On PostgreSQL it has that format's tables and no more."""
    file = tmp_path_factory.mktemp("released") / "store.db"
    with closing(sqlite3.connect(file)) as database:
        database.executescript(Path(__file__).with_name(f"format_{format}.sql").read_text())
    url = f"sqlite:///{file}"
    if request.param == "postgres":
        source, url = url, request.getfixturevalue("postgres").new_database()
        with patch.object(postgres_schema, "MIGRATIONS", postgres_schema.MIGRATIONS[:format]):
            asyncio.run(copy(source, url))
    return url


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def released(request, tmp_path_factory):
    url = restored(request, tmp_path_factory, 1)
    with Server(now=NOW, store=url) as server, server.client() as client:
        yield client


@pytest.fixture(params=["sqlite", "postgres"])
def format_2(request, tmp_path_factory):
    return restored(request, tmp_path_factory, 2)


def test_sessions_keep_their_messages_pins_settings_and_summary(released):
    chat = released.session("chat")
    info = chat.info()
    assert [session.name for session in released.list_sessions()] == ["chat", "typed"]
    assert [(each.id, each.message) for each in chat.records()] == list(CHAT.items())
    assert [each.id for each in chat.records() if each.pinned] == ["a"]
    assert (info.revision, info.format, info.ttl, info.created_at) == (6, "anthropic", 3600, NOW)
    assert info.summary == Summary("Booking HB4471.", covers=1, made_at=4)
    assert (info.settings["max_tokens"], info.settings["system"]) == (900, "Be brief.")
    assert info.settings["options"].stable.refill == 0.5
    details = {"name": "guest", "timestamp": 1.5, "token_count": 0, "importance": 2, "pinned": True}
    assert released.session("typed").messages() == [
        Message("user", "Hello.", id="m1", **details),
        Message("assistant", id="m2", tool_calls=[ToolCall("t", "find", "{}")]),
    ]


def test_the_log_still_answers_retries_and_watches(released):
    chat = released.session("chat")
    assert chat.remove("d", request_id="remove") == 3
    kinds = [event.kind for event in islice(chat.watch(), 6)]
    assert kinds == ["created", "appended", "removed", "pinned", "compressed", "updated"]
    assert released.session("gone").create() == 3
    released.session("gone").delete()


def test_cards_keep_their_use_and_weights(released):
    cards = released.cards("cards")
    seen = {"access_count": 1, "last_accessed": NOW, "dwell": 0.1, "created_at": NOW}
    old = {"access_count": 3, "last_accessed": 100, "dwell": 0.5, "created_at": 50}
    texts = {"title": "Meals", "summary": "No fish.", "level": "summary"}
    assert cards.list() == [
        Card("seat", "Prefers an aisle seat.", pinned=True, **seen),
        Card("meal", "Eats no fish at all.", pinned=False, **texts, **old),
    ]
    assert cards.info().exposure == Exposure(dwell_weight=0, frequency_half_life=60)
    assert cards.info().grace_period == 5
    cards.put([Card("meal", "Eats fish now.", **texts)])  # the summary is one that compaction made
    assert (cards.get("meal").title, cards.get("meal").summary) == ("Meals", "")


def test_prompts_and_the_held_block_are_as_they_were(released):
    assert released.library("library").list() == [
        Prompt("voice", "Be kind.", priority=10),
        Prompt("seats", "# Seats\nFree.", summary="Seating", chapters=["Seats"]),
    ]
    # With no tags, only the held block can bring the second prompt.
    context = released.assemble(session="chat", library="library", cards="cards", read_only=True)
    assert (context.prompts, context.cards) == (["voice", "seats"], ["seat"])


def test_a_block_that_a_release_held_loses_a_card_that_is_removed(format_2):
    with Server(now=NOW, store=format_2) as server, server.client() as client:
        client.cards("org").remove("pet")
        context = client.assemble(session="chat", cards=["me", "org"], query="cat", read_only=True)
        assert "pet" not in context.cards and "nuts" in context.cards


def test_format_2_keeps_its_metadata_lessons_globs_block_and_vectors(format_2):
    with (
        MockEndpoint(embeddings_by(lambda text: [3, 4])) as endpoint,
        Server(
            now=NOW, store=format_2, embedder_url=endpoint.url, embedder_model="small"
        ) as server,
        server.client() as client,
    ):
        old, nuts, new = client.cards("me").list()
        assert (old.replaced_by, nuts.always, new.text) == (new.id, True, "Lives in Denver")
        assert new.metadata == {"kind": "home", "source": "chat", "source_message": "m1"}
        assert client.session("chat").info().learn_into == "me"
        assert client.library("rules").list() == [
            Prompt("py", "Use types.", globs=["*.py"]),
            Prompt("ship", "Ship it.", manual=True),
        ]
        assert client.cards("org").search("cat")[0].relevance == pytest.approx(0.5)
        held = client.assemble(session="chat", cards=["me", "org"], query="cat", read_only=True)
        assert dict(zip(held.cards, held.card_collections, strict=True)) == {
            "nuts": "me",
            "pet": "org",
            new.id: "me",
        }
        assert [request.json["input"] for request in endpoint.requests] == [["cat"]]
