"""How alike a request and each prompt are in their words.

Likeness is a cosine, which runs from 0 to 1 in a library of any size, so one floor serves all.
It is taken twice: over stems, and over runs of three letters, by which "Dockerfile" finds "Docker".
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctxsvc.base.cancellation import checkpoint
from ctxsvc.prompts.prompt import Prompt
from ctxsvc.search.words import is_everyday, subject_stem, words

Floats = NDArray[np.float64]

_NAME_WEIGHT = 2.0
_CHAPTER_WEIGHT = 0.25  # there are many, and most are like "Overview"
_EVERYDAY_WEIGHT = 0.25
_READ_LENGTH = 4000  # of a name, a summary, or the chapters together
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
            # A term that no prompt has counts too: it shows that the request is about other things.
            square = count * float(self._rarity(max(1, end - start)))
            products[self._rows[start:end]] += square**0.5 * self._values[start:end]
            total += square
        return products / (total**0.5 or 1)


def _runs(word_stem: str) -> list[str]:
    edged = f" {word_stem} "
    return [edged[at : at + 3] for at in range(len(word_stem))]


def _whole(word_stem: str) -> list[str]:
    return [word_stem]


def _weights(*parts: tuple[str, float]) -> dict[str, float]:
    """Each stem's weight in some texts, given the weight of each text."""
    weights: dict[str, float] = {}
    for text, text_weight in parts:
        for word, count in Counter(words(text[:_READ_LENGTH])).items():
            if word_stem := subject_stem(word):
                weight = count * text_weight * (_EVERYDAY_WEIGHT if is_everyday(word_stem) else 1)
                weights[word_stem] = weights.get(word_stem, 0) + weight
    return weights


def _prompt_weights(prompt: Prompt) -> dict[str, float]:
    checkpoint()
    chapters = " ".join(prompt.chapters), _CHAPTER_WEIGHT
    return _weights((prompt.name, _NAME_WEIGHT), (prompt.summary, 1), chapters)


class Likeness(NamedTuple):
    cosines: Floats
    is_telling: NDArray[np.bool_]
    """Whether more is shared than everyday words and stray letters."""


class KeywordIndex:
    def __init__(self, prompts: Sequence[Prompt]) -> None:
        documents = list(map(_prompt_weights, prompts))
        self._stems, self._runs = _Space(documents, _whole), _Space(documents, _runs)
        self.nbytes = 2000 + self._stems.nbytes + self._runs.nbytes

    def likeness(self, request: str) -> Likeness:
        weights = _weights((request, 1))
        by_stems, by_runs = self._stems.cosines(weights), self._runs.cosines(weights)
        telling = {each: weight for each, weight in weights.items() if not is_everyday(each)}
        shares_word = self._stems.cosines(telling) > 0
        is_telling = shares_word | (self._runs.cosines(telling) > _TELLING_RUNS)
        return Likeness((by_stems + by_runs) / 2, is_telling)
