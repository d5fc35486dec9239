"""Publishing a run of the benchmarks."""

import pytest

from benchmarks import publish
from benchmarks.report import Report

EMPTY = "".join(f"<!-- {name} -->\n<!-- end -->\n" for name in ("machine", "cards", "agent"))


def rows(*benchmarks, at_least=None):
    report = Report()
    for name in benchmarks:
        with report.benchmark(name), report.table("speed"):
            report.faster("Rank", 0.001, "NumPy", 0.004, at_least)
    return report.rows


def test_nothing_of_an_earlier_run_stays():
    earlier = publish.updated(EMPTY, rows("cards", "agent"), "a laptop")
    page = publish.updated(earlier, rows("agent"), "a server")
    assert page == publish.updated(EMPTY, rows("agent"), "a server")
    assert "Measured on: a server." in page
    assert "<!-- cards -->\nNot measured in this run.\n" in page


def test_a_table_has_only_the_columns_that_it_fills():
    assert publish.tables(rows("cards")).strip().splitlines() == [
        "| Speed | ctxsvc | Beside | Result |",
        "|---|---|---|---|",
        "| Rank | 1 ms | NumPy: 4 ms | 4× as fast |",
    ]


@pytest.mark.parametrize(("target", "shown"), [(4, "| ≥ 4 |"), (5, "| **≥ 5, missed** |")])
def test_a_miss_is_shown_as_one(target, shown):
    assert shown in publish.tables(rows("cards", at_least=target))


def test_a_benchmark_with_no_section_is_refused():
    with pytest.raises(SystemExit, match="no <!-- load --> section"):
        publish.updated(EMPTY, rows("load"), "a laptop")
