"""Groups, kept columns and spared cards, against `rank_cards`."""

import csv
import json
import tracemalloc
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ctxsvc
from ctxsvc import InvalidArgument
from ctxsvc.batch import CardFile, text_source
from tests.batch.card_samples import (
    NOW,
    expected,
    expected_rows,
    ranked,
    rows_of,
    sample,
    save,
    sliced,
    with_users,
)

CARDS = with_users(sample(1500))
FORMATS = ["c.parquet", "c.csv", "c.jsonl", "c.json"]
BY_USER = {"group_by": "user_id", "keep": ["text"]}


@pytest.mark.parametrize("name", FORMATS)
def test_each_group_is_ranked_as_it_would_be_alone(tmp_path, name):
    path = save(CARDS, tmp_path / name)
    for cutoffs in ({"limit": 3}, {"below": 1.0}, {"limit": 40, "below": 1.0}, {"limit": 0}, {}):
        assert rows_of(path, **BY_USER, **cutoffs) == expected_rows(CARDS, **BY_USER, **cutoffs)
    for options in ({"limit": 20}, {"keep": ["text", "user_id"], "limit": 20}, {"below": 0.9}):
        assert rows_of(path, **options) == expected_rows(CARDS, **options)


def test_a_row_group_too_large_to_hold(tmp_path):
    path = save(CARDS, tmp_path / "c.parquet", row_group_size=1500)
    for cutoffs in ({"limit": 5}, {"limit": 1}, {"below": 1.0}):
        assert rows_of(path, **BY_USER, **cutoffs) == expected_rows(CARDS, **BY_USER, **cutoffs)


@pytest.mark.parametrize(
    "keys",
    [
        pa.array([0, None, -1], pa.int8()),
        pa.array([2**64 - 1, 0, 2**63], pa.uint64()),
        pa.array(["", None, " "]),
        pa.array(["a", None, "A"]).dictionary_encode(),
        pa.array(["a", None, "b" * 40], pa.string_view()),
        pa.array([1.5, None, 1.0]),
        pa.array([True, None, False]),
        pa.array([date(2024, 1, 1), None, date(1970, 1, 1)]),
        pa.array([1000, None, 0], pa.timestamp("ms", "UTC")),
        pa.array([Decimal("1.50"), None, Decimal(0)]),
        pa.array([b"\xff", None, b""]),
        pa.array([b"a" * 16, None, b"b" * 16], pa.uuid()),
    ],
    ids=lambda keys: str(keys.type),
)
def test_keys_of_every_kind(tmp_path, keys):
    cards = {
        "id": [*"abcdef"],
        "hits": [5, 4, 3, 2, 1, 0],
        "last_used": [None] * 6,
        "dwell": [0] * 6,
    }
    both = pa.concat_arrays([keys, keys])
    path = save(cards | {"k": both, "same": both}, tmp_path / "c.parquet")
    rows = rows_of(path, group_by="k", keep="same", limit=1)
    assert [row["index"] for row in rows] == [3, 4, 5]
    assert rows_of(path, group_by="k", keep="same", below=0) == []
    assert [row["k"] for row in rows] == [row["same"] for row in rows] == keys.to_pylist()


def test_a_key_is_one_group_whatever_its_type_in_each_file(tmp_path):
    cards = {"id": ["a", "b"], "hits": [1, 2], "last_used": [None] * 2, "dwell": [0, 0]}
    small = save(cards | {"u": pa.array([7, 8], pa.int32())}, tmp_path / "a.parquet")
    large = save(cards | {"u": [8, 2**40]}, tmp_path / "b.parquet")
    nulls = save(cards | {"u": [None, None]}, tmp_path / "c.parquet")
    lines = save(cards | {"u": [7, "8"]}, tmp_path / "d.jsonl")
    (table := tmp_path / "e.csv").write_text("id, U ,hits,last_used,dwell\na, 7 ,0,,0\nb, ,0,,0\n")

    def keys(*paths):
        return [row["u"] for row in rows_of(paths, group_by="u", limit=1)]

    assert keys(small, large, nulls) == [7, 8, 2**40, None]
    assert keys(nulls) == [None]
    assert keys(small, lines, table, nulls) == ["7", "8", None]


@pytest.mark.parametrize("cell", ['"a, ""b"""', '"""a"" b"', "  a ", '" a"', "'=1", "'tis", '""'])
def test_kept_cells_are_the_same_from_both_table_readers(tmp_path, monkeypatch, cell):
    (path := tmp_path / "c.csv").write_text(f"id,hits,last_used,dwell,note\na,1,,0,{cell}\n")
    options = {"keep": ["note", "hits", "id"]}
    fast = rows_of(path, **options)
    monkeypatch.setattr(text_source, "ARROW_BYTES", 2**30)
    assert fast == rows_of(path, **options)
    assert (fast[0]["hits"], fast[0]["input_id"]) == ("1", "a")


def test_kept_values_in_each_output(tmp_path):
    kept = {
        "score": [-2],
        "=note": ["=1+1"],
        "at": pa.array([1_700_000_000 * 10**9 + 1], pa.timestamp("ns", "UTC")),
        "tags": [[{"a.b": float("nan"), "price": Decimal("1.50")}]],
        "none": pa.array([None], pa.string()),
    }
    cards = {"id": ["a"], "hits": [0], "last_used": [None], "dwell": [0]}
    source = save(cards | kept, tmp_path / "in.parquet")
    for ending in ("csv", "json", "jsonl", "parquet"):
        assert ctxsvc.rank_file(source, keep=list(kept), output=tmp_path / f"out.{ending}") == 1
    time, tags = "2023-11-14T22:13:20+00:00", [{"a.b": None, "price": "1.50"}]
    card = {"index": 0, "id": "a", "score": 0.0, "input_score": -2, "=note": "=1+1"}
    card |= {"at": time, "tags": tags, "none": None}
    assert json.loads((tmp_path / "out.json").read_text()) == {"cards": [card]}
    assert json.loads((tmp_path / "out.jsonl").read_text()) == card
    assert list(csv.reader((tmp_path / "out.csv").read_text().splitlines())) == [
        ["id", "index", "score", "input_score", "'=note", "at", "tags", "none"],
        ["a", "0", "0.0", "-2", "'=1+1", time, json.dumps(tags), ""],
    ]
    assert pq.read_table(tmp_path / "out.parquet")["at"].chunk(0) == kept["at"]
    ctxsvc.rank_file(source, keep="at", limit=0, output=tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").column_names == ["id", "index", "score", "at"]


@pytest.mark.parametrize("name", FORMATS)
def test_pinned_cards_are_spared_unless_asked_for(tmp_path, name):
    pinned = [True if row % 3 == 0 or row < 300 else None for row in range(1500)]
    cards = CARDS | {"Is pinned": pinned, "Always": [row % 7 == 0 for row in range(1500)]}
    spared = {row for row in range(1500) if pinned[row] or row % 7 == 0}
    path = save(cards, tmp_path / name)
    assert rows_of(path, below=1.0, include_spared=True) == expected_rows(cards, below=1.0)
    assert rows_of(path) == expected_rows(cards)
    assert rows_of(path, spare_pinned=True) == expected_rows(cards, spared=spared)
    options = {"group_by": "user_id", "limit": 4}
    assert rows_of(path, **options) == expected_rows(cards, spared=spared, **options)
    rest = [card for card in expected(cards, below=1.0) if card[0] not in spared]
    assert ranked(path, below=1.0) == rest
    assert ranked(path, spare_pinned=True, limit=9) == rest[:9]


@pytest.mark.parametrize("name", FORMATS[:3])
def test_a_doubtful_pin_is_an_error_only_when_it_matters(tmp_path, name):
    path = save(CARDS | {"pinned": ["no"] * 1499 + ["maybe"]}, tmp_path / name)
    assert ranked(path, limit=3, include_spared=True) == expected(CARDS, limit=3)
    with pytest.raises(InvalidArgument, match=r"150[01]: pinned 'maybe' is neither true nor"):
        ranked(path, limit=3)


@pytest.mark.parametrize("name", FORMATS)
def test_a_missing_column_is_named(tmp_path, name):
    path = save(sliced(CARDS, 0, 5), tmp_path / name)
    for options in ({"group_by": "user"}, {"keep": ["user"]}):
        with pytest.raises(InvalidArgument, match=r"has no column 'user'; it has .*'user_id'"):
            rows_of(path, **options)


def test_a_column_is_found_whatever_its_case_and_spacing(tmp_path):
    path = save({"User Id": ["u"], **sliced(CARDS, 0, 1, without=["user_id"])}, tmp_path / "c.csv")
    assert rows_of(path, group_by="user_id")[0]["user_id"] == "u"


def test_bad_arguments_are_named(tmp_path):
    path = save({"hits": [1], "last_used": [None], "tags": [["a"]]}, tmp_path / "c.parquet")
    for field, value in [("group_by", "tags"), ("group_by", 3), ("keep", [3]), ("limit", -1)]:
        with pytest.raises(InvalidArgument, match=f"^{field}"):
            rows_of(path, **{field: value})
    for paths in ([], None, [3]):
        with pytest.raises(InvalidArgument, match=r"^path"):
            rows_of(paths)


def test_a_far_future_is_not_taken_for_milliseconds(tmp_path, client):
    times = [datetime(9999, 1, 1, tzinfo=UTC), datetime.fromtimestamp(NOW, UTC)]
    path = save({"hits": [0, 0], "last_used": times, "dwell": [0, 0]}, tmp_path / "c.parquet")
    assert [row["score"] for row in rows_of(path, limit=2)] == [0.4, 0.4]
    assert [score for *_, score in ranked(path, client=client)] == [0.4, 0.4]


@pytest.mark.parametrize("name", FORMATS[:3])
def test_memory_follows_the_groups_and_not_the_rows(tmp_path, name):
    def peak(size):
        cards = sample(size) | {"u": [row % 5 for row in range(size)], "text": ["x" * 900] * size}
        cards["dwell"] = list(range(size, 0, -1))  # so that every card is a winner for a while
        path, before, most = save(cards, tmp_path / name), pa.total_allocated_bytes(), 0

        def note(*_):
            nonlocal most
            most = max(
                most, pa.total_allocated_bytes() - before + tracemalloc.get_traced_memory()[0]
            )

        tracemalloc.start()
        try:
            with CardFile(path, group_by="u", keep="text", progress=note) as file:
                (table,) = file.rank_tables(limit=40)
                note()
        finally:
            tracemalloc.stop()
        assert len(table) == 200
        return most

    few = peak(2000)
    assert peak(7000) - few < 5000 * 900 / 3
