"""Cosine similarity through an embedder, which is allowed to fail."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ctxsvc.history.outside_models import Embedder, ModelFailure, failure_text


def cosines(
    embedder: Embedder, texts: Sequence[str], query: str, warnings: list[str]
) -> NDArray[np.float32] | None:
    """Each text's similarity to the query, from 0 to 1, or None with a warning."""
    try:
        vectors = np.asarray(embedder.embed([*texts, query]), dtype=np.float32)
        if vectors.ndim != 2 or len(vectors) != len(texts) + 1 or not np.isfinite(vectors).all():
            raise ModelFailure("it did not give one finite vector for each text")
    except Exception as error:
        warnings.append(f"the embedder failed ({failure_text(error)}); keywords were used")
        return None
    # einsum treats every row alike, where BLAS would give equal texts unequal scores.
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
    products = np.einsum("ij,j->i", vectors[:-1], vectors[-1], dtype=np.float64)
    similarity = products / np.maximum(lengths[:-1] * lengths[-1], 1e-300)
    return np.asarray(similarity.clip(0, 1), dtype=np.float32)
