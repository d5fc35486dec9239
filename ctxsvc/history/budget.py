"""The part of the guarantee that every strategy shares: what is required, and what it leaves."""

from array import array
from bisect import bisect_right
from collections.abc import Callable

from ctxsvc._core.marks import fill_blanks, last_before
from ctxsvc._core.window import Window
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import Body, Edit
from ctxsvc.history.decisions import Mark
from ctxsvc.history.request import Request
from ctxsvc.history.shorten import Parsed, least_tokens, shorten_bodies

UNLIMITED = 2**60
_MOST_GIVEN_UP = 0.5  # of the space that required results could have

# The parts of a required message that may be shortened, given whether its own words must stay.
Shortenable = Callable[[int, bool], list[tuple[int, Body]]]


class Shortfall(Exception):
    """The required messages overflow by `args[0]` tokens, even at their shortest."""


class Budget:
    """The first `end` messages, with the required ones taken and earlier thinking stripped.

    `free` is what the required messages leave of `room`. If they are too big, the budget
    `is_tight`, and their results are shortened to fill `share` of the space that they could have.
    If that is not enough, `shortfall` says by how much.

    `marks`, if given, are the blank marks of those messages, to write in.
    """

    def __init__(
        self,
        conversation: Conversation,
        request: Request,
        room: int,
        end: int,
        share: float = 1.0,
        marks: bytearray | None = None,
        shortenable: Shortenable | None = None,
        parsed: Parsed | None = None,
    ) -> None:
        self.conversation = conversation
        self.end = end
        self.marks = conversation.blank_marks[:end] if marks is None else marks
        self.edits: dict[int, Edit] = {}
        self.shortfall = 0
        self.is_tight = False
        self._pins = request.pins
        ties = conversation.ties
        self._share = share
        self._parsed = parsed
        self._shortenable = shortenable
        self._window = window = self.window()
        window.require(last_before(conversation.requests, end), Mark.REQUEST)
        if conversation.systems and request.options.preserve_system:
            window.fill(ties.systems(end) if ties else conversation.systems, UNLIMITED, Mark.SYSTEM)
        if ties:
            self._pins += tuple(ties.settings(end))
        if conversation.pins:
            window.fill(conversation.pins, UNLIMITED, Mark.PINNED)
        if self._pins:
            window.fill(array("q", self._pins), UNLIMITED, Mark.PINNED)
        window.require(last_before(conversation.present, end), Mark.NEWEST)
        if conversation.systems:
            window.require(last_before(conversation.non_system, end), Mark.NEWEST)
        if conversation.thinkers:
            window.require(held := conversation.open_reply(end), Mark.NEEDED)
            room -= conversation.thinking_cost(held)
        self._room = room
        self._bodies: dict[int, list[tuple[int, Body]]] | None = None
        self._strictly_required = window.taken()
        self._free_at_first = self.free = room - window.used
        if self.free < 0:
            self._shorten()

    @property
    def required(self) -> list[int]:
        """Ascending, and with what `keep` has added."""
        return self._window.taken()

    @property
    def required_cost(self) -> int:
        return self._window.used

    def window(self, costs: "array[int] | None" = None) -> Window:
        """A window over what is not yet taken. Its `used` starts at zero."""
        conversation = self.conversation
        if costs is None:
            costs = conversation.costs_without_thinking
        links = conversation.needs_before, conversation.needs_after
        ties = conversation.ties.needs if conversation.ties else None
        return Window(costs, *links, self.marks, Mark.NEEDED, ties)

    def keep(
        self, indexes: "array[int]", share: float, mark: Mark, may_shorten: bool = False
    ) -> bool:
        """Treats all of the messages as required, or none, within a share of the free room.

        Required results give way if they `may_shorten`, or have had to be shortened anyway.
        """
        window, before = self._window, self._window.used
        is_kept = window.take_all(indexes, self._limit(share, 0), mark)
        if not is_kept and (may_shorten or self.is_tight) and (slack := self._slack()):
            is_kept = window.take_all(indexes, self._limit(share, slack), mark)
        if window.used > before:
            self._spent(window.used - before)
        return is_kept

    def keep_each(self, indexes: "array[int]", share: float, mark: Mark) -> None:
        """As `keep`, for each message in turn and with one share between them."""
        window, before = self._window, self._window.used
        limit = self._limit(share, self._slack() if self.is_tight else 0)
        window.take_each(indexes, limit, mark)
        if window.used > before:
            self._spent(window.used - before)

    def _limit(self, share: float, slack: int) -> int:
        """The most that the required messages may cost once more are kept."""
        allowed = (self._free_at_first + slack) * (min(share, _MOST_GIVEN_UP) if slack else share)
        used = self._window.used
        return used + max(0, min(self._room - used + slack, int(allowed)))

    def _spent(self, tokens: int) -> None:
        self.free -= tokens
        if self._window.used > self._room:
            self._shorten()

    def _required_bodies(self) -> dict[int, list[tuple[int, Body]]]:
        if self._bodies is None:
            conversation, more = self.conversation, self._shortenable
            verbatim = {
                last_before(conversation.requests, self.end),
                *conversation.pins,
                *self._pins,
            }
            self._bodies = {
                index: more(index, index in verbatim) if more else conversation.bodies(index)
                for index in self._strictly_required
            }
        return self._bodies

    def _slack(self) -> int:
        """What the required results would give up at their shortest."""
        count = self.conversation.format.count
        found = self._required_bodies().values()
        return sum(body.tokens - least_tokens(body, count) for each in found for _, body in each)

    def lengthen(self, tokens: int) -> None:
        """Gives the results that had to be shortened that much of the free room."""
        self._shorten(leaving=self.free - tokens)

    def _shorten(self, leaving: int | None = None) -> None:
        count, bodies = self.conversation.format.count, self._required_bodies()
        self.is_tight, self.edits, self.free = True, {}, self._room - self._window.used
        parts = [body for found in bodies.values() for _, body in found]
        sizes = [body.tokens for body in parts]
        floors = [least_tokens(body, count) for body in parts]
        space = self.free + sum(sizes)
        self.shortfall = max(0, sum(floors) - space)
        target = int(space * self._share) if leaving is None else space - leaving

        def total(cap: int) -> int:
            """A marker may be larger than the cap, and the other results must make room for it."""
            return sum(max(f, min(s, cap)) for f, s in zip(floors, sizes, strict=True))

        cap = bisect_right(range(1, max(sizes, default=0) + 1), target, key=total)
        for index, found in bodies.items():
            if edit := shorten_bodies(found, cap, count, self._parsed):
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
            raise Shortfall(self.shortfall)
