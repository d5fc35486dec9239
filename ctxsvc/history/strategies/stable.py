"""Changes the start of the context as rarely as possible, so that prompt caches keep hitting.

The history is replayed, with a check for overflow wherever a request was sent. An overflow makes a
deep cut, and until the next one messages are only appended. The result depends on the arguments
alone; the last cut is remembered only so that the replay need not start again from the top.
"""

from array import array
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field, replace
from typing import Any

from ctxsvc._core.window import fill_blanks
from ctxsvc.base.cancellation import checkpoint
from ctxsvc.history import summarize
from ctxsvc.history.budget import Budget, between, too_small
from ctxsvc.history.conversation.conversation import Conversation, last_before
from ctxsvc.history.conversation.entry import MODEL, Edit
from ctxsvc.history.decisions import Mark
from ctxsvc.history.selection import Ask, Plan
from ctxsvc.history.shorten import shorten_bodies

_MANY_CUTS = 4


@dataclass(slots=True)
class Cut:
    """What was left of the first `end` messages."""

    end: int = 0
    kept: list[int] = field(default_factory=list)
    edits: dict[int, Edit] = field(default_factory=dict)
    marks: bytearray = field(default_factory=bytearray)
    used: int = 0  # with the summary's allowance, and without any thinking
    summary_allowance: int = 0
    shortfall: int = 0
    kept_cost: int = 0
    first_change: int = 0  # the first message dropped or edited since the last reply

    def copy(self) -> "Cut":
        return replace(self, marks=self.marks.copy())


def plan_stable(conversation: Conversation, ask: Ask, room: int) -> Plan:
    size = len(conversation)
    cut = Replay(conversation, ask, room).last_cut()
    if cut.shortfall and cut.end == size:
        raise too_small(ask.max_tokens or 0, cut.shortfall)
    kept = cut.kept + between(conversation.present, cut.end, size).tolist()
    tail = fill_blanks(conversation.blank_marks[cut.end :], Mark.FITS)
    plan = Plan("stable", kept, cut.marks + tail, dict(cut.edits), stale_before=cut.end)
    running = conversation.running_costs
    plan.kept_cost = cut.kept_cost + running[size] - running[cut.end]
    if cut.summary_allowance:
        covers = cut.marks.rfind(0) + 1 if ask.options.stable.summarize else 0
        summary, plan.warnings = summarize.summary_of(
            conversation, ask, covers, cut.summary_allowance, made_at=cut.end
        )
        summarize.place(conversation, plan, summary)
        if plan.summary:
            plan.stale_before = max(cut.end, plan.summary.made_at)
    plan.marks = fill_blanks(plan.marks, Mark.CUT)

    plan.unchanged_before = previous_request = _last_reply_turn(conversation, size)
    if cut.end > previous_request:
        plan.unchanged_before = min(previous_request, cut.first_change)
    held = conversation.open_reply(previous_request)
    if 0 <= held < plan.stale_before and held != conversation.open_reply(size):
        plan.unchanged_before = min(plan.unchanged_before, held)
    if plan.summary and plan.summary.made_at > previous_request:
        plan.unchanged_before = min(plan.unchanged_before, plan.summary_place)
    return plan


def _last_reply_turn(conversation: Conversation, end: int) -> int:
    """Only a reply proves that a request was sent. After tool results, one only may have been."""
    turn = last_before(conversation.turns, end)
    while turn > 0 and conversation.entries[turn].role is not MODEL:
        turn = last_before(conversation.turns, turn)
    return max(0, turn)


class Replay:
    def __init__(self, conversation: Conversation, ask: Ask, room: int) -> None:
        self.conversation = conversation
        self.ask = ask
        self.room = room
        self.options = options = ask.options
        given = None if options.stable.summarize else ask.summary
        sizes = options.summary_share, options.summary_max_tokens
        self.key = "cut", room, ask.pins, options.stable, options.preserve_system, sizes, given

    def last_cut(self) -> Cut:
        conversation, size = self.conversation, len(self.conversation)
        cut: Cut = conversation.recall(self.key) or Cut()
        if (turn := self._next_overflow(cut)) is not None:
            cut, cuts = cut.copy(), 0
            while turn is not None:
                checkpoint()
                cut, cuts = self._cut(cut, turn), cuts + 1
                turn = self._next_overflow(cut)
                if cuts == _MANY_CUTS:
                    # With too much that is required, every turn is a cut and the last one fails.
                    Budget(conversation, self.ask, self.room, size).check(self.ask)
            conversation.remember(self.key, cut.end, cut)
        if self._used(cut, size) <= self.room:
            return cut
        # The end is not a turn until a reply follows it, so its cut is remembered apart.
        last: Cut | None = conversation.recall((self.key, "end"))
        if last is None or last.end != size:
            last = self._cut(cut.copy(), size)
            conversation.remember((self.key, "end"), size, last)
        return last

    def _used(self, cut: Cut, end: int) -> int:
        conversation = self.conversation
        used = cut.used + conversation.running_costs[end] - conversation.running_costs[cut.end]
        held = conversation.open_reply(end)
        return used + (conversation.thinking_cost(held) if held < cut.end else 0)

    def _next_overflow(self, cut: Cut) -> int | None:
        turns, running = self.conversation.turns, self.conversation.running_costs
        place = bisect_right(turns, cut.end)
        # Thinking that the cut had to hold counts until the next reply.
        while place < len(turns) and 0 <= self.conversation.open_reply(turns[place]) < cut.end:
            if self._used(cut, turns[place]) > self.room:
                return turns[place]
            place += 1
        first_over = bisect_right(running, running[cut.end] + self.room - cut.used)
        place = max(place, bisect_left(turns, first_over))
        return turns[place] if place < len(turns) else None

    def _cut(self, earlier: Cut, end: int) -> Cut:
        """Takes over the earlier cut's marks, since a copy at each cut would be quadratic."""
        conversation, refill = self.conversation, self.options.stable.refill
        marks, dropped_earlier = earlier.marks, 0 in earlier.marks
        for index in earlier.kept:
            marks[index] = 0
        marks += conversation.blank_marks[earlier.end : end]
        budget = Budget(conversation, self.ask, self.room, end, refill, marks)
        sent = earlier.kept + between(conversation.present, earlier.end, end).tolist()
        optional = array("q", [index for index in sent if not budget.marks[index]])
        costs, stubs = self._stubs(end)
        target = 0 if budget.is_tight else int(budget.free * refill)
        spare = target - sum(map(costs.__getitem__, optional))
        allowance = 0
        if not budget.is_tight and (spare < 0 or dropped_earlier):
            allowance = min(target, self._summary_allowance(budget.free))
        window = budget.window(costs)
        spare = target - allowance
        dropped_some = window.fill(optional, spare, Mark.RECENT)
        taken = window.taken()
        shortened = [index for index in taken if index in stubs]
        spare -= window.used
        # Results are shortened from the oldest on, and no further than is needed.
        while shortened and not dropped_some and shortened[-1] not in earlier.edits:
            if stubs[shortened[-1]].saved > spare:
                break
            spare -= stubs[shortened.pop()].saved
        edits = budget.edits | {index: stubs[index] for index in shortened}
        kept = sorted(budget.required + taken)
        used = allowance + sum(map(conversation.costs_without_thinking.__getitem__, kept))
        used -= sum(edit.saved for edit in edits.values())
        cut = Cut(end, kept, edits, budget.marks, used, allowance, budget.shortfall)
        cut.kept_cost = sum(map(conversation.costs.__getitem__, kept))
        cut.first_change = self._first_change(earlier, sent, cut)
        if earlier.end > _last_reply_turn(conversation, end):
            cut.first_change = min(cut.first_change, earlier.first_change)
        return cut

    def _first_change(self, earlier: Cut, sent: list[int], cut: Cut) -> int:
        if earlier.summary_allowance or cut.summary_allowance:
            sent = sorted({*sent, max(0, cut.marks.find(0))})
        thinkers, held = self.conversation.thinkers, self.conversation.open_reply(cut.end)
        for index in sent:
            stripped = index in thinkers and earlier.end <= index != held
            if stripped or not cut.marks[index] or cut.edits.get(index) != earlier.edits.get(index):
                return index
        return cut.end

    def _summary_allowance(self, free: int) -> int:
        if self.options.stable.summarize:
            return summarize.allowance(self.options, free)
        return summarize.reuse_allowance(self.conversation, self.ask, free)

    def _stubs(self, end: int) -> tuple["array[int]", dict[int, Edit]]:
        """Each message's cost with its results shortened as old ones, and the edits that do it."""
        conversation, cap = self.conversation, self.options.stable.old_result_tokens
        held: Any = conversation.recall(("stubs", cap)) or (0, array("q"), {})
        start, costs, stubs = held
        del costs[start:]
        costs += conversation.costs_without_thinking[start:end]
        for index in range(start, end):
            if conversation.entries[index].bodies:
                stubs.pop(index, None)
                edit = shorten_bodies(conversation.bodies(index), cap, conversation.format.count)
                if edit and costs[index] >= 0:
                    stubs[index] = edit
                    costs[index] -= edit.saved
        settled = max(start, min(end, conversation.settled))
        conversation.remember(("stubs", cap), settled, (settled, costs, stubs))
        return costs, stubs
