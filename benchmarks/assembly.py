"""How much of its budget Assemble uses, what stays cached, and whether a policy stays in view."""

import json
import re
from collections.abc import Iterator
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

import ctxsvc
from benchmarks.report import Report
from benchmarks.samples import Json, sample_path, tau_bench
from benchmarks.served import served

BUDGET = 8000
_CACHED_PRICE, _OTHER_PRICE = 0.1, 1.25
_LIBRARY = [
    ctxsvc.Prompt(
        subject,
        f"When the talk turns to {subject}, ask one question about it before you give advice. "
        "Do not repeat what the user has said, and keep the reply under eighty words.",
        summary=f"Talking about {subject}",
    )
    for subject in ("family", "pets", "travel", "work", "health")
]
_SECTIONS = {"book": "Book flight", "update": "Modify flight", "cancel": "Cancel flight"}


class _Sent(NamedTuple):
    tokens: int
    is_cut: bool
    is_new_cut: bool
    history: int
    cached: int  # of the history, what the previous request began with too


def run(report: Report) -> None:
    with served() as server, ctxsvc.Client(server.address) as client:
        with report.table(f"LoCoMo's chats at {BUDGET:,} tokens, with five prompts"):
            _room(report, client)
        with report.table("tau-bench, with its policy as a library and room to spare"):
            _policy(report, client)


def _room(report: Report, client: ctxsvc.Client) -> None:
    chats = json.loads(sample_path("recall/locomo_dev.json").read_bytes())
    facts = json.loads(sample_path("recall/locomo_dev_cards.json").read_bytes())
    client.library("small").put(_LIBRARY)
    cases = {"5 cards": (5, 0), "30 cards": (30, 0), "A new card on every turn": (0, 1)}
    for case, (first, growth) in cases.items():
        runs = [
            list(_talk(client, f"{case}/{chat['id']}", chat["messages"], cards, first, growth))
            for chat, cards in zip(chats, facts, strict=True)
        ]
        sent = [each for run in runs for each in run]
        used = 100 * fmean(each.tokens for each in sent if each.is_cut) / BUDGET
        report.add(f"{case}: budget used once it cuts", used, "%", at_least=70)
        cuts = sum(each.is_new_cut for each in sent)
        returns = sum(a.is_cut and not b.is_cut for run in runs for a, b in pairwise(run))
        cached = sum(each.cached for each in sent)
        report.add(
            f"{case}: history cached",
            100 * cached / sum(each.history for each in sent),
            "%",
            ours=f"{cuts} cuts in {len(sent):,} requests, {returns} undone",
        )
        other = sum(each.tokens for each in sent) - cached
        bill = (_CACHED_PRICE * cached + _OTHER_PRICE * other) / len(sent)
        report.add(f"{case}: bill for a request", bill, " tokens")


def _talk(
    client: ctxsvc.Client, name: str, turns: list[Json], facts: list[Json], first: int, growth: int
) -> Iterator[_Sent]:
    messages = [{"role": turn["role"], "content": turn["content"]} for turn in turns]
    costs = ctxsvc.count_tokens(messages).per_message
    cards = [ctxsvc.Card(f"c{n}", facts[n % len(facts)]["text"]) for n in range(len(messages))]
    session, known, stored, before = client.session(name), 0, 0, list[int]()
    ends = [row + 1 for row, message in enumerate(messages) if message["role"] == "user"]
    for turn, end in enumerate(ends):
        if (count := first + growth * (turn + 1)) > stored:
            client.cards(name).put(cards[stored:count])
        session.append(messages[known:end])
        context = client.assemble(
            session=name, max_tokens=BUDGET, library="small", match_request=True, cards=name
        )
        kept = context.kept
        # The last block stood before the last request, so that request is not cached either.
        shared = _shared(before[:-1], kept)
        history, cached = (sum(costs[row] for row in rows) for rows in (kept, kept[:shared]))
        yield _Sent(context.tokens, len(kept) < end, shared < len(before) - 1, history, cached)
        known, stored, before = end, count, kept


def _shared(old: list[int], new: list[int]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(old), len(new)))


def _policy(report: Report, client: ctxsvc.Client) -> None:
    conversations = tau_bench()
    opening, *parts = re.split(r"^## (.*)\n", conversations[0][0]["content"], flags=re.MULTILINE)
    asked = [
        (messages[1:end], section)
        for messages in conversations
        for end, message in enumerate(messages)
        for call in message.get("tool_calls") or ()
        if (section := _SECTIONS.get(call["function"]["name"].partition("_")[0]))
    ]
    summaries = {"its text": None, "its first 200 characters": 200, "empty": 0}
    for kind, length in summaries.items():
        client.library("policy").put(
            ctxsvc.Prompt(title, f"## {title}\n{text}", summary=text.strip()[:length])
            for title, text in zip(parts[::2], parts[1::2], strict=True)
        )
        present, tokens = 0, 0
        for messages, section in asked:
            context = client.assemble(
                messages, system=opening, max_tokens=100_000, library="policy", match_request=True
            )
            present += section in context.prompts
            tokens += context.account.prompts
        ours = f"{present} of {len(asked)}, in {tokens // len(asked):,} tokens of prompts"
        work = f"The right section is present, where a summary is {kind}"
        report.add(work, 100 * present / len(asked), "%", ours=ours, at_least=97)
