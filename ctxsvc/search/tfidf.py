"""How alike a request and each document are in their words.

Likeness is a cosine, which runs from 0 to 1 over any number of documents, so one floor serves all.
It is taken twice: over stems, and over runs of three letters, by which "Dockerfile" finds "Docker".
"""

from array import array
from collections.abc import Iterable

from ctxsvc._core.relevance import relevance
from ctxsvc._core.tfidf import Tfidf, Vocabulary
from ctxsvc.base.cancellation import checkpoint
from ctxsvc.search.vectors import Floats
from ctxsvc.search.words import is_everyday, subject_stem, words

Field = tuple[str, float]  # a text, and the weight of its words

_READ_LENGTH = 4000  # of a field

_vocabulary = Vocabulary(subject_stem, is_everyday)


def _weighted_words(fields: Iterable[Field]) -> list[tuple[list[str], float]]:
    checkpoint()
    return [(words(text[:_READ_LENGTH]), weight) for text, weight in fields]


class TfidfIndex:
    def __init__(self, documents: Iterable[Iterable[Field]]) -> None:
        self._index = Tfidf(_vocabulary, map(_weighted_words, documents))
        self.nbytes = self._index.nbytes

    def relevance(self, request: str, meaning: Floats | None, is_open: bytes) -> "array[float]":
        """From 0 to 1 for each document. `meaning` is its nearness by an embedder."""
        cosines, is_telling = self._index.likeness(words(request[:_READ_LENGTH]))
        return relevance(cosines, is_telling, meaning, is_open)
