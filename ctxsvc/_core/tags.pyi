from typing import Self, final

import numpy as np
from numpy.typing import NDArray

@final
class TagIndex:
    def __new__(cls, texts: list[bytes], vector: bool = True) -> Self: ...
    def search(self, tags: list[bytes], whole_words: bool) -> NDArray[np.uint8]: ...
    @property
    def nbytes(self) -> int: ...

def rank(
    marks: NDArray[np.uint8], weights: NDArray[np.uint8], always: int
) -> tuple[NDArray[np.int64], NDArray[np.int32]]: ...
def fill(
    order: NDArray[np.int64],
    sizes: NDArray[np.int64],
    room: int,
    taken: NDArray[np.uint8],
    stop_at_miss: bool,
) -> tuple[int, int]: ...
