"""Changes the start of the context as rarely as possible, so that prompt caches keep hitting.

`cuts` finds when to cut. This module says what a cut keeps: the newest messages that fill `refill`
of the free room, with old tool results shortened to stubs before any message is dropped.
"""

from array import array
from dataclasses import fields
from functools import partial
from operator import attrgetter

from ctxsvc._core.cuts import Replay
from ctxsvc._core.marks import between, mark_the_rest, total
from ctxsvc.base.inline import spend
from ctxsvc.history import default_recall, handles, summaries
from ctxsvc.history.choice import Choice
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import Edit
from ctxsvc.history.cut import Cutter, Overflow, Thinned, spend_on_cut
from ctxsvc.history.decisions import UNDECIDED, Mark
from ctxsvc.history.options import StableOptions
from ctxsvc.history.request import Request
from ctxsvc.history.rooms import Rooms
from ctxsvc.history.shorten import shorten_bodies

_own_options = attrgetter(
    *(f"stable.{field.name}" for field in fields(StableOptions)),
    "summary_share",
    "summary_max_tokens",
)
_CUT, _RECENT = Mark.CUT, Mark.RECENT  # an enum is slow to look in


def choose(conversation: Conversation, request: Request, rooms: Rooms) -> Choice:
    options = request.options
    given_summary = None if options.stable.summarize else request.summary
    thin = partial(_thin, conversation, request)
    cutter = Cutter(thin, _own_options(options), given_summary, options.stable.refill)
    less = rooms
    # Whoever names this strategy is promised that it adds no message.
    if request.strategy == "auto" and default_recall.is_on(request):
        less = default_recall.history_rooms(conversation, rooms)
    cut, choice = Replay(
        conversation, request, less, cutter, overdraft=rooms.now - less.now
    ).last_cut()
    if cut.set_aside:
        covers = choice.marks.rfind(UNDECIDED) + 1 if options.stable.summarize else 0
        made = summaries.summary_of(conversation, request, covers, cut.set_aside, made_at=cut.end)
        choice = summaries.with_summary(conversation, choice, made)
    if cut.end and less.now < rooms.now:
        can_fetch = handles.is_offered(request.tools)
        choice = default_recall.with_blocks(conversation, cut, choice, rooms, less, can_fetch)
    mark_the_rest(choice.marks, _CUT)
    return choice


def _thin(conversation: Conversation, request: Request, overflow: Overflow) -> Thinned:
    if conversation.results:
        spend_on_cut(conversation, overflow)
    spend(len(overflow.candidates))
    budget, candidates, earlier = overflow.budget, overflow.candidates, overflow.earlier
    options = request.options.stable
    costs, stubs = _stubs(conversation, options.old_result_tokens, budget.end)
    target = for_summary = 0
    if not budget.is_tight:
        target = overflow.refilled(options.refill)
        may_summarize = options.summarize or request.summary
        if may_summarize and (overflow.has_gaps or total(costs, candidates) > target):
            for_summary = min(target, _summary_allowance(conversation, request, budget.free))

    for index, shortest in reversed(list(budget.neighbours.items())):
        longer = shortest.saved - (stubs[index].saved if index in stubs else 0)
        if longer <= target - for_summary:
            target -= longer
            del budget.neighbours[index]
            budget.neighbours |= {index: stubs[index]} if index in stubs else {}

    window = budget.window(costs)
    dropped = window.fill(candidates, target - for_summary, _RECENT)
    taken = window.taken()
    if not stubs:
        return Thinned(taken, {}, for_summary)
    shortened = list(filter(stubs.__contains__, taken))
    if not dropped:
        # Stubs alone made room, so the newest results stay whole for as long as it lasts.
        spare = target - for_summary - window.used
        while shortened and shortened[-1] not in earlier.edits:
            if (spare := spare - stubs[shortened[-1]].saved) < 0:
                break
            shortened.pop()
    return Thinned(taken, {index: stubs[index] for index in shortened}, for_summary)


def _summary_allowance(conversation: Conversation, request: Request, free: int) -> int:
    if request.options.stable.summarize:
        return summaries.allowance(request.options, free)
    return summaries.reuse_allowance(conversation, request, free)


def _stubs(conversation: Conversation, cap: int, end: int) -> tuple["array[int]", dict[int, Edit]]:
    """Each message's cost with its results shortened as old ones, and the edits that do it.

    They cover the first `end` messages at least. Each is worked out once, unless it is regrouped.
    """
    if not conversation.results:
        return conversation.costs_without_thinking, {}
    key = "stubs", cap
    start, costs, edits = conversation.memo.get(key) or (0, array("q"), dict[int, Edit]())
    del costs[start:]
    costs += conversation.costs_without_thinking[start:end]
    for index in between(conversation.results, start, end):
        edits.pop(index, None)
        if edit := shorten_bodies(conversation.bodies(index), cap, conversation.format.count):
            edits[index] = edit
            costs[index] -= edit.saved
    settled = max(start, min(end, conversation.settled))
    conversation.memo.put(key, (settled, costs, edits), rests_on=settled)
    return costs, edits
