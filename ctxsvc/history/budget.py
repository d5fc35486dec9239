"""The part of the guarantee that every strategy shares: what is required, and what it leaves."""

from bisect import bisect_right
from collections.abc import Callable

from ctxsvc._core.budget import UNLIMITED as UNLIMITED
from ctxsvc._core.budget import Required
from ctxsvc._core.marks import last_before, mark_the_rest
from ctxsvc.base.inline import spend_tokens
from ctxsvc.history.conversation.entry import Body
from ctxsvc.history.decisions import Mark
from ctxsvc.history.shorten import least_tokens, shorten_bodies

# The parts of a required message that may be shortened, given whether its own words must stay.
Shortenable = Callable[[int, bool], list[tuple[int, Body]]]


class Shortfall(Exception):
    """The required messages overflow by `args[0]` tokens, even at their shortest."""


class Budget(Required):
    """The first `end` messages, with the required ones taken and earlier thinking stripped.

    `free` is what the required messages leave of `room`. If they are too big, the budget
    `is_tight`, and their results are shortened to fill `share` of the space that they could have.
    If that is not enough, `shortfall` says by how much.

    `marks`, if given, are the blank marks of those messages, to write in.
    """

    _bodies: dict[int, list[tuple[int, Body]]] | None = None

    def _required_bodies(self) -> dict[int, list[tuple[int, Body]]]:
        if self._bodies is None:
            spend_tokens(self.required_cost)
            conversation, more = self.conversation, self.shortenable
            verbatim = {
                last_before(conversation.requests, self.end),
                *conversation.pins,
                *self.pins,
            }
            self._bodies = {
                index: more(index, index in verbatim) if more else conversation.bodies(index)
                for index in self.strictly_required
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
        self.is_tight, self.edits, self.free = True, {}, self.room - self.required_cost
        parts = [body for found in bodies.values() for _, body in found]
        sizes = [body.tokens for body in parts]
        floors = [least_tokens(body, count) for body in parts]
        space = self.free + sum(sizes)
        self.shortfall = max(0, sum(floors) - space)
        target = int(space * self.share) if leaving is None else space - leaving

        def total(cap: int) -> int:
            """A marker may be larger than the cap, and the other results must make room for it."""
            return sum(max(f, min(s, cap)) for f, s in zip(floors, sizes, strict=True))

        cap = bisect_right(range(1, max(sizes, default=0) + 1), target, key=total)
        for index, found in bodies.items():
            if edit := shorten_bodies(found, cap, count, self.parsed):
                self.edits[index] = edit
                self.free += edit.saved

    def finish_marks(self, dropped: Mark) -> None:
        """Writes `dropped` for each message that nothing took, and marks the edited ones."""
        mark_the_rest(self.marks, dropped)
        for index in self.edits:
            self.marks[index] = Mark.RESULT_CUT

    def check(self) -> None:
        if self.shortfall:
            raise Shortfall(self.shortfall)
