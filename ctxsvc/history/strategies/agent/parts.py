"""The long texts of a message that may be cut, and what is known of their pieces."""

from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ctxsvc._core.names import lines_in, names_in
from ctxsvc.history import handles
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import Body, Edit, MessagePart
from ctxsvc.history.pieces import PIECE_CHARACTERS, Pieces
from ctxsvc.history.shorten import MEDIA_MARKER, edit_of
from ctxsvc.history.strategies.agent.text_results import tool_output

_SHORTEST_TEXT = PIECE_CHARACTERS + PIECE_CHARACTERS // 4  # characters


class Piece(NamedTuple):
    tokens: int
    names: tuple[str, ...]
    lines: "array[int]"


@dataclass(frozen=True, slots=True)
class ShortenableText:
    """One text of a message, or one piece of media in a result."""

    position: int  # among the message's results' bodies, if it is one
    body: Body
    split: Pieces | None
    pieces: list[Piece]
    least: int  # the tokens of what stays when every piece goes

    def written(self, kept: Sequence[int]) -> str:
        if self.split is None:
            return MEDIA_MARKER
        return self.split.written(kept, self.body.handle, self.body.is_paged)


@dataclass(frozen=True, slots=True)
class Parted:
    """A message as its parts, and the `frame` that stays around them."""

    parts: list[ShortenableText]
    frame: Piece
    names: tuple[str, ...]  # of all of it


def cuttable(
    conversation: Conversation, index: int, parts: Sequence[MessagePart], can_fetch: bool
) -> list[tuple[int, Body]]:
    """Its results, and those of its `parts`, each with a handle."""
    count = conversation.format.count

    def with_handle(result: int, text: str | None, tokens: int, part: MessagePart | None) -> Body:
        handle = "" if text is None else handles.of_text(text)
        return Body(result, text, tokens, handle, part, is_paged=can_fetch)

    found = [
        (at, with_handle(b.result, b.text, b.tokens, None)) for at, b in conversation.bodies(index)
    ]
    entry = conversation.entries[index]
    if index not in conversation.repairs and (entry.calls or entry.is_from_user):
        found += [(-1, with_handle(-1, part.text, count(part.text), part)) for part in parts]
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
    parts, whole = [], entry.text
    for position, body in cuttable(
        conversation, index, () if entry.calls else entry.parts, can_fetch
    ):
        if body.text is None:
            part = ShortenableText(
                position, body, None, [Piece(0, (), array("Q"))], count(MEDIA_MARKER)
            )
            weights = [1]
        elif len(body.text) >= _SHORTEST_TEXT:
            split = Pieces(body.text)
            pieces = [Piece(0, names_in(text), lines_in(text)) for text in split.texts]
            least = count(split.written(bytes(len(split)), body.handle, can_fetch))
            part, weights = (
                ShortenableText(position, body, split, pieces, least),
                list(map(count, split.texts)),
            )
        else:
            continue
        if part.pieces and part.least < body.tokens:
            # Counted apart and without JSON's escapes, pieces do not add up to the whole.
            scale = body.tokens / max(1, sum(weights))
            priced = [
                each._replace(tokens=1 + int(scale * weight))
                for each, weight in zip(part.pieces, weights, strict=True)
            ]
            parts.append(replace(part, pieces=priced))
    names = names_in(whole)
    in_parts = {name for part in parts for piece in part.pieces for name in piece.names}
    frame = Piece(
        conversation.costs_without_thinking[index] - sum(p.body.tokens - p.least for p in parts),
        tuple([name for name in names if name not in in_parts]),
        array("Q") if parts else lines_in(whole),
    )
    return Parted(parts, frame, names)


def edit_keeping(
    conversation: Conversation, message: Parted, kept: Mapping[int, bytearray]
) -> tuple[Edit | None, set[str]]:
    """`kept` says which pieces stay, by the number of the part. Also gives the names that stay."""
    count, cuts, names = conversation.format.count, [], set(message.frame.names)
    for number, part in enumerate(message.parts):
        stays = kept.get(number) or bytearray(len(part.pieces))
        if not all(stays):
            text = part.written(stays)
            if (tokens := count(text) if any(stays) else part.least) < part.body.tokens:
                cuts.append((part.position, part.body, text, tokens))
            else:
                stays = bytearray(b"\1" * len(stays))
        for piece, is_kept in zip(part.pieces, stays, strict=True):
            if is_kept:
                names.update(piece.names)
    return edit_of(cuts), names
