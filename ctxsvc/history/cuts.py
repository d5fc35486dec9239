"""Finds where a growing history was cut, for strategies that cut rarely and deeply.

Nothing is stored between calls. The history is replayed from its start, and at each point where a
request was sent it is checked against the budget. If it overflows there, the strategy thins it
out, and that is a *cut*. After a cut, messages are only appended, until the next overflow.

So the same arguments always give the same cuts. The last one is kept in the conversation's memo
only to spare the next call the replay.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ctxsvc._core.window import fill_blanks
from ctxsvc.base.cancellation import checkpoint
from ctxsvc.history import prefix
from ctxsvc.history.budget import Budget, too_small
from ctxsvc.history.choice import Change, Choice
from ctxsvc.history.conversation.conversation import Conversation, between
from ctxsvc.history.conversation.entry import Edit
from ctxsvc.history.decisions import UNDECIDED, Mark
from ctxsvc.history.request import Request

_MANY_CUTS = 4


@dataclass(frozen=True, slots=True)
class Cut:
    """What was left of the first `end` messages. The default stands before the first cut."""

    end: int = 0
    marks: Mapping[int, int] = field(default_factory=dict)  # of the kept messages, ascending
    edits: Mapping[int, Edit] = field(default_factory=dict)
    set_aside: int = 0  # tokens for a message that stands where history was cut
    kept_cost: int = 0  # of the kept messages as they were given
    used: int = 0  # after edits, without any thinking, and with what is set aside
    shortfall: int = 0  # by which the required messages alone overflow
    first_change: int = 0  # the first message dropped or edited since the last reply


class Overflow(NamedTuple):
    """A history that is to be thinned out. Its required messages are already taken."""

    budget: Budget
    candidates: "array[int]"  # the other messages that would have been sent, ascending
    earlier: Cut
    has_gaps: bool  # whether earlier cuts dropped anything


class Thinned(NamedTuple):
    """What a strategy keeps beside the required messages. It has marked each of `taken`."""

    taken: list[int]
    edits: Mapping[int, Edit]
    set_aside: int


class Replay:
    """`refill` is the share of their room that oversized required results keep.

    `depends_on` is all that `thin` goes by, apart from the overflow.
    """

    def __init__(
        self,
        conversation: Conversation,
        request: Request,
        room: int,
        thin: Callable[[Overflow], Thinned],
        refill: float,
        depends_on: Hashable,
    ) -> None:
        self._conversation = conversation
        self._request = request
        self._room = room
        self._thin = thin
        self._refill = refill
        self._key = "cut", room, request.pins, request.options.preserve_system, depends_on
        self._blank_marks = bytearray()

    def last_cut(self) -> tuple[Cut, Choice]:
        """The cut that is in force, and what it keeps with all the messages after it.

        Messages that it dropped are still unmarked.
        """
        size, memo = len(self._conversation), self._conversation.memo
        laid_out = self._last_cut_at_a_send_point()
        if self._used(laid_out.cut, size) > self._room:
            # The end is no send point until a reply follows it, so its cut is remembered apart.
            at_end: _LaidOut | None = memo.get((self._key, "end"))
            if at_end is None or at_end.cut.end != size:
                at_end = self._laid_out(self._cut(laid_out.cut, size))
                memo.put((self._key, "end"), at_end, rests_on=size)
            laid_out = at_end
        if laid_out.cut.shortfall and laid_out.cut.end == size:
            raise too_small(self._request.max_tokens or 0, laid_out.cut.shortfall)
        return laid_out.cut, self._with_later_messages(laid_out)

    def _last_cut_at_a_send_point(self) -> "_LaidOut":
        conversation = self._conversation
        laid_out: _LaidOut = conversation.memo.get(self._key) or _BEFORE_ANY_CUT
        cut, cuts = laid_out.cut, 0
        while (end := self._next_overflow(cut)) is not None:
            checkpoint()
            cut, cuts = self._cut(cut, end), cuts + 1
            if cuts == _MANY_CUTS:
                # With too much that is required, every turn is a cut and the last one fails.
                Budget(conversation, self._request, self._room, len(conversation)).check()
        if cuts:
            laid_out = self._laid_out(cut)
            conversation.memo.put(self._key, laid_out, rests_on=cut.end)
        return laid_out

    def _used(self, cut: Cut, end: int) -> int:
        """What the messages up to `end` cost after that cut."""
        conversation = self._conversation
        used = cut.used + conversation.running_costs[end] - conversation.running_costs[cut.end]
        held = conversation.open_reply(end)
        return used + (conversation.thinking_cost(held) if held < cut.end else 0)

    def _next_overflow(self, cut: Cut) -> int | None:
        points, running = self._conversation.send_points, self._conversation.running_costs
        place = bisect_right(points, cut.end)
        # Thinking that the cut had to hold counts until the next reply.
        while place < len(points) and 0 <= self._conversation.open_reply(points[place]) < cut.end:
            if self._used(cut, points[place]) > self._room:
                return points[place]
            place += 1
        first_over = bisect_right(running, running[cut.end] + self._room - cut.used)
        place = max(place, bisect_left(points, first_over))
        return points[place] if place < len(points) else None

    def _cut(self, earlier: Cut, end: int) -> Cut:
        conversation = self._conversation
        # Every cut writes in the same marks and wipes them, since a copy each would be quadratic.
        scratch = self._blank_marks
        scratch += conversation.blank_marks[len(scratch) : end]
        budget = Budget(conversation, self._request, self._room, end, self._refill, scratch)
        sent = [*earlier.marks, *between(conversation.present, earlier.end, end)]
        candidates = array("q", [index for index in sent if scratch[index] == UNDECIDED])
        has_gaps = len(earlier.marks) < bisect_left(conversation.present, earlier.end)
        thinned = self._thin(Overflow(budget, candidates, earlier, has_gaps))

        kept = sorted(budget.required + thinned.taken)
        edits = {**budget.edits, **thinned.edits}
        first_change = self._first_change(earlier, sent, edits, end)
        if earlier.set_aside or thinned.set_aside:
            first_change = min(first_change, max(0, scratch.find(UNDECIDED)))
        marks = {index: scratch[index] for index in kept}
        for index in kept:
            scratch[index] = UNDECIDED
        used = sum(map(conversation.costs_without_thinking.__getitem__, kept))
        return Cut(
            end,
            marks,
            edits,
            thinned.set_aside,
            kept_cost=sum(map(conversation.costs.__getitem__, kept)),
            used=used - sum(edit.saved for edit in edits.values()) + thinned.set_aside,
            shortfall=budget.shortfall,
            first_change=first_change,
        )

    def _first_change(
        self, earlier: Cut, sent: list[int], edits: Mapping[int, Edit], end: int
    ) -> int:
        conversation, marks = self._conversation, self._blank_marks
        held = conversation.open_reply(end)

        def changes(index: int) -> bool:
            loses_thinking = index in conversation.thinkers and earlier.end <= index != held
            is_edited = edits.get(index) != earlier.edits.get(index)
            return marks[index] == UNDECIDED or loses_thinking or is_edited

        first = next(filter(changes, sent), end)
        is_earlier_unseen = earlier.end > prefix.previous_request(conversation, end)
        return min(first, earlier.first_change) if is_earlier_unseen else first

    def _laid_out(self, cut: Cut) -> "_LaidOut":
        marks = self._conversation.blank_marks[: cut.end]
        for index, mark in cut.marks.items():
            marks[index] = Mark.RESULT_CUT if index in cut.edits else mark
        return _LaidOut(cut, list(cut.marks), marks)

    def _with_later_messages(self, laid_out: "_LaidOut") -> Choice:
        conversation, cut = self._conversation, laid_out.cut
        size, running = len(conversation), conversation.running_costs
        return Choice(
            laid_out.kept + between(conversation.present, cut.end, size).tolist(),
            laid_out.marks + fill_blanks(conversation.blank_marks[cut.end :], Mark.FITS),
            cut.edits,
            [Change(cut.first_change, cut.end)] if cut.end else [],
            kept_cost=cut.kept_cost + running[size] - running[cut.end],
        )


class _LaidOut(NamedTuple):
    """A cut in the form that each call until the next one copies."""

    cut: Cut
    kept: list[int]
    marks: bytearray


_BEFORE_ANY_CUT = _LaidOut(Cut(), [], bytearray())
