from typing import Self, final

from ctxsvc._core.messages import Entry
from ctxsvc._core.name_weights import NameWeights
from ctxsvc._core.piece_table import PieceTable

@final
class PieceScores:
    def __new__(
        cls, tables: dict[int, PieceTable], entries: list[Entry], end: int, names: NameWeights
    ) -> Self: ...
    def reaching(self, index: int, first: int, end: int, bar: float) -> bytearray: ...
