"""The one user-role message that holds matched prompts and cards."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ctxsvc.base.sizes import footprint
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import BLOCK_LABEL
from ctxsvc.prompts.query import Ranked
from ctxsvc.sources.cards import ShownCard, SizedCard, fitting, sized
from ctxsvc.sources.prompt_catalog import Piece
from ctxsvc.sources.source import Sources

# The block is paid for in full on every request, so filler has a bound, for each of `max_cards`.
_FILLER_TOKENS = 256


@dataclass(frozen=True, slots=True)
class Block:
    """It stands before the message at `place`. With no text there is no message."""

    text: str = ""
    prompts: list[str] = field(default_factory=list)
    cards: list[str] = field(default_factory=list)
    card_tokens: int = 0
    place: int = 0
    card_sources: list[int] = field(default_factory=list)  # empty if they are all 0
    filler: int = 0  # how many of the last cards matched nothing
    learned_from: list[str] = field(default_factory=list)  # sessions, whose erasure takes it

    @property
    def sources(self) -> list[int]:
        """For each card, its collection's place among those that were asked for."""
        return self.card_sources or [0] * len(self.cards)


class Contents(NamedTuple):
    always: list[SizedCard]
    prompts: list[Piece]
    cards: list[SizedCard]


def always_within(
    conversation: Conversation, cards: Sequence[ShownCard], room: int
) -> tuple[list[ShownCard], int]:
    """The `always` cards that fit the room, and how much of it their block needs."""
    if not (always := [card for card in cards if card.is_always]):
        return [], 0
    format, label = conversation.format, block_tokens(conversation, BLOCK_LABEL)
    if not (due := fitting(sized(format, always), room - label)):
        return [], 0
    tokens = label + _total(due)
    if not format.adds_up:
        text = BLOCK_LABEL + "".join([card.text for card in due])
        tokens = max(tokens, format.message_tokens(text))
    return [card.shown for card in due], min(tokens, room)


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
    """Chooses among the sources for the block that will stand at `place`."""

    def __init__(
        self, conversation: Conversation, sources: Sources, ranked: Ranked | None, place: int
    ) -> None:
        self._conversation = conversation
        self._format = conversation.format
        self._sources = sources
        self._ranked = ranked
        self._place = place
        self._label = block_tokens(conversation, BLOCK_LABEL)
        self.earlier_requests = {each.message: each.order for each in sources.earlier}
        self._sized: dict[tuple[bool, bool], list[SizedCard]] = {}

    def _cards(self, *, is_always: bool = False, is_filler: bool = False) -> list[SizedCard]:
        """They are counted when first needed, which beside a held block may be never."""
        if (kind := (is_always, is_filler)) not in self._sized:
            cards = [c for c in self._sources.cards or () if (c.is_always, c.is_filler) == kind]
            self._sized[kind] = sized(self._format, cards)
        return self._sized[kind]

    @property
    def matched_card_tokens(self) -> int:
        return _total(self._cards())

    def wanted(self, card_tokens: int | None = None, request: int | None = None) -> int:
        """The cost of a block of every match, or with that much of matched cards.

        Given one of `earlier_requests`, it has the prompts that matched then.
        """
        catalog, ranked = self._sources.catalog, self._ranked
        tokens = self.matched_card_tokens if card_tokens is None else card_tokens
        tokens += _total(self._cards(is_always=True))
        if catalog is not None and ranked is not None:
            order = ranked.order[ranked.always :]
            if request is not None:
                asked = order if ranked.is_asked_for is None else order[ranked.is_asked_for[order]]
                order = np.union1d(asked, self.earlier_requests[request])
            tokens += catalog.tokens(self._format, order)
        return tokens and self._label + tokens

    def matches(self, room: int) -> Contents:
        """Prompts and cards each have their share of the room, and what the other leaves."""
        catalog, ranked, free = self._sources.catalog, self._ranked, room - self._label
        for_prompts, for_cards = self._sources.fractions
        card_share = for_cards / (for_prompts + for_cards or 1)
        always = fitting(self._cards(is_always=True), free)
        cards = fitting(self._cards(), int(free * card_share) - _total(always))
        free -= _total(always)
        prompts = []
        if catalog is not None and ranked is not None:
            order, left = ranked.order[ranked.always :], max(0, free - _total(cards))
            prompts = catalog.fill(self._format, self._sources.tags, order, left)
        if len(cards) < len(self._cards()):
            cards = fitting(self._cards(), free - _total(prompts))
        return Contents(always, prompts, cards)

    def write(self, matches: Contents, room: int, fills: bool = True) -> tuple[Block, int]:
        """A block that fits the room, and its exact cost. If it `fills`, spare room is used."""
        always, prompts, cards = [*matches.always], [*matches.prompts], [*matches.cards]
        carried, filler = self._spare(matches, room) if fills else ([], [])
        while always or prompts or cards or carried or filler:
            pieces, shown = prompts + carried, always + cards + filler
            text = BLOCK_LABEL + "".join([each.text for each in pieces])
            text += "".join([each.text for each in shown])
            tokens = self._label + _total(pieces) + _total(shown)
            if not self._format.adds_up:
                tokens = block_tokens(self._conversation, text)
            if tokens <= room:
                return self._block(text, pieces, shown, tokens), tokens
            (filler or carried or cards or prompts or always).pop()
        return Block(place=self._place), 0

    def _spare(self, matches: Contents, room: int) -> tuple[list[Piece], list[SizedCard]]:
        sources, carried = self._sources, []
        free = room - self._label - _total([*matches.always, *matches.prompts, *matches.cards])
        if sources.catalog is not None:
            carried = sources.catalog.carry(self._format, sources.earlier, matches.prompts, free)
        free = min(free - _total(carried), _FILLER_TOKENS * sources.max_cards)
        return carried, fitting(self._cards(is_filler=True), free) if free > 0 else []

    def _block(self, text: str, prompts: list[Piece], cards: list[SizedCard], tokens: int) -> Block:
        sources = [card.shown.source for card in cards]
        return Block(
            text,
            [piece.name for piece in prompts if piece.name],
            [card.shown.id for card in cards],
            _total(cards) if prompts else tokens,
            self._place,
            sources if any(sources) else [],
            sum([card.shown.is_filler for card in cards]),
            sorted({card.shown.learned_from for card in cards} - {""}),
        )


def _total(pieces: Sequence[Piece | SizedCard]) -> int:
    return sum([piece.tokens for piece in pieces])
