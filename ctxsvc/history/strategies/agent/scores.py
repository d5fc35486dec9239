"""How much the agent is likely to need each name, and each piece of an old message."""

import heapq
from array import array
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctxsvc._core.names import Lines, smoothed, use_of
from ctxsvc.history.conversation.entry import MODEL, Entry
from ctxsvc.history.strategies.agent.parts import Parted, Piece

P = dict(
    use_hl=40,
    seen=0.3,
    rec_h=10,
    rec_p=1.0,
    floor=0.3,
    fade=0.5,
    rep=0.9,
    own=1.0,
    newest=0.25,
    reason=0.2,
    look=100,
    frame=1.0,
    seen_p=0.5,
    req=0.5,
    user=1.0,
)
_MOST_NAMES = 4000


class Names(NamedTuple):
    """Weights that fade as the history grows."""

    used: dict[str, float]  # by the agent or the user
    seen: dict[str, float]  # in a result

    def after(self, messages: Sequence[tuple[Entry, Parted]]) -> "Names":
        """The weights once these messages have followed."""
        fade = 0.5 ** (1 / P["use_hl"])
        used, seen = (_faded(weights, fade ** len(messages)) for weights in self)
        for age, (entry, message) in enumerate(reversed(messages)):
            is_use = entry.role is MODEL or entry.is_from_user
            weights, weight = used if is_use else seen, fade**age
            if not is_use:
                # One of a few names in a result is likelier to matter than one of a thousand.
                weight /= max(1, len(message.names)) ** P["seen_p"]
            for name in message.names[:_MOST_NAMES]:
                weights[name] = weights.get(name, 0) + weight
        return Names(used, seen)

    def most_needed(self, without: set[str]) -> list[str]:
        weights = {name: P["seen"] * weight for name, weight in self.seen.items()}
        for name, weight in self.used.items():
            weights[name] = weights.get(name, 0) + weight
        gone = [name for name in weights if name not in without]
        return sorted(gone, key=weights.__getitem__, reverse=True)


def _faded(weights: Mapping[str, float], by: float) -> dict[str, float]:
    heaviest = weights.items()
    if len(weights) > _MOST_NAMES:
        heaviest = heapq.nlargest(_MOST_NAMES // 2, heaviest, key=itemgetter(1))  # type: ignore[assignment]
    return {name: weight * by for name, weight in heaviest}


class Ranked(NamedTuple):
    """Each row is a piece: its message, its part, and its place in that. A frame's part is -1."""

    rows: list[tuple[int, int, int]]
    best_first: list[int]


def ranked(
    messages: Mapping[int, Parted], entries: Sequence[Entry], end: int, names: Names
) -> Ranked:
    """`messages` are ascending."""
    rows: list[tuple[int, int, int]] = []
    pieces: list[Piece] = []
    groups = array("q")
    for index, message in messages.items():
        for number, members in enumerate([[message.frame], *(p.pieces for p in message.parts)], -1):
            groups.extend([len(rows)] * len(members))
            rows += [(index, number, place) for place in range(len(members))]
            pieces += members
    if not rows:
        return Ranked([], [])
    use = smoothed(use_of([piece.names for piece in pieces], names.used), groups, P["fade"])
    tokens = np.array([piece.tokens for piece in pieces])
    age = end - np.array([row[0] for row in rows])
    is_frame = np.array([row[1] < 0 for row in rows])
    is_own = np.array([entries[row[0]].role is MODEL for row in rows])
    worth = P["floor"] + np.frombuffer(use, np.float32) * 100 / np.maximum(tokens, 100)
    worth = worth * np.where(is_frame, P["frame"], 1) * np.where(is_own, P["own"], 1)
    scores = (
        worth
        / (1 + age / P["rec_h"]) ** P["rec_p"]
        * (1 - P["rep"] * _repeated_later(rows, pieces))
    )
    return Ranked(rows, (-scores).argsort(kind="stable").tolist())


def _repeated_later(rows: list[tuple[int, int, int]], pieces: list[Piece]) -> NDArray[np.float64]:
    """The share of each piece's lines that a later message has too."""
    shares, later, message_end = np.zeros(len(rows)), Lines(), len(rows)
    for row in reversed(range(len(rows))):
        if rows[row][0] != rows[message_end - 1][0]:
            for piece in pieces[row + 1 : message_end]:
                later.add(piece.lines)
            message_end = row + 1
        shares[row] = later.share_of(pieces[row].lines)
    return shares
