import numpy as np
from numpy.typing import NDArray

def read_columns(
    data: bytes,
    start: int,
    repeated: int,
    text_count: int,
    later_text_count: int,
    numbers: NDArray[np.int64],
    is_set: NDArray[np.uint8],
) -> tuple[list[list[str]], set[int], int]: ...
def span_of(data: bytes, number: int, start: int, end: int) -> tuple[int, int] | None: ...
