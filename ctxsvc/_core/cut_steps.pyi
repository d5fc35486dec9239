from collections.abc import Callable
from typing import Self, final

from ctxsvc._core.conversation import Columns
from ctxsvc._core.cut import Cut, Overflow
from ctxsvc.history.budget import Budget
from ctxsvc.history.cut import Thinned
from ctxsvc.history.rooms import Rooms

__pyx_capi__: dict[str, object]

CROWD: int
CROWDED_SHARE: float
KEPT_FOR_EACH_SKIPPED: int

def previous_request(conversation: Columns, end: int) -> int: ...

@final
class Steps:
    def __new__(cls, conversation: Columns, rooms: Rooms) -> Self: ...
    def used(self, cut: Cut, end: int) -> int: ...
    def next_cut(self, cut: Cut) -> int: ...
    def blank_marks(self, end: int) -> bytearray: ...
    def cut(self, earlier: Cut, budget: Budget, thin: Callable[[Overflow], Thinned]) -> Cut: ...
    def sent(self, cut: Cut, end: int) -> list[int]: ...
