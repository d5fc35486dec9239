"""How near in meaning a request is to each of a fixed list of texts, which are embedded once."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ctxsvc.base.outside_models import Embedder
from ctxsvc.search.meaning import checked_vectors, keywords_used
from ctxsvc.search.vectors import Floats, Matrix, at_unit_length, products

# Some models put unrelated texts at a cosine of 0, and others at 0.7. So each text is measured
# from where these, which are about nothing, stand to it.
_ABOUT_NOTHING = (
    "Thank you, that will do.",
    "Can you help me with something?",
    "Hi, how are you?",
    "What do you think about that?",
    "Please do it again.",
    "The kettle is on the shelf.",
    "Who was the third one?",
    "I am not sure yet.",
)


class _Embedded(NamedTuple):
    embedder: Embedder
    vectors: Matrix
    unrelated: Floats  # each text's cosine with one about nothing


class NearnessIndex:
    """Keeps the vectors of the last embedder that was used. Threads may share it."""

    def __init__(self, size: int, texts: Callable[[], Iterable[str]]) -> None:
        """The texts are made only if an embedder is ever given."""
        self._size, self._texts = size, texts
        self._kept: _Embedded | None = None

    @property
    def nbytes(self) -> int:
        kept = self._kept
        return 0 if kept is None else kept.vectors.nbytes + kept.unrelated.nbytes

    def nearness(
        self, embedder: Embedder, requests: list[str], warnings: list[str]
    ) -> list[Floats] | None:
        """For each request, from 0 to 1 for each text. Or None, with a warning."""
        try:
            kept, asked = self._embed(embedder, requests)
        except Exception as error:
            warnings.append(keywords_used(error))
            return None
        span = np.maximum(1 - kept.unrelated, 1e-3)
        return [((products(kept.vectors, row) - kept.unrelated) / span).clip(0, 1) for row in asked]

    def _embed(self, embedder: Embedder, requests: list[str]) -> tuple[_Embedded, Matrix]:
        kept, size, count = self._kept, self._size, len(requests)
        if kept is not None and kept.embedder is embedder:
            asked = self._unit_vectors(embedder, requests)[-count:]
            if asked.shape[1] == kept.vectors.shape[1]:
                return kept, asked
        texts = [*self._texts(), *_ABOUT_NOTHING, *requests]
        rows = self._unit_vectors(embedder, texts)
        vectors, nothing = rows[:size], rows[size:-count]
        unrelated = products(vectors, nothing.mean(axis=0)) if len(nothing) else np.zeros(size)
        self._kept = kept = _Embedded(embedder, vectors, unrelated)
        return kept, rows[-count:]

    def _unit_vectors(self, embedder: Embedder, texts: list[str]) -> Matrix:
        # `SuppliedVectors` give a row for each text and one for the request, whatever is asked.
        return at_unit_length(checked_vectors(embedder, texts, or_count=self._size + 1))
