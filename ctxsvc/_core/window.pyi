from array import array
from typing import Self, final

import numpy as np
from numpy.typing import NDArray

@final
class Window:
    def __new__(
        cls,
        costs: array[int],
        before: array[int],
        after: array[int],
        marks: bytearray | NDArray[np.uint8],
        needed: int,
    ) -> Self: ...
    @property
    def used(self) -> int: ...
    def require(self, item: int, mark: int) -> None: ...
    def fill(self, items: array[int] | NDArray[np.int64], limit: int, mark: int) -> int: ...
    def fill_best(self, scores: NDArray[np.float32], limit: int, mark: int) -> None: ...
    def taken(self) -> list[int]: ...

def runs(marks: bytes | bytearray | NDArray[np.uint8]) -> list[tuple[int, int, int]]: ...
