"""Keyword search over texts, by stemmed words and by runs of characters."""

import unicodedata
from array import array

from ctxsvc._core.bm25 import Bm25
from ctxsvc._core.terms import Analyzer, distinct
from ctxsvc.search.stems import stem

_analyzer = Analyzer(stem)


def _terms(text: str) -> tuple["array[int]", "array[int]"]:
    return _analyzer.terms(text if text.isascii() else unicodedata.normalize("NFKC", text))


def query_terms(query: str) -> tuple["array[int]", "array[int]"]:
    """The distinct words, and the distinct runs."""
    words, runs = _terms(query)
    return distinct(words), distinct(runs)


class TextIndex:
    def __init__(self) -> None:
        self.words = Bm25()
        self.runs = Bm25()

    def __len__(self) -> int:
        return len(self.words)

    def write(self, number: int, text: str) -> None:
        """Indexes the next text, or a new one under a number that was cleared."""
        words, runs = _terms(text)
        self.words.write(number, words)
        self.runs.write(number, runs)

    def clear(self, number: int, text: str) -> None:
        words, runs = _terms(text)
        self.words.clear(number, words)
        self.runs.clear(number, runs)

    @property
    def nbytes(self) -> int:
        return self.words.nbytes + self.runs.nbytes
