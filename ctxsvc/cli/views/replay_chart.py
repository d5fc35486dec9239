"""Lines by turn, as SVG that takes its colours from the page's style sheet."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

_WIDTH, _HEIGHT = 780, 190  # of the plot itself
_LEFT, _TOP, _RIGHT = 110, 10, 55
_AXIS_HEIGHT, _LANE_HEIGHT = 28, 15


class Line(NamedTuple):
    name: str
    values: Sequence[float | None]  # by turn. None leaves a gap.
    marks: Sequence[int] | None = None  # turns to mark, in a lane of its own under the plot


def chart(
    title: str,
    lines: Sequence[Line],
    top: float,
    label: Callable[[float], str],
    budget: int | None = None,
    lane_label: str = "{}",
) -> str:
    """The lines have the classes line0, line1 and so on. Where they meet, the first shows."""
    scale = _Scale(len(lines[0].values), top)
    paths, lanes = [], list[str]()
    for number, line in enumerate(lines):
        path = _path(line.values, scale)
        paths.append(f'<path class="line{number}" d="{path}"><title>{line.name}</title></path>')
        if line.marks is not None:
            y = _HEIGHT + _AXIS_HEIGHT + _LANE_HEIGHT * len(lanes)
            lanes.append(_lane(lane_label.format(line.name), number, line.marks, scale, y))
    height = _TOP + _HEIGHT + _AXIS_HEIGHT + _LANE_HEIGHT * len(lanes)
    return (
        f'<svg class="chart" role="img" aria-label="{title}" '
        f'viewBox="{-_LEFT} {-_TOP} {_LEFT + _WIDTH + _RIGHT} {height}">'
        f"{''.join(_axes(scale, label))}{'' if budget is None else _limit(scale.y(budget))}"
        # An inner svg hides what runs off its top.
        f'<svg width="{_WIDTH + _RIGHT}" height="{_HEIGHT}">{"".join(paths[::-1])}</svg>'
        f"{''.join(lanes)}</svg>"
    )


class _Scale:
    def __init__(self, turns: int, top: float) -> None:
        self.turns, self.top = turns, top

    def x(self, turn: float) -> int:
        return round(_WIDTH * (turn - 0.5) / self.turns)

    def y(self, value: float) -> int:
        return round(_HEIGHT * (1 - value / self.top))


def _axes(scale: _Scale, label: Callable[[float], str]) -> Iterator[str]:
    for value in _ticks(scale.top, 4):
        y = scale.y(value)
        yield f'<path class="grid" d="M0 {y}H{_WIDTH}"/>'
        yield f'<text class="end" x="-8" y="{y}">{label(value)}</text>'
    turns = _ticks(scale.turns, min(10, scale.turns))[1:]
    for turn in turns:
        text = f"turn {turn:,.0f}" if turn == turns[0] else f"{turn:,.0f}"
        yield f'<text class="middle" x="{scale.x(turn)}" y="{_HEIGHT + 13}">{text}</text>'


def _ticks(highest: float, most: int) -> list[float]:
    """Round numbers from 0, with at most so many steps."""
    power = 10.0 ** math.floor(math.log10(highest / most))
    step = next(power * times for times in (1, 2, 5, 10, 20) if power * times * most >= highest)
    return [step * count for count in range(int(highest / step) + 1)]


def _limit(y: int) -> str:
    return f'<path class="limit" d="M0 {y}H{_WIDTH}"/><text x="{_WIDTH + 6}" y="{y}">budget</text>'


def _path(values: Sequence[float | None], scale: _Scale) -> str:
    """Turns that share a pixel give their highest and lowest."""
    moves, is_drawing = [], False
    for x, column in groupby(enumerate(values, 1), lambda pair: scale.x(pair[0])):
        levels = [scale.y(value) for _, value in column if value is not None]
        for y in sorted({min(levels), max(levels)}, key=levels.index) if levels else ():
            moves.append(f"L{x} {y}" if is_drawing else f"M{x} {y}h0")  # h0 shows a lone point
            is_drawing = True
        is_drawing = bool(levels)
    return "".join(moves)


def _lane(name: str, number: int, turns: Sequence[int], scale: _Scale, y: int) -> str:
    marks = "".join(f"M{x} {y + 2}v8" for x in sorted(set(map(scale.x, turns))))
    return (
        f'<text class="end" x="-8" y="{y + 6}">{name}</text>'
        f'<path class="grid" d="M0 {y + 6}H{_WIDTH}"/>'
        f'<path class="line{number} marks" d="{marks}"/>'
    )
