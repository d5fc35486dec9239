from typing import Self, final

import numpy as np
from numpy.typing import NDArray

@final
class Numbering:
    def __new__(cls, seed: int) -> Self: ...
    def add(
        self,
        values: NDArray[np.int64],
        text: NDArray[np.uint8] | None,
        nulls: NDArray[np.uint8] | None,
        numbers: NDArray[np.int64],
        new_rows: NDArray[np.int64],
    ) -> int: ...
    def __len__(self) -> int: ...
