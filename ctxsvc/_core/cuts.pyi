from typing import Self, final

from ctxsvc._core.conversation import Columns
from ctxsvc._core.cut import Cut
from ctxsvc.history.choice import Choice
from ctxsvc.history.cut import Cutter
from ctxsvc.history.request import Request
from ctxsvc.history.rooms import Rooms

def first_overflow(conversation: Columns, rooms: Rooms) -> int: ...

@final
class Replay:
    def __new__(
        cls,
        conversation: Columns,
        request: Request,
        rooms: Rooms,
        cutter: Cutter,
        overdraft: int = 0,
    ) -> Self: ...
    def last_cut(self) -> tuple[Cut, Choice]: ...
    def used(self, cut: Cut, end: int) -> int: ...
