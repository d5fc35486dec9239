"""The part of the guarantee that every strategy shares: what is required, and what it leaves."""

from array import array
from bisect import bisect_right

from ctxsvc._core.window import Window, fill_blanks
from ctxsvc.errors import BudgetTooSmall
from ctxsvc.history.conversation.conversation import Conversation, last_before
from ctxsvc.history.conversation.entry import Edit
from ctxsvc.history.decisions import Mark
from ctxsvc.history.request import Request
from ctxsvc.history.shorten import least_tokens, shorten_bodies

UNLIMITED = 2**60


class Budget:
    """The first `end` messages, with the required ones taken and earlier thinking stripped.

    `free` is what the required messages leave of `room`. If they are too big, their results are
    shortened to fill `share` of the space that they could have. If that is not enough, `shortfall`
    says by how much. `marks`, if given, are the blank marks of those messages, to write in.
    """

    def __init__(
        self,
        conversation: Conversation,
        request: Request,
        room: int,
        end: int,
        share: float = 1.0,
        marks: bytearray | None = None,
    ) -> None:
        self.conversation = conversation
        self.end = end
        self._max_tokens = request.max_tokens or 0
        self.marks = conversation.blank_marks[:end] if marks is None else marks
        self.edits: dict[int, Edit] = {}
        self.shortfall = 0
        window = self.window()
        window.require(last_before(conversation.requests, end), Mark.REQUEST)
        if conversation.systems and request.options.preserve_system:
            window.fill(conversation.systems, UNLIMITED, Mark.SYSTEM)
        if conversation.pins:
            window.fill(conversation.pins, UNLIMITED, Mark.PINNED)
        if request.pins:
            window.fill(array("q", request.pins), UNLIMITED, Mark.PINNED)
        window.require(last_before(conversation.present, end), Mark.NEWEST)
        if conversation.systems:
            window.require(last_before(conversation.non_system, end), Mark.NEWEST)
        if conversation.thinkers:
            window.require(held := conversation.open_reply(end), Mark.NEEDED)
            room -= conversation.thinking_cost(held)
        self.required, self.required_cost = window.taken(), window.used
        self.free = room - window.used
        self.is_tight = self.free < 0
        if self.is_tight:
            self._shorten(share)

    def window(self, costs: "array[int] | None" = None) -> Window:
        """A window over what is not yet taken. Its `used` starts at zero."""
        conversation = self.conversation
        if costs is None:
            costs = conversation.costs_without_thinking
        return Window(
            costs, conversation.needs_before, conversation.needs_after, self.marks, Mark.NEEDED
        )

    def _shorten(self, share: float) -> None:
        count = self.conversation.format.count
        bodies = {index: self.conversation.bodies(index) for index in self.required}
        parts = [body for found in bodies.values() for _, body in found]
        sizes = [body.tokens for body in parts]
        floors = [least_tokens(body, count) for body in parts]
        space = self.free + sum(sizes)
        self.shortfall = max(0, sum(floors) - space)
        target = int(space * share)

        def total(cap: int) -> int:
            """A marker may be larger than the cap, and the other results must make room for it."""
            return sum(max(f, min(s, cap)) for f, s in zip(floors, sizes, strict=True))

        cap = bisect_right(range(1, max(sizes, default=0) + 1), target, key=total)
        for index, found in bodies.items():
            if edit := shorten_bodies(found, cap, count):
                self.edits[index] = edit
                self.free += edit.saved

    def final_marks(self, dropped: Mark) -> bytearray:
        """With `dropped` for each message that nothing took."""
        marks = fill_blanks(self.marks, dropped)
        for index in self.edits:
            marks[index] = Mark.RESULT_CUT
        return marks

    def check(self) -> None:
        if self.shortfall:
            raise too_small(self._max_tokens, self.shortfall)


def too_small(max_tokens: int, shortfall: int) -> BudgetTooSmall:
    needed = max_tokens + shortfall
    return BudgetTooSmall(
        f"max_tokens: {max_tokens:,} cannot hold the reply reserve, system text, tools, pins, the "
        f"newest request and the newest message; raise it to {needed:,} or send less of those",
        field="max_tokens",
        needed=needed,
    )
