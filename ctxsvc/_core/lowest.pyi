from typing import Self, final

import numpy as np
from numpy.typing import NDArray

from ctxsvc._core.exposure import Scorer

@final
class Lowest:
    def __new__(cls, limit: int, below: float) -> Self: ...
    def add(
        self,
        scorer: Scorer,
        counts: NDArray[np.int64],
        last_accessed: NDArray[np.float64],
        dwell: NDArray[np.float64],
        first_index: int,
        skip: NDArray[np.uint8] | None = None,
        floors: NDArray[np.float32] | None = None,
    ) -> bool: ...
    def read(self, scores: NDArray[np.float64], indexes: NDArray[np.int64]) -> None: ...
    def __len__(self) -> int: ...
