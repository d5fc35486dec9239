"""How likely the agent is to need each name, and each piece of an old message.

A piece's score is the product of three things: how much its names are used, how recent it is, and
how little of it a later message repeats.
"""

import heapq
import re
import zlib
from array import array
from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctxsvc._core.names import Lines, smoothed, use_of
from ctxsvc.history.conversation.entry import MODEL, Entry
from ctxsvc.history.strategies.agent.parts import Parted, Piece

_NAME_HALF_LIFE = 40  # messages
_SEEN_WEIGHT = 0.3  # of a name in a result, beside one that the agent or the user wrote
_MOST_NAMES = 4000
_NEIGHBOURS = 0.5  # how much of a piece's use the next one gets
_HALVING_AGE = 10  # messages after which a piece is worth half
_REPEAT_DISCOUNT = 0.9
_OWN_WEIGHT = 0.3  # the agent could write its own words again, but not what it was told
_PIECE_TOKENS = 100

_WORD = re.compile(r"[A-Z]{2,}+|[^\W\d_][^\W\dA-Z_]++")
_MOST_WORDS, _MOST_WORDS_IF_USED, _LONGEST_NAME, _LONGEST_WORD = 5, 16, 64, 20
_SMALL_WORDS = {"all", "and", "do", "must", "never", "not", "now", "please", "the", "you", "your"}


class Names(NamedTuple):
    """Weights that fade as the history grows."""

    used: dict[str, float]  # by the agent or the user
    seen: dict[str, float]  # anywhere else

    def after(self, messages: Sequence[tuple[Entry, Parted]]) -> "Names":
        """The weights once these messages have followed."""
        fade = 0.5 ** (1 / _NAME_HALF_LIFE)
        used, seen = (_faded(weights, fade ** len(messages)) for weights in self)
        for age, (entry, message) in zip(reversed(range(len(messages))), messages, strict=True):
            weight, is_said = fade**age, entry.role is MODEL or entry.is_from_user
            if not is_said:
                # One of a few names in a result is likelier to matter than one of a thousand.
                weight *= _SEEN_WEIGHT / max(1, len(message.names)) ** 0.5
            in_frame = set(message.frame.names)
            for name in message.names[:_MOST_NAMES]:
                # A file that is written or pasted does not count as a use of its own names.
                is_use = is_said and (name in in_frame or name in seen or name in used)
                weights = used if is_use else seen
                weights[name] = weights.get(name, 0) + weight
        return Names(used, seen)

    def most_needed(self, without: set[str]) -> Iterator[str]:
        """The note lists them in the user's role, so a result must not be able to speak there."""
        weights = dict(self.seen)
        for name, weight in self.used.items():
            weights[name] = weights.get(name, 0) + weight
        gone = [name for name in weights if name not in without]
        # Ties do not fall in the order in which a result had them.
        gone.sort(key=lambda name: (-weights[name], zlib.crc32(name.encode(errors="replace"))))
        return (name for name in gone if not _could_be_sentence(name, name in self.used))


def _could_be_sentence(name: str, is_used: bool) -> bool:
    words = _WORD.findall(name)
    if len(words) > (_MOST_WORDS_IF_USED if is_used else _MOST_WORDS):
        return True
    if is_used:
        return False
    is_phrase = len(words) > 3 and any(word.lower() in _SMALL_WORDS for word in words)
    return is_phrase or len(name) > _LONGEST_NAME or any(len(w) > _LONGEST_WORD for w in words)


def _faded(weights: Mapping[str, float], by: float) -> dict[str, float]:
    if len(weights) > _MOST_NAMES:
        weights = dict(heapq.nlargest(_MOST_NAMES // 2, weights.items(), key=itemgetter(1)))
    return {name: weight * by for name, weight in weights.items()}


class Place(NamedTuple):
    """Where a piece is. A message's frame is its part -1."""

    message: int
    part: int
    piece: int


def bytes_held(messages: Mapping[int, Parted], names: Names) -> int:
    pieces = sum(len(part.pieces) for each in messages.values() for part in each.parts)
    named = sum(len(each.names) for each in messages.values())
    return 1500 * (pieces + len(messages)) + 150 * (named + sum(map(len, names)))


def best_first(
    messages: Mapping[int, Parted], entries: Sequence[Entry], end: int, names: Names
) -> list[Place]:
    """The pieces of the messages, which are ascending, and the frames of their results."""
    places, scores = scored(messages, entries, end, names)
    ranked = [places[row] for row in (-scores).argsort(kind="stable").tolist()]
    # Talk makes sense only in order, so it is kept by recency, where results stand on their own.
    return [place for place in ranked if place.part >= 0 or entries[place.message].results]


def scored(
    messages: Mapping[int, Parted], entries: Sequence[Entry], end: int, names: Names
) -> tuple[list[Place], NDArray[np.float64]]:
    places: list[Place] = []
    pieces: list[Piece] = []
    parts = array("q")
    for index, message in messages.items():
        for part, members in enumerate([[message.frame], *(p.pieces for p in message.parts)], -1):
            parts.extend([len(places)] * len(members))
            places += [Place(index, part, piece) for piece in range(len(members))]
            pieces += members
    if not places:
        return [], np.zeros(0)
    use = np.array(
        smoothed(use_of([each.names for each in pieces], names.used), parts, _NEIGHBOURS)
    )
    sizes = np.maximum(1, np.array([each.tokens for each in pieces]) / _PIECE_TOKENS)
    indexes = [place.message for place in places]
    scores = (1 + use / sizes) / (1 + (end - np.array(indexes)) / _HALVING_AGE)
    scores *= 1 - _REPEAT_DISCOUNT * _repeated_later(indexes, pieces)
    scores *= np.where([entries[index].role is MODEL for index in indexes], _OWN_WEIGHT, 1)
    return places, scores


def _repeated_later(indexes: list[int], pieces: list[Piece]) -> NDArray[np.float64]:
    """The share of each piece's lines that a later message has too."""
    shares, later, message_end = np.zeros(len(pieces)), Lines(), len(pieces)
    for row in reversed(range(len(pieces))):
        if indexes[row] != indexes[message_end - 1]:
            for piece in pieces[row + 1 : message_end]:
                later.add(piece.lines)
            message_end = row + 1
        shares[row] = later.share_of(pieces[row].lines)
    return shares
