"""The signals by which recall ranks messages. Each runs from 0 to its weight."""

import math
from array import array
from collections.abc import Iterable, Sequence

from ctxsvc._core.signals import members, taken_from, within
from ctxsvc.base.cancellation import checkpoint
from ctxsvc.history.conversation.entry import SYSTEM, Entry
from ctxsvc.history.conversation.exchanges import Exchanges
from ctxsvc.search.bm25 import TextIndex, query_terms
from ctxsvc.search.dates import told_spans
from ctxsvc.search.novelty import Novelty

WEIGHTS = {
    # The message shares runs of characters with the query, which finds words, their other forms,
    # typos and parts of identifiers.
    "message": 1.0,
    # It and its neighbours use the query's words. An answer seldom repeats its question.
    "nearby": 2.0,
    "answer": 0.5,  # it replies to a question that shares those runs
    "date": 1.0,  # it was written when the query says
    "speaker": 1.0,  # the query names who wrote it
    "meaning": 2.0,  # an embedder finds it and its neighbours close
}

_MOST_SPEAKERS = 64
_GAP = [Entry(SYSTEM, 0)] * 4  # as many as the neighbours that a message has on each side
_FEW_HOLDERS, _RARE_SHARE = 4, 0.1


class MessageIndex:
    def __init__(self) -> None:
        self._text = TextIndex()
        self.exchanges = Exchanges()
        self._novelty = Novelty()
        self._times = array("d")
        self._first, self._last = math.inf, -math.inf
        self._speakers = array("i")
        self._speaker_numbers: dict[str, int] = {}
        self._speakers_by_word: dict[int, list[int]] = {}

    def __len__(self) -> int:
        return len(self._times)

    def extend(self, entries: Sequence[Entry], times: Sequence[float] = ()) -> None:
        """`times` stand in for the entries' own."""
        for entry, time in zip(entries, times or [e.timestamp for e in entries], strict=True):
            checkpoint()
            self._text.write(len(self._times), entry.text)
            self.exchanges.add(entry)
            self._speakers.append(self._speaker(entry.name) if entry.name else -1)
            self._times.append(time)
            if not math.isnan(time):
                self._first = min(self._first, time)
                self._last = max(self._last, time)

    def end_conversation(self) -> None:
        """Adds blank rows, so that no later message is near an earlier one or answers it."""
        self.extend(_GAP)
        self.clear(len(self) - len(_GAP), _GAP)
        self.exchanges.end_conversation()

    def clear(self, first: int, entries: Sequence[Entry]) -> None:
        """The words of those rows no longer have a say in any score."""
        for row, entry in enumerate(entries, first):
            self._text.clear(row, entry.text)

    def _speaker(self, name: str) -> int:
        if name not in self._speaker_numbers:
            number = self._speaker_numbers[name] = len(self._speaker_numbers)
            for word in query_terms(name).words:
                self._speakers_by_word.setdefault(word, []).append(number)
        return self._speaker_numbers[name]

    def has_rare(self, words: Iterable[int], is_indexed: bool) -> bool:
        """Whether few messages, but some, have one of those words of a message's."""
        most = max(_FEW_HOLDERS, _RARE_SHARE * len(self))
        return any(0 < self._text.holders(word) - is_indexed <= most for word in words)

    def signals(
        self, query: str, asked_in: int, asked_at: float | None
    ) -> dict[str, "array[float]"]:
        """A row from 0 to 1 for each signal that applies.

        The message that the query was `asked_in` would match best, and so shrink every real match.
        "Yesterday" counts from the newest message, or from a later time that it was `asked_at`.
        """
        terms = query_terms(query)
        own, nearby = self._text.signals(terms, asked_in)
        rows = {"message": own, "nearby": nearby}
        if self.exchanges.has_questions:
            rows["answer"] = taken_from(rows["message"], self.exchanges.questions)
        last = asked_at if asked_at is not None and asked_at > self._last else self._last
        if self._first <= self._last and (spans := told_spans(query, self._first, last)):
            rows["date"] = within(self._times, spans)
        if by_word := self._speakers_by_word:
            named: list[int] = []
            for word in terms.words:
                if word in by_word:
                    named += by_word[word]
            if named:
                rows["speaker"] = members(self._speakers, named[:_MOST_SPEAKERS])
        return rows

    def novelty(self, entries: Sequence[Entry]) -> "array[float]":
        """Worked out when asked for, since only a search with an embedder gains by it."""
        for entry in entries[len(self._novelty.values) : len(self)]:
            checkpoint()
            self._novelty.add(entry.text)
        return self._novelty.values

    @property
    def nbytes(self) -> int:
        return (
            self._text.nbytes
            + self._novelty.nbytes
            + 32 * len(self)
            + 200 * len(self._speakers_by_word)
        )
