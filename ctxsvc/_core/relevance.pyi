from array import array

import numpy as np
from numpy.typing import NDArray

def relevance(
    cosines: array[float],
    is_telling: array[int],
    meaning: NDArray[np.float64] | None,
    is_open: bytes,
) -> array[float]: ...
