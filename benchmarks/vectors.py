"""Searching stored cards by meaning, beside the bare product of the same matrix."""

import tempfile
import time
import warnings

import numpy as np
import orjson

import ctxsvc
from benchmarks.chats import sentence
from benchmarks.report import Report
from benchmarks.served import DISK, cpu_seconds
from benchmarks.timing import medians
from ctxsvc.testing import Server
from tests.mock_endpoint import MockEndpoint, Reply

CARDS, WIDTH = 100_000, 384
_NO_KEYWORDS = "§§"


def run(report: Report) -> None:
    texts = [f"{sentence(8)} {number}" for number in range(CARDS)]
    query = sentence(8)
    rows = {text: row for row, text in enumerate([*texts, query, _NO_KEYWORDS])}
    vectors = np.random.default_rng(0).standard_normal((len(rows), WIDTH), np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    matrix, embedded = vectors[:CARDS], []

    def embed(request) -> Reply:
        embedded.extend(request.json["input"])
        data = [{"embedding": vectors[rows[text]]} for text in request.json["input"]]
        return Reply(orjson.dumps({"data": data}, option=orjson.OPT_SERIALIZE_NUMPY))

    with (
        report.table("100,000 cards of 384 dimensions"),
        tempfile.TemporaryDirectory(dir=DISK) as folder,
        MockEndpoint(embed, records=False) as endpoint,
        Server(
            store=f"sqlite:///{folder}/store.db", embedder_url=endpoint.url, embedder_model="m"
        ) as server,
        server.client(timeout=120) as client,
    ):
        cards = client.cards("large")
        cards.put([ctxsvc.Card(str(row), text) for row, text in enumerate(texts)])
        wait_for_vectors(cards, lambda: len(embedded) >= CARDS)
        nearest = np.argsort(-(matrix @ vectors[-1]))[:10]
        assert [int(hit.card.id) for hit in cards.search(_NO_KEYWORDS)] == nearest.tolist()
        took = medians({"ours": lambda: cards.search(query), "bare": lambda: matrix @ vectors[-2]})
        work = "The best 10, by meaning and keywords"
        report.costlier(work, took["ours"], "NumPy's product alone", took["bare"])
        server.restart()
        embedded.clear()
        started = cpu_seconds(server.pid)
        assert [int(hit.card.id) for hit in cards.search(_NO_KEYWORDS)] == nearest.tolist()
        first = cpu_seconds(server.pid) - started
        assert len(embedded) <= 1  # the query
        report.add("The first search after a restart, in the server's processor time", first, " s")


def wait_for_vectors(cards: ctxsvc.Collection, has_all_been_asked) -> None:
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        for _ in range(600):
            time.sleep(0.5)
            if has_all_been_asked():
                heard.clear()
                cards.search(_NO_KEYWORDS)
                if not heard:
                    return
    raise TimeoutError("the vectors were not made in five minutes")
