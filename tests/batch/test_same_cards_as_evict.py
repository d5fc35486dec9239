"""A bounded ranking of a file lists what `evict` takes from a collection of the same cards."""

import time
import uuid
from datetime import UTC, datetime

import pyarrow as pa
import pytest

import ctxsvc
from ctxsvc.batch import text_source
from ctxsvc.cli.transfer.cards import as_csv, as_export, as_parquet
from tests.batch.card_samples import NOW, expected, ranked, rows_of, sample, save

SIZE, DAY = 1200, 86_400
# Ages are far from the grace period, and no card has been accessed, so no clock matters.
CARDS = sample(SIZE) | {
    "last_accessed": [None] * SIZE,
    "user_id": [f"u{row % 3}" for row in range(SIZE)],
    "pinned": [row % 5 == 0 for row in range(SIZE)],
    "always": [row % 7 == 0 or None for row in range(SIZE)],
    "replaced_by": ["newer" if row % 11 == 0 else None for row in range(SIZE)],
}
AGES = [60 if row % 4 == 0 else 9 * DAY for row in range(SIZE)]
BOUNDS = [{"limit": 2}, {"limit": 300}, {"limit": 1100}, {"below": 0.5}, {"below": -1.0}]
BOUNDS += [{"below": 0.2, "limit": 90}]


@pytest.fixture(scope="module")
def stored(server):
    with server.client() as client:
        collection, now = client.cards(uuid.uuid4().hex), time.time()
        collection.put(
            ctxsvc.Card(
                CARDS["id"][row],
                "A fact.",
                **{f: CARDS[f][row] for f in ("access_count", "dwell", "pinned", "always")},
                created_at=now - AGES[row],
                replaced_by=CARDS["replaced_by"][row] or "",
                metadata={"user": CARDS["user_id"][row]},
            )
            for row in range(SIZE)
        )
        yield collection


def ids_of(path, **options):
    return [card_id for _, card_id, _ in ranked(path, **options)]


@pytest.mark.parametrize(
    "form", ["parquet", "csv", "csv with no arrow", "json", "jsonl", "parquet on a server"]
)
def test_every_reader_agrees_with_evict(stored, client, tmp_path, monkeypatch, form):
    if "no arrow" in form:
        monkeypatch.setattr(text_source, "ARROW_BYTES", 2**40)
    created = {"created_at": [int(NOW - age) for age in AGES]}
    path = save(CARDS | created, tmp_path / f"cards.{form.split()[0]}")
    scores = {card_id: score for _, card_id, score in expected(CARDS)}
    for bounds in BOUNDS:
        taken = stored.evict(**bounds, dry_run=True).ids
        listed = ranked(path, client=client if "server" in form else None, **bounds)
        assert [card[1:] for card in listed] == [(card, scores[card]) for card in taken]
        grouped = rows_of(path, group_by="user_id", **bounds)
        assert [(row["id"], row["score"]) for row in grouped] == [
            (card, scores[card])
            for user in ("u0", "u1", "u2")
            for card in stored.evict(**bounds, where={"user": user}, dry_run=True).ids
        ]
    assert ranked(path) == expected(CARDS)
    assert ranked(path, limit=300, include_spared=True) == expected(CARDS, limit=300)


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.json"])
def test_an_export_agrees_with_evict(stored, tmp_path, name):
    write = {"out.csv": as_csv, "out.parquet": as_parquet}.get(name)
    content = write(stored.list()) if write else as_export(stored.info(), stored.list())
    (tmp_path / name).write_bytes(content)
    listed = ctxsvc.rank_file(tmp_path / name, limit=300)["id"].to_pylist()
    assert listed == stored.evict(limit=300, dry_run=True).ids


def test_folders_names_spare_cards_too(tmp_path):
    for folder, card in {
        "always=true": "always",
        "created_at=2027-01-15": "new",
        "created_at=2027-01-15/replaced_by=x": "replaced",
        "created_at=2020-01-01/replaced_by=__HIVE_DEFAULT_PARTITION__": "old",
    }.items():
        (tmp_path / folder).mkdir(parents=True)
        save({"id": [card], "hits": [len(card)]}, tmp_path / folder / "0.parquet")
    assert ids_of(tmp_path, limit=9) == ["replaced", "old"]
    assert ids_of(tmp_path, limit=9, grace_period=0) == ["replaced", "old", "new"]


@pytest.mark.parametrize("name", ["cards.csv", "cards.parquet", "cards.jsonl"])
def test_the_rest_of_a_file_settles_the_date_of_a_new_card(tmp_path, name):
    # NOW is 15 January 2027, so only 01/02/2027 is within the grace period.
    dates = ["01/02/2027", *["02/01/2027"] * 600, "13/01/2020"]
    cards = {"id": list(map(str, range(602))), "hits": [0] * 602, "Created": dates}
    assert ids_of(save(cards, tmp_path / name), limit=2) == ["1", "2"]


@pytest.mark.parametrize(
    "cells",
    [
        ["NULL", "n/a", "NaN", " ", "0", "False", "c7"],
        [None, float("nan"), 0.0, 7.0],
        pa.array([None, "", "c7"]).dictionary_encode(),
        pa.array([None, uuid.UUID(int=7).bytes], pa.binary(16)),
    ],
)
def test_only_an_id_marks_a_card_as_replaced(tmp_path, cells):
    size = len(cells)
    cards = {"id": list(range(size)), "hits": [9] * size, "Replaced by": cells}
    assert ids_of(save(cards, tmp_path / "cards.parquet"), below=0.1) == [str(size - 1)]


@pytest.mark.parametrize("name", ["cards.csv", "cards.parquet"])
def test_a_bad_creation_time_is_an_error_only_under_a_bound(tmp_path, name):
    created = [datetime(2020, 1, 1, tzinfo=UTC).isoformat(), "soon"]
    path = save({"id": ["a", "b"], "hits": [0, 1], "created_at": created}, tmp_path / name)
    assert ids_of(path) == ["a", "b"]
    with pytest.raises(ctxsvc.InvalidArgument, match=r"[23]: created_at 'soon' is not a date"):
        ranked(path, limit=1)
