"""What the benchmarks of Parquet share: the file, the peers' formula, and a measured process."""

import importlib
import math
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.report import Report, Skip

NOW = 1_800_000_000.0
HALF_LIFE = 7 * 86400.0

_GROUP_ROWS = 1024 * 1024  # pyarrow's default
_RATE = math.log(2) / HALF_LIFE

SCORE_SQL = f"""0.4 * ln(1 + access_count) + 0.2 * dwell + CASE WHEN last_accessed IS NULL THEN 0
    ELSE 0.4 * exp(least(epoch_us(last_accessed) / 1e6 - {NOW}, 0) * {_RATE!r}) END"""

# The modules to import before the clock starts, and the query on a path.
Engine = tuple[str, Callable[[str], Any]]


class Run(NamedTuple):
    answer: Any
    seconds: float
    processor_seconds: float
    peak_mb: float


def polars_score() -> Any:
    import polars as pl

    since = (pl.col("last_accessed").dt.epoch("us") * 1e-6 - NOW).clip(upper_bound=0)
    recency = (since * _RATE).exp().fill_null(0)
    return 0.4 * pl.col("access_count").log1p() + 0.4 * recency + 0.2 * pl.col("dwell")


def card_count(usual: int, *, least: int) -> int:
    given = os.environ.get("CTXSVC_BENCH_CARDS", str(usual))
    if not given.replace("_", "").isdecimal() or (size := int(given.replace("_", ""))) < least:
        raise Skip(f"CTXSVC_BENCH_CARDS is {given!r}; give a whole number from {least}")
    return size


def write_cards(path: str, size: int, users: int | None = None) -> None:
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
        if users is not None:
            # Sparse, as real ids are, so that no engine can use them as places in an array.
            columns["user_id"] = random.integers(0, users, rows) * 1_000_003 + 7
        return pa.table(columns)

    with pq.ParquetWriter(path, cards(1).schema) as writer, ThreadPoolExecutor(1) as thread:
        writing = thread.submit(lambda: None)
        for start in range(0, size, _GROUP_ROWS):
            table = cards(min(_GROUP_ROWS, size - start))
            writing.result()
            writing = thread.submit(writer.write_table, table)
        writing.result()


def race(
    engines: Mapping[str, Engine], rounds: int, size: int, users: int | None = None
) -> dict[str, list[Run]]:
    """Each engine's runs on a new file, in turn. Imports count towards memory but not time."""
    runs: dict[str, list[Run]] = {name: [] for name in engines}
    with tempfile.TemporaryDirectory(prefix="ctxsvc-bench-") as folder:
        write_cards(path := os.path.join(folder, "cards.parquet"), size, users)
        for name in [*engines] * rounds:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                runs[name].append(process.submit(_measured, *engines[name], path).result())
    return runs


def add_costs(report: Report, runs: dict[str, list[Run]]) -> None:
    """Beside the fastest peer, by the best run of each."""
    seconds = {name: min(r.seconds for r in taken) for name, taken in runs.items()}
    ours = seconds.pop("ctxsvc")
    peer = min(seconds, key=seconds.__getitem__)
    report.faster("Time", ours, peer, seconds[peer])
    mine, theirs = (max(r.peak_mb for r in runs[name]) for name in ("ctxsvc", peer))
    shown = {"ours": f"{mine:,.0f} MB", "peer": f"{peer}: {theirs:,.0f} MB"}
    report.add("Peak memory", mine / theirs, "× as much", **shown)


def _measured(modules: str, query: Callable[[str], Any], path: str) -> Run:
    for module in modules.split():
        importlib.import_module(module)
    start, used = time.perf_counter(), time.process_time()
    answer = query(path)
    return Run(answer, time.perf_counter() - start, time.process_time() - used, _peak_bytes() / 1e6)


def _peak_bytes() -> int:
    if sys.platform == "linux":
        # There, ru_maxrss starts from the parent's.
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
