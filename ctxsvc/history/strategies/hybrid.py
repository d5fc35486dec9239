"""Sliding window, relevance and summary, alone or combined. They fit their budget alike."""

from array import array
from dataclasses import dataclass, field

import numpy as np

from ctxsvc._core.window import fill_blanks
from ctxsvc.history import summarize
from ctxsvc.history.budget import Budget, between
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.decisions import Mark, Scores
from ctxsvc.history.selection import Ask, Plan
from ctxsvc.history.semantic import cosines

_FEWEST_TO_SUMMARIZE = 5


@dataclass(slots=True)
class Candidates:
    recent: "array[int]" = field(default_factory=lambda: array("q"))
    relevant: "array[int]" = field(default_factory=lambda: array("q"))
    summary_covers: int = 0
    scores: Scores | None = None
    warnings: list[str] = field(default_factory=list)


def plan_hybrid(conversation: Conversation, ask: Ask, room: int, strategy: str) -> Plan:
    size, options = len(conversation), ask.options
    budget = Budget(conversation, ask, room, size)
    budget.check(ask)
    found = Candidates()
    combined = strategy == "combined"
    if combined or strategy == "sliding_window":
        found.recent = _newest(conversation.others, options.sliding_window.window_size)
    if combined or strategy == "relevance":
        _add_relevant(conversation, ask, found)
    if strategy == "summary" or (combined and size > options.adaptive_threshold_high):
        _add_summary(conversation, ask, found)
    order = found.recent
    if found.relevant:
        order = array("q", sorted({*found.recent, *found.relevant}))
    if combined:
        order = array("q", sorted(order, key=lambda i: conversation.entries[i].importance))

    summary = None
    if found.summary_covers or ask.summary:
        most = summarize.reuse_allowance(conversation, ask, budget.free)
        if found.summary_covers:
            most = max(most, summarize.allowance(options, budget.free))
        summary, warnings = summarize.summary_of(
            conversation, ask, found.summary_covers, most, made_at=size
        )
        found.warnings += warnings
    window = budget.window()
    free = budget.free - (summarize.cost_of(conversation, summary) if summary else 0)
    unreached = window.fill(order, free, Mark.RECENT)
    marks = budget.marks
    for index in set(found.relevant).difference(found.recent):
        if marks[index] == Mark.RECENT:
            marks[index] = Mark.RELEVANT
    plan = Plan(strategy, sorted(budget.required + window.taken()), marks, budget.edits)
    plan.scores, plan.warnings = found.scores, found.warnings
    summarize.place(conversation, plan, summary)
    for index in order[:unreached]:
        marks[index] = marks[index] or Mark.OVER_BUDGET
    plan.marks = fill_blanks(marks, Mark.NOT_CANDIDATE)
    if len(plan.kept) < size or conversation.repairs or conversation.running_costs[-1] > room:
        plan.stale_before = size
    return plan


def _newest(indexes: "array[int]", count: int) -> "array[int]":
    return indexes[max(0, len(indexes) - count) :]


def _add_recent(found: Candidates, indexes: "array[int]") -> None:
    found.recent = array("q", sorted({*found.recent, *indexes})) if found.recent else indexes


def _add_relevant(conversation: Conversation, ask: Ask, found: Candidates) -> None:
    size, options = len(conversation), ask.options.relevance
    if not ask.query:
        _add_recent(found, _newest(conversation.present, options.top_k))
        return
    similarity = np.empty(size)
    semantic = None
    if ask.embedder is not None:
        texts = [entry.text for entry in conversation.entries]
        semantic = cosines(ask.embedder, texts, ask.query, found.warnings)
    if semantic is None:
        conversation.word_sets().jaccard(ask.query, similarity)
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
    shown = np.arange(size) if ask.explain else top
    values = np.empty((len(shown), 2), np.float32)
    values[:, 0], values[:, 1] = recency[shown], similarity[shown]
    found.scores = Scores(("recency", "similarity"), shown.tolist(), values.ravel().tolist())


def _add_summary(conversation: Conversation, ask: Ask, found: Candidates) -> None:
    """Messages that an earlier summary covers are not counted again."""
    size, options = len(conversation), ask.options.summary
    start = ask.summary.covers if ask.summary else 0
    others = between(conversation.others, start, size)
    older = len(others) - options.keep_recent
    if size - start <= options.summary_threshold:
        _add_recent(found, between(conversation.present, start, size))
    elif 0 < older < _FEWEST_TO_SUMMARIZE and ask.summary is None:
        _add_recent(found, _newest(conversation.present, options.summary_threshold // 2))
    else:
        _add_recent(found, _newest(others, options.keep_recent))
        found.summary_covers = others[older - 1] + 1 if older > 0 else 0
