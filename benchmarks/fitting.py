"""`fit` on agents' histories that it has never seen, beside only counting their tokens."""

from collections.abc import Callable
from functools import partial
from itertools import count

import ctxsvc
from benchmarks.agent import recorded_runs
from benchmarks.report import Report
from benchmarks.samples import Json, sample_path
from benchmarks.timing import Fresh, medians
from ctxsvc.adapters.files.conversations import read_conversations
from ctxsvc.history.saving.levels import LEVELS

MODEL = "gpt-5"
BUDGETS = {"no budget": None, "24,000 tokens": 24_000}

_salts = count()


def run(report: Report) -> None:
    logs = list(read_conversations(sample_path("billed_runs/claude-code.jsonl")))
    histories = [each.messages for each in (*recorded_runs()[::3], *logs[:6])]

    def on_unseen(call: Callable[[list[Json]], object]) -> Fresh:
        return Fresh(lambda: list(map(_unseen, histories)), lambda new: list(map(call, new)))

    fits = {
        f"`{level}`, {name}": on_unseen(partial(_fit, budget, level))
        for name, budget in BUDGETS.items()
        for level in LEVELS
    }
    counting = on_unseen(partial(ctxsvc.count_tokens, model=MODEL))
    totals = medians({**fits, "counting": counting}, rounds=3)
    took = {name: total / len(histories) for name, total in totals.items()}
    with report.table("`fit` on a history never seen"):
        for work in fits:
            report.costlier(work, took[work], "counting", took["counting"], at_most=4)


def _unseen(messages: list[Json]) -> list[Json]:
    """One mark for all, so that results which repeat each other still do."""
    salt = next(_salts)
    return [old | {"content": f"{old['content'] or ''} {salt}"} for old in messages]


def _fit(budget: int | None, level: str, messages: list[Json]) -> object:
    return ctxsvc.fit({"model": MODEL, "messages": messages}, budget, save=level)
