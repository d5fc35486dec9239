"""Fills the budget with what best answers the query."""

from array import array

import numpy as np

from ctxsvc._core.signals import add_up, pick
from ctxsvc._core.window import fill_blanks
from ctxsvc.history import summarize
from ctxsvc.history.budget import Budget
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.message_index import WEIGHTS
from ctxsvc.history.decisions import Mark, Scores
from ctxsvc.history.selection import Ask, Plan
from ctxsvc.history.semantic import cosines

_TAIL_SHARE = 0.25


def plan_recall(conversation: Conversation, ask: Ask, room: int) -> Plan:
    """With no query, the newest request is the query."""
    size = len(conversation)
    budget = Budget(conversation, ask, room, size)
    budget.check(ask)
    free, summary = budget.free, None
    warnings: list[str] = []
    if ask.summary:
        most = summarize.reuse_allowance(conversation, ask, free)
        summary, warnings = summarize.summary_of(conversation, ask, 0, most, made_at=size)
        free -= summarize.cost_of(conversation, summary) if summary else 0
    window = budget.window()
    tail = conversation.others[max(0, len(conversation.others) - ask.options.recall.keep_recent) :]
    window.fill(tail, int(free * _TAIL_SHARE), Mark.RECENT)

    newest = conversation.requests[-1] if conversation.requests else -1
    request = conversation.entries[newest].text if newest >= 0 else ""
    query = ask.query or request
    asked_in = newest if query in request else -1
    rows = conversation.index().signals(query, asked_in)
    if ask.embedder is not None:
        texts = [entry.text for entry in conversation.entries]
        if (meaning := cosines(ask.embedder, texts, query, warnings)) is not None:
            if asked_in >= 0:
                meaning[asked_in] = 0
            # Models differ in the range they use, so the median becomes 0 and the best 1.
            meaning = np.maximum(meaning - np.median(meaning), 0)
            meaning /= max(float(meaning.max()), 1e-9)
            rows["meaning"] = array("f", meaning.tobytes())
    window.fill_best(add_up(rows, WEIGHTS, size), free, Mark.RELEVANT)

    plan = Plan("recall", window.marked(), budget.marks, budget.edits, warnings=warnings)
    if not conversation.thinkers:
        plan.kept_cost = budget.required_cost + window.used
    shown = list(range(size)) if ask.explain else plan.kept.copy()
    plan.scores = Scores(tuple(rows), shown, pick(rows, WEIGHTS, shown))
    plan.stale_before = size
    summarize.place(conversation, plan, summary)
    plan.marks = fill_blanks(plan.marks, Mark.OUTRANKED)
    return plan
