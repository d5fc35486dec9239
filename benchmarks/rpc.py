"""Stateless calls through `ctxsvc.Client`, beside RPCs that do no work on the same server."""

from functools import partial

import numpy as np

import ctxsvc
from benchmarks import select_stream
from benchmarks.card_peers import NOW, sample_cards
from benchmarks.chats import chat
from benchmarks.report import Report
from benchmarks.served import Served, served
from benchmarks.timing import Fresh, Work, medians
from ctxsvc.client.calls.columns import CHUNK_ROWS
from ctxsvc.wire.columns import write_request

BUDGET = 400


def run(report: Report) -> None:
    with served() as server, ctxsvc.Client(server.address) as client:
        with report.table("one caller"):
            _small(report, server, client)
            _bulk(report, server, client)
        with report.table(select_stream.TITLE):
            select_stream.measure(report, server)


def _small(report: Report, server: Served, client: ctxsvc.Client) -> None:
    messages, cards = chat(20), sample_cards(100)
    select = partial(client.select, max_tokens=BUDGET)
    assert select(messages) == ctxsvc.select(messages, max_tokens=BUDGET)
    assert (client.score_cards(*cards, now=NOW) == ctxsvc.score_cards(*cards, now=NOW)).all()

    cases: dict[str, Work] = {
        "Select, 20 messages sent before": partial(select, messages),
        "Select, 20 messages never seen": Fresh(partial(chat, 20), select),
        "Score 100 cards": partial(client.score_cards, *cards, now=NOW),
    }
    took = medians({**cases, "no-op": server.no_op()}, rounds=60)
    for work in cases:
        report.costlier(work, took[work], "a no-op", took["no-op"])


def _bulk(report: Report, server: Served, client: ctxsvc.Client) -> None:
    cards = sample_cards(1_000_000)
    starts = range(0, cards.size, CHUNK_ROWS)

    def no_work(method: str, reply_bytes: int) -> list[bytes]:
        """Any client must copy its arrays into messages, so the floor does that too."""
        chunks = (write_request(cards.rows(start, start + CHUNK_ROWS), b"") for start in starts)
        call = server.channel.stream_stream(f"/Floor/{method}")
        return list(call(chunks, timeout=30, metadata=[("reply-bytes", str(reply_bytes))]))

    score = partial(client.score_cards, *cards, now=NOW)
    bottom = partial(client.rank_cards, *cards, now=NOW, limit=1000)
    assert np.array_equal(score(), ctxsvc.score_cards(*cards, now=NOW))
    assert np.array_equal(bottom().indexes, ctxsvc.rank_cards(*cards, now=NOW, limit=1000).indexes)
    pairs = {
        "Score 1M cards": (score, partial(no_work, "Echo", 8 * cards.size // len(starts))),
        "Bottom 1,000 of them": (bottom, partial(no_work, "Swallow", 16_000)),
    }
    for work, (ours, floor) in pairs.items():
        took = medians({"ours": ours, "floor": floor}, rounds=15)
        report.costlier(work, took["ours"], "the same bytes, no work", took["floor"])
