"""A list of messages with their results rewritten, kept up as the list grows."""

from collections.abc import Mapping, Sequence

from ctxsvc.base.cancellation import checkpoint
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import Edit
from ctxsvc.history.saving.rewriting import Counted, Rewriter

CutTexts = Mapping[int, Mapping[int, str]]  # by message and position


class Rewritten:
    """It holds no reference to its conversation, whose memo holds it."""

    def __init__(self, may_point: bool, pins: Sequence[int], counted: Counted) -> None:
        self.indexes: list[int] = []
        self.edits: dict[int, Edit] = {}
        self.saved = 0
        self.counted, self._pins = counted, set(pins)
        self._rewriter = Rewriter(may_point, counted)
        self._text_bytes = 0

    @property
    def nbytes(self) -> int:
        return self._rewriter.nbytes + self._text_bytes + 40 * len(self.indexes)

    def extend(
        self,
        conversation: Conversation,
        indexes: Sequence[int],
        given: Mapping[int, Edit],
        cut: CutTexts,
    ) -> None:
        for index in indexes:
            checkpoint()
            edit = given.get(index)
            if index not in self._pins and not conversation.entries[index].pinned:
                edit = self._rewriter.edit(conversation, index, edit, cut.get(index))
            if edit is not None:
                self.edits[index], self.saved = edit, self.saved + edit.saved
                self._text_bytes += 400 + sum([text.__sizeof__() for _, text in edit.bodies])
            self.indexes.append(index)  # one by one, since a call may be abandoned midway
