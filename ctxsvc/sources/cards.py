"""Cards as a source for the block."""

from collections.abc import Sequence
from typing import NamedTuple

from ctxsvc.base.inline import spend
from ctxsvc.history.format import Format
from ctxsvc.search.packing import first_fit, total
from ctxsvc.sources.markup import element
from ctxsvc.sources.source import Demand, Piece, Source

_CARD_TOKENS = 48  # a sentence, with its id, date and speaker
_FEW_CARDS = 8
_FOR_LONG_CARDS = 1 / 3  # of the cards' share
# The block is paid for in full on every request, so filler has a bound, for each of `max_cards`.
_FILLER_TOKENS = 256


class WrittenCard:
    """A card as the block has it. Its collection keeps it, since the same cards match again."""

    __slots__ = ("_counted", "id", "learned_from", "text")

    def __init__(
        self,
        id: str,
        text: str,
        is_whole: bool,
        date: str = "",
        speaker: str = "",
        learned_from: str = "",
    ) -> None:
        tag = "card" if is_whole else "card-summary"
        self.id, self.text = id, element(tag, text, id=id, date=date, speaker=speaker)
        self.learned_from = learned_from  # the session of its first source
        self._counted: tuple[Format | None, int] = None, 0

    @property
    def nbytes(self) -> int:
        return 500 + sum(map(str.__sizeof__, (self.id, self.text, self.learned_from)))

    def tokens(self, format: Format) -> int:
        counted = self._counted
        if counted[0] is not format:
            spend(len(self.text))
            counted = self._counted = format, format.count(self.text)
        return counted[1]


class ShownCard(NamedTuple):
    written: WrittenCard
    origin: int = 0  # its collection's place among those that were asked for
    is_always: bool = False
    is_filler: bool = False  # it matches nothing, and is sent only in spare room


class CardSource(Source):
    """`cards` are in the order of their claim."""

    name = "cards"

    def __init__(self, format: Format, cards: Sequence[ShownCard], max_cards: int) -> None:
        self._format = format
        self._cards = cards
        self._max_cards = max_cards
        # Matches and filler together are all the cards that there are, up to `max_cards`.
        self._are_few = sum([not card.is_always for card in cards]) <= _FEW_CARDS
        self._counted: dict[tuple[bool, bool], list[Piece]] = {}

    def required(self) -> list[Piece]:
        return self._pieces(is_always=True)

    def demand(self, request: int | None) -> Demand:
        return Demand(transient=total(self._pieces()))

    def reserve(self, share: float) -> int:
        usual = _CARD_TOKENS * (_FEW_CARDS if self._are_few else self._max_cards)
        return int(min(share, max(usual, share * _FOR_LONG_CARDS)))

    def matches(self, room: int) -> list[Piece]:
        return first_fit(self._pieces(), room)

    def spare(self, matches: list[Piece], room: int) -> list[Piece]:
        room = min(room, _FILLER_TOKENS * self._max_cards)
        return first_fit(self._pieces(is_filler=True), room) if room > 0 else []

    def _pieces(self, *, is_always: bool = False, is_filler: bool = False) -> list[Piece]:
        """They are counted when first needed, which beside a held block may be never."""
        if (kind := (is_always, is_filler)) not in self._counted:
            cards = [card for card in self._cards if (card.is_always, card.is_filler) == kind]
            self._counted[kind] = list(map(self._piece, cards))
        return self._counted[kind]

    def _piece(self, card: ShownCard) -> Piece:
        written = card.written
        tokens = written.tokens(self._format)
        return Piece(written.id, written.text, tokens, card.origin, written.learned_from)
