from collections.abc import Iterable

from typing_extensions import disjoint_base

from ctxsvc._core.conversation import Columns
from ctxsvc._core.messages import Entry

@disjoint_base
class Linked(Columns):
    entry_bytes: int
    @property
    def settled(self) -> int: ...
    def extend(self, entries: Iterable[Entry]) -> None: ...
