"""How much of what a question needs is kept, how fast, and what a summary holds on to.

The questions and their evidence labels are LoCoMo's (Maharana et al., 2024).
"""

import json
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from statistics import fmean
from typing import Any
from unittest.mock import patch

import ctxsvc
from benchmarks import long_replies
from benchmarks.recall_peers import Bm25s, newest, packed
from benchmarks.report import Report, Skip
from benchmarks.samples import Json, sample_path, tau_bench
from benchmarks.timing import medians
from ctxsvc.adapters.models.table import builtin_models
from ctxsvc.adapters.models.tokenizers import openai_encoding
from ctxsvc.adapters.providers.reader import Reader
from ctxsvc.base.cache import ByteCache
from ctxsvc.base.limits import DEFAULT_LIMITS
from ctxsvc.history.conversation.message_index import WEIGHTS
from ctxsvc.history.planner import plan
from ctxsvc.history.request import Request
from ctxsvc.history.strategies import STRATEGIES

BUDGETS = (1000, 2000, 4000)
JUDGED = 2000
EMBEDDER = "Xenova/all-MiniLM-L6-v2"

# Booking codes, flight numbers, and user and payment ids.
_IDENTIFIER = re.compile(r"\b(?:(?=\w*\d)(?=\w*[A-Za-z])\w{6,}|[A-Z]{6})\b")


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
    with report.table("evidence kept at 1,000 / 2,000 / 4,000 tokens, judged at 2,000"):
        keywords = _strategies(report, chats)
    with report.table("evidence sent in 8,000 tokens, with 600 of other prose in each reply"):
        long_replies.measure(report, records)
    with report.table("what each signal adds at 2,000 tokens"):
        _signals(report, chats, keywords)
    with report.table(f"with the embedder {EMBEDDER}"):
        _embedder(report, chats, keywords)
    with report.table("scoring and packing 2,000 tokens with the index built, for each query"):
        _speed(report, max(chats, key=lambda chat: len(chat.messages)))
    with report.table("identifiers that later turns of tau-bench use, kept from the first half"):
        _summaries(report, tau_bench())


def _recall(chats: list[_Chat], choose: Chooser, budget: int) -> float:
    """The mean over questions of the percentage of their evidence that is kept."""
    shares = []
    for chat in chats:
        for question, evidence in chat.questions:
            kept = choose(chat, question, budget)
            assert sum(chat.costs[row] for row in kept) <= budget
            shares.append(len(evidence.intersection(kept)) / len(evidence))
    return 100 * fmean(shares)


def _curve(chats: list[_Chat], choose: Chooser) -> dict[int, float]:
    return {budget: _recall(chats, choose, budget) for budget in BUDGETS}


def _shown(curve: dict[int, float]) -> str:
    return " / ".join(f"{share:.1f}" for share in curve.values()) + "%"


def _ours(chat: _Chat, query: str, budget: int, **options: Any) -> list[int]:
    selection = ctxsvc.select(chat.messages, max_tokens=budget, query=query, **options)
    assert not selection.warnings, selection.warnings
    return selection.kept


def _bm25s(variant: int, chat: _Chat, query: str, budget: int) -> list[int]:
    return packed(chat.peers[variant].order(query), chat.costs, budget)


def _strategies(report: Report, chats: list[_Chat]) -> float:
    curves = {name: _curve(chats, partial(_ours, strategy=name)) for name in STRATEGIES}
    for name, curve in curves.items():
        target = 90.2 if name == "recall" else None
        report.add(name, curve[JUDGED], "%", ours=_shown(curve), at_least=target)
    ours = curves["recall"]
    variants = [_curve(chats, partial(_bm25s, variant)) for variant in (0, 1)]
    peers = (
        ("the newest", _curve(chats, lambda chat, _, budget: newest(chat.costs, budget)), None),
        ("bm25s", max(variants, key=lambda curve: curve[JUDGED]), 12),
    )
    for rival, curve, target in peers:
        lead, peer = ours[JUDGED] - curve[JUDGED], f"{rival}: {_shown(curve)}"
        work = f"recall's lead over {rival}"
        report.add(work, lead, " points", ours=_shown(ours), peer=peer, at_least=target)
    return ours[JUDGED]


def _signals(report: Report, chats: list[_Chat], keywords: float) -> None:
    for signal in [name for name in WEIGHTS if name != "meaning"]:
        with patch.dict(WEIGHTS, {signal: 0.0}):
            without = _recall(chats, _ours, JUDGED)
        ours, peer = f"{keywords:.1f}%", f"without it: {without:.1f}%"
        report.add(signal, keywords - without, " points", ours=ours, peer=peer, at_least=0.1)


def _embedder(report: Report, chats: list[_Chat], keywords: float) -> None:
    try:
        embedder = ctxsvc.OnnxEmbedder(EMBEDDER)
    except ctxsvc.Error as error:
        raise Skip(f"it did not load ({error})") from None
    curve = _curve(chats, partial(_ours, embedder=embedder))
    gain, peer = curve[JUDGED] - keywords, f"no model: {keywords:.1f}%"
    report.add("recall's gain", gain, " points", ours=_shown(curve), peer=peer, at_least=1.5)
    curve = _curve(chats, partial(_ours, embedder=embedder, strategy="relevance"))
    report.add("relevance", curve[JUDGED], "%", ours=_shown(curve))


def _planner(messages: list[ctxsvc.Message]) -> Callable[[str], list[int]]:
    reader = Reader(builtin_models(), ByteCache(2**28), DEFAULT_LIMITS)
    conversation = reader.borrow(messages, None, None, None).conversation
    return lambda query: plan(conversation, Request(max_tokens=JUDGED, query=query)).kept


def _speed(report: Report, chat: _Chat) -> None:
    messages, costs = chat.messages[:600], chat.costs[:600]
    queries = [question for question, _ in chat.questions[::3]]
    texts = [message.content for message in messages]
    plain, compiled, ours = Bm25s(texts), Bm25s(texts, "numba"), _planner(messages)
    for query in queries:
        assert ours(query) == ctxsvc.select(messages, max_tokens=JUDGED, query=query).kept
    count = round(JUDGED / fmean(costs))
    peers: dict[str, Callable[[str], list[int]]] = {
        "bm25s retrieve": lambda query: plain.retrieve(query, count),
        "bm25s retrieve on numba": lambda query: compiled.retrieve(query, count),
        "bm25s raw scores, sorted and packed": lambda q: packed(plain.order(q), costs, JUDGED),
    }
    large = _planner(list(islice(cycle(chat.messages), 100_000)))

    def ask_all(answer: Callable[[str], list[int]]) -> list[list[int]]:
        return [answer(query) for query in queries]

    rivals = {"ours": ours, "large": large, **peers}
    totals = medians({name: partial(ask_all, answer) for name, answer in rivals.items()}, rounds=9)
    took = {name: total / len(queries) for name, total in totals.items()}
    for peer in peers:
        report.faster("600 messages", took["ours"], peer, took[peer], 1)
    report.costlier("100,000 messages", took["large"], "600 messages", took["ours"], 200)


def _summaries(report: Report, conversations: list[list[Json]]) -> None:
    for most in (100, 200, 400):
        found = sum(
            (_identifiers_kept(messages, most) for messages in conversations), Counter[str]()
        )
        share = {name: 100 * found[name] / found["needed"] for name in ("summary", "head", "tail")}
        report.add(
            f"Up to {most} tokens, {found['needed']} identifiers",
            share["summary"] - max(share["head"], share["tail"]),
            " points",
            ours=f"{share['summary']:.1f}%",
            peer=f"the start: {share['head']:.1f}%, the end: {share['tail']:.1f}%",
        )


def _identifiers_kept(messages: list[Json], most: int) -> Counter[str]:
    options = {"summary": {"summary_threshold": 0, "keep_recent": 0}, "summary_max_tokens": most}
    half = messages[: len(messages) // 2]
    summary = ctxsvc.select(half, strategy="summary", options=options).summary
    if summary is None:
        return Counter()
    source = _text(messages[1 : summary.covers])
    later = _text([turn for turn in messages[len(half) :] if turn["role"] != "tool"])
    needed = set(_IDENTIFIER.findall(source)) & set(_IDENTIFIER.findall(later))
    tokens = openai_encoding("o200k_base").count
    sizes, room = range(1, len(source) + 1), tokens(summary.text)
    head = bisect_right(sizes, room, key=lambda size: tokens(source[:size]))
    tail = bisect_right(sizes, room, key=lambda size: tokens(source[-size:]))
    texts = {"summary": summary.text, "head": source[:head], "tail": source[len(source) - tail :]}
    kept = {name: sum(word in text for word in needed) for name, text in texts.items()}
    return Counter(kept | {"needed": len(needed)})


def _text(messages: list[Json]) -> str:
    parts = []
    for message in messages:
        parts += [message.get("content") or ""]
        parts += [call["function"]["arguments"] for call in message.get("tool_calls") or ()]
    return "\n".join(filter(None, parts))
