"""Cosine similarity through an embedder, which is allowed to fail."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctxsvc.base import tallies
from ctxsvc.base.outside_models import Embedder, ModelFailure, failure_text


class NotReady(ModelFailure):
    """Vectors are still being made."""


class HeldVectors(ABC):
    """Stands in for an embedder where the texts' vectors are already held, in their order."""

    @abstractmethod
    def products(self, query: str) -> NDArray[np.float32]:
        """Each text's cosine with the query."""

    def embed(self, texts: Sequence[str], /) -> ArrayLike:
        raise ModelFailure("held vectors can only be compared with a query")


def checked_vectors(embedder: Embedder, texts: Sequence[str]) -> NDArray[np.float32]:
    vectors = np.asarray(embedder.embed(texts), dtype=np.float32)
    if vectors.ndim != 2 or len(vectors) != len(texts) or not np.isfinite(vectors).all():
        raise ModelFailure("it did not give one finite vector for each text")
    return vectors


def keywords_used(error: Exception) -> str:
    """The warning for a search that goes on without vectors."""
    tallies.fallbacks["keywords"] += 1
    is_pending = isinstance(error, NotReady)
    cause = str(error) if is_pending else f"the embedder failed ({failure_text(error)})"
    return f"{cause}; keywords were used"


def cosines(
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
    # einsum treats every row alike, where BLAS would give equal texts unequal scores.
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
    products = np.einsum("ij,j->i", vectors[:-1], vectors[-1], dtype=np.float64)
    similarity = products / np.maximum(lengths[:-1] * lengths[-1], 1e-300)
    return np.asarray(similarity.clip(0, 1), dtype=np.float32)
