from array import array
from typing import final

import numpy as np
from numpy.typing import NDArray

__pyx_capi__: dict[str, object]

def could_be_sentence(name: str, is_used: bool) -> bool: ...
def smoothed(
    scores: array[float] | NDArray[np.float32], groups: array[int] | NDArray[np.int64], fade: float
) -> array[float]: ...

@final
class Found: ...
