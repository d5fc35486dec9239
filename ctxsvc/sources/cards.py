"""Fills a token budget with cards."""

from collections.abc import Sequence
from typing import NamedTuple

from ctxsvc.history.format import Format
from ctxsvc.sources.markup import element


class ShownCard(NamedTuple):
    id: str
    text: str
    is_whole: bool
    source: int = 0  # its collection's place among those that were asked for
    is_always: bool = False
    is_filler: bool = False  # it matches nothing, and is sent only in spare room
    date: str = ""
    speaker: str = ""
    learned_from: str = ""  # the session of its first source

    @property
    def written(self) -> str:
        tag = "card" if self.is_whole else "card-summary"
        return element(tag, self.text, id=self.id, date=self.date, speaker=self.speaker)


class SizedCard(NamedTuple):
    shown: ShownCard
    text: str
    tokens: int


def sized(format: Format, cards: Sequence[ShownCard]) -> list[SizedCard]:
    written = [card.written for card in cards]
    return list(map(SizedCard, cards, written, map(format.count, written)))


def fitting(cards: list[SizedCard], room: int) -> list[SizedCard]:
    taken = []
    for card in cards:
        if card.tokens <= room:
            taken.append(card)
            room -= card.tokens
    return taken
