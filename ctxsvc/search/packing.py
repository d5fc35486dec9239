"""Choosing among ranked items by what they cost."""

from collections.abc import Iterable
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

_SHORT = 64  # tokens; a text no longer than this is worth its whole score
_COST_POWER = 0.3


class Costed(Protocol):
    @property
    def tokens(self) -> int: ...


Item = TypeVar("Item", bound=Costed)


def worth(scores: ArrayLike, costs: ArrayLike) -> NDArray[np.float32]:
    """Each score for its cost in tokens, to take items by.

    A long text is likelier to hold the answer than a short one, but far from in step with its cost.
    """
    shares = (_SHORT / np.maximum(costs, _SHORT, dtype=np.float32)) ** _COST_POWER
    return np.asarray(np.multiply(scores, shares), np.float32)


def first_fit(best_first: Iterable[Item], room: int) -> list[Item]:
    """Each in turn that fits in what those before it have left."""
    taken = []
    for item in best_first:
        if item.tokens <= room:
            taken.append(item)
            room -= item.tokens
    return taken


def total(items: Iterable[Costed]) -> int:
    return sum([item.tokens for item in items])
