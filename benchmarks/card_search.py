"""How much of a question's evidence lies behind the best cards, which are LoCoMo's observations."""

import json
from collections.abc import Callable
from statistics import fmean

import ctxsvc
from benchmarks.recall import EMBEDDER, local_embedder
from benchmarks.recall_peers import Bm25s
from benchmarks.report import Report
from benchmarks.samples import Json, sample_path
from benchmarks.vectors import wait_for_vectors
from ctxsvc.testing import Server

TOP = 10

Search = Callable[[str], list[int]]


def run(report: Report) -> None:
    chats = json.loads(sample_path("recall/locomo_dev.json").read_bytes())
    facts = json.loads(sample_path("recall/locomo_dev_cards.json").read_bytes())
    local_embedder()  # to skip here, before a server fails to load it
    with report.table("searching cards"):
        shares = {
            "ctxsvc": _ours(chats, facts),
            "With the embedder": _ours(chats, facts, embedder_model=EMBEDDER),
            "bm25s": _evidence(chats, facts, _bm25s),
        }
        columns = {name: f"{share:.1f}%" for name, share in shares.items()}
        report.figures(f"Evidence behind the best {TOP}", columns)


def _evidence(
    chats: list[Json], facts: list[list[Json]], indexed: Callable[[str, list[Json]], Search]
) -> float:
    shares = []
    for chat, cards in zip(chats, facts, strict=True):
        search = indexed(chat["id"], cards)
        for question in chat["questions"]:
            evidence = set(question["evidence"])
            cited = {turn for row in search(question["text"]) for turn in cards[row]["cites"]}
            shares.append(len(evidence & cited) / len(evidence))
    return 100 * fmean(shares)


def _bm25s(_: str, cards: list[Json]) -> Search:
    peer = Bm25s([card["text"] for card in cards])
    return lambda query: peer.order(query)[:TOP]


def _ours(chats: list[Json], facts: list[list[Json]], **settings: str) -> float:
    with Server(**settings) as server, ctxsvc.Client(server.address) as client:

        def indexed(name: str, cards: list[Json]) -> Search:
            stored = client.cards(name)
            stored.put(
                ctxsvc.Card(str(row), card["text"], created_at=card["created_at"])
                for row, card in enumerate(cards)
            )
            wait_for_vectors(stored, lambda: True)
            return lambda query: [int(hit.card.id) for hit in stored.search(query, limit=TOP)]

        return _evidence(chats, facts, indexed)
