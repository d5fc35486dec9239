"""Finds where a growing history was cut, for strategies that cut rarely and deeply.

Nothing is stored between calls. The history is replayed from its start, and at each point where a
request was sent it is checked against the budget. If it overflows there, the strategy thins it
out, and that is a *cut*. After a cut, messages are only appended, until the next overflow.

A cut is also made when a new message needs one that was dropped, to bring that one back.

So the same arguments always give the same cuts. The last one is kept in the conversation's memo
only to spare the next call the replay.

After a crowded cut nearly every request overflows, and replaying them all would be quadratic. So
for a stretch each is cut by itself, from the crowded cut, and the replay passes over them.
"""

from array import array
from bisect import bisect_left, bisect_right
from itertools import filterfalse, pairwise
from typing import NamedTuple

from ctxsvc._core.marks import between, fill_blanks, lifted, total, unmarked
from ctxsvc.base.cancellation import checkpoint
from ctxsvc.history import prefix, priorities
from ctxsvc.history.budget import Budget, Shortfall
from ctxsvc.history.choice import Change, Choice
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.cut import Cut, Cutter, Overflow
from ctxsvc.history.decisions import UNDECIDED, Mark
from ctxsvc.history.request import Request
from ctxsvc.history.rooms import Rooms
from ctxsvc.history.shorten import Parsed

_MANY_CUTS = 4
# A cut that keeps this many messages and leaves this little room is *crowded*.
_CROWD, _CROWDED_SHARE = 256, 0.97
_KEPT_FOR_EACH_SKIPPED = 32


class Replay:
    """Required messages that do not fit the room may take up to `overdraft` more."""

    def __init__(
        self,
        conversation: Conversation,
        request: Request,
        rooms: Rooms,
        cutter: Cutter,
        overdraft: int = 0,
    ) -> None:
        self._conversation = conversation
        self._request = request
        self._rooms = rooms
        self._cutter = cutter
        self._overdraft = overdraft
        self._key = "cut", rooms, request.pins, request.options.preserve_system, cutter.depends_on
        self._scratch_marks = bytearray()
        self._scratch_costs = array("q")
        self._parsed: Parsed = {}

    def last_cut(self) -> tuple[Cut, Choice]:
        """The cut that is in force, and what it keeps with all the messages after it.

        Messages that it dropped are still unmarked.
        """
        size, memo = len(self._conversation), self._conversation.memo
        laid_out: _LaidOut = memo.get(self._key) or _BEFORE_ANY_CUT
        if self._has_only_grown(laid_out.cut, size):
            return laid_out.cut, self._with_later_messages(laid_out, size)
        laid_out = self._last_cut_at_a_send_point(laid_out)
        is_over = self.used(laid_out.cut, size) > self._rooms.now
        is_lacking = self._first_lacking(laid_out.cut, size) is not None
        if is_over or is_lacking or self._skips(laid_out.cut, size):
            # The end is no send point until a reply follows it, so its cut is remembered apart.
            if (at_end := self._made_at_the_end(laid_out.cut, size)) is None:
                at_end = self._laid_out(self._cut(laid_out.cut, size))
                self._find_first_change(laid_out.cut, at_end.cut)
                held = laid_out.cut.end, at_end
                memo.put((self._key, "end"), held, rests_on=size, nbytes=at_end.nbytes)
            laid_out = at_end
        if laid_out.cut.end == size:
            self._check(laid_out.cut.shortfall)
        return laid_out.cut, self._with_later_messages(laid_out, size)

    def _has_only_grown(self, cut: Cut, size: int) -> bool:
        """The usual case, told cheaply: all since the cut fits, and so did every part of it."""
        conversation, (room, earlier_rooms) = self._conversation, self._rooms
        if earlier_rooms or conversation.thinkers or conversation.ties or cut.end == size:
            return False
        running = conversation.running_costs
        return cut.used + running[size] - running[cut.end] <= room

    def _check(self, shortfall: int) -> None:
        if shortfall > self._overdraft:
            raise Shortfall(shortfall - self._overdraft)

    def _budget(self, end: int, marks: bytearray | None = None) -> Budget:
        share, shortenable = self._cutter.required_share, self._cutter.shortenable
        room, parsed = self._rooms.at(end), self._parsed
        return Budget(
            self._conversation, self._request, room, end, share, marks, shortenable, parsed
        )

    def _made_at_the_end(self, earlier: Cut, end: int) -> "_LaidOut | None":
        """The cut that a call made after that one, when the history had `end` messages."""
        earlier_end, made = self._conversation.memo.get((self._key, "end")) or (-1, None)
        return made if made and (earlier_end, made.cut.end) == (earlier.end, end) else None

    def _last_cut_at_a_send_point(self, laid_out: "_LaidOut") -> "_LaidOut":
        """Goes on from one that is known."""
        conversation = self._conversation
        cut, cuts, made = laid_out.cut, 0, None
        unseen = [cut]  # the last cut that a reply has seen, and those after it
        while (end := self._next_cut(cut)) is not None:
            checkpoint()
            if cut.end <= prefix.previous_request(conversation, end):
                unseen = [cut]
            made = self._made_at_the_end(cut, end)
            cut, cuts = made.cut if made else self._cut(cut, end), cuts + 1
            unseen.append(cut)
            if cuts == _MANY_CUTS:
                # With too much that is required, every turn is a cut and the last one fails.
                self._check(self._budget(len(conversation)).shortfall)
        if cuts:
            for earlier, later in pairwise(unseen):
                self._find_first_change(earlier, later)
            laid_out = made or self._laid_out(cut)
            conversation.memo.put(self._key, laid_out, rests_on=cut.end, nbytes=laid_out.nbytes)
        return laid_out

    def used(self, cut: Cut, end: int) -> int:
        """What the messages up to `end` cost after that cut."""
        conversation = self._conversation
        used = cut.used + conversation.running_costs[end] - conversation.running_costs[cut.end]
        held = conversation.open_reply(end)
        return used + (conversation.thinking_cost(held) if held < cut.end else 0)

    def _is_crowded(self, cut: Cut) -> bool:
        return len(cut.marks) >= _CROWD and cut.used > _CROWDED_SHARE * self._rooms.at(cut.end)

    def _skips(self, cut: Cut, end: int) -> bool:
        """Whether a request between the two had a cut of its own, which the replay passed over."""
        return self._is_crowded(cut) and (self._next_overflow(cut) or end) < end

    def _next_cut(self, cut: Cut) -> int | None:
        if (end := self._next_overflow(cut)) is None or not self._is_crowded(cut):
            return end
        points, stretch = self._conversation.send_points, len(cut.marks) // _KEPT_FOR_EACH_SKIPPED
        place = bisect_left(points, max(end, cut.end + stretch))
        return points[place] if place < len(points) else None

    def _first_lacking(self, cut: Cut, end: int) -> int | None:
        ties = self._conversation.ties
        return ties.first_lacking(cut.end, end, cut.marks) if ties and cut.end else None

    def _next_overflow(self, cut: Cut) -> int | None:
        """The first send point that is over the budget, or that needs a dropped message."""
        points, over = self._conversation.send_points, self._next_over_budget(cut)
        lacking = self._first_lacking(cut, over or (points[-1] if points else 0))
        return over if lacking is None else points[bisect_right(points, lacking)]

    def _next_over_budget(self, cut: Cut) -> int | None:
        conversation, points, after = self._conversation, self._conversation.send_points, cut.end
        # Thinking that the cut had to hold counts until the next reply.
        for place in range(bisect_right(points, after), len(points)):
            if not 0 <= conversation.open_reply(point := points[place]) < cut.end:
                break
            if self.used(cut, point) > self._rooms.at(point):
                return point
            after = point
        return self._rooms.first_overflow(conversation, after, cut.end, cut.used)

    def _cut(self, earlier: Cut, end: int) -> Cut:
        conversation, marks, costs = self._conversation, self._scratch_marks, self._scratch_costs
        # Every cut writes in the same marks and wipes them, since a copy each would be quadratic.
        marks += conversation.blank_marks[len(marks) : end]
        costs += conversation.costs_without_thinking[len(costs) : end]
        budget = self._budget(end, marks)
        wanted = priorities.take(conversation, budget)
        candidates = unmarked(self._sent(earlier, end), marks)
        has_gaps = len(earlier.marks) < bisect_left(conversation.present, earlier.end)
        overflow = Overflow(
            budget, self._rooms.at(end), wanted, candidates, earlier, has_gaps, costs
        )
        thinned = self._cutter.thin(overflow)

        kept = sorted(budget.required + thinned.taken)
        edits = {**budget.edits, **thinned.edits}
        used = total(conversation.costs_without_thinking, kept)
        used += thinned.set_aside + sum(addition.tokens for addition in thinned.additions)
        # A summary stands at the first gap.
        first_gap = max(0, marks.find(UNDECIDED)) if earlier.set_aside or thinned.set_aside else end
        return Cut(
            end,
            lifted(kept, marks),
            edits,
            thinned.additions,
            thinned.set_aside,
            kept_cost=total(conversation.costs, kept),
            used=used - sum(edit.saved for edit in edits.values()),
            shortfall=budget.shortfall,
            first_change=first_gap,
            priorities=wanted,
            carried=thinned.carried,
        )

    def _sent(self, earlier: Cut, end: int) -> list[int]:
        """What a request of `end` messages would have held, had there been no new cut."""
        return [*earlier.marks, *between(self._conversation.present, earlier.end, end)]

    def _find_first_change(self, earlier: Cut, cut: Cut) -> None:
        """Only the newest cuts of a replay need this."""
        conversation = self._conversation
        held = conversation.open_reply(cut.end)

        def differs(index: int) -> bool:
            loses_thinking = index in conversation.thinkers and earlier.end <= index != held
            is_edited = cut.edits.get(index) != earlier.edits.get(index)
            return index not in cut.marks or loses_thinking or is_edited

        first_new = next(filterfalse(earlier.marks.__contains__, cut.marks), cut.end)
        brought_back = first_new if first_new < earlier.end else cut.end
        places = [next(filter(differs, self._sent(earlier, cut.end)), cut.end), brought_back]
        if cut.additions != earlier.additions:
            places += [addition.place for addition in (*cut.additions, *earlier.additions)]
        if earlier.end > prefix.previous_request(conversation, cut.end):
            places.append(earlier.first_change)  # no reply has seen that one either
        if self._skips(earlier, cut.end):
            places.append(_after_fixed_opening(conversation, cut))
        cut.first_change = min(cut.first_change, *places)

    def _laid_out(self, cut: Cut) -> "_LaidOut":
        marks = self._conversation.blank_marks[: cut.end]
        for index, mark in cut.marks.items():
            marks[index] = self._cutter.edited if index in cut.edits else mark
        return _LaidOut(cut, list(cut.marks), marks)

    def _with_later_messages(self, laid_out: "_LaidOut", size: int) -> Choice:
        conversation, cut = self._conversation, laid_out.cut
        running = conversation.running_costs
        return Choice(
            laid_out.kept + between(conversation.present, cut.end, size).tolist(),
            laid_out.marks + fill_blanks(conversation.blank_marks[cut.end :], Mark.FITS),
            cut.edits,
            [Change(cut.first_change, cut.end)] if cut.end else [],
            cut.additions,
            warnings=cut.priorities.warnings(laid_out.marks, cut.end == size) if cut.end else (),
            kept_cost=cut.kept_cost + running[size] - running[cut.end],
        )


def _after_fixed_opening(conversation: Conversation, cut: Cut) -> int:
    """Where the messages end that every cut sends first and untouched."""
    for index, entry in enumerate(conversation.entries):
        may_change = entry.calls or entry.results or entry.parts or entry.thinking
        if (
            may_change
            or entry.bonds
            or entry.bodies
            or cut.marks.get(index) not in (Mark.SYSTEM, Mark.PINNED)
        ):
            return index
    return cut.end


class _LaidOut(NamedTuple):
    """A cut in the form that each call until the next one copies."""

    cut: Cut
    kept: list[int]
    marks: bytearray

    @property
    def nbytes(self) -> int:
        carried = self.cut.carried
        return len(self.marks) + 16 * self.cut.used + (0 if carried is None else carried.nbytes)


_BEFORE_ANY_CUT = _LaidOut(Cut(), [], bytearray())
