"""Finding the prompt for a request, beside bm25s and the request's words as tags.

ToolE's tools stand for prompts. The constants were chosen on its even requests, so the odd ones
are the measure.
"""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import ctxsvc
from benchmarks.recall import EMBEDDER
from benchmarks.recall_peers import Bm25s
from benchmarks.report import Report, Skip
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
TRIVIA = (
    "what is the capital of Peru", "Who painted the Mona Lisa?", "How deep is the Atlantic?",
    "Why do cats purr?", "When was Napoleon born?", "Do penguins have knees?",
    "What is a baby goat called?", "Which river runs through Cairo?",
    "How many bones are in a hand?", "Who invented the piano?", "Is a tomato a fruit?",
    "Why do leaves turn red?", "How long do elephants live?", "What do pandas eat?",
    "Who was Cleopatra?", "Where do eels breed?", "What is brass made of?", "How hot is lava?",
    "Why is the sea salty?", "Who built the pyramids?",
)  # fmt: skip

Find = Callable[[str], list[str]]


def _names(match: ctxsvc.PromptMatch) -> list[str]:
    entries = sorted([*match.full_content, *match.index_only], key=lambda entry: -entry.score)
    return [entry.name for entry in entries]


def _by_query(index: ctxsvc.PromptIndex, embedder: ctxsvc.Embedder | None, text: str) -> list[str]:
    return _names(index.match(query=text, embedder=embedder))


def _by_tags(index: ctxsvc.PromptIndex, text: str) -> list[str]:
    return _names(index.match(re.findall(r"\w+", text)[:256], whole_words=True))


def _by_bm25s(prompts: Sequence[ctxsvc.Prompt]) -> Find:
    """With names split into words, as ours are, and with no floor."""
    peer = Bm25s([f"{spaced(prompt.name)} {prompt.summary}" for prompt in prompts])
    return lambda text: [prompts[row].name for row in peer.order(text)[:TOP]]


def _percent(outcomes: Iterable[bool]) -> float:
    listed = list(outcomes)
    return 100 * sum(listed) / len(listed)


def _found(find: Find, requests: list[dict[str, str]]) -> float:
    return _percent(each["tool"] in find(each["request"])[:TOP] for each in requests)


def _measure(report: Report, embedder: ctxsvc.Embedder | None, target: float) -> None:
    data = json.loads(sample_path("requests/toole.json").read_text())
    tools = [ctxsvc.Prompt(name, text, summary=text) for name, text in data["tools"].items()]
    tuned_on, held_out = data["requests"][::2], data["requests"][1::2]
    index = ctxsvc.PromptIndex(tools)
    for_tools = partial(_by_query, index, embedder)
    ours = _found(for_tools, held_out)
    report.add(f"Right prompt in the top {TOP}, held-out half", ours, "%", at_least=target)
    report.add("The same, on the half used for tuning", _found(for_tools, tuned_on), "%")
    for name, find in ("bm25s", _by_bm25s(tools)), ("words as tags", partial(_by_tags, index)):
        theirs = _found(find, held_out)
        shown = {"ours": f"{ours:.1f}%", "peer": f"{name}: {theirs:.1f}%"}
        report.add("Lead on the held-out half", ours - theirs, " points", **shown)

    rules = ctxsvc.PromptIndex(ctxsvc.load_prompts(sample_path("prompts")))
    for_rules = partial(_by_query, rules, embedder)
    for work, find, texts in (
        ("Small talk that brings any tool", for_tools, SMALL_TALK),
        ("Small talk that brings any coding prompt", for_rules, SMALL_TALK),
        ("Trivia that brings any tool", for_tools, TRIVIA),
        ("Trivia that brings any coding prompt", for_rules, TRIVIA),
        (
            "ToolE requests that bring any coding prompt",
            for_rules,
            [r["request"] for r in held_out],
        ),
    ):
        report.add(work, _percent(bool(find(text)) for text in texts), "%")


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
    with report.table("in process"):
        _time(report)
    with report.table("with no model"):
        _measure(report, None, 64)
    with report.table(f"with the embedder {EMBEDDER}"):
        try:
            embedder = ctxsvc.OnnxEmbedder(EMBEDDER)
        except ctxsvc.Error as error:
            raise Skip(f"it did not load ({error})") from None
        _measure(report, embedder, 76)
