"""How much of what a question needs is kept, and how fast.

The questions and their evidence labels are LoCoMo's (Maharana et al., 2024).
"""

import json
from collections.abc import Callable
from functools import partial
from statistics import fmean
from typing import Any

import ctxsvc
from benchmarks.recall_peers import Bm25s, newest, packed
from benchmarks.report import Report, Skip
from benchmarks.samples import Json, sample_path
from benchmarks.timing import medians
from ctxsvc.adapters.models.table import builtin_models
from ctxsvc.adapters.providers.reader import Reader
from ctxsvc.base.cache import ByteCache
from ctxsvc.base.limits import DEFAULT_LIMITS
from ctxsvc.history.planner import plan
from ctxsvc.history.request import Request

BUDGETS = (1000, 2000, 4000)
TIMED_BUDGET = 2000
EMBEDDER = "Xenova/all-MiniLM-L6-v2"


class _Chat:
    def __init__(self, record: Json) -> None:
        self.messages = [ctxsvc.Message(**fields) for fields in record["messages"]]
        self.costs = ctxsvc.count_tokens(self.messages).per_message
        rows = {message.id: row for row, message in enumerate(self.messages)}
        self.questions = [
            (question["text"], {rows[id] for id in question["evidence"]})
            for question in record["questions"]
        ]
        # Whether the speaker's name helps bm25s is measured, not assumed.
        self.peers = [
            Bm25s([message.content for message in self.messages]),
            Bm25s([f"{message.name}: {message.content}" for message in self.messages]),
        ]


Chooser = Callable[[_Chat, str, int], list[int]]


def run(report: Report) -> None:
    records = json.loads(sample_path("recall/locomo_dev.json").read_bytes())
    chats = [_Chat(record) for record in records]
    with report.table("evidence kept"):
        _evidence(report, chats)
    with report.table("speed, with the index built"):
        _speed(report, max(chats, key=lambda chat: len(chat.messages)))


def _recall(chats: list[_Chat], choose: Chooser, budget: int) -> float:
    """The mean over questions of the percentage of their evidence that is kept."""
    shares = []
    for chat in chats:
        for question, evidence in chat.questions:
            kept = choose(chat, question, budget)
            assert sum(chat.costs[row] for row in kept) <= budget
            shares.append(len(evidence.intersection(kept)) / len(evidence))
    return 100 * fmean(shares)


def _ours(chat: _Chat, query: str, budget: int, **options: Any) -> list[int]:
    selection = ctxsvc.select(chat.messages, max_tokens=budget, query=query, **options)
    assert not selection.warnings, selection.warnings
    return selection.kept


def _bm25s(variant: int, chat: _Chat, query: str, budget: int) -> list[int]:
    return packed(chat.peers[variant].order(query), chat.costs, budget)


def _evidence(report: Report, chats: list[_Chat]) -> None:
    def add(name: str, *variants: Chooser) -> None:
        best = {
            budget: max(_recall(chats, each, budget) for each in variants) for budget in BUDGETS
        }
        report.figures(name, {f"{budget:,} tokens": f"{best[budget]:.1f}%" for budget in BUDGETS})

    add("The newest messages", lambda chat, _, budget: newest(chat.costs, budget))
    add("bm25s", partial(_bm25s, 0), partial(_bm25s, 1))
    add("ctxsvc", _ours)
    add("With the embedder", partial(_ours, embedder=local_embedder()))


def local_embedder() -> ctxsvc.Embedder:
    try:
        return ctxsvc.OnnxEmbedder(EMBEDDER)
    except ctxsvc.Error as error:
        raise Skip(f"the embedder did not load ({error})") from None


def _planner(messages: list[ctxsvc.Message]) -> Callable[[str], list[int]]:
    reader = Reader(builtin_models(), ByteCache(2**28), DEFAULT_LIMITS)
    conversation = reader.borrow(messages, None, None, None).conversation
    return lambda query: plan(conversation, Request(max_tokens=TIMED_BUDGET, query=query)).kept


def _speed(report: Report, chat: _Chat) -> None:
    messages, costs = chat.messages[:600], chat.costs[:600]
    queries = [question for question, _ in chat.questions[::3]]
    texts = [message.content for message in messages]
    plain, compiled, ours = Bm25s(texts), Bm25s(texts, "numba"), _planner(messages)
    for query in queries:
        assert ours(query) == ctxsvc.select(messages, max_tokens=TIMED_BUDGET, query=query).kept
    count = round(TIMED_BUDGET / fmean(costs))
    peers: dict[str, Callable[[str], list[int]]] = {
        "bm25s": lambda query: plain.retrieve(query, count),
        "bm25s on numba": lambda query: compiled.retrieve(query, count),
        "bm25s raw scores, sorted and packed": lambda q: packed(
            plain.order(q), costs, TIMED_BUDGET
        ),
    }

    def ask_all(answer: Callable[[str], list[int]]) -> list[list[int]]:
        return [answer(query) for query in queries]

    rivals = {"ours": ours, **peers}
    totals = medians({name: partial(ask_all, answer) for name, answer in rivals.items()}, rounds=9)
    took = {name: total / len(queries) for name, total in totals.items()}
    report.beside_fastest("A query of 600 messages", took)
