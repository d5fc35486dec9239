from array import array

import numpy as np
from numpy.typing import NDArray

def widen(
    by_tags: NDArray[np.int32],
    relevant: NDArray[np.float64],
    picked: NDArray[np.bool_],
    caught: NDArray[np.bool_],
    priorities: NDArray[np.uint8],
    always: int,
    named: list[int],
    excluded: list[int],
) -> tuple[array[int], array[float], array[float], array[int]]: ...
def without_weak(
    order: NDArray[np.int64],
    fits: NDArray[np.uint8],
    strength: array[float],
    is_asked_for: NDArray[np.bool_],
) -> array[int]: ...
def without(order: NDArray[np.int64], indexes: list[int]) -> array[int]: ...
