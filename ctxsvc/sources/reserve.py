"""The room that history leaves to the block when it cannot be sent whole."""

from ctxsvc.sources.source import Sources

_LABEL_TOKENS = 32
_FEW_REQUIRED_TOKENS = 192  # these are left to fit in what the sources reserve


class Reserve:
    """It is the block's share, or under a strategy that holds its prefix as little as will do.

    Such a strategy's cuts move whenever its room does. So the reserve goes by the sizes of the
    sources, in coarse steps, and never by what matches.
    """

    def __init__(self, sources: Sources, required_tokens: int, holds_prefix: bool) -> None:
        self._sources = sources.each
        self._fractions = sources.fractions
        self._required_tokens = required_tokens
        self._holds_prefix = holds_prefix
        are_many = required_tokens > _FEW_REQUIRED_TOKENS
        self._required_step = 1 << required_tokens.bit_length() if are_many else 0

    def share_of(self, room: int) -> int:
        return min(room, max(int(room * sum(self._fractions.values())), self._required_tokens))

    def of(self, room: int) -> int:
        if not self._holds_prefix:
            return self.share_of(room)
        asked = sum([each.reserve(room * self._fractions[each.name]) for each in self._sources])
        needed = _LABEL_TOKENS + asked + self._required_step
        return min(self.share_of(room), max(needed, self._required_tokens))
