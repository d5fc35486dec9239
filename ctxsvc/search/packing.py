"""Choosing among ranked items by what they cost."""

from collections.abc import Iterable
from typing import Protocol, TypeVar


class Costed(Protocol):
    @property
    def tokens(self) -> int: ...


Item = TypeVar("Item", bound=Costed)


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
