"""The signals by which recall ranks messages. Each runs from 0 to its weight."""

import math
from array import array
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ctxsvc.cancellation import checkpoint
from ctxsvc.history.dates import DAY, named_periods
from ctxsvc.history.entry import Entry
from ctxsvc.history.text_index import TextIndex, query_terms

WEIGHTS = {
    "words": 1.0,  # the message uses the query's words
    "nearby": 2.0,  # its neighbours do: an answer seldom repeats its question
    "characters": 1.0,  # it shares parts of words: typos, compounds, other languages' endings
    "date": 1.0,  # it was written when the query says
    "speaker": 0.5,  # the query names who wrote it
    "meaning": 1.0,  # an embedder finds it close
}

_TOLD_WITHIN = 7 * DAY  # people tell of a day for about a week after it


class MessageIndex:
    def __init__(self) -> None:
        self._text = TextIndex()
        self._times = array("d")
        self._first, self._last = math.inf, -math.inf
        self._speakers = array("i")
        self._speaker_numbers: dict[str, int] = {}
        self._speakers_by_word: dict[int, list[int]] = {}

    def __len__(self) -> int:
        return len(self._times)

    def extend(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            checkpoint()
            self._text.write(len(self._times), entry.text)
            self._speakers.append(self._speaker(entry.name) if entry.name else -1)
            self._times.append(entry.timestamp)
            if not math.isnan(entry.timestamp):
                self._first = min(self._first, entry.timestamp)
                self._last = max(self._last, entry.timestamp)

    def _speaker(self, name: str) -> int:
        if name not in self._speaker_numbers:
            number = self._speaker_numbers[name] = len(self._speaker_numbers)
            for word in query_terms(name).words:
                self._speakers_by_word.setdefault(word, []).append(number)
        return self._speaker_numbers[name]

    def signals(self, query: str) -> dict[str, NDArray[np.float32]]:
        """Those that apply to this query, each from 0 to 1 and not yet weighted."""
        words, runs = query_terms(query)
        rows = np.empty((3, len(self)), np.float32)
        found = {"words": rows[0], "nearby": rows[1], "characters": rows[2]}
        self._text.words.score(words, found["words"])
        self._text.words.score_nearby(words, found["nearby"])
        self._text.runs.score(runs, found["characters"])
        if self._first <= self._last and (spans := named_periods(query, self._first, self._last)):
            times = np.frombuffer(self._times)
            within = np.zeros(len(self), bool)
            for start, end in spans:
                within |= (times >= start) & (times < end + _TOLD_WITHIN)
            found["date"] = within.astype(np.float32)
        if named := [self._speakers_by_word[w] for w in words if w in self._speakers_by_word]:
            # The last place stays 0, for messages with no name.
            is_named = np.zeros(len(self._speaker_numbers) + 1, np.float32)
            for speakers in named:
                for speaker in speakers:
                    is_named[speaker] = 1
            found["speaker"] = is_named.take(np.frombuffer(self._speakers, np.int32))
        return found

    @property
    def nbytes(self) -> int:
        return self._text.nbytes + 12 * len(self)
