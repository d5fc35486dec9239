"""Output reads back exactly, appears whole or not at all, and never replaces the input."""

import csv
import json
import os

import pyarrow.parquet as pq
import pytest

from ctxsvc import Exposure, InvalidArgument
from ctxsvc.batch import CardFile
from tests.batch.card_samples import NOW, expected, sample, save

CARDS = sample()
READERS = {
    ".csv": lambda path: list(csv.DictReader(path.read_text().splitlines(keepends=True))),
    ".parquet": lambda path: pq.read_table(path).to_pylist(),
    ".jsonl": lambda path: [json.loads(line) for line in path.read_text().splitlines()],
    ".json": lambda path: json.loads(path.read_text())["cards"],
}


def write(source, output, exposure=None, **cutoffs):
    with CardFile(source, now=NOW, exposure=exposure) as cards:
        return cards.write(output, cards.rank(**cutoffs))


@pytest.mark.parametrize("suffix", READERS)
@pytest.mark.parametrize("cutoffs", [{}, {"below": 1.0}, {"limit": 10}, {"limit": 0}])
def test_each_format_reads_back_exactly(tmp_path, suffix, cutoffs):
    output = tmp_path / f"out{suffix}"
    count = write(save(CARDS, tmp_path / "in.parquet"), output, **cutoffs)
    rows = [(int(r["index"]), r["id"], float(r["score"])) for r in READERS[suffix](output)]
    assert rows == expected(CARDS, **cutoffs)
    assert count == len(rows)


@pytest.mark.parametrize("suffix", READERS)
def test_ids_stay_text(tmp_path, suffix):
    formulas, others = ["=1+1", "@SUM(A1)", "-2"], ['a";=1,\n\x1b[2J', "é"]
    source = save({"id": formulas + others, "hits": [0] * 5}, tmp_path / "in.json")
    write(source, output := tmp_path / f"out{suffix}")
    guard = "'" if suffix == ".csv" else ""
    assert [row["id"] for row in READERS[suffix](output)] == [guard + f for f in formulas] + others


def test_a_score_that_overflows_is_still_json(tmp_path):
    source = save({"dwell": [1e308]}, tmp_path / "in.parquet")
    write(source, tmp_path / "out.json", Exposure(dwell_weight=10))
    saved = json.loads((tmp_path / "out.json").read_text(), parse_constant=pytest.fail)
    assert saved["cards"][0]["score"] is None


@pytest.mark.parametrize("suffix", READERS)
def test_a_late_fault_leaves_the_old_output_and_nothing_else(tmp_path, suffix):
    source = save({**CARDS, "dwell": [*CARDS["dwell"][1:], -1]}, tmp_path / "in.csv")
    output = tmp_path / f"out{suffix}"
    output.write_text("earlier")
    with CardFile(source) as cards, pytest.raises(InvalidArgument, match="line 3001"):
        cards.write(output, cards.scores())
    assert output.read_text() == "earlier"
    assert set(tmp_path.iterdir()) == {source, output}


def test_an_old_output_keeps_its_permissions_and_its_link(tmp_path):
    real, link = tmp_path / "real.jsonl", tmp_path / "latest.jsonl"
    real.touch(0o600)
    link.symlink_to(real)
    write(save(CARDS, tmp_path / "in.csv"), link, limit=3)
    assert len(READERS[".jsonl"](real)) == 3
    assert real.stat().st_mode & 0o777 == 0o600


def test_the_input_is_never_written_over(tmp_path):
    folder, linked = tmp_path / "cards", tmp_path / "linked"
    folder.mkdir()
    linked.mkdir()
    source = save(CARDS, folder / "in.parquet")
    content = source.read_bytes()
    (linked / "soft.parquet").symlink_to(source)
    os.link(source, tmp_path / "hard.parquet")
    for given, output in [
        (source, source),
        (source, linked / "soft.parquet"),
        (source, tmp_path / "hard.parquet"),
        (folder, folder / "new.parquet"),
        (linked, source),
    ]:
        with pytest.raises(InvalidArgument, match="is the input"):
            write(given, output)
    assert source.read_bytes() == content


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("out.xlsx", "names no format; end it with one of .csv"),
        ("missing/out.csv", "cannot be written"),
        ("folder.csv", "is not an ordinary file"),
    ],
)
def test_a_bad_output_is_refused_before_any_work(tmp_path, name, said):
    (tmp_path / "folder.csv").mkdir()
    with CardFile(save(CARDS, tmp_path / "in.csv")) as cards:
        with pytest.raises(InvalidArgument, match=said):
            cards.write(tmp_path / name, cards.scores())
        assert cards.cards_read == 0
