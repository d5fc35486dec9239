"""A batch job gives exactly what the in-memory functions give, in bounded memory."""

import itertools
import os
import subprocess
import sys
import threading
import time
import tracemalloc

import pytest

import ctxsvc
from ctxsvc.batch import CardFile, spill
from tests.batch.card_samples import NOW, expected, inputs, listed, ranked, read, sample, save

CARDS = sample()
CUTOFFS = [
    {},
    {"limit": 0},
    {"limit": 1},
    {"limit": 333},
    {"limit": 1700},
    {"limit": 10**12},
    {"below": 1.0},
    {"below": 0.0},
    {"limit": 900, "below": 0.5},
]


@pytest.fixture(params=["parquet", "one group", "csv", "json", "jsonl"])
def path(request, tmp_path):
    if request.param == "one group":
        return save(CARDS, tmp_path / "cards.parquet", row_group_size=None)
    return save(CARDS, tmp_path / f"cards.{request.param}")


def test_rankings_match_ties_included(path):
    for cutoffs in CUTOFFS:
        assert ranked(path, **cutoffs) == expected(CARDS, **cutoffs), cutoffs


def test_scores_come_in_input_order_under_the_options_given(path):
    exposure = ctxsvc.Exposure(dwell_weight=0, half_life=1000, frequency_half_life=9e4)
    cards = read(path, exposure=exposure)
    scores = ctxsvc.score_cards(*inputs(CARDS), now=NOW, exposure=exposure)
    assert listed([cards]) == list(zip(range(3000), CARDS["id"], scores, strict=True))


def test_winners_carry_their_inputs(path):
    with CardFile(path, now=NOW) as cards:
        (lowest,) = cards.rank(limit=700)
    assert lowest.dwell.tolist() == [CARDS["dwell"][row] for row in lowest.indexes]
    assert lowest.access_count.tolist() == [CARDS["access_count"][row] for row in lowest.indexes]


@pytest.mark.parametrize("dwell", [range(3000), range(3000, 0, -1), [1] * 3000])
def test_sorted_and_equal_input_is_merged_in_order(tmp_path, dwell):
    cards = {**CARDS, "access_count": [0] * 3000, "last_accessed": [None] * 3000}
    cards["dwell"] = list(dwell)
    path = save(cards, tmp_path / "cards.parquet")
    assert ranked(path) == expected(cards)
    assert ranked(path, limit=450) == expected(cards, limit=450)


def test_one_time_serves_the_whole_job(path, monkeypatch):
    clock = itertools.count(NOW, 86400)
    monkeypatch.setattr(time, "time", lambda: next(clock))
    with CardFile(path) as cards:
        assert listed(cards.rank()) == expected(CARDS)


def test_progress_rises_to_the_number_of_cards(tmp_path):
    seen = []
    ranked(save(CARDS, tmp_path / "c.parquet"), limit=5, progress=lambda *step: seen.append(step))
    assert seen == [(done, 3000) for done in [*range(340, 3000, 340), 3000]]


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_pipe_is_read_like_a_file(tmp_path, suffix):
    content, pipe = save(CARDS, tmp_path / f"cards{suffix}").read_bytes(), tmp_path / "pipe"
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    assert ranked(pipe, limit=20) == expected(CARDS, limit=20)


@pytest.mark.parametrize("job", ["scores", "lowest", "all"])
def test_memory_does_not_follow_the_size_of_the_file(tmp_path, monkeypatch, job):
    monkeypatch.setattr(spill, "RUN_ROWS", 4000)

    def peak(size):
        path = save(sample(size), tmp_path / "cards.parquet")
        with CardFile(path, now=NOW) as cards:
            jobs = {"scores": cards.scores(), "lowest": cards.rank(limit=9), "all": cards.rank()}
            tracemalloc.start()
            try:
                cards.write(tmp_path / "out.jsonl", jobs[job])
                return tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()

    # Holding the cards would take over 100 bytes each.
    assert peak(50_000) - peak(10_000) < 40_000 * 10


def test_text_needs_no_pyarrow_and_parquet_says_that_it_does(tmp_path):
    program = """
import sys
sys.modules["pyarrow"] = sys.modules["distributed"] = None
import ctxsvc
from ctxsvc.batch import CardFile
for path, output, dask in zip(*[iter(sys.argv[1:])] * 3):
    try:
        with CardFile(path, dask=dask or None) as cards:
            print(cards.write(output, cards.rank(limit=7)))
    except ctxsvc.InvalidArgument as error:
        print(error)
"""
    save(sample(9000), tmp_path / "a.csv")
    save(CARDS, tmp_path / "a.jsonl")
    save(CARDS, tmp_path / "a.parquet")
    jobs = [
        ("a.csv", "b.csv", ""),
        ("a.jsonl", "b.jsonl", ""),
        ("a.parquet", "b.csv", ""),
        ("a.csv", "b.parquet", ""),
        ("a.csv", "b.csv", "127.0.0.1:0"),
    ]
    command = [sys.executable, "-c", program, *itertools.chain(*jobs)]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert result.stdout.splitlines() == [
        "7",
        "7",
        "a.parquet: Parquet needs pyarrow; run pip install 'ctxsvc[batch]'",
        "b.parquet: Parquet needs pyarrow; run pip install 'ctxsvc[batch]'",
        "dask: is not installed; run pip install 'ctxsvc[dask]'",
    ]
