"""Passages from the caller's own retriever as a source for the block."""

from collections.abc import Sequence
from dataclasses import dataclass

from ctxsvc.base import checks
from ctxsvc.history.excerpts import shortened
from ctxsvc.history.format import Format
from ctxsvc.search.packing import total
from ctxsvc.sources.markup import element
from ctxsvc.sources.source import Demand, Piece, Source

_FOR_WHOLE = 2 / 3  # of the room
_EXCERPT_CHARACTERS = 700  # enough for a passage's opening and its best part
_MARKUP_TOKENS = 32
_LEAST_ROOM = 64  # tokens that are worth an excerpt
_LEAST_RESERVE = 4096  # tokens


@dataclass(frozen=True, slots=True)
class Passage:
    """A text that your own retriever found. The model sees its `id`, and so can cite it."""

    id: str
    text: str
    score: float | None = None
    """Higher is better. Give one to every passage, or to none to keep their order."""

    def __post_init__(self) -> None:
        checks.text("id", self.id)
        checks.text("text", self.text)
        if self.score is not None:
            object.__setattr__(self, "score", checks.real("score", self.score))


class PassageSource(Source):
    name = "passages"
    is_firm = True

    def __init__(self, format: Format, passages: Sequence[Passage], query: str) -> None:
        self._format = format
        self._query = query
        self._passages = [passage for passage in passages if passage.text.strip()]
        self._passages.sort(key=lambda passage: -(passage.score or 0))
        self._whole: list[Piece] = []

    def demand(self, request: int | None) -> Demand:
        return Demand(transient=total(self._whole_pieces()))

    def reserve(self, share: float) -> int:
        """It goes up by fours, so that a retriever's results seldom move it."""
        tokens, needed = _LEAST_RESERVE, total(self._whole_pieces())
        while tokens < needed:
            tokens *= 4
        return int(min(share, tokens))

    def matches(self, room: int) -> list[Piece]:
        """Each gets an excerpt, and what is left lengthens those, best first.

        If some must go even so, the best first go whole, or a long tail would crowd them out.
        """
        whole = self._whole_pieces()
        if total(whole) <= room:
            return [*whole]
        taken: list[Piece] = []
        left, is_whole = room, sum(map(self._excerpt_room, whole)) > room
        for piece in whole:
            is_whole &= room - left + piece.tokens <= room * _FOR_WHOLE
            most = left if is_whole else min(left, self._excerpt_room(piece))
            if (fitted := self._within(piece, most)) is not None:
                taken.append(fitted)
                left -= fitted.tokens
        for place, piece in enumerate(taken):
            if piece is not whole[piece.row]:
                longer = self._within(whole[piece.row], piece.tokens + left) or piece
                left -= longer.tokens - piece.tokens
                taken[place] = longer
                if left < _LEAST_ROOM:
                    break
        return taken

    def _whole_pieces(self) -> list[Piece]:
        """They are counted when first needed, which is off the event loop if they are large."""
        if not self._whole:
            self._whole = [
                self._piece(row, "passage", passage.text)
                for row, passage in enumerate(self._passages)
            ]
        return self._whole

    def _excerpt_room(self, whole: Piece) -> int:
        return min(
            whole.tokens, _MARKUP_TOKENS + whole.tokens * _EXCERPT_CHARACTERS // len(whole.text)
        )

    def _within(self, whole: Piece, room: int) -> Piece | None:
        if whole.tokens <= room:
            return whole
        if room < _LEAST_ROOM:
            return None

        def piece_of(text: str) -> Piece:
            return self._piece(whole.row, "passage-excerpt", text)

        text = self._passages[whole.row].text
        excerpt = piece_of(shortened(text, self._query, room, lambda each: piece_of(each).tokens))
        return excerpt if excerpt.tokens <= room else None

    def _piece(self, row: int, tag: str, text: str) -> Piece:
        key = self._passages[row].id
        written = element(tag, text, id=key)
        return Piece(key, written, self._format.count(written), row=row)
