from array import array
from typing import Self, final

import numpy as np
from numpy.typing import NDArray

SLOTS: int
UNIT: int

def slots(text: str) -> array[int]: ...

@final
class Weights:
    def __new__(cls, weights: NDArray[np.int16]) -> Self: ...
    def total(self, text: str) -> int: ...
