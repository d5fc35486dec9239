from array import array
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

class TooDeep(ValueError): ...

def fingerprints(
    values: list[Any],
    seed: int,
    depth: int,
    convert: Callable[[Any], Any],
    each: array[int] | NDArray[np.uint64],
    prefixes: array[int] | NDArray[np.uint64],
) -> None: ...
def is_plain(value: object) -> bool: ...
