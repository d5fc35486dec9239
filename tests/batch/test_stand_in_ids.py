"""Where ids come from when no column is called id."""

import json

import pytest

from ctxsvc.batch import CardFile, text_source
from tests.batch.card_samples import NOW, listed, save

USAGE = {"access_count": [50, 40, 0], "last_accessed": [NOW, NOW, None], "dwell": [2, 2, 0]}
DISTINCT, REPEATED = [3, 1, 2], [7, 7, 8]
OWN_IDS, ROW_NUMBERS = ["2", "1", "3"], ["3", "2", "1"]


@pytest.fixture(params=["csv", "csv without arrow", "json", "jsonl", "parquet"])
def rank(request, tmp_path, monkeypatch):
    if "without" in request.param:
        monkeypatch.setattr(text_source, "has_arrow", lambda: False)
    path = tmp_path / f"cards.{request.param.split()[0]}"
    return lambda columns: outcome(save(columns | USAGE, path))


def outcome(path):
    with CardFile(path, now=NOW) as file:
        ids = [card[1] for card in listed(file.rank())]
        assert [card[1] for card in listed(file.rank(limit=2))] == ids[:2]
        return ids, file.id_warning


@pytest.mark.parametrize(
    "name", ["memory_id", "noteId", "Memory ID", "guid", "", "Unnamed: 0", "__index_level_0__"]
)
def test_a_column_that_is_plainly_the_id(rank, name):
    ids, warning = rank({name: DISTINCT, "user_id": REPEATED})
    assert ids == OWN_IDS
    assert warning.endswith(f"taken from {name!r}" if name else "taken from the row labels")


def test_a_named_column_comes_before_row_labels(rank):
    assert rank({"": [0, 1, 2], "memory_id": DISTINCT})[0] == OWN_IDS


@pytest.mark.parametrize(
    "columns",
    [
        {"user_id": REPEATED},
        {"parent_id": ["a", "", "b"]},
        {"memory_id": DISTINCT, "user_id": [4, 5, 6]},
        {"paid": DISTINCT, "title": ["a", "b", "c"]},
    ],
    ids=["repeats", "blanks", "two", "other names"],
)
def test_row_numbers_come_with_the_names_of_unread_columns(rank, columns):
    ids, warning = rank(columns)
    assert ids == ROW_NUMBERS
    assert f"row numbers from 1; not read: {', '.join(map(repr, columns))}." in warning


def test_nothing_is_said_where_nothing_is_in_doubt(rank):
    assert rank({}) == (ROW_NUMBERS, None)
    assert rank({"memory_id": [4, 5, 6], "id": DISTINCT}) == (OWN_IDS, None)


def test_the_labels_of_pandas_json(tmp_path):
    columns = {name: dict(zip(DISTINCT, cells, strict=True)) for name, cells in USAGE.items()}
    (tmp_path / "cards.json").write_text(json.dumps(columns))
    assert outcome(tmp_path / "cards.json")[0] == OWN_IDS


def test_repeats_across_the_files_of_a_folder(tmp_path):
    for name in ("a.parquet", "b.parquet"):
        save({"user_id": DISTINCT} | USAGE, tmp_path / name)
    ids, warning = outcome(tmp_path)
    assert (ids[:2], "not read: 'user_id'" in warning) == (["3", "6"], True)


def test_the_stand_in_holds_past_the_first_chunk_and_is_no_unknown_column(tmp_path):
    path = tmp_path / "cards.csv"
    lines = [f"m{count},{count}\n" for count in range(600)]
    path.write_text("".join(["memory_id,hits\n", *lines[:400], "\n", *lines[400:], "Total,9\n"]))
    assert outcome(path)[0] == [f"m{count}" for count in range(600)]
