"""A selection in terms for people: each message's text, cost, fate and reason."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ctxsvc.adapters.formats.reader import Reader
from ctxsvc.adapters.models.table import builtin_models
from ctxsvc.base.cache import ByteCache
from ctxsvc.base.limits import DEFAULT_LIMITS
from ctxsvc.cli.common import counted
from ctxsvc.cli.views.budget import Budget
from ctxsvc.history.conversation.entry import SUMMARY_LABEL, Entry
from ctxsvc.history.decisions import Decision
from ctxsvc.history.selection import Selection, TokenCount

FATES = "kept", "shortened", "summarized", "dropped"
REASONS = {
    "system": "system text is always kept",
    "pinned": "it is pinned",
    "request": "the user's request",
    "newest": "the newest message",
    "needed": "another kept message needs it",
    "recent": "among the newest",
    "relevant": "it scored well",
    "fits": "there was room",
    "result_cut": "a tool result was cut to its head and tail",
    "thinking_removed": "its signed thinking no longer holds",
    "repaired": "an unpaired tool call or result was taken out",
    "in_summary": "the summary stands for it",
    "not_candidate": "outside the window or the top k",
    "over_budget": "it did not fit",
    "outranked": "better matches filled the budget",
    "cut": "older than the last cut",
    "broken": "not valid where it stood",
    "emptied": "it held only thinking, which had to go",
}
_REQUIRED = "system", "pinned", "request", "newest"


@dataclass(frozen=True, slots=True)
class Shown:
    role: str
    text: str
    tokens: int


@dataclass(frozen=True, slots=True)
class Row:
    decision: Decision
    given: Shown
    sent: Shown | None

    @property
    def reason(self) -> str:
        return REASONS.get(self.decision.reason, self.decision.reason)

    @property
    def cost(self) -> str:
        is_cut = self.sent is not None and self.sent.tokens != self.given.tokens
        return f"{self.given.tokens:,}" + (
            f" → {self.sent.tokens:,}" if self.sent and is_cut else ""
        )

    @property
    def score(self) -> str:
        if (score := self.decision.score) is None:
            return ""
        parts = [
            f"{name} {part:.2f}" for name, part in self.decision.parts.items() if part >= 0.005
        ]
        return f"score {score:.2f}" + (f" = {' + '.join(parts)}" if parts else "")


@dataclass(frozen=True, slots=True)
class Explanation:
    selection: Selection
    rows: list[Row]
    summary: Shown | None
    summary_before: int
    """The index of the input message in front of which the summary stands."""
    budget: Budget

    @property
    def fates(self) -> dict[str, int]:
        counts = Counter(row.decision.fate for row in self.rows)
        return {fate: counts[fate] for fate in FATES if counts[fate]}  # type: ignore[index]

    @property
    def headline(self) -> str:
        return f"Kept {len(self.selection.kept):,} of {counted(len(self.rows), 'message')}"


def shown_messages(messages: list[Any], format: str | None) -> list[Shown]:
    """Counted as they would be with no model named."""
    reader = Reader(builtin_models(), ByteCache(2**20), DEFAULT_LIMITS)
    entries = reader.entries(reader.format(format or "openai_chat", None), messages)
    return [Shown(_role(entry), _text(entry), entry.tokens) for entry in entries]


def _role(entry: Entry) -> str:
    return "tool" if entry.results and not entry.has_own_content else entry.role.value


def _text(entry: Entry) -> str:
    if entry.text.strip():
        return entry.text
    return "(thinking)" if entry.thinking or entry.is_reasoning else "(no text)"


def explained(
    messages: list[Any],
    selection: Selection,
    arguments: Mapping[str, Any],
    count_tokens: Callable[..., TokenCount],
) -> Explanation:
    """`arguments` are those that `select` was given, and `count_tokens` counts as it did."""

    def shown(listed: list[Any]) -> list[Shown]:
        costs = count_tokens(listed, format=selection.format, model=arguments.get("model"))
        pairs = zip(shown_messages(listed, selection.format), costs.per_message, strict=True)
        return [Shown(each.role, each.text, tokens) for each, tokens in pairs]

    given, sent = shown(messages), shown(selection.messages)
    summary, summary_before = None, 0
    if selection.summary is not None and len(sent) > len(selection.kept):
        text = SUMMARY_LABEL + selection.summary.text
        place = next(place for place, each in enumerate(sent) if each.text.strip() == text.strip())
        summary = Shown("summary", selection.summary.text, sent.pop(place).tokens)
        earliest = selection.kept[place - 1] + 1 if place else 0
        later = (d.index for d in selection.decisions[earliest:] if d.fate != "dropped")
        summary_before = next(later, earliest)
    sent_for = dict(zip(selection.kept, sent, strict=True))
    rows = [Row(d, given[d.index], sent_for.get(d.index)) for d in selection.decisions]
    budget = Budget(
        _used(rows, summary, selection.tokens),
        arguments.get("max_tokens"),
        arguments.get("reserve_tokens", 0),
        selection.estimated,
    )
    return Explanation(selection, rows, summary, summary_before, budget)


def _used(rows: list[Row], summary: Shown | None, tokens: int) -> dict[str, int]:
    used = {"required": 0, "chosen": 0, "shortened": 0, "summary": summary.tokens if summary else 0}
    whole = "required"
    for row in reversed(rows):
        if row.sent is not None:
            # A call is as required as the result after it, even once that is shortened.
            if row.decision.reason != "needed" and row.decision.fate == "kept":
                whole = "required" if row.decision.reason in _REQUIRED else "chosen"
            used["shortened" if row.decision.fate == "shortened" else whole] += row.sent.tokens
    return {"outside the messages": tokens - sum(used.values()), **used}
