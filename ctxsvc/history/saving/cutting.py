"""Chooses the pieces of old results that a cut of `save` takes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from operator import and_
from typing import NamedTuple

from ctxsvc._core.marks import between, last_before
from ctxsvc._core.name_weights import NameWeights
from ctxsvc._core.piece_scores import PieceScores
from ctxsvc.base.cancellation import checkpoint
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.saving.rewritten import CutTexts
from ctxsvc.history.strategies.agent.parts import Parted, parted, tables_of

_WHOLE_ROUNDS = 3
_LEAST_GAP = 60  # tokens of a result that must go, for its markers to be worth writing

Kept = Mapping[tuple[int, int], bytes]  # by message and part, which pieces stay


class Known(NamedTuple):
    """What has been worked out of the first `end` messages."""

    end: int = 0
    messages: Mapping[int, Parted] = {}
    names: NameWeights = NameWeights()

    def up_to(self, conversation: Conversation, end: int, can_fetch: bool) -> "Known":
        new = {}
        for index in between(conversation.present, self.end, end):
            checkpoint()
            if not conversation.is_ignored(index):
                new[index] = parted(conversation, index, can_fetch)
        names = self.names.after(conversation.entries, new, [each.table for each in new.values()])
        return Known(end, {**self.messages, **new}, names)

    @property
    def nbytes(self) -> int:
        return self.names.nbytes + sum([each.nbytes for each in self.messages.values()])


def after_cut(
    conversation: Conversation, known: Known, kept: Kept, bar: float, keep_tools: Sequence[str]
) -> Kept:
    """A piece that has gone stays gone, unless its result has since become an instruction."""
    end = recent = known.end
    for _ in range(_WHOLE_ROUNDS):
        recent = _start_of_reply(conversation, recent)
    standing = conversation.standing
    wanted = [*standing.instructions(end, keep_tools, most=end), *standing.pointed_at(recent, end)]
    protected = {(each.index, each.result) for each in wanted}
    scores = PieceScores(tables_of(known.messages), conversation.entries, end, known.names)
    after = {}
    for index in between(conversation.results, 0, recent):
        if (message := known.messages.get(index)) is None:
            continue
        for number, part in enumerate(message.parts):
            if part.position < 0 or (index, part.body.result) in protected:
                continue
            span = message.span(number)
            stays = scores.reaching(index, span.start, span.stop, bar)
            if earlier := kept.get((index, number)):
                stays = bytearray(map(and_, stays, earlier))
            if message.table.tokens_without(number, stays) >= _LEAST_GAP:
                after[index, number] = bytes(stays)
    return after


def _start_of_reply(conversation: Conversation, end: int) -> int:
    """Of the last one before `end`, which may be saved as several messages."""
    start = last_before(conversation.replies, end)
    while start > 0 and last_before(conversation.replies, start) == start - 1:
        start -= 1
    return max(0, start)


def tokens_gone(known: Known, kept: Kept) -> int:
    """By estimate, and before any marker is written."""
    messages = known.messages
    return sum([messages[i].table.tokens_without(part, each) for (i, part), each in kept.items()])


def texts_of(known: Known, kept: Kept) -> CutTexts:
    texts = defaultdict[int, dict[int, str]](dict)
    for (index, number), stays in kept.items():
        part = known.messages[index].parts[number]
        texts[index][part.position] = part.written(stays)
    return dict(texts)
