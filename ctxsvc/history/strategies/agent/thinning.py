"""Makes one cut for the agent strategy: shares out the room, picks, and writes the note."""

from collections.abc import Mapping
from typing import NamedTuple

from ctxsvc._core.marks import between
from ctxsvc._core.name_weights import NameWeights
from ctxsvc._core.piece_scores import PieceScores
from ctxsvc._core.piece_table import ShownNames
from ctxsvc.base.cancellation import checkpoint
from ctxsvc.history import handles, summaries
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import Edit
from ctxsvc.history.cut import Overflow, Thinned, spend_on_cut
from ctxsvc.history.decisions import UNDECIDED
from ctxsvc.history.request import Request
from ctxsvc.history.strategies.agent import note
from ctxsvc.history.strategies.agent.parts import Parted, parted, tables_of
from ctxsvc.history.strategies.agent.picking import Picked, pick

_TRIES = 3


class Carried(NamedTuple):
    """What one cut works out and the next goes on from."""

    messages: Mapping[int, Parted]  # those that the next cut may keep
    names: NameWeights
    digests: Mapping[int, bytes]  # of the history up to each of those messages
    last_digest: bytes
    last_dropped: tuple[int, bytes]
    calls: Mapping[int, list[str]]  # what the long ones that went did

    @property
    def nbytes(self) -> int:
        return self.names.nbytes + sum([each.nbytes for each in self.messages.values()])


_NOTHING_CARRIED = Carried({}, NameWeights(), {}, b"", (-1, b""), {})


def required_share(refill: float) -> float:
    """An oversized newest result is sure of half of what a cut refills."""
    return refill / 2


def thin(
    conversation: Conversation, request: Request, can_fetch: bool, overflow: Overflow
) -> Thinned:
    spend_on_cut(conversation, overflow)
    budget, options = overflow.budget, request.options.agent
    free, refill = max(0, budget.free), options.refill
    if budget.is_tight:
        refill = (refill - required_share(refill)) / (1 - required_share(refill))
    for_note = min(max(0, int(overflow.room * options.note_share)), free // 2)
    for_summary = min(free - for_note, summaries.reuse_allowance(conversation, request, free))
    most = free - for_note - for_summary
    target = min(most, max(0, overflow.refilled(refill) - for_note - for_summary))

    carried = _caught_up(conversation, overflow, can_fetch)
    optional = {
        index: each
        for index, each in carried.messages.items()
        if budget.marks[index] == UNDECIDED or index in budget.neighbours
    }
    scores = PieceScores(
        tables_of(carried.messages), conversation.entries, budget.end, carried.names
    )
    picked = _pick_within(conversation, overflow, optional, scores, target, most)
    if budget.is_tight and picked.tokens < target:
        budget.lengthen(target - picked.tokens)

    for index in picked.lengthened:
        del budget.neighbours[index]
    required, shown, edits = budget.required, picked.names, budget.neighbours | budget.edits
    for index in set(required).difference(picked.lengthened):
        if not conversation.is_ignored(index):
            _add_required(shown, carried.messages[index], edits.get(index))
    dropped = [(i, carried.digests[i]) for i in optional if budget.marks[i] == UNDECIDED]
    calls = note.with_calls_of(conversation, [index for index, _ in dropped], carried.calls)
    carried = carried._replace(last_dropped=max([carried.last_dropped, *dropped[-1:]]), calls=calls)
    added = note.written(
        conversation,
        budget,
        len(required) + len(picked.taken),
        edits.keys() | picked.edits.keys(),
        note.Gone(carried.last_dropped[1], calls, carried.names, shown),
        for_note,
        can_fetch,
    )
    return Thinned(picked.taken, picked.edits, for_summary, added, carried)


def _pick_within(
    conversation: Conversation,
    overflow: Overflow,
    optional: Mapping[int, Parted],
    scores: PieceScores,
    target: int,
    most: int,
) -> Picked:
    """Pieces are priced by estimate, so with little room to spare they can come out over."""
    room = most
    for _ in range(_TRIES):
        picked = pick(conversation, overflow, optional, scores, target, room)
        if picked.tokens <= most:
            return picked
        for index in picked.taken:
            overflow.budget.marks[index] = UNDECIDED
        target, room = (each * most // picked.tokens * 9 // 10 for each in (target, room))
    return Picked([], [], {}, ShownNames(), 0)


def _caught_up(conversation: Conversation, overflow: Overflow, can_fetch: bool) -> Carried:
    """A cut chooses among what was being sent, and what was wanted but had no room before."""
    earlier, end = overflow.earlier, overflow.budget.end
    carried: Carried = earlier.carried or _NOTHING_CARRIED
    new, task = between(conversation.present, earlier.end, end), overflow.priorities.task
    messages = {}
    wanted = {*overflow.budget.required, *task[:1], *task[-1:]}
    for tier in overflow.priorities.tiers:
        for each in tier.wanted:
            if not overflow.budget.marks[each.index]:
                wanted.update(i for i in conversation.group_of(each.index) if i < end)
    for index in sorted({*earlier.marks, *new, *wanted}):
        checkpoint()
        messages[index] = carried.messages.get(index) or parted(conversation, index, can_fetch)
    names = carried.names.after(conversation.entries, new, [messages[index].table for index in new])
    chain = list(handles.digests(conversation.entries[earlier.end : end], carried.last_digest))
    digests = {index: carried.digests.get(index, b"") for index in messages}
    digests |= {index: chain[index - earlier.end] for index in new}
    return Carried(messages, names, digests, chain[-1], carried.last_dropped, carried.calls)


def _add_required(shown: ShownNames, message: Parted, edit: Edit | None) -> None:
    shown.add(message.table, None if edit is None else b"")
    for _, text in (*edit.bodies, *edit.parts) if edit else ():
        shown.add_text(text.replace("\\n", "\n"))
