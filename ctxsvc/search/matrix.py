"""The vectors of texts that come and go, as one matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctxsvc.search.vectors import Matrix

Rows = NDArray[np.int64]

# Each row is at one of these stages. One whose text is blank is held, as zeros.
UNSEEN, LACKING, HELD = range(3)


class VectorMatrix:
    """Rows are of unit length. Those past the end are unseen.

    The matrix grows only when it is used, on a thread, so it may have fewer rows than the stages.
    """

    def __init__(self) -> None:
        self._matrix: Matrix = np.zeros((0, 0), np.float32)
        self._stages = np.zeros(0, np.uint8)
        self.failure = ""  # why the last attempt to make some failed, if it did

    @property
    def width(self) -> int:
        """0 until the first vector shows it."""
        return int(self._matrix.shape[1])

    def before(self, stage: int, size: int) -> Rows:
        """Those of the first `size` rows that have not reached the stage."""
        self._stages = _with_room(self._stages, size)
        return np.flatnonzero(self._stages[:size] < stage)

    def mark(self, rows: Sequence[int] | Rows, stage: int) -> None:
        self._stages[np.asarray(rows, np.int64)] = stage

    def put(self, rows: Sequence[int] | Rows, vectors: Matrix) -> None:
        self.expect_width(vectors.shape[1])
        self._matrix = _with_room(self._matrix, int(np.max(rows, initial=-1)) + 1)
        self._matrix[rows] = vectors
        self.mark(rows, HELD)

    def expect_width(self, width: int) -> None:
        """Another model under the same name makes all that is held useless."""
        if width != self.width:
            if self.width:
                self._stages[self._stages == HELD] = LACKING
            self._matrix = np.zeros((len(self._stages), width), np.float32)

    def forget(self, row: int) -> None:
        self._matrix[row : row + 1], self._stages[row : row + 1] = 0, UNSEEN

    def keep(self, rows: Rows) -> None:
        """Closes up the rows, as their owner has done."""
        self._matrix = self._matrix[rows[rows < len(self._matrix)]]
        self._stages = self._stages[rows[rows < len(self._stages)]]

    def products(self, query: Matrix, size: int) -> Matrix:
        self._matrix = _with_room(self._matrix, size)
        # BLAS is no faster at reading memory, and its threads spin for 0.1 s after each product.
        return np.asarray(np.einsum("ij,j->i", self._matrix[:size], query))

    @property
    def nbytes(self) -> int:
        return self._matrix.nbytes + self._stages.nbytes


def _with_room(array: NDArray[Any], rows: int) -> NDArray[Any]:
    if rows <= len(array):
        return array
    larger = np.zeros((rows + rows // 8, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger
