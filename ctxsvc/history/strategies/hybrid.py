"""Sliding window, relevance and summary, alone or combined. They fit their budget alike."""

from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from ctxsvc._core.marks import between
from ctxsvc.history import summaries
from ctxsvc.history.budget import Budget
from ctxsvc.history.choice import Change, Choice
from ctxsvc.history.conversation.conversation import Conversation, newest
from ctxsvc.history.decisions import Mark, Scores
from ctxsvc.history.options import Options
from ctxsvc.history.request import Request
from ctxsvc.history.rooms import Rooms
from ctxsvc.search.meaning import similarities

_FEWEST_TO_SUMMARIZE = 5


@dataclass(slots=True)
class Candidates:
    recent: "array[int]" = field(default_factory=lambda: array("q"))
    relevant: "array[int]" = field(default_factory=lambda: array("q"))
    summary_covers: int = 0
    scores: Scores | None = None
    warnings: list[str] = field(default_factory=list)


_Part = Callable[[Conversation, Request, Candidates], None]


def sliding_window(conversation: Conversation, request: Request, rooms: Rooms) -> Choice:
    return _fitted(conversation, request, rooms, [_add_window])


def relevance(conversation: Conversation, request: Request, rooms: Rooms) -> Choice:
    return _fitted(conversation, request, rooms, [_add_relevant])


def summary(conversation: Conversation, request: Request, rooms: Rooms) -> Choice:
    return _fitted(conversation, request, rooms, [_add_summary])


def combined(conversation: Conversation, request: Request, rooms: Rooms) -> Choice:
    parts: list[_Part] = [_add_window, _add_relevant]
    if len(conversation) > request.options.adaptive_threshold_high:
        parts.append(_add_summary)
    return _fitted(conversation, request, rooms, parts, by_importance=True)


def by_length(message_count: int, options: Options) -> str:
    if message_count < options.adaptive_threshold_low:
        return "sliding_window"
    return "relevance" if message_count < options.adaptive_threshold_high else "summary"


def _fitted(
    conversation: Conversation,
    request: Request,
    rooms: Rooms,
    parts: Sequence[_Part],
    by_importance: bool = False,
) -> Choice:
    size, room = len(conversation), rooms.now
    budget = Budget(conversation, request, room, size)
    budget.check()
    found = Candidates()
    for add in parts:
        add(conversation, request, found)
    order = found.recent
    if found.relevant:
        order = array("q", sorted({*found.recent, *found.relevant}))
    if by_importance:
        order = array("q", sorted(order, key=lambda i: conversation.entries[i].importance))

    made = _summary(conversation, request, found.summary_covers, budget.free)
    window, marks = budget.window(), budget.marks
    unreached = window.fill(order, budget.free - made.tokens, Mark.RECENT)
    for index in set(found.relevant).difference(found.recent):
        if marks[index] == Mark.RECENT:
            marks[index] = Mark.RELEVANT
    kept = sorted(budget.required + window.taken())
    is_changed = len(kept) < size or conversation.repairs or conversation.running_costs[-1] > room
    changes = [Change(0, size)] if is_changed else []
    choice = Choice(
        kept, marks, budget.edits, changes, scores=found.scores, warnings=found.warnings
    )
    choice = summaries.with_summary(conversation, choice, made)
    for index in order[:unreached]:
        marks[index] = marks[index] or Mark.OVER_BUDGET
    budget.finish_marks(Mark.NOT_CANDIDATE)
    return choice


def _summary(
    conversation: Conversation, request: Request, covers: int, free: int
) -> summaries.Summarized:
    if not (covers or request.summary):
        return summaries.NO_SUMMARY
    most = summaries.reuse_allowance(conversation, request, free)
    if covers:
        most = max(most, summaries.allowance(request.options, free))
    return summaries.summary_of(conversation, request, covers, most, made_at=len(conversation))


def _add_window(conversation: Conversation, request: Request, found: Candidates) -> None:
    _add_recent(found, newest(conversation.non_system, request.options.sliding_window.window_size))


def _add_recent(found: Candidates, indexes: "array[int]") -> None:
    found.recent = array("q", sorted({*found.recent, *indexes})) if found.recent else indexes


def _add_relevant(conversation: Conversation, request: Request, found: Candidates) -> None:
    size, options = len(conversation), request.options.relevance
    if not request.query:
        _add_recent(found, newest(conversation.present, options.top_k))
        return
    similarity = np.empty(size)
    semantic = None
    if request.embedder is not None:
        texts = [entry.text for entry in conversation.entries]
        semantic = similarities(request.embedder, texts, request.query, found.warnings)
    if semantic is None:
        conversation.word_sets().jaccard(request.query, similarity)
    else:
        similarity[:] = semantic
    similarity *= options.relevance_weight
    recency = np.arange(size) / max(1, size - 1) * options.recency_weight
    ranked = (recency + similarity).argsort(kind="stable")
    if conversation.faults:
        ranked = ranked[np.array(conversation.costs)[ranked] >= 0]
    top = ranked[max(0, len(ranked) - options.top_k) :]
    top.sort()
    found.relevant.frombytes(top.tobytes())
    shown = np.arange(size) if request.explain else top
    values = np.empty((len(shown), 2), np.float32)
    values[:, 0], values[:, 1] = recency[shown], similarity[shown]
    found.scores = Scores(("recency", "similarity"), shown.tolist(), values.ravel().tolist())


def _add_summary(conversation: Conversation, request: Request, found: Candidates) -> None:
    """Messages that an earlier summary covers are not counted again."""
    size, options = len(conversation), request.options.summary
    start = request.summary.covers if request.summary else 0
    others = between(conversation.non_system, start, size)
    older = len(others) - options.keep_recent
    if size - start <= options.summary_threshold:
        _add_recent(found, between(conversation.present, start, size))
    elif 0 < older < _FEWEST_TO_SUMMARIZE and request.summary is None:
        _add_recent(found, newest(conversation.present, options.summary_threshold // 2))
    else:
        _add_recent(found, newest(others, options.keep_recent))
        found.summary_covers = others[older - 1] + 1 if older > 0 else 0
