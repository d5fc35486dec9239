from collections.abc import Callable, Iterable
from typing import Self, final

from ctxsvc._core.messages import Entry
from ctxsvc._core.piece_table import PieceTable, ShownNames

@final
class NameWeights:
    def __new__(cls, expected: int = 0) -> Self: ...
    @property
    def nbytes(self) -> int: ...
    def after(
        self, entries: list[Entry], indexes: Iterable[int], tables: list[PieceTable]
    ) -> NameWeights: ...
    def most_needed(
        self, entries: list[Entry], shown: ShownNames, room: int, count: Callable[[str], int]
    ) -> list[str]: ...
