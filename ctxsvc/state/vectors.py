"""The vectors of a stored resource's items: which are held, and which to store."""

import zlib
from abc import abstractmethod
from collections.abc import Iterable

import numpy as np

from ctxsvc.base.outside_models import Embedder
from ctxsvc.search.matrix import HELD, LACKING, Rows, VectorMatrix
from ctxsvc.search.meaning import HeldVectors, NotReady, checked_vectors
from ctxsvc.search.vectors import Matrix, at_unit_length
from ctxsvc.state.resident import Resident
from ctxsvc.state.store import Vector

# A search embeds this many texts along with its query, so that it finds what was just written.
FEW = 64

_STORED = np.dtype("<f4")


class Embedded(Resident):
    """A resource whose items are in rows, and can be found by meaning."""

    vectors: VectorMatrix | None = None  # None on a server that has no embedder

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

    def held_vectors(self) -> VectorMatrix:
        if self.vectors is None:
            self.vectors = VectorMatrix()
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
    """Compares a query with each row of a resource, or each before `end`."""

    def __init__(self, resource: Embedded, embedder: Embedder, end: int | None = None) -> None:
        self._resource, self._end = resource, end
        self._embedder = embedder

    def products(self, query: str) -> Matrix:
        resource, vectors = self._resource, self._resource.held_vectors()
        lacking = self._few_lacking()
        texts = [*map(resource.text_to_embed, lacking.tolist()), query]
        made = at_unit_length(checked_vectors(self._embedder, texts))
        if vectors.width not in (0, made.shape[1]):
            vectors.expect_width(made.shape[1])
            return self.products(query)
        vectors.expect_width(made.shape[1])
        products = vectors.products(made[-1], resource.row_count)
        products[lacking] = made[:-1] @ made[-1]
        return products[: self._end]

    def _few_lacking(self) -> Rows:
        if len(lacking := self._resource.rows_before(HELD)) > FEW:
            failure = self._resource.held_vectors().failure
            cause = f", since the embedder failed ({failure})" if failure else ""
            raise NotReady(f"the vectors of {len(lacking):,} texts are not ready yet{cause}")
        return lacking


def _checksum(text: str) -> int:
    return zlib.crc32(text.encode(errors="surrogatepass"))
