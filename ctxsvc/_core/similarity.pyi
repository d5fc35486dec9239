from typing import final

import numpy as np
from numpy.typing import NDArray

@final
class WordSets:
    def append(self, text: str) -> None: ...
    def jaccard(self, query: str, out: NDArray[np.float64]) -> None: ...
    def __len__(self) -> int: ...
    @property
    def nbytes(self) -> int: ...

__reduce_cython__: object
__setstate_cython__: object
