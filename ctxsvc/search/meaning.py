"""Cosine similarity through an embedder, which is allowed to fail."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctxsvc.base import tallies
from ctxsvc.base.outside_models import Embedder, ModelFailure, failure_text
from ctxsvc.search.vectors import Matrix, as_vectors, cosines


class NotReady(ModelFailure):
    """Vectors are still being made."""


class HeldVectors(ABC):
    """Stands in for an embedder where the texts' vectors are already held, in their order."""

    @abstractmethod
    def products(self, query: str) -> NDArray[np.float32]:
        """Each text's cosine with the query."""

    def embed(self, texts: Sequence[str], /) -> ArrayLike:
        raise ModelFailure("held vectors can only be compared with a query")


def checked_vectors(embedder: Embedder, texts: Sequence[str], or_count: int = -1) -> Matrix:
    """A row for each text, or else `or_count` rows."""
    return checked_answer(embedder.embed(texts), len(texts), or_count, takes_booleans=True)


def checked_answer(answer: ArrayLike, *counts: int, takes_booleans: bool = False) -> Matrix:
    if (vectors := as_vectors(answer, *counts, takes_booleans=takes_booleans)) is None:
        raise ModelFailure("it did not give one finite vector for each text")
    return vectors


def keywords_used(error: Exception) -> str:
    """The warning for a search that goes on without vectors."""
    tallies.fallbacks["keywords"] += 1
    is_pending = isinstance(error, NotReady)
    cause = str(error) if is_pending else f"the embedder failed ({failure_text(error)})"
    return f"{cause}; keywords were used"


def similarities(
    embedder: Embedder, texts: Sequence[str], query: str, warnings: list[str]
) -> NDArray[np.float32] | None:
    """Each text's similarity to the query, from 0 to 1, or None with a warning."""
    try:
        if isinstance(embedder, HeldVectors):
            return embedder.products(query).clip(0, 1)
        vectors = checked_vectors(embedder, [*texts, query])
    except Exception as error:
        warnings.append(keywords_used(error))
        return None
    return cosines(vectors[:-1], vectors[-1]).clip(0, 1).astype(np.float32)
