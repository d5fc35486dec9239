"""How alike a request and each document are in their words.

Likeness is a cosine, which runs from 0 to 1 over any number of documents, so one floor serves all.
It is taken twice: over stems, and over runs of three letters, by which "Dockerfile" finds "Docker".
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctxsvc.base.cancellation import checkpoint
from ctxsvc.search.scores import fused
from ctxsvc.search.vectors import Floats
from ctxsvc.search.words import is_everyday, subject_stem, words

Field = tuple[str, float]  # a text, and the weight of its words

_EVERYDAY_WEIGHT = 0.25
_READ_LENGTH = 4000  # of a field
_TELLING_RUNS = 0.2  # a cosine that unrelated words seldom reach by their letters alone


class _Space:
    """TF-IDF vectors of unit length, listed by term. A word shares its weight among its terms."""

    def __init__(
        self, documents: Sequence[Mapping[str, float]], terms_of: Callable[[str], list[str]]
    ) -> None:
        self._terms_of, self._size = terms_of, len(documents)
        self._numbers: dict[str, int] = {}
        terms, weights = [np.empty(0, np.int32)], [np.empty(0, np.float32)]
        for document in documents:
            checkpoint()
            counts = self._counts(document)
            numbers = [self._numbers.setdefault(term, len(self._numbers)) for term in counts]
            terms.append(np.array(numbers, np.int32))
            weights.append(np.array(list(counts.values()), np.float32))
        rows = np.repeat(np.arange(self._size, dtype=np.int32), list(map(len, terms[1:])))
        term_column = np.concatenate(terms)
        holders = np.bincount(term_column)
        squares = np.concatenate(weights) * self._rarity(holders)[term_column]
        squares /= np.bincount(rows, squares)[rows]
        by_term = term_column.argsort(kind="stable")
        self._rows, self._values = rows[by_term], np.sqrt(squares[by_term]).astype(np.float32)
        self._starts = np.concatenate([[0], holders.cumsum()])
        self.nbytes = 8 * len(rows) + sum(200 + 4 * len(term) for term in self._numbers)

    def _counts(self, weights: Mapping[str, float]) -> dict[str, float]:
        counts: dict[str, float] = {}
        for word, weight in weights.items():
            for term in (terms := self._terms_of(word)):
                counts[term] = counts.get(term, 0) + weight / len(terms)
        return counts

    def _rarity(self, holders: NDArray[np.int64] | int) -> Floats:
        return np.asarray(np.log((max(1, self._size) + 1) / (holders + 0.5)))

    def cosines(self, request: Mapping[str, float]) -> Floats:
        products, total = np.zeros(self._size), 0.0
        for term, count in self._counts(request).items():
            number = self._numbers.get(term)
            start, end = (0, 0) if number is None else self._starts[number : number + 2].tolist()
            # A term that no document has counts too: it shows that the request is about more.
            square = count * float(self._rarity(max(1, end - start)))
            products[self._rows[start:end]] += square**0.5 * self._values[start:end]
            total += square
        return products / (total**0.5 or 1)


def _runs(word_stem: str) -> list[str]:
    edged = f" {word_stem} "
    return [edged[at : at + 3] for at in range(len(word_stem))]


def _whole(word_stem: str) -> list[str]:
    return [word_stem]


def _weights(fields: Iterable[Field]) -> dict[str, float]:
    """Each stem's weight in a document."""
    checkpoint()
    weights: dict[str, float] = {}
    for text, text_weight in fields:
        for word, count in Counter(words(text[:_READ_LENGTH])).items():
            if word_stem := subject_stem(word):
                weight = count * text_weight * (_EVERYDAY_WEIGHT if is_everyday(word_stem) else 1)
                weights[word_stem] = weights.get(word_stem, 0) + weight
    return weights


class Likeness(NamedTuple):
    cosines: Floats
    is_telling: NDArray[np.bool_]
    """Whether more is shared than everyday words and stray letters."""


class TfidfIndex:
    def __init__(self, documents: Iterable[Iterable[Field]]) -> None:
        weights = list(map(_weights, documents))
        self._stems, self._runs = _Space(weights, _whole), _Space(weights, _runs)
        self.nbytes = 2000 + self._stems.nbytes + self._runs.nbytes

    def likeness(self, request: str) -> Likeness:
        weights = _weights([(request, 1)])
        by_stems, by_runs = self._stems.cosines(weights), self._runs.cosines(weights)
        telling = {each: weight for each, weight in weights.items() if not is_everyday(each)}
        shares_word = self._stems.cosines(telling) > 0
        is_telling = shares_word | (self._runs.cosines(telling) > _TELLING_RUNS)
        return Likeness(fused(by_stems, by_runs), is_telling)
