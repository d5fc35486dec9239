"""Collects measured rows, judges each against its target, and prints them as tables."""

import platform
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from ctxsvc._core.exposure import INSTRUCTION_SETS
from ctxsvc.memory.cores import core_count


class Skip(Exception):
    """Ends the current table, or benchmark, with a reason and without failing the run."""


@dataclass(frozen=True, slots=True)
class Row:
    benchmark: str
    table: str
    cells: dict[str, str]
    """By their columns' headings."""
    met: bool | None
    """None for a row that is shown without a target."""


def grid(rows: list[Row]) -> list[list[str]]:
    """The headings of the columns that any row fills, and then each row's cells."""
    headings = dict.fromkeys(heading for row in rows for heading in row.cells)
    filled = [name for name in headings if any(row.cells.get(name) for row in rows)]
    return [filled, *([row.cells.get(name, "") for name in filled] for row in rows)]


class Report:
    def __init__(self) -> None:
        self.rows: list[Row] = []
        self.skipped: dict[str, str] = {}
        self._benchmark = self._table = ""
        width = shutil.get_terminal_size((150, 0)).columns
        self._console = Console(width=width, markup=False, highlight=False, emoji=False)

    @contextmanager
    def benchmark(self, name: str) -> Iterator[None]:
        self._benchmark = name
        with self._skippable(name):
            yield

    @contextmanager
    def table(self, title: str) -> Iterator[None]:
        """Prints the rows added inside it."""
        self._table, first = title, len(self.rows)
        with self._skippable(title):
            yield
        if rows := self.rows[first:]:
            self._print(title, rows)

    def figures(self, work: str, columns: Mapping[str, str], met: bool | None = None) -> None:
        self.rows.append(Row(self._benchmark, self._table, {"": work, **columns}, met))

    def add(
        self,
        work: str,
        value: float,
        unit: str = "",
        *,
        ours: str = "",
        peer: str = "",
        at_least: float | None = None,
        at_most: float | None = None,
    ) -> None:
        """`ours` and `peer` show what `value` was worked out from."""
        target, met = "", None
        if at_least is not None:
            target, met = f"≥ {at_least:g}", bool(value >= at_least)
        elif at_most is not None:
            target, met = f"≤ {at_most:g}", bool(value <= at_most)
        if met is False:
            target = f"**{target}, missed**"
        digits = 0 if value >= 100 or float(value).is_integer() else 1 + (value < 10)
        result = f"{value:,.{digits}f}{unit}"
        self.figures(
            work, {"ctxsvc": ours, "Beside": peer, "Result": result, "Target": target}, met
        )

    def faster(
        self, work: str, ours: float, peer: str, theirs: float, at_least: float | None = None
    ) -> None:
        """How many times faster we are, from the seconds that each side took."""
        mine, other = duration(ours), f"{peer}: {duration(theirs)}"
        self.add(work, theirs / ours, "× as fast", ours=mine, peer=other, at_least=at_least)

    def beside_fastest(
        self, work: str, took: Mapping[str, float], at_least: float | None = None
    ) -> None:
        """From the seconds of "ours" and of each peer."""
        peer = min(took.keys() - {"ours"}, key=took.__getitem__)
        self.faster(work, took["ours"], peer, took[peer], at_least)

    def costlier(
        self, work: str, ours: float, floor: str, theirs: float, at_most: float | None = None
    ) -> None:
        """How many times as long we take as something that does less."""
        mine, other = duration(ours), f"{floor}: {duration(theirs)}"
        self.add(work, ours / theirs, "× as long", ours=mine, peer=other, at_most=at_most)

    def tally(self) -> str:
        verdicts = [row.met for row in self.rows]
        met, missed = verdicts.count(True), verdicts.count(False)
        return f"Targets: {met} met, {missed} missed. Skipped: {len(self.skipped)}."

    @contextmanager
    def _skippable(self, name: str) -> Iterator[None]:
        try:
            yield
        except Skip as reason:
            self.skipped[name] = str(reason)
            self._console.print(f"\n{name}: skipped, because {reason}")

    def _print(self, title: str, rows: list[Row]) -> None:
        headings, *lines = grid(rows)
        table = Table(*headings, box=box.SIMPLE_HEAD)
        for row, cells in zip(rows, lines, strict=True):
            table.add_row(*cells, style="bold red" if row.met is False else None)
        self._console.print(f"\n{self._benchmark}: {title}", style="bold")
        self._console.print(table)


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    processor = models[0] if models else platform.machine()
    python = platform.python_version()
    return f"{processor}, {core_count()} cores, {INSTRUCTION_SETS[0]}, Python {python}"
