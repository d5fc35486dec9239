"""Fills the room at a cut with old messages and pieces of them.

The room goes first to parts of a task or an instruction that could not be kept whole, then to the
newest rounds whole, then to the frames of the rounds before them, which hold the agent's reasoning,
and then to the best pieces of any message.
"""

from array import array
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ctxsvc._core.piece_picker import PiecePicker
from ctxsvc._core.piece_scores import PieceScores
from ctxsvc._core.piece_table import ShownNames
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import Edit
from ctxsvc.history.conversation.standing import Instruction
from ctxsvc.history.cut import Overflow
from ctxsvc.history.decisions import Mark
from ctxsvc.history.strategies.agent.parts import Parted, tables_of

_NEWEST_SHARE = 0.25
_REASONING_SHARE = 0.2
_LONG_CALL = 512  # tokens


class Picked(NamedTuple):
    taken: list[int]
    lengthened: list[int]  # the budget's neighbours, whose edits these replace
    edits: dict[int, Edit]
    names: ShownNames
    tokens: int  # exactly, where the picking went by estimates


def pick(
    conversation: Conversation,
    overflow: Overflow,
    optional: Mapping[int, Parted],
    scores: PieceScores,
    target: int,
    most: int,
) -> Picked:
    """Marks what it takes of the `optional` messages, which are ascending.

    It fills `target` tokens, and goes on towards `most` by what the priorities take.
    """
    picking, wanted = _Picking(conversation, overflow, optional, scores), overflow.priorities
    if too_large := optional.keys() & wanted.open_turn:
        picking.take_users_words(sorted(too_large), target // 2)
    before = picking.used
    if too_large := optional.keys() & wanted.task:
        limit = min(most, before + wanted.left_for_task)
        picking.take_users_words(sorted(too_large), limit)
    for tier in wanted.tiers:
        picking.take_instructions(tier.wanted, min(most, picking.used + tier.left))
    if most:
        target += (picking.used - before) * (most - target) // most
    picking.take_newest_whole(min(target, picking.used + int(target * _NEWEST_SHARE)))
    picking.take_newest_frames(
        min(target, picking.used + int(target * _REASONING_SHARE)), passing_long_calls=True
    )
    picking.take_best(target)
    picking.take_newest_frames(target, passing_long_calls=True)
    picking.take_newest_frames(target, passing_long_calls=False)
    return picking.result()


class _Picking:
    """A limit is on `used`."""

    def __init__(
        self,
        conversation: Conversation,
        overflow: Overflow,
        optional: Mapping[int, Parted],
        scores: PieceScores,
    ) -> None:
        tables, entries, budget = tables_of(optional), conversation.entries, overflow.budget
        for index, table in tables.items():
            overflow.scratch_costs[index] = table.frame_tokens
        self._conversation, self._optional, self._scores = conversation, optional, scores
        self._window, self._neighbours = budget.window(overflow.scratch_costs), budget.neighbours
        self._picker = PiecePicker(self._window, tables)
        self._picker.in_pieces = sum(
            tables[index].frame_tokens - conversation.costs_without_thinking[index] + edit.saved
            for index, edit in budget.neighbours.items()
        )
        self._long_rounds = {
            member
            for index in optional
            for call in entries[index].calls
            if call.tokens > _LONG_CALL
            for member in conversation.group_of(index)
        }

    @property
    def used(self) -> int:
        return self._picker.used

    def take_users_words(self, indexes: list[int], limit: int) -> None:
        """What to do with a pasted file is said before or after it, so the ends come first."""
        for index in reversed(indexes):
            if self._picker.take_frame(index, limit, Mark.REQUEST):
                message = self._optional[index]
                for span in map(message.span, range(len(message.parts))):
                    self._picker.take_piece(index, span.start, limit)
                    self._picker.take_piece(index, span.stop - 1, limit)
        self._picker.take_best(self._scores, limit, set(indexes), frames=())

    def take_instructions(self, wanted: list[Instruction], limit: int) -> None:
        """Those that fit go whole. The rest then get their starts, where the rules usually are."""
        too_large = []
        for each in wanted:
            if (message := self._optional.get(each.index)) is not None:
                own = [n for n, part in enumerate(message.parts) if part.body.result == each.result]
                if not self._take_whole(each.index, own, limit, Mark.REQUEST):
                    too_large += [(each.index, message.span(number)) for number in own]
        for index, span in too_large:
            for piece in range(span.start, span.stop):
                if not self._picker.take_piece(index, piece, limit):
                    break

    def _take_whole(self, index: int, parts: Iterable[int], limit: int, mark: Mark) -> bool:
        picker, message = self._picker, self._optional[index]
        kept = picker.kept.get(index, b"")
        new = [number for number in parts if 1 not in kept[message.span(number)]]
        tokens = sum([message.parts[n].body.tokens - message.parts[n].least for n in new])
        if picker.used + tokens > limit or not picker.take_frame(index, limit - tokens, mark):
            return False
        picker.in_pieces += tokens
        for span in map(message.span, new):
            picker.pieces_of(index)[span] = b"\1" * (span.stop - span.start)
        return True

    def take_newest_whole(self, limit: int) -> None:
        for index in reversed([i for i in self._optional if i not in self._picker.kept]):
            parts = range(len(self._optional[index].parts))
            if not self._take_whole(index, parts, limit, Mark.RECENT):
                return

    def take_newest_frames(self, limit: int, *, passing_long_calls: bool) -> None:
        """A long call cannot be shortened, and would crowd out many rounds of reasoning."""
        passed = self._long_rounds if passing_long_calls else ()
        indexes = array("q", [index for index in self._optional if index not in passed])
        self._window.fill(indexes, limit - self._picker.in_pieces, Mark.RECENT)

    def take_best(self, limit: int) -> None:
        """Talk makes sense only in order, so it goes by recency. Results stand on their own."""
        entries = self._conversation.entries
        results = {index for index in self._optional if entries[index].results}
        self._picker.take_best(self._scores, limit, self._optional, results - self._long_rounds)

    def result(self) -> Picked:
        conversation, neighbours = self._conversation, self._neighbours
        costs, count = conversation.costs_without_thinking, conversation.format.count
        taken, edits, names, tokens = self._window.taken(), {}, ShownNames(), 0
        for index in (*taken, *neighbours):
            is_paid_for = index in neighbours  # at its shortest
            tokens += neighbours[index].saved if is_paid_for else costs[index]
            # One that went at an earlier cut comes back whole if a kept message needs it.
            if (message := self._optional.get(index)) is None:
                continue
            edit = stay = None
            if message.parts:
                edit, stay = message.edit_keeping(bytes(self._picker.pieces_of(index)), count)
            names.add(message.table, stay)
            if edit is not None:
                edits[index], tokens = edit, tokens - edit.saved
        return Picked(taken, list(neighbours), edits, names, tokens)
