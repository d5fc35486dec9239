from typing import Any, Self, final

from ctxsvc._core.messages import Entry, Role
from ctxsvc.adapters.models.table import Model

@final
class PlainMessages:
    def __new__(cls, model: Model, openings: dict[str, tuple[Role, int]]) -> Self: ...
    def read(self, message: object) -> Entry | None: ...
    def read_each(
        self, messages: list[Any], longest: int
    ) -> tuple[list[Entry | None], list[int]]: ...

def open_plain_turns(messages: list[Any], start: int, end: int) -> int: ...
