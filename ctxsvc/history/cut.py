"""A cut, and what passes between a replay and the strategy that makes one."""

from array import array
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ctxsvc.history.budget import Budget, Shortenable
from ctxsvc.history.choice import Addition
from ctxsvc.history.conversation.entry import Edit
from ctxsvc.history.decisions import Mark
from ctxsvc.history.priorities import NO_PRIORITIES, Priorities


@dataclass(slots=True, eq=False)
class Cut:
    """What was left of the first `end` messages. The default stands before the first cut."""

    end: int = 0
    marks: Mapping[int, int] = field(default_factory=dict)  # of the kept messages, ascending
    edits: Mapping[int, Edit] = field(default_factory=dict)
    additions: Sequence[Addition] = ()
    set_aside: int = 0  # tokens for a summary, which is made only for the cut that is in force
    kept_cost: int = 0  # of the kept messages as they were given
    used: int = 0  # after edits, without any thinking, and with what is added or set aside
    shortfall: int = 0  # by which the required messages alone overflow
    first_change: int = 0  # the first message dropped or edited since the last reply
    priorities: Priorities = NO_PRIORITIES
    carried: Any = None  # the strategy's own, for its next cut


class Overflow(NamedTuple):
    """A history that is to be thinned out. Its required messages and priorities are taken."""

    budget: Budget
    room: int
    priorities: Priorities
    candidates: "array[int]"  # the other messages that would have been sent, ascending
    earlier: Cut
    has_gaps: bool  # whether earlier cuts dropped anything
    scratch_costs: "array[int]"  # each message's cost, for the strategy to lower as it likes

    def refilled(self, share: float) -> int:
        """The tokens that the strategy may fill. The open turn counts among them."""
        open_turn = self.priorities.open_turn_tokens
        return max(0, int((self.budget.free + open_turn) * share) - open_turn)


class Thinned(NamedTuple):
    """What a strategy keeps beside the required messages. It has marked each of `taken`."""

    taken: list[int]
    edits: Mapping[int, Edit]
    set_aside: int
    additions: Sequence[Addition] = ()
    carried: Any = None


class Cutter(NamedTuple):
    """A strategy's way of making a cut."""

    thin: Callable[[Overflow], Thinned]
    depends_on: Hashable  # all that `thin` goes by, apart from the overflow
    required_share: float  # of their room, that oversized required results keep
    shortenable: Shortenable | None = None
    edited: Mark = Mark.RESULT_CUT
