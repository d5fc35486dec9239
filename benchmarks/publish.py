"""Puts a saved run into docs/benchmarks.md, and draws its chart.

Each benchmark's tables go between `<!-- NAME -->` and the next `<!-- end -->`. The tables of
benchmarks that the run lacks stay as they are, and the chart is drawn from the page.
"""

import json
import re
import sys
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.report import Row

DOCS = Path(__file__).parents[1] / "docs"

_SECTION = re.compile(r"<!-- (\w+) -->\n(.*?)<!-- end -->", re.S)
# A row of a table that compares speed with a peer's, and has a target.
_CHARTED = re.compile(
    r"^\| (.*) \| .* \| (.*): .* \| ([\d,.]+)× as fast \| (?:\*\*)?≥ ([\d.]+)(, missed\*\*)? \|$",
    re.M,
)


class Bar(NamedTuple):
    label: str
    value: float
    target: float
    met: bool


def tables(rows: list[Row]) -> str:
    lines = []
    for title, found in groupby(rows, key=lambda row: row.table):
        lines += ["", f"**{title[0].upper()}{title[1:]}**", ""]
        lines += ["| Work | ctxsvc | Beside | Result | Target |", "|---|---|---|---|---|"]
        for row in found:
            target = f"**{row.target}, missed**" if row.met is False else row.target
            lines.append(f"| {row.work} | {row.ours} | {row.peer} | {row.result} | {target} |")
    return "\n".join([*lines, ""])


def bars(page: str) -> list[Bar]:
    """Every comparison with a peer that has a target."""
    return [
        Bar(f"{name}: {work} / {peer}", float(value.replace(",", "")), float(target), not missed)
        for name, section in _SECTION.findall(page)
        for work, peer, value, target, missed in _CHARTED.findall(section)
    ]


def draw(shown: list[Bar], file: Path) -> None:
    figure = Figure(figsize=(10, 0.9 + 0.27 * len(shown)), layout="constrained")
    axes, places = figure.subplots(), range(len(shown))
    colours = ["#2f6f9f" if bar.met else "#c2491d" for bar in shown]
    axes.barh(places, [bar.value - 1 for bar in shown], left=1, color=colours, height=0.65)
    targets = [bar.target for bar in shown]
    axes.scatter(targets, places, marker="|", color="black", s=110, label="target", zorder=3)
    for place, bar, target in zip(places, shown, targets, strict=True):
        axes.text(max(bar.value, target) * 1.12, place, f"{bar.value:.3g}×", va="center", size=8)
    labels = [bar.label for bar in shown]
    axes.set_yticks(places, labels, size=8)
    axes.set(xscale="log", xlabel="times as fast as the peer", ylim=(len(shown) - 0.5, -0.5))
    axes.set_xlim(right=max(bar.value for bar in shown) * 2.5)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper right", frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "ctxsvc"}):
        figure.savefig(file, metadata={"Date": None} if file.suffix == ".svg" else None)


def updated(page: str, rows: list[Row], machine: str) -> str:
    sections = dict(_SECTION.findall(page))
    measured = {name: tables(list(found)) for name, found in groupby(rows, lambda r: r.benchmark)}
    if unplaced := measured.keys() - sections.keys():
        sys.exit(f"the page has no <!-- {min(unplaced)} --> section; add one")
    where = f"Measured on: {machine}.\n"
    if measured.keys() == sections.keys() - {"machine"}:
        sections["machine"] = where
    note = "" if sections["machine"] == where else f"\n{where}"
    sections |= {name: f"{note}{text}\n" for name, text in measured.items()}
    return _SECTION.sub(
        lambda found: f"<!-- {found[1]} -->\n{sections[found[1]]}<!-- end -->", page
    )


def main(saved: str) -> None:
    run, file = json.loads(Path(saved).read_text()), DOCS / "benchmarks.md"
    page = updated(file.read_text(), [Row(**fields) for fields in run["rows"]], run["machine"])
    file.write_text(page)
    draw(bars(page), DOCS / "benchmarks.svg")


if __name__ == "__main__":
    main(sys.argv[1])
