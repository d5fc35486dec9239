"""Puts a saved run into docs/benchmarks.md, and draws its chart.

Each benchmark's tables go between `<!-- NAME -->` and the next `<!-- end -->`.
"""

import json
import re
import sys
from itertools import groupby
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.report import Row

DOCS = Path(__file__).parents[1] / "docs"


def tables(rows: list[Row]) -> str:
    lines = []
    for title, found in groupby(rows, key=lambda row: row.table):
        lines += ["", f"**{title[0].upper()}{title[1:]}**", ""]
        lines += ["| Work | ctxsvc | Beside | Result | Target |", "|---|---|---|---|---|"]
        for row in found:
            target = f"**{row.target}, missed**" if row.met is False else row.target
            lines.append(f"| {row.work} | {row.ours} | {row.peer} | {row.result} | {target} |")
    return "\n".join([*lines, ""])


def draw(rows: list[Row], file: Path) -> None:
    """Every comparison with a peer that has a target, on a log scale."""
    shown = [row for row in rows if row.unit == "× as fast" and row.target]
    figure = Figure(figsize=(10, 0.9 + 0.27 * len(shown)), layout="constrained")
    axes, places = figure.subplots(), range(len(shown))
    colours = ["#2f6f9f" if row.met else "#c2491d" for row in shown]
    axes.barh(places, [row.value - 1 for row in shown], left=1, color=colours, height=0.65)
    targets = [float(row.target.split()[1]) for row in shown]
    axes.scatter(targets, places, marker="|", color="black", s=110, label="target", zorder=3)
    for place, row, target in zip(places, shown, targets, strict=True):
        axes.text(max(row.value, target) * 1.12, place, f"{row.value:.3g}×", va="center", size=8)
    labels = [f"{row.benchmark}: {row.work} / {row.peer.rpartition(':')[0]}" for row in shown]
    axes.set_yticks(places, labels, size=8)
    axes.set(xscale="log", xlabel="times as fast as the peer", ylim=(len(shown) - 0.5, -0.5))
    axes.set_xlim(right=max(row.value for row in shown) * 2.5)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper right", frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "ctxsvc"}):
        figure.savefig(file, metadata={"Date": None} if file.suffix == ".svg" else None)


def main(saved: str) -> None:
    run, page = json.loads(Path(saved).read_text()), DOCS / "benchmarks.md"
    rows = [Row(**fields) for fields in run["rows"]]
    parts = {name: tables(list(found)) for name, found in groupby(rows, lambda r: r.benchmark)}
    parts["machine"] = f"Measured on: {run['machine']}."

    def filled(found: re.Match[str]) -> str:
        return f"<!-- {found[1]} -->\n{parts[found[1]]}\n<!-- end -->"

    page.write_text(
        re.sub(r"<!-- (\w+) -->\n.*?<!-- end -->", filled, page.read_text(), flags=re.S)
    )
    draw(rows, DOCS / "benchmarks.svg")


if __name__ == "__main__":
    main(sys.argv[1])
