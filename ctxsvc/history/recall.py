"""Fills the budget with what best answers the query."""

import numpy as np

from ctxsvc.history import summarize
from ctxsvc.history.budget import Budget
from ctxsvc.history.conversation import Conversation
from ctxsvc.history.decisions import Mark, Scores, fill_blanks
from ctxsvc.history.message_index import WEIGHTS
from ctxsvc.history.selection import Ask, Plan
from ctxsvc.history.semantic import cosines

_TAIL_SHARE = 0.25


def plan_recall(conversation: Conversation, ask: Ask, room: int) -> Plan:
    """With no query, the newest request is the query."""
    size = len(conversation)
    budget = Budget(conversation, ask, room, size)
    budget.check(ask)
    free, summary, warnings = budget.free, None, list[str]()
    if ask.summary:
        most = summarize.reuse_allowance(conversation, ask, free)
        summary, warnings = summarize.summary_of(conversation, ask, 0, most, made_at=size)
        free -= summarize.cost_of(conversation, summary) if summary else 0
    window = budget.window()
    tail = conversation.others[max(0, len(conversation.others) - ask.options.recall.keep_recent) :]
    window.fill(tail, int(free * _TAIL_SHARE), Mark.RECENT)

    query = ask.query or ""
    if not query and conversation.requests:
        query = conversation.entries[conversation.requests[-1]].text
    signals = conversation.index().signals(query)
    if ask.embedder is not None:
        texts = [entry.text for entry in conversation.entries]
        if (meaning := cosines(ask.embedder, texts, query, warnings)) is not None:
            # Models differ in the range they use, so the median becomes 0 and the best 1.
            meaning = np.maximum(meaning - np.median(meaning), 0)
            signals["meaning"] = meaning / max(float(meaning.max()), 1e-9)
    total = np.zeros(size, np.float32)
    for name, signal in signals.items():
        if WEIGHTS[name] != 1:
            signal *= WEIGHTS[name]
        total += signal
    window.fill_best(total, free, Mark.RELEVANT)

    plan = Plan("recall", sorted(budget.required + window.taken()), budget.marks, budget.edits)
    shown = np.arange(size) if ask.explain else np.array(plan.kept, np.int64)
    values = np.array([signal[shown] for signal in signals.values()]).T
    plan.scores, plan.warnings = Scores(tuple(signals), shown, values), warnings
    plan.stale_before = size
    summarize.place(conversation, plan, summary)
    plan.marks = fill_blanks(plan.marks, Mark.OUTRANKED)
    return plan
