from array import array
from typing import Self, final

from typing_extensions import disjoint_base

from ctxsvc._core.window import Window
from ctxsvc.history.budget import Shortenable
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import Edit
from ctxsvc.history.priorities import Tier
from ctxsvc.history.request import Request
from ctxsvc.history.shorten import Parsed

UNLIMITED: int

@final
class Priorities:
    def __new__(cls) -> Self: ...
    @property
    def open_turn(self) -> array[int]: ...
    @property
    def task(self) -> array[int]: ...
    @property
    def open_turn_tokens(self) -> int: ...
    @property
    def left_for_task(self) -> int: ...
    @property
    def tiers(self) -> list[Tier]: ...

@disjoint_base
class Required:
    free: int
    shortfall: int
    is_tight: bool
    edits: dict[int, Edit]
    neighbours: dict[int, Edit]
    def __init__(
        self,
        conversation: Conversation,
        request: Request,
        room: int,
        end: int,
        share: float = 1.0,
        marks: bytearray | None = None,
        shortenable: Shortenable | None = None,
        parsed: Parsed | None = None,
    ) -> None: ...
    @property
    def conversation(self) -> Conversation: ...
    @property
    def request(self) -> Request: ...
    @property
    def is_cut(self) -> bool: ...
    @property
    def share(self) -> float: ...
    @property
    def shortenable(self) -> Shortenable | None: ...
    @property
    def parsed(self) -> Parsed | None: ...
    @property
    def end(self) -> int: ...
    @property
    def marks(self) -> bytearray: ...
    @property
    def pins(self) -> tuple[int, ...]: ...
    @property
    def strictly_required(self) -> list[int]: ...
    @property
    def room(self) -> int: ...
    @property
    def required(self) -> list[int]: ...
    @property
    def required_cost(self) -> int: ...
    def window(self, costs: array[int] | None = None) -> Window: ...
    def take_priorities(self) -> Priorities: ...
