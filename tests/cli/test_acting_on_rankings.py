"""A ranking's output, given to `cards remove` and `cards compact`."""

import io
import sys
from pathlib import Path

import pytest

from ctxsvc import Card
from ctxsvc.cli.commands import ranked_cards

LONG = "The first sentence is short. " + "The others go on about servers and invoices. " * 12
FORMS = ["csv", "json", "jsonl", "parquet"]
AWKWARD = ["=1+1", "'=1", "007", 'a,"b";é', "#1", "id", "-", "null"]
USERS = """id,user_id,text,hits,last_used,dwell
a,ana,x,0,,0
b,ana,x,5,,0
a,=ben,x,5,,0
b,=ben,x,0,,0
a,erased,x,0,,0
a,,x,0,,0
"""


def filled(client, name, ids):
    cards = client.cards(name)
    cards.put(Card(id, LONG, access_count=row, created_at=0) for row, id in enumerate(ids))
    return cards


def ids_in(cards):
    return [card.id for card in cards.list()]


@pytest.mark.parametrize("keep", ["", "--keep text"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_output_is_removed(served, client, name, monkeypatch, form, keep):
    monkeypatch.setattr(ranked_cards, "EVICTED_AT_ONCE", 3)
    cards = filled(client, name, [*AWKWARD, "1+1", "7"])
    served(f"cards export {name} all.json")
    served(f"rank all.json --limit {len(AWKWARD)} {keep} -o low.{form}")
    said = served(f"cards remove {name} --from low.{form} --dry-run")
    assert said.out.startswith("Would remove 8 of 8 ranked cards") and len(cards.list()) == 10
    assert served(f"cards remove {name} --from low.{form} --json").json["ids"] == {name: AWKWARD}
    assert ids_in(cards) == ["1+1", "7"]
    assert "0 of 8 ranked cards" in served(f"cards remove {name} --from low.{form}").out


def test_a_stored_ranking_is_compacted_through_a_pipe(served, client, name, monkeypatch):
    cards = filled(client, name, [" a", "b", "a"])
    ranking = served(f"cards rank {name} --limit 2 --json").out
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(ranking.encode())))
    assert served(f"cards compact {name} --from - --json").json["tokens_saved"] > 100
    assert [card.level for card in cards.list()] == ["summary", "summary", "full"]


def test_spared_cards_stay_though_they_are_listed(served, client, name):
    cards = filled(client, name, ["gone", "pinned since", "old"])
    cards.put([Card("new", LONG), Card("always", LONG, always=True, created_at=0)])
    Path("all.json").write_text(served(f"cards rank {name} --json").out)
    cards.remove("gone")
    cards.put([Card("pinned since", LONG, pinned=True)])
    assert served(f"cards compact {name} --from all.json --json").json["ids"] == {name: ["old"]}
    served(f"cards remove {name} --from all.json")
    assert ids_in(cards) == ["pinned since", "new", "always"]


@pytest.mark.parametrize("form", FORMS)
def test_each_user_loses_only_their_own_cards(served, client, name, form):
    ana, ben = (filled(client, f"{name}/{user}", "ab") for user in ("ana", "=ben"))
    Path("users.csv").write_text(USERS)
    served(f"rank users.csv --group-by user_id --limit 1 --keep text -o low.{form}")
    assert "{user_id}/cards" in served(f"cards remove {name}/ana --from low.{form}", code=2).err
    assert "'user'" in served(f"cards remove {name}/{{user}} --from low.{form}", code=2).err
    assert ids_in(ana) == ["a", "b"]
    said = served(f"cards remove {name}/{{user_id}} --from low.{form}")
    assert (ids_in(ana), ids_in(ben)) == (["b"], ["a"])
    assert f"{name}/erased" in said.err and "1 card with no value" in said.err


def test_repeated_ids_need_a_word_that_they_are_of_one_collection(served, client, name):
    cards = filled(client, name, "abc")
    Path("users.csv").write_text(USERS)
    served("rank users.csv --low -o low.csv")
    assert "'a' more than once" in served(f"cards remove {name} --from low.csv", code=2).err
    served("rank users.csv --group-by user_id --low -o low.csv")
    served(f"cards remove {name} --from low.csv --one-collection")
    assert ids_in(cards) == ["c"]


@pytest.mark.parametrize("form", FORMS)
def test_an_empty_ranking_does_nothing(served, client, name, form):
    cards = filled(client, name, "ab")
    before = cards.info().revision
    Path("users.csv").write_text(USERS)
    served(f"rank users.csv --below 0 -o plain.{form}")
    served(f"rank users.csv --below 0 --group-by user_id -o grouped.{form}")
    Path("stored.json").write_text(served(f"cards rank {name} --limit 0 --json").out)
    for file in (f"plain.{form}", f"grouped.{form}", "stored.json"):
        for verb in ("remove", "compact"):
            assert served(f"cards {verb} {name} --from {file} --json").json["listed"] == 0
    assert cards.info().revision == before


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("remove NAME --from all.json", "is not a ranking"),
        ("remove NAME --from late.csv", "line 3: id is empty"),
        ("remove NAME a --from late.csv", "cannot be used with ids"),
        ("remove NAME a --dry-run", "is for a ranking"),
        ("remove NAME", "needs cards"),
        ("compact NAME --from late.csv --limit 1", "bound the ranking itself"),
    ],
)
def test_a_fault_changes_nothing(served, client, name, arguments, said):
    cards = filled(client, name, "ab")
    before = cards.list()
    served(f"cards export {name} all.json")
    Path("late.csv").write_text("id,index,score\na,0,0\n,1,0\n")
    assert said in served(f"cards {arguments.replace('NAME', name)}", code=2).err
    assert cards.list() == before


def test_an_export_is_ranked_by_its_own_settings(served, client, name):
    cards = client.cards(name)
    cards.put([Card("read", "x", access_count=3), Card("dwelt", "x", dwell=1)])
    served(f"cards configure {name} --grace-period 0 --dwell-weight 9")
    served(f"cards export {name} all.json")

    def listed(options):
        ranking = served(f"rank all.json --limit 1 --json {options}").json
        return [card["id"] for card in ranking["cards"]]

    assert listed("") == listed("--keep text") == cards.evict(limit=1, dry_run=True).ids == ["read"]
    assert listed("--dwell-weight 0.2") == ["dwelt"]
    assert listed("--grace-period 1h") == []
