"""Vectors that the caller has, and what the embedders that make vectors have in common."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from ctxsvc.adapters.models.splitting import Batch, BatchLimit, Splitter, Vectors
from ctxsvc.base.outside_models import Embedder
from ctxsvc.errors import invalid
from ctxsvc.search.meaning import checked_answer
from ctxsvc.search.vectors import as_floats

# By id, since an embedder need not be hashable.
_LIMITS: dict[int, BatchLimit] = {}


class SuppliedVectors:
    """A vector for each message, in order, and one for the query."""

    def __init__(self, messages: ArrayLike, query: ArrayLike) -> None:
        rows, vector = as_floats(messages), as_floats(query)
        if vector is not None and vector.ndim == 2 and len(vector) == 1:
            vector = vector[0]  # As a model returns a batch of one.
        if vector is None or vector.ndim != 1 or not vector.size:
            raise invalid("query", "is not a vector; give one list of numbers")
        if not np.isfinite(vector).all():
            raise invalid("query", "has a value that is not a finite float32; replace it")
        if rows is not None and rows.shape == (0,):
            rows = rows.reshape(0, len(vector))
        if rows is None or rows.shape[1:] != vector.shape:
            raise invalid(
                "messages",
                f"needs {len(vector)} numbers for each message, as the query has; "
                "embed both with one model",
                row=_first_misfit(messages, vector),
            )
        if not (finite := np.isfinite(rows).all(axis=1)).all():
            raise invalid(
                "messages",
                "has a value that is not a finite float32; replace it",
                row=int(finite.argmin()),
            )
        self.messages: Vectors = rows
        self.query: Vectors = vector

    def embed(self, texts: Sequence[str], /) -> Vectors:
        """The message rows and then the query's, whatever the texts say."""
        return np.vstack([self.messages, self.query])


def _first_misfit(rows: object, query: Vectors) -> int | None:
    for index, row in enumerate(rows if isinstance(rows, list | tuple) else ()):
        vector = as_floats(row)
        if vector is None or vector.shape != query.shape:
            return index
    return None


class BatchedEmbedder(ABC):
    """Gives up each batch as it is done, so that a cache can keep it though a later one fails."""

    _width = 0  # of its latest answer

    @abstractmethod
    def _batches(self, texts: Sequence[str], /) -> Iterator[Batch]: ...

    def embed(self, texts: Sequence[str], /) -> Vectors:
        batches = list(self._batches(texts))
        width = batches[0][1].shape[1] if batches else self._width
        vectors = np.empty((len(texts), width), np.float32)
        for places, rows in batches:
            vectors[places] = rows
        return vectors


def is_current(vector: Vectors, embedder: Embedder) -> bool:
    """An endpoint's model may be swapped for one of another width."""
    return not isinstance(embedder, BatchedEmbedder) or embedder._width in (0, len(vector))


def batches_of(embedder: Embedder, texts: Sequence[str]) -> Iterator[Batch]:
    """Any embedder's answers, checked, each as soon as it is done."""
    # A subclass that has an `embed` of its own must be asked through it.
    if isinstance(embedder, BatchedEmbedder) and type(embedder).embed is BatchedEmbedder.embed:
        for places, batch in embedder._batches(texts):
            yield places, checked_answer(batch, len(places))
    else:
        splitter = Splitter(
            lambda some: checked_answer(embedder.embed(some), len(some)), _limit_of(embedder)
        )
        yield from splitter.batches(dict(enumerate(texts)))


def _limit_of(embedder: Embedder) -> BatchLimit:
    """Kept while the embedder lives. One that allows no weak reference is measured each time."""
    if (limit := _LIMITS.get(id(embedder))) is None:
        limit = BatchLimit()
        with suppress(TypeError):
            weakref.finalize(embedder, _LIMITS.pop, id(embedder), None)
            _LIMITS[id(embedder)] = limit
    return limit
