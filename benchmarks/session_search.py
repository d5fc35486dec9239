"""What a search of many sessions finds.

The questions and their evidence labels are LoCoMo's (Maharana et al., 2024).
"""

import json
from itertools import groupby
from statistics import fmean

import ctxsvc
from benchmarks.recall_peers import Bm25s
from benchmarks.report import Report
from benchmarks.samples import sample_path
from benchmarks.served import served

HITS = 10


def run(report: Report) -> None:
    with (
        served() as server,
        ctxsvc.Client(server.address) as client,
        report.table("searching sessions"),
    ):
        _evidence(report, client)


def _evidence(report: Report, client: ctxsvc.Client) -> None:
    shares, by_peer = [], []
    for user, record in enumerate(json.loads(sample_path("recall/locomo_dev.json").read_bytes())):
        messages = [ctxsvc.Message(**fields) for fields in record["messages"]]
        for sitting, said in groupby(messages, lambda message: str(message.id).partition(":")[0]):
            client.session(f"user-{user}/{sitting}").append(list(said))
        peer = Bm25s([f"{message.name}: {message.content}" for message in messages])
        for question in record["questions"]:
            text, evidence = question["text"], set(question["evidence"])
            hits = client.search_sessions(text, prefix=f"user-{user}/", limit=HITS)
            shares.append(len(evidence & {hit.id for hit in hits}) / len(evidence))
            best = {messages[row].id for row in peer.order(text)[:HITS]}
            by_peer.append(len(evidence & best) / len(evidence))
    columns = {"ctxsvc": f"{fmean(shares):.1%}", "bm25s": f"{fmean(by_peer):.1%}"}
    report.figures(f"Evidence among {HITS} hits", columns)
