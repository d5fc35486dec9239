"""A selection in terms for people: each message's text, cost, fate and reason."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ctxsvc.cli.common import counted
from ctxsvc.cli.views.additions import Added, found_additions
from ctxsvc.cli.views.budget import Budget
from ctxsvc.cli.views.shown import Shown, shown_messages
from ctxsvc.history.decisions import Decision
from ctxsvc.history.selection import Selection, TokenCount

FATES = "kept", "shortened", "summarized", "dropped"
REASONS = {
    "system": "system text is always kept",
    "pinned": "it is pinned",
    "request": "the newest request, open turn, task or instruction",
    "newest": "the newest message",
    "needed": "another kept message needs it",
    "recent": "among the newest",
    "relevant": "it scored well",
    "fits": "there was room",
    "result_cut": "a tool result was cut to its ends, or to what matches",
    "thinking_removed": "its signed thinking no longer holds",
    "repaired": "an unpaired call or result was taken out, or system text joined it",
    "rewritten": "written in fewer tokens, with nothing lost",
    "parts_cut": "parts were cut; a marker with a handle can be fetched",
    "in_summary": "the summary stands for it",
    "not_candidate": "outside the window or the top k",
    "over_budget": "it did not fit",
    "outranked": "better matches filled the budget",
    "cut": "older than the last cut",
    "broken": "not valid where it stood",
    "emptied": "its thinking had to go, or its text joined the leading system message",
    "recalled": "quoted in the recalled block",
}
_REQUIRED = "system", "pinned", "request", "newest"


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
    added: list[Added]
    budget: Budget

    @property
    def in_order(self) -> list[Row | Added]:
        """Every message given, and each added one at its place."""
        entries: list[Row | Added] = list(self.rows)
        for added in reversed(self.added):
            entries.insert(added.before, added)
        return entries

    @property
    def fates(self) -> dict[str, int]:
        counts = Counter(row.decision.fate for row in self.rows)
        return {fate: counts[fate] for fate in FATES if counts[fate]}  # type: ignore[index]

    @property
    def headline(self) -> str:
        return f"Kept {len(self.selection.kept):,} of {counted(len(self.rows), 'message')}"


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
    added = found_additions(selection, sent, given)
    kept = (message for place, message in enumerate(sent) if place not in added)
    sent_for = dict(zip(selection.kept, kept, strict=True))
    rows = [Row(d, given[d.index], sent_for.get(d.index)) for d in selection.decisions]
    budget = Budget(
        _used(rows, added.values(), selection.tokens),
        arguments.get("max_tokens"),
        arguments.get("reserve_tokens", 0),
        selection.estimated,
    )
    return Explanation(selection, rows, list(added.values()), budget)


def _used(rows: list[Row], added: Iterable[Added], tokens: int) -> dict[str, int]:
    used = {"required": 0, "chosen": 0, "shortened": 0, "summary": 0}
    used |= {each.message.role: each.message.tokens for each in added}
    whole = "required"
    for row in reversed(rows):
        if row.sent is not None:
            # A call is as required as the result after it, even once that is shortened.
            if row.decision.reason != "needed" and row.decision.fate == "kept":
                whole = "required" if row.decision.reason in _REQUIRED else "chosen"
            used["shortened" if row.decision.fate == "shortened" else whole] += row.sent.tokens
    return {"outside the messages": tokens - sum(used.values()), **used}
