from typing import Self, final

import numpy as np
from numpy.typing import NDArray

@final
class Sorter:
    def __new__(
        cls,
        scores: NDArray[np.float64],
        ordered: NDArray[np.float64],
        indexes: NDArray[np.int64],
        parts: int,
    ) -> Self: ...
    def count(self, part: int) -> None: ...
    def split(self, part: int) -> None: ...
    def finish(self, part: int) -> None: ...
