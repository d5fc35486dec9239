"""Puts a saved run into docs/benchmarks.md.

Each benchmark's tables go between `<!-- NAME -->` and the next `<!-- end -->`. The page shows one
run, so a section that the run lacks says that it was not measured.
"""

import json
import re
import sys
from itertools import groupby
from pathlib import Path

from benchmarks.report import Row, grid

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"

_SECTION = re.compile(r"<!-- (\w+) -->\n.*?<!-- end -->", re.S)


def tables(rows: list[Row]) -> str:
    """A table's title heads its first column."""
    lines = []
    for title, found in groupby(rows, key=lambda row: row.table):
        headings, *cells = grid(list(found))
        headings[0] = title[0].upper() + title[1:]
        head, *body = (f"| {' | '.join(line)} |" for line in (headings, *cells))
        lines += ["", head, "|---" * len(headings) + "|", *body]
    return "\n".join([*lines, "", ""])


def updated(page: str, rows: list[Row], machine: str) -> str:
    measured = {name: tables(list(found)) for name, found in groupby(rows, lambda r: r.benchmark)}
    if unplaced := measured.keys() - set(_SECTION.findall(page)):
        sys.exit(f"the page has no <!-- {min(unplaced)} --> section; add one")
    measured["machine"] = f"Measured on: {machine}.\n"

    def section(found: re.Match[str]) -> str:
        text = measured.get(found[1], "Not measured in this run.\n")
        return f"<!-- {found[1]} -->\n{text}<!-- end -->"

    return _SECTION.sub(section, page)


def main(saved: str) -> None:
    run = json.loads(Path(saved).read_text())
    rows = [Row(**fields) for fields in run["rows"]]
    PAGE.write_text(updated(PAGE.read_text(), rows, run["machine"]))


if __name__ == "__main__":
    main(sys.argv[1])
