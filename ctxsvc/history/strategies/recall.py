"""Fills the budget with what best answers the query."""

from array import array

import numpy as np

from ctxsvc._core.signals import add_up, pick
from ctxsvc._core.window import fill_blanks
from ctxsvc.history import summaries
from ctxsvc.history.budget import Budget
from ctxsvc.history.choice import Change, Choice
from ctxsvc.history.conversation.conversation import Conversation, newest
from ctxsvc.history.conversation.message_index import WEIGHTS
from ctxsvc.history.decisions import Mark, Scores
from ctxsvc.history.request import Request
from ctxsvc.history.semantic import cosines

_TAIL_SHARE = 0.25


def choose(conversation: Conversation, request: Request, room: int) -> Choice:
    size = len(conversation)
    if conversation.running_costs[-1] <= room:
        marks = fill_blanks(conversation.blank_marks, Mark.FITS)
        changes = [Change(0, size)] if conversation.faults else []
        return Choice(conversation.present.tolist(), marks, changes=changes)
    budget = Budget(conversation, request, room, size)
    budget.check()
    summary = summaries.NO_SUMMARY
    if request.summary:
        most = summaries.reuse_allowance(conversation, request, budget.free)
        summary = summaries.summary_of(conversation, request, 0, most, made_at=size)
    free, window = budget.free - summary.tokens, budget.window()
    tail = newest(conversation.non_system, request.options.recall.keep_recent)
    window.fill(tail, int(free * _TAIL_SHARE), Mark.RECENT)
    warnings: list[str] = []
    rows = _signals(conversation, request, warnings)
    window.fill_best(add_up(rows, WEIGHTS, size), free, Mark.RELEVANT)

    kept = window.marked()
    shown = list(range(size)) if request.explain else kept.copy()
    choice = Choice(
        kept,
        budget.marks,
        budget.edits,
        [Change(0, size)],
        scores=Scores(tuple(rows), shown, pick(rows, WEIGHTS, shown)),
        warnings=warnings,
        kept_cost=None if conversation.thinkers else budget.required_cost + window.used,
    )
    choice = summaries.with_summary(conversation, choice, summary)
    return choice._replace(marks=budget.final_marks(Mark.OUTRANKED))


def _signals(
    conversation: Conversation, request: Request, warnings: list[str]
) -> dict[str, "array[float]"]:
    """With no query, the newest request is the query."""
    newest_request = conversation.newest_request
    query = request.query or newest_request
    asked_in = (
        conversation.requests[-1] if conversation.requests and query in newest_request else -1
    )
    rows = conversation.index().signals(query, asked_in)
    if request.embedder is not None:
        texts = [entry.text for entry in conversation.entries]
        if (meaning := cosines(request.embedder, texts, query, warnings)) is not None:
            if asked_in >= 0:
                meaning[asked_in] = 0
            # Models differ in the range they use, so the median becomes 0 and the best 1.
            meaning = np.maximum(meaning - np.median(meaning), 0)
            meaning /= max(float(meaning.max()), 1e-9)
            rows["meaning"] = array("f", meaning.tobytes())
    return rows
