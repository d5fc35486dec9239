"""Whether a query brings back its evidence while the rest of a long chat stays cached.

The questions and their evidence labels are LoCoMo's (Maharana et al., 2024).
"""

import json
import random
from statistics import fmean

import ctxsvc
from benchmarks.report import Report
from benchmarks.samples import Json, sample_path
from ctxsvc import Message
from ctxsvc.history.quoting import unquoted
from ctxsvc.replay.run import Recording, Tally

BUDGETS = (8000, 16_000)

# Asking every question in one pass would force each to follow close on its evidence, which is
# easy. So a pass asks a few, and there are several passes.
_MESSAGES_BETWEEN_QUESTIONS = 10
_PASSES = 5
_REPLY = "Let me think back."


class _Chat:
    """A chat with questions put in at even steps, each drawn from those that it can answer."""

    def __init__(self, record: Json, seed: int) -> None:
        said = {fields["id"]: Message(**fields) for fields in record["messages"]}
        rows = {id: row for row, id in enumerate(said)}
        unasked, draw = list(record["questions"]), random.Random(seed)
        messages: list[Message] = []
        self.evidence: dict[int, list[str]] = {}  # by the length of the request that asks
        due = _MESSAGES_BETWEEN_QUESTIONS
        for row, message in enumerate(said.values()):
            messages.append(message)
            if row < due or message.role != "assistant":
                continue
            due += _MESSAGES_BETWEEN_QUESTIONS
            if ready := [each for each in unasked if max(map(rows.get, each["evidence"])) <= row]:
                unasked.remove(question := draw.choice(ready))
                now = message.timestamp
                messages.append(Message(role="user", content=question["text"], timestamp=now))
                self.evidence[len(messages)] = [said[id].content for id in question["evidence"]]
                messages.append(Message(role="assistant", content=_REPLY, timestamp=now))
        self._messages = messages

    def by_default(self, budget: int) -> tuple[Tally, list[float]]:
        """Through `fit`, with nothing but a budget."""
        plain = [{"role": m.role, "content": m.content, "name": m.name} for m in self._messages]
        plain = [{key: value for key, value in each.items() if value} for each in plain]
        shares = []

        def choose(length: int, budget: int) -> list[Json]:
            fitted = ctxsvc.fit({"messages": plain[:length]}, budget)
            sent: list[Json] = fitted.body["messages"]
            if length in self.evidence and len(fitted.kept) < length:
                shares.append(self._share(length, [message["content"] for message in sent]))
            return sent

        return Recording(plain, {}).replay(choose, budget).tally, shares

    def _share(self, length: int, texts: list[str]) -> float:
        text = unquoted("\0".join(texts))
        return fmean(each.strip() in text for each in self.evidence[length])


def run(report: Report) -> None:
    records = json.loads(sample_path("recall/locomo_dev.json").read_bytes())
    chats = [_Chat(record, seed) for record in records for seed in range(_PASSES)]
    with report.table("`fit` with only a budget"):
        for budget in BUDGETS:
            total, shares = Tally(), []
            for chat in chats:
                tally, found = chat.by_default(budget)
                total += tally
                shares += found
            assert not (total.refused or total.over_budget)
            columns = {
                "Questions": f"{len(shares):,}",
                "Evidence sent": f"{fmean(shares):.1%}",
                "Cached": f"{total.cached / total.tokens:.1%}",
                "Bill": f"{total.bill / total.bill_of_everything:.1%}",
            }
            report.figures(f"{budget:,} tokens", columns)
