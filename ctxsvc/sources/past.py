"""Messages of other sessions as a source for the block."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ctxsvc.base.moments import Moment
from ctxsvc.history.format import Format
from ctxsvc.search.packing import first_fit, total
from ctxsvc.sources.markup import element
from ctxsvc.sources.source import Demand, Piece, Source

_RESERVE = 1024  # tokens


@dataclass(frozen=True, kw_only=True, slots=True)
class SessionHit:
    """A message that `search_sessions` found."""

    session: str
    id: str
    text: str
    """Whole, unless the hits would pass 3 MiB. Then it is the parts that match."""
    time: float | None
    """When it was written, in Unix seconds. None if that is not known."""
    score: float
    """Higher is better. Compare only those of one search."""
    speaker: str
    """Such as "user", "tool" or "assistant (Ann)"."""
    utc_offset: int = 0
    """The speaker's, in seconds east."""


class Citation(NamedTuple):
    """Which message a block quotes, and a checksum of what it said then."""

    session: str
    id: str
    checksum: str

    @property
    def key(self) -> str:
        return "\0".join(self)

    @classmethod
    def of(cls, key: str) -> "Citation":
        return cls(*key.split("\0"))


class Quotation(NamedTuple):
    citation: Citation
    text: str  # with its speaker
    time: Moment
    order: tuple[float, str, int]


class PastSource(Source):
    """`quotations` are best first. The block has those that fit in order of time."""

    name = "past"

    def __init__(self, format: Format, quotations: Sequence[Quotation]) -> None:
        self._format = format
        self._quotations = quotations
        self._counted: list[Piece] = []

    def demand(self, request: int | None) -> Demand:
        return Demand(transient=total(self._pieces()))

    def reserve(self, share: float) -> int:
        return int(min(share, _RESERVE))

    def matches(self, room: int) -> list[Piece]:
        taken = first_fit(self._pieces(), room)
        return sorted(taken, key=lambda piece: self._quotations[piece.row].order)

    def _pieces(self) -> list[Piece]:
        if not self._counted:
            self._counted = list(map(self._piece, range(len(self._quotations))))
        return self._counted

    def _piece(self, row: int) -> Piece:
        citation, said, time, _ = self._quotations[row]
        text = element("past-message", said, date=str(time.day or "unknown"))
        tokens = self._format.count(text)
        return Piece(citation.key, text, tokens, learned_from=citation.session, row=row)
