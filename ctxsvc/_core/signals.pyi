from array import array
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

def mark_within(
    times: array[float], spans: list[tuple[float, float]], out: NDArray[np.float32]
) -> None: ...
def mark_members(groups: array[int], chosen: Iterable[int], out: NDArray[np.float32]) -> None: ...
def add_up(rows: NDArray[np.float32], weights: list[float]) -> None: ...
def pick(
    rows: NDArray[np.float32], count: int, items: list[int]
) -> tuple[NDArray[np.int64], NDArray[np.float32]]: ...
