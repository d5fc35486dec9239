"""`export` gives all that `erase` takes, and `import` puts it back."""

import json
from datetime import datetime
from pathlib import Path

import pytest

from ctxsvc import Card, CardSource, Prompt
from tests.server.probes import user
from tests.stored.scripted_memory import caught_up, learning_server, say, told

EVENING = datetime.fromisoformat("2025-03-10T19:30-07:00")


@pytest.fixture
def memory(monkeypatch):
    with learning_server() as (model, server), server.client() as client:
        monkeypatch.setenv("CTXSVC_SERVER", server.address)
        yield model, client


def everything(client):
    chat = client.session("user-8/../chat")
    cards = client.cards("user-8").list()
    return (
        [(each, each.time, each.utc_offset) for each in chat.records()],
        (chat.info().settings, chat.info().learn_into, chat.info().learned_into),
        [(card, card.stated_at, card.sources) for card in cards],
        client.library("user-8:rules").list(),
        told(client, "team"),
    )


def test_a_user_is_exported_erased_and_imported_again(cli, memory):
    model, client = memory
    chat, other = client.session("user-8/../chat"), client.session("user-80/chat")
    other.create(learn_into="team")
    say(other, "both=tea job=OTHERS")
    chat.create(learn_into="team", max_tokens=900)
    say(chat, "both=tea pet=cat", "m1", times=EVENING)
    chat.update(learn_into="user-8")
    caught_up(chat)
    client.cards("user-8").put([Card("nuts", "No nuts.", always=True, stated_at=5)])
    client.library("user-8:rules").put([Prompt("voice", "Be brief.")])
    before, paid = everything(client), len(model.asked)

    written = cli("export user-8 --json").json
    assert [(each["kind"], each["name"]) for each in written["files"]] == [
        ("session", "user-8/../chat"),
        ("collection", "user-8"),
        ("library", "user-8:rules"),
        ("collection", "team"),
    ]
    files = sorted(Path(written["folder"]).iterdir())
    text = "".join(file.read_text() for file in files)
    assert "OTHERS" not in text and "user-80" not in text
    assert {file.stat().st_mode & 0o777 for file in files} == {0o600}

    assert "2 cards in team" in cli("erase user-8").lines
    assert told(client, "team") == ["both=tea", "job=OTHERS"]
    assert cli("import", written["folder"]).lines[-1] == "Imported 4 files"
    assert (everything(client), chat.info().backlog, len(model.asked)) == (before, 0, paid)
    assert "exists; delete it" in " ".join(cli("import", written["folder"], code=1).err.split())
    chat.remove("m1")
    assert told(client, "user-8") == ["No nuts."]
    assert told(client, "team") == ["both=tea", "job=OTHERS"]

    for command, file in zip(("session", "cards", "library"), files, strict=False):
        cli(f"{command} import copy", file)
    assert client.session("copy").messages() == [user("both=tea pet=cat")]


def test_an_import_into_a_shared_collection_keeps_the_newest_of_each_fact(cli, memory):
    ann, bob = (memory[1].session(f"{name}/chat") for name in ("ann", "bob"))
    for chat in ann, bob:
        chat.create(learn_into="team")
    say(bob, "lead=Bob both=x desk=old", times=1e9)
    say(ann, "lead=Ann both=x desk=mid", times=1.1e9)
    cli("export ann out")
    cli("erase ann")
    say(bob, "both=y desk=new", times=1.2e9)
    cli("import out")
    assert told(memory[1], "team") == ["both=y", "desk=new", "lead=Ann"]


def test_an_export_from_before_times_were_kept_does_not_look_new(served, client, name):
    old = {"ctxsvc_export": "session", "version": 1, "messages": [user("Hello.")]}
    Path("old.json").write_text(json.dumps(old))
    served("session import", name, "old.json")
    served("session fork", name, f"{name}/fork")
    assert [each.time for each in client.session(f"{name}/fork").records()] == [None]


def test_nothing_is_written_when_an_export_is_refused(served, client, name):
    assert "nothing is stored" in served("export", name, code=1).err
    client.session(name).create()
    client.session(f"{name}-old").create()
    assert "separator" in served("export", name, code=2).err
    assert not list(Path().iterdir())
    served("export --exact", name, "out")
    assert "new or empty folder" in " ".join(
        served("export --exact", name, "out", code=2).err.split()
    )
    assert "holds no exports" in " ".join(served("import", "nowhere", code=2).err.split())


@pytest.mark.parametrize("ending", ["json", "csv", "parquet"])
def test_a_cards_sources_and_time_survive_each_kind_of_file(served, client, name, ending):
    source = CardSource('ann,"é"/chat', "m1", "Ann", EVENING.timestamp(), -7 * 3600)
    cards = [Card("a", "A", sources=[source]), Card("b", "B", stated_at=5.5), Card("c", "C")]
    client.cards(name).put(cards)
    served("cards export", name, f"cards.{ending}")
    served("cards import", f"{name}-copy", f"cards.{ending}")
    assert [(c.stated_at, c.sources, c.metadata) for c in client.cards(f"{name}-copy").list()] == [
        (source.time, (source,), {}),
        (5.5, (), {}),
        (None, (), {}),
    ]


def test_a_column_of_other_sources_stays_metadata(served, client, name):
    cards = [{"id": "a", "text": "A", "sources": ["web"], "stated_at": "the start"}]
    cards += [{"id": "b", "text": "B", "sources": [{"speaker": "Ann"}]}]
    Path("cards.json").write_text(json.dumps(cards))
    served("cards import", name, "cards.json")
    listed = client.cards(name).list()
    assert [{"id": card.id, "text": card.text} | card.metadata for card in listed] == cards
