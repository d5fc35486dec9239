"""Tells the messages that a selection added from those that it kept."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile

from ctxsvc.cli.views.shown import Shown
from ctxsvc.history.conversation.entry import BLOCK_LABEL, NOTE_LABEL, RECALL_LABEL, SUMMARY_LABEL
from ctxsvc.history.joining import has_joined_text
from ctxsvc.history.selection import Selection

_LABELS = {
    "summary": SUMMARY_LABEL,
    "note": NOTE_LABEL,
    "recalled": RECALL_LABEL,
    "reference": BLOCK_LABEL,
}
_REASONS = {
    "summary": "stands for the summarized messages",
    "note": "says what was cut",
    "recalled": "older messages that answer the query",
    "reference": "prompts and cards",
    "system": "the system text",
}


@dataclass(frozen=True, slots=True)
class Added:
    message: Shown
    """Its role says what kind it is, and its text has no label."""
    before: int
    """The index of the input message in front of which it stands."""

    @property
    def reason(self) -> str:
        return _REASONS[self.message.role]


def found_additions(
    selection: Selection, sent: list[Shown], given: Iterable[Shown] = ()
) -> dict[int, Added]:
    """By their places in `sent`, in order. `given` helps where the input has our labels too."""
    added: dict[int, Added] = {}
    before = 0
    for place, kind in sorted(_kinds(selection, sent, given).items()):
        message = sent[place]
        text = message.text.removeprefix(_LABELS.get(kind, ""))
        before = max(before, _stands_before(selection, kind, kept_earlier=place - len(added)))
        added[place] = Added(Shown(kind, text, message.tokens), before)
    return added


def _kinds(selection: Selection, sent: list[Shown], given: Iterable[Shown]) -> dict[int, str]:
    count = len(sent) - len(selection.kept)
    labelled = [
        (place, kind)
        for place, message in enumerate(sent)
        for kind, label in _LABELS.items()
        if message.role == "user" and message.text.startswith(label)
        if not has_joined_text(message.text)
    ]
    if len(labelled) > count:
        # An earlier selection has come back as input, and its additions are ordinary messages now.
        texts = [message.text for message in given]
        labelled.sort(key=lambda found: _likeness(sent[found[0]].text, texts))
    kinds = dict(labelled[:count])
    if len(kinds) < count:  # Assemble puts its system text after the conversation's own
        leading = len(list(takewhile(lambda message: message.role == "system", sent)))
        kinds[leading - 1] = "system"
    return kinds


def _likeness(text: str, given: list[str]) -> tuple[bool, bool]:
    """Whether it is one of those given, and whether it may be one of them shortened."""
    opening, marker, _ = text.partition("[…")
    return text in given, bool(marker) and any(each.startswith(opening) for each in given)


def _stands_before(selection: Selection, kind: str, kept_earlier: int) -> int:
    """A note or summary stands where the gap begins, and a block where it ends."""
    kept, decisions = selection.kept, selection.decisions
    start = kept[kept_earlier - 1] + 1 if kept_earlier else 0
    end = kept[kept_earlier] if kept_earlier < len(kept) else len(decisions)
    if kind == "summary":
        return next((i for i in range(start, end) if decisions[i].fate == "summarized"), end)
    return start if kind == "note" else end
