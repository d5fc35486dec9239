"""Selecting from a resident session."""

from functools import partial

from langchain_core.messages import BaseMessage, convert_to_messages

import ctxsvc
from benchmarks.chats import chat, sentence
from benchmarks.report import Report
from benchmarks.samples import Json
from benchmarks.timing import Fresh, medians
from benchmarks.trimming import trim
from ctxsvc.adapters.models.table import builtin_models
from ctxsvc.adapters.providers.reader import Reader
from ctxsvc.base import jsontext
from ctxsvc.base.cache import ByteCache
from ctxsvc.base.limits import DEFAULT_LIMITS
from ctxsvc.base.moments import UNKNOWN
from ctxsvc.history.settings import Ask, checked_settings
from ctxsvc.state.scope import Scope
from ctxsvc.state.sessions.session import Session, message_item

BUDGET = 8000


def run(report: Report) -> None:
    with report.table(f"{BUDGET:,} tokens of 10,000 resident messages"):
        _resident(report, chat(10_000))


def _resident(report: Report, messages: list[Json]) -> None:
    reader = Reader(builtin_models(), ByteCache(2**28), DEFAULT_LIMITS)
    session = Session(Scope(tenant="", reader=reader, limits=DEFAULT_LIMITS), "chat")
    bodies = enumerate(map(jsontext.dumps, messages))
    session.apply([message_item(str(row), row, False, UNKNOWN, body) for row, body in bodies], [])
    settings, objects = checked_settings(BUDGET), convert_to_messages(messages)
    counts = dict(zip(map(id, objects), ctxsvc.count_tokens(messages).per_message, strict=True))

    def select(query: str) -> list[bytes]:
        return session.select(Ask(settings, query)).output

    def count_one(message: BaseMessage) -> int:
        return counts[id(message)]

    def count_all(some: list[BaseMessage]) -> int:
        return sum(map(counts.__getitem__, map(id, some)))

    for query in ("", sentence(8)):
        expected = ctxsvc.select(messages, max_tokens=BUDGET, query=query).messages
        assert list(map(jsontext.loads, select(query))) == expected
    peers = {
        "each": partial(trim, objects, BUDGET, count_one),
        "all": partial(trim, objects, BUDGET, count_all),
    }
    ours = {"stable": partial(select, ""), "recall": Fresh(partial(sentence, 8), select)}
    took = medians({**ours, **peers})
    theirs = min(took[name] for name in peers)
    for strategy in ours:
        report.faster(f"`{strategy}`", took[strategy], "trim_messages", theirs)
