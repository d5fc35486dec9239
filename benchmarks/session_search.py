"""What a search of many sessions finds, and what it costs beside a search of one.

The questions and their evidence labels are LoCoMo's (Maharana et al., 2024).
"""

import json
from collections.abc import Callable
from functools import partial
from itertools import groupby
from statistics import fmean, median

import ctxsvc
from benchmarks.chats import chat, sentence
from benchmarks.report import Report
from benchmarks.samples import sample_path
from benchmarks.served import Served, served

HITS = 10


def run(report: Report) -> None:
    with served() as server, ctxsvc.Client(server.address) as client:
        with report.table("each of LoCoMo's sittings a session"):
            _evidence(report, client)
        with report.table("the server's processor time, over sessions of 100 messages"):
            _speed(report, server, client)


def _evidence(report: Report, client: ctxsvc.Client) -> None:
    shares = []
    for user, record in enumerate(json.loads(sample_path("recall/locomo_dev.json").read_bytes())):
        messages = [ctxsvc.Message(**fields) for fields in record["messages"]]
        for sitting, said in groupby(messages, lambda message: str(message.id).partition(":")[0]):
            client.session(f"user-{user}/{sitting}").append(list(said))
        for question in record["questions"]:
            text, evidence = question["text"], set(question["evidence"])
            hits = client.search_sessions(text, prefix=f"user-{user}/", limit=HITS)
            shares.append(len(evidence & {hit.id for hit in hits}) / len(evidence))
    report.add(f"Evidence among {HITS} hits", 100 * fmean(shares), "%", at_least=76)


def _speed(report: Report, server: Served, client: ctxsvc.Client) -> None:
    messages, queries = chat(20_000), [sentence(8) for _ in range(40)]
    client.session("one/chat").append(messages)
    for prefix, sessions in ("many", 200), ("few", 50):
        for number in range(sessions):
            client.session(f"{prefix}/{number}").append(messages[100 * number :][:100])

    def seconds(prefix: str, asked: list[str]) -> float:
        search: Callable[[str], object] = partial(client.search_sessions, prefix=prefix)
        start = server.cpu_seconds()
        for query in asked:
            search(query)
        return (server.cpu_seconds() - start) / len(asked)

    _, few, many = (seconds(prefix, queries[:1]) for prefix in ("one/", "few/", "many/"))
    shown = {"ours": f"{1000 * many:.0f} ms", "peer": f"50 sessions: {1000 * few:.0f} ms"}
    report.add("First search of 200, for each session", many / few / 4, "×", at_most=1.25, **shown)
    rounds = [(seconds("many/", queries), seconds("one/", queries)) for _ in range(7)]
    many, one = map(median, zip(*rounds, strict=True))
    shown = {"ours": f"{1000 * many:.2f} ms", "peer": f"one of 20,000: {1000 * one:.2f} ms"}
    report.add("Warm search of 200", many / one, "×", at_most=2, **shown)
