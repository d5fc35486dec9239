"""Keyword search over texts, by stemmed words and by runs of characters."""

from array import array
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctxsvc._core.bm25 import Bm25
from ctxsvc._core.terms import Analyzer, distinct
from ctxsvc.search.stems import stem

_analyzer = Analyzer(stem)

LONG_TEXT = 2**18  # characters, past which an index of every term would outweigh the text
_SLICES, _OVERLAP = 64, 64
# A long text is found by this many words and runs, and one more of each for so many characters.
_FREE_TERMS, _CHARACTERS_PER_TERM = 2**15, 128


class Terms(NamedTuple):
    words: "array[int]"
    runs: "array[int]"


def _terms(text: str) -> tuple["array[int]", "array[int]"]:
    """Of a long text, each only once, and only about so many from its start."""
    if len(text) <= LONG_TEXT:
        return _analyzer.terms(text)
    step, most = len(text) // _SLICES, _FREE_TERMS + len(text) // _CHARACTERS_PER_TERM
    found = [np.zeros(0, np.uint64)] * 2
    for start in range(0, len(text), step):
        for kind, more in enumerate(_analyzer.terms(text[start : start + step + _OVERLAP])):
            if len(found[kind]) < most:
                both = np.sort(np.concatenate([found[kind], np.frombuffer(more, np.uint64)]))
                found[kind] = np.delete(both, np.flatnonzero(both[1:] == both[:-1]))
    return array("Q", found[0].tobytes()), array("Q", found[1].tobytes())


def _only(wanted: "array[int]", terms: "array[int]") -> "array[int]":
    """The others all become one term, so that the text keeps its length."""
    given = np.frombuffer(terms, np.uint64)
    return array("Q", (given * np.isin(given, wanted)).tobytes())


def query_terms(query: str) -> Terms:
    """Each once."""
    words, runs = _terms(query)
    return Terms(distinct(words), distinct(runs))


class TextIndex:
    """A search gives each text a score from 0 to 1. An index `only_for` one query is small."""

    def __init__(self, texts: Iterable[str] = (), only_for: Terms | None = None) -> None:
        self._only_for = only_for
        self._words = Bm25()
        self._runs = Bm25()
        for number, text in enumerate(texts):
            self.write(number, text)

    def __len__(self) -> int:
        return len(self._words)

    def write(self, number: int, text: str) -> None:
        """Indexes the next text, or a new one under a number that was cleared."""
        words, runs = _terms(text)
        if self._only_for:
            words, runs = _only(self._only_for.words, words), _only(self._only_for.runs, runs)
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
