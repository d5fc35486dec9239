"""What a released version stored opens whole, on SQLite and on PostgreSQL."""

import asyncio
import sqlite3
import time
from contextlib import closing
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import pytest

from ctxsvc import Card, CardSource, Exposure, Message, NotFound, Prompt, Summary, ToolCall
from ctxsvc.adapters.stores import postgres_schema
from ctxsvc.adapters.stores.transfer import copy
from ctxsvc.testing import Server
from tests.mock_endpoint import MockEndpoint, embeddings_by, facts_reply
from tests.server.probes import eventually
from tests.stored.scripted_memory import Model, learning_server, told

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


def restored(request, tmp_path_factory, format, more=""):
    """The URL of a store of that format. On PostgreSQL it has that format's tables and no more."""
    file = tmp_path_factory.mktemp("released") / "store.db"
    with closing(sqlite3.connect(file)) as database:
        database.executescript(Path(__file__).with_name(f"format_{format}.sql").read_text() + more)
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
def format_3(request, tmp_path_factory):
    return restored(request, tmp_path_factory, 3)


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


@pytest.mark.parametrize("taking_back", ["remove", "erase"])
def test_a_card_that_format_2_learned_follows_its_source(format_2, taking_back):
    with Server(now=NOW + 5, store=format_2) as server, server.client() as client:
        assert [each.time for each in client.session("chat").records()] == [None]
        assert "Lives in Denver" in told(client, "me")
        client.erase("chat") if taking_back == "erase" else client.session("chat").remove("m1")
        assert "Lives in Boston" in told(client, "me") and client.cards("me").info().card_count == 2


# As format 2 stored a message that it then failed to learn.
UNLEARNED = """
    INSERT INTO items VALUES (4, 'm2', 5 << 24, CAST('-{"role":"user","content":"Cats."}' AS BLOB));
    UPDATE things SET revision = 5, size = 2 WHERE id = 4;
"""


@pytest.fixture(params=["sqlite", "postgres"])
def unlearned(request, tmp_path_factory):
    return restored(request, tmp_path_factory, 2, UNLEARNED)


@pytest.mark.parametrize("route", ["in place", "copied"])
def test_what_format_2_left_unlearned_is_learned_and_does_not_look_new(unlearned, tmp_path, route):
    if route == "copied":
        asyncio.run(copy(unlearned, unlearned := f"sqlite:///{tmp_path}/copy.db"))
    with Server(now=NOW + 10, store=unlearned) as server, server.client() as client:
        client.cards("me").put([Card("pet", "Has a dog")])
        assert client.session("chat").info().backlog == 1
    model = Model()
    model.answer = facts_reply({"text": "Has a cat", "action": "replace", "card": 3})
    with (
        learning_server(model, now=NOW + 10**7, store=unlearned) as (_, server),
        server.client() as client,
    ):
        eventually(lambda: client.cards("me").info().card_count == 5)
        assert client.cards("me").list()[-1].replaced_by == "pet"
        assert [each["date"] for each in model.asked[0]["conversation"]] == ["unknown"]


def test_a_session_that_format_2_had_learned_is_left_as_it_was(format_2):
    with learning_server(now=NOW, store=format_2) as (model, server), server.client() as client:
        time.sleep(0.5)
        eventually(server.is_idle)
        assert (client.session("chat").info().revision, model.asked) == (4, [])


def test_format_3_keeps_its_times_sources_backlog_and_expired_names(format_3):
    with learning_server(now=NOW, store=format_3) as (model, server), server.client() as client:
        chat, fork = client.session("ann/chat"), client.session("ann/fork")
        assert [(each.id, each.pinned, each.time, each.utc_offset) for each in chat.records()] == [
            ("m1", True, 1_741_660_200, -25_200),
            ("m2", False, NOW, -25_200),
            ("m3", False, NOW, -25_200),
            ("m4", False, None, 0),
        ]
        old, new = client.cards("ann/cards").list()[:2]
        assert (old.replaced_by, old.stated_at, new.text) == (new.id, 1_741_660_200, "home=Denver")
        assert old.sources == tuple(
            CardSource(each.name, "m1", "Ann", 1_741_660_200, -25_200) for each in (chat, fork)
        )
        with pytest.raises(NotFound, match="has expired"):
            client.session("ann/brief").append({"role": "user", "content": "Hello."})
        eventually(lambda: "pet=cat" in told(client, "ann/cards"))
        assert (model.read, chat.info().set_aside) == (["pet=cat"], 1)
        held = client.assemble(session="ann/fork", cards="ann/cards", read_only=True)
        assert held.cards == [new.id]
        chat.rewind(None)
        assert told(client, "ann/cards") == ["home=Boston"]
