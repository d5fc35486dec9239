"""Sending the tool that a request needs, out of BFCL's 457, beside bm25s.

The constants were chosen on these same requests.
"""

import json
import random
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from statistics import fmean
from typing import Any

import ctxsvc
from benchmarks.recall_peers import Bm25s, packed
from benchmarks.report import Report
from benchmarks.samples import sample_path
from benchmarks.timing import medians
from ctxsvc.adapters.providers import FORMATS
from ctxsvc.history.format import Json
from ctxsvc.search.words import spaced
from ctxsvc.tools.catalog import Tool, ToolCatalog, schema_words

BUDGET = 4000
MODELS = {
    "gpt-4o": "openai_chat",
    "gemini-2.5-pro": "gemini",
    "claude-opus-4-8": "anthropic",
}
TURNS = 10


def _body(model: str, functions: list[Json]) -> Json:
    return {"model": model, "tools": [FORMATS[MODELS[model]].tool(**each) for each in functions]}


def _sent(body: Json, texts: list[str]) -> tuple[list[str], int]:
    """The names of the tools that go whole after these turns, and their cost."""
    name = MODELS[body["model"]]
    kind, messages = FORMATS[name], []
    for text, role in ((each, role) for each in texts for role in ("user", "assistant")):
        words = text if role == "user" else "Done."
        as_gemini = {"role": role.replace("assistant", "model"), "parts": [{"text": words}]}
        messages.append(as_gemini if name == "gemini" else {"role": role, "content": words})
    fitted = ctxsvc.fit(body | {kind.list_key: messages[:-1]}, 10**6, name, tool_tokens=BUDGET)
    items = kind.tool_items(fitted.body["tools"])
    names = [item.get("function", item)["name"] for item in items if "defer_loading" not in item]
    return names, _tokens(body["model"], fitted.body["tools"])


def _tokens(model: str, tools: list[Json]) -> int:
    return ctxsvc.count_tokens([], format=MODELS[model], model=model, tools=tools).tokens


def _first_requests(report: Report, data: Json, peer: Bm25s) -> None:
    """bm25s fills the whole budget, with no search tool and no room to grow."""
    functions, requests = data["tools"], data["requests"]
    for model in MODELS:
        body = _body(model, functions)
        shared = 2 * _tokens(model, body["tools"][:1]) - _tokens(model, body["tools"][:1] * 2)
        costs = [_tokens(model, [tool]) - shared for tool in body["tools"]]
        ours, theirs, tokens = [], [], []
        for each in requests:
            names, cost = _sent(body, [each["request"]])
            rows = packed(peer.order(each["request"]), costs, BUDGET - shared)
            ours.append(set(each["needed"]) <= set(names))
            theirs.append(set(each["needed"]) <= {functions[row]["name"] for row in rows})
            tokens.append(cost)
        columns = {
            "ctxsvc": f"{fmean(ours):.1%}",
            "bm25s": f"{fmean(theirs):.1%}",
            "Tokens sent": f"{fmean(tokens):,.0f} of {_tokens(model, body['tools']):,}",
        }
        report.figures(model, columns)


def _later_requests(report: Report, data: Json) -> None:
    """BFCL lists requests of one subject together. Shuffled, nearly every turn has a new one."""
    body, listed = _body("gpt-4o", data["tools"]), data["requests"]
    shuffled = random.Random(0).sample(listed, len(listed))
    for title, requests in ("In BFCL's order", listed), ("Shuffled", shuffled):
        served, changed = [], []
        for start in range(0, len(requests), TURNS):
            chat = requests[start : start + TURNS]
            texts = [each["request"] for each in chat]
            lists = [_sent(body, texts[: turn + 1])[0] for turn in range(len(chat))]
            for each, (before, after) in zip(chat[1:], pairwise(lists), strict=True):
                served.append(set(each["needed"]) <= set(after))
                changed.append(before != after)
        columns = {
            "Have their tool": f"{fmean(served):.1%}",
            "Change the list": f"{fmean(changed):.1%}",
        }
        report.figures(title, columns)


def _speed(report: Report, data: Json, texts: list[str]) -> None:
    functions, queries = data["tools"], [each["request"] for each in data["requests"]]
    tools = [Tool(row, each["name"], each["description"], 0) for row, each in enumerate(functions)]
    catalog = ToolCatalog(tools, [each["parameters"] for each in functions])
    plain = Bm25s(texts)
    rivals: dict[str, Callable[[str], Any]] = {
        "ours": partial(catalog.ranked, limit=20),
        "bm25s retrieve": partial(plain.retrieve, count=20),
        "bm25s, raw scores": plain.order,
    }

    def ask_all(answer: Callable[[str], Any]) -> list[Any]:
        return [answer(query) for query in queries]

    totals = medians({name: partial(ask_all, answer) for name, answer in rivals.items()}, rounds=7)
    took = {name: total / len(queries) for name, total in totals.items()}
    report.beside_fastest("Ranking the tools for a request", took, at_least=2)


def run(report: Report) -> None:
    data = json.loads(sample_path("requests/bfcl.json").read_text())
    texts = [
        " ".join([spaced(each["name"]), each["description"], *schema_words(each["parameters"])])
        for each in data["tools"]
    ]
    with report.table("the needed tool is sent whole"):
        _first_requests(report, data, Bm25s(texts))
    with report.table(f"later turns in chats of {TURNS}"):
        _later_requests(report, data)
    with report.table("speed"):
        _speed(report, data, texts)
