from typing import Self, final

import numpy as np
from numpy.typing import NDArray

@final
class GroupLowest:
    def __new__(cls, limit: int, below: float) -> Self: ...
    def add(
        self,
        groups: NDArray[np.int64],
        scores: NDArray[np.float64],
        indexes: NDArray[np.int64],
        group_count: int,
    ) -> None: ...
    def read(
        self,
        groups: NDArray[np.int64],
        scores: NDArray[np.float64],
        indexes: NDArray[np.int64],
        ranked: bool,
    ) -> None: ...
    def __len__(self) -> int: ...
