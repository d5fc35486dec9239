"""Publishing a run of only some benchmarks."""

import pytest

from benchmarks.report import Row

publish = pytest.importorskip("benchmarks.publish", reason="needs the bench extra")

EMPTY = "".join(f"<!-- {name} -->\n<!-- end -->\n" for name in ("machine", "cards", "agent"))


def row(benchmark, value):
    return Row(
        benchmark, "speed", "Rank", "1 ms", "NumPy: 2 s", value, "× as fast", "≥ 5", value > 5
    )


FULL = publish.updated(EMPTY, [row("cards", 2000.0), row("agent", 6.0)], "a laptop")


def test_the_other_sections_and_bars_stay():
    page = publish.updated(FULL, [row("agent", 4.5)], "a laptop")
    assert page.partition("<!-- agent")[0] == FULL.partition("<!-- agent")[0]
    assert page.count("Measured on") == 1
    assert publish.bars(page) == [
        ("cards: Rank / NumPy", 2000, 5, True),
        ("agent: Rank / NumPy", 4.5, 5, False),
    ]


def test_a_section_from_another_machine_says_so():
    before, _, after = publish.updated(FULL, [row("agent", 6.0)], "a server").partition(
        "<!-- agent"
    )
    assert "Measured on: a laptop." in before
    assert "Measured on: a server." in after


def test_a_benchmark_with_no_section_is_refused():
    with pytest.raises(SystemExit, match="no <!-- load --> section"):
        publish.updated(FULL, [row("load", 6.0)], "a laptop")
