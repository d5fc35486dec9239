"""The vectors of a stored resource's items: which are held, and which to store."""

import zlib
from abc import abstractmethod
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ctxsvc.base.outside_models import Embedder
from ctxsvc.search.matrix import HELD, LACKING, Rows, VectorMatrix
from ctxsvc.search.meaning import HeldVectors, NotReady, checked_vectors
from ctxsvc.search.vectors import Matrix, at_unit_length
from ctxsvc.state.resident import Resident
from ctxsvc.state.store import StoredVectors, Vector

# A search embeds this many texts along with its query, so that it finds what was just written.
FEW = 64

_STORED = np.dtype("<f4")
_BLANK = -1  # in place of the checksum of a text that needs no vector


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
    def texts_to_embed(self, rows: Sequence[int]) -> Iterable[str]: ...

    def held_vectors(self) -> VectorMatrix:
        if self.vectors is None:
            self.vectors = VectorMatrix()
        return self.vectors

    def rows_before(self, stage: int) -> Rows:
        return self.held_vectors().before(stage, self.row_count)

    def take_stored(self, rows: Rows, stored: StoredVectors) -> None:
        """Takes in what the store has for those rows. What is left is lacking."""
        vectors = self.held_vectors()
        checksums = np.array(_checksums(self.texts_to_embed(rows.tolist())))
        vectors.mark(rows, LACKING)
        vectors.mark(rows[checksums == _BLANK], HELD)
        places, sizes = np.array(stored.places, np.int64), np.array(stored.sizes, np.int64)
        is_current = checksums[places] == stored.checksums
        is_current &= (sizes > 0) & (sizes % _STORED.itemsize == 0)
        if is_current.any():
            size = vectors.width * _STORED.itemsize or sizes[is_current][0]
            if len(found := np.flatnonzero(is_current & (sizes == size))):
                from_each_byte = sliding_window_view(np.frombuffer(stored.bodies, np.uint8), size)
                starts = sizes.cumsum() - sizes
                vectors.put(rows[places[found]], from_each_byte[starts[found]].view(_STORED))

    def take_made(self, texts: dict[str, str], made: Matrix) -> list[Vector]:
        """Takes in the vectors of those texts, by key, that are unchanged. Gives them to store."""
        self.rows_before(HELD)  # makes room for rows that came in the meantime
        rows, places, stored = [], [], []
        checksums = _checksums(texts.values())
        for place, (key, text) in enumerate(texts.items()):
            if (row := self.row_of(key)) >= 0 and text in self.texts_to_embed([row]):
                rows.append(row)
                places.append(place)
                stored.append(Vector(key, checksums[place], made[place].astype(_STORED).tobytes()))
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
        texts = [*resource.texts_to_embed(lacking.tolist()), query]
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


def _checksums(texts: Iterable[str]) -> list[int]:
    return [zlib.crc32(t.encode("utf-8", "surrogatepass")) if t.strip() else _BLANK for t in texts]
