"""Keyword search over texts, by stemmed words and by runs of characters."""

import unicodedata
from array import array
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctxsvc._core.bm25 import Bm25
from ctxsvc._core.terms import Analyzer, distinct
from ctxsvc.search.stems import stem

_analyzer = Analyzer(stem)


class Terms(NamedTuple):
    words: "array[int]"
    runs: "array[int]"


def _terms(text: str) -> tuple["array[int]", "array[int]"]:
    return _analyzer.terms(text if text.isascii() else unicodedata.normalize("NFKC", text))


def query_terms(query: str) -> Terms:
    """Each once."""
    words, runs = _terms(query)
    return Terms(distinct(words), distinct(runs))


class TextIndex:
    """A search gives each text a score from 0 to 1."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._words = Bm25()
        self._runs = Bm25()
        for number, text in enumerate(texts):
            self.write(number, text)

    def __len__(self) -> int:
        return len(self._words)

    def write(self, number: int, text: str) -> None:
        """Indexes the next text, or a new one under a number that was cleared."""
        words, runs = _terms(text)
        self._words.write(number, words)
        self._runs.write(number, runs)

    def clear(self, number: int, text: str) -> None:
        words, runs = _terms(text)
        self._words.clear(number, words)
        self._runs.clear(number, runs)

    def holders(self, word: int) -> int:
        return self._words.holders(word)

    def by_words(self, query: Terms) -> NDArray[np.float32]:
        return np.frombuffer(self._words.score(query.words), np.float32)

    def by_runs(self, query: Terms) -> NDArray[np.float32]:
        return np.frombuffer(self._runs.score(query.runs), np.float32)

    def signals(self, query: Terms, ignored: int) -> tuple["array[float]", "array[float]"]:
        """For texts in a sequence: by each one's own runs, and by the words in and around it.

        The `ignored` text scores 0, and so does not shrink the others.
        """
        own = self._runs.score(query.runs, ignored)
        return own, self._words.score_nearby(query.words, ignored)

    @property
    def nbytes(self) -> int:
        return self._words.nbytes + self._runs.nbytes
