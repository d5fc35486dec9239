"""The one user-role message that holds matched prompts and cards."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ctxsvc.assembly.markup import element
from ctxsvc.assembly.prompts import Piece
from ctxsvc.base.sizes import footprint
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import BLOCK_LABEL

ShownCard = tuple[str, str, bool]  # id, text, and whether that is the whole text


@dataclass(frozen=True, slots=True)
class Block:
    """It stands before the message at `place`. With no text there is no message."""

    text: str = ""
    prompts: list[str] = field(default_factory=list)
    cards: list[str] = field(default_factory=list)
    card_tokens: int = 0
    place: int = 0


def block_tokens(conversation: Conversation, text: str) -> int:
    """A turn's calls ask again and again about one block, so the last answer is kept."""
    if not text:
        return 0
    format, key = conversation.format, ("block", text == BLOCK_LABEL)
    known, tokens = conversation.memo.get(key) or ("", 0)
    if known != text:
        tokens = format.message_tokens(text)
        conversation.memo.put(key, (text, tokens), rests_on=0, nbytes=footprint(text))
    return int(tokens)


class BlockMaker:
    """`card_share` is the cards' part of the room when prompts want all of theirs too."""

    def __init__(
        self,
        conversation: Conversation,
        fill_prompts: Callable[[int], list[Piece]],
        cards: Sequence[ShownCard],
        card_share: float,
        place: int,
    ) -> None:
        self.label_tokens = block_tokens(conversation, BLOCK_LABEL)
        self._conversation = conversation
        self._fill_prompts = fill_prompts
        self._card_share = card_share
        self._place = place
        written = [
            (key, element("card" if is_whole else "card-summary", "id", key, text))
            for key, text, is_whole in cards
        ]
        count = conversation.format.count
        self._cards = [Piece(key, text, count(text)) for key, text in written]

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
            tokens = self.label_tokens + _total(prompts) + _total(cards)
            if not self._conversation.format.adds_up:
                tokens = block_tokens(self._conversation, text)
            if tokens <= room:
                names, ids = [p.name for p in prompts if p.name], [card.name for card in cards]
                card_tokens = _total(cards) if prompts else tokens
                return Block(text, names, ids, card_tokens, self._place), tokens
            (cards or prompts).pop()
        return Block(place=self._place), 0


def _total(pieces: list[Piece]) -> int:
    return sum([piece.tokens for piece in pieces])
