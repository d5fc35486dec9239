"""A token budget as a bar, with a legend."""

from collections.abc import Mapping
from dataclasses import dataclass

from rich.table import Table
from rich.text import Text

from ctxsvc.cli.common import console

RESERVE, FREE = "reply reserve", "free"

# Each part has its own glyph too, so that the bar can be read without colour.
_LOOKS = [
    ("░", "%", "magenta"),
    ("█", "#", "blue"),
    ("▓", "=", "green"),
    ("▒", "+", "yellow"),
    ("▄", "*", "cyan"),
    ("▀", "o", "red"),
    ("▌", "x", "bright_magenta"),
    ("▐", "~", "bright_cyan"),
    ("▚", "@", "bright_green"),
    ("▞", "&", "bright_yellow"),
]
_UNUSED_LOOKS = {RESERVE: ("/", "/", "dim"), FREE: ("·", ".", "dim")}


@dataclass(frozen=True, slots=True)
class Budget:
    used: Mapping[str, int]
    max_tokens: int | None
    reserve: int
    estimated: bool

    @property
    def parts(self) -> dict[str, int]:
        """They add up to `max_tokens`, if there is one."""
        if self.max_tokens is None:
            return dict(self.used)
        free = self.max_tokens - self.reserve - sum(self.used.values())
        return {**self.used, FREE: free, RESERVE: self.reserve}

    @property
    def headline(self) -> str:
        limit = "" if self.max_tokens is None else f" of {self.max_tokens:,}"
        estimate = " (estimated)" if self.estimated else ""
        return f"{sum(self.used.values()):,}{limit} tokens{estimate}"


def print_budget(budget: Budget) -> None:
    looks = dict(zip(budget.used, _LOOKS, strict=False)) | _UNUSED_LOOKS
    parts = {label: tokens for label, tokens in budget.parts.items() if tokens > 0}
    if not parts:
        return
    bar, legend = Text(no_wrap=True), Table.grid(padding=(0, 2))
    legend.add_column()
    legend.add_column(justify="right")
    legend.add_column(justify="right", style="dim")
    widths = _widths(list(parts.values()), min(console.width, 100))
    for (label, tokens), width in zip(parts.items(), widths, strict=True):
        block, letter, style = looks[label]
        glyph = letter if console.options.ascii_only else block
        bar.append(glyph * width, style)
        share = tokens / sum(parts.values())
        legend.add_row(Text.assemble((glyph, style), " ", label), f"{tokens:,}", percent(share))
    console.print(bar)
    console.print(legend)


def percent(share: float) -> str:
    return "<1%" if share < 0.01 else f"{share:.0%}"


def _widths(sizes: list[int], width: int) -> list[int]:
    """In proportion, with at least one cell each. The largest takes up the rounding."""
    widths = [max(1, round(width * size / sum(sizes))) for size in sizes]
    widths[sizes.index(max(sizes))] += width - sum(widths)
    return widths
