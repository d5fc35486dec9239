"""The part of the guarantee that every strategy shares: what is required, and what it leaves."""

from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator

from ctxsvc._core.budget import UNLIMITED as UNLIMITED
from ctxsvc._core.budget import Required
from ctxsvc._core.marks import last_before, mark_the_rest
from ctxsvc.base.inline import spend_tokens
from ctxsvc.base.once import once
from ctxsvc.history.conversation.entry import SYSTEM, Body
from ctxsvc.history.decisions import Mark
from ctxsvc.history.priorities import Tier, tiers_of
from ctxsvc.history.shorten import Count, least_tokens, shorten_bodies

# The parts of a required message that may be shortened, given whether it is pinned and whether it
# is the newest request.
Shortenable = Callable[[int, bool, bool], list[tuple[int, Body]]]

_MUCH_BESIDE = 256  # tokens of other results, in the round of an instruction


class Shortfall(Exception):
    """The required messages overflow by `args[0]` tokens, even at their shortest."""


class Budget(Required):
    """The first `end` messages, with the required ones taken and earlier thinking stripped.

    `free` is what the required messages leave of `room`. If they are too big, the budget
    `is_tight`, and their results are shortened to fill `share` of the space that they could have.
    If that is not enough, `shortfall` says by how much.

    `marks`, if given, are the blank marks of those messages, to write in. It is then for a cut, and
    `neighbours` has the old results that are required only to keep the request valid, at their
    shortest. The strategy may give them more.
    """

    def _shorten_neighbours(self) -> int:
        conversation, marks = self.conversation, self.marks
        current = {
            member
            for index in self.strictly_required
            if marks[index] in (Mark.NEWEST, Mark.PINNED, Mark.REQUEST)
            for member in self._round_of(index)
        }
        for index in self.strictly_required:
            if marks[index] == Mark.NEEDED and index not in current:
                bodies = [each for each in self._bodies_of(index) if each[1].part is None]
                if edit := shorten_bodies(bodies, 0, conversation.format.count):
                    self.neighbours[index] = edit
        return sum([edit.saved for edit in self.neighbours.values()])

    def _round_of(self, index: int) -> Iterator[int]:
        """Its group, as far as the next system message on either side, which may join two."""
        conversation = self.conversation
        yield index
        for links in (conversation.needs_before, conversation.needs_after):
            at = index
            while 0 <= (near := links[at]) < self.end and abs(near - at) == 1:
                if conversation.entries[near].role is SYSTEM:
                    break
                yield (at := near)

    def _tiers(self) -> Iterator[tuple[Tier, "array[int]"]]:
        """Each with the messages to keep whole. A strategy that cuts by pieces is left those that
        would bring much else with them."""
        request, in_pieces = self.request, self.shortenable is not None
        keep_tools = request.options.agent.keep_tools if in_pieces else ()
        for tier in tiers_of(self.conversation, self.end, keep_tools, with_files=self.is_cut):
            wanted = {(each.index, each.result) for each in tier.wanted}
            indexes = [each.index for each in tier.wanted]
            if in_pieces:
                indexes = [i for i in indexes if self._tokens_beside(i, wanted) < _MUCH_BESIDE]
            yield tier, array("q", indexes)

    def _tokens_beside(self, index: int, wanted: set[tuple[int, int]]) -> int:
        return sum(
            body.tokens
            for member in self._round_of(index)
            for body in self.conversation.entries[member].bodies
            if (member, body.result) not in wanted
        )

    def _bodies_of(self, index: int) -> list[tuple[int, Body]]:
        conversation = self.conversation
        if self.shortenable is None:
            return conversation.bodies(index)
        is_request = index == last_before(conversation.requests, self.end)
        return self.shortenable(index, index in self._pinned, is_request)

    @once
    def _pinned(self) -> set[int]:
        return {*self.conversation.pins, *self.pins}

    @once
    def _required_bodies(self) -> dict[int, list[tuple[int, Body]]]:
        """A model copies the markers that it sees in its own calls, so those give way last."""
        spend_tokens(self.required_cost)
        entries, count = self.conversation.entries, self.conversation.format.count
        every = {i: self._bodies_of(i) for i in self.strictly_required if i not in self.neighbours}
        but_calls = {
            index: [each for each in found if not (each[1].part and entries[index].calls)]
            for index, found in every.items()
        }
        costs = self.conversation.costs_without_thinking
        excess = sum([costs[index] for index in self.strictly_required]) - self.room
        return every if _saved_at_shortest(but_calls, count) < excess else but_calls

    def _slack(self) -> int:
        """What the required results would give up at their shortest."""
        bodies, entries = self._required_bodies, self.conversation.entries
        if any(body.part and entries[i].calls for i in bodies for _, body in bodies[i]):
            return 0
        return _saved_at_shortest(bodies, self.conversation.format.count)

    def lengthen(self, tokens: int) -> None:
        """Gives the results that had to be shortened that much of the free room."""
        self._shorten(leaving=self.free - tokens)

    def _shorten(self, leaving: int | None = None) -> None:
        count, bodies = self.conversation.format.count, self._required_bodies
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


def _saved_at_shortest(bodies: dict[int, list[tuple[int, Body]]], count: Count) -> int:
    found = bodies.values()
    return sum(body.tokens - least_tokens(body, count) for each in found for _, body in each)
