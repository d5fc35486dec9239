"""The vectors of a stored resource's items, as one resident matrix."""

import zlib
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctxsvc.base.outside_models import Embedder
from ctxsvc.search.meaning import HeldVectors, NotReady, checked_vectors
from ctxsvc.state.resident import Resident
from ctxsvc.state.store import Vector

Rows = NDArray[np.int64]
Matrix = NDArray[np.float32]

# A search embeds this many texts along with its query, so that it finds what was just written.
FEW = 64

# Each row is at one of these stages. One whose text is blank is held, as zeros.
UNSEEN, LACKING, HELD = range(3)
_STORED = np.dtype("<f4")


class Vectors:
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

    def put(self, rows: Sequence[int], vectors: Matrix) -> None:
        self.expect_width(vectors.shape[1])
        self._matrix = _with_room(self._matrix, max(rows, default=-1) + 1)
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
        """Closes up the rows, as their resource has done."""
        self._matrix = self._matrix[rows[rows < len(self._matrix)]]
        self._stages = self._stages[rows[rows < len(self._stages)]]

    def products(self, query: Matrix, size: int) -> Matrix:
        self._matrix = _with_room(self._matrix, size)
        return self._matrix[:size] @ query

    @property
    def nbytes(self) -> int:
        return self._matrix.nbytes + self._stages.nbytes


def _with_room(array: NDArray[Any], rows: int) -> NDArray[Any]:
    if rows <= len(array):
        return array
    larger = np.zeros((rows + rows // 8, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


class Embedded(Resident):
    """A resource whose items are in rows, and can be found by meaning."""

    vectors: Vectors | None = None  # None on a server that has no embedder

    @property
    @abstractmethod
    def row_count(self) -> int: ...

    @abstractmethod
    def row_of(self, key: str) -> int:
        """-1 if there is no such item."""

    @abstractmethod
    def keys_of(self, rows: Rows) -> list[str]: ...

    @abstractmethod
    def text_to_embed(self, row: int) -> str: ...

    def held_vectors(self) -> Vectors:
        if self.vectors is None:
            self.vectors = Vectors()
        return self.vectors

    def rows_before(self, stage: int) -> Rows:
        return self.held_vectors().before(stage, self.row_count)

    def take_stored(self, rows: Rows, stored: Iterable[Vector]) -> None:
        """Takes in what the store has for those rows. What is left is lacking."""
        vectors, by_key = self.held_vectors(), {each.key: each for each in stored}
        blank, found, bodies = [], [], []
        size = vectors.width * _STORED.itemsize
        for row, key in zip(rows.tolist(), self.keys_of(rows), strict=True):
            text, vector = self.text_to_embed(row), by_key.get(key)
            if not text.strip():
                blank.append(row)
            elif vector and vector.checksum == _checksum(text):
                size = size or len(vector.body)
                if len(vector.body) == size and size % _STORED.itemsize == 0:
                    found.append(row)
                    bodies.append(vector.body)
        vectors.mark(rows, LACKING)
        vectors.mark(blank, HELD)
        if found and size:
            vectors.put(found, np.frombuffer(b"".join(bodies), _STORED).reshape(len(found), -1))

    def take_made(self, texts: dict[str, str], made: Matrix) -> list[Vector]:
        """Takes in the vectors of those texts, by key, that are unchanged. Gives them to store."""
        self.rows_before(HELD)  # makes room for rows that came in the meantime
        rows, places, stored = [], [], []
        for place, (key, text) in enumerate(texts.items()):
            if (row := self.row_of(key)) >= 0 and self.text_to_embed(row) == text:
                rows.append(row)
                places.append(place)
                stored.append(Vector(key, _checksum(text), made[place].astype(_STORED).tobytes()))
        self.held_vectors().put(rows, made[places])
        return stored


class VectorsOf(HeldVectors):
    """Compares a query with each row of a resource."""

    def __init__(self, resource: Embedded, embedder: Embedder) -> None:
        self._thing = resource
        self._embedder = embedder

    def products(self, query: str) -> Matrix:
        resource, vectors = self._thing, self._thing.held_vectors()
        lacking = self._few_lacking()
        texts = [*map(resource.text_to_embed, lacking.tolist()), query]
        made = at_unit_length(checked_vectors(self._embedder, texts))
        if vectors.width not in (0, made.shape[1]):
            vectors.expect_width(made.shape[1])
            return self.products(query)
        vectors.expect_width(made.shape[1])
        products = vectors.products(made[-1], resource.row_count)
        products[lacking] = made[:-1] @ made[-1]
        return products

    def _few_lacking(self) -> Rows:
        if len(lacking := self._thing.rows_before(HELD)) > FEW:
            failure = self._thing.held_vectors().failure
            cause = f", since the embedder failed ({failure})" if failure else ""
            raise NotReady(f"the vectors of {len(lacking):,} texts are not ready yet{cause}")
        return lacking


def at_unit_length(made: Matrix) -> Matrix:
    vectors = made.astype(np.float64)
    lengths = np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-300)
    return np.asarray(vectors / lengths, np.float32)


def _checksum(text: str) -> int:
    return zlib.crc32(text.encode(errors="surrogatepass"))
