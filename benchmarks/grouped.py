"""The bottom 10 of each of 20,000 users among 10M cards in Parquet, beside DuckDB and Polars.

CTXSVC_BENCH_CARDS sets the number of cards, with a user for every 500. The file takes about 400 MB
of the temporary folder.
"""

from typing import Any

import pyarrow as pa
from numpy.testing import assert_allclose, assert_equal

from benchmarks.card_files import NOW, SCORE_SQL, add_costs, card_count, polars_score, race
from benchmarks.report import Report

BOTTOM = 10
CARDS_PER_USER = 500
ROUNDS = 2


def run(report: Report) -> None:
    size = card_count(10_000_000, least=CARDS_PER_USER)
    users = size // CARDS_PER_USER
    runs = race(_ENGINES, ROUNDS, size, users)
    expected = _in_order(runs["ctxsvc"][0].answer)
    assert_equal(len(expected), users * BOTTOM)
    for name, taken in runs.items():
        for found in (_in_order(one.answer) for one in taken):
            for column in ("user_id", "id"):
                assert_equal(found[column].to_numpy(), expected[column].to_numpy(), name)
            assert_allclose(found["score"], expected["score"], rtol=1e-11, err_msg=name)
    with report.table(f"bottom {BOTTOM} for each of {users:,} users in {size:,} cards"):
        add_costs(report, runs)


def _in_order(answer: Any) -> pa.Table:
    """The peers are not asked to sort, or to break ties."""
    table = pa.table(answer).select(["user_id", "id", "score"])
    table = table.set_column(1, "id", table["id"].cast(pa.string()))
    return table.sort_by([("user_id", "ascending"), ("score", "ascending")])


def _ctxsvc(path: str) -> Any:
    import ctxsvc

    return ctxsvc.rank_file(path, limit=BOTTOM, group_by="user_id", now=NOW)


def _duckdb(path: str) -> Any:
    import duckdb

    database = duckdb.connect()
    database.execute("SET enable_progress_bar = false; SET preserve_insertion_order = false")
    database.read_parquet(path, file_row_number=True).create_view("cards")
    winners = f"SELECT unnest(min_by(file_row_number, {SCORE_SQL}, {BOTTOM})) FROM cards"
    return database.sql(
        f"SELECT user_id, id, {SCORE_SQL} AS score FROM cards "
        f"WHERE file_row_number IN ({winners} GROUP BY user_id)"
    ).to_arrow_table()


def _polars(path: str) -> Any:
    import polars as pl

    cards = pl.scan_parquet(path, row_index_name="row")
    winners = (
        cards.with_columns(score=polars_score())
        .group_by("user_id")
        .agg(pl.col("row").bottom_k_by("score", BOTTOM), pl.col("score").bottom_k(BOTTOM).sort())
        .explode("row", "score")
        .collect(engine="streaming")
    )
    return cards.select("row", "id").join(winners.lazy(), on="row").collect(engine="streaming")


_ENGINES = {
    "ctxsvc": ("ctxsvc.batch.tables ctxsvc.batch.parquet_source", _ctxsvc),
    "DuckDB": ("duckdb", _duckdb),
    "Polars": ("polars", _polars),
}
