"""One conversation's tokens by turn, as SVG that takes its colours from the page's style sheet."""

import math
from collections.abc import Iterator, Mapping
from itertools import groupby

from ctxsvc.replay.comparison import EVERYTHING
from ctxsvc.replay.run import Outcome, Step

_WIDTH, _HEIGHT = 780, 190  # of the plot itself
_LEFT, _TOP, _RIGHT = 110, 10, 55
_AXIS_HEIGHT, _LANE_HEIGHT = 28, 15
_TALLEST = 2  # budgets. Any higher, and the lines that fit the budget could not be told apart.


def chart(outcomes: Mapping[str, Outcome], room: int) -> str:
    """The lines have the classes line0, line1 and so on. `room` is the budget less the reserve."""
    whole = outcomes[EVERYTHING].steps
    largest = max(step.tokens or 0 for step in whole)
    scale = _Scale(len(whole), max(1.15 * room, min(1.05 * largest, _TALLEST * room)))
    lines, lanes = [], list[str]()
    for number, (rival, outcome) in enumerate(outcomes.items()):
        path = _line(outcome.steps, scale)
        lines.append(f'<path class="line{number}" d="{path}"><title>{rival}</title></path>')
        if rival != EVERYTHING and outcome.tally.steps:
            y = _HEIGHT + _AXIS_HEIGHT + _LANE_HEIGHT * len(lanes)
            lanes.append(_lane(rival, number, outcome.steps, scale, y))
    height = _TOP + _HEIGHT + _AXIS_HEIGHT + _LANE_HEIGHT * len(lanes)
    level = scale.y(room)
    return (
        f'<svg class="chart" role="img" aria-label="Tokens by turn" '
        f'viewBox="{-_LEFT} {-_TOP} {_LEFT + _WIDTH + _RIGHT} {height}">{"".join(_axes(scale))}'
        f'<path class="limit" d="M0 {level}H{_WIDTH}"/>'
        f'<text x="{_WIDTH + 6}" y="{level}">budget</text>'
        # An inner svg hides what runs off its top.
        f'<svg width="{_WIDTH + _RIGHT}" height="{_HEIGHT}">{"".join(lines)}</svg>'
        f"{''.join(lanes)}</svg>"
    )


class _Scale:
    def __init__(self, turns: int, tokens: float) -> None:
        self.turns, self.tokens = turns, tokens

    def x(self, turn: int) -> int:
        return round(_WIDTH * (turn - 0.5) / self.turns)

    def y(self, tokens: int) -> int:
        return round(_HEIGHT * (1 - tokens / self.tokens))


def _axes(scale: _Scale) -> Iterator[str]:
    for tokens in _ticks(scale.tokens, 4):
        y = scale.y(tokens)
        yield f'<path class="grid" d="M0 {y}H{_WIDTH}"/>'
        yield f'<text class="end" x="-8" y="{y}">{tokens:,}{"" if tokens else " tokens"}</text>'
    turns = _ticks(scale.turns, 10)[1:]
    for turn in turns:
        label = f"turn {turn:,}" if turn == turns[0] else f"{turn:,}"
        yield f'<text class="middle" x="{scale.x(turn)}" y="{_HEIGHT + 13}">{label}</text>'


def _ticks(highest: float, most: int) -> range:
    """Round numbers from 0, with at most so many steps."""
    power = 10 ** max(0, math.floor(math.log10(highest / most)))
    step = next(power * times for times in (1, 2, 5, 10) if power * times * most >= highest)
    return range(0, int(highest) + 1, step)


def _line(steps: list[Step], scale: _Scale) -> str:
    """A refused request leaves a gap. Turns that share a pixel give their highest and lowest."""
    moves, is_drawing = [], False
    for x, column in groupby(enumerate(steps, 1), lambda pair: scale.x(pair[0])):
        levels = [scale.y(step.tokens) for _, step in column if step.tokens is not None]
        for y in sorted({min(levels), max(levels)}, key=levels.index) if levels else ():
            moves.append(f"L{x} {y}" if is_drawing else f"M{x} {y}h0")  # h0 shows a lone point
            is_drawing = True
        is_drawing = bool(levels)
    return "".join(moves)


def _lane(rival: str, number: int, steps: list[Step], scale: _Scale, y: int) -> str:
    """A mark at each turn that lacked a name or a line."""
    places = {
        scale.x(turn) for turn, step in enumerate(steps, 1) if step.overflows and any(step.lost)
    }
    marks = "".join(f"M{x} {y + 2}v8" for x in sorted(places))
    return (
        f'<text class="end" x="-8" y="{y + 6}">{rival}</text>'
        f'<path class="grid" d="M0 {y + 6}H{_WIDTH}"/>'
        f'<path class="line{number} marks" d="{marks}"/>'
    )
