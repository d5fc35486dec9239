from array import array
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
    marks: NDArray[np.uint8], weights: bytes, always: int
) -> tuple[array[int], array[int]]: ...
