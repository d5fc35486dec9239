"""Corrects our count by what a provider says that it billed.

A correction changes how much fits, and so would move every cut that `stable` and `agent` find by
replaying. So it holds only from the message at which it was learned, and earlier ones are kept.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ctxsvc.base import checks
from ctxsvc.errors import check_limit, invalid
from ctxsvc.history.selection import Selection
from ctxsvc.history.usage import billed_input

EXACT = 1000  # a ratio is billed over counted, in thousandths, so that every language agrees on it

_LEAST_RATIO, _MOST_RATIO = 500, 2000
_MARGIN = 15  # thousandths, since the next request is not made of quite the same text
_WORTH_LOWERING = 30
_TELLING_TOKENS = 1000  # a smaller request is mostly overhead, and so counts for its share of this
_MOST_STEPS = 256


@dataclass(frozen=True, slots=True)
class Calibration:
    """What has been learned about one conversation with one model. Start from `Calibration()`.

    Each step is a number of messages and a ratio in thousandths. A history with more messages than
    that is taken to be billed at that ratio of our count, until the next step.
    """

    steps: Sequence[tuple[int, int]] = ()

    def __post_init__(self) -> None:
        steps = checks.listed("steps", self.steps)
        check_limit("steps", len(steps), _MOST_STEPS, "steps", "start from a new calibration")
        checked: list[tuple[int, int]] = []
        for row, step in enumerate(steps):
            if not (isinstance(step, list | tuple) and len(step) == 2):
                raise invalid(
                    "steps", "is not a number of messages and a ratio; give both", row=row
                )
            after = checks.whole("steps", step[0], least=checked[-1][0] + 1 if checked else 0)
            ratio = checks.whole("steps", step[1], least=_LEAST_RATIO, most=_MOST_RATIO)
            checked.append((after, ratio))
        object.__setattr__(self, "steps", tuple(checked))

    def after(self, selection: Selection, usage: Any) -> "Calibration":
        """Learns from the reply to a selection that was made with this calibration.

        `usage` is the reply's usage in any provider's form, or the number of input tokens.
        """
        count = len(checks.instance("selection", selection, Selection).decisions)
        if not count:
            raise invalid("selection", "has no decisions; on a stream, select with explain=True")
        return learned(self, count, selection.tokens, billed_input(usage, selection.tokens), count)


def as_calibration(value: Any) -> Calibration:
    """Also from its JSON form, as a file holds it."""
    if isinstance(value, Mapping) and value.keys() <= {"steps"}:
        return Calibration(**value)
    return checks.instance("calibration", value, Calibration)


def ratio_at(calibration: Calibration | None, message_count: int) -> int:
    for after, ratio in reversed(calibration.steps) if calibration else ():
        if message_count > after:
            return ratio
    return EXACT


def corrected(tokens: int, ratio: int) -> int:
    return -(-tokens * ratio // EXACT)


def uncorrected(budget: int, ratio: int) -> int:
    """The most tokens, as we count them, whose correction fits the budget."""
    return budget * EXACT // ratio


def learned(
    calibration: Calibration, message_count: int, tokens: int, billed: int, holds_after: int
) -> Calibration:
    """A selection from `message_count` messages was said to cost `tokens`, and was `billed`."""
    counted = uncorrected(tokens, ratio_at(calibration, message_count))
    current = calibration.steps[-1][1] if calibration.steps else EXACT
    unseen = max(0, _TELLING_TOKENS - counted)
    seen = (EXACT * billed + current * unseen) // (counted + unseen)
    ratio = EXACT if billed == counted else max(_LEAST_RATIO, min(_MOST_RATIO, seen + _MARGIN))
    # Each step costs a replay, so the ratio rises as soon as it must and falls only when that pays.
    if seen <= current < ratio + _WORTH_LOWERING or ratio == current:
        return calibration
    holds_after = max([holds_after, *(after for after, _ in calibration.steps[-1:])])
    earlier = [step for step in calibration.steps if step[0] < holds_after]
    return Calibration([*earlier[1 - _MOST_STEPS :], (holds_after, ratio)])


def within(calibration: Calibration, message_count: int) -> Calibration:
    """For a history that has lost messages, and whose prefix has changed anyway."""
    if not calibration.steps or calibration.steps[-1][0] <= message_count:
        return calibration
    earlier = [step for step in calibration.steps if step[0] < message_count]
    return Calibration([*earlier, (message_count, calibration.steps[-1][1])])
