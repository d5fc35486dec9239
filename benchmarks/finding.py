"""Finding the prompt for a request, beside bm25s.

ToolE's tools stand for prompts. The constants were chosen on its even requests, so the odd ones
are the measure.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import ctxsvc
from benchmarks.recall import local_embedder
from benchmarks.recall_peers import Bm25s
from benchmarks.report import Report
from benchmarks.samples import sample_path
from benchmarks.timing import medians
from ctxsvc.search.words import spaced

TOP = 5
# Written by a model, and not used in choosing the floor.
SMALL_TALK = (
    "thank you so much", "perfect, cheers", "hey", "yes please", "no thanks", "carry on",
    "that makes sense", "good night", "never mind", "hmm, not quite", "you are right",
    "wait a second", "lol", "see you tomorrow", "can you say that again?", "I agree",
    "who are you?", "nice work", "let me think about it", "do it",
)  # fmt: skip

Find = Callable[[str], list[str]]


def _names(match: ctxsvc.PromptMatch) -> list[str]:
    entries = sorted([*match.full_content, *match.index_only], key=lambda entry: -entry.score)
    return [entry.name for entry in entries]


def _by_query(index: ctxsvc.PromptIndex, embedder: ctxsvc.Embedder | None, text: str) -> list[str]:
    return _names(index.match(query=text, embedder=embedder))


def _by_bm25s(prompts: Sequence[ctxsvc.Prompt]) -> Find:
    """With names split into words, as ours are, and with no floor."""
    peer = Bm25s([f"{spaced(prompt.name)} {prompt.summary}" for prompt in prompts])
    return lambda text: [prompts[row].name for row in peer.order(text)[:TOP]]


def _percent(outcomes: Iterable[bool]) -> float:
    listed = list(outcomes)
    return 100 * sum(listed) / len(listed)


def _found(find: Find, requests: list[dict[str, str]]) -> float:
    return _percent(each["tool"] in find(each["request"])[:TOP] for each in requests)


def _measure(report: Report) -> None:
    data = json.loads(sample_path("requests/toole.json").read_text())
    tools = [ctxsvc.Prompt(name, text, summary=text) for name, text in data["tools"].items()]
    held_out, found = data["requests"][1::2], f"Right one in the top {TOP}"
    index = ctxsvc.PromptIndex(tools)
    rules = ctxsvc.PromptIndex(ctxsvc.load_prompts(sample_path("prompts")))
    off_topic = {"Small talk": SMALL_TALK, "Other subjects": [each["request"] for each in held_out]}

    def add(name: str, embedder: ctxsvc.Embedder | None) -> None:
        shares = {found: _found(partial(_by_query, index, embedder), held_out)}
        for kind, texts in off_topic.items():
            shares[kind] = _percent(bool(_by_query(rules, embedder, text)) for text in texts)
        report.figures(name, {column: f"{share:.1f}%" for column, share in shares.items()})

    report.figures("bm25s", {found: f"{_found(_by_bm25s(tools), held_out):.1f}%"})
    add("ctxsvc", None)
    add("With the embedder", local_embedder())


def _time(report: Report) -> None:
    data = json.loads(sample_path("requests/toole.json").read_text())
    tools = [ctxsvc.Prompt(name, text, summary=text) for name, text in data["tools"].items()]
    requests = [each["request"] for each in data["requests"][:500]]
    index, peer = ctxsvc.PromptIndex(tools), Bm25s([f"{p.name} {p.summary}" for p in tools])
    took = medians(
        {
            "ours": lambda: sum(index.match(query=text).bytes_used for text in requests),
            "bm25s": lambda: sum(len(peer.retrieve(text, 10)) for text in requests),
        },
        rounds=7,
    )
    ours, theirs = (took[name] / len(requests) for name in ("ours", "bm25s"))
    report.faster(f"The best of {len(tools)} prompts for a request", ours, "bm25s", theirs, 2)


def run(report: Report) -> None:
    with report.table("prompts for a request"):
        _measure(report)
    with report.table("speed, in process"):
        _time(report)
