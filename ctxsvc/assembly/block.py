"""The one user-role message that holds matched prompts and cards."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ctxsvc.assembly.markup import element
from ctxsvc.assembly.prompts import Piece
from ctxsvc.history.entry import BLOCK_LABEL
from ctxsvc.history.format import Format


@dataclass(frozen=True, slots=True)
class Block:
    """It stands before the message at `place`. With no text there is no message."""

    text: str = ""
    prompts: list[str] = field(default_factory=list)
    cards: list[str] = field(default_factory=list)
    card_tokens: int = 0
    place: int = 0


def block_tokens(format: Format, text: str) -> int:
    return format.read(format.user_message(text)).tokens if text else 0


class BlockMaker:
    """`card_share` is the cards' part of the room when prompts want all of theirs too."""

    def __init__(
        self,
        format: Format,
        fill_prompts: Callable[[int], list[Piece]],
        cards: Sequence[tuple[str, str]],
        card_share: float,
        place: int,
    ) -> None:
        self.label_tokens = block_tokens(format, BLOCK_LABEL)
        self._format = format
        self._fill_prompts = fill_prompts
        self._card_share = card_share
        self._place = place
        written = [(key, element("card", "id", key, text)) for key, text in cards]
        self._cards = [Piece(key, text, format.count(text)) for key, text in written]

    def _fill_cards(self, room: int) -> list[Piece]:
        taken = []
        for card in self._cards:
            if card.tokens <= room:
                taken.append(card)
                room -= card.tokens
        return taken

    def make(self, room: int) -> tuple[Block, int]:
        """A block that fits the room, and its exact cost."""
        free = room - self.label_tokens
        cards = self._fill_cards(int(free * self._card_share))
        prompts = self._fill_prompts(max(0, free - _total(cards)))
        if len(cards) < len(self._cards):
            cards = self._fill_cards(free - _total(prompts))
        while prompts or cards:
            text = BLOCK_LABEL + "".join([piece.text for piece in (*prompts, *cards)])
            # Pieces were counted apart, and it is the whole that must fit.
            if (tokens := block_tokens(self._format, text)) <= room:
                names, ids = [p.name for p in prompts if p.name], [card.name for card in cards]
                return Block(
                    text, names, ids, _total(cards) if prompts else tokens, self._place
                ), tokens
            (cards or prompts).pop()
        return Block(place=self._place), 0


def _total(pieces: list[Piece]) -> int:
    return sum([piece.tokens for piece in pieces])
