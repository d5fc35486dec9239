"""Stored cards, over RPC."""

import sqlite3
import tempfile
import tracemalloc
from contextlib import closing
from functools import partial
from itertools import count

import numpy as np

import ctxsvc
from benchmarks import card_peers
from benchmarks.card_peers import NOW, sample_cards
from benchmarks.chats import sentence
from benchmarks.report import Report
from benchmarks.served import DISK, served
from benchmarks.timing import medians
from ctxsvc.memory.columns import Columns, Integers
from ctxsvc.state.cards.collection import Collection
from ctxsvc.state.cards.stored import Stats, card_item

BOTTOM = 1000


def run(report: Report) -> None:
    columns = sample_cards(1_000_000)
    with (
        served() as server,
        ctxsvc.Client(server.address, timeout=120) as client,
        report.table("stored cards"),
    ):
        _putting(report, client, columns.rows(0, 50_000))
        client.cards("large").put(_cards(columns, words=0))
        _bottom(report, client.cards("large"), columns)
        _memory(report, columns)


def _id(row: int) -> str:
    return f"card-{row:07}"


def _cards(columns: Columns, words: int) -> list[ctxsvc.Card]:
    rows = enumerate(zip(*(column.tolist() for column in columns), strict=True))
    return [
        ctxsvc.Card(_id(row), sentence(words), access_count=hits, last_accessed=last, dwell=dwell)
        for row, (hits, last, dwell) in rows
    ]


def _putting(report: Report, client: ctxsvc.Client, columns: Columns) -> None:
    cards, numbers = _cards(columns, words=8), count()
    rows = [(c.id, c.text, c.access_count, c.last_accessed, c.dwell) for c in cards]

    def ours() -> None:
        collection = client.cards(f"put-{next(numbers)}")
        collection.put(cards)
        assert collection.info().card_count == len(rows)

    def bare() -> None:
        table = f"cards_{next(numbers)}"
        fields = "id TEXT PRIMARY KEY, text, access_count, last_accessed, dwell"
        database.execute(f"CREATE TABLE {table} ({fields})")
        for start in range(0, len(rows), 10_000):
            some = rows[start : start + 10_000]
            with database:
                database.executemany(f"INSERT INTO {table} VALUES (?, ?, ?, ?, ?)", some)

    with (
        tempfile.TemporaryDirectory(dir=DISK) as folder,
        closing(sqlite3.connect(f"{folder}/bare.db")) as database,
    ):
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
        took = medians({"ours": ours, "bare": bare}, rounds=3)
    for collection in client.list_collections():
        client.cards(collection.name).delete()
    report.costlier(f"Put {len(cards):,}", took["ours"], "a bare SQLite insert", took["bare"])


def _bottom(report: Report, collection: ctxsvc.Collection, columns: Columns) -> None:
    def with_numpy(score: object, choose: object) -> Integers:
        return choose(score(), BOTTOM)

    tuned = {
        f"{name}, {choose.__name__}": partial(with_numpy, score, choose)
        for name, score in card_peers.tuned_scorers(columns).items()
        for choose in (card_peers.partitioned, card_peers.sieved)
    }
    ours = partial(collection.rank, limit=BOTTOM, now=NOW)
    scores = card_peers.plain_scores(columns)
    assert all(np.allclose(scores[peer()], ours().scores) for peer in tuned.values())
    took = medians({"ours": ours, **tuned}, rounds=9)
    report.faster("Bottom 1,000 of 1M", took.pop("ours"), "NumPy at its best", min(took.values()))


def _memory(report: Report, columns: Columns) -> None:
    """Ids of 12 bytes are counted, and so is the pointer to the text. The text object is not."""
    tracemalloc.start()
    collection = Collection(None, "cards")
    for start in range(0, columns.size, 10_000):
        rows = range(start, start + 10_000)
        stats = Stats(1, NOW, 0.5, NOW, 10, 0, False)
        collection.apply([card_item(_id(row), row, stats, b'["a","",""]') for row in rows], [])
    traced = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    text = sum(text.__sizeof__() for text in collection.texts)
    size = (traced - text + collection.ids.nbytes) / columns.size
    report.add("A resident card, without its text", size, " bytes")
