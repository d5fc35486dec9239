"""The bottom 1,000 of 20M cards in Parquet, with their ids, beside DuckDB and Polars.

CTXSVC_BENCH_CARDS sets the number of cards. The file takes about 700 MB of the temporary folder.
"""

from collections.abc import Callable
from functools import partial

from numpy.testing import assert_allclose, assert_equal

from benchmarks.card_files import NOW, SCORE_SQL, add_costs, card_count, polars_score, race
from benchmarks.report import Report

BOTTOM = 1_000
ROUNDS = 2

Answer = tuple[list[str], list[float]]


def run(report: Report) -> None:
    size = card_count(20_000_000, least=BOTTOM)
    runs = race(_ENGINES, ROUNDS, size)
    ids, scores = runs["ctxsvc"][0].answer
    for name, taken in runs.items():
        for one in taken:
            assert_equal(one.answer[0], ids, name)
            assert_allclose(one.answer[1], scores, rtol=1e-11, err_msg=name)
    with report.table(f"bottom {BOTTOM:,} of {size:,} cards"):
        add_costs(report, runs)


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
        f"SELECT {'file_row_number' if late else 'id'}, {SCORE_SQL} AS score FROM {cards} "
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

    cards = pl.scan_parquet(path, row_index_name="row")
    scored = cards.select(["row"] if late else ["row", "id"], score=polars_score())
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
