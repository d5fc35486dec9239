"""The bottom 1,000 of 100M cards in Parquet, with their ids, beside DuckDB and Polars.

CTXSVC_BENCH_CARDS sets the number of cards. The file takes over 3 GB of the temporary folder.
"""

import importlib
import math
import multiprocessing
import os
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.testing import assert_allclose, assert_equal

from benchmarks.report import Report, Skip

NOW = 1_800_000_000.0
HALF_LIFE = 7 * 86400.0
BOTTOM = 1_000
ROUNDS = 3

_GROUP_ROWS = 1024 * 1024  # pyarrow's default
_RATE = math.log(2) / HALF_LIFE
_SCORE_SQL = f"""0.4 * ln(1 + access_count) + 0.2 * dwell + CASE WHEN last_accessed IS NULL THEN 0
    ELSE 0.4 * exp(least(epoch_us(last_accessed) / 1e6 - {NOW}, 0) * {_RATE!r}) END"""

Answer = tuple[list[str], list[float]]


class Run(NamedTuple):
    answer: Answer
    seconds: float
    processor_seconds: float
    peak_mb: float


def run(report: Report) -> None:
    given = os.environ.get("CTXSVC_BENCH_CARDS", "100_000_000")
    if not given.replace("_", "").isdecimal() or (size := int(given.replace("_", ""))) < BOTTOM:
        raise Skip(f"CTXSVC_BENCH_CARDS is {given!r}; give a whole number from {BOTTOM}")
    with tempfile.TemporaryDirectory(prefix="ctxsvc-bench-") as folder:
        path = os.path.join(folder, "cards.parquet")
        _write_cards(path, size)
        runs: dict[str, list[Run]] = {name: [] for name in _ENGINES}
        for _ in range(ROUNDS):
            for name in _ENGINES:
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    runs[name].append(process.submit(_measure, name, path).result())
    ids, scores = runs["ctxsvc"][0].answer
    for name, taken in runs.items():
        for one in taken:
            assert_equal(one.answer[0], ids, name)
            assert_allclose(one.answer[1], scores, rtol=1e-11, err_msg=name)
    seconds = {name: statistics.median(r.seconds for r in taken) for name, taken in runs.items()}
    peaks = {name: max(r.peak_mb for r in taken) for name, taken in runs.items()}
    used = {name: min(r.processor_seconds for r in taken) for name, taken in runs.items()}
    ours = seconds.pop("ctxsvc")
    with report.table(f"bottom {BOTTOM:,} of {size:,} cards in Parquet"):
        for name, theirs in seconds.items():
            fastest = theirs == min(seconds.values())
            report.faster("Time", ours, name, theirs, at_least=1 if fastest else None)
        for name in seconds:
            report.faster("Least processor time", used["ctxsvc"], name, used[name])
        report.add("Peak memory", peaks.pop("ctxsvc"), " MB", at_most=1000)
        for name, peak in peaks.items():
            report.add("Peak memory, mapped files included", peak, " MB", peer=name)


def _write_cards(path: str, size: int) -> None:
    """Long-tailed use, with no ties: the winners are spread over every row group."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    random = np.random.default_rng(0)

    def cards(rows: int) -> pa.Table:
        counts = np.minimum(random.lognormal(1.5, 1.2, rows), 4000).astype(np.int64)
        times = ((NOW - random.exponential(45 * 86400, rows)) * 1e6).astype(np.int64)
        numbers = pa.array(random.integers(10**14, 10**15, rows)).cast(pa.string())
        columns = {
            "id": pc.binary_join_element_wise("card", numbers, "-"),
            "access_count": counts,
            "last_accessed": pa.array(times, pa.timestamp("us", "UTC"), mask=counts == 0),
            "dwell": random.gamma(2, 0.5, rows),
        }
        return pa.table(columns)

    with pq.ParquetWriter(path, cards(1).schema) as writer:
        for start in range(0, size, _GROUP_ROWS):
            writer.write_table(cards(min(_GROUP_ROWS, size - start)))


def _measure(name: str, path: str) -> Run:
    """Runs in a process of its own. Imports count towards memory but not time."""
    module, query = _ENGINES[name]
    importlib.import_module(module)
    start, used = time.perf_counter(), time.process_time()
    answer = query(path)
    return Run(answer, time.perf_counter() - start, time.process_time() - used, _peak_bytes() / 1e6)


def _peak_bytes() -> int:
    if sys.platform == "linux":
        # There, ru_maxrss starts from the parent's.
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _ctxsvc(path: str) -> Answer:
    from ctxsvc.batch import CardFile

    with CardFile(path, now=NOW) as cards:
        (lowest,) = cards.rank(limit=BOTTOM)
    return lowest.ids.tolist(), lowest.scores.tolist()


def _duckdb(path: str, *, late: bool) -> Answer:
    import duckdb

    database = duckdb.connect()
    database.execute("SET enable_progress_bar = false")
    cards = "read_parquet($path, file_row_number = true)"
    lowest = database.execute(
        f"SELECT {'file_row_number' if late else 'id'}, {_SCORE_SQL} AS score FROM {cards} "
        f"ORDER BY score, file_row_number LIMIT {BOTTOM}",
        {"path": path},
    ).fetchall()
    keys = [key for key, _ in lowest]
    if late:
        wanted = f"file_row_number IN ({', '.join(map(str, keys))})"
        query = f"SELECT file_row_number, id FROM {cards} WHERE {wanted}"
        ids = dict(database.execute(query, {"path": path}).fetchall())
        keys = [ids[row] for row in keys]
    return keys, [score for _, score in lowest]


def _polars(path: str, *, late: bool) -> Answer:
    import polars as pl

    since = (pl.col("last_accessed").dt.epoch("us") * 1e-6 - NOW).clip(upper_bound=0)
    recency = (since * _RATE).exp().fill_null(0)
    score = 0.4 * pl.col("access_count").log1p() + 0.4 * recency + 0.2 * pl.col("dwell")
    cards = pl.scan_parquet(path, row_index_name="row")
    scored = cards.select(["row"] if late else ["row", "id"], score=score)
    lowest = scored.bottom_k(BOTTOM, by=["score", "row"]).collect(engine="streaming")
    if late:
        wanted = cards.filter(pl.col("row").is_in(lowest["row"].implode())).select("row", "id")
        lowest = lowest.join(wanted.collect(engine="streaming"), on="row")
    lowest = lowest.sort("score", "row")
    return lowest["id"].to_list(), lowest["score"].to_list()


_ENGINES: dict[str, tuple[str, Callable[[str], Answer]]] = {
    "ctxsvc": ("ctxsvc.batch.parquet_source", _ctxsvc),
    "DuckDB": ("duckdb", partial(_duckdb, late=False)),
    "DuckDB, ids last": ("duckdb", partial(_duckdb, late=True)),
    "Polars": ("polars", partial(_polars, late=False)),
    "Polars, ids last": ("polars", partial(_polars, late=True)),
}
