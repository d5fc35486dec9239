"""Fills the room at a cut with old messages and pieces of them.

The room goes first to parts of a task or an instruction that could not be kept whole, then to the
newest rounds whole, then to the frames of the rounds before them, which hold the agent's reasoning,
and then to the best pieces of any message.
"""

from array import array
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from ctxsvc.history.budget import Budget
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import Edit
from ctxsvc.history.conversation.standing import Instruction
from ctxsvc.history.cut import Overflow
from ctxsvc.history.decisions import UNDECIDED, Mark
from ctxsvc.history.strategies.agent.parts import Parted, ShortenableText, edit_keeping
from ctxsvc.history.strategies.agent.scores import Place

_NEWEST_SHARE = 0.25
_REASONING_SHARE = 0.2
_LONG_CALL = 256  # tokens
_MARKER_TOKENS = 18
_SMALLEST_PIECE = 24  # tokens of room below which the search for one that fits ends


class Picked(NamedTuple):
    taken: list[int]
    lengthened: list[int]  # the budget's neighbours, whose edits these replace
    edits: dict[int, Edit]
    names: set[str]  # that they show
    tokens: int  # exactly, where the picking went by estimates


def pick(
    conversation: Conversation,
    overflow: Overflow,
    optional: Mapping[int, Parted],
    best_first: list[Place],
    target: int,
    most: int,
) -> Picked:
    """Marks what it takes of the `optional` messages, which are ascending.

    It fills `target` tokens, and goes on towards `most` by what the priorities take.
    """
    picking, wanted = _Picking(conversation, overflow, optional), overflow.priorities
    if too_large := optional.keys() & wanted.open_turn:
        picking.take_users_words(sorted(too_large), best_first, target // 2)
    before = picking.used
    if too_large := optional.keys() & wanted.task:
        limit = min(most, before + wanted.left_for_task)
        picking.take_users_words(sorted(too_large), best_first, limit)
    for tier in wanted.tiers:
        picking.take_instructions(tier.wanted, min(most, picking.used + tier.left))
    if most:
        target += (picking.used - before) * (most - target) // most
    picking.take_newest_whole(min(target, picking.used + int(target * _NEWEST_SHARE)))
    picking.take_newest_frames(
        min(target, picking.used + int(target * _REASONING_SHARE)), passing_long_calls=True
    )
    picking.take_best(best_first, target)
    picking.take_newest_frames(target, passing_long_calls=True)
    picking.take_newest_frames(target, passing_long_calls=False)
    return picking.result()


class _Picking:
    """Takes a message at the cost of its frame, and then pieces of it. A limit is on `used`."""

    def __init__(
        self, conversation: Conversation, overflow: Overflow, optional: Mapping[int, Parted]
    ) -> None:
        for index, message in optional.items():
            overflow.scratch_costs[index] = message.frame.tokens
        self._conversation, self._optional = conversation, optional
        budget: Budget = overflow.budget
        self._marks = budget.marks
        self._window = budget.window(overflow.scratch_costs)
        self._kept: dict[int, dict[int, bytearray]] = {}  # by message and part
        self._neighbours = budget.neighbours
        self._in_pieces = sum(  # tokens
            optional[index].frame.tokens - conversation.costs_without_thinking[index] + edit.saved
            for index, edit in budget.neighbours.items()
        )

    @property
    def used(self) -> int:
        return self._window.used + self._in_pieces

    def take_users_words(self, indexes: list[int], best_first: list[Place], limit: int) -> None:
        """What to do with a pasted file is said before or after it, so the ends come first."""
        for index in reversed(indexes):
            if self._take_frame(index, limit, Mark.REQUEST):
                for part, each in enumerate(self._optional[index].parts):
                    self._take_piece(Place(index, part, 0), limit)
                    self._take_piece(Place(index, part, len(each.pieces) - 1), limit)
        chosen = set(indexes)
        self.take_best((place for place in best_first if place.message in chosen), limit)

    def take_instructions(self, wanted: list[Instruction], limit: int) -> None:
        """Those that fit go whole. The rest then get their starts, where the rules usually are."""
        too_large = []
        for each in wanted:
            if each.index in self._optional:
                parts = enumerate(self._optional[each.index].parts)
                own = [(n, part) for n, part in parts if part.body.result == each.result]
                if not self._take_whole(each.index, own, limit, Mark.REQUEST):
                    too_large.append((each.index, own))
        for index, own in too_large:
            for number, part in own:
                for piece in range(len(part.pieces)):
                    if not self._take_piece(Place(index, number, piece), limit):
                        break

    def _take_whole(
        self, index: int, parts: list[tuple[int, ShortenableText]], limit: int, mark: Mark
    ) -> bool:
        kept = self._kept.get(index, {})
        new = [(number, part) for number, part in parts if number not in kept]
        tokens = sum(part.body.tokens - part.least for _, part in new)
        if self.used + tokens > limit or not self._take_frame(index, limit - tokens, mark):
            return False
        self._in_pieces += tokens
        self._kept[index] = kept | {n: bytearray(b"\1" * len(part.pieces)) for n, part in new}
        return True

    def take_newest_whole(self, limit: int) -> None:
        for index in reversed([index for index in self._optional if index not in self._kept]):
            parts = list(enumerate(self._optional[index].parts))
            if not self._take_whole(index, parts, limit, Mark.RECENT):
                return

    def take_newest_frames(self, limit: int, *, passing_long_calls: bool) -> None:
        """A long call cannot be shortened, and would crowd out many rounds of reasoning."""
        indexes = [i for i in self._optional if not (passing_long_calls and i in self._long_rounds)]
        self._window.fill(array("q", indexes), limit - self._in_pieces, Mark.RECENT)

    @cached_property
    def _long_rounds(self) -> set[int]:
        conversation = self._conversation
        return {
            member
            for index in self._optional
            if any(call.tokens > _LONG_CALL for call in conversation.entries[index].calls)
            for member in conversation.group_of(index)
        }

    def take_best(self, places: Iterable[Place], limit: int) -> None:
        for place in places:
            if limit - self.used < _SMALLEST_PIECE:
                return
            if place.message not in self._optional:
                continue
            if place.part >= 0:
                self._take_piece(place, limit)
            elif self._marks[place.message] == UNDECIDED and place.message not in self._long_rounds:
                self._take_frame(place.message, limit, Mark.RELEVANT)

    def _take_frame(self, index: int, limit: int, mark: Mark) -> bool:
        return self._window.take_all(array("q", [index]), limit - self._in_pieces, mark)

    def _take_piece(self, place: Place, limit: int) -> bool:
        index, part, piece = place
        pieces = self._optional[index].parts[part].pieces
        kept = self._kept.get(index, {}).get(part) or bytearray(len(pieces))
        if kept[piece]:
            return True
        # It splits a gap in two, narrows one, or closes one.
        gaps = sum(0 <= near < len(kept) and not kept[near] for near in (piece - 1, piece + 1))
        tokens = pieces[piece].tokens + _MARKER_TOKENS * (gaps - 1)
        if self.used + tokens <= limit and self._take_frame(index, limit - tokens, Mark.RELEVANT):
            kept[piece] = 1
            self._kept.setdefault(index, {})[part] = kept
            self._in_pieces += tokens
        return bool(kept[piece])

    def result(self) -> Picked:
        conversation, neighbours = self._conversation, self._neighbours
        taken, edits, names, tokens = self._window.taken(), {}, set[str](), 0
        for index in (*taken, *neighbours):
            is_paid_for = index in neighbours  # at its shortest
            costs = conversation.costs_without_thinking
            tokens += neighbours[index].saved if is_paid_for else costs[index]
            # One that went at an earlier cut comes back whole if a kept message needs it.
            if (message := self._optional.get(index)) is not None:
                edit, shown = edit_keeping(conversation, message, self._kept.get(index, {}))
                names |= shown
                if edit is not None:
                    edits[index], tokens = edit, tokens - edit.saved
        return Picked(taken, list(neighbours), edits, names, tokens)
