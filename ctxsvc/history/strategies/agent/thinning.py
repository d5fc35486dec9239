"""What the agent strategy keeps at a cut.

After the priorities, the room goes to the newest rounds whole, then to the frames of the rounds
before them, which hold the agent's reasoning, and then to the best pieces of any old message.
"""

from array import array
from collections.abc import Mapping
from typing import NamedTuple

from ctxsvc._core.names import names_in
from ctxsvc.base.cancellation import checkpoint
from ctxsvc.history import handles, summaries
from ctxsvc.history.conversation.conversation import Conversation, between
from ctxsvc.history.conversation.entry import Edit
from ctxsvc.history.cuts import Overflow, Thinned
from ctxsvc.history.decisions import UNDECIDED, Mark
from ctxsvc.history.request import Request
from ctxsvc.history.strategies.agent import note, scores
from ctxsvc.history.strategies.agent.parts import Parted, edit_keeping, parted
from ctxsvc.history.strategies.agent.scores import Names, P

_MARKER_TOKENS = 18
_SMALLEST_PIECE = 24  # tokens of room below which the search for one that fits ends
_TRIES = 4


class Carried(NamedTuple):
    """What one cut works out and the next goes on from."""

    messages: Mapping[int, Parted]  # those that the next cut may keep
    names: Names
    digests: Mapping[int, bytes]  # of the history up to each of those messages
    last_digest: bytes
    last_dropped: tuple[int, bytes]

    @property
    def nbytes(self) -> int:
        pieces = sum(len(part.pieces) for each in self.messages.values() for part in each.parts)
        names = sum(len(each.names) for each in self.messages.values())
        return 1500 * (pieces + len(self.messages)) + 150 * (names + sum(map(len, self.names)))


_NOTHING_CARRIED = Carried({}, Names({}, {}), {}, b"", (-1, b""))


def required_share(refill: float) -> float:
    """An oversized newest result takes half of what a cut refills, and history the rest."""
    return refill * P["req"]


def thin(conversation: Conversation, request: Request, overflow: Overflow) -> Thinned:
    budget, options = overflow.budget, request.options.agent
    carried = _caught_up(conversation, overflow)
    refill = options.refill
    if budget.is_tight:
        refill = (refill - required_share(refill)) / (1 - required_share(refill))
    target = max(0, overflow.refilled(refill))
    for_note = min(int(overflow.room * options.note_share), max(0, budget.free) // 2)
    for_summary = min(target, summaries.reuse_allowance(conversation, request, max(0, budget.free)))
    most = max(0, budget.free - for_note - for_summary)
    target = min(most, max(0, target - for_note - for_summary))

    optional = {
        i: message for i, message in carried.messages.items() if budget.marks[i] == UNDECIDED
    }
    ranked = scores.ranked(carried.messages, conversation.entries, budget.end, carried.names)
    for tries_left in reversed(range(_TRIES)):
        picking = _Picking(conversation, overflow, optional, target if tries_left else 0)
        picking.pick(ranked)
        taken, edits, visible, tokens = picking.result()
        if tokens <= most:
            break
        # Pieces are priced by estimate, so with little room to spare they can come out over.
        target = target * most // tokens * 9 // 10
        for index in taken:
            budget.marks[index] = UNDECIDED

    for index in budget.required:
        visible.update(_names_of_required(carried.messages[index], budget.edits.get(index)))
    dropped = [(i, carried.digests[i]) for i in optional if budget.marks[i] == UNDECIDED]
    carried = carried._replace(last_dropped=max([carried.last_dropped, *dropped[-1:]]))
    written = note.written(
        conversation,
        budget,
        sorted([*budget.required, *taken]),
        {**budget.edits, **edits},
        carried.last_dropped[1],
        carried.names.most_needed(without=visible),
        for_note,
    )
    return Thinned(taken, edits, for_summary, written, carried)


def _caught_up(conversation: Conversation, overflow: Overflow) -> Carried:
    """A cut may keep what was being sent, and bring back what went lately."""
    earlier, end = overflow.earlier, overflow.budget.end
    carried: Carried = earlier.carried or _NOTHING_CARRIED
    lately = between(conversation.present, max(0, min(earlier.end, end - P["look"])), end)
    messages = {}
    for index in sorted({*earlier.marks, *lately, *overflow.budget.required}):
        checkpoint()
        messages[index] = carried.messages.get(index) or parted(conversation, index)
    new = between(conversation.present, earlier.end, end)
    names = carried.names.after([(conversation.entries[i], messages[i]) for i in new])
    chain = list(handles.digests(conversation.entries[earlier.end : end], carried.last_digest))
    digests = {index: carried.digests.get(index, b"") for index in messages}
    digests |= {index: chain[index - earlier.end] for index in new}
    return Carried(messages, names, digests, chain[-1], carried.last_dropped)


def _names_of_required(message: Parted, edit: Edit | None) -> tuple[str, ...]:
    if edit is None:
        return message.names
    texts = [text for _, text in (*edit.bodies, *edit.parts)]
    return message.frame.names + names_in("\n".join(texts).replace("\\n", "\n"))


class _Picking:
    """Takes messages at the cost of their frames, and then pieces of them."""

    def __init__(
        self,
        conversation: Conversation,
        overflow: Overflow,
        optional: Mapping[int, Parted],
        target: int,
    ) -> None:
        self._conversation = conversation
        self._overflow = overflow
        self._optional = optional
        self._target = target
        self._marks = overflow.budget.marks
        self._window = overflow.budget.window(_frame_costs(conversation, overflow, optional))
        self._kept: dict[int, dict[int, bytearray]] = {}
        self._in_pieces = 0  # tokens

    def pick(self, ranked: scores.Ranked) -> None:
        newest_last = array("q", self._optional)
        wanted = self._overflow.priorities
        for turn in (wanted.open_turn, wanted.task):
            self._take_parts_of([index for index in turn[-4:] if index in self._optional], ranked)
        start = self._used
        self._take_newest_whole(start + int(self._target * P["newest"]))
        self._take_frames(newest_last, self._used + int(self._target * P["reason"]))
        self._take_best(ranked, ranked.best_first, self._target)
        self._take_frames(newest_last, self._target)

    def result(self) -> tuple[list[int], dict[int, Edit], set[str], int]:
        """The messages, their edits, the names that they show, and their exact cost."""
        taken, edits, visible, tokens = self._window.taken(), {}, set[str](), 0
        for index in taken:
            tokens += self._conversation.costs_without_thinking[index]
            if (message := self._optional.get(index)) is None:
                continue  # one from long ago that a kept message needs, and so is whole
            edit, names = edit_keeping(self._conversation, message, self._kept.get(index, {}))
            visible |= names
            if edit is not None:
                edits[index], tokens = edit, tokens - edit.saved
        return taken, edits, visible, tokens

    @property
    def _used(self) -> int:
        return self._window.used + self._in_pieces

    def _take_frames(self, indexes: "array[int]", limit: int) -> None:
        self._window.fill(indexes, min(limit, self._target) - self._in_pieces, Mark.RECENT)

    def _take_frame(self, index: int, limit: int, mark: Mark) -> bool:
        return self._window.take_all(array("q", [index]), limit - self._in_pieces, mark)

    def _take_parts_of(self, indexes: list[int], ranked: scores.Ranked) -> None:
        """A message of the user's that was too large to keep whole keeps its ends, and its best."""
        if not indexes:
            return
        limit = self._used + (self._target - self._used) // 2
        for index in reversed(indexes):
            if self._take_frame(index, limit, Mark.REQUEST):
                for number, part in enumerate(self._optional[index].parts):
                    for place in (0, len(part.pieces) - 1):
                        self._take_piece(index, number, place, limit)
        self._take_best(
            ranked, [r for r in ranked.best_first if ranked.rows[r][0] in indexes], limit
        )

    def _take_newest_whole(self, limit: int) -> None:
        limit = min(limit, self._target)
        for index in reversed(list(self._optional)):
            parts = self._optional[index].parts
            if index in self._kept:
                continue
            tokens = sum(part.body.tokens - part.least for part in parts)
            if not self._take_frame(index, limit - tokens, Mark.RECENT):
                return
            self._in_pieces += tokens
            self._kept[index] = {n: bytearray(b"\1" * len(p.pieces)) for n, p in enumerate(parts)}

    def _take_best(self, ranked: scores.Ranked, rows: list[int], limit: int) -> None:
        for row in rows:
            if limit - self._used < _SMALLEST_PIECE:
                return
            index, number, place = ranked.rows[row]
            if index not in self._optional:
                continue
            if number >= 0:
                self._take_piece(index, number, place, limit)
            elif self._marks[index] == UNDECIDED:
                self._take_frame(index, limit, Mark.RELEVANT)

    def _take_piece(self, index: int, number: int, place: int, limit: int) -> None:
        pieces = self._optional[index].parts[number].pieces
        kept = self._kept.get(index, {}).get(number) or bytearray(len(pieces))
        if kept[place]:
            return
        # It splits a gap in two, narrows one, or closes one.
        gaps = sum(
            0 <= beside < len(kept) and not kept[beside] for beside in (place - 1, place + 1)
        )
        tokens = pieces[place].tokens + _MARKER_TOKENS * (gaps - 1)
        if self._used + tokens <= limit and self._take_frame(index, limit - tokens, Mark.RELEVANT):
            kept[place] = 1
            self._kept.setdefault(index, {})[number] = kept
            self._in_pieces += tokens


def _frame_costs(
    conversation: Conversation, overflow: Overflow, optional: Mapping[int, Parted]
) -> "array[int]":
    costs = overflow.scratch_costs
    for index, message in optional.items():
        costs[index] = message.frame.tokens
    return costs
