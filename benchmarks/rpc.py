"""Stateless calls through `ctxsvc.Client`, beside RPCs that do no work on the same server."""

from functools import partial

import numpy as np

import ctxsvc
from benchmarks import select_stream
from benchmarks.card_peers import NOW, sample_cards
from benchmarks.chats import chat
from benchmarks.report import Report
from benchmarks.served import Served, served
from benchmarks.small_calls import small_calls
from benchmarks.timing import Fresh, Work, medians, seconds_of
from ctxsvc.client.calls.columns import CHUNK_ROWS
from ctxsvc.wire.columns import write_request

BUDGET = 400


def run(report: Report) -> None:
    with served() as server, ctxsvc.Client(server.address) as client:
        with report.table("small calls, with the client's encoding and decoding"):
            _small(report, server, client)
        with report.table(select_stream.TITLE):
            select_stream.measure(report, server, client)
        with report.table("1M cards, in chunks"):
            _bulk(report, server, client)
        with report.table("small selects, up to 500 a second, while 1M cards are streamed"):
            _beside_bulk(report, server, client)


def _small(report: Report, server: Served, client: ctxsvc.Client) -> None:
    messages, cards = chat(20), sample_cards(100)
    typed = [ctxsvc.Message(**message) for message in messages]
    select = partial(client.select, max_tokens=BUDGET)
    assert select(messages) == ctxsvc.select(messages, max_tokens=BUDGET)
    assert select(typed) == ctxsvc.select(typed, max_tokens=BUDGET)
    assert (client.score_cards(*cards, now=NOW) == ctxsvc.score_cards(*cards, now=NOW)).all()

    def next_turn() -> list[object]:
        select(earlier := chat(18))
        return earlier + chat(2)

    cases: dict[str, Work] = {
        "Select, 20 messages sent before": partial(select, messages),
        "Select, 20 messages of which 2 are new": Fresh(next_turn, select),
        "Select, 20 messages never seen": Fresh(partial(chat, 20), select),
        "Select, 20 typed messages sent before": partial(select, typed),
        "Select, 20 messages sent before, adaptive": partial(select, messages, strategy="adaptive"),
        "Score 100 cards": partial(client.score_cards, *cards, now=NOW),
        "Rank 100 cards": partial(client.rank_cards, *cards, now=NOW),
    }
    took = medians({**cases, "no-op": server.no_op()}, rounds=60)
    for work in cases:
        report.costlier(work, took[work], "a no-op", took["no-op"], 1.6 if "2 are" in work else 2)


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
        "Every score": (score, partial(no_work, "Echo", 8 * cards.size // len(starts))),
        "The bottom 1,000": (bottom, partial(no_work, "Swallow", 16_000)),
    }
    for work, (ours, floor) in pairs.items():
        took = medians({"ours": ours, "floor": floor}, rounds=25)
        report.costlier(work, took["ours"], "the same bytes, no work", took["floor"], 1.3)


def _beside_bulk(report: Report, server: Served, client: ctxsvc.Client) -> None:
    cards = sample_cards(1_000_000)
    streams = {
        "every score": partial(client.score_cards, *cards, now=NOW),
        "the bottom 1,000": partial(client.rank_cards, *cards, now=NOW, limit=1000),
    }
    with small_calls(server.address) as start_round:
        for name, stream in streams.items():
            small_alone, small_beside, bulk_alone, bulk_beside = [], [], [], []
            for _ in range(5):
                bulk_alone += [seconds_of(stream) for _ in range(25)]
                small_alone += start_round().result()
                calls = start_round()
                while not calls.done():
                    bulk_beside.append(seconds_of(stream))
                small_beside += calls.result()
            beside, alone = np.percentile(small_beside, 90), np.percentile(small_alone, 90)
            report.costlier(f"A select's p90, beside {name}", beside, "alone", alone, 3)
            beside, alone = np.median(bulk_beside), np.median(bulk_alone)
            report.costlier(f"Streaming {name}, beside selects", beside, "alone", alone, 1.3)
