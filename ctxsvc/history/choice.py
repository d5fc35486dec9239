"""What a strategy decides. The planner finishes it in the same way for all of them."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from types import MappingProxyType
from typing import NamedTuple

from ctxsvc.history.conversation.entry import Edit
from ctxsvc.history.decisions import Scores
from ctxsvc.history.format import Json
from ctxsvc.history.selection import Summary


class Addition(NamedTuple):
    """A message of our own, which stands in front of the input message at `place`."""

    place: int
    message: Json
    tokens: int
    is_for_one_turn: bool = False


BY_PLACE = attrgetter("place")


class Change(NamedTuple):
    """What is sent differs from what was sent before, from the place of message `first` on.

    The history had `made_at` messages when that happened.
    """

    first: int
    made_at: int


class Choice(NamedTuple):
    kept: list[int]  # ascending
    marks: bytearray  # one for each message, and the planner's to write in
    edits: Mapping[int, Edit] = MappingProxyType({})
    changes: Sequence[Change] = ()
    additions: Sequence[Addition] = ()  # by place
    summary: Summary | None = None  # whose message is among the additions
    scores: Scores | None = None
    warnings: Sequence[str] = ()
    kept_cost: int | None = None  # before edits, if the strategy knows it without adding up
    lost_instructions: int = 0
