"""Keyword search over texts, by stemmed words and by runs of characters."""

import unicodedata
from array import array

import Stemmer

from ctxsvc._core.bm25 import Bm25
from ctxsvc._core.terms import Analyzer, distinct
from ctxsvc.base.locks import fork_safe_lock

# Questions are full of these, and statements are not, so their rarity would mislead BM25.
_FUNCTION_WORDS = frozenset(
    """
    a about an and any are as at be been but by can could d did do does for from had has have he her
    him his how i if in into is it its ll m me my of on or our re s she should so t that the their
    them there these they this those to us ve was we were what when where which who whom whose why
    will with would you your
    """.split()  # noqa: SIM905
)

_stemmer = Stemmer.Stemmer("english", 0)
_stemmer_lock = fork_safe_lock()


def _stem(word: str) -> str:
    if word in _FUNCTION_WORDS:
        return ""
    with _stemmer_lock:
        return str(_stemmer.stemWord(word))


_analyzer = Analyzer(_stem)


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
