from array import array

import numpy as np
from numpy.typing import NDArray

def widen(
    marks: NDArray[np.uint8],
    relevant: array[float],
    picked: NDArray[np.bool_] | bytes,
    caught: NDArray[np.bool_] | bytes,
    priorities: bytes,
    always: int,
    named: list[int],
    excluded: array[int],
) -> tuple[array[int], array[float], array[float], array[int]]: ...
