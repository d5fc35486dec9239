"""Shortens long texts to the parts that match a query."""

import numpy as np

from ctxsvc._core.names import smoothed
from ctxsvc._core.pieces import Pieces
from ctxsvc._core.shortening import Shortener
from ctxsvc.base.inline import spend
from ctxsvc.base.sizes import footprint
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.shorten import Count
from ctxsvc.search.bm25 import LONG_TEXT, TextIndex, query_terms
from ctxsvc.search.scores import best_first

_MOST_KEPT = 8
_SMALLEST_PIECE = 16  # tokens, with a marker
_WEAK_MATCH = 0.3  # of the best piece's score
_NEIGHBOURS = 0.35  # how much of a piece's score the next one gets
_WEAK_IN_PROSE, _NEIGHBOURS_IN_PROSE = 0.1, 0.6  # a sentence says little without those around it


class Searchable:
    """A text in pieces, with an index of them. A very long one is read again for each query."""

    def __init__(self, text: str, is_prose: bool = False) -> None:
        self.pieces = Pieces(text, is_prose)
        self._length = len(text)
        self._index = TextIndex(self.pieces.texts) if len(text) <= LONG_TEXT else None
        self._latest: tuple[int | None, list[int]] = None, []  # by the hash of its query
        self._weak = _WEAK_IN_PROSE if is_prose else _WEAK_MATCH
        self._fade = _NEIGHBOURS_IN_PROSE if is_prose else _NEIGHBOURS

    @property
    def nbytes(self) -> int:
        return (
            self.pieces.nbytes + 40 * len(self.pieces) + (self._index.nbytes if self._index else 0)
        )

    def excerpt(
        self, query: str, most: int, count: Count, handle: str = "", is_paged: bool = False
    ) -> tuple[str, int] | None:
        """The best pieces within `most` tokens and their cost, or None if none matches or fits."""
        if self._latest[0] != (asked := hash(query)):
            self._latest = asked, self._best_first(query)
        return self._first_of(self._latest[1], most, count, handle, is_paged)

    def opening(self, most: int, count: Count) -> tuple[str, int] | None:
        return self._first_of(list(range(len(self.pieces))), most, count, "", False)

    def _first_of(
        self, order: list[int], most: int, count: Count, handle: str, is_paged: bool
    ) -> tuple[str, int] | None:
        low, high, best = 0, min(len(order), most // _SMALLEST_PIECE), None
        while low < high:
            size = (low + high + 1) // 2
            kept = np.zeros(len(self.pieces), np.uint8)
            kept[order[:size]] = 1
            text = self.pieces.written(kept.tobytes(), handle, is_paged)
            if (tokens := count(text)) <= most:
                low, best = size, (text, tokens)
            else:
                high = size - 1
        return best

    def _best_first(self, query: str) -> list[int]:
        if not len(self.pieces):
            return []
        terms = query_terms(query)
        if (index := self._index) is None:
            spend(self._length)
            index = TextIndex(self.pieces.texts, only_for=terms)
        by_word = index.by_words(terms)
        if not by_word.any():
            return []
        own = 2 * by_word + index.by_runs(terms)
        near = np.frombuffer(smoothed(own**2, np.zeros(len(own), np.int64), self._fade), np.float32)
        order = best_first(near)
        best: list[int] = order[near[order] >= self._weak * near.max()].tolist()
        return best


def searchable(conversation: Conversation, text: str) -> Searchable:
    """The last few are kept, since a conversation's queries come back to the same long results."""
    # Under one key, or they would push the cuts out of the memo.
    kept: dict[str, Searchable] = conversation.memo.get("searchable") or {}
    if (found := kept.pop(text, None)) is None:
        spend(len(text))
        found = Searchable(text)
    kept[text] = found
    if len(kept) > _MOST_KEPT:
        del kept[next(iter(kept))]
    nbytes = sum([footprint(key) + each.nbytes for key, each in kept.items()])
    conversation.memo.put("searchable", kept, rests_on=0, nbytes=nbytes)
    return found


def shortened(text: str, query: str, most: int, count: Count) -> str:
    """The text if it fits, or else its parts that match, or failing that its start and end."""
    if (size := count(text)) <= most:
        return text
    spend(len(text))
    excerpt = Searchable(text).excerpt(query, most, count)
    return (excerpt or Shortener(text, "", None).in_tokens(most, size, count))[0]
