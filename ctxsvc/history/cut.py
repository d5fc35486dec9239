"""A cut, and what passes between a replay and the strategy that makes one."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from ctxsvc._core.cut import Cut as Cut
from ctxsvc._core.cut import Overflow as Overflow
from ctxsvc._core.cuts import first_overflow
from ctxsvc.base.inline import spend, spend_tokens
from ctxsvc.history.budget import Shortenable
from ctxsvc.history.choice import Addition
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import Edit
from ctxsvc.history.decisions import Mark
from ctxsvc.history.rooms import Rooms
from ctxsvc.history.selection import Summary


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
    # These two are all that `thin` goes by, apart from the overflow.
    options: Hashable
    summary: Summary | None
    required_share: float  # of their room, that oversized required results keep
    shortenable: Shortenable | None = None
    edited: Mark = Mark.RESULT_CUT


def spend_on_cut(conversation: Conversation, overflow: Overflow) -> None:
    """A cut reads the text of what has come since the last one, and goes over what that kept."""
    earlier, running = overflow.earlier, conversation.running_costs
    spend_tokens(running[overflow.budget.end] - running[earlier.end])
    spend(earlier.used)


def first_outgrown(conversation: Conversation, rooms: Rooms) -> int | None:
    """How many messages there were when the whole history was first too large to send."""
    if point := first_overflow(conversation, rooms):
        return point
    return len(conversation) if conversation.running_costs[-1] > rooms.now else None
