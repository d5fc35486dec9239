"""Filling a budget with the newest messages, or by bm25s with stemming and stop words."""

from collections.abc import Iterable, Sequence

import bm25s
import numpy as np
import Stemmer
from bm25s.tokenization import Tokenizer


def newest(costs: Sequence[int], budget: int) -> list[int]:
    fitting = int(np.searchsorted(np.cumsum(costs[::-1]), budget, side="right"))
    return list(range(len(costs) - fitting, len(costs)))


def packed(order: Iterable[int], costs: Sequence[int], budget: int) -> list[int]:
    """Best first, skipping what does not fit."""
    kept = []
    for row in order:
        if costs[row] <= budget:
            budget -= costs[row]
            kept.append(row)
    return sorted(kept)


class Bm25s:
    def __init__(self, texts: list[str], backend: str = "numpy") -> None:
        self._tokenizer = Tokenizer(stopwords="en_plus", stemmer=Stemmer.Stemmer("english"))
        self._index = bm25s.BM25(backend=backend)
        tokens = self._tokenizer.tokenize(texts, return_as="tuple", show_progress=False)
        self._index.index(tokens, show_progress=False)

    def _terms(self, query: str) -> list[int]:
        return list(next(self._tokenizer.streaming_tokenize([query], update_vocab=False)))

    def order(self, query: str) -> list[int]:
        """Every message, best first, by the shortest way through the library."""
        scores = self._index.get_scores_from_ids(self._terms(query))
        return list(np.argsort(-scores).tolist())

    def retrieve(self, query: str, count: int) -> list[int]:
        found = self._index.retrieve([self._terms(query)], k=count, show_progress=False)
        return list(found.documents[0].tolist())
