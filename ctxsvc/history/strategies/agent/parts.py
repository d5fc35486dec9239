"""The long texts of a message that may be cut, and what is known of their pieces."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ctxsvc._core.piece_table import PieceTable
from ctxsvc._core.pieces import PIECE_CHARACTERS, Pieces
from ctxsvc.history import handles
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import Body, Edit, MessagePart
from ctxsvc.history.shorten import MEDIA_MARKER, Count, edit_of
from ctxsvc.history.strategies.agent.text_results import tool_output

_SHORTEST_TEXT = PIECE_CHARACTERS + PIECE_CHARACTERS // 4  # characters


class ShortenableText(NamedTuple):
    """One text of a message, or one piece of media in a result."""

    position: int  # among the message's results' bodies, if it is one
    body: Body
    split: Pieces | None
    least: int  # the tokens of what stays when every piece goes

    def written(self, kept: Sequence[int]) -> str:
        if self.split is None:
            return MEDIA_MARKER
        return self.split.written(kept, self.body.handle, self.body.is_paged)


class Parted:
    """A message as its parts, and the *frame* that stays around them."""

    __slots__ = ("_last", "parts", "table")

    def __init__(self, parts: tuple[ShortenableText, ...], table: PieceTable) -> None:
        self.parts, self.table = parts, table
        self._last: tuple[bytes, Edit | None, bytes] | None = None

    @property
    def nbytes(self) -> int:
        split = sum([part.split.nbytes for part in self.parts if part.split])
        return self.table.nbytes + 1500 * len(self.table) + split

    def span(self, part: int) -> slice:
        """Of that part's pieces, among those of the table."""
        starts = self.table.part_starts
        return slice(starts[part], starts[part + 1])

    def edit_keeping(self, kept: bytes, count: Count) -> tuple[Edit | None, bytes]:
        """Also gives the pieces that stay, since a part stays whole if markers would cost more."""
        if self._last is None or self._last[0] != kept:
            cuts, stay = [], bytearray(kept)
            for number, part in enumerate(self.parts):
                if 0 in (own := kept[self.span(number)]):
                    text = part.written(own)
                    if (tokens := count(text) if 1 in own else part.least) < part.body.tokens:
                        cuts.append((part.position, part.body, text, tokens))
                    else:
                        stay[self.span(number)] = b"\1" * len(own)
            self._last = kept, edit_of(cuts), bytes(stay)
        return self._last[1:]


def cuttable(
    conversation: Conversation,
    index: int,
    parts: Sequence[MessagePart],
    can_fetch: bool,
    shortest: int = 0,
) -> list[tuple[int, Body]]:
    """Its results and those of its `parts`, each with a handle, but for texts under `shortest`."""
    entry, found = conversation.entries[index], []
    for position, body in conversation.bodies(index) if entry.bodies else ():
        if (text := body.text) is None or len(text) >= shortest:
            handle = "" if text is None else handles.of_text(text)
            found.append((position, Body(body.result, text, body.tokens, handle, None, can_fetch)))
    if parts and index not in conversation.repairs and (entry.calls or entry.is_from_user):
        for part in parts:
            if len(part.text) >= shortest:
                tokens, handle = conversation.format.count(part.text), handles.of_text(part.text)
                found.append((-1, Body(-1, part.text, tokens, handle, part, can_fetch)))
    return found


def of_required(
    conversation: Conversation, can_fetch: bool, index: int, is_pinned: bool, is_request: bool
) -> list[tuple[int, Body]]:
    entry = conversation.entries[index]
    parts: Sequence[MessagePart] = () if is_pinned else entry.parts
    if is_request and parts:
        parts = tool_output(conversation.entries[index - 1], entry) if index else ()
    return cuttable(conversation, index, parts, can_fetch)


def parted(conversation: Conversation, index: int, can_fetch: bool) -> Parted:
    """A call is part of the frame, since it is shown as it was written or not at all."""
    entry, count = conversation.entries[index], conversation.format.count
    own_words = () if entry.calls else entry.parts
    parts, frame = [], conversation.costs_without_thinking[index]
    for position, body in cuttable(conversation, index, own_words, can_fetch, _SHORTEST_TEXT):
        if body.text is None:
            part = ShortenableText(position, body, None, count(MEDIA_MARKER))
        elif len(split := Pieces(body.text)):
            least = count(split.written(bytes(len(split)), body.handle, can_fetch))
            part = ShortenableText(position, body, split, least)
        else:
            continue
        if part.least < body.tokens:
            parts.append(part)
            frame -= body.tokens - part.least
    texts = [(part.split.texts if part.split else [""], part.body.tokens) for part in parts]
    return Parted(tuple(parts), PieceTable(entry.text, frame, texts))


def tables_of(messages: Mapping[int, Parted]) -> dict[int, PieceTable]:
    return {index: message.table for index, message in messages.items()}
