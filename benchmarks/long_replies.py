"""Recall in chats whose assistant writes at length: LoCoMo's, with other prose in each reply."""

import dataclasses
import random
import re
from statistics import fmean

import ctxsvc
from benchmarks.recall_peers import Bm25s, packed
from benchmarks.report import Report
from benchmarks.samples import Json, sample_path
from ctxsvc.adapters.models.tokenizers import openai_encoding

BUDGET = 8000
PADDING = 600  # tokens

_SENTENCE = re.compile(r"\b[A-Z][a-z]+ [a-z][A-Za-z ,']{30,200}\.(?=\s)")


def measure(report: Report, records: list[Json]) -> None:
    """Evidence counts only if all of its own text is sent."""
    chance, prose = random.Random(0), _other_prose()
    ours, theirs = [], []
    for record in records:
        originals = [ctxsvc.Message(**fields) for fields in record["messages"]]
        messages = [_padded(message, prose, chance) for message in originals]
        costs = ctxsvc.count_tokens(messages).per_message
        peer = Bm25s([f"{message.name}: {message.content}" for message in messages])
        rows = {message.id: row for row, message in enumerate(messages)}
        for question in record["questions"]:
            query, evidence = question["text"], {rows[id] for id in question["evidence"]}
            selection = ctxsvc.select(messages, max_tokens=BUDGET, query=query)
            sent = dict(zip(selection.kept, selection.messages, strict=True))
            shown = [
                row for row in evidence & {*sent} if originals[row].content in sent[row].content
            ]
            ours.append(len(shown) / len(evidence))
            kept = packed(peer.order(query), costs, BUDGET)
            theirs.append(len(evidence.intersection(kept)) / len(evidence))
    found, by_peer = 100 * fmean(ours), 100 * fmean(theirs)
    shares = {"ours": f"{found:.1f}%", "peer": f"bm25s: {by_peer:.1f}%"}
    report.add("recall's lead over bm25s", found - by_peer, " points", **shares, at_least=15)


def _other_prose() -> list[tuple[str, int]]:
    """The sentences of the sample prompts, with their tokens."""
    count, prompts = (
        openai_encoding("o200k_base").count,
        ctxsvc.load_prompts(sample_path("prompts")),
    )
    return [(each, count(each)) for prompt in prompts for each in _SENTENCE.findall(prompt.content)]


def _padded(
    message: ctxsvc.Message, prose: list[tuple[str, int]], chance: random.Random
) -> ctxsvc.Message:
    """A reply's own text stands anywhere among the padding."""
    if message.role != "assistant":
        return message
    sentences, tokens, place = [], 0, chance.randrange(len(prose))
    while tokens < PADDING:
        sentence, cost = prose[(place := place + 1) % len(prose)]
        sentences.append(sentence)
        tokens += cost
    sentences.insert(chance.randrange(len(sentences) + 1), message.content)
    return dataclasses.replace(message, content=" ".join(sentences))
