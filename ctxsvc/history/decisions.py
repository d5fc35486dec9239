"""What became of each message, and why."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal, NamedTuple, TypeAlias

from ctxsvc.base.lazy import LazySequence

Fate: TypeAlias = Literal["kept", "shortened", "summarized", "dropped"]

UNDECIDED = 0  # the mark of a message that has not been taken, so far


class Mark(IntEnum):
    """One byte for each message. The numbers are those of the contract's DecisionReason."""

    SYSTEM = 1
    PINNED = 2
    REQUEST = 3
    NEWEST = 4
    NEEDED = 5
    RECENT = 6
    RELEVANT = 7
    FITS = 8
    REWRITTEN = 9
    RESULT_CUT = 20
    THINKING_REMOVED = 21
    REPAIRED = 22
    PARTS_CUT = 23
    IN_SUMMARY = 40
    NOT_CANDIDATE = 60
    OVER_BUDGET = 61
    OUTRANKED = 62
    CUT = 63
    BROKEN = 64
    EMPTIED = 65
    RECALLED = 66


_FATES: tuple[Fate, ...] = ("kept", "shortened", "summarized", "dropped")
_REASONS = {mark.value: mark.name.lower() for mark in Mark}


def fate_of(mark: int) -> Fate:
    return _FATES[mark // 20]


_FATE_NUMBERS = bytes([mark // 20 for mark in range(256)])


def count_fates(marks: bytearray) -> dict[Fate, int]:
    numbers = marks.translate(_FATE_NUMBERS)
    return {fate: numbers.count(number) for number, fate in enumerate(_FATES)}


class Scores(NamedTuple):
    """`values` has each part of the first of the ascending `indexes`, then of the next."""

    parts: tuple[str, ...]
    indexes: Sequence[int]
    values: Sequence[float]


@dataclass(frozen=True, slots=True)
class Decision:
    """`parts` holds the terms of the message's score, under a strategy that ranks."""

    index: int
    fate: Fate
    reason: str
    parts: Mapping[str, float] = field(default_factory=dict)

    @property
    def score(self) -> float | None:
        return sum(self.parts.values()) if self.parts else None


class Decisions(LazySequence[Decision]):
    """One decision for each input message, made into an object only when it is read."""

    def __init__(self, marks: bytes | bytearray, scores: Scores | None = None) -> None:
        self._marks = marks
        self._scores = scores

    def __len__(self) -> int:
        return len(self._marks)

    def _item(self, index: int) -> Decision:
        mark = self._marks[index]
        parts = {}
        if self._scores is not None:
            names, indexes, values = self._scores
            row = bisect_left(indexes, index)
            if row < len(indexes) and indexes[row] == index:
                start = row * len(names)
                parts = dict(zip(names, values[start : start + len(names)], strict=True))
        # A newer server may give a reason that this release has no name for.
        return Decision(index, fate_of(mark), _REASONS.get(mark, "unknown"), parts)
