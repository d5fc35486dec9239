"""The one user-role message that holds what the sources have found."""

from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import BLOCK_LABEL
from ctxsvc.search.packing import first_fit, total
from ctxsvc.sources.source import Piece, Shown, Sources

Pieces = dict[str, list[Piece]]  # by source


@dataclass(frozen=True, slots=True)
class Block:
    """It stands before the message at `place`. With no text there is no message."""

    text: str = ""
    shown: dict[str, Shown] = field(default_factory=dict)  # by source, for those that are in it
    place: int = 0
    learned_from: list[str] = field(default_factory=list)  # sessions, whose erasure takes it

    def of(self, source: str) -> Shown:
        return self.shown.get(source) or Shown()


class Contents(NamedTuple):
    required: Pieces
    matches: Pieces


def block_tokens(conversation: Conversation, text: str) -> int:
    return conversation.added_tokens(text) if text else 0


class BlockMaker:
    """Chooses among the sources for the block that will stand at `place`."""

    def __init__(self, conversation: Conversation, sources: Sources, place: int) -> None:
        self._conversation = conversation
        self._format = conversation.format
        self._sources = sources.each
        self._fractions = sources.fractions
        self._place = place
        self._label = block_tokens(conversation, BLOCK_LABEL)
        self.firm_sources = [source for source in sources.each if source.is_firm]
        self.earlier_requests = {at for each in sources.each for at in each.earlier_requests}

    def required_within(self, room: int) -> tuple[Pieces, int]:
        """The required pieces that fit the room, and how much of it their block needs."""
        required = self._required(room - self._label)
        if not (pieces := _all(required)):
            return required, 0
        tokens = self._label + total(pieces)
        if not self._format.adds_up:
            tokens = max(tokens, self._format.message_tokens(_text(pieces)))
        return required, min(tokens, room)

    def _required(self, free: int) -> Pieces:
        taken = {}
        for source in self._sources:
            taken[source.name] = first_fit(source.required(), free)
            free -= total(taken[source.name])
        return taken

    @property
    def transient_tokens(self) -> int:
        return sum([source.demand(None).transient for source in self._sources])

    def wanted(self, transient: int | None = None, request: int | None = None) -> int:
        """The cost of a block of every match, or with that much of the transient ones.

        Given one of `earlier_requests`, it has the others as they were then.
        """
        demands = [source.demand(request) for source in self._sources]
        tokens = sum([each.transient for each in demands]) if transient is None else transient
        tokens += sum([each.replayable for each in demands])
        tokens += sum([total(source.required()) for source in self._sources])
        return tokens and self._label + tokens

    def matches(self, room: int) -> Contents:
        """Each source has its share of the room. What they leave is offered to each in order."""
        free, whole = room - self._label, sum(self._fractions.values()) or 1
        required = self._required(free)
        matches: Pieces = {source.name: [] for source in self._sources}
        # The first is about to be offered all that the others leave, which includes its share.
        for source in self._sources[1:]:
            share = int(free * (self._fractions[source.name] / whole))
            left = free - total(_all(required, matches))
            matches[source.name] = source.matches(min(left, share - total(required[source.name])))
        for source in self._sources:
            matches[source.name] = []
            matches[source.name] = source.matches(free - total(_all(required, matches)))
        return Contents(required, matches)

    def write(self, contents: Contents, room: int, fills: bool = True) -> tuple[Block, int]:
        """A block that fits the room, and its exact cost. If it `fills`, spare room is used."""
        required, matches = ({name: [*each] for name, each in tier.items()} for tier in contents)
        spare: Pieces = {name: [] for name in matches}
        for source in self._sources if fills else ():
            free = room - self._label - total(_all(required, matches, spare))
            spare[source.name] = source.spare(matches[source.name], free)
        by_claim = [*required.values(), *matches.values(), *spare.values()]
        while pieces := _all(required, matches, spare):
            text, tokens = _text(pieces), self._label + total(pieces)
            if not self._format.adds_up:
                tokens = block_tokens(self._conversation, text)
            if tokens <= room:
                shown = {
                    name: Shown.of(required[name] + matches[name], spare[name])
                    for name in spare
                    if required[name] or matches[name] or spare[name]
                }
                learned_from = sorted({piece.learned_from for piece in pieces} - {""})
                return Block(text, shown, self._place, learned_from), tokens
            next(filter(None, reversed(by_claim))).pop()
        return Block(place=self._place), 0


def _all(*tiers: Pieces) -> list[Piece]:
    """In the block's order, which is source by source."""
    return list(chain.from_iterable([tier[name] for name in tiers[0] for tier in tiers]))


def _text(pieces: list[Piece]) -> str:
    return BLOCK_LABEL + "".join([piece.text for piece in pieces])
