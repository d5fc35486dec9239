"""How near in meaning a request is to each prompt. The prompts are embedded once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctxsvc.base.outside_models import Embedder, ModelFailure
from ctxsvc.prompts.prompt import Prompt
from ctxsvc.search.meaning import keywords_used
from ctxsvc.search.tfidf import Floats
from ctxsvc.search.words import spaced

_EMBEDDED_LENGTH = 600
# Some models put unrelated texts at a cosine of 0, and others at 0.7. So each prompt is measured
# from where these texts, which are about nothing, stand to it.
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

Vectors = NDArray[np.float32]


class _Embedded(NamedTuple):
    embedder: Embedder
    vectors: Vectors
    unrelated: Floats  # each prompt's cosine with a text about nothing


class PromptVectors:
    """Keeps those of the last embedder that was used. Threads may share it."""

    def __init__(self, prompts: Sequence[Prompt]) -> None:
        self._prompts = prompts
        self._kept: _Embedded | None = None

    @property
    def nbytes(self) -> int:
        kept = self._kept
        return 0 if kept is None else kept.vectors.nbytes + kept.unrelated.nbytes

    def nearness(
        self, embedder: Embedder, requests: list[str], warnings: list[str]
    ) -> list[Floats] | None:
        """For each request, from 0 to 1 for each prompt. Or None, with a warning."""
        try:
            kept, asked = self._embed(embedder, requests)
        except Exception as error:
            warnings.append(keywords_used(error))
            return None
        span = np.maximum(1 - kept.unrelated, 1e-3)
        return [((_cosines(kept.vectors, row) - kept.unrelated) / span).clip(0, 1) for row in asked]

    def _embed(self, embedder: Embedder, requests: list[str]) -> tuple[_Embedded, Vectors]:
        kept, size, count = self._kept, len(self._prompts), len(requests)
        if kept is not None and kept.embedder is embedder:
            asked = self._unit_vectors(embedder, requests)[-count:]
            if asked.shape[1] == kept.vectors.shape[1]:
                return kept, asked
        texts = [*map(_text, self._prompts), *_ABOUT_NOTHING, *requests]
        rows = self._unit_vectors(embedder, texts)
        vectors, nothing = rows[:size], rows[size:-count]
        unrelated = _cosines(vectors, nothing.mean(axis=0)) if len(nothing) else np.zeros(size)
        self._kept = kept = _Embedded(embedder, vectors, unrelated)
        return kept, rows[-count:]

    def _unit_vectors(self, embedder: Embedder, texts: list[str]) -> Vectors:
        rows = np.asarray(embedder.embed(texts), np.float32)
        # `SuppliedVectors` give a row for each prompt and one for the request, whatever is asked.
        counts = len(texts), len(self._prompts) + 1
        if rows.ndim != 2 or len(rows) not in counts or not np.isfinite(rows).all():
            raise ModelFailure("it did not give one finite vector for each text")
        lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))
        return np.asarray(rows / np.maximum(lengths, 1e-30)[:, None].astype(np.float32))


def _cosines(vectors: Vectors, other: Vectors) -> Floats:
    # einsum treats every row alike, where BLAS would give equal prompts unequal scores.
    return np.asarray(np.einsum("ij,j->i", vectors, other), np.float64)


def _text(prompt: Prompt) -> str:
    name, chapters = spaced(prompt.name[:_EMBEDDED_LENGTH]), "; ".join(prompt.chapters)
    return f"{name}: {prompt.summary} {chapters}"[:_EMBEDDED_LENGTH].strip()
