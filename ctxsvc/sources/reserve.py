"""The room that history leaves to the block when it cannot be sent whole."""

from ctxsvc.history.format import Format
from ctxsvc.sources.source import Sources

_LABEL_TOKENS = 32
_LIBRARY_STEP = 128  # tokens, so that most edits of a prompt change nothing
_CARD_TOKENS = 48  # a sentence, with its id, date and speaker
_FEW_CARDS = 8
_FOR_LONG_CARDS = 1 / 3  # of the cards' share


class Reserve:
    """It is the block's share, or under a strategy that holds its prefix as little as will do.

    Such a strategy's cuts move whenever its room does. So the reserve goes by the sizes of the
    sources, in coarse steps, and never by what matches.
    """

    def __init__(
        self, format: Format, sources: Sources, always_tokens: int, holds_prefix: bool
    ) -> None:
        self._fractions = sources.fractions
        self._always_tokens = always_tokens
        self._holds_prefix = holds_prefix
        library = 0 if sources.catalog is None else sources.catalog.total_tokens(format)
        self._prompts = -(-library // _LIBRARY_STEP) * _LIBRARY_STEP
        # Matches and filler together are all the cards that there are, up to `max_cards`.
        count = sum([not card.is_always for card in sources.cards or ()])
        self._cards = _CARD_TOKENS * (_FEW_CARDS if count <= _FEW_CARDS else sources.max_cards)
        are_many = always_tokens > _CARD_TOKENS * _FEW_CARDS // 2
        self._always_step = 1 << always_tokens.bit_length() if are_many else 0

    def share_of(self, room: int) -> int:
        return min(room, max(int(room * sum(self._fractions)), self._always_tokens))

    def of(self, room: int) -> int:
        if not self._holds_prefix:
            return self.share_of(room)
        cards_share = room * self._fractions[1]
        cards = int(min(cards_share, max(self._cards, cards_share * _FOR_LONG_CARDS)))
        needed = _LABEL_TOKENS + self._prompts + cards + self._always_step
        return min(self.share_of(room), max(needed, self._always_tokens))
