"""Joins `save` to a strategy, which has nothing to do while the saved history fits."""

from collections.abc import Mapping

from ctxsvc._core.cuts import first_overflow
from ctxsvc._core.marks import fill_blanks
from ctxsvc.base.inline import spend_tokens
from ctxsvc.history import handles
from ctxsvc.history.choice import Change, Choice
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import Edit
from ctxsvc.history.decisions import Mark, fate_of
from ctxsvc.history.request import Request
from ctxsvc.history.rooms import Rooms
from ctxsvc.history.saving.levels import BARS
from ctxsvc.history.saving.rewritten import Rewritten
from ctxsvc.history.saving.timeline import Terms, Timeline
from ctxsvc.history.strategies import Strategy

# Small changes in the system text, such as the date, must not move the cuts.
_FIXED_STEP = 8192


def choose(
    strategy: Strategy, conversation: Conversation, request: Request, rooms: Rooms, fixed: int
) -> Choice:
    terms = _terms(conversation, request, fixed)
    if not strategy.keeps_what_fits:
        return _rewritten(conversation, terms, strategy.choose(conversation, request, rooms))
    timeline, outgrown_at = _replayed(conversation, terms, request.saving.cold_at, rooms)
    if outgrown_at is None:
        return _whole(conversation, timeline)
    choice = strategy.choose(conversation, request, rooms)
    if timeline.changes or outgrown_at != (first_overflow(conversation, rooms) or outgrown_at):
        # Until then it was sent whole, and the strategy's earlier cuts were not made.
        choice = choice._replace(changes=[*choice.changes, Change(0, outgrown_at)])
    return _rewritten(conversation, terms, choice)


def _terms(conversation: Conversation, request: Request, fixed: int) -> Terms:
    saving = request.saving
    terms = Terms(not saving.provider_may_drop, request.pins, conversation.compacted_at)
    if saving.level not in BARS:
        return terms
    return terms._replace(
        bar=BARS[saving.level],
        keep_tools=tuple(request.options.agent.keep_tools),
        can_fetch=handles.is_offered(request.tools),
        prices=conversation.format.prices(),
        is_long=saving.has_long_cache is not False,
        fixed=fixed // _FIXED_STEP * _FIXED_STEP,
    )


def _replayed(
    conversation: Conversation, terms: Terms, cold_at: tuple[int, ...], rooms: Rooms
) -> tuple[Timeline, int | None]:
    key = "timeline", terms
    timeline: Timeline | None = conversation.memo.get(key)
    if timeline is None or not timeline.can_go_on(conversation, cold_at):
        timeline = Timeline(terms)
    try:
        return timeline, timeline.outgrown_at(conversation, cold_at, rooms)
    finally:
        done = timeline.rewritten.indexes
        conversation.memo.put(key, timeline, done[-1] + 1 if done else 0, timeline.nbytes)


def _whole(conversation: Conversation, timeline: Timeline) -> Choice:
    marks, edits = fill_blanks(conversation.blank_marks, Mark.FITS), timeline.rewritten.edits
    for index in edits:
        marks[index] = Mark.REWRITTEN
    for index in timeline.cut_messages:
        marks[index] = Mark.PARTS_CUT if index in edits else Mark.FITS
    return Choice(conversation.present.tolist(), marks, dict(edits), timeline.changes)


def _rewritten(conversation: Conversation, terms: Terms, choice: Choice) -> Choice:
    """Between a strategy's cuts its choice only grows, and so does this."""
    key = "rewritten", terms.may_point, terms.pins, terms.compacted_at
    known: tuple[Mapping[int, Edit], Rewritten] | None = conversation.memo.get(key)
    given, rewritten = known or (choice.edits, Rewritten(terms.may_point, terms.pins, {}))
    if given != choice.edits or choice.kept[: len(rewritten.indexes)] != rewritten.indexes:
        rewritten = Rewritten(terms.may_point, terms.pins, {})
    new = choice.kept[len(rewritten.indexes) :]
    spend_tokens(sum([conversation.costs[index] for index in new]))
    rewritten.extend(conversation, new, choice.edits, {})
    conversation.memo.put(key, (choice.edits, rewritten), len(conversation), rewritten.nbytes)
    for index in rewritten.edits:
        if fate_of(choice.marks[index]) == "kept":
            choice.marks[index] = Mark.REWRITTEN
    return choice._replace(edits=dict(rewritten.edits))
