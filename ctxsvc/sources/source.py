"""All that the block needs of a source."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import add
from typing import NamedTuple, Protocol

from ctxsvc.search.packing import total


class Piece(NamedTuple):
    """One element of the block."""

    id: str  # empty if showing it is not a use, as for a prompt's summary
    text: str
    tokens: int
    origin: int = 0  # which of the source's resources it is from, such as a card's collection
    learned_from: str = ""  # a session, whose erasure takes the block
    row: int = 0  # for the source's own use


class Demand(NamedTuple):
    """The tokens of all that matches."""

    replayable: int = 0  # the source can also tell what these were at earlier requests
    transient: int = 0  # nothing will show what these were, so they may give way to history


@dataclass(frozen=True, slots=True)
class Shown:
    """What a block shows of one source. A session stores it with the block."""

    ids: list[str] = field(default_factory=list)
    origins: list[int] = field(default_factory=list)  # one for each id
    spare: int = 0  # how many of the last ids are there only because there was room
    tokens: int = 0

    @classmethod
    def of(cls, pieces: Sequence[Piece], spare: Sequence[Piece]) -> "Shown":
        named = [piece for piece in (*pieces, *spare) if piece.id]
        return cls(
            [piece.id for piece in named],
            [piece.origin for piece in named],
            sum([1 for piece in spare if piece.id]),
            total(pieces) + total(spare),
        )

    def has_all(self, pieces: Sequence[Piece]) -> bool:
        wanted = {(piece.id, piece.origin) for piece in pieces}
        return not wanted or wanted.issubset(zip(self.ids, self.origins, strict=True))


class Source(Protocol):
    """What was found for one request, before any of it is given room.

    It may be made on the event loop, so it ranks and counts only when it is asked. A subclass
    writes `demand`, `reserve` and `matches`, and the rest if it has any of that.
    """

    name: str  # of its share, its account and its record in the block
    is_firm: bool = False  # history is cut for its transient matches, which otherwise give way

    @property
    def earlier_requests(self) -> Collection[int]:
        """The messages, by index, for which it can give a `demand`."""
        return ()

    def system_text(self) -> str:
        return ""

    def required(self) -> list[Piece]:
        """What goes in first, and may take room from history."""
        return []

    def demand(self, request: int | None) -> Demand:
        """At one of the `earlier_requests`, and for anything else now."""
        ...

    def reserve(self, share: float) -> int:
        """The tokens to keep for it, given its share of the room.

        History's cuts move when this does. So it goes in coarse steps, and never by what matches.
        """
        ...

    def matches(self, room: int) -> list[Piece]:
        """Best first, within the room."""
        ...

    def spare(self, matches: list[Piece], room: int) -> list[Piece]:
        """What to send beside those, in room that nothing else wants."""
        return []

    def used(self, shown: Shown) -> Shown:
        """All that a request has of it, if its block shows that."""
        return shown


@dataclass(frozen=True, slots=True)
class Sources:
    """Those that were asked for, in the block's order. `shares` has theirs and history's."""

    each: Sequence[Source] = ()
    shares: Mapping[str, float] = field(default_factory=lambda: {"history": 1.0})

    @property
    def can_make_block(self) -> bool:
        return bool(self.each)

    @property
    def fractions(self) -> dict[str, float]:
        """Each one's part of the room."""
        shares = {source.name: self.shares[source.name] for source in self.each}
        # `sum` rounds differently from one version of Python to the next.
        whole = reduce(add, shares.values(), self.shares["history"])
        return {name: share / whole for name, share in shares.items()}
