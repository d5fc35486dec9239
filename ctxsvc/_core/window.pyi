from array import array
from typing import Self, final

@final
class Window:
    def __new__(
        cls,
        costs: array[int],
        before: array[int],
        after: array[int],
        marks: bytearray,
        needed: int,
        distant_needs: array[int] | None = None,
    ) -> Self: ...
    @property
    def used(self) -> int: ...
    def require(self, item: int, mark: int) -> None: ...
    def take_all(self, items: array[int], limit: int, mark: int) -> bool: ...
    def take_each(self, items: array[int], limit: int, mark: int) -> None: ...
    def fill(
        self,
        items: array[int],
        limit: int,
        mark: int,
        partners: array[int] | None = None,
        count: int = -1,
    ) -> int: ...
    def fill_best(
        self,
        scores: array[float],
        limit: int,
        mark: int,
        floor: float = 0.0,
        partners: array[int] | None = None,
        alone: array[float] | None = None,
    ) -> None: ...
    def taken(self) -> list[int]: ...
    def marked(self) -> list[int]: ...
